"""Writes and reads Markdown tables, and the parts of a page that the harness rewrites."""

import re
from collections.abc import Iterator
from pathlib import Path

PART = re.compile(r"(<!-- (\w+) -->\n)(.*?)(<!-- end -->)", re.DOTALL)
TEXT_COLUMNS = {"Shape", "Job", "Measure", "Aim", "Family", "Best", "Worst"}

Row = dict[str, str]


def table(columns: list[str], rows: list[Row]) -> str:
    """Leaves out the columns that are empty."""
    if not rows:
        return ""
    used = [column for column in columns if any(row.get(column) for row in rows)]
    rule = "|".join("---" if column in TEXT_COLUMNS else "--:" for column in used)
    lines = [" | ".join(row.get(column, "") for column in used) for row in rows]
    return "\n".join([f"| {' | '.join(used)} |", f"|{rule}|", *(f"| {line} |" for line in lines)])


def rows_in(text: str) -> Iterator[Row]:
    """The rows of all the tables that blank lines set apart."""
    for block in text.strip().split("\n\n"):
        lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in block.splitlines()]
        for cells in lines[2:]:
            yield dict(zip(lines[0], cells, strict=True))


def parts_of(page: Path) -> dict[str, str]:
    return {found[2]: found[3].strip() for found in PART.finditer(page.read_text(encoding="utf-8"))}


def replace_parts(page: Path, parts: dict[str, str]) -> None:
    """A part without new text stays as it is."""

    def rewritten(found: re.Match[str]) -> str:
        return f"{found[1]}\n{parts[found[2]]}\n\n{found[4]}" if parts.get(found[2]) else found[0]

    page.write_text(PART.sub(rewritten, page.read_text(encoding="utf-8")), encoding="utf-8")
