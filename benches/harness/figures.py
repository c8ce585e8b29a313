"""The rows that show one shape on the page of results, whether just measured or read from there."""

from dataclasses import dataclass, field

from .markdown import Row, rows_in

MISSED = "✗"


@dataclass
class Figures:
    times: Row = field(default_factory=dict)
    readings: list[Row] = field(default_factory=list)

    @property
    def ratio(self) -> float | None:
        return number(self.times["Ratio"]) if self.times.get("Ratio") else None

    def seconds(self, column: str) -> float:
        """Zero where the column has no time."""
        match self.times.get(column, "").split():
            case [figure, "s", *_]:
                return float(figure)
            case [figure, "ms", *_]:
                return float(figure) / 1000
        return 0

    def reading(self, measure: str) -> float | None:
        found = (number(row["Result"]) for row in self.readings if row.get("Measure") == measure)
        return next(found, None)


def figures_in(text: str) -> dict[str, Figures]:
    """A row that names no shape belongs to the one above it."""
    shapes: dict[str, Figures] = {}
    name = ""
    for row in rows_in(text):
        name = row.pop("Shape", "").strip("`") or name
        row.pop("Job", None)
        figures = shapes.setdefault(name, Figures())
        if "Result" in row:
            figures.readings.append(row)
        else:
            figures.times = row
    return shapes


def number(cell: str) -> float:
    return float(cell.split()[0].strip("*").replace(",", ""))
