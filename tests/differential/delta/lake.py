"""A folder to run joinflow in, whose Delta tables lie on its disk or in a bucket."""

import json
import os
import subprocess
import uuid
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl
import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

Rows = list[tuple[Any, ...]]
BINARY = Path(os.environ.get("JOINFLOW", "target/debug/joinflow")).resolve()
SERVER = os.environ.get("JOINFLOW_TEST_S3")
KEYS = {
    "AWS_ACCESS_KEY_ID": "joinflow-tests",
    "AWS_SECRET_ACCESS_KEY": "a-key-for-tests-only",
    "AWS_REGION": "us-east-1",
    "AWS_ENDPOINT_URL": f"http://{SERVER}",
    "AWS_ALLOW_HTTP": "true",
}
# The tests sync thousands of times, so they work in memory where they can.
SCRATCH = "/dev/shm" if os.path.isdir("/dev/shm") else None
LIBRARIES = TemporaryDirectory()


@cache
def killer() -> str:
    library, source = f"{LIBRARIES.name}/kill.so", Path(__file__).with_name("kill.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
    return library


def in_order(rows: Iterable[tuple[Any, ...]]) -> Rows:
    return sorted(rows, key=repr)


class Lake:
    """In its topology, `${OUT}` is where the tables go."""

    def __init__(self, in_bucket: bool) -> None:
        self.scratch = TemporaryDirectory(dir=SCRATCH)
        self.folder = Path(self.scratch.name)
        self.out = f"s3://tests/{uuid.uuid4().hex}" if in_bucket else f"{self.folder}/out"
        self.options = KEYS if in_bucket else None
        own = {name: it for name, it in os.environ.items() if not name.startswith("AWS_")}
        self.env = own | KEYS | {"OUT": self.out, "TMPDIR": str(self.folder)}

    def write(self, name: str, text: str) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / ".incoming").write_text(text)
        (self.folder / ".incoming").rename(self.folder / name)

    def start(self, *arguments: str, **env: str) -> subprocess.Popen[str]:
        command = [str(BINARY), *arguments, "t.toml", "--quiet", "--workers", "2"]
        return subprocess.Popen(
            command, cwd=self.folder, env=self.env | env, stderr=subprocess.PIPE, text=True
        )

    def joinflow(self, *arguments: str, exits: int = 0) -> str:
        with self.start(*arguments) as process:
            log = process.communicate()[1]
        assert process.returncode == exits, log
        return log

    def once(self, *arguments: str, exits: int = 0) -> str:
        return self.joinflow("watch", "--once", *arguments, exits=exits)

    def dies_at(self, step: int, *arguments: str) -> bool:
        """Gives False if `watch --once` ended before it came to that step."""
        env = {"LD_PRELOAD": killer(), "KILL_AT": str(step)}
        with self.start("watch", "--once", *arguments, **env) as process:
            log = process.communicate()[1]
        assert process.returncode in (0, -9), log
        return process.returncode != 0

    def path(self, name: str) -> str:
        return f"{self.out}/{name}"

    def table(self, name: str, version: int | None = None) -> DeltaTable:
        return DeltaTable(self.path(name), version, storage_options=self.options)

    def query(self, name: str, sql: str, version: int | None = None) -> pa.Table:
        builder = QueryBuilder().register("t", self.table(name, version))
        return pa.table(builder.execute(sql).read_all())

    def scan(self, name: str) -> pl.LazyFrame:
        path = self.path(name)
        return pl.scan_delta(path, storage_options=self.options, credential_provider=None)

    def rows(self, name: str) -> Rows:
        """Gives the rows on which delta-rs and Polars agree."""
        frame = self.scan(name).collect()
        table = self.query(name, "SELECT * FROM t").select(frame.columns)
        found = in_order(tuple(row.values()) for row in table.to_pylist())
        assert found == in_order(frame.rows()), (found, frame)
        return found

    def actions(self, name: str, version: int) -> list[dict[str, Any]]:
        text = Path(f"{self.path(name)}/_delta_log/{version:020}.json").read_text()
        return [json.loads(line) for line in text.splitlines()]
