"""Sums up the figures of benches/results.md for docs/performance.md and the README."""

import textwrap

from .catalog import BATCH_PEERS, Shape
from .figures import Figures
from .markdown import table
from .report import TOOL_NAMES

LINE_WIDTH = 130


def family_table(headings: dict[str, str], shapes: list[Shape], figures: dict[str, Figures]) -> str:
    rows = []
    for part, heading in headings.items():
        if ranked := _ranked([shape for shape in shapes if shape.table == part], figures):
            worst, best = (f"{ratio:.2f} (`{it.name}`)" for ratio, it in (ranked[0], ranked[-1]))
            rows.append(
                {"Family": heading, "Shapes": str(len(ranked)), "Best": best, "Worst": worst}
            )
    return table(["Family", "Shapes", "Best", "Worst"], rows)


def loss_table(shapes: list[Shape], figures: dict[str, Figures]) -> str:
    """The shapes in which a peer is faster, the worst first."""
    rows = [
        figures[it.name].times | {"Shape": f"`{it.name}`", "Job": it.about, "Ratio": f"{ratio:.2f}"}
        for ratio, it in _ranked(shapes, figures)
        if ratio < 1
    ]
    return table(["Shape", "Job", *TOOL_NAMES.values(), "Ratio"], rows) or "There are none."


def postgres_text(figures: dict[str, Figures]) -> str:
    """Empty unless all of its figures are there."""
    load, live = (figures.get(it, Figures()) for it in ("postgres_load", "postgres_latency"))
    ours, theirs = load.reading("joinflow, s"), load.reading("`\\copy`, s")
    if not (ours and theirs and (latency := live.reading("median latency, ms"))):
        return ""
    return _wrapped(
        f"Joining 5 million orders into a table takes {ours:.2f} s, where `psql`'s `\\copy` of the "
        f"finished file takes {theirs:.2f} s. A small file's rows are visible there after "
        f"{latency:.1f} ms, at the median."
    )


def readme_text(cores: int, shapes: list[Shape], figures: dict[str, Figures]) -> str:
    """Leaves out a sentence whose figure is missing, and is empty without the headline."""

    def of(name: str) -> Figures:
        return figures.get(name, Figures())

    headline = of("headline")
    if not headline.ratio:
        return ""
    *others, last = (TOOL_NAMES[it] for it in BATCH_PEERS if headline.seconds(TOOL_NAMES[it]))
    batches = [it for it in shapes if it.measure == "batch" and not (it.streaming or it.rows)]
    ratios = [ratio for ratio, _ in _ranked(batches, figures)]
    slower = sum(ratio < 1 for ratio in ratios)
    peak = headline.times["Peak MiB"].partition(",")[0]
    sentences = [
        f"On a VM with {cores} cores, joining 20 million orders with 1 million users from CSV to "
        f"CSV takes {headline.times['joinflow']} and {peak} MiB. "
        f"That is {headline.ratio:.1f} times as fast as the fastest of {', '.join(others)} and "
        f"{last}. Of {len(ratios)} batch jobs, {sum(ratio >= 2 for ratio in ratios)} are at least "
        f"twice as fast as in the fastest of those, and {slower or 'none'} "
        f"{'are' if slower > 1 else 'is'} slower."
    ]
    if mean := of("sql_tpch").reading("geometric mean of the ratios"):
        sentences.append(
            f"The 22 TPC-H queries run {mean:.1f} times as fast as in DuckDB, from CSV, at the "
            "geometric mean."
        )
    if ms := of("latency_100k").reading("median latency, ms"):
        sentences.append(
            f"A small file's rows are joined, synced and visible {ms:.1f} ms after it arrives."
        )
    if (seconds := of("corrected_orders").seconds("joinflow")) and (
        load := of("corrections_first_load").ratio
    ):
        sentences.append(
            "With 20 million orders read, a corrected file of 10,000 shows in the totals after "
            f"{1000 * seconds:.0f} ms, and the first load takes {1 / load:.1f} times as long as "
            "the fastest peer's query."
        )
    return _wrapped(" ".join(sentences))


def _ranked(shapes: list[Shape], figures: dict[str, Figures]) -> list[tuple[float, Shape]]:
    """The shapes that have a peer's time beside joinflow's, from the lowest ratio up."""
    ratios = [(figures.get(shape.name, Figures()).ratio, shape) for shape in shapes]
    return sorted(((ratio, it) for ratio, it in ratios if ratio is not None), key=lambda it: it[0])


def _wrapped(text: str) -> str:
    return textwrap.fill(text, LINE_WIDTH, break_on_hyphens=False)
