"""Draws random SELECT statements whose rows SQL defines completely.

Wherever a row's place matters, as for LIMIT or `lag`, the order lists every column. Rows that still
tie are equal, so any choice among them gives the same result.
"""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random

# The tables all have these columns, whose kinds are their DuckDB types.
TABLE_NAMES = ["a", "b", "c"]
TABLE_COLUMNS = {"k": "INT", "n": "INT", "x": "DECIMAL(9,1)", "s": "TEXT", "t": "DATE"}
INT, DECIMAL, TEXT, DATE = KINDS = ["INT", "DECIMAL(9,1)", "TEXT", "DATE"]
COMPARISONS = ["=", "=", "<>", "<", "<=", ">", ">="]


def cell(random: Random, kind: str) -> str:
    """Few values, so that rows match and repeat. As text, they would sort differently."""
    choices = {
        INT: ["-1", "0", "1", "2", "2", "9", "10"],
        DECIMAL: ["-0.5", "1.0", "2.5", "9.5", "10.0"],
        TEXT: ["ann", "bo", "Cy", "a b"],
        DATE: ["2025-12-31", "2026-01-01", "2026-01-03", "2026-02-01"],
    }
    return random.choice(choices[kind])


@dataclass(frozen=True)
class Value:
    sql: str
    kind: str


@dataclass(frozen=True)
class Select:
    """Its columns are named `c0`, `c1` and so on."""

    sql: str
    kinds: list[str]


Scope = list[Value]


class Generator:
    def __init__(self, seed: int) -> None:
        self.random = Random(seed)
        self.names = 0
        self.named: dict[str, Select] = {}

    def statement(self) -> tuple[str, bool]:
        """Gives a statement, and whether the order of its rows counts."""
        for _ in range(self.random.choice([0, 0, 0, 1, 2])):
            self.named[self.name("w")] = self.select(1)
        ctes = ", ".join(f"{name} AS ({select.sql})" for name, select in self.named.items())
        body = self.select(2)
        is_ordered = self.chance(0.3)
        sql = self.limited(body).sql if is_ordered else body.sql
        return f"WITH {ctes} {sql}" if ctes else sql, is_ordered

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def name(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    def one_of(self, *makers: Callable[[], str]) -> str:
        return self.random.choice(makers)()

    def some(self, scope: Scope, least: int, most: int) -> Scope:
        return self.random.sample(scope, min(len(scope), self.random.randint(least, most)))

    def literal(self, kind: str) -> str:
        text = cell(self.random, kind)
        return {TEXT: f"'{text}'", DATE: f"DATE '{text}'"}.get(kind, f"({text})")

    def column(self, scope: Scope, kind: str) -> str:
        fitting = [value.sql for value in scope if value.kind == kind]
        return self.random.choice(fitting) if fitting else self.literal(kind)

    def value(self, scope: Scope, kind: str, depth: int = 1) -> str:
        if depth == 0 or self.chance(0.6):
            return self.column(scope, kind)

        def inner(of: str = kind) -> str:
            return self.value(scope, of, depth - 1) if self.chance(0.8) else self.literal(of)

        def arithmetic() -> str:
            return f"({inner()} {self.random.choice('+-*')} {inner(INT)})"

        own: dict[str, list[Callable[[], str]]] = {
            INT: [arithmetic, lambda: f"length({inner(TEXT)})", lambda: f"month({inner(DATE)})"],
            DECIMAL: [arithmetic, lambda: f"abs({inner()})"],
            TEXT: [lambda: f"({inner()} || ' ')", lambda: f"substr({inner()}, 3)"],
            DATE: [lambda: f"CAST({inner()} + INTERVAL 2 DAY AS DATE)"],
        }
        return self.one_of(
            lambda: f"coalesce({inner()}, {inner()})",
            lambda: f"nullif({inner()}, {self.literal(kind)})",
            lambda: f"greatest({inner()}, {inner()})",
            lambda: f"CASE WHEN {self.test(scope, 0)} THEN {inner()} ELSE {inner()} END",
            *own[kind],
        )

    def any_value(self, scope: Scope) -> Value:
        kind = self.random.choice(scope).kind
        return Value(self.value(scope, kind), kind)

    def test(self, scope: Scope, depth: int) -> str:
        """With a depth, it may have subqueries."""
        left = self.any_value(scope) if depth else self.random.choice(scope)
        kind, negation = left.kind, self.random.choice(["", "NOT "])
        comparison = self.random.choice(COMPARISONS)
        plain = [
            lambda: f"{left.sql} {comparison} {self.column(scope, kind)}",
            lambda: f"{left.sql} {comparison} {self.literal(kind)}",
            lambda: f"{left.sql} IS {negation}NULL",
            lambda: f"{left.sql} IS {negation}DISTINCT FROM {self.column(scope, kind)}",
            lambda: f"{left.sql} {negation}IN ({self.literal(kind)}, {self.literal(kind)})",
        ]
        nested = [
            lambda: f"({self.test(scope, depth)} AND {self.test(scope, 0)})",
            lambda: f"({self.test(scope, depth)} OR {self.test(scope, 0)})",
            lambda: f"NOT ({self.test(scope, depth)})",
            lambda: f"{left.sql} {negation}IN {self.subquery(scope, kind, depth)}",
            lambda: f"{negation}EXISTS {self.subquery(scope, kind, depth)}",
            lambda: f"{left.sql} {comparison} {self.scalar(scope, kind, depth)}",
        ]
        return self.one_of(*plain, *(nested if depth else []))

    def link(self, left: Scope, right: Scope) -> str:
        """A condition between two sides, which is most often an equality."""
        shared = [value for value in left if any(value.kind == it.kind for it in right)]
        if not shared:
            return self.test(left + right, 0)
        own = self.random.choice(shared)
        operator = self.random.choice(["="] * 6 + ["<", "<>", "IS NOT DISTINCT FROM"])
        link = f"({own.sql} {operator} {self.column(right, own.kind)})"
        if self.chance(0.3):
            link += f" {self.random.choice(['AND', 'AND', 'OR'])} ({self.test(left + right, 0)})"
        return f"({link})"

    def correlated(self, outer: Scope, depth: int) -> tuple[str, Scope]:
        source, scope = self.table(depth - 1)
        tests = [self.link(outer, scope)] if self.chance(0.7) else []
        tests += [self.test(scope, depth - 1)] if self.chance(0.3) else []
        return f"FROM {source}" + (f" WHERE {' AND '.join(tests)}" if tests else ""), scope

    def subquery(self, outer: Scope, kind: str, depth: int) -> str:
        source, scope = self.correlated(outer, depth)
        return f"(SELECT {self.value(scope, kind)} {source})"

    def scalar(self, outer: Scope, kind: str, depth: int) -> str:
        source, scope = self.correlated(outer, depth)
        return f"(SELECT {self.aggregate(scope, kind)} {source})"

    def aggregate(self, scope: Scope, kind: str) -> str:
        value, distinct = self.value(scope, kind), self.random.choice(["", "", "DISTINCT "])
        calls = [f"min({value})", f"max({value})"]
        if kind in (INT, DECIMAL):
            calls += [f"sum({distinct}{value})", f"quantile_disc({value}, 0.5)"]
        if kind == INT:
            calls += ["count(*)", f"count({distinct}{self.random.choice(scope).sql})"]
        only = f" FILTER (WHERE {self.test(scope, 0)})" if self.chance(0.15) else ""
        return self.random.choice(calls) + only

    def table(self, depth: int) -> tuple[str, Scope]:
        alias = self.name("r")
        if depth > 0 and self.chance(0.35):
            inner = self.select(depth - 1)
            inner = self.limited(inner) if self.chance(0.25) else inner
            source, kinds = f"({inner.sql}) {alias}", inner.kinds
        elif self.named and self.chance(0.4):
            name = self.random.choice(list(self.named))
            source, kinds = f"{name} {alias}", self.named[name].kinds
        elif self.chance(0.07):
            rows = f"({self.literal(INT)}, {self.literal(TEXT)}), ({self.literal(INT)}, NULL)"
            source, kinds = f"(VALUES {rows}) {alias}(c0, c1)", [INT, TEXT]
        else:
            scope = [Value(f"{alias}.{name}", kind) for name, kind in TABLE_COLUMNS.items()]
            return f"{self.random.choice(TABLE_NAMES)} {alias}", scope
        return source, [Value(f"{alias}.c{at}", kind) for at, kind in enumerate(kinds)]

    def source(self, depth: int) -> tuple[str, Scope]:
        """Gives FROM and WHERE."""
        sql, scope = self.table(depth)
        tests = []
        for _ in range(self.random.choice([0, 0, 1, 1, 2])):
            other, theirs = self.table(depth)
            kind = self.random.choice(
                ["", "", "LEFT", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI", ","]
            )
            if kind == ",":
                tests += [self.link(scope, theirs)] if self.chance(0.8) else []
                sql, scope = f"{sql}, {other}", scope + theirs
                # A later join could not name the tables before the comma.
                break
            sql += f" {kind} JOIN {other} ON {self.link(scope, theirs)}"
            scope = scope if kind in ("SEMI", "ANTI") else scope + theirs
        tests += [self.test(scope, depth)] if self.chance(0.55) else []
        return f"FROM {sql}" + (f" WHERE {' AND '.join(tests)}" if tests else ""), scope

    def order(self, keys: list[str]) -> str:
        ends = ["", "", " DESC", " NULLS FIRST", " DESC NULLS FIRST"]
        return "ORDER BY " + ", ".join(key + self.random.choice(ends) for key in keys)

    def total_order(self, scope: Scope) -> str:
        return self.order([value.sql for value in self.some(scope, len(scope), len(scope))])

    def limited(self, inner: Select) -> Select:
        columns = [Value(f"c{at}", kind) for at, kind in enumerate(inner.kinds)]
        limit = self.random.choice(["", " LIMIT 1", " LIMIT 4", " LIMIT 3 OFFSET 2", " OFFSET 1"])
        return Select(f"{inner.sql} {self.total_order(columns)}{limit}", inner.kinds)

    def select(self, depth: int) -> Select:
        forms = [self.plain, self.plain, self.grouped, self.grouped, self.windowed]
        return self.random.choice([*forms, self.windowed, self.compound, self.one_each])(depth)

    @staticmethod
    def listing(values: Scope, rest: str, start: str = "SELECT") -> Select:
        items = ", ".join(f"{value.sql} AS c{at}" for at, value in enumerate(values))
        return Select(f"{start} {items} {rest}", [value.kind for value in values])

    def plain(self, depth: int, kinds: list[str] | None = None) -> Select:
        source, scope = self.source(depth)
        values = []
        for kind in kinds or [value.kind for value in self.some(scope, 1, 3)]:
            is_subquery = depth > 0 and self.chance(0.15)
            sql = self.scalar(scope, kind, depth) if is_subquery else self.value(scope, kind)
            values.append(Value(sql, kind))
        return self.listing(values, source, "SELECT DISTINCT" if self.chance(0.25) else "SELECT")

    def one_each(self, depth: int) -> Select:
        source, scope = self.source(depth)
        values = self.some(scope, 2, 3)
        order = self.order([value.sql for value in values])
        inner = self.listing(values, f"{source} {order}", f"SELECT DISTINCT ON ({values[0].sql})")
        return Select(f"SELECT * FROM ({inner.sql}) {self.name('r')}", inner.kinds)

    def compound(self, depth: int) -> Select:
        first = self.plain(depth)
        operator = self.random.choice(["UNION", "INTERSECT", "EXCEPT"])
        operator += self.random.choice(["", " ALL"])
        return Select(f"{first.sql} {operator} {self.plain(depth, first.kinds).sql}", first.kinds)

    def grouped(self, depth: int) -> Select:
        source, scope = self.source(depth)
        keys = self.some(scope, 0, 2)
        kinds = [self.random.choice(KINDS + [INT] * 2) for _ in range(self.random.randint(1, 2))]
        values = keys + [Value(self.aggregate(scope, kind), kind) for kind in kinds]
        if keys:
            listed = ", ".join(key.sql for key in keys)
            sets = [f"ROLLUP ({listed})", f"GROUPING SETS (({keys[0].sql}), ({listed}), ())"]
            grouping = self.random.choice([listed, listed, "ALL", *sets])
            source += f" GROUP BY {grouping}"
            if grouping in sets and self.chance(0.5):
                values.append(Value(f"grouping({keys[-1].sql})", INT))
        if self.chance(0.25):
            bound = self.scalar(keys, INT, 1) if keys and depth and self.chance(0.3) else "1"
            source += f" HAVING {self.aggregate(scope, INT)} > {bound}"
        return self.listing(values, source)

    def windowed(self, depth: int) -> Select:
        source, scope = self.source(depth)
        calls = [self.by_place(scope), self.by_peers(scope)]
        calls = self.some(calls, 1, 2)
        if self.chance(0.3):
            comparison = self.random.choice(COMPARISONS)
            source += f" QUALIFY {calls[0].sql} {comparison} {self.literal(calls[0].kind)}"
        return self.listing(self.some(scope, 1, 2) + calls, source)

    def partition(self, scope: Scope) -> str:
        keys = ", ".join(value.sql for value in self.some(scope, 0, 2))
        return f"PARTITION BY {keys} " if keys else ""

    def frame(self, units: str, offsets: list[str]) -> str:
        before, after = ([f"{it} {way}" for it in offsets] for way in ("PRECEDING", "FOLLOWING"))
        ends = ["UNBOUNDED PRECEDING", *before[::-1], "CURRENT ROW", *after, "UNBOUNDED FOLLOWING"]
        start = self.random.randrange(len(ends) - 1)
        end = self.random.randrange(max(start, 1), len(ends))
        return f" {units} BETWEEN {ends[start]} AND {ends[end]}"

    def by_place(self, scope: Scope) -> Value:
        """A call whose result depends on each row's place."""
        value, window = self.any_value(scope), self.partition(scope) + self.total_order(scope)
        nulls = self.random.choice(["", "", " IGNORE NULLS"])
        framed = f"OVER ({window}{self.frame('ROWS', ['1', '3'])})"
        if self.chance(0.25):
            return Value(f"{self.random.choice(['row_number()', 'ntile(3)'])} OVER ({window})", INT)
        call = self.one_of(
            lambda: f"lag({value.sql}{nulls}) OVER ({window})",
            lambda: f"lead({value.sql}, 2, {self.literal(value.kind)}{nulls}) OVER ({window})",
            lambda: f"{self.random.choice(['first', 'last'])}_value({value.sql}{nulls}) {framed}",
            lambda: f"nth_value({value.sql}, 2{nulls}) {framed}",
            lambda: f"{self.aggregate(scope, value.kind)} {framed}",
        )
        return Value(call, value.kind)

    def by_peers(self, scope: Scope) -> Value:
        """A call that gives rows which tie the same result."""
        key, kind = self.random.choice(scope), self.random.choice([INT, *KINDS])
        partition = self.partition(scope)
        window = partition + self.order([key.sql])
        if self.chance(0.3):
            return Value(f"{self.random.choice(['rank', 'dense_rank'])}() OVER ({window})", INT)
        offsets = {DATE: ["INTERVAL 1 DAY", "INTERVAL 1 MONTH"], TEXT: []}.get(key.kind, ["1", "8"])
        frames = [self.frame("RANGE", offsets), self.frame("GROUPS", ["1"])]
        window = self.random.choice([partition, window, *(window + frame for frame in frames)])
        return Value(f"{self.aggregate(scope, kind)} OVER ({window})", kind)
