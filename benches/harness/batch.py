"""Measures a job that runs to its end: which tool runs when, and how often.

Every tool runs at least once and has its output checked. Further modes and rounds go only to runs
that could decide the ratio.
"""

import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median

from .agreement import Digest, digest_of, require_agreement
from .bench import Bench, Table, emptied, read_into_cache, visible_files
from .catalog import Shape
from .floor import seconds_to_copy
from .process import MIB, Overdue, TooLarge, say
from .results import Result, Timing
from .tools import PATIENCE_SECONDS, Run, joinflow_readings, run_tool

# A tool goes on to another round while its rounds fit into this.
ROUNDS_SECONDS = 2.5
MOST_ROUNDS = 5
# A peer that takes this many times as long as the fastest gets only the shape's own `rounds`.
OUTRUN_TIMES = 1.25
# A further mode is stopped when it has taken this much longer than the best, start-up included.
GRACE_SECONDS = 0.2
# Below this size, the writing takes too little time for a file per thread to gain anything.
LARGE_OUTPUT_BYTES = 32 * MIB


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


@dataclass(frozen=True)
class Race:
    """A shape on given files, with the trial of each tool that takes part."""

    bench: Bench
    shape: Shape
    tables: dict[str, Table]
    trials: dict[str, Trial]

    def timings(self) -> dict[str, Timing | None]:
        return {tool: it.timing(self.shape.modes_of(tool)) for tool, it in self.trials.items()}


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
        ours = Trial()
        race = Race(bench, shape, bench.tables(shape), {"joinflow": ours})
        self._try_modes(race, "joinflow")
        timings = self._run_race(race, ours.digest)
        if shape.streaming:
            # A JVM is a process of its own, whose memory is not counted.
            timings = {t: it and replace(it, peak_mib=0) for t, it in timings.items()}
        readings = list(joinflow_readings(bench, shape, ours.runs["default"][-1].process))
        return Result(shape, timings, self._floor(bench, shape, ours.output_bytes), readings)

    def time_peers(
        self, bench: Bench, shape: Shape, tables: dict[str, Table], out: Path
    ) -> dict[str, Timing | None]:
        """For a `watch` that has changed the shape's data into `tables`, and has written `out`."""
        ours = digest_of(out, shape, self.digests) if self._peers(shape) else None
        return self._run_race(Race(bench, shape, tables, {}), ours)

    def _run_race(self, race: Race, ours: Digest | None) -> dict[str, Timing | None]:
        shape = race.shape
        for peer in self._peers(shape):
            trial = race.trials[peer] = self._trial_of(race, peer)
            self._try_modes(race, peer)
            if ours and trial.digest:
                require_agreement(shape, ours, peer, trial.digest)
            if not shape.least_ratio:
                del race.trials[peer]
        # Tools take turns, so that a slow spell of the machine does not fall on one alone.
        while due := self._due(race):
            for tool, mode in due.items():
                self._run(race, tool, mode, PATIENCE_SECONDS)
        return race.timings()

    def _peers(self, shape: Shape) -> list[str]:
        if not self.with_peers:
            return []
        return shape.peers if shape.least_ratio else shape.peers[:1]

    def _trial_of(self, race: Race, peer: str) -> Trial:
        bench, shape = race.bench, race.shape
        job = [peer, getattr(shape, peer, ""), shape.types_for(peer), shape.null, shape.memory_mib]
        changes = shape.measure != "batch" and (shape.params.get("corrected"), shape.arriving)
        places = [bench.inputs(shape), changes, bench.bucket, bench.out]
        output = [shape.output, shape.ordered, shape.numbers, shape.rounded, shape.streaming]
        return self._peer_trials.setdefault(repr((job, places, output)), Trial())

    def _try_modes(self, race: Race, tool: str) -> None:
        shape, trial = race.shape, race.trials[tool]
        modes = shape.modes_of(tool)
        for mode in [mode for mode in modes if mode not in trial.runs]:
            best = trial.fastest(modes)
            # A slower mode may be the one that takes the least memory.
            if best is None or shape.target.get("less_memory"):
                self._run(race, tool, mode, PATIENCE_SECONDS)
            elif mode == "file per thread" and trial.output_bytes < LARGE_OUTPUT_BYTES:
                continue
            elif shape.least_ratio and mode not in trial.outrun_modes:
                try:
                    self._run(race, tool, mode, trial.runs[best][0].process.seconds + GRACE_SECONDS)
                except Overdue:
                    say(f"   slower    {tool}, {mode}")
                    trial.outrun_modes.add(mode)

    def _due(self, race: Race) -> dict[str, str]:
        """The tools that have another round to go, each with its mode."""
        best = {
            tool: (mode, trial.runs[mode])
            for tool, trial in race.trials.items()
            if (mode := trial.fastest(race.shape.modes_of(tool)))
        }
        peers = {tool: _median_seconds(it[1]) for tool, it in best.items() if tool != "joinflow"}
        outrun = {tool for tool in peers if peers[tool] > OUTRUN_TIMES * min(peers.values())}
        return {
            tool: mode
            for tool, (mode, runs) in best.items()
            if len(runs) < self._rounds(race.shape, runs[0], tool in outrun)
        }

    def _rounds(self, shape: Shape, first: Run, is_outrun: bool) -> int:
        affordable = min(MOST_ROUNDS, int(ROUNDS_SECONDS / first.process.seconds))
        return self.repeat or max(shape.rounds, 1 if is_outrun else affordable)

    def _run(self, race: Race, tool: str, mode: str, patience: float) -> None:
        shape, trial, out = race.shape, race.trials[tool], emptied(race.bench.out / tool)
        try:
            run = run_tool(race.bench, shape, tool, race.tables, out, mode, patience)
            say(f"  {run.seconds:7.3f} s  {tool}, {mode}")
            trial.output_bytes = sum(file.stat().st_size for file in visible_files(out))
            if self._peers(shape) and not trial.digest:
                trial.digest = digest_of(out, shape, self.digests)
            # A run counts only with a digest, or a later shape would share it unchecked.
            trial.runs.setdefault(mode, []).append(run)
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
