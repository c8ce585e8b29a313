"""Measures a job that runs to its end."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from statistics import mean

from .bench import Bench, emptied, read_into_cache
from .catalog import Shape
from .process import Finished, run, run_job, say
from .report import Reading, Result, Run
from .viewer import run_viewed


def measure(bench: Bench, shape: Shape, peers: list[str], repeat: int) -> Result:
    for folder in bench.inputs(shape).values():
        read_into_cache(folder)
    runs: dict[str, list[Run]] = {tool: [] for tool in ["joinflow", *peers]}
    try:
        # Tools take turns, so that a slow spell of the machine does not fall on one alone.
        for _ in range(repeat):
            for tool, done in runs.items():
                modes = [_fastest(done).mode] if done else shape.modes_of(tool)
                done.extend(_run_tool(bench, shape, tool, mode) for mode in modes)
        if peers:
            run_job("compare", shape=asdict(shape), out=bench.out)
    finally:
        for tool in runs:
            shutil.rmtree(bench.out / tool, ignore_errors=True)
    best = {tool: _fastest(done) for tool, done in runs.items()}
    return Result(shape, best, list(_readings(shape, best["joinflow"])))


def add_relative_times(results: list[Result]) -> None:
    """Adds a reading for each shape whose target is another shape's time."""
    seconds = {r.shape.name: r.best["joinflow"].seconds for r in results if r.best}
    for result in results:
        target = result.shape.target
        if (base := target.get("against")) in seconds:
            relative = seconds[result.shape.name] / seconds[base]
            result.readings.append(Reading(f"time over {base}'s", relative, target["times"]))


def _fastest(runs: list[Run]) -> Run:
    return min(runs, key=lambda each: each.seconds)


def _run_joinflow(bench: Bench, shape: Shape, out: Path) -> Finished:
    command = bench.fresh_command(shape, out)
    if shape.memory_mib:
        command += ["--memory", f"{shape.memory_mib}MiB"]
    if not shape.late:
        start = run_viewed if "--listen" in command else run
        return start(command, {"OUT": str(out)})
    early = run(command, {"LATE": str(emptied(bench.work / "nothing"))})
    late = run(command, {"LATE": str(bench.inputs(shape)[shape.late])})
    return Finished(early.seconds + late.seconds, max(early.peak_mib, late.peak_mib), late.stdout)


def _run_tool(bench: Bench, shape: Shape, tool: str, mode: str) -> Run:
    out = emptied(bench.out / tool)
    if tool == "joinflow":
        process = _run_joinflow(bench, shape, out)
        seconds = process.seconds
    else:
        inputs = bench.inputs(shape)
        process = run_job(f"with_{tool}", shape=asdict(shape), inputs=inputs, out=out, mode=mode)
        seconds = float(process.stdout)
    say(f"  {seconds:7.3f} s  {tool}, {mode}")
    return Run(mode, seconds, process.peak_mib, process.stdout)


def _readings(shape: Shape, best: Run) -> Iterator[Reading]:
    if limit := shape.target.get("peak_mib"):
        yield Reading("peak MiB", best.peak_mib, limit)
    if limit := shape.target.get("ms"):
        yield Reading("whole process, ms", best.seconds * 1000, limit)
    if limit := shape.target.get("imbalance"):
        (join,) = json.loads(best.stdout)["joins"].values()
        rows = join["reducer_rows"]
        yield Reading("busiest reducer over the mean", max(rows) / mean(rows), limit, f"of {rows}")
