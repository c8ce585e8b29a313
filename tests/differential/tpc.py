"""Runs the TPC-H and TPC-DS queries in `joinflow sql` and in DuckDB, and compares the rows.

Usage: python3 tests/differential/tpc.py target/debug/joinflow
The queries are in `tpch/` and `tpcds/` of the folder that JOINFLOW_PUBLIC_DATA names. joinflow
reads the generator's CSV without any types. Needs the `duckdb` and `tpcgen-cli` packages.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb

from answers import Answer, difference

# These dimensions do not shrink with the scale, so only the rows that a sale can name are kept.
SHRUNK = {
    "customer_demographics": """cd_demo_sk IN (
        SELECT ss_cdemo_sk FROM store_sales UNION SELECT cs_bill_cdemo_sk FROM catalog_sales
        UNION SELECT wr_refunded_cdemo_sk FROM web_returns
        UNION SELECT wr_returning_cdemo_sk FROM web_returns
        UNION SELECT c_current_cdemo_sk FROM customer)""",
    "date_dim": "d_year BETWEEN '1997' AND '2004'",
}
# The ORDER BY of these queries leaves ties, so only their rows are compared.
TIED = {"tpcds/q77"}
SOURCE_KEYS = 'corrections = true, on_delete = "withdraw", settle = "0s"'


def generate(suite: str, scale: float, folder: Path) -> None:
    generator = Path(sys.executable).with_name("tpcgen-cli")
    command = [str(generator), suite, "csv", "-s", str(scale), "-o", str(folder)]
    subprocess.run(command, check=True, capture_output=True)
    if suite == "tpcds":
        text = duckdb.connect()
        for file in folder.glob("*.csv"):
            text.read_csv(str(file), all_varchar=True).create_view(file.stem)
        for table, test in SHRUNK.items():
            text.execute(f"CREATE TABLE kept_{table} AS FROM {table} WHERE {test}")
            text.table(f"kept_{table}").write_csv(str(folder / f"{table}.csv"))


def load(files: dict[str, list[Path]]) -> duckdb.DuckDBPyConnection:
    """DuckDB gets the specification's types: amounts are decimals, and postal codes are text."""
    database = duckdb.connect(config={"threads": 1})
    for table, paths in files.items():
        names = [str(path) for path in paths]
        found = database.sql(f"FROM read_csv({names}, sample_size = -1)")
        types = {
            name: "VARCHAR" if name.endswith(("_zip", "_street_number")) else "DECIMAL(15,2)"
            for name, sniffed in zip(found.columns, found.types, strict=True)
            if name.endswith(("_zip", "_street_number")) or str(sniffed) == "DOUBLE"
        }
        given = f", types = {types}" if types else ""
        database.execute(f"CREATE TABLE {table} AS FROM read_csv({names}, sample_size = -1{given})")
    return database


def answer(database: duckdb.DuckDBPyConnection, query: Path) -> Answer:
    found = Answer.of(database, query.read_text(encoding="utf-8"))
    return Answer(found.rows, False) if f"{query.parent.name}/{query.stem}" in TIED else found


def compare(binary: Path, queries: list[Path], folder: Path) -> int:
    """Returns the number of queries that differ."""
    files = sorted(folder.glob("*.csv"))
    database = load({file.stem: [file] for file in files})
    tables = [f"--table={file.stem}={file}" for file in files]

    def run(query: Path) -> subprocess.CompletedProcess[str]:
        command = [str(binary), "sql", "-q", "--workers=2", "-f", str(query), *tables]
        return subprocess.run(command, capture_output=True, text=True, timeout=600)

    failed = empty = 0
    with ThreadPoolExecutor(2) as pool:
        for query, ran in zip(queries, pool.map(run, queries), strict=True):
            expected = answer(database, query)
            problem = f"joinflow exits {ran.returncode}: {ran.stderr}" if ran.returncode else None
            problem = problem or difference(ran.stdout, expected)
            failed, empty = failed + bool(problem), empty + (not expected.rows)
            if problem:
                print(f"FAIL {query.parent.name} {query.stem}\n    {problem}", flush=True)
    print(f"{len(queries) - failed} agree ({empty} of them without rows), {failed} differ")
    return failed


def deliveries(folder: Path) -> list[dict[str, str | None]]:
    """Gives the files that each step writes, or with None removes. Each table comes in thirds."""
    thirds = {}
    for file in folder.glob("*.csv"):
        header, *rows = file.read_text(encoding="utf-8").splitlines(keepends=True)
        size = len(rows) // 3 + 1
        parts = [rows[start : start + size] for start in range(0, len(rows), size)]
        thirds[file.stem] = [header + "".join(part) for part in parts]

    def thinned(text: str) -> str:
        lines = text.splitlines(keepends=True)
        return "".join(line for number, line in enumerate(lines) if number % 7 != 1)

    return [
        {f"{name}/{at}.csv": parts[at] for name, parts in thirds.items() for at in (0, 1)},
        {f"{name}/2.csv": parts[2] for name, parts in thirds.items()},
        {f"{name}/0.csv": thinned(parts[0]) for name, parts in thirds.items()},
        {"lineitem/1.csv": None, "customer/2.csv": None, "nation/0.csv": thirds["nation"][0]},
    ]


def compare_live(binary: Path, queries: list[Path], folder: Path) -> int:
    """Keeps all queries current in one `watch`. Returns the number of results that differ."""
    steps, names = deliveries(folder), [file.stem for file in folder.glob("*.csv")]
    nodes = [f'source.{name} = {{ path = "{name}", {SOURCE_KEYS} }}' for name in names]
    for query in queries:
        nodes.append(f'query.{query.stem}.file = "{query.resolve()}"')
        nodes.append(
            f'sink.{query.stem} = {{ input = "{query.stem}", path = "out/{query.stem}.csv" }}'
        )
    topology, failed = folder / "t.toml", 0
    topology.write_text("\n".join(nodes))
    for number, step in enumerate(steps):
        for name, text in step.items():
            if text is None:
                (folder / name).unlink()
            else:
                (folder / name).parent.mkdir(exist_ok=True)
                (folder / "new").write_text(text, encoding="utf-8")
                (folder / "new").replace(folder / name)
        workers = f"--workers={2 + number % 2}"
        command = [str(binary), "watch", str(topology), "--once", "-q", workers]
        subprocess.run(command, check=True, timeout=600)
        database = load({name: sorted((folder / name).iterdir()) for name in names})
        for query in queries:
            written = (folder / "out" / f"{query.stem}.csv").read_text(encoding="utf-8")
            if problem := difference(written, answer(database, query)):
                print(f"FAIL {query.stem} in watch, after step {number}\n    {problem}", flush=True)
                failed += 1
    print(f"in watch, {len(steps) * len(queries) - failed} agree, {failed} differ")
    return failed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--scale", type=float, default=0.01)
    parser.add_argument("--only", default="", help="run the queries whose path contains this")
    options = parser.parse_args()
    public = os.environ.get("JOINFLOW_PUBLIC_DATA")
    if not public:
        print("JOINFLOW_PUBLIC_DATA is not set, so there are no queries to run")
        return 0
    failed = 0
    for suite in ("tpch", "tpcds"):
        queries = sorted(Path(public, suite).glob("*.sql"))
        queries = [query for query in queries if options.only in str(query)]
        if queries:
            with tempfile.TemporaryDirectory() as folder:
                generate(suite, options.scale, Path(folder))
                failed += compare(options.binary.resolve(), queries, Path(folder))
                if suite == "tpch":
                    failed += compare_live(options.binary.resolve(), queries, Path(folder))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
