//! The `sql` command and `[query]` in `run`. `tests/differential` compares their rows with DuckDB's.

use std::io::Write;
use std::process::Stdio;

use crate::support::{Outcome, Project, rows, table};

pub const ORDERS: &str = "order_id,user_id,amount\n1,7,12.50\n2,8,30.00\n3,915,4.25\n4,7,7.50\n";
pub const USERS: &str = "user_id,name,city\n7,Ada,Oslo\n8,Bo,Rome\n";

pub fn shop() -> Project {
    let project = Project::new();
    project.write("in/orders/monday.csv", ORDERS).write("users.csv", USERS);
    project
}

fn sql(project: &Project, query: &str, flags: &[&str]) -> Outcome {
    let tables = ["--table", "orders=in/orders", "--table", "users=users.csv"];
    project.joinflow(&[&["sql", query, "-q"], &tables[..], flags].concat())
}

/// Gives the text that a message underlines.
fn underlined(message: &str) -> String {
    let lines: Vec<&str> = message.lines().collect();
    let at =
        lines.iter().position(|line| line.ends_with('^')).unwrap_or_else(|| panic!("{message}"));
    let marked = lines[at - 1].chars().zip(lines[at].chars()).filter(|(_, mark)| *mark == '^');
    marked.map(|(letter, _)| letter).collect()
}

#[test]
fn a_table_is_a_quoted_path_and_the_result_is_csv() {
    let query =
        "SELECT city, sum(amount), count(*) FROM 'in/orders' JOIN 'users.csv' USING (user_id)
        WHERE users.name <> '' GROUP BY ALL ORDER BY 2 DESC;";
    let done = shop().joinflow(&["sql", query]).exits(0).says(&["source orders: 4 rows read"]);
    assert_eq!(done.stdout, "city,sum(amount),count_star()\nRome,30.00,1\nOslo,20.00,2\n");
    assert!(!done.stderr.contains("hint"), "{}", done.stderr);
}

#[test]
fn a_query_may_come_from_a_file_and_an_unused_table_is_not_read() {
    let project = shop();
    project.write("q.sql", "\u{feff}-- The largest.\r\nSELECT order_id FROM Orders\r\nORDER BY amount DESC LIMIT 2\r\n");
    let flags = ["sql", "-f", "q.sql", "--table", "orders=in/orders", "--table", "gone=gone.csv"];
    project.joinflow(&[&flags[..], &["-o", "out/top.jsonl"]].concat()).exits(0);
    assert_eq!(project.read("out/top.jsonl"), "{\"order_id\":\"2\"}\n{\"order_id\":\"1\"}\n");
}

#[test]
fn a_query_may_start_with_a_comment() {
    let done = sql(&shop(), "-- All of them.\nSELECT count(*) AS n FROM users", &[]).exits(0);
    assert_eq!(done.stdout, "n\n2\n");
}

#[test]
fn standard_input_is_a_table() {
    let project = shop();
    let query = "SELECT name, amount FROM '-' JOIN 'users.csv' USING (user_id) ORDER BY amount";
    let mut command = project.command(&["sql", query, "-q"]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(ORDERS.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        "name,amount\nAda,7.50\nAda,12.50\nBo,30.00\n"
    );
}

#[test]
fn reading_flags_apply_to_all_tables_or_to_one() {
    let project = shop();
    project.write("in/orders/monday.csv", "order_id,user_id,amount\n1,007,NA\n2,8,3\n");
    let query = "SELECT name, amount FROM orders JOIN users USING (user_id) ORDER BY name";
    let done = sql(&project, query, &["--nulls", "NA", "--types", "orders.user_id=integer"]);
    assert_eq!(done.exits(0).stdout, "name,amount\nAda,\nBo,3\n");
}

#[test]
fn names_of_any_spelling_survive() {
    let project = Project::new();
    project
        .write("it's.csv", "unit price,\"a\"\"b\",select,2024,a + b,a,b,left\n2,q,s,y,no,1,2,l\n");
    let query = r#"SELECT "unit price" * 2 AS "x.y", "a""b", t."select", 2024 AS year, "2024", t.a + t.b, t."left", _line
        FROM 'it''s.csv' t JOIN (SELECT a FROM 'it''s.csv') u USING (a)"#;
    let done = project.joinflow(&["sql", query, "-q"]).exits(0);
    assert_eq!(
        done.stdout,
        "x.y,\"a\"\"b\",select,year,2024,(a + b),left,_line\n4,q,s,2024,y,3,l,2\n"
    );
}

#[test]
fn json_has_paths_arrays_and_fields_that_records_lack() {
    let project = Project::new();
    let lines = r#"{"id":1,"user":{"name":"Ada"},"items":[{"sku":"a","n":2},{"sku":"b","n":1}]}
{"id":2,"user":{"name":"Bo"},"items":[{"sku":"a","n":5}]}
"#;
    project.write("orders.jsonl", lines);
    let run = |query| rows(&project.joinflow(&["sql", query, "-q"]).exits(0).stdout);
    let query = "SELECT item.sku, sum(item.n) FROM 'orders.jsonl' o, unnest(o.items) AS u(item) GROUP BY ALL";
    assert_eq!(run(query), ["a,7", "b,1"]);
    let query = "SELECT o.user.name, coupon, unnest(items) AS item, item.sku FROM 'orders.jsonl' o WHERE id = 2";
    assert_eq!(run(query), [r#"Bo,,"{""sku"":""a"",""n"":5}",a"#]);
}

#[test]
fn a_column_that_only_a_late_file_has_is_found() {
    let project = Project::new();
    (0..40).for_each(|file| {
        _ = project.write(&format!("in/{file:02}.jsonl"), format!("{{\"id\":{file}}}\n"))
    });
    project.write("in/99.jsonl", "{\"id\":99,\"late\":1}\n");
    let done = project.joinflow(&["sql", "FROM 'in' WHERE id = 99", "-q"]).exits(0);
    assert_eq!(done.stdout, "id,late\n99,1\n");
}

#[test]
fn a_mistake_exits_2_and_is_underlined() {
    let project = shop();
    for (query, place, phrase) in [
        ("SELECT amout FROM orders", "amout", "did you mean `amount`?"),
        ("SELECT 'é',\n  o.amount\nFROM orders", "o", "there is no table `o`"),
        ("SELECT 1 FROM order_s", "order_s", "did you mean `orders`?"),
        ("SELECT user_id FROM orders, users", "user_id", "`orders.user_id` or `users.user_id`"),
        ("SELECT name FROM users WHERE city = \"Oslo\"", "\"Oslo\"", "'single quotes'"),
        ("SELECT name, count(*) FROM users GROUP BY city", "name", "neither in GROUP BY"),
        ("SELECT 1 FROM orders WHERE sum(amount) > 1", "sum(amount", "use HAVING"),
        ("SELECT 1 FROM orders WHERE rank() OVER () = 1", "rank", "use QUALIFY"),
        ("SELECT 1 + lowr(name) FROM users", "lowr(name", "did you mean `lower`?"),
        ("SELECT name FROM users ORDER BY 2", "2", "from 1 to 1"),
        ("SELECT name FROM users JOIN orders", "orders", "needs ON or USING"),
        ("SELECT name FROM users WHERE", "WHERE", "found the end"),
        ("SELECT 1; SELECT 2", "SELECT", "one statement"),
        ("DELETE FROM users", "DELETE", "only SELECT"),
        ("WITH RECURSIVE t AS (SELECT 1 UNION SELECT * FROM t) FROM t", "t", "recursive"),
        ("SELECT 1 FROM generate_series(1, 3)", "generate_series", "not supported"),
        ("SELECT name FROM users LIMIT 1.5", "1.5", "whole number"),
        ("FROM users POSITIONAL JOIN orders", "POSITIONAL", "not supported"),
    ] {
        let refused = sql(&project, query, &[]).exits(2).says(&[phrase]);
        assert_eq!(underlined(&refused.stderr), place, "{}", refused.stderr);
    }
}

#[test]
fn a_clause_that_is_not_supported_is_never_ignored() {
    let project = shop();
    for query in [
        "SELECT TOP 1 name FROM users",
        "SELECT name INTO t FROM users",
        "SELECT name FROM users TABLESAMPLE (1 ROWS)",
        "SELECT name FROM users USING SAMPLE 1",
        "SELECT name FROM users FOR UPDATE",
        "SELECT name FROM users SORT BY name",
        "SELECT name FROM users LIMIT 10%",
        "SELECT name FROM users ORDER BY city FETCH FIRST 1 ROW WITH TIES",
        "SELECT name FROM users ORDER BY name COLLATE nocase",
        "SELECT * FROM users PIVOT (count(*) FOR city IN ('Oslo'))",
        "SELECT * FROM read_csv('users.csv', header = false)",
        "SELECT lower(DISTINCT name) FROM users",
        "SELECT sum(amount) OVER (ORDER BY amount ROWS 1 PRECEDING EXCLUDE TIES) FROM orders",
        "SELECT (SELECT max(o.amount) FROM users) FROM orders o",
        "SELECT (SELECT name, city FROM users)",
        "SELECT name FROM users UNION SELECT name, city FROM users",
        "SELECT -amount ^ 2 FROM orders",
        "SELECT now()",
        "",
    ] {
        let refused = sql(&project, query, &[]).exits(2);
        assert_eq!(refused.stdout, "", "{query}");
    }
}

#[test]
fn a_query_past_a_limit_is_refused_and_one_within_runs() {
    let project = shop();
    let run = |query: String| project.write("q.sql", query).joinflow(&["sql", "-f", "q.sql", "-q"]);
    let nested = |depth| format!("{}SELECT 1 AS n{}", "FROM (".repeat(depth), ")".repeat(depth));
    assert_eq!(run(nested(60)).exits(0).stdout, "n\n1\n");
    let list = Vec::from_iter((0..30_000).map(|number| number.to_string())).join(",");
    assert_eq!(
        run(format!("SELECT name FROM 'users.csv' WHERE user_id IN ({list}) AND city < 'P'"))
            .exits(0)
            .stdout,
        "name\nAda\n"
    );
    let doubling =
        (1..60).map(|at| format!(", a{} + a{} AS a{at}", at - 1, at - 1)).collect::<String>();
    for query in [
        nested(100_000),
        format!("SELECT 1{}", "+1".repeat(19_000)),
        format!("SELECT 1{}", "+1".repeat(200_000)),
        format!("SELECT 1{}", ",1".repeat(30_000)),
        format!("SELECT 1{}", " EXCEPT SELECT 1".repeat(9_000)),
        format!("SELECT 1 FROM (SELECT 1){}", ", (SELECT 1)".repeat(100)),
        "SELECT 1 FROM 'users.csv' GROUP BY CUBE (1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1)".into(),
    ] {
        run(query).exits(2).says(&["which is the limit"]);
    }
    run(format!("SELECT {}TRUE", "NOT ".repeat(15_000))).exits(2);
    run(format!("SELECT 1 AS a0{doubling}")).exits(2).says(&["too long"]);
    run(format!("SELECT '{}'", "x".repeat(2 << 20))).exits(2).says(&["over 1 MiB"]);
}

#[test]
fn a_missing_or_empty_table_gives_no_result() {
    let project = shop();
    project.joinflow(&["sql", "FROM 'gone.csv'"]).exits(1).says(&["gone.csv does not exist"]);
    project.joinflow(&["sql", "FROM 'users.csv'", "-o", "users.csv"]).exits(2);
    assert_eq!(project.read("users.csv"), USERS);
    std::fs::create_dir(project.path("none")).unwrap();
    project
        .joinflow(&["sql", "FROM 'none'"])
        .exits(2)
        .says(&["no file with a header", "`columns`"]);
    let query = "SELECT name, n.amount FROM 'users.csv' LEFT JOIN 'none' n USING (user_id)";
    assert_eq!(rows(&project.joinflow(&["sql", query]).exits(0).stdout), ["Ada,", "Bo,"]);
}

#[test]
fn a_row_that_fails_is_rejected_with_its_line() {
    let project = shop();
    project.write("in/orders/tuesday.csv", "order_id,user_id,amount\n5,7,N/A\n");
    let done = sql(&project, "SELECT sum(amount) AS total FROM orders", &[]).exits(3);
    assert_eq!(
        done.says(&["tuesday.csv, line 2", "\"N/A\" is not a number"]).stdout,
        "total\n54.25\n"
    );
    sql(&project, "SELECT (SELECT name FROM users) AS only", &[])
        .exits(3)
        .says(&["there are 2 rows"]);
}

#[test]
fn a_correlated_subquery_with_several_rows_rejects_only_the_row_that_asks() {
    let query = "SELECT name, (SELECT amount FROM orders o WHERE o.user_id = u.user_id) AS paid FROM users u";
    let done = sql(&shop(), query, &[]).exits(3).says(&["users.csv, line 2", "more than one row"]);
    assert_eq!(done.stdout, "name,paid\nBo,30.00\n");
}

#[test]
fn a_filter_rules_out_hive_folders() {
    let project = Project::new();
    project
        .write("sales/day=2026-01-01/a.csv", "n\n1\n")
        .write("sales/day=2026-01-02/a.csv", "n\n2\n");
    let query = "SELECT sum(n) AS n FROM 'sales' WHERE day > '2026-01-01' AND n > 0";
    let done = project.joinflow(&["sql", query]).exits(0).says(&["1 row read from 1 file"]);
    assert_eq!(done.stdout, "n\n2\n");
}

#[test]
fn the_plan_filters_first_stores_the_smaller_side_and_shares_a_with_query() {
    let project = shop();
    project.write(
        "in/orders/monday.csv",
        table("order_id,user_id,amount", 500, |row| format!("{row},7,1")),
    );
    let query = "WITH paid AS (SELECT city, sum(amount) AS total FROM users u, orders o
        WHERE u.user_id = o.user_id AND name <> 'Bo' GROUP BY city)
        SELECT city FROM paid WHERE total = (SELECT max(total) FROM paid)";
    let plan = sql(&project, query, &["--explain"]).exits(0).stdout;
    let join = "[join.\"query/paid/o join u\"]\nleft = \"query/paid/from o\"\nright = \"query/paid/where name <> 'Bo'\"";
    assert!(plan.contains(join), "{plan}");
    assert_eq!(plan.matches("[aggregate.\"query/paid/group by city\"]").count(), 1, "{plan}");
    assert_eq!(plan.matches("input = \"orders\"").count(), 1, "{plan}");

    let sources = "source.orders.path = 'in/orders'\nsource.users.path = 'users.csv'\n";
    let sink = "sink.out = { input = 'query', path = '-' }\n";
    assert_eq!(project.run(&[sources, sink, &plan].concat(), &[]).exits(0).stdout, "city\nOslo\n");
}

#[test]
fn a_saved_topology_gives_the_same_rows_and_is_kept_once_it_is_edited() {
    let project = shop();
    let query = "SELECT name FROM 'users.csv' ORDER BY city DESC";
    project.joinflow(&["sql", query, "--save", "jobs/t.toml"]).exits(0);
    assert_eq!(project.joinflow(&["run", "jobs/t.toml"]).exits(0).stdout, "name\nBo\nAda\n");
    project.joinflow(&["sql", "FROM 'users.csv'", "--save", "jobs/t.toml"]).exits(0);
    project.append("jobs/t.toml", "# Mine.\n");
    for target in ["jobs/t.toml", "users.csv"] {
        let before = project.read(target);
        project.joinflow(&["sql", query, "--save", target]).exits(2).says(&["not overwritten"]);
        assert_eq!(project.read(target), before);
    }
}

const NODES: &str = r#"
source.orders.path = "in/orders"
source.users.path = "users.csv"
join.named = { left = "orders", right = "users", on = "user_id" }
"#;

#[test]
fn a_query_reads_any_node_and_feeds_any_node() {
    let project = shop();
    project.write("sql/lost.sql", "SELECT order_id FROM named.unmatched");
    let rest = r#"
query.best.sql = "SELECT city FROM totals ORDER BY total DESC"
query.totals.sql = "SELECT city, sum(amount) AS total FROM named GROUP BY city"
query.lost.file = "sql/lost.sql"
map.loud = { input = "best", select = ["*", "upper(city) AS loud"] }
sink.best = { input = "best", path = "best.csv" }
sink.loud = { input = "loud", path = "loud.csv", sort_by = "city" }
sink.lost = { input = "lost", path = "lost.csv" }
"#;
    let status = project.run(&[NODES, rest].concat(), &["--json"]).exits(0).json();
    assert_eq!(project.read("best.csv"), "city\nRome\nOslo\n");
    assert_eq!(project.read("loud.csv"), "city,loud\nOslo,OSLO\nRome,ROME\n");
    assert_eq!(project.rows("lost.csv"), ["3"]);
    assert_eq!(status["aggregates"]["totals/group by city"]["groups"], 2);
    let graph = project.joinflow(&["graph", "t.toml"]).exits(0).stdout;
    assert!(graph.contains("aggregate.totals/group by city"), "{graph}");
}

#[test]
fn a_mistake_in_a_query_node_is_shown_in_its_file() {
    let project = shop();
    let check = |nodes: &str| {
        let sink = "\nsink.out = { input = 'q', path = '-' }";
        project
            .write("t.toml", [NODES, nodes, sink].concat())
            .joinflow(&["check", "t.toml"])
            .exits(2)
    };
    let refused =
        check("query.q.sql = '''\nSELECT name,\n  cty FROM users'''").says(&["t.toml:7:3"]);
    assert_eq!(underlined(&refused.stderr), "cty");
    project.write("q.sql", "SELECT 1\nFROM 'users.csv'");
    check("query.q.file = 'q.sql'").says(&["q.sql:2:6", "add a [source.NAME]"]);
    check("query.q.file = 'gone.sql'").says(&["cannot read gone.sql"]);
    check("query.q = { sql = 'FROM users', file = 'q.sql' }").says(&["cannot stand beside"]);
    check("query.q.sql = 'FROM m'\nmap.m.input = 'q'").says(&["cycle"]);
}

#[test]
fn text_that_a_union_mixes_with_numbers_is_grouped_by_value() {
    let project = Project::new();
    project.write("a.csv", "k,v\n1,1.50\n2,10.0\n3,none\n4,\n");
    let mixed = "WITH u AS (SELECT v FROM 'a.csv' UNION ALL SELECT 1.5 UNION ALL SELECT 10)";
    for (query, expected) in [
        ("SELECT count(*) FROM u", "6"),
        ("SELECT count(DISTINCT v) FROM u", "3"),
        ("SELECT count(*) FROM (SELECT DISTINCT v AS w FROM u)", "4"),
        ("SELECT count(*) FROM (SELECT DISTINCT ON (v) v FROM u)", "4"),
        (
            "SELECT count(*), TRY_CAST(v AS DOUBLE) FROM u GROUP BY v ORDER BY v",
            "2,1.5 2,10.0 1, 1,",
        ),
        ("SELECT count(*) OVER (PARTITION BY v) FROM u ORDER BY v", "2 2 2 2 1 1"),
        ("SELECT DISTINCT v FROM u WHERE v LIKE 'n%'", "none"),
    ] {
        let done = project.joinflow(&["sql", &format!("{mixed} {query}")]).exits(0);
        assert_eq!(Vec::from_iter(done.stdout.lines().skip(1)).join(" "), expected, "{query}");
    }
}

#[test]
fn many_subqueries_may_compare_with_the_outer_row() {
    let count =
        |by| format!("(SELECT count(*) FROM orders b WHERE b.order_id < a.order_id + {by})");
    let counts = Vec::from_iter((-9..=2).map(count)).join(" + ");
    let query = format!("SELECT {counts} AS n FROM orders a ORDER BY order_id");
    assert_eq!(sql(&shop(), &query, &[]).exits(0).stdout, "n\n3\n6\n10\n14\n");
    let tests = Vec::from_iter((-1..9).map(|by| format!("{} > 0", count(by)))).join(" AND ");
    let query = format!("SELECT count(*) AS n FROM orders a WHERE {tests}");
    assert_eq!(sql(&shop(), &query, &[]).exits(0).stdout, "n\n2\n");
}

#[test]
fn a_subquery_that_can_fail_sees_no_row_that_other_subqueries_have_dropped() {
    let project = Project::new();
    project.write("a.csv", "x,v\n1,red\n5,7\n").write("b.csv", "y\n2\n3\n");
    let count = |below: &str| format!("(SELECT count(*) FROM 'b.csv' b WHERE b.y + 0 < {below})");
    let tests = [9, 8, 0].map(|by| count(&format!("a.x + {by}")) + " > 0").join(" AND ");
    let query = format!("SELECT x, {} AS n FROM 'a.csv' a WHERE {tests}", count("a.v::INT"));
    assert_eq!(sql(&project, &query, &[]).exits(0).stdout, "x,n\n5,2\n");
}

#[test]
fn a_query_and_an_expression_have_one_syntax() {
    let (project, entry) = (shop(), "concat('n' || user_id + 1, name SIMILAR TO 'A.*') AS x");
    let topology = format!(
        "source.u.path = 'users.csv'
        map.m = {{ input = 'u', select = [\"{entry}\"] }}
        sink.o = {{ input = 'm', path = '-' }}"
    );
    for done in
        [sql(&project, &format!("SELECT {entry} FROM users"), &[]), project.run(&topology, &[])]
    {
        assert_eq!(rows(&done.exits(0).stdout), ["n8true", "n9false"]);
    }
}

#[test]
fn a_condition_rejects_only_rows_that_the_joins_keep() {
    let project = Project::new();
    project.write("facts.csv", "id,v\n1,7\n1,2\n2,red\n3,0\n1,\n");
    project.write("kinds.csv", "id,kind\n1,number\n2,colour\n");
    let run = |query: &str| project.joinflow(&["sql", &format!("SELECT v FROM {query}")]);
    let joined = "'facts.csv' JOIN 'kinds.csv' USING (id) WHERE";
    for query in [
        &format!("{joined} kind = 'number' AND CAST(v AS INTEGER) > 5"),
        &format!("{joined} kind = 'number' AND 14 / v = 2"),
        &format!("{joined} kind = 'number' AND sqrt(v) > 2 OR kind = 'none' AND v = 'x'"),
        "'facts.csv' LEFT JOIN 'kinds.csv' USING (id) WHERE kind IS NOT DISTINCT FROM 'number' AND 14 / v = 2",
        "'kinds.csv' k LEFT JOIN 'facts.csv' f ON k.id = f.id AND 14 / v = 2 WHERE kind = 'number'",
        "'facts.csv' WHERE id IN (SELECT id FROM 'kinds.csv' WHERE kind = 'number') AND 14 / v = 2",
    ] {
        assert_eq!(run(query).exits(0).stdout, "v\n7\n", "{query}");
    }
    let failed = run(&format!("{joined} 14 / v = 2")).exits(3).says(&["1 row rejected", "red"]);
    assert_eq!(failed.stdout, "v\n7\n");
}

#[test]
fn rows_that_wait_for_an_aggregate_of_their_own_table_keep_their_cells() {
    let (project, padding) = (Project::new(), "x".repeat(2000));
    let note = |row: usize| ["", "a", "short", "a note of over sixteen bytes"][row % 4];
    let row = |row: usize| format!("{},{},{padding}", row % 1000, note(row));
    project.write("a.csv", table("k,note,padding", 20_000, row));
    let query = "SELECT length(note) AS len, sum(k + n) AS total FROM 'a.csv'
        JOIN (SELECT k, count(*) AS n FROM 'a.csv' GROUP BY k) USING (k) GROUP BY ALL ORDER BY len";
    let done = project.joinflow(&["sql", query, "--workers", "1"]).exits(0);
    assert_eq!(done.stdout, "len,total\n1,2595000\n5,2600000\n28,2605000\n,2590000\n");
}

#[test]
fn an_entry_is_named_after_the_aliases_that_it_reads() {
    let query = "SELECT sum(n), max(n) + 1 FROM (SELECT count(*) AS n FROM orders)";
    assert_eq!(sql(&shop(), query, &[]).exits(0).stdout, "sum(n),(max(n) + 1)\n4,5\n");
}
