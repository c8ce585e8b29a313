"""Times joinflow beside its peers, checks that they agree, and prints Markdown.

Exits with 1 if a tool fails or the outputs differ. A missed target only shows in the table.
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from tempfile import TemporaryDirectory

from . import ageing, arrivals, bucket, corrections, growth, live, page, postgres, suite
from .batch import Batches
from .bench import Bench
from .catalog import ROOT, BenchError, Shape, load_datasets, load_shapes
from .environments import python_of
from .process import say
from .ram import USED_BYTES
from .report import figures_of, shape_tables
from .results import Result, Store
from .tools import peer_environment

KEPT = ROOT / "target/bench"


def parse_arguments() -> argparse.Namespace:
    def path(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    add = parser.add_argument
    add("shapes", nargs="*", metavar="SHAPE", help="names, or patterns like 'tpch*' (default: all)")
    add("--list", action="store_true", help="print the shapes and exit")
    add("--all", action="store_true", help="include the shapes that otherwise run only when named")
    add("--all-modes", action="store_true", help="try the peers in their `slower_modes` too")
    add("--generate", action="store_true", help="make the data, install the peers and exit")
    add("--page", action="store_true", help="keep the results, and rewrite the pages")
    add("--binary", type=path, help="a joinflow to time, in place of a release build")
    add("--data", type=path, default=KEPT / "data", help="where data is cached")
    add("--out", type=path, default=Path("/dev/shm"), help="a RAM disk for the output")
    add("--work", type=path, default=KEPT / "work", help="an ordinary disk for state")
    add("--results", type=path, default=KEPT / "results", help="where --page keeps results")
    add("--repeat", type=int, metavar="N", help="N rounds for every tool, however long they take")
    add("--only", choices=["joinflow"], help="skip the peers, and so the check of the output")
    add("--scale", type=float, default=1.0, metavar="F", help="multiply the row counts by F")
    arguments = parser.parse_args()
    if (arguments.repeat is not None and arguments.repeat < 1) or arguments.scale <= 0:
        parser.error("--repeat and --scale must be above zero")
    if arguments.page and (arguments.only or arguments.generate):
        parser.error("--page does not go with --only or --generate")
    return arguments


def choose(shapes: dict[str, Shape], patterns: list[str], with_opt_in: bool) -> list[Shape]:
    """With the shapes that they are set against."""
    usual = [name for name, shape in shapes.items() if with_opt_in or not shape.opt_in]
    names: set[str] = set()
    for pattern in patterns or ["*"]:
        matches = {pattern} if pattern in shapes else {it for it in usual if fnmatch(it, pattern)}
        if not matches:
            sys.exit(f"no shape is named {pattern}; see --list")
        names |= matches | {shapes[name].target.get("against", name) for name in matches}

    def turn(name: str) -> list[int]:
        """Just after the shape that it is set against, so that the machine has changed little."""
        base = shapes[name].target.get("against")
        return [*(turn(base) if base else []), list(shapes).index(name)]

    # The large go last, since they push the others' data out of the page cache.
    return [shapes[name] for name in sorted(names, key=lambda it: (shapes[it].scale, turn(it)))]


def build() -> Path:
    command = ["cargo", "build", "--release", "--locked", "--all-features", "--bins", "--examples"]
    if subprocess.run(command, cwd=ROOT).returncode != 0:
        sys.exit("joinflow did not build")
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release/joinflow"


def prepare(bench: Bench, shapes: list[Shape], with_peers: bool) -> None:
    for shape in shapes:
        # Measuring the shape meets the same failure, and reports it without stopping the others.
        with suppress(BenchError):
            fitted = bench.fitted_to(shape)
            fitted.inputs(shape)
            if shape.measure == "growth":
                growth.smaller(fitted).inputs(shape)
            for peer in shape.peers if with_peers else []:
                python_of(peer_environment(shape, peer))


def measure(bench: Bench, shape: Shape, batches: Batches) -> Result:
    if shape.measure == "batch":
        with bucket.serving(bench, shape) if shape.bucket else nullcontext(bench) as served:
            return batches.measure(served, shape)
    peers = shape.peers if batches.with_peers else []
    if shape.measure == "corrections":
        return corrections.measure(bench, shape, batches)
    if shape.measure == "growth":
        return growth.measure(bench, shape, batches)
    if shape.measure == "arrivals":
        return arrivals.measure(bench, shape, peers, batches.digests)
    if shape.measure.startswith("postgres"):
        return postgres.measure(bench, shape, batches.repeat)
    if shape.queries:
        return suite.measure(bench, shape, batches.with_peers, batches.repeat)
    if shape.measure in ageing.MEASURES:
        return ageing.MEASURES[shape.measure](bench, shape)
    return live.measure(bench, shape)


def measure_all(
    bench: Bench, shapes: list[Shape], with_peers: bool, repeat: int | None
) -> Iterator[Result]:
    bench.work.mkdir(parents=True, exist_ok=True)
    started, spent = time.perf_counter(), defaultdict[str, float](float)
    with (
        TemporaryDirectory(prefix="joinflow-bench-", dir=bench.out) as out,
        TemporaryDirectory(prefix="digests-", dir=bench.work) as digests,
    ):
        bench, batches = replace(bench, out=Path(out)), Batches(with_peers, repeat, Path(digests))
        for number, shape in enumerate(shapes, 1):
            progress = f"{number}/{len(shapes)}, {time.perf_counter() - started:.0f} s"
            say(f"[{progress}] {shape.name}: {shape.about}")
            shape_started = time.perf_counter()
            try:
                yield measure(bench.fitted_to(shape), shape, batches)
            except Exception as error:
                failure = f"{type(error).__name__}: {error}"
                say(f"{shape.name} failed: {failure}")
                yield Result(shape, failure=failure)
            spent[shape.table] += time.perf_counter() - shape_started
            bench.drop_state(shape)
            # Or the next shape's syncs would wait for what this one wrote and deleted.
            os.sync()
    say("seconds spent: " + ", ".join(f"{table} {it:.0f}" for table, it in spent.items()))


def main() -> None:
    arguments = parse_arguments()
    catalog = load_shapes()
    if arguments.all_modes:
        catalog = {name: replace(shape, slower_modes=[]) for name, shape in catalog.items()}
    every_shape, shapes = list(catalog.values()), choose(catalog, arguments.shapes, arguments.all)
    if arguments.list:
        for shape in shapes if arguments.shapes else every_shape:
            print(f"{shape.name:24} {shape.about}")
        return
    bench = Bench(
        binary=arguments.binary or (Path() if arguments.generate else build()),
        data=arguments.data,
        out=arguments.out,
        work=arguments.work,
        scale=arguments.scale,
        datasets=load_datasets(),
        ram_disk=arguments.out,
        used_bytes=round(USED_BYTES * min(1, arguments.scale)),
    )
    with_peers = arguments.only is None
    store = Store(arguments.results, bench) if arguments.page else None
    if store:
        page.require_parts(every_shape)
        shapes = [shape for shape in shapes if arguments.shapes or not store.is_current(shape)]
    prepare(bench, shapes, with_peers)
    if arguments.generate:
        return
    results = {}
    try:
        for result in measure_all(bench, shapes, with_peers, arguments.repeat):
            results[result.shape.name] = result
            if store:
                store.save(result)
    finally:
        if store:
            kept = {shape.name: it for shape in every_shape if (it := store.load(shape))}
            page.rewrite(every_shape, kept, bench.scale)
    print(shape_tables(shapes, {name: figures_of(it, results) for name, it in results.items()}))
    if failed := {name: result.failure for name, result in results.items() if result.failure}:
        for name, failure in failed.items():
            say(f"\n{name}: {failure}")
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    # As an exception, so that the children are ended and the RAM disk is emptied.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except BenchError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("interrupted")
