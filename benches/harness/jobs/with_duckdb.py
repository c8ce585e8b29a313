"""Runs a shape in DuckDB."""

import os
from importlib.metadata import files

import duckdb

from ..catalog import Shape
from .peer import COMPRESSION, Job, Query, Table, time_query

USUAL_MEMORY_MIB = 8192
TYPES = {
    "text": "VARCHAR",
    "integer": "INTEGER",
    "decimal": "DECIMAL(15, 2)",
    "float": "DOUBLE",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
}
COPY_OPTIONS = {
    "csv": "FORMAT csv",
    "tsv": "FORMAT csv, DELIMITER '\t'",
    "jsonl": "FORMAT json",
    "json": "FORMAT json, ARRAY true",
    "parquet": "FORMAT parquet",
} | {extension: f"FORMAT csv, COMPRESSION {it[0]}" for extension, it in COMPRESSION.items()}


def scan(table: Table, shape: Shape) -> str:
    columns = {name: TYPES[kind] for name, kind in table.columns.items()}
    match table.extension:
        case "parquet":
            return f"read_parquet('{table.glob}')"
        case "jsonl":
            return f"read_ndjson('{table.glob}', columns = {columns})"
        case "json":
            return f"read_json('{table.glob}', columns = {columns}, format = 'array')"
        case _:
            delimiter = "\t" if table.extension == "tsv" else ","
            dialect = """auto_detect = false, header = true, quote = '"', escape = '"'"""
            dialect += f", delim = '{delimiter}', nullstr = '{shape.null}'"
            if shape.memory_mib:
                # Its usual buffers of 30 MiB would use up a small limit by themselves.
                dialect += ", max_line_size = 65536, buffer_size = 1048576"
            return f"read_csv('{table.glob}', columns = {columns}, {dialect})"


def reach_bucket(db: duckdb.DuckDBPyConnection) -> None:
    packaged = files("duckdb-extension-httpfs") or []
    (extension,) = (it.locate() for it in packaged if it.name == "httpfs.duckdb_extension")
    db.execute(f"LOAD '{extension}'")
    db.execute(
        "CREATE SECRET (TYPE s3, KEY_ID '{AWS_ACCESS_KEY_ID}', SECRET '{AWS_SECRET_ACCESS_KEY}', "
        "REGION '{AWS_REGION}', ENDPOINT '{address}', URL_STYLE 'path', USE_SSL false)".format(
            address=os.environ["AWS_ENDPOINT_URL"].removeprefix("http://"), **os.environ
        )
    )


def prepare(job: Job) -> Query:
    shape = job.shape
    db = duckdb.connect(
        config={
            "preserve_insertion_order": False,
            "autoinstall_known_extensions": False,
            "memory_limit": f"{shape.memory_mib or USUAL_MEMORY_MIB}MiB",
            "temp_directory": str(job.scratch),
        }
    )
    db.execute("SET enable_progress_bar = false")
    if shape.bucket:
        reach_bucket(db)
    for name, table in job.tables.items():
        db.execute(f"CREATE VIEW {name} AS FROM {scan(table, shape)}")
    if shape.output == "delta":
        # Only this shape pays for the library's memory.
        from deltalake import write_deltalake

        return lambda: write_deltalake(job.out, db.sql(shape.duckdb))
    options = COPY_OPTIONS[shape.output]
    if job.mode == "one file":
        destination = f"'{job.out}/result.{shape.output}' ({options})"
    else:
        destination = f"'{job.out}' ({options}, PER_THREAD_OUTPUT)"
    return lambda: db.execute(f"COPY ({shape.duckdb}) TO {destination}")


if __name__ == "__main__":
    time_query("duckdb", prepare)
