"""The data sets and shapes, as read from their TOML files."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

BENCHES = Path(__file__).resolve().parent.parent
ROOT = BENCHES.parent


class BenchError(Exception):
    """A shape could not be measured."""


@dataclass(frozen=True)
class Dataset:
    """A folder of generated files; datasets.toml explains the keys."""

    name: str
    rows: int = 0
    files: int = 1
    select: str = ""
    format: str = "csv"
    shuffled: bool = False
    filler: int = 0
    tpch: str = ""

    def scaled_rows(self, scale: float) -> int:
        return max(1, round(self.rows * scale))


@dataclass(frozen=True)
class Shape:
    """One job, written once for each tool; benches/README.md explains the keys."""

    name: str
    about: str
    target: dict[str, Any]
    measure: str = "batch"
    data: dict[str, str] = field(default_factory=dict)
    topology: str = ""
    example: str = ""
    command: list[str] = field(default_factory=lambda: ["run", "${TOPOLOGY}"])
    duckdb: str = ""
    polars: str = ""
    types: dict[str, str] = field(default_factory=dict)
    polars_types: dict[str, str] = field(default_factory=dict)
    memory_mib: int = 0
    late: str = ""
    output: str = "csv"
    one_file: bool = False
    ordered: bool = False
    numbers: list[str] = field(default_factory=list)
    rounded: list[str] = field(default_factory=list)

    @property
    def peers(self) -> list[str]:
        return [peer for peer, job in (("duckdb", self.duckdb), ("polars", self.polars)) if job]

    def modes_of(self, tool: str) -> list[str]:
        """The ways to run a tool. Which is fastest depends on the shape and the machine."""
        match tool:
            # With a file for each thread, it runs out of a limited memory.
            case "duckdb" if self.one_file or self.memory_mib:
                return ["one file"]
            case "duckdb":
                return ["one file", "file per thread"]
            case "polars":
                return ["streaming", "in-memory"]
            case _:
                return ["default"]

    def types_for(self, peer: str) -> dict[str, str]:
        return self.types | self.polars_types if peer == "polars" else self.types


def load_datasets() -> dict[str, Dataset]:
    tables = _read_tables([BENCHES / "datasets.toml"])
    return {name: Dataset(name, **keys) for name, keys in tables.items()}


def load_shapes() -> dict[str, Shape]:
    tables = _read_tables(sorted((BENCHES / "shapes").glob("*.toml")))
    return {name: Shape(name, **keys) for name, keys in tables.items()}


def _read_tables(paths: list[Path]) -> dict[str, dict[str, Any]]:
    written: dict[str, dict[str, Any]] = {}
    for path in paths:
        written |= tomllib.loads(path.read_text(encoding="utf-8"))

    def with_inherited(name: str) -> dict[str, Any]:
        keys = dict(written[name])
        base = keys.pop("like", None)
        return with_inherited(base) | keys if base else keys

    return {name: with_inherited(name) for name in written}
