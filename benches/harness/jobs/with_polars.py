"""Runs a shape in Polars."""

from datetime import date
from pathlib import Path
from typing import Any

import polars as pl

from ..catalog import Shape
from .peer import Query, Table, time_query

TYPES: dict[str, pl.DataType] = {
    "text": pl.String(),
    "integer": pl.Int32(),
    "decimal": pl.Decimal(15, 2),
    "float": pl.Float64(),
    "date": pl.Date(),
    "timestamp": pl.Datetime("us"),
}


def scan(table: Table) -> pl.LazyFrame:
    schema = {name: TYPES[kind] for name, kind in table.columns.items()}
    match table.format:
        case "parquet":
            return pl.scan_parquet(table.glob)
        case "jsonl":
            return pl.scan_ndjson(table.glob, schema=schema)
        case _:
            return pl.scan_csv(table.glob, schema=schema)


def prepare(shape: Shape, tables: dict[str, Table], out: Path, mode: str) -> Query:
    names = {name: scan(table) for name, table in tables.items()}
    frame: pl.LazyFrame = eval(f"({shape.polars})", {"pl": pl, "col": pl.col, "date": date} | names)
    path = out / f"result.{shape.output}"
    options: dict[str, Any] = {"maintain_order": shape.ordered, "engine": mode}
    if shape.output == "parquet":
        return lambda: frame.sink_parquet(path, compression="snappy", statistics=False, **options)
    return lambda: frame.sink_csv(path, **options)


if __name__ == "__main__":
    time_query("polars", prepare)
