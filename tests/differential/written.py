"""DuckDB reads each format that joinflow writes, and finds the rows that went in."""

import subprocess
from dataclasses import dataclass

import duckdb

from compare import Runner
from tables import SQL_TYPES, TABLES

TABLE = TABLES[0]
COLUMNS = {name: SQL_TYPES[ty] for name, ty in TABLE.types().items()}

# Text does not say what its types are. Parquet has to.
CSV = f"read_csv('PATH', header = true, quote = '\"', escape = '\"', types = {COLUMNS})"
JSON = f"read_json('PATH', columns = {COLUMNS})"
PARQUET = "read_parquet('PATH')"
PARQUET_TYPES = COLUMNS | {
    "d": "DECIMAL(38,18)",
    "e": "DECIMAL(38,18)",
    "ts": "TIMESTAMP WITH TIME ZONE",
}


@dataclass(frozen=True)
class Written:
    path: str
    reader: str
    keys: str = ""
    # The files within a folder.
    parts: str = ""

    @property
    def name(self) -> str:
        return f"written {self.path}"

    def check(self, runner: Runner) -> str | None:
        sink = f'[sink.out]\ninput = "{TABLE.name}"\npath = "written/{self.path}"\n{self.keys}'
        topology = runner.folder / "case.toml"
        topology.write_text(TABLE.source(typed=True) + sink, encoding="utf-8")
        command = [str(runner.binary), "run", str(topology), "--workers", str(runner.workers)]
        ran = subprocess.run(command, capture_output=True, text=True, timeout=120)
        if ran.returncode != 0:
            return f"joinflow exits {ran.returncode}: {ran.stderr.strip()}"
        path = runner.folder / "written" / self.path
        try:
            return self.difference(
                runner.database, self.reader.replace("PATH", f"{path}{self.parts}")
            )
        except duckdb.Error as error:
            return f"{type(error).__name__}: {error}"

    def difference(self, database: duckdb.DuckDBPyConnection, table: str) -> str | None:
        found = {row[0]: row[1] for row in database.execute(f"DESCRIBE FROM {table}").fetchall()}
        if found != (PARQUET_TYPES if self.reader == PARQUET else COLUMNS):
            return f"DuckDB finds the columns {found}"
        cells = ", ".join(f"{name}::{ty}" for name, ty in COLUMNS.items())
        ours, theirs = f"SELECT {cells} FROM {table}", f"FROM {TABLE.name}"
        differing = f"({ours} EXCEPT ALL {theirs}) UNION ALL ({theirs} EXCEPT ALL {ours})"
        rows = database.execute(f"FROM ({differing}) ORDER BY 1 LIMIT 2").fetchall()
        return f"these rows are on one side only: {rows}" if rows else None


def suite() -> list[Written]:
    """Workbooks are left out: DuckDB reads them only with an extension that it has to download."""
    text = {"csv": CSV, "tsv": CSV, "jsonl": JSON, "json": JSON}
    return [
        *(
            Written(f"a.{extension}{packing}", reader)
            for extension, reader in text.items()
            for packing in ["", ".gz", ".zst"]
        ),
        *(
            Written(f"{packing}.parquet", PARQUET, f'compression = "{packing}"')
            for packing in ["snappy", "zstd", "gzip", "none"]
        ),
        Written("semicolons.csv", CSV, 'delimiter = ";"'),
        Written("excel.csv", CSV, "excel = true"),
        Written("csv_parts", CSV, parts="/part-*.csv"),
        Written("by_g", PARQUET, 'format = "parquet"\npartition_by = "g"', "/*/part-*.parquet"),
    ]
