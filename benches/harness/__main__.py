"""Times joinflow beside DuckDB and Polars, checks that they agree, and prints Markdown.

Exits with 1 if a tool fails or the outputs differ. A missed target only shows in the table.
"""

import argparse
import os
import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path

from . import ageing, batch, live
from .bench import Bench
from .catalog import ROOT, BenchError, Shape, load_datasets, load_shapes
from .process import say
from .report import Result, render


def parse_arguments() -> argparse.Namespace:
    def path(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__)
    add = parser.add_argument
    add("shapes", nargs="*", metavar="SHAPE", help="names, or patterns like 'tpch*' (default: all)")
    add("--list", action="store_true", help="print the shapes and exit")
    add("--generate", action="store_true", help="make the data and exit")
    add("--binary", type=path, help="a joinflow to time, in place of a release build")
    add("--data", type=path, default=ROOT / "target/bench/data", help="where data is cached")
    add("--out", type=path, default=Path("/dev/shm"), help="a RAM disk for the output")
    add("--work", type=path, default=ROOT / "target/bench/work", help="an ordinary disk for state")
    add("--repeat", type=int, default=3, metavar="N", help="keep the best of N runs (default: 3)")
    add("--only", choices=["joinflow"], help="skip the peers, and so the check of the output")
    add("--scale", type=float, default=1.0, metavar="F", help="multiply the row counts by F")
    arguments = parser.parse_args()
    if arguments.repeat < 1 or arguments.scale <= 0:
        parser.error("--repeat and --scale must be above zero")
    return arguments


def choose(patterns: list[str]) -> list[Shape]:
    shapes = load_shapes()
    names: set[str] = set()
    for pattern in patterns or ["*"]:
        matches = {name for name in shapes if fnmatch(name, pattern)}
        if not matches:
            sys.exit(f"no shape is named {pattern}; see --list")
        names |= matches | {shapes[name].target.get("against", name) for name in matches}
    return [shape for name, shape in shapes.items() if name in names]


def build() -> Path:
    command = ["cargo", "build", "--release", "--locked", "--bins", "--examples"]
    if subprocess.run(command, cwd=ROOT).returncode != 0:
        sys.exit("joinflow did not build")
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release/joinflow"


def measure_all(bench: Bench, shapes: list[Shape], with_peers: bool, repeat: int) -> list[Result]:
    results = []
    for shape in shapes:
        say(f"{shape.name}: {shape.about}")
        try:
            if shape.measure == "batch":
                peers = shape.peers if with_peers else []
                results.append(batch.measure(bench, shape, peers, repeat))
            elif shape.measure in ageing.MEASURES:
                results.append(ageing.MEASURES[shape.measure](bench, shape))
            else:
                results.append(live.measure(bench, shape))
        except (BenchError, OSError) as error:
            say(f"{shape.name} failed: {error}")
    batch.add_relative_times(results)
    return results


def main() -> None:
    arguments = parse_arguments()
    shapes = choose(arguments.shapes)
    if arguments.list:
        print("\n".join(f"{shape.name:22} {shape.about}" for shape in shapes))
        return
    bench = Bench(
        binary=arguments.binary or (Path() if arguments.generate else build()),
        data=arguments.data,
        out=arguments.out / "joinflow-bench",
        work=arguments.work,
        scale=arguments.scale,
        datasets=load_datasets(),
    )
    for shape in shapes:
        bench.inputs(shape)
    if arguments.generate:
        return
    results = measure_all(bench, shapes, arguments.only is None, arguments.repeat)
    print(render(results))
    measured = [result.shape for result in results]
    if failed := [shape.name for shape in shapes if shape not in measured]:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
