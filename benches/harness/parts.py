"""Waits for output parts without polling, which would take a core from the program measured."""

import ctypes
import os
import select
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from .catalog import BenchError
from .process import Child

IN_MODIFY = 0x2
IN_MOVED_TO = 0x80
IN_CREATE = 0x100
PATIENCE_SECONDS = 60


class PartReader:
    """Takes the parts of a folder sink as they come, woken by inotify."""

    EVENTS = IN_MOVED_TO | IN_CREATE

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        libc = ctypes.CDLL(None, use_errno=True)
        self._events: int = libc.inotify_init1(os.O_CLOEXEC)
        if libc.inotify_add_watch(self._events, bytes(folder), self.EVENTS) < 0:
            raise BenchError(f"cannot watch {folder}: {os.strerror(ctypes.get_errno())}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._events)

    def await_rows(self, writer: Child, first_cells: list[str]) -> float:
        """The time at which exactly the rows that start with these cells had become visible."""
        give_up = time.perf_counter() + PATIENCE_SECONDS
        found: list[str] = []
        while len(found) < len(first_cells):
            if select.select([self._events], [], [], 1)[0]:
                os.read(self._events, 1 << 16)
                rows = self._take_rows()
                visible = time.perf_counter()
                found += [row.partition(",")[0] for row in rows]
            else:
                writer.require_running()
            if time.perf_counter() > give_up:
                raise BenchError(f"{len(found)} of {len(first_cells)} rows reached {self._folder}")
        if sorted(found) != sorted(first_cells):
            raise BenchError(f"{self._folder} received other rows than those sent")
        return visible

    def _take_rows(self) -> Iterable[str]:
        """Finds them at once. Reading them can wait until the clock has stopped."""
        parts = [name for name in os.listdir(self._folder) if name.startswith("part-")]
        return (row for name in parts for row in self._consume(self._folder / name))

    @staticmethod
    def _consume(part: Path) -> list[str]:
        rows = part.read_text().splitlines()[1:]
        part.unlink()
        return rows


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
