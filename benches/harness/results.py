"""What was measured, and the folder that keeps it from one run of the harness to the next."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from .bench import Bench
from .catalog import Shape


@dataclass(frozen=True)
class Timing:
    """One tool's figures. A peak of zero was not measured."""

    seconds: float
    whole_process_seconds: float = 0
    peak_mib: float = 0
    least_peak_mib: float = 0


@dataclass(frozen=True)
class Reading:
    """A figure, and any bound that it should keep to."""

    what: str
    value: float
    most: float | None = None
    note: str = ""
    least: float | None = None

    @property
    def missed(self) -> bool:
        too_high = self.most is not None and self.value > self.most
        return too_high or (self.least is not None and self.value < self.least)


@dataclass(frozen=True)
class Result:
    shape: Shape
    # None for a peer that ran out of memory.
    timings: dict[str, Timing | None] = field(default_factory=dict)
    floor_seconds: float = 0
    readings: list[Reading] = field(default_factory=list)
    failure: str = ""
    build: str = ""

    @property
    def ours(self) -> Timing | None:
        return self.timings.get("joinflow")

    @property
    def peers(self) -> list[Timing]:
        return [timing for tool, timing in self.timings.items() if timing and tool != "joinflow"]


class Store:
    """A JSON file for each shape."""

    def __init__(self, folder: Path, bench: Bench) -> None:
        self._folder = folder / bench.scaled_data.name
        self._bench = bench
        with bench.binary.open("rb") as binary:
            self._build = hashlib.file_digest(binary, "sha256").hexdigest()

    def save(self, result: Result) -> None:
        stored = asdict(result) | {"shape": self._definition(result.shape), "build": self._build}
        self._folder.mkdir(parents=True, exist_ok=True)
        unfinished = self._folder / "unfinished"
        unfinished.write_text(json.dumps(stored, indent=1))
        unfinished.rename(self._path(result.shape))

    def load(self, shape: Shape) -> Result | None:
        """Its result from any build, unless the shape has changed since."""
        if not self._path(shape).exists():
            return None
        stored = json.loads(self._path(shape).read_text())
        if stored.pop("shape") != self._definition(shape):
            return None
        stored["timings"] = {tool: it and Timing(**it) for tool, it in stored["timings"].items()}
        stored["readings"] = [Reading(**it) for it in stored["readings"]]
        return Result(shape, **stored)

    def is_current(self, shape: Shape) -> bool:
        result = self.load(shape)
        return result is not None and not result.failure and result.build == self._build

    def _path(self, shape: Shape) -> Path:
        return self._folder / f"{shape.name}.json"

    def _definition(self, shape: Shape) -> str:
        datasets = [self._bench.datasets[name] for name in shape.data.values()]
        without_wording = replace(shape, about="", goal="", table="", slower_modes=[])
        return hashlib.sha256(repr((without_wording, datasets)).encode()).hexdigest()
