"""Runs expressions, topologies and random queries in joinflow and DuckDB, and compares the rows.

Usage: python3 tests/differential target/debug/joinflow
Needs the `duckdb` package, at the version in benches/requirements.txt.
"""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

import expressions
import tables
import topologies
import written
from compare import Runner
from query_cases import QueryRunner

QUERIES_PER_SEED = 150
WATCHES_PER_SEED = 8


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--seeds", type=int, default=2, help="how many data sets to try")
    parser.add_argument("--only", default="", help="run the cases whose name contains this")
    options = parser.parse_args()

    suites = [expressions.suite(typed=True), expressions.suite(typed=False), topologies.suite()]
    passed = failed = 0
    for seed in range(options.seeds):
        with tempfile.TemporaryDirectory() as folder:
            database = tables.create(Path(folder), seed)
            runner = Runner(options.binary.resolve(), Path(folder), database, workers=1 + seed % 4)
            checks = [
                (case.name, partial(runner.check, case)) for suite in suites for case in suite
            ]
            checks += [(case.name, partial(case.check, runner)) for case in written.suite()]
            queries = QueryRunner(runner.binary, Path(folder))
            for kind, check_query, count in [
                ("random query", queries.once, QUERIES_PER_SEED),
                ("random watch", queries.live, WATCHES_PER_SEED),
            ]:
                numbers = range(seed * count, (seed + 1) * count)
                checks += [(f"{kind} {it}.", partial(check_query, it)) for it in numbers]
            for name, check in (each for each in checks if options.only in each[0]):
                problem = check()
                passed, failed = passed + (not problem), failed + bool(problem)
                if problem:
                    print(f"FAIL seed {seed}: {name}\n    {problem}")
    print(f"{passed} agree, {failed} differ")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
