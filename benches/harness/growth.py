"""Measures what a small file costs a running `watch`, with all of its data and with a tenth.

A commit should cost what it changes, so the two should differ little. A peer then computes the
result from all the files, which checks the output at both sizes.
"""

import random
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from .batch import Batches
from .bench import Bench, Table, emptied, sync
from .catalog import BenchError, Shape
from .live import LOAD_SECONDS, stop
from .parts import CommitWatcher
from .process import Child, run, say
from .results import Reading, Result

FILES = 9
SMALLER = 0.1
# Fewer bytes cost a disk as much as this, so they count as this in a ratio.
PAGE_KIB = 4
# A commit is taken to be complete when neither state nor output has changed for this long.
QUIET_SECONDS = 0.1


@dataclass(frozen=True)
class Cost:
    """What one file cost. The bytes are those of system calls, so the page cache hides none."""

    seconds: float
    read: int
    written: int


def measure(bench: Bench, shape: Shape, batches: Batches) -> Result:
    few = _costs(smaller(bench), shape, batches)
    many = _costs(bench, shape, batches)
    return Result(shape, readings=list(_readings(shape, few, many)))


def smaller(bench: Bench) -> Bench:
    return replace(bench, scale=bench.scale * SMALLER)


def _readings(
    shape: Shape, few: dict[str, list[Cost]], many: dict[str, list[Cost]]
) -> Iterator[Reading]:
    measures = [
        ("seconds", "time", "ms", 1000, 0),
        ("read", "bytes read", "KiB", 1 / 1024, PAGE_KIB),
        ("written", "bytes written", "KiB", 1 / 1024, PAGE_KIB),
    ]
    for table in shape.arriving:
        for field, what, unit, factor, least in measures:
            small, large = (
                factor * median(getattr(cost, field) for cost in it[table]) for it in (few, many)
            )
            note = f"({large:,.1f} / {small:,.1f} {unit})"
            times = max(large, least) / max(small, least)
            yield Reading(f"{table}: {what}, times", times, shape.target["times"], note)


def _costs(bench: Bench, shape: Shape, batches: Batches) -> dict[str, list[Cost]]:
    folder = bench.work / shape.name
    # The output is on the RAM disk, or syncing thousands of partitions would take minutes.
    out, state = emptied(bench.out / "joinflow"), folder / "topology.state"
    command = bench.fresh_command(shape, out)
    tables = _own_tables(bench, shape, folder)
    costs: dict[str, list[Cost]] = {}
    with Child(command) as watch:
        _await_load(bench, shape, watch)
        with CommitWatcher(state, out) as commits:
            for table, file in _arrivals(bench, shape, tables, folder / "arriving.csv"):
                commits.last_change(QUIET_SECONDS)
                before, started = _bytes_moved(watch.pid), time.perf_counter()
                (folder / "arriving.csv").rename(file)
                seconds = commits.await_change(watch, QUIET_SECONDS) - started
                read, written = (
                    b - a for a, b in zip(before, _bytes_moved(watch.pid), strict=True)
                )
                costs.setdefault(table, []).append(Cost(seconds, read, written))
        stop(watch)
    for table, each in costs.items():
        say(f"  {median(it.seconds for it in each):7.4f} s  {table}, at scale {bench.scale:g}")
    # This publishes the parts that `roll` has kept open.
    run([*command, "--once"], patience=LOAD_SECONDS)
    batches.time_peers(bench, shape, tables, out)
    emptied(out)
    return costs


def _own_tables(bench: Bench, shape: Shape, folder: Path) -> dict[str, Table]:
    """Gives each table a folder that may grow. One that has no data set starts empty."""
    tables = {}
    for name, table in bench.tables(shape).items():
        own = emptied(folder / name)
        for file in Path(table.folder).iterdir():
            (own / file.name).symlink_to(file)
        tables[name] = replace(table, folder=str(own))
    for name in shape.arriving.keys() - tables.keys():
        tables[name] = Table(str(emptied(folder / name)), "csv", list(shape.arriving[name]))
    return tables


def _await_load(bench: Bench, shape: Shape, watch: Child) -> None:
    """Asks `status`, since `wait` does not return while a part stays open."""
    wanted = {
        name: bench.datasets[dataset].scaled_rows(bench.scale)
        for name, dataset in shape.data.items()
    }
    while True:
        watch.require_running()
        watch.require_within(LOAD_SECONDS)
        # `status` may have nothing to read until the first commit.
        with suppress(BenchError, KeyError):
            sources = bench.status(shape)["sources"]
            if all(sources[name]["rows"] == rows for name, rows in wanted.items()):
                return
        time.sleep(0.1)


def _arrivals(
    bench: Bench, shape: Shape, tables: dict[str, Table], staged: Path
) -> Iterator[tuple[str, Path]]:
    """Writes each file as `staged`, and gives its table and its place."""
    stored = max(bench.datasets[name].scaled_rows(bench.scale) for name in shape.data.values())
    pick, rows = random.Random(1).randrange, shape.arriving_rows
    for table, cells in shape.arriving.items():
        for number in range(FILES):
            lines = (
                ",".join(cells.values()).format(n=n, key=n % 100, old=pick(max(1, stored // 2)))
                for n in range(1 + number * rows, 1 + (number + 1) * rows)
            )
            staged.write_text("\n".join([",".join(cells), *lines, ""]))
            sync(staged)
            name = "new.csv" if table in shape.replaced else f"new-{number}.csv"
            yield table, Path(tables[table].folder, name)


def _bytes_moved(pid: int) -> tuple[int, int]:
    counts = dict(line.split(": ") for line in Path(f"/proc/{pid}/io").read_text().splitlines())
    return int(counts["rchar"]), int(counts["wchar"])
