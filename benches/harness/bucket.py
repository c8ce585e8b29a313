"""Serves a shape's data from a MinIO server on loopback."""

import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from http.client import HTTPConnection, HTTPException

from .bench import Bench, emptied
from .catalog import BenchError, Shape
from .process import Child, free_addresses, job_command, run

BUCKET = "bench"
REGION = "us-east-1"
START_SECONDS = 30


@contextmanager
def serving(bench: Bench, shape: Shape) -> Iterator[Bench]:
    """Gives a bench whose tools read from the bucket."""
    (address,) = free_addresses(1)
    key, secret = "joinflow-bench", secrets.token_hex(16)
    server_env = {
        "MINIO_ROOT_USER": key,
        "MINIO_ROOT_PASSWORD": secret,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
    }
    # With all of these given, no client looks for a cloud's metadata service.
    client_env = {
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": secret,
        "AWS_REGION": REGION,
        "AWS_ENDPOINT_URL": f"http://{address}",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": f"http://{address}",
    }
    folder = emptied(bench.work / "minio")
    options = ["--quiet", "--address", address, "--certs-dir", str(folder / "certs")]
    try:
        with Child([_find_minio(), "server", *options, str(folder / "data")], server_env) as server:
            while not _is_ready(address):
                server.require_running()
                server.require_within(START_SECONDS)
                time.sleep(0.05)
            folders = list(bench.inputs(shape).values())
            run(job_command("upload", "s3", bucket=BUCKET, folders=folders), client_env)
            os.sync()
            yield replace(bench, bucket=f"s3://{BUCKET}", env=client_env)
    finally:
        shutil.rmtree(folder)


def _find_minio() -> str:
    if found := shutil.which(os.environ.get("JOINFLOW_MINIO") or "minio"):
        return found
    raise BenchError(
        "no `minio` was found: run `micromamba create -p DIR -c conda-forge minio-server`, "
        "and set JOINFLOW_MINIO to DIR/bin/minio"
    )


def _is_ready(address: str) -> bool:
    with suppress(OSError, HTTPException):
        connection = HTTPConnection(address, timeout=1)
        connection.request("GET", "/minio/health/cluster")
        return connection.getresponse().status == 200
    return False
