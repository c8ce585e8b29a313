"""Runs a shape in DuckDB."""

import tempfile
from pathlib import Path

import duckdb

from ..catalog import Shape
from .peer import Query, Table, time_query

TYPES = {
    "text": "VARCHAR",
    "integer": "INTEGER",
    "decimal": "DECIMAL(15, 2)",
    "float": "DOUBLE",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
}


def scan(table: Table, has_limit: bool) -> str:
    columns = {name: TYPES[kind] for name, kind in table.columns.items()}
    match table.format:
        case "parquet":
            return f"read_parquet('{table.glob}')"
        case "jsonl":
            return f"read_ndjson('{table.glob}', columns = {columns})"
        case _:
            dialect = """auto_detect = false, header = true, quote = '"', escape = '"'"""
            if has_limit:
                # Its usual buffers of 30 MiB would use up a small limit by themselves.
                dialect += ", max_line_size = 65536, buffer_size = 1048576"
            return f"read_csv('{table.glob}', columns = {columns}, {dialect})"


def prepare(shape: Shape, tables: dict[str, Table], out: Path, mode: str) -> Query:
    db = duckdb.connect(config={"preserve_insertion_order": False})
    db.execute("SET enable_progress_bar = false")
    if shape.memory_mib:
        db.execute(f"SET memory_limit = '{shape.memory_mib}MiB'")
        db.execute(f"SET temp_directory = '{tempfile.gettempdir()}/joinflow-bench-duckdb'")
    for name, table in tables.items():
        db.execute(f"CREATE VIEW {name} AS FROM {scan(table, bool(shape.memory_mib))}")
    if mode == "one file":
        destination = f"'{out}/result.{shape.output}' (FORMAT {shape.output})"
    else:
        destination = f"'{out}' (FORMAT {shape.output}, PER_THREAD_OUTPUT)"
    return lambda: db.execute(f"COPY ({shape.duckdb}) TO {destination}")


if __name__ == "__main__":
    time_query("duckdb", prepare)
