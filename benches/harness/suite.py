"""Measures a folder of SQL queries through `joinflow sql`, once and live, against DuckDB."""

import csv
import math
import os
import random
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import geometric_mean, median

from .bench import Bench, Table, emptied, read_into_cache, sync, visible_files
from .catalog import BenchError, Shape
from .live import LOAD_SECONDS, stop
from .process import Child, run, say
from .report import duration
from .results import Reading, Result
from .tools import PATIENCE_SECONDS, run_tool

TOLERANCE = 1e-9
# New rows arrive in this table. They are copies of some of its first rows.
GROWING_TABLE = "lineitem"
SAMPLED_ROWS = 200_000
ROWS_PER_FILE = 1000
ARRIVALS = 7


def measure(bench: Bench, shape: Shape, with_peers: bool, repeat: int | None) -> Result:
    for folder in bench.inputs(shape).values():
        read_into_cache(folder)
    is_live = shape.measure == "live_queries"
    readings, ratios = [], []
    for path in _queries(shape):
        if is_live and GROWING_TABLE not in path.read_text():
            continue
        query = Query(bench, shape, path, with_peers)
        ours, theirs = query.live() if is_live else query.once(repeat or shape.rounds)
        say(f"  {ours:7.3f} s  {path.stem}")
        if theirs is None:
            readings.append(Reading(f"{path.stem}, ms", 1000 * ours))
            continue
        ratios.append(theirs / ours)
        note = f"({duration(theirs)} / {duration(ours)})"
        readings.append(Reading(f"{path.stem}: DuckDB over ours", ratios[-1], note=note))
    if ratios:
        name, mean = ("median", median) if is_live else ("geometric mean", geometric_mean)
        readings[:0] = [
            Reading(f"{name} of the ratios", mean(ratios), least=shape.least_ratio),
            Reading("lowest of the ratios", min(ratios), least=shape.target.get("each")),
        ]
    return Result(shape, readings=readings)


def _queries(shape: Shape) -> list[Path]:
    public = os.environ.get("JOINFLOW_PUBLIC_DATA")
    if not (paths := sorted(Path(public, shape.queries).glob("*.sql")) if public else []):
        raise BenchError(f"there are no queries in $JOINFLOW_PUBLIC_DATA/{shape.queries}")
    return paths


class Query:
    """Its measures give our seconds and DuckDB's, once the two results have been compared."""

    def __init__(self, bench: Bench, shape: Shape, path: Path, with_peers: bool) -> None:
        self._bench, self._path, self._with_peers = bench, path, with_peers
        self._shape = replace(shape, duckdb=path.read_text().strip().removesuffix(";"))
        self._work = emptied(bench.work / shape.name)
        self._tables = bench.tables(shape)

    def once(self, rounds: int) -> tuple[float, float | None]:
        ours, theirs = [], []
        for _ in range(rounds):
            result = emptied(self._bench.out / "joinflow") / "result.csv"
            self._bench.level_start()
            ours.append(run(self._command(result), patience=PATIENCE_SECONDS).seconds)
            theirs += self._check_with_duckdb(result)
        return median(ours), median(theirs) if theirs else None

    def live(self) -> tuple[float, float | None]:
        """Our clock stops when `joinflow wait` returns, so it includes that process."""
        result, topology = self._work / "result.csv", self._work / "query.toml"
        growing, deliveries = self._growing_table()
        with Child([*self._command(result), "--save", str(topology), "--watch"]) as watch:

            def wait(file: Path) -> None:
                run([str(self._bench.binary), "wait", str(topology), str(file)], None, LOAD_SECONDS)

            while not result.exists():
                watch.require_running()
                watch.require_within(LOAD_SECONDS)
                time.sleep(0.1)
            for table in self._tables.values():
                if f'{Path(table.folder).name}"' in topology.read_text():
                    wait(visible_files(Path(table.folder))[-1])
            seconds = []
            for delivery in deliveries:
                time.sleep(0.2)
                moved = time.perf_counter()
                wait(delivery.rename(growing / delivery.name))
                seconds.append(time.perf_counter() - moved)
            stop(watch)
        theirs = self._check_with_duckdb(result)
        return median(seconds), theirs[0] if theirs else None

    def _growing_table(self) -> tuple[Path, list[Path]]:
        """Links the table into a folder of its own, and writes the files that will arrive there."""
        table, folder = self._tables[GROWING_TABLE], emptied(self._work / GROWING_TABLE)
        (original,) = visible_files(Path(table.folder))
        (folder / original.name).symlink_to(original)
        self._tables[GROWING_TABLE] = Table(str(folder), table.extension, table.column_names)
        with original.open() as file:
            header, *lines = islice(file, SAMPLED_ROWS)
        deliveries = [self._work / f"new-{number}.csv" for number in range(ARRIVALS)]
        for number, path in enumerate(deliveries):
            path.write_text(
                "".join([header, *random.Random(number).choices(lines, k=ROWS_PER_FILE)])
            )
            sync(path)
        return folder, deliveries

    def _command(self, result: Path) -> list[str]:
        tables = [f"--table={name}={table.folder}" for name, table in self._tables.items()]
        return [str(self._bench.binary), "sql", "-f", str(self._path), *tables, "-o", str(result)]

    def _check_with_duckdb(self, result: Path) -> list[float]:
        """Gives DuckDB's seconds, unless the peers are left out."""
        if not self._with_peers:
            return []
        out = emptied(self._bench.out / "duckdb")
        seconds = run_tool(
            self._bench, self._shape, "duckdb", self._tables, out, "one file"
        ).seconds
        ours, theirs = _sorted_rows(result), _sorted_rows(out / "result.csv")
        if len(ours) != len(theirs):
            raise BenchError(f"{self._path.stem} has {len(ours)} rows, and {len(theirs)} in DuckDB")
        for own, other in zip(ours, theirs, strict=True):
            if len(own) != len(other) or not all(map(_agree, own, other)):
                raise BenchError(f"{self._path.stem} has {own}, and {other} in DuckDB")
        return [seconds]


Cell = tuple[str, float]


def _sorted_rows(path: Path) -> list[list[Cell]]:
    """Rows that tie in a query's order may come in any order."""

    def cells(row: list[str]) -> Iterator[Cell]:
        for text in row or [""]:
            try:
                yield "number", float(text)
            except ValueError:
                yield text, 0

    with path.open(newline="") as file:
        return sorted(list(cells(row)) for row in islice(csv.reader(file), 1, None))


def _agree(ours: Cell, theirs: Cell) -> bool:
    return ours[0] == theirs[0] and math.isclose(ours[1], theirs[1], rel_tol=TOLERANCE)
