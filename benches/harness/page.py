"""Rewrites the page of all results, and from its figures the summary, the chart and the README's.

In each page, only the parts between `<!-- NAME -->` and `<!-- end -->` change. A shape that has no
result, or has failed, keeps the figures that the page has for it.
"""

import os
import re
from pathlib import Path

from .catalog import ROOT, BenchError, Shape
from .chart import headline_chart
from .environments import pinned_version
from .figures import Figures, figures_in
from .markdown import PART, parts_of, replace_parts
from .report import FAILED, NOT_MEASURED, figures_of, goal_table, shape_tables
from .results import Result
from .summary import family_table, loss_table, postgres_text, readme_text

RESULTS = ROOT / "benches/results.md"
SUMMARY = ROOT / "docs/performance.md"
CHART = ROOT / "docs/headline.svg"
README = ROOT / "README.md"
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)
MOST_NAMED = 8


def require_parts(shapes: list[Shape]) -> None:
    if missing := {shape.table for shape in shapes} - parts_of(RESULTS).keys():
        raise BenchError(f"{RESULTS} has no part for {', '.join(sorted(missing))}")


def rewrite(shapes: list[Shape], results: dict[str, Result], scale: float) -> None:
    if not results:
        return
    old = _figures_on_page(shapes)
    earlier = {name: it for name, it in old.items() if name not in results or results[name].failure}
    figures = {name: figures_of(result, results) for name, result in results.items()} | earlier
    setting = _setting(results, list(earlier), scale)
    parts = {"setting": setting, "goals": goal_table(shapes, figures)}
    for table in {result.shape.table for result in results.values()}:
        parts[table] = shape_tables([shape for shape in shapes if shape.table == table], figures)
    replace_parts(RESULTS, parts)
    summary = {
        "setting": setting,
        "families": family_table(_headings(), shapes, figures),
        "losses": loss_table(shapes, figures),
        "postgres": postgres_text(figures),
    }
    replace_parts(SUMMARY, summary)
    replace_parts(README, {"speed": readme_text(len(os.sched_getaffinity(0)), shapes, figures)})
    if "headline" in figures and figures["headline"].ratio:
        about = next(shape.about for shape in shapes if shape.name == "headline")
        chart = headline_chart(about, figures["headline"], figures.get("watch_once", Figures()))
        CHART.write_text(chart, encoding="utf-8")


def _figures_on_page(shapes: list[Shape]) -> dict[str, Figures]:
    parts = {table: figures_in(text) for table, text in parts_of(RESULTS).items()}
    found = {shape.name: parts[shape.table].get(shape.name) for shape in shapes}
    absent = (NOT_MEASURED, FAILED)
    return {name: it for name, it in found.items() if it and it.times.get("joinflow") not in absent}


def _headings() -> dict[str, str]:
    """The heading that stands above each part of the page of results."""
    text = RESULTS.read_text(encoding="utf-8")
    return {found[2]: HEADING.findall(text, 0, found.start())[-1] for found in PART.finditer(text)}


def _setting(results: dict[str, Result], earlier: list[str], scale: float) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / (1 << 30)
    lines = [
        f"The machine runs Linux on {len(os.sched_getaffinity(0))} cores "
        f"({model[1] if model else os.uname().machine}), with {gib:.0f} GiB.",
        f"The peers are DuckDB {pinned_version('duckdb')} ({pinned_version('duckdb', 's3')} "
        f"from S3), Polars {pinned_version('polars')}, "
        f"ClickHouse as chdb {pinned_version('chdb', 'clickhouse')}, "
        f"Pathway {pinned_version('pathway', 'pathway')}, "
        f"Spark {pinned_version('pyspark', 'spark')} and "
        f"Flink {pinned_version('apache-flink', 'flink')}.",
    ]
    if (builds := len({it.build for it in results.values()})) > 1:
        lines.append(f"The figures come from {builds} builds of joinflow.")
    if failed := ", ".join(f"`{name}`" for name, result in results.items() if result.failure):
        lines.append(f"**The last run of {failed} failed.**")
    if earlier:
        names = ", ".join(f"`{name}`" for name in earlier)
        which = names if len(earlier) <= MOST_NAMED else f"{len(earlier)} shapes"
        lines.append(f"The figures of {which} are from an earlier run.")
    if scale != 1:
        lines.append(f"**The row counts were {scale:g} times those that the tables name.**")
    return "\n".join(lines)
