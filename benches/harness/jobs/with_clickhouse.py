"""Runs a shape in ClickHouse, embedded as `chdb`. It reads and writes only CSV here."""

from chdb import session

from .peer import CORES, Job, Query, Table, time_query

TYPES = {"text": "String", "integer": "Int32", "decimal": "Decimal(15, 2)", "float": "Float64"}


def scan(table: Table) -> str:
    columns = ", ".join(f"{name} {TYPES[kind]}" for name, kind in table.columns.items())
    return f"file('{table.glob}', CSVWithNames, '{columns}')"


def prepare(job: Job) -> Query:
    db = session.Session(str(job.scratch))
    db.query(f"SET max_threads = {CORES}, output_format_decimal_trailing_zeros = 1")
    db.query(f"SET join_algorithm = '{job.mode}'")
    for name, table in job.tables.items():
        db.query(f"CREATE VIEW {name} AS SELECT * FROM {scan(table)}")
    # Its CSV puts all text in quotes, so this form gives the bytes that the others write.
    db.query("SET format_custom_escaping_rule = 'Raw', format_custom_field_delimiter = ','")
    destination = f"file('{job.out}/result.csv', CustomSeparatedWithNames)"
    return lambda: db.query(f"INSERT INTO FUNCTION {destination} {job.shape.clickhouse}")


if __name__ == "__main__":
    time_query("clickhouse", prepare)
