"""Waits for output parts without polling, which would take a core from the program measured."""

import ctypes
import os
import select
import struct
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from .catalog import BenchError
from .process import Child

IN_MODIFY = 0x2
IN_MOVED_TO = 0x80
IN_CREATE = 0x100
IN_DELETE = 0x200
# An event has this many bytes before its name, and the last four give the name's length.
EVENT_BYTES = 16
PATIENCE_SECONDS = 60


class PartReader:
    """Takes the parts of a folder sink as they come, woken by inotify."""

    EVENTS = IN_MOVED_TO | IN_CREATE

    def __init__(self, folder: Path, *others: Path) -> None:
        self._folder = folder
        libc = ctypes.CDLL(None, use_errno=True)
        self._events: int = libc.inotify_init1(os.O_CLOEXEC)
        for each in [folder, *others]:
            if libc.inotify_add_watch(self._events, bytes(each), self.EVENTS) < 0:
                raise BenchError(f"cannot watch {each}: {os.strerror(ctypes.get_errno())}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._events)

    def await_rows(self, writer: Child, first_cells: list[str]) -> float:
        """The time at which exactly the rows that start with these cells had become visible."""
        give_up = time.perf_counter() + PATIENCE_SECONDS
        found: list[str] = []
        while len(found) < len(first_cells):
            rows, visible = self.next_rows(writer)
            found += [row.partition(",")[0] for row in rows]
            if time.perf_counter() > give_up:
                raise BenchError(f"{len(found)} of {len(first_cells)} rows reached {self._folder}")
        if sorted(found) != sorted(first_cells):
            raise BenchError(f"{self._folder} received other rows than those sent")
        return visible

    def next_rows(self, writer: Child) -> tuple[Iterable[str], float]:
        """The rows that come within a second, if any, and the time at which they were visible."""
        if self._has_event(1):
            return self._take_rows(), time.perf_counter()
        writer.require_running()
        return [], time.perf_counter()

    def await_change(self, writer: Child, quiet_seconds: float) -> float:
        """The time of the last of the next changes to the folder, which then stays quiet."""
        for _ in range(PATIENCE_SECONDS):
            if self._has_event(1):
                first = time.perf_counter()
                return self.last_change(quiet_seconds) or first
            writer.require_running()
        raise BenchError(f"{self._folder} did not change")

    def last_change(self, quiet_seconds: float) -> float | None:
        """Waits until the folder has been quiet for that long."""
        last = None
        while self._has_event(quiet_seconds):
            last = time.perf_counter()
        return last

    def _has_event(self, within_seconds: float) -> bool:
        ready = select.select([self._events], [], [], within_seconds)[0]
        return bool(ready and os.read(self._events, 1 << 16))

    def _take_rows(self) -> Iterable[str]:
        """Finds them at once. Reading them can wait until the clock has stopped."""
        parts = [name for name in os.listdir(self._folder) if name.startswith("part-")]
        return (row for name in parts for row in self._consume(self._folder / name))

    @staticmethod
    def _consume(part: Path) -> list[str]:
        rows = part.read_text().splitlines()[1:]
        part.unlink()
        return rows


class TableWatcher(PartReader):
    """Notices when a file of a table takes its place or goes, but not what is staged beside it."""

    EVENTS = IN_MOVED_TO | IN_DELETE

    def _has_event(self, within_seconds: float) -> bool:
        give_up = time.perf_counter() + within_seconds
        while select.select([self._events], [], [], max(0, give_up - time.perf_counter()))[0]:
            events = os.read(self._events, 1 << 16)
            while events:
                (length,) = struct.unpack_from("I", events, EVENT_BYTES - 4)
                if events[EVENT_BYTES : EVENT_BYTES + 1] not in b"._":
                    return True
                events = events[EVENT_BYTES + length :]
        return False


class CommitWatcher(TableWatcher):
    """Notices when a manifest or an output file takes its place."""

    EVENTS = IN_MOVED_TO


class TailReader(PartReader):
    """Takes any tool's rows, also as they are appended to a file, and leaves the files there."""

    EVENTS = PartReader.EVENTS | IN_MODIFY

    def __init__(self, folder: Path, first_column: str) -> None:
        super().__init__(folder)
        self._header_start = f"{first_column},"
        self._bytes_taken: dict[str, int] = {}

    def _take_rows(self) -> list[str]:
        lines = []
        for file in os.scandir(self._folder):
            taken = self._bytes_taken.get(file.name, 0)
            if file.name[0] not in "._" and file.stat().st_size > taken:
                whole_lines, end, _ = Path(file).read_bytes()[taken:].rpartition(b"\n")
                self._bytes_taken[file.name] = taken + len(whole_lines + end)
                lines += whole_lines.decode().replace('"', "").splitlines()
        return [line for line in lines if not line.startswith(self._header_start)]
