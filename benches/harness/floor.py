"""The least that a job could take: the time to only read its input and write as much output."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Small enough to stay in a core's cache.
BLOCK = 256 << 10


def seconds_to_copy(inputs: list[Path], output_bytes: int, out: Path) -> float:
    """Each core reads its share of every file, and writes a file of its own."""
    cores = len(os.sched_getaffinity(0))

    def copy_share(core: int) -> None:
        block = memoryview(bytearray(BLOCK))
        for path in inputs:
            size = path.stat().st_size
            with path.open("rb", buffering=0) as file:
                for offset in range(size * core // cores, size * (core + 1) // cores, BLOCK):
                    os.preadv(file.fileno(), [block], offset)
        with (out / str(core)).open("wb", buffering=0) as file:
            for left in range(output_bytes // cores, 0, -BLOCK):
                file.write(block[:left])

    with ThreadPoolExecutor(cores) as pool:
        started = time.perf_counter()
        list(pool.map(copy_share, range(cores)))
        return time.perf_counter() - started
