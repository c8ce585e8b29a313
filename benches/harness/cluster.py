"""Runs joinflow as several processes on loopback."""

import json
import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack
from statistics import mean

from .bench import Bench
from .catalog import Shape
from .process import Child, Finished, finish_all, free_addresses
from .results import Reading


def run_processes(command: list[str], count: int, patience: float) -> Finished:
    """The time until all have exited, the sum of their peaks, and what the leader printed."""
    command = [*command, "--peers", ",".join(free_addresses(count)), "--process"]
    env = {"JOINFLOW_CLUSTER_SECRET": secrets.token_hex(16)}
    with ExitStack() as stack:
        children = [stack.enter_context(Child([*command, str(n)], env)) for n in range(count)]
        finished = finish_all(children, patience)
        seconds = time.perf_counter() - children[0].started
    return Finished(seconds, sum(each.peak_mib for each in finished), finished[0].stdout)


def readings(bench: Bench, shape: Shape, last: Finished) -> Iterator[Reading]:
    status = json.loads(last.stdout) if "--json" in shape.command else bench.status(shape)
    processes = status["cluster"]["processes"]
    rows = sum(source["rows"] for source in status["sources"].values())
    yield Reading("bytes sent per input row", sum(it["sent_bytes"] for it in processes) / rows)
    if most := shape.target.get("state_share"):
        states = [it["state_bytes"] for it in processes]
        yield Reading("largest state over the even share", max(states) / mean(states), most)
