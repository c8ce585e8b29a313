"""Sums up the tables of benches/results.md for docs/performance.md.

It reads those tables and not the stored results, so the two pages agree even where a part of the
first was measured by another run of the harness.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from .report import TOOL_NAMES, Row, table

# Nearly every shape of this part is a loss for one reason, which the page gives in a sentence.
UNLISTED_LOSSES = "small"


@dataclass(frozen=True)
class Family:
    """One part of the page of results, under the heading that stands above it."""

    name: str
    heading: str
    text: str

    def compared(self) -> list[Row]:
        """The rows of the shapes that have a peer's time beside joinflow's."""
        return [row for row in _rows(self.text) if row.get("Ratio")]


def family_table(families: list[Family]) -> str:
    rows = []
    for family in families:
        if ranked := sorted(family.compared(), key=_ratio):
            best, worst = _named_ratio(ranked[-1]), _named_ratio(ranked[0])
            rows.append(
                {"Family": family.heading, "Shapes": str(len(ranked)), "Best": best, "Worst": worst}
            )
    return table(["Family", "Shapes", "Best", "Worst"], rows)


def loss_table(families: list[Family]) -> str:
    """The shapes in which a peer is faster, the worst first."""
    listed = (row for it in families if it.name != UNLISTED_LOSSES for row in it.compared())
    losses = sorted((row for row in listed if _ratio(row) < 1), key=_ratio)
    rows = [row | {"Ratio": f"{_ratio(row):.2f}"} for row in losses]
    return table(["Shape", "Job", *TOOL_NAMES.values(), "Ratio"], rows) or "There are none."


def _rows(text: str) -> Iterator[Row]:
    for block in text.strip().split("\n\n"):
        lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in block.splitlines()]
        for cells in lines[2:]:
            yield dict(zip(lines[0], cells, strict=True))


def _ratio(row: Row) -> float:
    return float(row["Ratio"].strip("*✗ ").replace(",", ""))


def _named_ratio(row: Row) -> str:
    return f"{_ratio(row):.2f} ({row['Shape']})"
