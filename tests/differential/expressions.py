"""Turns the lines of expressions.sql and aggregates.sql into cases."""

import json
from collections.abc import Iterator
from pathlib import Path

from compare import Case


def entries(file: str, typed: bool) -> Iterator[tuple[str, str]]:
    """What joinflow is given, and what DuckDB is."""
    for line in Path(__file__).with_name(file).read_text(encoding="utf-8").splitlines():
        if line and not line.startswith("--") and (typed or not line.startswith("typed: ")):
            ours, _, theirs = line.removeprefix("typed: ").partition(" => ")
            yield ours, theirs or ours


def suite(typed: bool) -> list[Case]:
    mode = "typed" if typed else "untyped"
    cases = []
    for ours, theirs in entries("expressions.sql", typed):
        select = json.dumps(["t_id", f"{ours} AS v"], ensure_ascii=False)
        nodes = f'[map.result]\ninput = "t"\nselect = {select}'
        sql = f"SELECT t_id, {theirs} FROM t"
        cases.append(Case(f"{mode}: {ours}", nodes, sql, typed=typed, may_reject=True))
    for ours, theirs in entries("aggregates.sql", typed):
        for groups in ([], ["g", "w"]):
            select = json.dumps([f"{ours} AS v"], ensure_ascii=False)
            nodes = f'[aggregate.result]\ninput = "t"\ngroup_by = {groups}\nselect = {select}'
            sql = f"SELECT {', '.join([*groups, theirs])} FROM t GROUP BY ({', '.join(groups)})"
            cases.append(Case(f"{mode}: {ours} by {groups}", nodes, sql, typed=typed))
    return cases
