"""Tests the installed package: python3 -m unittest discover python/tests"""

import json
import os
import re
import signal
import subprocess
import sys
import threading
import unittest
import warnings
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import joinflow
import polars as pl
import pyarrow as pa

COMMAND = str(Path(sys.executable).with_name("joinflow"))
SOURCE = 'source.orders = { path = "in", settle = "0s", types = { amount = "decimal" } }\n'
TO_FILE = SOURCE + 'sink.out = { input = "orders", path = "out.csv" }'
TO_CALLBACK = SOURCE + 'sink.out = { input = "orders", callback = "load" }'


def write(name: str, text: str) -> None:
    Path(name).parent.mkdir(exist_ok=True)
    Path(".incoming").write_text(text)
    os.rename(".incoming", name)


def command(*arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([COMMAND, *arguments], capture_output=True, text=True)


class InFolder(unittest.TestCase):
    def setUp(self) -> None:
        folder = self.enterContext(TemporaryDirectory())
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(folder)
        self.enterContext(warnings.catch_warnings(action="error", category=joinflow.DataWarning))
        write("in/1.csv", "id,city,amount\n1,Oslo,2.50\n2,Rome,1\n3,Oslo,\n")


class Sql(InFolder):
    def test_each_library_reads_the_result_with_its_types(self) -> None:
        query = """SELECT city, count(*) AS n, sum(amount)::DECIMAL(9, 2) AS total,
            avg(id::DOUBLE) AS mean, DATE '2026-01-31' AS day,
            TIMESTAMP '2026-01-31 10:00:00' AS moment, count(*) > 1 AS many
            FROM orders GROUP BY city ORDER BY city DESC"""
        result = joinflow.sql(query, tables={"orders": Path("in"), "unused": "nowhere"})
        times = date(2026, 1, 31), datetime(2026, 1, 31, 10, tzinfo=UTC)
        rows = [
            ("Rome", 1, Decimal(1), 2, *times, False),
            ("Oslo", 2, Decimal("2.5"), 2, *times, True),
        ]
        self.assertEqual(pl.DataFrame(result).rows(), rows)
        types = "string, int64, decimal128(9, 2), double, date32[day], timestamp[us, tz=UTC], bool"
        self.assertEqual(", ".join(map(str, pa.table(result).schema.types)), types)
        self.assertEqual(duckdb.execute("SELECT sum(n) FROM result").fetchall(), [(3,)])
        self.assertEqual((len(result), result.columns[:2], result.rejected), (2, ["city", "n"], 0))

    def test_an_empty_result_has_its_columns(self) -> None:
        table = pa.table(joinflow.sql("-- none\nSELECT id::BIGINT AS id FROM 'in' WHERE id > 9"))
        self.assertEqual((table.num_rows, table.schema), (0, pa.schema([("id", pa.int64())])))

    def test_a_large_result_keeps_its_order_and_leaves_no_file(self) -> None:
        write("n.csv", "n\n" + "".join(f"{n}\n" for n in range(400_000)))
        os.mkdir("tmp")
        script = """if True:
            import joinflow, os, pyarrow
            query = "SELECT n FROM 'n.csv' ORDER BY n DESC"
            result = joinflow.sql(query, types={"n": "integer"}, workers=2)
            assert os.listdir("tmp") == []
            assert pyarrow.table(result)["n"].to_pylist() == list(range(399_999, -1, -1))"""
        subprocess.run(
            [sys.executable, "-c", script], env=os.environ | {"TMPDIR": "tmp"}, check=True
        )

    def test_keywords_say_how_to_read(self) -> None:
        write("a.txt", "1;NA\n")
        write("b.txt", "2;x\n")
        result = joinflow.sql(
            "SELECT * FROM t ORDER BY id",
            {"t": ["a.txt", "b.txt"]},
            header=False,
            delimiter=";",
            columns=["id", "note"],
            nulls="NA",
            types={"t.id": "integer"},
            memory="256MiB",
        )
        self.assertEqual(pl.DataFrame(result).rows(), [(1, None), (2, "x")])
        mistakes: list[dict[str, Any]] = [{"colour": "red"}, {"workers": 0}, {"watch": True}]
        for keywords in mistakes:
            self.assertRaises(joinflow.UsageError, joinflow.sql, "FROM 'in'", **keywords)

    def test_an_error_has_the_commands_message(self) -> None:
        for query, kind in [
            ("SELECT town FROM 'in'", joinflow.UsageError),
            ("SELECT FROM WHERE", joinflow.UsageError),
            ("FROM orders", joinflow.UsageError),
            ("FROM 'missing.csv'", joinflow.Error),
        ]:
            with self.assertRaises(kind) as raised:
                joinflow.sql(query)
            printed = command("sql", query).stderr
            self.assertIn(
                printed.strip(), [f"{lead}{raised.exception}".strip() for lead in ("", "error: ")]
            )

    def test_rejected_rows_are_a_warning(self) -> None:
        write("in/2.csv", "id,city,amount\n4,Oslo,lots\n")
        with (
            self.assertWarnsRegex(joinflow.DataWarning, "(?s)1 row rejected.*2.csv, line 2"),
            self.assertLogs("joinflow", "WARNING"),
        ):
            result = joinflow.sql("SELECT amount + 1 FROM 'in'")
        self.assertEqual((len(result), result.rejected), (3, 1))


class Run(InFolder):
    def test_the_summary_is_the_commands(self) -> None:
        write("t.toml", TO_FILE)
        printed = json.loads(command("run", "t.toml", "--json").stdout)
        os.remove("out.csv")
        summary = joinflow.run("t.toml")
        self.assertEqual(list(summary), list(printed))
        self.assertEqual((summary["sinks"], summary["rejected"]), (printed["sinks"], 0))
        self.assertEqual(pl.read_csv("out.csv").height, 3)

    def test_a_callback_gets_typed_rows(self) -> None:
        times = "'1969-12-31'::DATE AS day", "'1969-12-31 23:59:59.5'::TIMESTAMP AS moment"
        select = ["id::BIGINT AS id", "amount", *times, "id = '1' AS first", "city"]
        typed = f'map.typed = {{ input = "orders", select = {json.dumps(select)} }}\n'
        write("t.toml", typed + TO_CALLBACK.replace('input = "orders"', 'input = "typed"'))
        commits: list[joinflow.Commit] = []
        joinflow.run("t.toml", callbacks={"load": commits.append})
        (commit,) = commits
        moment = datetime(1969, 12, 31, 23, 59, 59, 500_000, tzinfo=UTC)
        first = [1, Decimal("2.50"), date(1969, 12, 31), moment, True, "Oslo"]
        self.assertIn(dict(zip(commit.columns, first, strict=True)), commit.rows())
        self.assertEqual(pa.table(commit).to_pylist(), commit.rows())
        self.assertEqual((commit.id, len(commit)), (1, 3))

    def test_ctrl_c_stops_a_job_that_has_released_the_gil(self) -> None:
        rows = "".join(f"{n}\n" for n in range(200_000))
        write("n.csv", f"n\n{rows}")
        script = """if True:
            import joinflow, os, threading, time
            def announce():
                while len(os.listdir("/proc/self/task")) < 5:
                    time.sleep(0.01)
                print("running", flush=True)
            threading.Thread(target=announce).start()
            try:
                joinflow.sql("SELECT max(md5(a.n || b.n)) FROM 'n.csv' a, 'n.csv' b", workers=1)
            except KeyboardInterrupt:
                print("stopped")"""
        with subprocess.Popen(
            [sys.executable, "-c", script], stdout=subprocess.PIPE, text=True
        ) as child:
            self.addCleanup(child.kill)
            assert child.stdout
            self.assertEqual(child.stdout.readline(), "running\n")
            child.send_signal(signal.SIGINT)
            self.assertEqual(child.stdout.read(), "stopped\n")


class Watch(InFolder):
    def test_files_reach_the_callback_before_wait_for_returns(self) -> None:
        write("t.toml", TO_CALLBACK)
        ids: list[str] = []
        load = {"load": lambda commit: ids.extend(row["id"] for row in commit.rows())}
        with joinflow.watch("t.toml", callbacks=load) as watch:
            watch.wait_for("in/1.csv")
            write("in/2.csv", "id,city,amount\n4,Oslo,1\n")
            watch.wait_for(Path("in/2.csv"), timeout=60)
            self.assertEqual(sorted(ids), list("1234"))
            self.assertEqual(watch.status()["sources"]["orders"]["rows"], 4)
            self.assertRaises(TimeoutError, watch.wait_for, "in/3.csv", timeout=0)
            write("in/copy.csv", Path("in/2.csv").read_text())
            self.assertRaises(joinflow.HeldError, watch.wait_for, "in/copy.csv")
            with self.assertRaisesRegex(joinflow.Error, "is locked"):
                joinflow.watch("t.toml", callbacks=load)
        self.assertFalse(watch.status()["running"])

    def test_since_counts_only_a_version_that_was_read_since_then(self) -> None:
        write("t.toml", TO_FILE)
        start = datetime.now(UTC)
        with joinflow.watch("t.toml") as watch:
            watch.wait_for("in/1.csv", timeout=60, since=start)
            watch.wait_for("in/1.csv", timeout=60, since=timedelta(hours=2))
            watch.wait_for("in/1.csv", timeout=60, since="2h")
            with self.assertRaises(joinflow.WaitTimeout):
                watch.wait_for("in/1.csv", timeout=0, since=start + timedelta(days=1))
            with self.assertRaisesRegex(joinflow.UsageError, "a duration such as 2h"):
                watch.wait_for("in/1.csv", since="lately")
        self.assertRaises(joinflow.WaitTimeout, watch.wait_for, "in/1.csv", since="2999-01-01")

    def test_a_commit_comes_again_after_its_callback_has_raised(self) -> None:
        write("t.toml", TO_CALLBACK)
        with (
            joinflow.watch("t.toml", callbacks={"load": lambda _: 1 / 0}) as watch,
            self.assertRaisesRegex(joinflow.Error, "callback `load` failed") as raised,
        ):
            watch.wait_for("in/1.csv")
        self.assertIsInstance(raised.exception.__cause__, ZeroDivisionError)
        commits: list[joinflow.Commit] = []
        joinflow.watch("t.toml", callbacks={"load": commits.append}, once=True).join()
        self.assertEqual([len(commit) for commit in commits], [3])

    def test_a_callback_can_stop_its_watch_but_not_wait_for_it(self) -> None:
        write("t.toml", TO_CALLBACK)
        started = threading.Event()

        def load(_: joinflow.Commit) -> None:
            started.wait()
            self.assertRaises(joinflow.UsageError, watch.join)
            watch.stop()

        watch = joinflow.watch("t.toml", callbacks={"load": load})
        started.set()
        watch.join()
        self.assertEqual(watch.status()["sinks"]["out"]["rows"], 3)

    def test_ctrl_c_ends_a_wait_and_the_program(self) -> None:
        write("t.toml", TO_FILE)
        script = """if True:
            import joinflow
            watch = joinflow.watch("t.toml")
            print(flush=True)
            watch.wait_for("in/9.csv")"""
        pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", script], **pipes) as child:
            assert child.stdout
            child.stdout.readline()
            child.send_signal(signal.SIGINT)
            self.assertIn("KeyboardInterrupt", child.communicate()[1])


class Command(InFolder):
    def test_the_wheel_has_the_command(self) -> None:
        self.assertEqual(command("--version").stdout, f"joinflow {joinflow.__version__}\n")
        self.assertEqual(command("sql", "SELECT count(*) AS n FROM 'in'").stdout, "n\n3\n")
        self.assertEqual(command("run", "missing.toml").returncode, 2)

    def test_a_signal_stops_its_watch_cleanly(self) -> None:
        write("t.toml", TO_FILE)
        with subprocess.Popen([COMMAND, "watch", "t.toml", "--quiet"]) as child:
            self.assertEqual(command("wait", "t.toml", "in/1.csv").returncode, 0)
            child.send_signal(signal.SIGINT)
        self.assertEqual(child.returncode, 0)


class Manual(InFolder):
    def test_its_examples_run(self) -> None:
        for name in "orders.csv", "in/orders/monday.csv":
            os.makedirs("in/orders", exist_ok=True)
            write(name, "user_id,amount\n7,12.50\n")
        write("users.csv", "user_id,city\n7,Oslo\n")
        source = 'source.orders.path = "in/orders"\n'
        for name, sink in ("orders", "out"), ("shop", "revenue"):
            write(f"{name}.toml", f'{source}sink.{sink} = {{ input = "orders", path = "{name}" }}')
        docs, count = Path(__file__).parents[2] / "docs", 0
        for page in "python.md", "guide.md":
            blocks = re.findall(r"(?s)```python\n(.*?)```", (docs / page).read_text())
            blocks = [block for block in blocks if "airflow" not in block and "joinflow." in block]
            subprocess.run(
                [sys.executable, "-c", "".join(blocks)], check=True, stdout=subprocess.PIPE
            )
            count += len(blocks)
        self.assertGreaterEqual(count, 5)


def setUpModule() -> None:
    # A job in a shell's background starts with Ctrl-C ignored, and its children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
