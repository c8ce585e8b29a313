"""Where things are kept, and how a shape's data, topology and command are made ready."""

import json
import os
import shutil
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from string import Template
from typing import Any

from .catalog import ROOT, Dataset, Shape
from .process import job_command, run, say
from .ram import use_and_free


@dataclass(frozen=True)
class Table:
    """What a peer is told of an input."""

    folder: str
    extension: str
    column_names: list[str]


@dataclass(frozen=True)
class Bench:
    binary: Path
    data: Path
    out: Path
    work: Path
    scale: float
    datasets: dict[str, Dataset]
    ram_disk: Path
    used_bytes: int
    # While the data is served from a bucket: its URL, and the variables that lead to it.
    bucket: str = ""
    env: dict[str, str] = field(default_factory=dict)

    def fitted_to(self, shape: Shape) -> "Bench":
        """With the shape's own size, and its own place for output."""
        scale = self.scale * shape.scale
        if shape.rows:
            scale = shape.rows / max(self.datasets[name].rows for name in shape.data.values())
        return replace(self, scale=scale, out=self.work / "out" if shape.on_disk else self.out)

    def level_start(self) -> None:
        """Comes just before each timed run."""
        use_and_free(self.ram_disk, self.used_bytes)

    def inputs(self, shape: Shape) -> dict[str, Path]:
        """The folder of each of the shape's tables, generated unless it is already there."""
        return {table: self._generated(self.datasets[name]) for table, name in shape.data.items()}

    def tables(self, shape: Shape) -> dict[str, Table]:
        return {
            table: Table(
                f"{self.bucket or self.scaled_data}/{folder.name}",
                self.datasets[folder.name].format,
                json.loads(folder.with_suffix(".columns").read_text()),
            )
            for table, folder in self.inputs(shape).items()
        }

    def fresh_command(self, shape: Shape, out: Path) -> list[str]:
        """Writes the topology into an emptied folder, so that no state is left beside it."""
        emptied(self.work / shape.name)
        return self.command(shape, out)

    def command(self, shape: Shape, out: Path) -> list[str]:
        topology = self.topology_of(shape)
        data = self.bucket or self.scaled_data
        values = {"DATA": data, "OUT": out, "ROOT": ROOT, "TOPOLOGY": topology}

        def filled(text: str) -> str:
            return Template(text).substitute(values | shape.data)

        topology.write_text(filled(shape.topology), encoding="utf-8")
        program = self.binary.parent / "examples" / shape.example if shape.example else self.binary
        command = [str(program), *map(filled, shape.command)]
        if shape.pipeline:
            command = ["bash", "-o", "pipefail", "-c", filled(shape.pipeline), "bash", *command]
        if shape.cores:
            cores = sorted(os.sched_getaffinity(0))[: shape.cores]
            command = ["taskset", "--cpu-list", ",".join(map(str, cores)), *command]
        return command

    def topology_of(self, shape: Shape) -> Path:
        return self.work / shape.name / "topology.toml"

    def status(self, shape: Shape) -> Any:  # noqa: ANN401
        asked = run([str(self.binary), "status", str(self.topology_of(shape)), "--json"])
        return json.loads(asked.stdout)

    def drop_state(self, shape: Shape) -> None:
        """It may take gigabytes. The topology stays, for a profiler."""
        shutil.rmtree(self.topology_of(shape).with_suffix(".state"), ignore_errors=True)

    @property
    def scaled_data(self) -> Path:
        return self.data / f"scale-{self.scale:g}"

    def _generated(self, dataset: Dataset) -> Path:
        folder = self.scaled_data / dataset.name
        stamp = folder.with_suffix(".done")
        if not (folder.is_dir() and stamp.exists() and stamp.read_text() == repr(dataset)):
            say(f"generating {folder}")
            stamp.unlink(missing_ok=True)
            job = ("nycflights", "nycflights") if dataset.nycflights else ("generate", "")
            emptied(folder)
            made = run(job_command(*job, dataset=asdict(dataset), scale=self.scale, folder=folder))
            folder.with_suffix(".columns").write_text(made.stdout)
            # Otherwise the disk would still be writing it during the first measurement.
            for file in folder.iterdir():
                sync(file)
            stamp.write_text(repr(dataset))
        return folder


def emptied(folder: Path) -> Path:
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    return folder


def sync(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def visible_files(folder: Path) -> list[Path]:
    """Includes those of partitions."""
    entries = [path for path in sorted(folder.iterdir()) if path.name[0] not in "._"]
    return [file for it in entries for file in (visible_files(it) if it.is_dir() else [it])]


def read_into_cache(folder: Path) -> None:
    """Spares whichever tool goes first from being the one that waits for the disk."""
    for path in folder.iterdir():
        with path.open("rb") as file:
            while file.read(1 << 20):
                pass
