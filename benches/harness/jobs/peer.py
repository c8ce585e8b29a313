"""What the DuckDB and Polars jobs share."""

import gzip
import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..catalog import Shape


@dataclass(frozen=True)
class Table:
    """An input. Peers are told its columns and types, so that they spend no time guessing."""

    glob: str
    format: str
    columns: dict[str, str]


def describe(folder: Path, types: dict[str, str]) -> Table:
    first = min(folder.iterdir())
    extension = first.name.partition(".")[2]
    columns = {name: types.get(name, "text") for name in column_names(first, extension)}
    return Table(f"{folder}/*.{extension}", extension.removesuffix(".gz"), columns)


def column_names(path: Path, extension: str) -> list[str]:
    if extension == "parquet":
        return []
    with gzip.open(path, "rt") if extension == "csv.gz" else path.open() as file:
        line = file.readline().strip()
    return list(json.loads(line)) if extension == "jsonl" else line.split(",")


Query = Callable[[], object]


def time_query(peer: str, prepare: Callable[[Shape, dict[str, Table], Path, str], Query]) -> None:
    """Prints the seconds that the query takes, without start-up, imports or declaring tables."""
    job = json.loads(sys.argv[1])
    shape = Shape(**job["shape"])
    types = shape.types_for(peer)
    tables = {name: describe(Path(folder), types) for name, folder in job["inputs"].items()}
    query = prepare(shape, tables, Path(job["out"]), job["mode"])
    started = time.perf_counter()
    query()
    print(time.perf_counter() - started)
