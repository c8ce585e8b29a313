"""Joins a stream of orders with static, broadcast users in Spark Structured Streaming."""

import os
import sys

from pyspark.sql import SparkSession
from pyspark.sql.functions import broadcast

from .peer import CORES, Job, Query, time_query

SETTINGS = {
    "spark.master": f"local[{CORES}]",
    "spark.driver.memory": "4g",
    "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.serializer": "org.apache.spark.serializer.KryoSerializer",
    "spark.sql.shuffle.partitions": str(CORES),
    "spark.sql.streaming.pollingDelay": "1ms",
}


def prepare(job: Job) -> Query:
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    folders = {"spark.local.dir": str(job.scratch), "spark.sql.warehouse.dir": str(job.scratch)}
    spark = SparkSession.builder.config(map=SETTINGS | folders).getOrCreate()

    def schema(name: str) -> str:
        return ", ".join(f"{column} STRING" for column in job.tables[name].columns)

    orders = spark.readStream.csv(job.tables["orders"].folder, schema("orders"), header=True)
    users = spark.read.csv(job.tables["users"].folder, schema("users"), header=True)
    if job.keeps_watching:
        # Or every batch would read the file again.
        users = users.cache()
    joined = orders.join(broadcast(users), "user_id").select(*job.shape.params["select"])
    writer = joined.writeStream.format("csv").option("checkpointLocation", f"{job.scratch}/state")
    if not job.keeps_watching:
        writer = writer.trigger(availableNow=True)
    return lambda: writer.start(str(job.out)).awaitTermination()


if __name__ == "__main__":
    time_query("spark", prepare)
