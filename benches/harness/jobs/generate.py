"""Writes one data set, and prints its column names."""

import json
import subprocess
import sys
from pathlib import Path

import duckdb
import polars as pl

from ..catalog import Dataset
from .csv_header import header_of

COPY_OPTIONS = {
    "csv": "FORMAT csv",
    "csv.gz": "FORMAT csv, COMPRESSION gzip",
    "csv.zst": "FORMAT csv, COMPRESSION zstd",
    "tsv": "FORMAT csv, DELIMITER '\t'",
    "jsonl": "FORMAT json",
    "json": "FORMAT json, ARRAY true",
    "parquet": "FORMAT parquet",
}

MACROS = """
CREATE MACRO scaled(n) AS greatest(1, round(n * {scale}))::BIGINT;
CREATE MACRO pick(i, salt, n) AS (hash(i::BIGINT * 256 + salt) % n::UBIGINT)::BIGINT;
CREATE MACRO money(i) AS ((1 + pick(i, 6, 99999))::DECIMAL(9, 0) * 0.01)::DECIMAL(9, 2);
CREATE MACRO user_key(n) AS 'u' || (1000000 + n);
CREATE MACRO order_key(i) AS 'o' || (100000000 + i);
-- 2% of these are not among the million users.
CREATE MACRO any_user(i) AS user_key(pick(i, 4, scaled(1020408)));
CREATE MACRO long_key(key) AS rpad('urn:example:customers:', 92, 'europe/retail/') || key;
CREATE MACRO moment(seconds) AS TIMESTAMP '2026-01-01' + to_seconds(seconds);
CREATE MACRO uuid_of(n, salt) AS md5(salt || '-' || n)::UUID;
"""


def write_rows(dataset: Dataset, scale: float, folder: Path) -> list[str]:
    db = duckdb.connect()
    db.execute("SET enable_progress_bar = false")
    db.execute(MACROS.format(scale=scale))
    filler = "".join(f", pick(i, {100 + n}, 10000) AS c{n}" for n in range(1, dataset.filler + 1))
    order = "ORDER BY hash(i), i" if dataset.shuffled else ""
    rows = dataset.scaled_rows(scale)
    files = dataset.scaled_files(scale)
    for n in range(files):
        numbers = f"range({rows * n // files}, {rows * (n + 1) // files}) AS numbers(i)"
        query = f"SELECT {dataset.select}{filler} FROM {numbers} {order}"
        path = folder / f"{n:04}.{dataset.format}"
        if dataset.format == "xlsx":
            text = db.sql(f"SELECT COLUMNS(*)::VARCHAR FROM ({query})")
            pl.DataFrame(text.fetchall(), text.columns, orient="row").write_excel(path)
        else:
            options = COPY_OPTIONS[dataset.format]
            db.execute(f"COPY ({query}) TO $path ({options})", {"path": str(path)})
    return db.sql(query).columns


def main() -> None:
    job = json.loads(sys.argv[1])
    dataset, scale, folder = Dataset(**job["dataset"]), job["scale"], job["folder"]
    if dataset.tpch:
        options = [f"--scale-factor={scale}", f"--tables={dataset.tpch}", f"--output-dir={folder}"]
        subprocess.run(["tpchgen-cli", "csv", *options], check=True, stdout=sys.stderr)
        columns = header_of(Path(folder))
    else:
        columns = write_rows(dataset, scale, Path(folder))
    print(json.dumps(columns))


if __name__ == "__main__":
    main()
