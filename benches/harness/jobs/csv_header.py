"""The column names of a data set that another program wrote."""

from pathlib import Path


def header_of(folder: Path) -> list[str]:
    with min(folder.iterdir()).open() as file:
        return file.readline().strip().split(",")
