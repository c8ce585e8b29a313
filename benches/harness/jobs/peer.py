"""What the peers' jobs share."""

import json
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..catalog import Shape

CORES = len(os.sched_getaffinity(0))
# The levels that joinflow writes.
COMPRESSION = {"csv.gz": ("gzip", 2), "csv.zst": ("zstd", 1)}


@dataclass(frozen=True)
class Table:
    """An input. Peers are told its columns and types, so that they spend no time guessing."""

    folder: str
    extension: str
    columns: dict[str, str]

    @property
    def glob(self) -> str:
        return f"{self.folder}/*.{self.extension}"


@dataclass(frozen=True)
class Job:
    shape: Shape
    tables: dict[str, Table]
    out: Path
    # An empty folder on disk, for checkpoints and whatever spills.
    scratch: Path
    mode: str

    @property
    def keeps_watching(self) -> bool:
        return self.mode == "watch"


Query = Callable[[], object]


def time_query(peer: str, prepare: Callable[[Job], Query]) -> None:
    """Prints the seconds that the query takes, without start-up, imports or declaring tables."""
    given = json.loads(sys.argv[1])
    shape = Shape(**given["shape"])
    types = shape.types_for(peer)
    tables = {
        name: Table(
            it["folder"], it["extension"], {c: types.get(c, "text") for c in it["column_names"]}
        )
        for name, it in given["tables"].items()
    }
    query = prepare(Job(shape, tables, Path(given["out"]), Path(given["scratch"]), given["mode"]))
    started = time.perf_counter()
    query()
    print(time.perf_counter() - started)
