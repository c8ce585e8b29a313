"""Runs a query through the Python module, takes its Arrow stream, and writes that as CSV."""

import csv
import sys

import joinflow
from arro3.core import Table

query, output = sys.argv[1:]
table = Table.from_arrow(joinflow.sql(query))
with open(output, "w", newline="") as file:
    rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
    csv.writer(file, lineterminator="\n").writerows([table.column_names, *rows])
