"""Measures a `watch` that keeps running: latency, restart, idle CPU, and questions put to it."""

import json
import os
import random
import signal
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from .bench import Bench, emptied, sync
from .catalog import BenchError, Shape
from .parts import PartReader
from .process import Child, Finished, run
from .results import Reading, Result

LATENCY_FILES = 300
ROWS_PER_FILE = 100
ORDER_COLUMNS = ["order_id", "user_id", "product_id", "amount"]
IDLE_SECONDS = 10
LOAD_SECONDS = 300
QUESTION_ROUNDS = 5
QUESTIONS = ["status", "why", "pending"]


@dataclass(frozen=True)
class Delivery:
    """An orders file, written and synced beside the watched folder."""

    path: Path
    order_ids: list[str]


class Rig:
    """A topology with its orders, state and output all on the ordinary disk."""

    def __init__(self, bench: Bench, shape: Shape, resumes: bool = False) -> None:
        """If it `resumes`, it goes on from the state and the orders that are there."""
        self.folder = folder = bench.work / shape.name
        self._inputs = bench.inputs(shape).values()
        self._user_count = bench.datasets[shape.data["users"]].scaled_rows(bench.scale)
        self._sought = shape.params.get("why", "")
        self.out = folder / "out"
        self.command = (bench.command if resumes else bench.fresh_command)(shape, self.out)
        self.orders = folder / "orders"
        self._staging = emptied(folder / "staging")
        self._random = random.Random(1)
        self._written = 0
        self.orders.mkdir(exist_ok=True)
        self.out.mkdir(exist_ok=True)

    @contextmanager
    def watching(self) -> Iterator[Child]:
        """Starts `watch`, and returns once it has committed the data sets."""
        with Child(self.command) as watch:
            while not self._holds_users():
                watch.require_running()
                if time.perf_counter() - watch.started > LOAD_SECONDS:
                    raise BenchError(f"`status` never showed {self._user_count} users")
                time.sleep(0.2)
            for file in (file for folder in self._inputs for file in folder.iterdir()):
                self._ask("wait", str(file))
            yield watch

    def any_user(self) -> str:
        return f"u{1_000_000 + self._random.randrange(self._user_count)}"

    def write_orders(self) -> Delivery:
        self._written += 1
        ids = [f"o{self._written}-{n}" for n in range(ROWS_PER_FILE)]
        path = self.write_file(self._staging, ids)
        sync(path)
        return Delivery(path, ids)

    def write_file(self, folder: Path, order_ids: list[str]) -> Path:
        lines = (f"{order},{self.any_user()},p1,19.90\n" for order in order_ids)
        path = folder / f"{uuid.uuid4().hex}.csv"
        path.write_text(",".join(ORDER_COLUMNS) + "\n" + "".join(lines))
        return path

    def move_in(self, delivery: Delivery) -> None:
        delivery.path.rename(self.orders / delivery.path.name)

    def seconds_to_output(self, watch: Child, parts: PartReader, delivery: Delivery) -> float:
        # An uneven gap, so that arrivals cannot fall into step with a timer.
        time.sleep(self._random.uniform(0.01, 0.04))
        return self.deliver(watch, parts, delivery)

    def deliver(self, watch: Child, parts: PartReader, delivery: Delivery) -> float:
        """Gives the seconds until its rows were visible."""
        moved = time.perf_counter()
        self.move_in(delivery)
        return parts.await_rows(watch, delivery.order_ids) - moved

    def seconds_to_answer(self, command: str) -> float:
        return self._ask(command, self._sought if command == "why" else "--json").seconds

    def status(self) -> Any:  # noqa: ANN401
        return json.loads(self._ask("status", "--json").stdout)

    def _holds_users(self) -> bool:
        # `status` may have nothing to read until the first commit.
        with suppress(BenchError, KeyError):
            rows: int = self.status()["sources"]["users"]["rows"]
            return rows == self._user_count
        return False

    def _ask(self, command: str, argument: str) -> Finished:
        binary, _, topology = self.command
        return run([binary, command, topology, argument])


def stop(watch: Child) -> Reading:
    os.kill(watch.pid, signal.SIGTERM)
    return Reading("peak MiB", watch.finish().peak_mib)


def _latency(rig: Rig, parts: PartReader, target: dict[str, float]) -> list[Reading]:
    deliveries = [rig.write_orders() for _ in range(LATENCY_FILES)]
    with rig.watching() as watch:
        ms = [1000 * rig.seconds_to_output(watch, parts, each) for each in deliveries]
        return [
            Reading("median latency, ms", median(ms), target["median_ms"]),
            Reading("p99 latency, ms", quantiles(ms, n=100)[98], target["p99_ms"]),
            stop(watch),
        ]


def _restart(rig: Rig, parts: PartReader, target: dict[str, float]) -> list[Reading]:
    with rig.watching() as watch:
        rig.seconds_to_output(watch, parts, rig.write_orders())
        stop(watch)
    return start_again(rig, parts, target["ms"])


def start_again(rig: Rig, parts: PartReader, most_ms: float) -> list[Reading]:
    delivery = rig.write_orders()
    rig.move_in(delivery)
    with Child(rig.command) as watch:
        ms = 1000 * (parts.await_rows(watch, delivery.order_ids) - watch.started)
        return [Reading("start to first output, ms", ms, most_ms), stop(watch)]


def _idle(rig: Rig, parts: PartReader, target: dict[str, float]) -> list[Reading]:
    with rig.watching() as watch:
        rig.seconds_to_output(watch, parts, rig.write_orders())
        before = _cpu_seconds(watch.pid)
        time.sleep(IDLE_SECONDS)
        percent = 100 * (_cpu_seconds(watch.pid) - before) / IDLE_SECONDS
        return [Reading("idle CPU, % of a core", percent, target["cpu_percent"]), stop(watch)]


def _questions(rig: Rig, parts: PartReader, target: dict[str, float]) -> list[Reading]:
    with rig.watching() as watch, ThreadPoolExecutor(1) as asker:

        def latency_ms() -> float:
            return 1000 * rig.seconds_to_output(watch, parts, rig.write_orders())

        readings = []
        for command in QUESTIONS:
            seconds = median(rig.seconds_to_answer(command) for _ in range(QUESTION_ROUNDS))
            readings.append(Reading(f"{command}, ms", 1000 * seconds, target[f"{command}_ms"]))
        # What was loaded has been written too, and is no part of what arrives next.
        for part in rig.out.glob("part-*"):
            part.unlink()
        alone = [latency_ms() for _ in range(30)]
        asked = asker.map(rig.seconds_to_answer, QUESTIONS * QUESTION_ROUNDS)
        last = asker.submit(list, asked)
        beside = [latency_ms()]
        while not last.done():
            beside.append(latency_ms())
        last.result()
        for when, ms in [("with no question", alone), ("beside questions", beside)]:
            note = f"(worst of {len(ms)}: {max(ms):.0f})"
            readings.append(Reading(f"median latency {when}, ms", median(ms), note=note))
        return [*readings, stop(watch)]


def _cpu_seconds(pid: int) -> float:
    after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user, system = after_name[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


MEASURES: dict[str, Callable[[Rig, PartReader, dict[str, float]], list[Reading]]] = {
    "latency": _latency,
    "restart": _restart,
    "idle": _idle,
    "questions": _questions,
}


def measure(bench: Bench, shape: Shape) -> Result:
    rig = Rig(bench, shape)
    with PartReader(rig.out) as parts:
        return Result(shape, readings=MEASURES[shape.measure](rig, parts, shape.target))
