"""The data sets and shapes, as read from their TOML files."""

import json
import re
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

BENCHES = Path(__file__).resolve().parent.parent
ROOT = BENCHES.parent
USUAL_RATIO = 2
BATCH_PEERS = ["duckdb", "polars", "clickhouse"]
STREAMING_PEERS = ["pathway", "spark", "flink"]
NOT_INHERITED = {"target", "goal", "rounds", "variants", "targets"}

Keys = dict[str, Any]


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
    nycflights: str = ""

    def scaled_rows(self, scale: float) -> int:
        return max(1, round(self.rows * scale))

    def scaled_files(self, scale: float) -> int:
        return max(1, round(self.files * scale))


@dataclass(frozen=True)
class Shape:
    """One job, written once for each tool; benches/README.md explains the keys."""

    name: str
    about: str
    table: str
    goal: str = ""
    target: Keys = field(default_factory=dict)
    measure: str = "batch"
    opt_in: bool = False
    rounds: int = 1
    params: Keys = field(default_factory=dict)

    data: dict[str, str] = field(default_factory=dict)
    scale: float = 1
    rows: int = 0
    bucket: bool = False
    late: str = ""
    queries: str = ""
    arriving: dict[str, dict[str, str]] = field(default_factory=dict)
    arriving_rows: int = 1
    replaced: list[str] = field(default_factory=list)

    topology: str = ""
    example: str = ""
    command: list[str] = field(default_factory=lambda: ["run", "${TOPOLOGY}"])
    pipeline: str = ""
    cores: int = 0
    processes: int = 1
    memory_mib: int = 0

    duckdb: str = ""
    polars: str = ""
    clickhouse: str = ""
    pathway: bool = False
    streaming: bool = False
    types: dict[str, str] = field(default_factory=dict)
    polars_types: dict[str, str] = field(default_factory=dict)
    null: str = ""
    slower_modes: list[str] = field(default_factory=list)
    whole_process: bool = False

    output: str = "csv"
    on_disk: bool = False
    one_file: bool = False
    quoted: bool = False
    ordered: bool = False
    numbers: list[str] = field(default_factory=list)
    rounded: list[str] = field(default_factory=list)

    @property
    def peers(self) -> list[str]:
        if self.streaming:
            return STREAMING_PEERS
        return [peer for peer in [*BATCH_PEERS, "pathway"] if getattr(self, peer)]

    @property
    def least_ratio(self) -> float:
        """Zero where a peer serves only to check the output."""
        return float(self.target.get("ratio", USUAL_RATIO))

    def modes_of(self, tool: str) -> list[str]:
        """The ways to run a tool. Which is fastest depends on the shape and the machine."""
        match tool:
            # With a file for each thread, it runs out of a limited memory.
            case "duckdb" if self.one_file or self.memory_mib:
                modes = ["one file"]
            case "duckdb":
                modes = ["one file", "file per thread"]
            case "polars":
                modes = ["streaming", "in-memory"]
            case _:
                modes = ["default"]
        return [mode for mode in modes if mode not in self.slower_modes]

    def types_for(self, peer: str) -> dict[str, str]:
        return self.types | self.polars_types if peer == "polars" else self.types

    def inexact_columns(self, peer: str) -> list[str]:
        uses_floats = "float" in self.types_for(peer).values()
        return self.rounded + self.numbers if uses_floats else self.rounded


def load_datasets() -> dict[str, Dataset]:
    tables = _with_inherited(_read(BENCHES / "datasets.toml"))
    return {name: Dataset(name, **keys) for name, keys in tables.items()}


def load_shapes() -> dict[str, Shape]:
    written = {
        name: {"table": path.stem.partition("-")[2]} | keys
        for path in sorted((BENCHES / "shapes").glob("*.toml"))
        for name, keys in _read(path).items()
    }
    variants = _with_inherited(_read(BENCHES / "variants.toml"))
    shapes = {}
    for name, keys in _with_inherited(written).items():
        wanted, targets = keys.pop("variants", []), keys.pop("targets", {})
        shapes[name] = _shape(name, keys)
        for variant in wanted:
            shape = _varied(f"{name}+{variant}", keys, variants)
            shapes[shape.name] = replace(shape, target=shape.target | targets.get(variant, {}))
    return shapes


def _read(path: Path) -> dict[str, Keys]:
    return tomllib.loads(path.read_text(encoding="utf-8"))


def _with_inherited(written: dict[str, Keys]) -> dict[str, Keys]:
    def complete(name: str) -> Keys:
        keys = dict(written[name])
        base = keys.pop("like", None)
        return _derived(complete(base), keys) if base else keys

    return {name: complete(name) for name in written}


def _derived(base: Keys, changes: Keys) -> Keys:
    keys = {key: value for key, value in base.items() if key not in NOT_INHERITED} | changes
    if "duckdb" in changes and "clickhouse" not in changes:
        keys.pop("clickhouse", None)
    if "params" in base:
        keys["params"] = base["params"] | changes.get("params", {})
    return keys


def _varied(name: str, keys: Keys, variants: dict[str, Keys]) -> Shape:
    origin, *parts = name.split("+")
    for part in parts:
        keys = _derived(keys, variants[part])
    base = name.rpartition("+")[0]
    target = {key: base if it == "${BASE}" else it for key, it in keys.get("target", {}).items()}
    about = ", ".join(variants[part]["about"] for part in parts)
    return _shape(name, keys | {"about": f"`{origin}` {about}", "target": target})


def _shape(name: str, keys: Keys) -> Shape:
    """Fills in `params`. A list becomes a literal in TOML and Python, and else its bare items."""
    params = keys.get("params", {})

    def filled(text: str, as_literal: bool) -> str:
        def value(found: re.Match[str]) -> str:
            it = params.get(found[1], found[0])
            return it if isinstance(it, str) else json.dumps(it) if as_literal else ",".join(it)

        return re.sub(r"\$\{(\w+)\}", value, text)

    texts = {"topology": True, "polars": True, "duckdb": False, "clickhouse": False}
    keys = {"clickhouse": keys.get("duckdb", "")} | keys
    keys = keys | {key: filled(keys[key], texts[key]) for key in texts if key in keys}
    if "command" in keys:
        keys["command"] = [filled(word, as_literal=False) for word in keys["command"]]
    return Shape(name, **keys)
