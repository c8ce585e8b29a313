"""Runs a shape in ClickHouse, embedded as `chdb`.

Its defaults already parse, build hash tables and format on all cores. It builds a join's right
side, since it has no row counts for files, so the queries put the smaller side there.
"""

import os

import chdb

from ..catalog import Shape
from .peer import COMPRESSION, CORES, Job, Query, Table, time_query

Settings = dict[str, int | str]

TYPES = {
    "text": "String",
    "integer": "Int32",
    "decimal": "Decimal(15, 2)",
    "float": "Float64",
    "date": "Date",
    "timestamp": "DateTime('UTC')",
}
INPUT_FORMATS = {"csv": "CSVWithNames", "tsv": "TSVWithNames", "json": "JSONEachRow"}
INPUT_FORMATS["jsonl"] = INPUT_FORMATS["json"]
OUTPUT_FORMATS = {
    # Its CSV puts all text in quotes, so this form gives the fewer bytes that the others write.
    "csv": "CustomSeparatedWithNames",
    "tsv": "TSVRawWithNames",
    "json": "JSONEachRow",
    "jsonl": "JSONEachRow",
    "parquet": "Parquet",
}
SETTINGS: Settings = {
    "max_threads": CORES,
    "joined_subquery_requires_alias": 0,
    "input_format_csv_trim_whitespaces": 0,
    "schema_inference_make_columns_nullable": 0,
    # Blocks go to the writer as they come, and are not first copied into larger ones.
    "min_insert_block_size_rows": 0,
    "min_insert_block_size_bytes": 0,
    "format_custom_escaping_rule": "Raw",
    "format_custom_field_delimiter": ",",
    "output_format_decimal_trailing_zeros": 1,
    "output_format_parquet_compression_method": "snappy",
    # The other tools write none of these.
    "output_format_parquet_write_bloom_filter": 0,
    "output_format_parquet_write_page_index": 0,
    "output_format_parquet_write_checksums": 0,
}


def scan(table: Table, shape: Shape) -> str:
    if table.extension == "parquet":
        return f"file('{table.glob}', Parquet)"
    kinds = {name: TYPES[kind] for name, kind in table.columns.items()}
    if shape.null:
        kinds |= {name: f"Nullable({kinds[name]})" for name in shape.types.keys() & kinds.keys()}
    columns = ", ".join(f"{name} {kind}" for name, kind in kinds.items())
    layout = f"'{INPUT_FORMATS[table.extension.partition('.')[0]]}', $${columns}$$"
    if not shape.bucket:
        return f"file('{table.glob}', {layout})"
    url = table.glob.replace("s3:/", os.environ["AWS_ENDPOINT_URL"])
    keys = "'{AWS_ACCESS_KEY_ID}', '{AWS_SECRET_ACCESS_KEY}'".format(**os.environ)
    return f"s3('{url}', {keys}, {layout})"


def settings_for(shape: Shape) -> Settings:
    settings = SETTINGS | {"output_format_json_array_of_rows": int(shape.output == "json")}
    if shape.null:
        settings["format_csv_null_representation"] = shape.null
    if shape.output in COMPRESSION:
        settings["output_format_compression_level"] = COMPRESSION[shape.output][1]
    if limit := shape.memory_mib << 20:
        # Its manual advises spilling at half of the limit. The usual buffers would fill the rest.
        settings |= {
            f"max_bytes_before_external_{step}": limit // 2 for step in ("join", "group_by", "sort")
        }
        settings["min_chunk_bytes_for_parallel_parsing"] = 1 << 20
    return settings


def prepare(job: Job) -> Query:
    shape = job.shape
    db = chdb.connect(str(job.scratch) if shape.memory_mib else ":memory:")
    db.query("SET " + ", ".join(f"{name} = {it!r}" for name, it in settings_for(shape).items()))
    tables = (f"{name} AS (SELECT * FROM {scan(it, shape)})" for name, it in job.tables.items())
    query = f"WITH {', '.join(tables)} {shape.clickhouse}"
    if shape.output == "delta":
        # Only this shape pays for the library's memory.
        from deltalake import write_deltalake

        return lambda: write_deltalake(job.out, db.send_query(query, "Arrow").record_batch())
    kind = "CSVWithNames" if shape.quoted else OUTPUT_FORMATS[shape.output.partition(".")[0]]
    destination = f"file('{job.out}/result.{shape.output}', {kind})"
    return lambda: db.query(f"INSERT INTO FUNCTION {destination} {query}")


if __name__ == "__main__":
    time_query("clickhouse", prepare)
