"""Measures how long a correction takes to reach the output of a running `watch`.

The peers then compute the same result from the files as they are at the end, which checks it.
"""

import csv
import os
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from statistics import median

from .batch import Batches
from .bench import Bench, Table, emptied, read_into_cache, sync
from .catalog import BenchError, Shape
from .live import ORDER_COLUMNS, stop
from .parts import PATIENCE_SECONDS, TableWatcher, TailReader
from .process import MIB, Child, run, say
from .results import Reading, Result, Timing
from .tools import peer_command

ROUNDS = 7
ORDERS_PER_FILE = 10_000
MOVING_USERS = 0.01
CITIES = 500
# An output that has not changed for this long is taken to be complete, which `wait` then confirms.
QUIET_SECONDS = 0.25

# Each city, with its orders and its revenue in cents.
Totals = set[tuple[str, int, int]]


@dataclass(frozen=True)
class Correction:
    """A file of a source, and its new version unless it is withdrawn."""

    file: Path
    version: Path | None

    @property
    def kind(self) -> str:
        return "replacement" if self.version else "withdrawal"


class Feed:
    """The shape's data, linked into folders that may change. All feeds draw the same changes."""

    def __init__(self, bench: Bench, shape: Shape) -> None:
        self.folder = bench.work / shape.name
        self.out = self.folder / "out"
        self.command = bench.fresh_command(shape, self.out)
        self._corrects_users = shape.params["corrected"] == "users"
        self._user_count = bench.datasets[shape.data["users"]].scaled_rows(bench.scale)
        self._staged = emptied(self.folder / "staging") / "version.csv"
        self._random = random.Random(1)
        self.tables: dict[str, Table] = {}
        self.out.mkdir()
        for name, table in bench.tables(shape).items():
            own = emptied(self.folder / name)
            for file in Path(table.folder).iterdir():
                os.link(file, own / file.name)
            read_into_cache(own)
            self.tables[name] = replace(table, folder=str(own))
        extra = range(0 if self._corrects_users else 2 * ROUNDS)
        self._extra = [self.folder / "orders" / f"extra-{number}.csv" for number in extra]
        for file in self._extra:
            self._write_orders(file, file.stem)

    def files(self) -> list[Path]:
        return [file for it in self.tables.values() for file in sorted(Path(it.folder).iterdir())]

    def corrections(self) -> Iterator[Correction]:
        """Each new version is written and synced before it is given."""
        if self._corrects_users:
            file = min((self.folder / "users").iterdir())
            for _ in range(ROUNDS):
                self._move_users(file)
                yield Correction(file, self._staged)
        for replaced, withdrawn in zip(self._extra[::2], self._extra[1::2], strict=True):
            self._write_orders(self._staged, replaced.stem)
            yield Correction(replaced, self._staged)
            yield Correction(withdrawn, None)

    def _write_orders(self, path: Path, prefix: str) -> None:
        """Every version has other users and amounts, so that no row stays as it was."""
        pick = self._random.randrange
        with path.open("w") as file:
            print(*ORDER_COLUMNS, sep=",", file=file)
            for number in range(ORDERS_PER_FILE):
                user, cents = 1_000_000 + pick(self._user_count), pick(1, 100_000)
                print(f"{prefix}-{number},u{user},p1,{cents // 100}.{cents % 100:02}", file=file)
        sync(path)

    def _move_users(self, current: Path) -> None:
        with current.open() as old, self._staged.open("w") as new:
            new.write(next(old))
            for line in old:
                moves = self._random.random() < MOVING_USERS
                city = f"city_{self._random.randrange(CITIES)}\n" if moves else ""
                new.write(f"{line.rpartition(',')[0]},{city}" if moves else line)
        sync(self._staged)


def measure(bench: Bench, shape: Shape, batches: Batches) -> Result:
    feed = Feed(bench, shape)
    seconds, totals, readings = _time_joinflow(feed, keeps_totals=shape.pathway)
    timings: dict[str, Timing | None] = {"joinflow": _timing(seconds, readings[-1].value)}
    readings = [*_readings("", seconds), *readings[:-1]]
    if shape.pathway and batches.with_peers:
        seconds, peak_mib = _time_pathway(bench, shape, Feed(bench, shape), totals)
        timings["pathway"] = _timing(seconds, peak_mib)
        return Result(shape, timings, readings=[*readings, *_readings("Pathway's ", seconds)])
    if not shape.pathway:
        timings |= batches.time_peers(bench, shape, feed.tables, feed.out)
    emptied(feed.out)
    return Result(shape, timings, readings=readings)


def _timing(seconds: dict[str, list[float]], peak_mib: float) -> Timing:
    """The slower kind of correction counts."""
    return Timing(max(map(median, seconds.values())), peak_mib=peak_mib)


def _readings(whose: str, seconds: dict[str, list[float]]) -> Iterator[Reading]:
    for kind, times in seconds.items():
        note = f"(worst of {len(times)}: {1000 * max(times):.0f})"
        yield Reading(f"{whose}{kind}, ms", 1000 * median(times), note=note)


def _time_joinflow(
    feed: Feed, keeps_totals: bool
) -> tuple[dict[str, list[float]], list[Totals], list[Reading]]:
    """Also gives the totals at the start and after each correction. The peak is read last."""
    binary, _, topology, *_ = feed.command
    seconds: dict[str, list[float]] = {}
    with Child(feed.command) as watch, TableWatcher(feed.out) as output:
        for loaded in feed.files():
            run([binary, "wait", topology, str(loaded), "--timeout", "10m"])
        totals = [_read_totals(feed.out / "result.csv")] if keeps_totals else []
        output.last_change(QUIET_SECONDS)
        for correction in feed.corrections():
            file, started = str(correction.file), time.perf_counter()
            if correction.version:
                correction.version.rename(file)
                changed = output.await_change(watch, QUIET_SECONDS)
                run([binary, "wait", topology, file])
            else:
                with Child([binary, "withdraw", topology, file]) as withdraw:
                    changed = output.await_change(watch, QUIET_SECONDS)
                    withdraw.finish()
                correction.file.unlink()
            if output.last_change(0):
                raise BenchError("the output changed again after it had seemed complete")
            say(f"  {changed - started:7.4f} s  joinflow, {correction.kind}")
            seconds.setdefault(correction.kind, []).append(changed - started)
            totals += [_read_totals(feed.out / "result.csv")] if keeps_totals else []
        state = Path(topology).with_suffix(".state").iterdir()
        state_mib = Reading("state on disk, MiB", sum(it.stat().st_size for it in state) / MIB)
        return seconds, totals, [state_mib, stop(watch)]


def _read_totals(result: Path) -> Totals:
    rows = list(csv.reader(result.read_text().splitlines()[1:]))
    return {(city, int(orders), int(100 * Decimal(revenue))) for city, orders, revenue in rows}


def _time_pathway(
    bench: Bench, shape: Shape, feed: Feed, totals: list[Totals]
) -> tuple[dict[str, list[float]], float]:
    """Pathway withdraws a file that is deleted. It is done when its changes add up to `totals`."""
    command = peer_command(bench, shape, "pathway", feed.tables, feed.out, "corrections")
    seconds: dict[str, list[float]] = {}
    with TailReader(feed.out, "city") as output, Child(command) as pathway:
        await_totals = _follower(output, pathway)
        await_totals(totals[0], 10 * PATIENCE_SECONDS)
        for correction, expected in zip(feed.corrections(), totals[1:], strict=True):
            # It compares the times of files in whole seconds.
            time.sleep(1 + random.random() / 2)
            if correction.version:
                os.utime(correction.version)
            started = time.perf_counter()
            if correction.version:
                correction.version.rename(correction.file)
            else:
                correction.file.unlink()
            taken = await_totals(expected, PATIENCE_SECONDS) - started
            say(f"  {taken:7.4f} s  pathway, {correction.kind}")
            seconds.setdefault(correction.kind, []).append(taken)
        status = Path(f"/proc/{pathway.pid}/status").read_text()
        return seconds, int(status.partition("VmHWM:")[2].split()[0]) / 1024


def _follower(output: TailReader, writer: Child) -> Callable[[Totals, float], float]:
    """Gives a function that adds up Pathway's changes until they are some totals, and says when."""
    counts: Counter[tuple[str, int, int]] = Counter()

    def await_totals(expected: Totals, patience: float) -> float:
        give_up = time.perf_counter() + patience
        while time.perf_counter() < give_up:
            lines, visible = output.next_rows(writer)
            for city, orders, cents, _, change in csv.reader(lines):
                counts[city, int(orders), int(cents)] += int(change)
            if set(+counts) == expected:
                return visible
        raise BenchError("joinflow and pathway disagree")

    return await_totals
