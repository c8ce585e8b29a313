"""The Markdown tables that show results. A figure that misses its goal is bold, with a cross."""

from . import goals
from .catalog import Shape
from .figures import MISSED, Figures
from .markdown import Row, table
from .process import MOST_MEMORY_MIB
from .results import Reading, Result, Timing

TOOL_NAMES = {
    "joinflow": "joinflow",
    "duckdb": "DuckDB",
    "polars": "Polars",
    "clickhouse": "ClickHouse",
    "pathway": "Pathway",
    "spark": "Spark",
    "flink": "Flink",
}
FAILED = f"**failed** {MISSED}"
NOT_MEASURED = "not measured"


def figures_of(result: Result, results: dict[str, Result]) -> Figures:
    if result.failure:
        return Figures({"joinflow": FAILED})
    readings = [_reading_cells(reading) for reading in goals.readings(result, results)]
    return Figures(_time_cells(result) if result.timings else {}, readings)


def shape_tables(shapes: list[Shape], figures: dict[str, Figures]) -> str:
    """One table of times, and one of the other readings."""
    times, readings = [], []
    for shape in shapes:
        label = {"Shape": f"`{shape.name}`", "Job": shape.about}
        own = figures.get(shape.name, Figures({"joinflow": NOT_MEASURED}))
        if own.times:
            times.append(label | own.times)
            del label["Job"]
        for reading in own.readings:
            readings.append(label | reading)
            label = {}
    time_columns = ["Shape", "Job", *TOOL_NAMES.values(), "Ratio", "Goal", "Floor", "Peak MiB"]
    tables = [
        table(time_columns, times),
        table(["Shape", "Job", "Measure", "Result", "Goal"], readings),
    ]
    return "\n\n".join(filter(None, tables))


def goal_table(shapes: list[Shape], figures: dict[str, Figures]) -> str:
    """The shapes that have a `goal`, and a count of the rest."""
    rows = []
    for shape in [shape for shape in shapes if shape.goal]:
        own = figures.get(shape.name, Figures())
        ratio = {"Measure": goals.RATIO, "Result": own.times.get("Ratio", "")}
        readings = [ratio | {"Goal": own.times.get("Goal", "")}, *own.readings]
        absence = {"Result": own.times.get("joinflow", NOT_MEASURED)}
        first, *rest = [row for row in readings if row.get("Goal")] or [absence]
        rows += [{"Aim": shape.goal} | first, *rest]
    others = [it for it in shapes if it.peers and it.least_ratio and not it.goal]
    ratios = [figures.get(it.name, Figures()).times.get("Ratio") for it in others]
    met = sum(1 for ratio in ratios if ratio and MISSED not in ratio)
    count = Reading("shapes that reach their ratio", met, least=len(others))
    rows.append({"Aim": "Every other shape that has a peer"} | _reading_cells(count))
    return table(["Aim", "Measure", "Result", "Goal"], rows)


def duration(seconds: float) -> str:
    return f"{1000 * seconds:.1f} ms" if seconds < 0.1 else f"{seconds:.2f} s"


def _time_cells(result: Result) -> Row:
    cells = {TOOL_NAMES[tool]: _time(result, timing) for tool, timing in result.timings.items()}
    if ratio := goals.ratio(result):
        cells |= {"Ratio": _figure(ratio), "Goal": _goal(ratio)}
    if result.floor_seconds:
        cells["Floor"] = duration(result.floor_seconds)
    peaks = (f"{it.peak_mib:.0f}" for it in result.timings.values() if it and it.peak_mib)
    return cells | {"Peak MiB": ", ".join(peaks)}


def _time(result: Result, timing: Timing | None) -> str:
    if timing is None:
        return f"over {MOST_MEMORY_MIB // 1024} GiB"
    if result.shape.streaming and timing.whole_process_seconds and timing is not result.ours:
        return f"{duration(timing.seconds)} ({duration(timing.whole_process_seconds)})"
    return duration(timing.seconds)


def _reading_cells(reading: Reading) -> Row:
    figure = f"{_figure(reading)} {reading.note}".strip()
    return {"Measure": reading.what, "Result": figure, "Goal": _goal(reading)}


def _figure(reading: Reading) -> str:
    is_whole = isinstance(reading.value, int) or reading.value >= 100
    text = f"{reading.value:,.0f}" if is_whole else f"{reading.value:.2f}"
    return _marked(text) if reading.missed else text


def _goal(reading: Reading) -> str:
    if reading.least is not None:
        return f"≥ {reading.least:,g}"
    return "" if reading.most is None else f"≤ {reading.most:,g}"


def _marked(text: str) -> str:
    return f"**{text}** {MISSED}"
