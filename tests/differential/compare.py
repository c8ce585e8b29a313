"""Runs one case on both sides, and says how the results differ."""

import json
import math
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb

from tables import TABLES

Row = tuple[Any, ...]


@dataclass(frozen=True)
class Case:
    name: str
    # Nodes in TOML, and the query that should give the rows of `output`.
    nodes: str
    sql: str
    output: str = "result"
    typed: bool = True
    # Keys for the sink. With any, the order of the rows counts.
    sorting: str = ""
    # The first column is `t_id`, and joinflow must reject just the rows on which DuckDB fails.
    may_reject: bool = False


def string(cell: object) -> str:
    if not isinstance(cell, str):
        raise ValueError(f"{cell} is not written as a JSON string")
    return cell


def reader(sql_type: str) -> Callable[[Any], Any]:
    """Makes a printed value comparable. A date equals its midnight."""
    if sql_type == "VARCHAR":
        return string
    if sql_type == "BOOLEAN":
        return lambda text: {"true": True, "false": False}[str(text).lower()]
    if sql_type in ("DATE", "TIMESTAMP"):
        return lambda time: datetime.fromisoformat(str(time))
    return float if sql_type == "DOUBLE" else Decimal


def agree(ours: object, theirs: object) -> bool:
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-11, abs_tol=1e-13)
    return ours == theirs


def rank(row: Row) -> Row:
    """Floats may differ in their last digits, so they do not decide the order."""
    return tuple((0,) if cell is None or isinstance(cell, float) else (1, cell) for cell in row)


def rows_of(path: Path) -> list[Row]:
    # Only a line feed ends a record: `splitlines` knows more.
    lines = path.read_text(encoding="utf-8").split("\n")[:-1]
    return [tuple(json.loads(line, parse_float=Decimal).values()) for line in lines]


def difference(
    database: duckdb.DuckDBPyConnection, printed: list[Row], sql: str, is_ordered: bool
) -> str | None:
    def read(rows: list[Row]) -> list[Row]:
        values = [
            tuple(
                None if cell is None else convert(cell)
                for convert, cell in zip(readers, row, strict=True)
            )
            for row in rows
        ]
        return values if is_ordered else sorted(values, key=rank)

    try:
        result = database.execute(sql)
        readers = [reader(str(column[1])) for column in result.description]
        ours, theirs = read(printed), read(result.fetchall())
    except (duckdb.Error, ArithmeticError, KeyError, ValueError) as error:
        return f"{type(error).__name__}: {error}"
    for our_row, their_row in zip(ours, theirs, strict=False):
        if not all(map(agree, our_row, their_row)):
            return f"joinflow has {our_row}, DuckDB {their_row}"
    if len(ours) != len(theirs):
        return f"joinflow has {len(ours)} rows, DuckDB {len(theirs)}"
    return None


@dataclass
class Runner:
    binary: Path
    folder: Path
    database: duckdb.DuckDBPyConnection
    workers: int

    def check(self, case: Case) -> str | None:
        ran = self.run(case)
        if ran.returncode not in ((0, 3) if case.may_reject else (0,)):
            return f"joinflow exits {ran.returncode}: {ran.stderr.strip()}"
        ours = rows_of(self.folder / "out.jsonl")
        sql = case.sql
        if ran.returncode == 3:
            rejected = set(range(TABLES[0].rows)) - {int(row[0]) for row in ours}
            if sound := [row for row in rejected if not self.fails(f"{sql} WHERE t_id = {row}")]:
                return f"only joinflow fails on rows {sound[:5]}"
            sql += f" WHERE t_id NOT IN {list(rejected)}"
        problem = difference(self.database, ours, sql, is_ordered=bool(case.sorting))
        return problem or (None if ours else "no rows, so the case shows nothing")

    def run(self, case: Case) -> subprocess.CompletedProcess[str]:
        used = (table for table in TABLES if f'"{table.name}"' in case.nodes)
        sources = "".join(table.source(case.typed) for table in used)
        sink = f'[sink.out]\ninput = "{case.output}"\npath = "out.jsonl"\n{case.sorting}'
        topology = self.folder / "case.toml"
        topology.write_text(f"{sources}\n{case.nodes}\n{sink}\n", encoding="utf-8")
        (self.folder / "out.jsonl").unlink(missing_ok=True)
        command = [str(self.binary), "run", str(topology), "--workers", str(self.workers)]
        return subprocess.run(command, capture_output=True, text=True, timeout=120)

    def fails(self, sql: str) -> bool:
        try:
            self.database.execute(sql).fetchall()
        except duckdb.Error:
            return True
        return False
