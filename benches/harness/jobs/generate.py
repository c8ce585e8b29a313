"""Writes one data set."""

import json
import subprocess
import sys
from pathlib import Path

import duckdb

from ..catalog import Dataset

COPY_OPTIONS = {
    "csv": "FORMAT csv",
    "csv.gz": "FORMAT csv, COMPRESSION gzip",
    "jsonl": "FORMAT json",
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
CREATE MACRO moment(seconds) AS TIMESTAMP '2026-01-01' + to_seconds(seconds);
CREATE MACRO uuid_of(n, salt) AS md5(salt || '-' || n)::UUID;
"""


def write_rows(dataset: Dataset, scale: float, folder: Path) -> None:
    db = duckdb.connect()
    db.execute(MACROS.format(scale=scale))
    filler = "".join(f", pick(i, {100 + n}, 10000) AS c{n}" for n in range(1, dataset.filler + 1))
    order = "ORDER BY hash(i), i" if dataset.shuffled else ""
    rows = dataset.scaled_rows(scale)
    files = min(dataset.files, rows)
    for n in range(files):
        numbers = f"range({rows * n // files}, {rows * (n + 1) // files}) AS numbers(i)"
        db.execute(
            f"COPY (SELECT {dataset.select}{filler} FROM {numbers} {order}) "
            f"TO $path ({COPY_OPTIONS[dataset.format]})",
            {"path": str(folder / f"{n:04}.{dataset.format}")},
        )


def main() -> None:
    job = json.loads(sys.argv[1])
    dataset, scale, folder = Dataset(**job["dataset"]), job["scale"], job["folder"]
    if dataset.tpch:
        options = [f"--scale-factor={scale}", f"--tables={dataset.tpch}", f"--output-dir={folder}"]
        subprocess.run(["tpchgen-cli", "csv", *options], check=True)
    else:
        write_rows(dataset, scale, Path(folder))


if __name__ == "__main__":
    main()
