"""Measures a job that runs to its end: which tool runs when, and how often."""

import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median

from .agreement import Digest, digest_of, require_agreement
from .bench import Bench, emptied, read_into_cache, visible_files
from .catalog import Shape
from .floor import seconds_to_copy
from .process import MIB, Overdue, TooLarge, say
from .results import Result, Timing
from .tools import PATIENCE_SECONDS, Run, joinflow_readings, run_tool

# A tool goes on to another round while its rounds fit into this.
ROUNDS_SECONDS = 2.5
MOST_ROUNDS = 5
# A further mode is stopped when it has taken this much longer than the best, start-up included.
GRACE_SECONDS = 0.3


@dataclass
class Trial:
    """All that one tool has done with one job. A mode without runs ran out of memory."""

    runs: dict[str, list[Run]] = field(default_factory=dict)
    outrun_modes: set[str] = field(default_factory=set)
    digest: Digest | None = None
    output_bytes: int = 0

    def fastest(self, modes: list[str]) -> str | None:
        finished = [mode for mode in modes if self.runs.get(mode)]
        return min(finished, key=lambda mode: _median_seconds(self.runs[mode]), default=None)

    def timing(self, modes: list[str]) -> Timing | None:
        if (best := self.fastest(modes)) is None:
            return None
        peaks = {
            mode: median(run.process.peak_mib for run in runs)
            for mode in modes
            if (runs := self.runs.get(mode))
        }
        whole = median(run.process.seconds for run in self.runs[best])
        return Timing(_median_seconds(self.runs[best]), whole, peaks[best], min(peaks.values()))


@dataclass
class Batches:
    """Measures shapes. Those that give a peer the same job share its runs."""

    with_peers: bool
    repeat: int | None
    digests: Path
    _peer_trials: dict[str, Trial] = field(default_factory=dict)
    _floors: dict[str, float] = field(default_factory=dict)

    def measure(self, bench: Bench, shape: Shape) -> Result:
        for folder in bench.inputs(shape).values():
            read_into_cache(folder)
        peers = self._peers(shape)
        ours = Trial()
        trials = {"joinflow": ours} | {peer: self._trial_of(bench, shape, peer) for peer in peers}
        for tool, trial in trials.items():
            self._try_modes(bench, shape, tool, trial)
            if tool in peers and ours.digest and trial.digest:
                require_agreement(shape, ours.digest, tool, trial.digest)
        if not shape.least_ratio:
            trials = {"joinflow": ours}
        # Tools take turns, so that a slow spell of the machine does not fall on one alone.
        while due := self._due(shape, trials):
            for tool, mode in due.items():
                self._run(bench, shape, tool, mode, trials[tool], PATIENCE_SECONDS)
        timings = {tool: trial.timing(shape.modes_of(tool)) for tool, trial in trials.items()}
        if shape.streaming:
            # A JVM is a process of its own, whose memory is not counted.
            timings = {t: it and replace(it, peak_mib=0) for t, it in timings.items()}
        readings = list(joinflow_readings(bench, shape, ours.runs["default"][-1].process))
        return Result(shape, timings, self._floor(bench, shape, ours.output_bytes), readings)

    def _peers(self, shape: Shape) -> list[str]:
        if not self.with_peers:
            return []
        return shape.peers if shape.least_ratio else shape.peers[:1]

    def _trial_of(self, bench: Bench, shape: Shape, peer: str) -> Trial:
        job = [peer, getattr(shape, peer, ""), shape.types_for(peer), shape.null, shape.memory_mib]
        places = [bench.inputs(shape), bench.bucket, bench.out]
        output = [shape.output, shape.ordered, shape.numbers, shape.rounded, shape.streaming]
        return self._peer_trials.setdefault(repr((job, places, output)), Trial())

    def _try_modes(self, bench: Bench, shape: Shape, tool: str, trial: Trial) -> None:
        modes = shape.modes_of(tool)
        for mode in [mode for mode in modes if mode not in trial.runs]:
            best = trial.fastest(modes)
            # A slower mode may be the one that takes the least memory.
            if best is None or shape.target.get("less_memory"):
                self._run(bench, shape, tool, mode, trial, PATIENCE_SECONDS)
            elif mode not in trial.outrun_modes:
                patience = trial.runs[best][0].process.seconds + GRACE_SECONDS
                try:
                    self._run(bench, shape, tool, mode, trial, patience)
                except Overdue:
                    say(f"   slower    {tool}, {mode}")
                    trial.outrun_modes.add(mode)

    def _due(self, shape: Shape, trials: dict[str, Trial]) -> dict[str, str]:
        """The tools that have another round to go, each with its mode."""
        best = {tool: trial.fastest(shape.modes_of(tool)) for tool, trial in trials.items()}
        return {
            tool: mode
            for tool, mode in best.items()
            if mode and len(runs := trials[tool].runs[mode]) < self._rounds(shape, runs[0])
        }

    def _rounds(self, shape: Shape, first: Run) -> int:
        affordable = min(MOST_ROUNDS, int(ROUNDS_SECONDS / first.process.seconds))
        return self.repeat or max(shape.rounds, affordable)

    def _run(
        self, bench: Bench, shape: Shape, tool: str, mode: str, trial: Trial, patience: float
    ) -> None:
        out = emptied(bench.out / tool)
        try:
            run = run_tool(bench, shape, tool, mode, out, patience)
            say(f"  {run.seconds:7.3f} s  {tool}, {mode}")
            trial.runs.setdefault(mode, []).append(run)
            trial.output_bytes = sum(file.stat().st_size for file in visible_files(out))
            if self._peers(shape) and not trial.digest:
                trial.digest = digest_of(out, shape, self.digests)
        except TooLarge:
            if tool == "joinflow":
                raise
            say(f"  too large  {tool}, {mode}")
            trial.runs[mode] = []
        finally:
            shutil.rmtree(out)

    def _floor(self, bench: Bench, shape: Shape, output_bytes: int) -> float:
        inputs = [file for folder in bench.inputs(shape).values() for file in folder.iterdir()]
        if not inputs or shape.bucket or shape.rows:
            return 0
        key = repr((inputs, output_bytes // MIB, bench.out))
        if key not in self._floors:
            out = bench.out / "floor"
            try:
                self._floors[key] = median(
                    seconds_to_copy(inputs, output_bytes, emptied(out)) for _ in range(shape.rounds)
                )
            finally:
                shutil.rmtree(out)
        return self._floors[key]


def _median_seconds(runs: list[Run]) -> float:
    return median(run.seconds for run in runs)
