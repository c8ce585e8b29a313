"""Runs random queries over small files, once and live, and compares their rows with DuckDB's.

joinflow is given no types. The live check corrects the files between runs of `watch --once`, so
each step also resumes from the stored state, with another number of workers. A random last
row may look like a total, so `footer` is 0.
"""

import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random

import duckdb

from compare import difference, rows_of
from random_queries import TABLE_COLUMNS, TABLE_NAMES, Generator, cell

QUERIES_PER_WATCH = 6
CORRECTION_ROUNDS = 4


class Folders:
    """The tables as folders of CSV files, which DuckDB reads through views."""

    def __init__(self, root: Path, seed: int) -> None:
        self.root, self.random, self.rows = root, Random(seed), 0
        self.database = duckdb.connect(config={"threads": 1})
        columns = {"id": "TEXT"} | TABLE_COLUMNS
        for name in TABLE_NAMES:
            (root / name).mkdir(parents=True)
            # A file without rows gives the table its columns, even when the others have gone.
            self.write(root / name / "header.csv", [])
            for _ in range(self.random.choice([0, *[1, 2, 2, 3] * 5])):
                self.add(name)
            self.database.execute(
                f"CREATE VIEW {name} AS FROM read_csv('{root / name}/*.csv', header = true,"
                f" auto_detect = false, columns = {columns})"
            )

    def statement(self) -> tuple[str, bool]:
        """Draws a few times for one that gives rows."""
        for _ in range(3):
            sql, is_ordered = Generator(self.random.getrandbits(32)).statement()
            if self.database.execute(sql).fetchone():
                break
        return sql, is_ordered

    def line(self) -> str:
        """The id makes each file's content unique."""
        self.rows += 1
        kinds = TABLE_COLUMNS.values()
        cells = (cell(self.random, kind) if self.random.randrange(6) else "" for kind in kinds)
        return ",".join([f"r{self.rows}", *cells])

    def write(self, path: Path, lines: list[str]) -> None:
        unfinished = self.root / "unfinished"
        unfinished.write_text("\n".join([",".join(["id", *TABLE_COLUMNS]), *lines, ""]))
        unfinished.rename(path)

    def add(self, name: str) -> None:
        lines = [self.line() for _ in range(self.random.randint(2, 8))]
        self.write(self.root / name / f"part{self.rows:04}.csv", lines)

    def correct(self) -> None:
        """Adds, replaces or removes one file."""
        name = self.random.choice(TABLE_NAMES)
        files = sorted((self.root / name).glob("part*"))
        action = self.random.choice(["add", "replace", "replace", "remove"]) if files else "add"
        if action == "add":
            self.add(name)
        elif action == "remove":
            self.random.choice(files).unlink()
        else:
            path = self.random.choice(files)
            lines = [line for line in path.read_text().splitlines()[1:] if self.random.randrange(3)]
            lines.insert(self.random.randint(0, len(lines)), self.line())
            self.write(path, lines)


@dataclass
class QueryRunner:
    binary: Path
    folder: Path

    def once(self, seed: int) -> str | None:
        """Runs one query through `joinflow sql`."""
        folders = Folders(self.folder / f"once{seed}", seed)
        sql, is_ordered = folders.statement()
        tables = [f"--table={name}={name}" for name in TABLE_NAMES]
        problem = self.run(folders, ["sql", sql, *tables, "--footer=0", "-o", "out.jsonl"], seed)
        problem = problem or self.compare(folders, "out.jsonl", sql, is_ordered)
        return problem and f"{sql}\n    {problem}"

    def live(self, seed: int) -> str | None:
        """Keeps several queries current while their files change."""
        folders = Folders(self.folder / f"live{seed}", seed)
        queries = {f"q{it}": folders.statement() for it in range(QUERIES_PER_WATCH)}
        (folders.root / "t.toml").write_text("\n".join(self.topology(queries)))
        for step in range(CORRECTION_ROUNDS + 1):
            if problem := self.run(folders, ["watch", "t.toml", "--once"], seed + step):
                return f"step {step}: {problem}"
            for name, (sql, is_ordered) in queries.items():
                if problem := self.compare(folders, f"{name}.jsonl", sql, is_ordered):
                    return f"step {step}, {name}: {sql}\n    {problem}"
            for _ in range(folders.random.randint(1, 4)):
                folders.correct()
        return None

    @staticmethod
    def topology(queries: dict[str, tuple[str, bool]]) -> Iterator[str]:
        keys = 'corrections = true, on_delete = "withdraw", settle = "0s", footer = 0'
        for name in TABLE_NAMES:
            yield f'source.{name} = {{ path = "{name}", {keys} }}'
        for name, (sql, _) in queries.items():
            yield f"query.{name}.sql = {json.dumps(sql)}"
            yield f'sink.{name} = {{ input = "{name}", path = "{name}.jsonl" }}'

    def run(self, folders: Folders, arguments: list[str], seed: int) -> str | None:
        command = [str(self.binary), *arguments, "--workers", str(1 + seed % 3)]
        ran = subprocess.run(command, cwd=folders.root, capture_output=True, text=True, timeout=300)
        return f"joinflow exits {ran.returncode}: {ran.stderr.strip()}" if ran.returncode else None

    @staticmethod
    def compare(folders: Folders, output: str, sql: str, is_ordered: bool) -> str | None:
        return difference(folders.database, rows_of(folders.root / output), sql, is_ordered)
