"""Results, and the Markdown tables that show them."""

from dataclasses import dataclass, field

from .catalog import Shape


@dataclass(frozen=True)
class Run:
    mode: str
    seconds: float
    peak_mib: float
    stdout: str


@dataclass(frozen=True)
class Reading:
    """A figure that should stay under a limit."""

    what: str
    value: float
    limit: float | None = None
    note: str = ""


@dataclass
class Result:
    shape: Shape
    best: dict[str, Run] = field(default_factory=dict)
    readings: list[Reading] = field(default_factory=list)


def render(results: list[Result]) -> str:
    speeds = _table(
        ["Shape", "joinflow s", "DuckDB s", "Polars s", "Ratio", "Target", "Met", "Peak MiB"],
        [_speed_row(result) for result in results if result.best],
    )
    readings = _table(
        ["Shape", "Measure", "Result", "At most", "Met"],
        [_reading_row(result.shape, each) for result in results for each in result.readings],
    )
    return "\n\n".join(table for table in (speeds, readings) if table)


def _speed_row(result: Result) -> list[str]:
    runs = [result.best.get(tool) for tool in ("joinflow", "duckdb", "polars")]
    peers = [run.seconds for run in runs[1:] if run]
    ratio = min(peers) / result.best["joinflow"].seconds if peers else None
    target = result.shape.target.get("ratio")
    return [
        result.shape.name,
        *(f"{run.seconds:.3f}" if run else "" for run in runs),
        f"{ratio:.2f}x" if ratio else "",
        f"{target:g}x" if target else "",
        _verdict(ratio >= target) if ratio and target else "",
        " / ".join(f"{run.peak_mib:.0f}" for run in runs if run),
    ]


def _reading_row(shape: Shape, reading: Reading) -> list[str]:
    row = [shape.name, reading.what, f"{reading.value:.2f} {reading.note}".strip()]
    if reading.limit is None:
        return [*row, "", ""]
    return [*row, f"{reading.limit:g}", _verdict(reading.value <= reading.limit)]


def _verdict(met: bool) -> str:
    return "yes" if met else "NO"


def _table(header: list[str], rows: list[list[str]]) -> str:
    if not rows:
        return ""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
