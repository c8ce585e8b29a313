"""Where things are kept, and how a shape's data, topology and command are made ready."""

import os
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from string import Template

from .catalog import ROOT, Dataset, Shape
from .process import run_job, say


@dataclass(frozen=True)
class Bench:
    binary: Path
    data: Path
    out: Path
    work: Path
    scale: float
    datasets: dict[str, Dataset]

    def inputs(self, shape: Shape) -> dict[str, Path]:
        """The folder of each of the shape's tables, generated unless it is already there."""
        return {table: self._generated(self.datasets[name]) for table, name in shape.data.items()}

    def fresh_command(self, shape: Shape, out: Path) -> list[str]:
        """Writes the topology into an emptied folder, so that no state is left beside it."""
        emptied(self.work / shape.name)
        return self.command(shape, out)

    def command(self, shape: Shape, out: Path) -> list[str]:
        topology = self.work / shape.name / "topology.toml"
        values = {"DATA": self.scaled_data, "OUT": out, "ROOT": ROOT, "TOPOLOGY": topology}

        def filled(text: str) -> str:
            return Template(text).substitute(values | shape.data)

        topology.write_text(filled(shape.topology), encoding="utf-8")
        program = self.binary.parent / "examples" / shape.example if shape.example else self.binary
        return [str(program), *map(filled, shape.command)]

    @property
    def scaled_data(self) -> Path:
        return self.data / f"scale-{self.scale:g}"

    def _generated(self, dataset: Dataset) -> Path:
        folder = self.scaled_data / dataset.name
        stamp = folder.with_suffix(".done")
        if not (folder.is_dir() and stamp.exists() and stamp.read_text() == repr(dataset)):
            say(f"generating {folder}")
            stamp.unlink(missing_ok=True)
            run_job("generate", dataset=asdict(dataset), scale=self.scale, folder=emptied(folder))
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


def read_into_cache(folder: Path) -> None:
    """Spares whichever tool goes first from being the one that waits for the disk."""
    for path in folder.iterdir():
        with path.open("rb") as file:
            while file.read(1 << 20):
                pass
