"""Runs the queries of `queries.sql` in `joinflow sql` and in DuckDB, and compares the rows.

Usage: python3 tests/differential/queries.py target/debug/joinflow
Each query also runs in `watch`, which first sees other rows and then has them corrected.
"""

import argparse
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb

from answers import Answer, difference

TABLES = {
    "emp": """id,name,dept,boss,pay,hired
1,Ada,10,,120.50,2020-01-15
2,Bo,10,1,80.00,2021-03-01
3,Cy,20,1,80.00,2021-03-01
4,Di,20,3,,2019-11-30
5,Ed,,3,9.25,2023-07-04
6,Bo,30,2,100.00,
7,Flo ,40,2,45.75,2022-02-28
8,Flo,10,7,200.00,2020-12-31
""",
    "dept": """dept,title,city
10,Sales,Oslo
20,Tech,Rome
30,Tech,
50,Legal,Oslo
,Spare,Rome
""",
    "visit": """id,seen,page,n
1,2026-01-01 09:00:00,home,1
1,2026-01-01 09:10:00,cart,2
1,2026-01-01 11:00:00,home,
2,2026-01-01 09:05:00,home,2
2,2026-01-02 09:05:00,home,2
3,,help,10
,2026-01-01 12:00:00,home,1
9,2026-01-03 08:00:00,cart,9
""",
    "price": """id,since,cost
1,2026-01-01 09:10:00,5
1,2026-01-01 08:00:00,4
2,2026-01-02 00:00:00,7
3,2026-01-01 00:00:00,1
,2026-01-01 00:00:00,2
2,,8
""",
}


def write_tables(folder: Path, is_draft: bool) -> None:
    """A draft lacks each table's first rows, and has its last ones twice."""
    for name, text in TABLES.items():
        header, *rows = text.splitlines(keepends=True)
        (folder / name).mkdir(exist_ok=True)
        (folder / "new").write_text(header + "".join(rows[2:] + rows[-2:] if is_draft else rows))
        (folder / "new").replace(folder / name / "rows.csv")


def joinflow(binary: Path, folder: Path, *args: str) -> subprocess.CompletedProcess[str]:
    command = [str(binary), "-q", "--workers=2", *args]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


def check(binary: Path, sql: str, expected: Answer, is_live: bool) -> str | None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_tables(folder, is_draft=False)
        tables = [f"--table={table}={table}" for table in TABLES]
        ran = joinflow(binary, folder, "sql", sql, *tables, "-o", "out.csv", "--save", "t.toml")
        if ran.returncode:
            return f"run exits {ran.returncode}: {ran.stderr}"
        if problem := difference((folder / "out.csv").read_text(), expected):
            return f"in run, {problem}"
        if not is_live:
            return None
        (folder / "out.csv").unlink()
        saved = (folder / "t.toml").read_text()
        (folder / "t.toml").write_text(saved.replace("corrections", 'settle = "0s"\ncorrections'))
        for is_draft in (True, False):
            write_tables(folder, is_draft)
            ran = joinflow(binary, folder, "watch", "t.toml", "--once")
            # A subquery may well have several rows in the draft.
            if ran.returncode not in ((0, 3) if is_draft else (0,)):
                return f"watch exits {ran.returncode}: {ran.stderr}"
        problem = difference((folder / "out.csv").read_text(), expected)
        return problem and f"in watch, {problem}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--only", default="", help="run the queries that contain this")
    parser.add_argument("--no-watch", action="store_true")
    options = parser.parse_args()
    lines = Path(__file__).with_suffix(".sql").read_text(encoding="utf-8").splitlines()
    queries = [line for line in lines if line and line[0] != "-" and options.only in line]
    database = duckdb.connect(config={"threads": 1})
    with tempfile.TemporaryDirectory() as folder:
        write_tables(Path(folder), is_draft=False)
        for table in TABLES:
            database.execute(f"CREATE TABLE {table} AS FROM '{folder}/{table}/rows.csv'")
    answers = [Answer.of(database, sql) for sql in queries]

    def run(sql: str, expected: Answer) -> str | None:
        return check(options.binary.resolve(), sql, expected, not options.no_watch)

    with ThreadPoolExecutor(2) as pool:
        problems = zip(queries, pool.map(run, queries, answers), strict=True)
        failed = [f"FAIL {sql}\n    {problem}" for sql, problem in problems if problem]
    print(*failed, f"{len(queries) - len(failed)} agree, {len(failed)} differ", sep="\n")
    return 1 if failed or not queries else 0


if __name__ == "__main__":
    sys.exit(main())
