"""Gives every timed run the same start.

A virtual machine may hand memory that lies free back to its host, and is then slow to get it again.
A tool that follows a hungry one would have an advantage, unless all find memory that was just used.
Small and huge pages come from different lists of the kernel, so both kinds are used.
"""

import mmap
import os
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile

USED_BYTES = 2 << 30
BLOCK = bytes(256 << 10)


def use_and_free(ram_disk: Path, size: int) -> None:
    """Fills a file of that size and half as many huge pages, on all cores, and then frees them.

    Processes of their own do that, since a tool's peak memory counts that of the harness.
    """
    cores, children = len(os.sched_getaffinity(0)), []
    for _ in range(cores):
        if (child := os.fork()) == 0:
            status = 1
            try:
                _use(ram_disk, size // cores)
                status = 0
            finally:
                os._exit(status)
        children.append(child)
    if any([os.waitpid(child, 0)[1] for child in children]):
        raise OSError(f"{ram_disk} has no room for {size} bytes")


def _use(ram_disk: Path, size: int) -> None:
    with mmap.mmap(-1, size // 2 + 1, mmap.MAP_PRIVATE) as pages:
        with suppress(OSError):
            pages.madvise(mmap.MADV_HUGEPAGE)
        for offset in range(0, len(pages), mmap.PAGESIZE):
            pages[offset] = 1
        with TemporaryFile(dir=ram_disk, buffering=0) as file:
            for _ in range(size // len(BLOCK)):
                file.write(BLOCK)
