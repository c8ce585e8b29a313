"""Gives every timed run the same start.

A virtual machine may hand memory that lies free back to its host, and is then slow to get it again.
A tool that follows a hungry one would have an advantage, unless all find memory that was just used.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryFile

USED_BYTES = 2 << 30
BLOCK = bytes(256 << 10)


def use_and_free(ram_disk: Path, size: int) -> None:
    """Writes that many bytes and then deletes them, on all cores, since it is done so often."""
    cores = len(os.sched_getaffinity(0))

    def write_share(_: int) -> int:
        with TemporaryFile(dir=ram_disk, buffering=0) as file:
            for _ in range(size // cores // len(BLOCK)):
                file.write(BLOCK)
            return os.dup(file.fileno())

    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(os.close, list(pool.map(write_share, range(cores)))))
