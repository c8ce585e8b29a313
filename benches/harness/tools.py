"""Runs one tool once on a shape."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import mean

from . import cluster
from .bench import Bench, Table, emptied
from .catalog import STREAMING_PEERS, Shape
from .process import Finished, job_command, run
from .results import Reading
from .viewer import run_viewed

# Long enough for any shape, so that only a hang meets it.
PATIENCE_SECONDS = 300


@dataclass(frozen=True)
class Run:
    seconds: float
    process: Finished


def run_tool(
    bench: Bench,
    shape: Shape,
    tool: str,
    tables: dict[str, Table],
    out: Path,
    mode: str,
    patience: float = PATIENCE_SECONDS,
) -> Run:
    if tool == "joinflow":
        process = _run_joinflow(bench, shape, out, patience)
        return Run(process.seconds, process)
    command = peer_command(bench, shape, tool, tables, out, mode)
    bench.level_start()
    process = run(command, bench.env, patience)
    seconds = process.seconds if shape.whole_process else float(process.stdout.split()[-1])
    return Run(seconds, process)


def peer_environment(shape: Shape, peer: str) -> str:
    if peer in [*STREAMING_PEERS, "clickhouse"]:
        return peer
    return "s3" if shape.bucket and peer == "duckdb" else ""


def peer_command(
    bench: Bench, shape: Shape, peer: str, tables: dict[str, Table], out: Path, mode: str
) -> list[str]:
    return job_command(
        f"with_{peer}",
        peer_environment(shape, peer),
        shape=asdict(shape),
        tables={name: asdict(table) for name, table in tables.items()},
        out=out,
        scratch=emptied(bench.work / "scratch"),
        mode=mode,
    )


def joinflow_readings(bench: Bench, shape: Shape, last: Finished) -> Iterator[Reading]:
    """What the last run says of itself."""
    if most := shape.target.get("imbalance"):
        (join,) = json.loads(last.stdout)["joins"].values()
        rows = join["reducer_rows"]
        yield Reading("busiest worker over the mean", max(rows) / mean(rows), most)
    if shape.processes > 1:
        yield from cluster.readings(bench, shape, last)


def _run_joinflow(bench: Bench, shape: Shape, out: Path, patience: float) -> Finished:
    command = bench.fresh_command(shape, out)
    if shape.memory_mib:
        command += ["--memory", f"{shape.memory_mib}MiB"]
    env = bench.env | {"OUT": str(out)}
    bench.level_start()
    if shape.processes > 1:
        return cluster.run_processes(command, shape.processes, patience)
    if "--listen" in command:
        return run_viewed(command, env, patience)
    if not shape.late:
        return run(command, env, patience)
    early = run(command, {"LATE": str(emptied(bench.work / "nothing"))}, patience)
    late = run(command, {"LATE": str(bench.inputs(shape)[shape.late])}, patience)
    return Finished(early.seconds + late.seconds, max(early.peak_mib, late.peak_mib), late.stdout)
