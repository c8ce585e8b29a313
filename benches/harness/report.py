"""The Markdown tables that show results. A figure that misses its goal is bold, with a cross."""

from . import goals
from .catalog import Shape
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
TEXT_COLUMNS = {"Shape", "Job", "Measure", "Aim", "Family", "Best", "Worst"}

Row = dict[str, str]


def shape_tables(shapes: list[Shape], results: dict[str, Result]) -> str:
    """One table of times, and one of the other readings."""
    times, readings = [], []
    for shape in shapes:
        label = {"Shape": f"`{shape.name}`", "Job": shape.about}
        result = results.get(shape.name)
        if not result or result.failed:
            times.append(label | {"joinflow": _absence(result)})
            continue
        if result.timings:
            times.append(label | _time_cells(result))
            del label["Job"]
        for reading in goals.readings(result, results):
            readings.append(label | _reading_cells(reading))
            label = {}
    time_columns = ["Shape", "Job", *TOOL_NAMES.values(), "Ratio", "Goal", "Floor", "Peak MiB"]
    tables = [
        table(time_columns, times),
        table(["Shape", "Job", "Measure", "Result", "Goal"], readings),
    ]
    return "\n\n".join(filter(None, tables))


def goal_table(shapes: list[Shape], results: dict[str, Result]) -> str:
    """The shapes that have a `goal`, and a count of the rest."""
    rows = []
    for shape in [shape for shape in shapes if shape.goal]:
        label = {"Aim": shape.goal}
        result = results.get(shape.name)
        if not result or result.failed:
            rows.append(label | {"Result": _absence(result)})
            continue
        for reading in [goals.ratio(result), *goals.readings(result, results)]:
            if reading and reading.has_goal:
                rows.append(label | _reading_cells(reading))
                label = {}
    others = [it for it in shapes if it.peers and it.least_ratio and not it.goal]
    ratios = [goals.ratio(results[it.name]) for it in others if it.name in results]
    met = sum(1 for ratio in ratios if ratio and not ratio.missed)
    count = Reading("shapes that reach their ratio", met, least=len(others))
    rows.append({"Aim": "Every other shape that has a peer"} | _reading_cells(count))
    return table(["Aim", "Measure", "Result", "Goal"], rows)


def duration(seconds: float) -> str:
    return f"{1000 * seconds:.1f} ms" if seconds < 0.1 else f"{seconds:.2f} s"


def _absence(result: Result | None) -> str:
    return _marked("failed" if result else "not measured")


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
    if result.shape.whole_process and timing is not result.ours:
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
    return f"**{text}** ✗"


def table(columns: list[str], rows: list[Row]) -> str:
    """Leaves out the columns that are empty."""
    if not rows:
        return ""
    used = [column for column in columns if any(row.get(column) for row in rows)]
    rule = "|".join("---" if column in TEXT_COLUMNS else "--:" for column in used)
    lines = [" | ".join(row.get(column, "") for column in used) for row in rows]
    return "\n".join([f"| {' | '.join(used)} |", f"|{rule}|", *(f"| {line} |" for line in lines)])
