"""Joins orders with users in Flink SQL, in streaming mode. No row passes through Python."""

import os

from pyflink.common import Configuration
from pyflink.table import EnvironmentSettings, TableEnvironment

from .peer import CORES, Job, Query, time_query

SETTINGS = {
    "parallelism.default": str(CORES),
    "pipeline.object-reuse": "true",
    "state.backend.type": "hashmap",
    "jobmanager.bind-host": "127.0.0.1",
    "jobmanager.rpc.address": "127.0.0.1",
    "taskmanager.bind-host": "127.0.0.1",
    "taskmanager.host": "127.0.0.1",
    "rest.bind-address": "127.0.0.1",
    "rest.address": "127.0.0.1",
}
FOR_THROUGHPUT = {
    "table.exec.mini-batch.enabled": "true",
    "table.exec.mini-batch.allow-latency": "5s",
    "table.exec.mini-batch.size": "5000",
}
# The file sink shows its rows at a checkpoint, and 10 ms is the shortest interval.
FOR_LATENCY = {
    "execution.checkpointing.interval": "10ms",
    "execution.buffer-timeout.interval": "1ms",
}


def prepare(job: Job) -> Query:
    os.environ["JVM_ARGS"] = "-Xmx4g -XX:+UseParallelGC"
    os.environ["FLINK_LOG_DIR"] = str(job.scratch)
    # Otherwise PyFlink serves a pool of Python workers on every interface.
    os.environ["_python_worker_execution_mode"] = "process"  # noqa: SIM112
    folders = {
        "execution.checkpointing.dir": (job.scratch / "state").as_uri(),
        "io.tmp.dirs": str(job.scratch),
    }
    configuration = Configuration()
    tuning = FOR_LATENCY if job.keeps_watching else FOR_THROUGHPUT
    for key, value in (SETTINGS | tuning | folders).items():
        configuration.set_string(key, value)
    settings = EnvironmentSettings.new_instance().in_streaming_mode()
    flink = TableEnvironment.create(settings.with_configuration(configuration).build())

    def declare(name: str, columns: list[str], folder: object, options: str = "") -> None:
        flink.execute_sql(
            f"CREATE TABLE {name} ({', '.join(f'`{it}` STRING' for it in columns)}) WITH "
            f"('connector' = 'filesystem', 'format' = 'csv', 'path' = '{folder}'{options})"
        )

    orders, users, select = job.tables["orders"], job.tables["users"], job.shape.params["select"]
    monitor = ", 'source.monitor-interval' = '5ms'" if job.keeps_watching else ""
    declare("orders", list(orders.columns), orders.folder, monitor)
    declare("users", list(users.columns), users.folder)
    declare("joined", select, job.out)
    # Its CSV reader takes a header for a row.
    insert = (
        f"INSERT INTO joined SELECT {', '.join(f'`{it}`' for it in select)} "
        "FROM orders JOIN users USING (user_id) WHERE order_id <> 'order_id'"
    )
    return lambda: flink.execute_sql(insert).wait()


if __name__ == "__main__":
    time_query("flink", prepare)
