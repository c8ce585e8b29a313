"""Whole topologies, each beside the query that it should equal."""

from itertools import product

from compare import Case

RANKED = "SELECT *, row_number() OVER (PARTITION BY who ORDER BY {0}_id) AS turn FROM {0}"
LATEST = "FROM users QUALIFY row_number() OVER (PARTITION BY who ORDER BY users_id DESC) = 1"
# Of the rows with one key and time, the last in the input counts.
VERSIONS = (
    "FROM users QUALIFY row_number() OVER (PARTITION BY who, since ORDER BY users_id DESC) = 1"
)
SIDES = {
    "all": "orders o {} JOIN users u ON o.who = u.who",
    "latest": f"orders o {{}} JOIN ({LATEST}) u ON o.who = u.who",
    "once": f"({RANKED.format('orders')}) o {{}} JOIN ({RANKED.format('users')}) u"
    " ON o.who = u.who AND o.turn = u.turn",
    "asof": f"orders o ASOF {{}} JOIN ({VERSIONS}) u ON o.who = u.who AND placed >= since",
}
JOINED = '[join.j]\nleft = "orders"\nright = "users"\non = "who"\n'
BY_CITY = '[aggregate.result]\ninput = "j"\ngroup_by = ["city"]\n'


def joins() -> list[Case]:
    cases = []
    kinds = ["inner", "left", "semi", "anti", "right", "full"]
    for match, kind, strategy, condition in product(
        SIDES, kinds, ["shuffle", "broadcast"], ["", "amount > cap + 0"]
    ):
        if kind in ("right", "full") and match in ("latest", "asof"):
            continue
        if (match, strategy) == ("once", "broadcast"):
            continue
        # With these matches a condition has no counterpart in one SQL join.
        if condition and match in ("once", "asof"):
            continue
        columns = ["orders_id", "amount", *([] if kind in ("semi", "anti") else ["users_id"])]
        keys = [f'match = "{match}"', f'kind = "{kind}"', f'strategy = "{strategy}"']
        keys += [f'condition = "{condition}"'] if condition else []
        keys += ['left_time = "placed"', 'right_time = "since"'] if match == "asof" else []
        nodes = JOINED + "\n".join([*keys, f"select = {columns}"])
        sides = SIDES[match].format(kind) + (f" AND {condition}" if condition else "")
        sql = f"SELECT {', '.join(columns)} FROM {sides}"
        cases.append(Case(f"join: {', '.join(keys)}", nodes, sql, output="j"))
    return cases


def join_details() -> list[Case]:
    full = JOINED + 'kind = "full"'
    return [
        Case("default columns", full, "FROM orders FULL JOIN users USING (who)", "j", typed=False),
        Case("unmatched", JOINED, "FROM orders ANTI JOIN users USING (who)", "j.unmatched"),
        Case(
            "unmatched right",
            JOINED,
            "FROM users ANTI JOIN orders USING (who)",
            "j.unmatched_right",
        ),
        Case(
            "as of, with a tolerance",
            JOINED + 'match = "asof"\nleft_time = "placed"\nright_time = "since"\n'
            'tolerance = "5h"\nselect = ["orders_id", "users_id"]',
            f"SELECT orders_id, users_id FROM {SIDES['asof'].format('')}"
            " WHERE placed - since <= INTERVAL 5 HOUR",
            "j",
        ),
        Case(
            "composite and expression keys",
            """[join.result]
            left = "orders"
            right = "users"
            left_on = ["upper(sku)", "date_trunc('day', placed)"]
            right_on = ["upper(city)", "date_trunc('day', since)"]
            select = ["orders_id", "users.who"]""",
            """SELECT orders_id, users.who FROM orders JOIN users
            ON sku = city AND placed::DATE = since::DATE""",
        ),
        Case(
            "keys of different scales",
            """[join.result]
            left = "t"
            right = "products"
            left_on = "e"
            right_on = "products_id"
            select = ["t_id", "sku"]""",
            "SELECT t_id, sku FROM t JOIN products ON e = products_id",
        ),
    ]


def graphs() -> list[Case]:
    return [
        Case(
            "chain",
            JOINED
            + """[join.priced]
            left = "j"
            right = "products"
            on = "sku"
            kind = "left"
            [aggregate.result]
            input = "priced"
            group_by = ["city", "date_trunc('day', placed) AS day"]
            select = ["count(*) AS n", "sum(amount * price) AS total", "avg(cap) AS cap"]""",
            """SELECT city, date_trunc('day', placed), count(*), sum(amount::DECIMAL(38,4) * price),
            avg(cap) FROM orders JOIN users USING (who) LEFT JOIN products USING (sku)
            GROUP BY ALL""",
            typed=False,
        ),
        Case(
            "diamond through an aggregate",
            """[aggregate.totals]
            input = "orders"
            group_by = ["who"]
            select = ["sum(amount) AS total", "count(*) AS n"]
            [join.result]
            left = "orders"
            right = "totals"
            on = "who"
            match = "latest"
            condition = "amount * n > total"
            select = ["orders_id", "total - amount AS rest"]""",
            """SELECT orders_id, total - amount FROM orders JOIN
            (SELECT who, sum(amount) total, count(*) n FROM orders GROUP BY who) USING (who)
            WHERE amount * n > total""",
        ),
        Case(
            "self-join through maps",
            """[map.refunds]
            input = "orders"
            where = "amount < 0"
            select = ["orders_id AS refund", "who"]
            [join.result]
            left = "orders"
            right = "refunds"
            on = "who"
            condition = "orders_id < refund"
            select = ["orders_id", "refund"]""",
            """SELECT a.orders_id, b.orders_id FROM orders a JOIN orders b
            ON a.who = b.who AND b.amount < 0 AND a.orders_id < b.orders_id""",
        ),
        Case(
            "union",
            '[map.result]\ninput = ["orders", "products"]\nselect = ["sku", "amount", "price"]',
            "SELECT sku, amount, price FROM (FROM orders UNION ALL BY NAME FROM products)",
        ),
        Case(
            "distinct",
            '[distinct.result]\ninput = "orders"\non = "who"',
            f"SELECT * EXCLUDE turn FROM ({RANKED.format('orders')}) WHERE turn = 1 OR who IS NULL",
        ),
        Case(
            "having",
            JOINED + BY_CITY + 'select = ["sum(amount) AS total"]\n'
            "having = \"total > 0 AND count(DISTINCT who) > 3 AND city <> 'k1'\"",
            """SELECT city, sum(amount) total FROM orders JOIN users USING (who) GROUP BY city
            HAVING total > 0 AND count(DISTINCT who) > 3 AND city <> 'k1'""",
        ),
        Case(
            "aggregate of an aggregate",
            """[aggregate.j]
            input = "users"
            group_by = ["city", "who"]
            select = ["max(cap) AS most"]
            """
            + BY_CITY
            + 'select = ["count(*) AS n", "min(most) AS least"]',
            """SELECT city, count(*), min(most) FROM
            (SELECT city, who, max(cap) most FROM users GROUP BY ALL) GROUP BY city""",
        ),
        Case(
            "text that a map passes on stays untyped",
            """[map.result]
            input = "t"
            select = ["t_id", "coalesce(d, '0') AS paid"]""",
            "SELECT t_id, coalesce(d, 0) paid FROM t ORDER BY paid, t_id",
            typed=False,
            sorting='sort_by = ["paid"]',
        ),
        Case(
            "groups of every type",
            """[aggregate.result]
            input = "t"
            group_by = ["e", "b", "round(f, -5) AS r", "year(day) AS y"]
            select = ["count(*) AS n", "min(t_id) AS first"]""",
            """SELECT e, b, round(f, -5), year(day), count(*), min(t_id) FROM t GROUP BY ALL""",
        ),
    ]


def sorts() -> list[Case]:
    cases = []
    orders = [["d"], ["g DESC", "e"], ["b NULLS FIRST", "ts DESC"], ["length(s)", "f DESC"]]
    for keys, limit, typed in product(orders, [None, 17], [True, False]):
        sorting = f"sort_by = {keys}" + (f"\nlimit = {limit}" if limit else "")
        sql = f"FROM t ORDER BY {', '.join(keys)}, t_id LIMIT {limit or 'ALL'}"
        name = f"sort: {keys}, limit {limit}, typed {typed}"
        nodes = '[map.result]\ninput = "t"\nselect = ["*"]'
        cases.append(Case(name, nodes, sql, typed=typed, sorting=sorting))
    return cases


def suite() -> list[Case]:
    return joins() + join_details() + graphs() + sorts()
