"""Prints a digest of an output: its columns, its row count, and sums of its rows' hashes.

Each library is imported where it is needed, since that takes longer than most digests do.
"""

import json
import sys
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from ..bench import visible_files
from ..catalog import Shape

CSV_DIALECT = """all_varchar = true, delim = ',', quote = '"', escape = '"'"""


def digest_lines(files: list[str], shape: Shape) -> dict[str, Any]:
    """Several times quicker than by cell, where every tool should write the very same lines."""
    import polars as pl

    lines = pl.scan_lines(files)
    header = lines.head(1).collect().item()
    rows = lines.filter(pl.col("line") != header)
    row = pl.struct("line", pl.int_range(pl.len())) if shape.ordered else pl.col("line")
    count, total = rows.select(pl.len(), row.hash().sum()).collect(engine="streaming").row(0)
    return {"columns": [header], "rows": count, "exact_hash": total, "text_hash": total}


def digest_cells(scan: str, shape: Shape, inexact_cells: str) -> dict[str, Any]:
    import duckdb

    duckdb.execute("SET enable_progress_bar = false")
    position = ", row_number() OVER () AS position" if shape.ordered else ""
    rows = f"(SELECT COLUMNS(*)::VARCHAR {position} FROM {scan})"
    columns = [it[0] for it in duckdb.execute(f"DESCRIBE FROM {rows}").fetchall()]
    inexact = shape.numbers + shape.rounded
    text_hash = f"hash(hash({', '.join(it for it in columns if it not in inexact)}))"
    numbers = "".join(f", {it}::DECIMAL(38, 6)" for it in shape.numbers)
    sums = f"count(*), sum(hash(hash({text_hash}{numbers}))), sum({text_hash})"
    ((count, exact, text),) = duckdb.execute(f"SELECT {sums} FROM {rows}").fetchall()
    if inexact_cells:
        cells = ", ".join(f"{it}::DOUBLE AS {it}" for it in inexact)
        duckdb.execute(
            f"COPY (SELECT {text_hash} AS pair, {cells} FROM {rows}) TO '{inexact_cells}'"
        )
    return {"columns": columns, "rows": count, "exact_hash": exact, "text_hash": text}


def scan_of(out: str, files: list[str], shape: Shape, spare_file: str) -> str:
    if shape.streaming:
        # Flink writes no header, and Pathway adds columns of its own.
        names = shape.params["select"]
        columns = ", ".join(f"#{at} AS {name}" for at, name in enumerate(names, 1))
        scan = f"read_csv({files}, header = false, union_by_name = true, {CSV_DIALECT})"
        return f"(FROM (SELECT {columns} FROM {scan}) WHERE {names[0]} <> '{names[0]}')"
    match shape.output:
        case "delta":
            import deltalake

            return f"read_parquet({deltalake.DeltaTable(out).file_uris()})"
        case "parquet":
            return f"read_parquet({files})"
        case "json" | "jsonl":
            return f"read_json({files})"
        case "xlsx":
            import polars as pl

            pl.concat(pl.read_excel(file) for file in files).write_parquet(spare_file)
            return f"read_parquet('{spare_file}')"
        case _:
            return f"read_csv({files}, header = true, {CSV_DIALECT})"


def main() -> None:
    job = json.loads(sys.argv[1])
    shape, out = Shape(**job["shape"]), job["out"]
    files = [str(file) for file in visible_files(Path(out))]
    is_delimited = shape.output.startswith(("csv", "tsv"))
    if is_delimited and not (shape.numbers or shape.rounded or shape.streaming or shape.quoted):
        digest = digest_lines(files, shape)
    else:
        with NamedTemporaryFile() as spare:
            scan = scan_of(out, files, shape, spare.name)
            digest = digest_cells(scan, shape, job["inexact_cells"])
    print(json.dumps(digest))


if __name__ == "__main__":
    main()
