"""Prints a row in which two files of inexact cells are too far apart, if there is one."""

import json
import sys

import duckdb

TOLERANCE = 1e-9


def main() -> None:
    """Pairs the rows by their text cells, which must be unique, as a group's key is."""
    job = json.loads(sys.argv[1])
    (ours, theirs), columns = job["files"], job["columns"]
    close = " AND ".join(
        f"(abs(a.{c} - b.{c}) <= {TOLERANCE} * abs(b.{c}) OR a.{c} IS NOT DISTINCT FROM b.{c})"
        for c in columns
    )
    duckdb.execute("SET enable_progress_bar = false")
    pairs = f"FROM '{ours}' a JOIN '{theirs}' b USING (pair)"
    for apart in duckdb.execute(f"{pairs} WHERE ({close}) IS NOT TRUE LIMIT 1").fetchall():
        print(f"{columns} differ, as in {apart[1:]}")


if __name__ == "__main__":
    main()
