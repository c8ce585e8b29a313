"""Measures the latency of arriving files, in joinflow and in the streaming peers alike."""

import random
import time
from pathlib import Path
from statistics import median

from .agreement import digest_of, require_agreement
from .bench import Bench, Table
from .catalog import Shape
from .live import ORDER_COLUMNS, Rig
from .parts import TailReader
from .process import Child, say
from .results import Result, Timing
from .tools import peer_command

# Not timed, since a JVM compiles as it goes.
WARM_UP_FILES = 20
TIMED_FILES = 25
# As long as the slowest polling, so that arrivals cannot fall into step with it.
LONGEST_GAP_SECONDS = 0.5


def measure(bench: Bench, shape: Shape, peers: list[str], digests: Path) -> Result:
    timings: dict[str, Timing | None] = {}
    for tool in ["joinflow", *peers]:
        # Each new rig writes the same orders.
        rig = Rig(bench, shape)
        seconds = _median_latency(bench, shape, tool, rig)
        say(f"  {seconds:7.4f} s  {tool}")
        timings[tool] = Timing(seconds)
        digest = digest_of(rig.out, shape, digests)
        if tool == "joinflow":
            ours = digest
        else:
            require_agreement(shape, ours, tool, digest)
    return Result(shape, timings)


def _median_latency(bench: Bench, shape: Shape, tool: str, rig: Rig) -> float:
    warm_up = [rig.write_orders() for _ in range(WARM_UP_FILES)]
    timed = [rig.write_orders() for _ in range(TIMED_FILES)]
    tables = bench.tables(shape) | {"orders": Table(str(rig.orders), "csv", ORDER_COLUMNS)}
    is_ours = tool == "joinflow"
    command = rig.command if is_ours else peer_command(bench, shape, tool, tables, rig.out, "watch")
    gaps, seconds = random.Random(1), []
    with TailReader(rig.out, shape.params["select"][0]) as rows, Child(command) as child:
        for delivery in warm_up:
            rig.deliver(child, rows, delivery)
        for delivery in timed:
            time.sleep(gaps.uniform(0, LONGEST_GAP_SECONDS))
            seconds.append(rig.deliver(child, rows, delivery))
    return median(seconds)
