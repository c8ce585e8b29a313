"""Joins orders with users in Pathway, and may sum them by city.

Without a licence key it sends no telemetry.
"""

import os

import pathway as pw

from .peer import CORES, Job, Query, time_query


def prepare(job: Job) -> Query:
    os.environ["PATHWAY_THREADS"] = str(CORES)

    def read(name: str, watched: bool) -> pw.Table:
        table = job.tables[name]
        return pw.io.csv.read(
            table.folder,
            schema=pw.schema_from_types(**dict.fromkeys(table.columns, str)),
            mode="streaming" if watched else "static",
            autocommit_duration_ms=1 if watched else 1500,
        )

    sums = job.mode == "corrections"
    orders, users = read("orders", job.keeps_watching or sums), read("users", watched=False)
    pairs = orders.join(users, orders.user_id == users.user_id)
    if sums:
        # It has no decimals, so whole cents keep the sums exact as rows are taken back.
        cents = orders.amount.str.replace(".", "").str.parse_int()
        cities = pairs.select(users.city, cents=cents).groupby(pw.this.city)
        result = cities.reduce(
            pw.this.city, orders=pw.reducers.count(), cents=pw.reducers.sum(pw.this.cents)
        )
    else:
        names = job.shape.params["select"]
        result = pairs.select(
            *((orders if it in orders.column_names() else users)[it] for it in names)
        )
    pw.io.csv.write(result, job.out / "result.csv")
    return lambda: pw.run(monitoring_level=pw.MonitoringLevel.NONE, default_logging=False)


if __name__ == "__main__":
    time_query("pathway", prepare)
