"""Rewrites the page of all results, the manual's summary of it, and the chart.

In each page, only the parts between `<!-- NAME -->` and `<!-- end -->` change.
"""

import os
import re
from pathlib import Path

from .catalog import ROOT, BenchError, Shape
from .chart import headline_chart
from .environments import pinned_version
from .report import goal_table, shape_tables
from .results import Result
from .summary import Family, family_table, loss_table

RESULTS = ROOT / "benches/results.md"
SUMMARY = ROOT / "docs/performance.md"
CHART = ROOT / "docs/headline.svg"
PART = re.compile(r"(<!-- (\w+) -->\n)(.*?)(<!-- end -->)", re.DOTALL)
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)


def require_parts(shapes: list[Shape]) -> None:
    parts = {found[2] for found in PART.finditer(RESULTS.read_text(encoding="utf-8"))}
    if missing := {shape.table for shape in shapes} - parts:
        raise BenchError(f"{RESULTS} has no part for {', '.join(sorted(missing))}")


def rewrite(shapes: list[Shape], results: dict[str, Result], scale: float) -> None:
    """A part none of whose shapes has a result stays as it is."""
    parts = {"setting": _setting(results, scale), "goals": goal_table(shapes, results)}
    for table in {result.shape.table for result in results.values()}:
        parts[table] = shape_tables([shape for shape in shapes if shape.table == table], results)
    _replace_parts(RESULTS, parts)
    summarize()
    run, watch = results.get("headline"), results.get("watch_once")
    if run and watch and run.ours and watch.ours:
        CHART.write_text(headline_chart(run, watch), encoding="utf-8")


def summarize() -> None:
    text = RESULTS.read_text(encoding="utf-8")
    families = [
        Family(found[2], HEADING.findall(text, 0, found.start())[-1], found[3])
        for found in PART.finditer(text)
    ]
    setting = next(it.text.strip() for it in families if it.name == "setting")
    parts = {"setting": setting, "families": family_table(families), "losses": loss_table(families)}
    _replace_parts(SUMMARY, parts)


def _replace_parts(page: Path, parts: dict[str, str]) -> None:
    def rewritten(found: re.Match[str]) -> str:
        return f"{found[1]}\n{parts[found[2]]}\n\n{found[4]}" if found[2] in parts else found[0]

    page.write_text(PART.sub(rewritten, page.read_text(encoding="utf-8")), encoding="utf-8")


def _setting(results: dict[str, Result], scale: float) -> str:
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
    if (builds := len({it.build for it in results.values() if not it.shape.opt_in})) > 1:
        lines.append(f"The figures come from {builds} builds of joinflow.")
    if scale != 1:
        lines.append(f"**The row counts were {scale:g} times those that the tables name.**")
    return "\n".join(lines)
