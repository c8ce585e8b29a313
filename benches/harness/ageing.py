"""Measures a `watch` with a long past: very many files, or very many commits."""

import csv
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median, quantiles

from .bench import Bench
from .catalog import BenchError, Shape
from .live import LATENCY_FILES, ROWS_PER_FILE, Rig, start_again, stop
from .parts import PartReader
from .process import MIB, Child, run, say
from .results import Reading, Result

HISTORY_FILES = 1_000_000
# The files are read in this many lots, and one file in this many stays in the folder.
LOTS = 10
COMMITS = 100_000
# The commits are cut into this many spans, of which the second is compared with the last.
SPANS = 10
ORDERS_FILES_PER_USERS_FILE = 10


def _history(bench: Bench, shape: Shape) -> Result:
    # Beside the data, since a copy of the files would be other files.
    cached = replace(bench, work=bench.scaled_data)
    rig = _with_history(cached, shape)
    empty = Rig(replace(bench, work=bench.scaled_data / "no_history"), shape)
    files_before, kept = rig.status()["sources"]["orders"]["files"], set(os.listdir(rig.orders))
    try:
        with PartReader(rig.out) as parts:
            readings = start_again(rig, parts, shape.target["ms"])
        new, old = _latencies(empty), _latencies(rig)
    finally:
        for name in set(os.listdir(rig.orders)) - kept:
            path = rig.orders / name
            path.rmdir() if path.is_dir() else path.unlink()
        shutil.rmtree(empty.folder.parent)
    if rig.status()["sources"]["orders"]["files"] != files_before + 1 + LATENCY_FILES:
        raise BenchError("files of the history were read again")
    readings += [
        _ratio("median latency", median(old), median(new), "ms", shape.target["times"]),
        _ratio("p99 latency", _p99(old), _p99(new), "ms"),
        Reading("state on disk, MiB", _state_bytes(rig) / MIB),
    ]
    return Result(shape, readings=readings)


def _with_history(bench: Bench, shape: Shape) -> Rig:
    """Makes the history, unless it is there and this joinflow can read it."""
    stamp = bench.work / shape.name / "made_for"
    with suppress(BenchError, FileNotFoundError):
        if stamp.read_text() == shape.topology:
            rig = Rig(bench, shape, resumes=True)
            _catch_up(rig)
            return rig
    rig = Rig(bench, shape)
    for lot in range(LOTS):
        say(f"generating {rig.folder}: {lot + 1} of {LOTS}")
        count = max(1, round(HISTORY_FILES * bench.scale / LOTS))
        paths = [rig.write_file(rig.orders, [f"h{lot}-{n}"]) for n in range(count)]
        _catch_up(rig)
        for path in paths[count // LOTS :]:
            path.unlink()
    os.sync()
    stamp.write_text(shape.topology)
    return rig


def _catch_up(rig: Rig) -> None:
    run([*rig.command, "--once"])
    for part in rig.out.glob("part-*"):
        part.unlink()


def _latencies(rig: Rig) -> list[float]:
    deliveries, ms = [rig.write_orders() for _ in range(LATENCY_FILES)], []
    first = rig.status()["commit"]
    with PartReader(rig.out) as parts, rig.watching() as watch:
        while rig.status()["commit"] == first:
            watch.require_running()
        for delivery in deliveries:
            ms.append(1000 * rig.seconds_to_output(watch, parts, delivery))
            # A new folder calls for a full scan, so those run as often as joinflow lets them.
            (rig.orders / delivery.path.stem).mkdir()
        stop(watch)
    return ms


@dataclass(frozen=True)
class Span:
    ms: list[float]
    resident_mib: float
    open_files: int
    most_state_bytes: int


def _commits(bench: Bench, shape: Shape) -> Result:
    rig = Rig(bench, shape)
    (rig.folder / "updates").mkdir()
    with PartReader(rig.out) as parts, rig.watching() as watch:
        live_bytes, commits = _state_bytes(rig), COMMITS * bench.scale
        spans = [_span(rig, watch, parts, commits * (at + 1) / SPANS) for at in range(SPANS)]
        stop(watch)
    with (rig.folder / "cities.csv").open() as table:
        counted = sum(int(row["orders"]) for row in csv.DictReader(table))
    if counted != ROWS_PER_FILE * sum(len(span.ms) for span in spans):
        raise BenchError(f"the table counts {counted} orders, which is not what was sent")
    early, late, most = spans[1], spans[-1], shape.target["times"]
    state_mib = max(span.most_state_bytes for span in spans) / MIB
    readings = [
        Reading("commits", rig.status()["commit"]),
        _ratio("median latency", median(late.ms), median(early.ms), "ms", most),
        _ratio("p99 latency", _p99(late.ms), _p99(early.ms), "ms"),
        _ratio("resident memory", late.resident_mib, early.resident_mib, "MiB", most),
        _ratio("open files", late.open_files, early.open_files, "files", most),
        _ratio("largest state", state_mib, live_bytes / MIB, "MiB", shape.target["state_times"]),
    ]
    return Result(shape, readings=readings)


def _span(rig: Rig, watch: Child, parts: PartReader, until_commit: float) -> Span:
    ms: list[float] = []
    state_bytes, open_files = [], []
    process = Path(f"/proc/{watch.pid}")
    while not ms or rig.status()["commit"] < until_commit:
        for _ in range(10):
            _update_users(rig)
            for _ in range(ORDERS_FILES_PER_USERS_FILE):
                ms.append(1000 * rig.deliver(watch, parts, rig.write_orders()))
        state_bytes.append(_state_bytes(rig))
        open_files.append(len(os.listdir(process / "fd")))
    resident = int((process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    span = Span(ms, resident / MIB, round(median(open_files)), max(state_bytes))
    say(
        f"commit {until_commit:.0f}: {median(ms):.2f} ms, {span.resident_mib:.0f} MiB resident, "
        f"{span.open_files} open files, {span.most_state_bytes / MIB:.1f} MiB of state"
    )
    return span


def _update_users(rig: Rig) -> None:
    """Replaces some lookup rows, so that the join's logs gather dead ones."""
    lines = (f"{rig.any_user()},name_12345678,30,city_{n}\n" for n in range(ROWS_PER_FILE))
    path = rig.folder / "update.csv"
    path.write_text("user_id,name,age,city\n" + "".join(lines))
    path.rename(rig.folder / "updates" / f"{os.urandom(16).hex()}.csv")


def _state_bytes(rig: Rig) -> int:
    total = 0
    for path in (rig.folder / "topology.state").iterdir():
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def _p99(values: list[float]) -> float:
    return quantiles(values, n=100)[98]


def _ratio(what: str, late: float, early: float, unit: str, most: float | None = None) -> Reading:
    return Reading(f"{what}, times", late / early, most, f"({late:.2f} / {early:.2f} {unit})")


MEASURES = {"history": _history, "commits": _commits}
