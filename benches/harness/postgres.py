"""Measures the PostgreSQL sink against a server of its own, and checks the tables.

The server has PostgreSQL's default settings, so every commit is synced.
"""

import os
import random
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from .bench import Bench, read_into_cache
from .catalog import BenchError, Shape
from .live import LATENCY_FILES, ROWS_PER_FILE, Rig
from .process import free_addresses, run
from .results import Reading, Result

NOBODY = 65534
FOLDER_SINK = 'path = "${OUT}"'
DIGEST = "SELECT count(*), sum(hashtext(t::text)::numeric) FROM {} t"


@dataclass(frozen=True)
class Server:
    programs: Path
    url: str

    def psql(self, *commands: str) -> list[str]:
        flags = [f"--command={command}" for command in commands]
        return [str(self.programs / "psql"), "-XqAt", "-v", "ON_ERROR_STOP=1", *flags, self.url]

    def ask(self, *commands: str) -> str:
        return run(self.psql(*commands)).stdout.strip()

    def loaded_by(self, shape: Shape, table: str) -> Shape:
        """The same job, with a table in the place of its folder."""
        between = ", " if FOLDER_SINK + " }" in shape.topology else "\n"
        sink = f'postgres = "{self.url}"{between}table = "{table}"'
        topology = shape.topology.replace(FOLDER_SINK, sink)
        return replace(shape, topology=topology)


@contextmanager
def serving(programs: Path) -> Iterator[Server]:
    host, port = free_addresses(1)[0].split(":")
    with TemporaryDirectory(prefix="joinflow-postgres-") as folder:
        options: dict[str, Any] = {"cwd": folder, "stdout": subprocess.DEVNULL}
        # PostgreSQL does not run as root.
        if os.geteuid() == 0:
            os.chown(folder, NOBODY, NOBODY)
            options |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        initdb = ["-D", "data", "-U", "bench", "-A", "trust", "-E", "UTF8", "--no-locale"]
        subprocess.run([programs / "initdb", *initdb], check=True, **options)
        flags = ["-D", "data", "-h", host, "-p", port, "-k", "", "--log_min_messages=panic"]
        with subprocess.Popen([programs / "postgres", *flags], **options) as server:
            try:
                is_ready = [str(programs / "pg_isready"), "-q", "-h", host, "-p", port]
                while server.poll() is None and subprocess.run(is_ready).returncode != 0:
                    time.sleep(0.1)
                yield Server(programs, f"postgres://bench@{host}:{port}/postgres")
            finally:
                server.send_signal(signal.SIGQUIT)


def load_seconds(bench: Bench, server: Server, shape: Shape, rounds: int) -> tuple[float, float]:
    """Gives the medians of joinflow and of `\\copy`. Each starts after a checkpoint, on no rows."""
    for folder in bench.inputs(shape).values():
        read_into_cache(folder)
    finished = bench.work / "postgres-finished.csv"
    run(bench.fresh_command(shape, finished))
    join = bench.fresh_command(server.loaded_by(shape, "joined"), bench.out)
    copy = server.psql(f"\\copy copied FROM '{finished}' WITH (FORMAT csv, HEADER)")
    own, theirs = [], []
    for _ in range(rounds):
        server.ask("DROP TABLE IF EXISTS joined, copied", "CHECKPOINT")
        bench.level_start()
        own.append(run(join).seconds)
        server.ask("CREATE TABLE copied (LIKE joined)", "CHECKPOINT")
        bench.level_start()
        theirs.append(run(copy).seconds)
    finished.unlink()
    if server.ask(DIGEST.format("joined")) != server.ask(DIGEST.format("copied")):
        raise BenchError("the two tables differ")
    server.ask("DROP TABLE joined, copied", "CHECKPOINT")
    return median(own), median(theirs)


def latency_seconds(bench: Bench, server: Server, shape: Shape, files: int) -> float:
    """Polls the count that joinflow commits with the rows, which is cheaper than counting them."""
    rig = Rig(bench, server.loaded_by(shape, "live"))
    first, *deliveries = (rig.write_orders() for _ in range(files + 1))
    gaps, seconds = random.Random(1), []
    with (
        rig.watching() as watch,
        subprocess.Popen(
            server.psql(), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as psql,
    ):
        assert psql.stdin and psql.stdout
        rig.move_in(first)
        run([rig.command[0], "wait", rig.command[2], str(rig.orders / first.path.name)])
        for number, delivery in enumerate(deliveries, 2):
            time.sleep(gaps.uniform(0.01, 0.04))
            moved, rows = time.perf_counter(), 0
            rig.move_in(delivery)
            while rows < number * ROWS_PER_FILE:
                watch.require_running()
                time.sleep(0.0005)
                query = "SELECT rows FROM _joinflow_commits WHERE target = 'live'::regclass;"
                print(query, file=psql.stdin, flush=True)
                rows = int(psql.stdout.readline())
            seconds.append(time.perf_counter() - moved)
    rows = (files + 1) * ROWS_PER_FILE
    if server.ask("SELECT count(*), count(DISTINCT order_id) FROM live") != f"{rows}|{rows}":
        raise BenchError("the table has other rows than those sent")
    return median(seconds)


def debians_programs() -> Path | None:
    folders = Path("/usr/lib/postgresql").glob("*/bin")
    return max(folders, key=lambda folder: float(folder.parent.name), default=None)


def measure(bench: Bench, shape: Shape, repeat: int | None) -> Result:
    programs = os.environ.get("JOINFLOW_POSTGRES_BIN") or debians_programs()
    if not programs:
        raise BenchError("set JOINFLOW_POSTGRES_BIN to the folder of PostgreSQL's programs")
    with serving(Path(programs)) as server:
        if shape.measure == "postgres_latency":
            files = max(5, round(LATENCY_FILES * bench.scale))
            ms = 1000 * latency_seconds(bench, server, shape, files)
            readings = [Reading("median latency, ms", ms, shape.target["median_ms"])]
        else:
            own, theirs = load_seconds(bench, server, shape, repeat or shape.rounds)
            readings = [
                Reading("time over that of `\\copy`", own / theirs, shape.target["times"]),
                Reading("joinflow, s", own),
                Reading("`\\copy`, s", theirs),
            ]
    return Result(shape, readings=readings)
