"""Fails unless each peer wrote the same rows as joinflow."""

import json
import sys
from pathlib import Path

import duckdb

from ..catalog import Shape

TOLERANCE = 1e-9


def rows_in(folder: Path, shape: Shape) -> str:
    """SQL for an output, with every cell as text. Row numbers count only where order does."""
    files = [str(p) for p in sorted(folder.glob(f"*.{shape.output}")) if p.name[0] not in "._"]
    if not files:
        sys.exit(f"{folder} holds no output")
    dialect = """header = true, all_varchar = true, delim = ',', quote = '"', escape = '"'"""
    scan = f"read_csv({files}, {dialect})" if shape.output == "csv" else f"read_parquet({files})"
    position = ", row_number() OVER () AS position" if shape.ordered else ""
    return f"(SELECT COLUMNS(*)::VARCHAR {position} FROM {scan})"


def inexact_columns(shape: Shape, peer: str) -> list[str]:
    uses_floats = "float" in shape.types_for(peer).values()
    return shape.rounded + shape.numbers if uses_floats else shape.rounded


def difference(ours: str, theirs: str, numbers: list[str], inexact: list[str]) -> str | None:
    columns, their_columns = (
        [column[0] for column in duckdb.execute(f"DESCRIBE FROM {rows}").fetchall()]
        for rows in (ours, theirs)
    )
    if columns != their_columns:
        return f"columns {columns} against {their_columns}"
    exact = [f"{c}::DECIMAL(38, 6)" if c in numbers else c for c in columns if c not in inexact]
    row_hash = f"hash(hash({', '.join(exact)}))"
    digest, their_digest = (
        duckdb.execute(f"SELECT count(*), sum({row_hash}) FROM {rows}").fetchall()[0]
        for rows in (ours, theirs)
    )
    if digest[0] == 0 or digest[0] != their_digest[0]:
        return f"{digest[0]} rows against {their_digest[0]}"
    if digest != their_digest:
        return "as many rows, but different cells"
    return inexact_difference(ours, theirs, row_hash, inexact) if inexact else None


def inexact_difference(ours: str, theirs: str, row_hash: str, inexact: list[str]) -> str | None:
    """Pairs the rows by their exact cells, which must be unique, as a group's key is."""
    cells = ", ".join([f"{row_hash} AS pair", *(f"{c}::DOUBLE AS {c}" for c in inexact)])
    close = " AND ".join(f"abs(a.{c} - b.{c}) <= {TOLERANCE} * abs(b.{c})" for c in inexact)
    apart = duckdb.execute(
        f"FROM (SELECT {cells} FROM {ours}) a JOIN (SELECT {cells} FROM {theirs}) b USING (pair) "
        f"WHERE ({close}) IS NOT TRUE LIMIT 1"
    ).fetchall()
    return f"{inexact} differ, as in {apart[0][1:]}" if apart else None


def main() -> None:
    job = json.loads(sys.argv[1])
    shape, out = Shape(**job["shape"]), Path(job["out"])
    ours = rows_in(out / "joinflow", shape)
    for peer in shape.peers:
        theirs = rows_in(out / peer, shape)
        if found := difference(ours, theirs, shape.numbers, inexact_columns(shape, peer)):
            sys.exit(f"joinflow and {peer} disagree: {found}")


if __name__ == "__main__":
    main()
