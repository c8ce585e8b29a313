"""Other tools open a partitioned Parquet sink after several commits, and find what went in.

Usage: python3 tests/differential/readers.py target/debug/joinflow
Needs the packages in .ci/requirements.txt. Each reader sees the sink's folder itself, and must give
the same types and rows as for the files that the sink's source read.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow.parquet as pq

COMMITS = 3
ROWS = """
SELECT i::INTEGER AS id, 'city ' || i % 3 AS city, i % 2 = 0 AS ok, (i % 100)::TINYINT AS tiny,
    i::USMALLINT AS short, 18446744073709551615::UBIGINT - i::UBIGINT AS huge,
    (i / 10)::FLOAT AS single, if(i = 5, 'NaN'::DOUBLE, i / 7) AS double,
    (i * 1.25)::DECIMAL(9, 2) AS small, (-i * 1.25)::DECIMAL(12, 2) AS price,
    nullif(i, 4)::DECIMAL(38, 10) AS wide, DATE '2026-01-01' + i::INTEGER AS day,
    TIMESTAMP '2026-01-01' + to_microseconds(i) AS local,
    TIMESTAMPTZ '2026-01-01 00:00:00Z' + to_seconds(i) AS instant,
    make_timestamp_ns(i * 1001) AS fine, TIME '10:00' + to_seconds(i) AS clock,
    md5(i::VARCHAR)::UUID AS key, unhex(md5(i::VARCHAR)) AS blob,
    repeat('é', i % 90) || i AS note, 1 + commit * 6 AS parts
FROM (SELECT range + 1000 * $commit AS i, $commit::INTEGER AS commit FROM range(1000))
"""
TOPOLOGY = """
source.rows = { path = "in", settle = "0s" }
map.shared = { input = "rows", select = ["*", "small / parts AS share", "small * 2 AS revenue"] }

[sink.lines]
input = "shared"
path = "out/lines"
format = "parquet"
partition_by = "city"
types = { revenue = "decimal(12,2)" }
"""
ADDED = ["city", "share", "revenue"]
# A reader skips row groups by their statistics, so wrong ones would lose rows here.
FILTERS = ["id = 1500", "double > 1e9", "price < -3700", "wide >= 2999", "note > repeat('é', 88)"]

# The types by column, and the rows as text.
Seen = tuple[dict[str, str], list[str]]


def with_duckdb(folder: Path) -> Seen:
    added = ", ".join(repr(name) for name in ADDED)
    table = duckdb.sql(f"SELECT COLUMNS(lambda c: c NOT IN ({added})) FROM '{folder}/**/*.parquet'")
    rows = table.order("id").select("COLUMNS(*)::VARCHAR").fetchall()
    counts = [table.filter(condition).count("*").fetchall() for condition in FILTERS]
    types = dict(zip(table.columns, map(str, table.types), strict=True))
    return types, [str(row) for row in rows + counts]


def with_polars(folder: Path) -> Seen:
    frame = pl.read_parquet(folder).drop(ADDED, strict=False).sort("id")
    conditions = [pl.col("id") == 1500, pl.col("price") < -3700, pl.col("note") > "é" * 88]
    counts = [pl.scan_parquet(folder).filter(it).collect().height for it in conditions]
    types = {name: str(ty) for name, ty in frame.schema.items()}
    return types, [str(row) for row in [*frame.rows(), counts]]


def with_pyarrow(folder: Path) -> Seen:
    table = pq.read_table(folder).sort_by("id")
    table = table.drop_columns([name for name in ADDED if name in table.column_names])
    count = pq.read_table(folder, filters=[("note", ">", "é" * 88)]).num_rows
    types = {field.name: str(field.type) for field in table.schema}
    return types, [str(row) for row in [*table.to_pylist(), count]]


def with_pandas(folder: Path) -> Seen:
    frame = pd.read_parquet(folder).drop(columns=ADDED, errors="ignore").sort_values("id")
    types = {name: str(ty) for name, ty in frame.dtypes.items()}
    return types, [str(row) for row in frame.itertuples(index=False)]


READERS: dict[str, Callable[[Path], Seen]] = {
    f"DuckDB {duckdb.__version__}": with_duckdb,
    f"Polars {pl.__version__}": with_polars,
    "pyarrow": with_pyarrow,
    "pandas": with_pandas,
}


def commit_each_file(binary: Path, folder: Path) -> None:
    (folder / "in").mkdir()
    (folder / "t.toml").write_text(TOPOLOGY, encoding="utf-8")
    for commit in range(COMMITS):
        rows = duckdb.sql(ROWS, params={"commit": commit})
        rows.write_parquet(str(folder / "in" / f"{commit}.parquet"))
        command = [str(binary), "watch", str(folder / "t.toml"), "--once", "--quiet"]
        subprocess.run(command, check=True, timeout=120)


def difference(expected: Seen, found: Seen) -> str | None:
    if found[0] != expected[0]:
        return f"it finds the types {found[0]}, and not {expected[0]}"
    if len(found[1]) != len(expected[1]):
        return f"it finds {len(found[1])} rows, and not {len(expected[1])}"
    pairs = zip(found[1], expected[1], strict=True)
    return next((f"it finds {a}, and not {b}" for a, b in pairs if a != b), None)


def added_columns(sink: Path) -> str | None:
    frame = pl.read_parquet(sink).filter(pl.col("id") == 1001).select(ADDED)
    found = [str(cell) for cell in frame.row(0)]
    expected = ["city 2", "178.750000000000000000", "2502.50"]
    is_right = found == expected and frame.schema["revenue"] == pl.Decimal(12, 2)
    return None if is_right else f"it finds {frame}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    with tempfile.TemporaryDirectory() as name:
        source, sink = Path(name) / "in", Path(name) / "out" / "lines"
        commit_each_file(parser.parse_args().binary.resolve(), Path(name))
        problems = {tool: difference(read(source), read(sink)) for tool, read in READERS.items()}
        problems["The partition's and the computed columns"] = added_columns(sink)
    for tool, problem in problems.items():
        print(f"{tool}: {problem or 'as expected'}")
    return 1 if any(problems.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
