"""delta-rs and Polars read exactly what a Delta sink was given.

Usage: python3 -m unittest discover tests/differential/delta
Needs the packages in .ci/requirements.txt and a C compiler. JOINFLOW names the binary, by default
the debug build. The tests in a bucket run where JOINFLOW_TEST_S3 names an S3 server on loopback.
"""

import itertools
import shutil
import time
import unittest
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import duckdb
import polars as pl
from deltalake import write_deltalake
from lake import SERVER, Lake, Rows, in_order

ORDERS = """
source.orders = { path = "in/orders", settle = "0s", corrections = true, types = { n = "integer" } }
sink.lines = { input = "orders", path = "${OUT}/lines", format = "delta", partition_by = "shop" }
"""
TOTALS = """
aggregate.totals = { input = "orders", group_by = "shop", select = ["sum(n) AS n"] }
sink.totals = { input = "totals", path = "${OUT}/totals", format = "delta", types.n = "bigint" }
"""
EVENTS = """
source.events = { path = "in/events", settle = "0s", types = { n = "integer" } }
sink.events = { input = "events", path = "${OUT}/events", format = "delta", partition_by = "shop" }
"""
FEED = ORDERS + TOTALS + EVENTS
SHOP = "a b/%é"


class Feed:
    """Each round adds a file of orders, corrects the one before, and adds a file of events."""

    def __init__(self, lake: Lake, topology: str = FEED) -> None:
        self.lake, self.rounds, self.events = lake, 0, Rows()
        self.orders: dict[int, Rows] = {}
        lake.write("t.toml", topology)

    def send(self, name: str, rows: Rows) -> None:
        lines = "".join(f"{shop or ''},{n}\n" for shop, n in rows)
        self.lake.write(f"in/{name}.csv", f"shop,n\n{lines}")

    def deliver(self) -> None:
        at = self.rounds
        self.orders[at] = [(SHOP, at), (None, at)]
        self.send(f"orders/{at}", self.orders[at])
        if at > 0:
            self.orders[at - 1] = [(SHOP, at - 1), (SHOP, -1000 * at)]
            self.send(f"orders/{at - 1}", self.orders[at - 1])
        events: Rows = [(SHOP if at > 1 else None, at)]
        self.send(f"events/{at}", events)
        self.rounds, self.events = at + 1, self.events + events

    def commit(self, rounds: int) -> None:
        for _ in range(rounds):
            self.deliver()
            self.lake.once()

    def expected(self) -> dict[str, Rows]:
        lines, totals = list(itertools.chain(*self.orders.values())), Counter[str | None]()
        for shop, n in lines:
            totals[shop] += n
        tables = {"lines": lines, "totals": list(totals.items()), "events": self.events}
        topology = (self.lake.folder / "t.toml").read_text()
        return {name: in_order(it) for name, it in tables.items() if f"sink.{name}" in topology}

    def check(self, before: dict[str, Rows] | None = None) -> None:
        """A table may still have the rows that it had `before`, but nothing in between."""
        for name, rows in self.expected().items():
            found = self.lake.rows(name)
            assert found == rows or before and found == before[name], (name, found, rows)


def until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


class Anywhere(unittest.TestCase):
    in_bucket = False

    def setUp(self) -> None:
        self.lake = Lake(self.in_bucket)
        self.addCleanup(self.lake.scratch.cleanup)

    def test_each_round_of_a_corrected_feed_is_killed_one_step_later(self) -> None:
        feed = Feed(self.lake, ORDERS)
        feed.commit(1)
        for step in itertools.count():
            before = feed.expected()
            feed.deliver()
            has_died = self.lake.dies_at(step)
            feed.check(before)
            self.lake.dies_at(step * 7 % 23)
            self.lake.once()
            feed.check()
            if not has_died:
                break
        self.assertGreater(step, 15)
        self.assertEqual(self.lake.table("lines").version() + 1, feed.rounds)

    def test_a_rebuild_replaces_the_rows_in_one_version_through_any_kill(self) -> None:
        feed = Feed(self.lake, EVENTS)
        feed.commit(3)
        first, rows = self.lake.table("events").metadata().id, feed.expected()["events"]
        for step in itertools.count():
            version = self.lake.table("events").version()
            has_died = self.lake.dies_at(step, "--rebuild")
            self.assertEqual(self.lake.rows("events"), rows)
            self.lake.once()
            self.assertIn(self.lake.table("events").version() - version, (0, 1))
            if not has_died:
                break
        edited = FEED.replace('path = "in/events"', 'path = "in/events", where = "n > 0"')
        self.lake.write("t.toml", edited.replace(', partition_by = "shop"', ""))
        self.lake.once("--rebuild")
        feed.events.pop(0)
        feed.check()
        feed.commit(1)
        feed.check()
        self.assertEqual(self.lake.table("events").metadata().id, first)

    def test_a_thousand_commits_leave_few_files(self) -> None:
        topology = """
        source.rows = { path = "in", settle = "0s", types = { n = "integer" }, after = "delete" }
        map.last = { input = "rows", select = ["n % 300 AS key", "n"] }
        aggregate.most = { input = "last", group_by = "key", select = ["max(n) AS n"] }
        sink.rows = { input = "rows", path = "${OUT}/rows", format = "delta" }
        sink.most = { input = "most", path = "${OUT}/most", format = "delta", history = "0s" }
        """
        self.lake.write("t.toml", topology)
        (self.lake.folder / "in").mkdir()
        with self.lake.start("watch") as watch:
            try:
                for n in range(1000):
                    self.lake.write(f"in/{n}.csv", f"n\n{n}\n")
                    file = self.lake.folder / f"in/{n}.csv"
                    until(lambda: watch.poll() is not None or not file.exists())  # noqa: B023
            finally:
                watch.terminate()
            self.assertEqual(watch.communicate()[1], "")
        self.assertEqual(self.lake.rows("rows"), in_order((n,) for n in range(1000)))
        self.assertEqual(self.lake.rows("most"), in_order((n % 300, n) for n in range(700, 1000)))
        for name in "rows", "most":
            self.assertIn(self.lake.table(name).version(), (999, 1000))
            self.assertLess(len(self.lake.table(name).file_uris()), 30)
        self.assertLess(len(list(self.lake.table("most").history())), 30)
        self.assertIn(self.lake.query("rows", "SELECT * FROM t", version=500).num_rows, (500, 501))
        if not self.in_bucket:
            self.assertLess(len(list(Path(self.lake.path("most")).rglob("*"))), 100)

    def test_another_writers_versions_stay(self) -> None:
        feed = Feed(self.lake)
        feed.commit(3)
        theirs = pl.DataFrame({"shop": ["theirs"], "n": [7]})
        write_deltalake(self.lake.table("events"), theirs, mode="append")
        feed.events.append(("theirs", 7))
        for name in feed.expected():
            self.lake.table(name).optimize.compact()
            self.lake.table(name).create_checkpoint()
        feed.commit(12)
        feed.check()
        self.assertIn(
            ("theirs", 7),
            pl.DataFrame(self.lake.query("events", "SELECT shop, n FROM t", 3)).rows(),
        )

    def test_run_replaces_its_own_rows_and_no_others(self) -> None:
        feed = Feed(self.lake)
        for _ in range(2):
            feed.deliver()
            self.lake.joinflow("run")
            feed.check()
            self.lake.table("lines").delete("n < 0")
            self.lake.table("events").optimize.z_order(["n"])
        theirs = pl.DataFrame({"shop": ["theirs"], "n": [7]})
        write_deltalake(self.lake.table("events"), theirs, mode="append")
        self.lake.write("t.toml", EVENTS)
        for command in ["run"], ["watch", "--once"]:
            self.assertIn("rows that joinflow did not write", self.lake.joinflow(*command, exits=1))
        self.assertIn(("theirs", 7), self.lake.rows("events"))


@unittest.skipUnless(SERVER, "JOINFLOW_TEST_S3 is not set")
class InBucket(Anywhere):
    in_bucket = True


class OnDisk(unittest.TestCase):
    def setUp(self) -> None:
        self.lake = Lake(in_bucket=False)
        self.addCleanup(self.lake.scratch.cleanup)

    def test_a_commit_that_merges_and_checkpoints_is_killed_at_each_step(self) -> None:
        folder = self.lake.folder
        feed = Feed(self.lake, (ORDERS + EVENTS).replace('"delta"', '"delta", history = "0s"'))
        feed.commit(10)
        # A table's parts are merged in the sixteenth commit.
        for _ in range(5):
            self.lake.once()
        before, files = feed.expected(), len(self.lake.table("lines").file_uris())
        feed.deliver()
        for name in "out", "t.state":
            shutil.copytree(folder / name, folder / "saved" / name)
        for step in itertools.count():
            for name in "out", "t.state":
                shutil.rmtree(folder / name)
                shutil.copytree(folder / "saved" / name, folder / name)
            has_died = self.lake.dies_at(step)
            feed.check(before)
            self.lake.once()
            feed.check()
            if not has_died:
                break
        self.assertLess(len(self.lake.table("lines").file_uris()), files / 2)
        adds = [it["add"]["dataChange"] for it in self.lake.actions("events", 10) if "add" in it]
        self.assertEqual(adds, [False, True])
        self.assertFalse(Path(f"{self.lake.path('events')}/_delta_log/{0:020}.json").exists())

    def test_a_table_that_is_rewritten_under_a_watch_is_put_right(self) -> None:
        feed = Feed(self.lake, ORDERS)
        feed.commit(3)
        with self.lake.start("watch") as watch:
            try:
                for order in 3, 0:
                    feed.orders[order] = [(SHOP, 77 + order)]
                    feed.send(f"orders/{order}", feed.orders[order])
                    until(lambda: (SHOP, 77 + order) in self.latest())  # noqa: B023
                    self.lake.table("lines").optimize.compact()
            finally:
                watch.terminate()
            self.assertIn("another writer has changed", watch.communicate()[1])
        self.assertEqual(self.lake.rows("lines"), feed.expected()["lines"])

    def latest(self) -> Rows:
        return self.lake.scan("lines").collect().rows()

    def test_types_statistics_and_merges_keep_every_value(self) -> None:
        rows = """
        SELECT i::INTEGER AS id, i % 2 = 0 AS ok, (i % 100)::TINYINT AS tiny, i::USMALLINT AS short,
            (i / 8)::FLOAT AS single, if(i = 5, 'inf'::DOUBLE, i / 7) AS double,
            (-i * 1.25)::DECIMAL(12, 2) AS price, (i * 1e-7)::DECIMAL(18, 7) AS fine,
            (nullif(i, 4) + 123456789012345678.1)::DECIMAL(38, 10) AS wide,
            18446744073709551615::UBIGINT - i::UBIGINT AS huge,
            DATE '1969-12-01' + i::INTEGER AS day,
            TIMESTAMP '1969-12-31 23:59:59.9' + to_microseconds(i * 1001) AS local,
            TIMESTAMPTZ '2026-01-01 00:00:00Z' + to_microseconds(i * 999) AS instant,
            md5(i::VARCHAR)::UUID AS key, unhex(md5(i::VARCHAR)) AS blob, NULL::INTEGER AS nothing,
            repeat('é', i % 90) AS "a note", 1.50::DECIMAL(5, 2) AS p1, DATE '2026-02-03' AS p2,
            TIMESTAMPTZ '2026-01-01 01:02:03.5Z' AS p3, true AS p4, -3 AS p5
        FROM range($first, $first + 20) AS _(i)
        """
        sink = 'path = "${OUT}/t", format = "delta", partition_by = ["p1", "p2", "p3", "p4", "p5"]'
        source = 'source.s = { path = "in", settle = "0s" }'
        self.lake.write("t.toml", f"{source}\nsink.t = {{ input = 's', {sink} }}")
        (self.lake.folder / "in").mkdir()
        for first in range(0, 220, 20):
            duckdb.sql(rows, params={"first": first}).to_parquet(
                f"{self.lake.folder}/in/{first}.parquet"
            )
            self.lake.once()
        self.assertEqual(len(self.lake.table("t").file_uris()), 4)
        cast = "huge::DECIMAL(20) AS huge, key::VARCHAR AS key, short::INTEGER AS short"
        given = (
            duckdb.sql(f"SELECT * REPLACE ({cast}) FROM '{self.lake.folder}/in/*.parquet'")
            .pl()
            .sort("id")
        )
        given = given.with_columns(pl.col(pl.Datetime("us", "*")).dt.convert_time_zone("UTC"))
        self.assertEqual(self.lake.scan("t").collect_schema(), given.schema)
        self.assertEqual(self.lake.rows("t"), in_order(given.rows()))
        # A reader skips files by their statistics, so wrong ones would lose rows here.
        dataset = self.lake.table("t").to_pyarrow_dataset()
        for name, at in itertools.product(given.columns, [0, 5, 159, 160, 219]):
            value = pl.lit(given[name][at], given.schema[name])
            wanted = given.filter(pl.col(name) == value).height
            for frame in self.lake.scan("t"), pl.scan_pyarrow_dataset(dataset):
                self.assertEqual(frame.filter(pl.col(name) == value).collect().height, wanted, name)
        files = pl.DataFrame(self.lake.table("t").get_add_actions(flatten=True))
        for name in "id", "price", "fine", "day", "single":
            self.assertEqual(files[f"min.{name}"].min(), given[name].min())
            self.assertEqual(files[f"max.{name}"].max(), given[name].max())
        self.assertEqual(files["null_count.wide"].sum(), 1)

    def test_a_new_column_is_null_in_the_earlier_rows(self) -> None:
        feed = Feed(self.lake, EVENTS)
        feed.commit(8)
        wider = 'map.wider = { input = "events", select = ["*", "n + 1 AS next"] }'
        self.lake.write("t.toml", EVENTS.replace('input = "events"', 'input = "wider"') + wider)
        feed.commit(4)
        rows = [(shop, n, n + 1 if n >= 8 else None) for shop, n in feed.events]
        self.assertEqual(self.lake.rows("events"), in_order(rows))
