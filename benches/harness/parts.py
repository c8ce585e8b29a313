"""Waits for output parts without polling, which would take a core from the program measured."""

import ctypes
import os
import select
import time
from pathlib import Path
from typing import Self

from .catalog import BenchError
from .process import Child

IN_MOVED_TO = 0x80
IN_CREATE = 0x100
PATIENCE_SECONDS = 60


class PartReader:
    """Takes the parts of a folder sink as they come, woken by inotify."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        libc = ctypes.CDLL(None, use_errno=True)
        self._events: int = libc.inotify_init1(os.O_CLOEXEC)
        if libc.inotify_add_watch(self._events, bytes(folder), IN_MOVED_TO | IN_CREATE) < 0:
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
                parts = {name for name in os.listdir(self._folder) if name.startswith("part-")}
                visible = time.perf_counter()
                found += self._first_cells(parts)
                for name in parts:
                    (self._folder / name).unlink()
            else:
                writer.require_running()
            if time.perf_counter() > give_up:
                raise BenchError(f"{len(found)} of {len(first_cells)} rows reached {self._folder}")
        if sorted(found) != sorted(first_cells):
            raise BenchError(f"{self._folder} received other rows than those sent")
        return visible

    def _first_cells(self, parts: set[str]) -> list[str]:
        texts = ((self._folder / name).read_text() for name in parts)
        return [line.partition(",")[0] for text in texts for line in text.splitlines()[1:]]
