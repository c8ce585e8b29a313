"""A Python environment for each file in `requirements/`, whose packages conflict or are large."""

import shutil
import subprocess
import sys
from pathlib import Path

from .catalog import BENCHES, ROOT, BenchError


def python_of(name: str) -> Path:
    """Installs the environment, unless it is there. No name means the harness's own."""
    if not name:
        return Path(sys.executable)
    wanted = BENCHES / "requirements" / f"{name}.txt"
    folder = (ROOT / "target/bench" / f"venv-{name}").resolve()
    python, installed = folder / "bin/python", folder / "requirements.txt"
    if not installed.exists() or installed.read_text() != wanted.read_text():
        install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-r", wanted]
        try:
            subprocess.run([sys.executable, "-m", "venv", str(folder)], check=True)
            subprocess.run([str(python), *map(str, install)], check=True, stdout=sys.stderr)
        except subprocess.CalledProcessError as error:
            raise BenchError(f"cannot install {wanted}") from error
        shutil.copy(wanted, installed)
    return python


def pinned_version(package: str, environment: str = "") -> str:
    name = f"requirements/{environment}.txt" if environment else "requirements.txt"
    lines = (BENCHES / name).read_text().splitlines()
    return next(line.partition("==")[2] for line in lines if line.startswith(f"{package}=="))
