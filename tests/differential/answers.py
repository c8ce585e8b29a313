"""Compares the CSV that joinflow wrote for a query with DuckDB's answer to it."""

import csv
import io
import math
import re
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal

import duckdb

Cell = float | datetime | str | None
Row = tuple[Cell, ...]


@dataclass(frozen=True)
class Answer:
    rows: list[tuple[object, ...]]
    is_ordered: bool

    @staticmethod
    def of(database: duckdb.DuckDBPyConnection, sql: str) -> "Answer":
        outermost = sql
        while (shorter := re.sub(r"\([^()]*\)", "", outermost)) != outermost:
            outermost = shorter
        is_ordered = re.search(r"order\s+by", outermost, re.IGNORECASE) is not None
        return Answer(database.execute(sql).fetchall(), is_ordered)


def comparable(value: object) -> Cell:
    """CSV does not tell null from empty text. A date equals its midnight."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float | Decimal):
        return float(value)
    if isinstance(value, date):
        return datetime.fromisoformat(str(value))
    return str(value) if value else None


def read_like(cell: str, like: Cell) -> Cell:
    if cell and isinstance(like, float):
        return float(cell)
    return datetime.fromisoformat(cell) if cell and isinstance(like, datetime) else cell or None


def agree(ours: Row, theirs: Row) -> bool:
    return len(ours) == len(theirs) and all(
        math.isclose(a, b, rel_tol=1e-9, abs_tol=1e-12)
        if isinstance(a, float) and isinstance(b, float)
        else a == b
        for a, b in zip(ours, theirs, strict=True)
    )


def rank(row: Row) -> tuple[str, ...]:
    return tuple(f"{cell + 0.0:.6e}" if isinstance(cell, float) else str(cell) for cell in row)


def difference(written: str, expected: Answer) -> str | None:
    theirs = [tuple(map(comparable, row)) for row in expected.rows]
    records = [record or [""] for record in csv.reader(io.StringIO(written, newline=""))][1:]
    if len(records) != len(theirs):
        return f"joinflow has {len(records)} rows, DuckDB {len(theirs)}"
    if records and len(records[0]) != len(theirs[0]):
        return f"joinflow has {len(records[0])} columns, DuckDB {len(theirs[0])}"
    columns = zip(*theirs, strict=True)
    likes = [next((cell for cell in column if cell is not None), None) for column in columns]
    try:
        ours = [tuple(map(read_like, record, likes)) for record in records]
    except ValueError as error:
        return str(error)
    if not expected.is_ordered:
        ours, theirs = sorted(ours, key=rank), sorted(theirs, key=rank)
    pairs = (pair for pair in zip(ours, theirs, strict=True) if not agree(*pair))
    return next((f"joinflow has {our}, DuckDB {their}" for our, their in pairs), None)
