"""Seeded tables, written as CSV files and loaded into DuckDB."""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from random import Random

import duckdb

SQL_TYPES = {
    "text": "VARCHAR",
    "integer": "BIGINT",
    "decimal": "DECIMAL(18,4)",
    "float": "DOUBLE",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
}

Maker = Callable[[Random], object]


@dataclass(frozen=True)
class Table:
    """Besides its columns it has `<name>_id`, which numbers its rows in the order of the input."""

    name: str
    rows: int
    columns: dict[str, tuple[str, Maker]]

    def types(self) -> dict[str, str]:
        return {f"{self.name}_id": "integer"} | {name: ty for name, (ty, _) in self.columns.items()}

    def source(self, typed: bool) -> str:
        types = ", ".join(f'{name} = "{ty}"' for name, ty in self.types().items() if typed)
        return f'[source.{self.name}]\npath = "in/{self.name}"\ntypes = {{ {types} }}\n'


def phrase(random: Random) -> str:
    parts = ["a", "b", "ab", "B", "é", "É", "小米", "😀", " ", ",", "%", "_", "12", '"', "\\", "."]
    return "".join(random.choices(parts, k=random.randint(1, 9)))


def instant(random: Random) -> datetime:
    """Often at the end of a month or a year, and sometimes before 1970."""
    month = datetime(random.choice([1968, 2000, 2024, 2025, 2026]), random.randint(1, 12), 1)
    days = random.choice([-2, -1, 0, random.randint(0, 27)])
    micros = random.choice([0, 500_000, random.randrange(10**6)])
    return month + timedelta(days, random.choice([0, random.randrange(86_400)]), micros)


def money(random: Random) -> str:
    return f"{random.randint(-20_000, 90_000) / 100:.2f}"


def key(most: int) -> tuple[str, Maker]:
    return "text", lambda random: f"k{random.randrange(most)}"


def hour(random: Random) -> datetime:
    return datetime(2026, 1, 1) + timedelta(hours=random.randrange(60))


TABLES = [
    Table(
        "t",
        400,
        {
            "i": ("integer", lambda random: random.randint(-(10**6), 10**6)),
            "n": ("integer", lambda random: random.randint(-6, 8)),
            "d": ("decimal", money),
            "e": ("decimal", lambda r: f"{r.randint(-40, 40) / 8:.{r.randint(0, 4)}f}"),
            "f": ("float", lambda random: random.gauss(0, 1) * 10 ** random.randint(-3, 6)),
            "b": ("boolean", lambda random: random.choice(["true", "false"])),
            "s": ("text", phrase),
            "w": ("text", lambda random: random.choice(["a", "ab", "B", "é", ",", "%b_", "_%"])),
            "g": key(12),
            "day": ("date", lambda random: instant(random).date()),
            "ts": ("timestamp", instant),
        },
    ),
    Table(
        "orders",
        900,
        {
            "who": key(70),
            "sku": key(14),
            "amount": ("decimal", money),
            "placed": ("timestamp", hour),
        },
    ),
    Table(
        "users",
        160,
        {"who": key(90), "city": key(6), "cap": ("decimal", money), "since": ("timestamp", hour)},
    ),
    Table("products", 12, {"sku": key(12), "price": ("decimal", money)}),
]


def create(folder: Path, seed: int) -> duckdb.DuckDBPyConnection:
    """Writes each table to three files, with one cell in twelve null."""
    random = Random(seed)
    database = duckdb.connect()
    database.execute("SET TimeZone = 'UTC'")
    for table in TABLES:
        makers = [make for _, make in table.columns.values()]
        rows = [
            [number, *(make(random) if random.randrange(12) else None for make in makers)]
            for number in range(table.rows)
        ]
        place = folder / "in" / table.name
        place.mkdir(parents=True)
        cuts = [0, *sorted(random.sample(range(table.rows), 2)), table.rows]
        for part in range(3):
            with (place / f"{part}.csv").open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows(
                    [list(table.types()), *rows[cuts[part] : cuts[part + 1]]]
                )
        columns = {name: SQL_TYPES[ty] for name, ty in table.types().items()}
        database.execute(
            f"CREATE TABLE {table.name} AS FROM read_csv('{place}/*.csv', header = true,"
            f" auto_detect = false, columns = {columns})"
        )
    return database
