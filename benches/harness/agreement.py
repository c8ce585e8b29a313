"""Checks that two tools wrote the same rows, from digests, so that no output need be kept."""

import json
import uuid
from dataclasses import asdict, dataclass
from pathlib import Path

from .bench import visible_files
from .catalog import BenchError, Shape
from .process import job_command, run


@dataclass(frozen=True)
class Digest:
    columns: list[str]
    rows: int
    # Sums of row hashes: without the `rounded` columns, and without the `numbers` as well.
    exact_hash: int
    text_hash: int
    # A Parquet file with the cells that are compared with a tolerance, if there are any.
    inexact_cells: str


def digest_of(out: Path, shape: Shape, keep_in: Path) -> Digest:
    if not visible_files(out):
        raise BenchError(f"{out} holds no output")
    is_inexact = any(shape.inexact_columns(peer) for peer in shape.peers)
    cells = str(keep_in / f"{uuid.uuid4().hex}.parquet") if is_inexact else ""
    job = job_command("digest", shape=asdict(shape), out=out, inexact_cells=cells)
    return Digest(**json.loads(run(job).stdout), inexact_cells=cells)


def require_agreement(shape: Shape, ours: Digest, peer: str, theirs: Digest) -> None:
    if found := _difference(shape, ours, theirs, shape.inexact_columns(peer)):
        raise BenchError(f"joinflow and {peer} disagree: {found}")


def _difference(shape: Shape, ours: Digest, theirs: Digest, inexact: list[str]) -> str:
    if ours.columns != theirs.columns:
        return f"columns {ours.columns} against {theirs.columns}"
    if ours.rows == 0 or ours.rows != theirs.rows:
        return f"{ours.rows} rows against {theirs.rows}"
    numbers_differ = inexact == shape.rounded and ours.exact_hash != theirs.exact_hash
    if numbers_differ or ours.text_hash != theirs.text_hash:
        return "as many rows, but different cells"
    if not inexact:
        return ""
    files = [ours.inexact_cells, theirs.inexact_cells]
    return run(job_command("tolerance", files=files, columns=inexact)).stdout.strip()
