"""Runs a shape in Polars."""

import os
from collections.abc import Callable
from datetime import date
from glob import glob
from importlib import import_module
from typing import Any

import polars as pl

from ..catalog import Shape
from .peer import COMPRESSION, Job, Query, Table, time_query

TYPES: dict[str, pl.DataType] = {
    "text": pl.String(),
    "integer": pl.Int32(),
    "decimal": pl.Decimal(15, 2),
    "float": pl.Float64(),
    "date": pl.Date(),
    "timestamp": pl.Datetime("us"),
}


def separator(extension: str) -> str:
    return "\t" if extension == "tsv" else ","


def bucket_options() -> dict[str, Any]:
    names = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION", "AWS_ENDPOINT_URL"]
    storage = {name.lower(): os.environ[name] for name in names} | {"aws_allow_http": "true"}
    return {"storage_options": storage, "credential_provider": None}


def scan(table: Table, shape: Shape) -> pl.LazyFrame:
    schema = {name: TYPES[kind] for name, kind in table.columns.items()}

    def deferred(read: Callable[[str], pl.DataFrame]) -> pl.LazyFrame:
        """For a format that has no lazy reader, so that it too is read within the clock."""
        return pl.defer(lambda: pl.concat(map(read, glob(table.glob))), schema=schema)

    match table.extension:
        case "parquet":
            return pl.scan_parquet(table.glob)
        case "jsonl":
            return pl.scan_ndjson(table.glob, schema=schema)
        case "json":
            return deferred(lambda file: pl.read_json(file, schema=schema))
        case "xlsx":
            return deferred(lambda file: pl.read_excel(file, schema_overrides=schema))
        case _:
            return pl.scan_csv(
                table.glob,
                schema=schema,
                separator=separator(table.extension),
                null_values=shape.null or None,
                **bucket_options() if shape.bucket else {},
            )


def prepare(job: Job) -> Query:
    shape = job.shape
    # Where it would keep what it has downloaded, for the next run to find.
    os.environ["POLARS_TEMP_DIR"] = str(job.scratch)
    names = {name: scan(table, shape) for name, table in job.tables.items()}
    frame: pl.LazyFrame = eval(f"({shape.polars})", {"pl": pl, "col": pl.col, "date": date} | names)
    path = job.out / f"result.{shape.output}"
    engine: dict[str, Any] = {"engine": job.mode}
    options: dict[str, Any] = engine | {"maintain_order": shape.ordered}
    match shape.output:
        case "parquet":
            options |= {"compression": "snappy", "statistics": False}
            return lambda: frame.sink_parquet(path, **options)
        case "delta":
            # Polars would import the library within the clock.
            import_module("deltalake")
            if job.mode == "streaming":
                return lambda: frame.sink_delta(job.out)
            return lambda: frame.collect(**engine).write_delta(job.out)
        case "jsonl":
            return lambda: frame.sink_ndjson(path, **options)
        case "json":
            return lambda: frame.collect(**engine).write_json(path)
        case "xlsx":
            return lambda: frame.collect(**engine).write_excel(path)
    if shape.output in COMPRESSION:
        options["compression"], options["compression_level"] = COMPRESSION[shape.output]
    return lambda: frame.sink_csv(path, separator=separator(shape.output), **options)


if __name__ == "__main__":
    time_query("polars", prepare)
