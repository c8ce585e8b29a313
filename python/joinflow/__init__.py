"""Queries over files and folders, once or live.

    result = joinflow.sql("SELECT count(*) FROM orders", tables={"orders": "in/orders"})
    summary = joinflow.run("t.toml")
    with joinflow.watch("t.toml") as watch:
        watch.wait_for("in/orders/monday.csv")

Every call releases the GIL and answers Ctrl-C. The log goes to the logger `joinflow`.
"""

from __future__ import annotations

import atexit
import json
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Union

from . import _native
from ._errors import DataWarning, Error, HeldError, UsageError, WaitTimeout
from ._native import Commit, Result, __version__

__all__ = [
    "Commit",
    "DataWarning",
    "Error",
    "HeldError",
    "Result",
    "UsageError",
    "WaitTimeout",
    "Watch",
    "__version__",
    "run",
    "sql",
    "watch",
]

_Path = Union[str, "os.PathLike[str]"]
_Callbacks = Mapping[str, Callable[[Commit], object]]
_POLL_SECONDS = 0.01


def sql(
    query: str,
    tables: Mapping[str, _Path | Sequence[_Path]] | None = None,
    *,
    workers: int | None = None,
    memory: int | str | None = None,
    **reading: object,
) -> Result:
    """Runs a query, and returns its rows as an Arrow stream.

    A table is a quoted path, or a name in `tables`. Further keywords are the flags with which
    `joinflow sql` reads its inputs, such as `delimiter=";"` or `types={"amount": "decimal"}`.
    """
    arguments = [*_flags(table=tables, **reading), "--", query]
    result, notes = _native.sql(arguments, _flags(workers=workers, memory=memory))
    _warn(notes)
    return result


def run(
    topology: _Path,
    *,
    callbacks: _Callbacks | None = None,
    workers: int | None = None,
    memory: int | str | None = None,
) -> dict[str, Any]:
    """Runs a topology once, and returns the dict that `joinflow run --json` prints."""
    flags = _flags(workers=workers, memory=memory)
    status, notes = _native.run(topology, flags, dict(callbacks or {}))
    _warn(notes)
    return dict(json.loads(status))


def watch(
    topology: _Path,
    *,
    callbacks: _Callbacks | None = None,
    once: bool = False,
    rebuild: bool = False,
    state: _Path | None = None,
    workers: int | None = None,
    memory: int | str | None = None,
) -> Watch:
    """Starts to watch a topology's sources, on threads of its own.

    `callbacks` has a function for each sink with `callback = "NAME"`. A commit is delivered again
    at the next start unless its function has returned.
    """
    # The program may change its working folder while the watch runs.
    if state is not None and "://" not in os.fspath(state):
        state = os.path.abspath(state)
    flags = _flags(workers=workers, memory=memory, state=state)
    marked = {name: _marked(function) for name, function in (callbacks or {}).items()}
    return Watch(_native.Watch(os.path.abspath(topology), flags, marked, (once, rebuild)))


class Watch:
    """A running watch. It ends at the end of its `with` block, or else with the program."""

    def __init__(self, running: _native.Watch) -> None:
        self._running = running
        atexit.register(self.close)

    def wait_for(
        self,
        file: _Path,
        timeout: float | None = None,
        *,
        since: datetime | timedelta | str | None = None,
    ) -> None:
        """Returns once the file's rows are committed and visible, and callbacks have had them.

        With `since`, only a version that was read since then counts. It is a time, an age, or text
        as for `joinflow wait --since`.
        """
        _refuse_in_callback("wait_for")
        start, earliest = time.monotonic(), None if since is None else _microseconds(since)
        while True:
            has_ended = self._running.has_ended()
            try:
                return self._running.wait_briefly(file, earliest)
            except WaitTimeout:
                if has_ended:
                    break
                if timeout is not None and time.monotonic() - start >= timeout:
                    raise
        # The error that ended the watch says more than a timeout.
        self.close()
        self._running.wait_briefly(file, earliest)

    def status(self) -> dict[str, Any]:
        """Returns the dict that `joinflow status --json` prints."""
        return dict(json.loads(self._running.status()))

    def stop(self) -> None:
        """Asks the watch to end, and returns at once. Any thread or callback may call this."""
        self._running.stop()

    def join(self) -> None:
        """Waits until the watch ends, and raises the error that ended it, if one did."""
        _refuse_in_callback("join")
        while not self._running.has_ended():
            time.sleep(_POLL_SECONDS)
        atexit.unregister(self.close)
        self._running.shut_down()

    def close(self) -> None:
        """Stops the watch, and joins it. What was not committed is read again at the next start."""
        self.stop()
        self.join()

    def __enter__(self) -> Watch:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


_thread = threading.local()


def _marked(callback: Callable[[Commit], object]) -> Callable[[Commit], object]:
    def call(commit: Commit) -> object:
        _thread.is_in_callback = True
        return callback(commit)

    return call


def _refuse_in_callback(method: str) -> None:
    if getattr(_thread, "is_in_callback", False):
        raise UsageError(f"`{method}` would wait for the callback that calls it; use `stop`")


def _microseconds(since: datetime | timedelta | str) -> int:
    """Counts from 1970, which is before every reading."""
    if isinstance(since, datetime):
        seconds = since.timestamp()
    elif isinstance(since, timedelta):
        seconds = time.time() - since.total_seconds()
    else:
        return _native.moment(since)
    return max(round(seconds * 1_000_000), 0)


def _flags(**keywords: object) -> list[str]:
    """Spells keywords as the command's flags, so that both have the same rules and messages."""
    flags = []
    for keyword, value in keywords.items():
        name = keyword.replace("_", "-")
        if value is True:
            flags.append(f"--{name}")
        elif value is False and name in ("header", "hive"):
            flags.append(f"--no-{name}")
        elif value is not None and value is not False:
            flags.extend(f"--{name}={word}" for word in _words(value))
    return flags


def _words(value: object) -> Iterator[str]:
    if isinstance(value, Mapping):
        yield from (f"{key}={word}" for key, item in value.items() for word in _words(item))
    elif isinstance(value, (str, os.PathLike)):
        yield os.fspath(value)
    elif isinstance(value, (int, float)):
        yield str(value)
    elif isinstance(value, Sequence) and not isinstance(value, bytes):
        yield from (word for item in value for word in _words(item))
    else:
        raise TypeError(f"expected a path, text or a number, and got {type(value).__name__}")


def _warn(notes: list[str]) -> None:
    if notes:
        warnings.warn("\n".join(notes), DataWarning, stacklevel=3)
