"""Child processes, with their time and peak memory."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from typing import Any, Self

from .catalog import BenchError


@dataclass(frozen=True)
class Finished:
    seconds: float
    peak_mib: float
    stdout: str


class Child:
    """A running program. Leaving the `with` block kills it, unless it has finished."""

    def __init__(self, argv: list[str], env: dict[str, str] | None = None) -> None:
        self._argv = argv
        # Files, since a pipe that nobody reads would stall the child.
        self._stdout = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._stderr = tempfile.TemporaryFile("w+")  # noqa: SIM115
        environment = os.environ | (env or {})
        self.started = time.perf_counter()
        self._process = subprocess.Popen(
            argv,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=self._stdout,
            stderr=self._stderr,
        )
        self.pid = self._process.pid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        self._stdout.close()
        self._stderr.close()

    def finish(self) -> Finished:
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

    def said(self) -> str:
        """Standard error so far. The offset is the child's too, so it must not move."""
        descriptor = self._stderr.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def _failure(self) -> BenchError:
        command = shlex.join(self._argv[:3])
        said = self.said()[-2000:]
        return BenchError(f"{command} exited with {self._process.returncode}\n{said}")


def run(argv: list[str], env: dict[str, str] | None = None) -> Finished:
    with Child(argv, env) as child:
        return child.finish()


def run_job(name: str, **arguments: Any) -> Finished:  # noqa: ANN401
    """Runs one of the programs in `jobs`."""
    return run([sys.executable, "-m", f"harness.jobs.{name}", json.dumps(arguments, default=str)])


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
