"""Child processes, with their time and peak memory."""

import json
import math
import os
import select
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from .catalog import BenchError
from .environments import python_of

MIB = 1 << 20
MOST_MEMORY_MIB = 9 * 1024
WATCH_SECONDS = 0.1
# The user's own cloud keys, and the settings that turn Pathway's telemetry on.
WITHHELD_VARIABLES = ("AWS_", "PATHWAY_")


class Overdue(BenchError):
    """A program took longer than it was given."""


class TooLarge(BenchError):
    """A program took so much memory that the machine was at risk."""


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_mib: float
    stdout: str


class Child:
    """A running program. Leaving the `with` block kills it, and all that it started."""

    def __init__(self, argv: list[str], env: dict[str, str] | None = None) -> None:
        self._argv = argv
        # Files, since a pipe that nobody reads would stall the child.
        self._stdout = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._stderr = tempfile.TemporaryFile("w+")  # noqa: SIM115
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(WITHHELD_VARIABLES)}
        self.started = time.perf_counter()
        self._process = subprocess.Popen(
            argv,
            env=inherited | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=self._stdout,
            stderr=self._stderr,
            process_group=0,
        )
        self.pid = self._process.pid
        self._ended = os.pidfd_open(self.pid)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self._process.wait()
        os.close(self._ended)
        self._stdout.close()
        self._stderr.close()

    def fileno(self) -> int:
        """For `select`: it is readable once the program has ended."""
        return self._ended

    def finish(self, patience: float = math.inf) -> Finished:
        return finish_all([self], patience)[0]

    def reap(self) -> Finished:
        _, status, usage = os.wait4(self.pid, 0)
        seconds = time.perf_counter() - self.started
        self._process.returncode = os.waitstatus_to_exitcode(status)
        if self._process.returncode != 0:
            raise self._failure()
        self._stdout.seek(0)
        return Finished(seconds, usage.ru_maxrss / 1024, self._stdout.read())

    def require_running(self) -> None:
        if self._process.poll() is not None:
            raise self._failure()

    def require_within(self, patience: float) -> None:
        if time.perf_counter() - self.started > patience:
            raise Overdue(f"{self._name()} took over {patience:.1f} s\n{self.said()[-2000:]}")
        resident, of_files = map(int, Path(f"/proc/{self.pid}/statm").read_text().split()[1:3])
        if (resident - of_files) * os.sysconf("SC_PAGE_SIZE") > MOST_MEMORY_MIB * MIB:
            raise TooLarge(f"{self._name()} took over {MOST_MEMORY_MIB} MiB")

    def said(self) -> str:
        """Standard error so far. The offset is the child's too, so it must not move."""
        descriptor = self._stderr.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def _name(self) -> str:
        return shlex.join(self._argv[:3])

    def _failure(self) -> BenchError:
        said = self.said()[-2000:]
        return BenchError(f"{self._name()} exited with {self._process.returncode}\n{said}")


def finish_all(children: list[Child], patience: float) -> list[Finished]:
    """Raises as soon as one of them fails, since the others may wait for it for ever."""
    finished: dict[Child, Finished] = {}
    while running := [child for child in children if child not in finished]:
        for child in running:
            child.require_within(patience)
        for child in select.select(running, [], [], WATCH_SECONDS)[0]:
            finished[child] = child.reap()
    return [finished[child] for child in children]


def run(argv: list[str], env: dict[str, str] | None = None, patience: float = math.inf) -> Finished:
    with Child(argv, env) as child:
        return child.finish(patience)


def job_command(name: str, environment: str = "", **arguments: Any) -> list[str]:  # noqa: ANN401
    """The command for one of the programs in `jobs`."""
    python = str(python_of(environment))
    return [python, "-m", f"harness.jobs.{name}", json.dumps(arguments, default=str)]


def free_addresses(count: int) -> list[str]:
    """Different loopback addresses on which nothing listens."""
    with ExitStack() as held:
        servers = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
