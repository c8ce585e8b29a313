"""Joins orders with users in Pathway. Without a licence key it sends no telemetry."""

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

    orders, users = read("orders", job.keeps_watching), read("users", watched=False)
    columns = [
        (orders if it in orders.column_names() else users)[it] for it in job.shape.params["select"]
    ]
    joined = orders.join(users, orders.user_id == users.user_id).select(*columns)
    pw.io.csv.write(joined, job.out / "result.csv")
    return lambda: pw.run(monitoring_level=pw.MonitoringLevel.NONE, default_logging=False)


if __name__ == "__main__":
    time_query("pathway", prepare)
