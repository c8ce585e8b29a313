//! `check` and `graph`: every mistake at once, each with its place and a fix.

use crate::support::{Outcome, Project};

const SOURCES: &str = "source.orders.path = 'orders.csv'\nsource.users.path = 'users.csv'\n";

/// `nodes` start on line 3.
fn command(args: &[&str], nodes: &str) -> Outcome {
    let project = Project::new();
    project.write("orders.csv", "id,user_id,amount\n").write("users.csv", "user_id,name\n");
    project.write("t.toml", format!("{SOURCES}{nodes}")).joinflow(&[args, &["t.toml"]].concat())
}

/// Of a node `x` and a sink for it.
fn check_node(args: &[&str], section: &str, keys: &str) -> Outcome {
    let sides =
        if section == "join" { "left = 'orders'\nright = 'users'" } else { "input = 'orders'" };
    let nodes = format!("sink.o = {{ input = 'x', path = 'out' }}\n[{section}.x]\n{sides}\n{keys}");
    command(args, &nodes)
}

#[test]
fn all_mistakes_come_at_once_in_their_places() {
    let nodes = "[join.j]
left = 'orders'
right = 'users'
left_on = 'userid'
right_on = 'user_id'
wiat = '1h'
select = ['id', 'upper(nme)']
[sink.o]
input = 'j.unmached'
path = 'out'";
    for name in ["check", "run", "watch", "graph"] {
        command(&[name], nodes).exits(2).says(&[
            "t.toml:6:12",
            "did you mean `user_id`?",
            "t.toml:8:1",
            "did you mean `wait`?",
            "t.toml:9:24",
            "did you mean `name`?",
            "t.toml:11:9",
            "did you mean `j.unmatched`?",
        ]);
    }
}

#[test]
fn a_mistake_in_a_node_has_a_fix() {
    for (section, keys, fix) in [
        ("join", "", "add a line such as `on ="),
        ("join", "on = 'user_id = user_id'", "`left_on"),
        ("join", "on = 'user_id'\nhow = 'left'", "did you mean `kind`?"),
        ("join", "on = 'user_id'\nkind = 'outer'", "did you mean `full`?"),
        ("join", "on = 'user_id'\nwhere = 'id > 1'", "[map.NAME]"),
        ("join", "on = 'user_id'\nwait = 10", "\"30s\""),
        ("join", "on = 'user_id'\nkind = 'full'\nmatch = 'latest'", "`match = \"all\"`"),
        ("join", "on = 'user_id'\nmatch = 'asof'", "`left_time"),
        ("join", "on = 'user_id'\nmatch = 'once'\nstrategy = 'broadcast'", "remove `strategy`"),
        ("join", "on = 'user_id'\nkind = 'semi'\nselect = 'name'", "no column `name`"),
        ("join", "left_on = ['id', 'user_id']\nright_on = 'user_id'", "in pairs"),
        ("map", "select = ['id', 'amount AS id']", "with `AS`"),
        ("map", "select = 'amount * 2 AS twice'\nwhere = 'twice > 1'", "a later node"),
        ("map", "select = 'rund(amount)'", "did you mean `round`?"),
        ("map", "select = [id]", "must be in quotes"),
        ("map", "where = “id > 1”", "straight"),
        ("aggregate", "group_by = 'id'\nselect = 'amount'", "add it to `group_by`"),
        ("aggregate", "select = 'count(*)'\nlimit = 3", "[sink.NAME]"),
        ("aggregate", "group_by = '1'", "write its name"),
        ("distinct", "key = 'id'", "did you mean `on`?"),
    ] {
        check_node(&["check"], section, keys).exits(2).says(&["t.toml:", fix]);
    }
}

#[test]
fn a_mistake_in_a_sink_or_the_graph_has_a_fix() {
    let sink = |keys: &str| format!("[sink.o]\ninput = 'orders'\n{keys}");
    for (nodes, fix) in [
        (String::new(), "no sink"),
        ("workers = 2".into(), "--config"),
        ("map.a.input = 'b'\nmap.b.input = 'a'".into(), "a -> b -> a"),
        ("map.users.input = 'orders'".into(), "the same name"),
        (sink("path = 'users.csv'"), "would read the output"),
        (sink("path = 'o'\n[sink.p]\ninput = 'users'\npath = './o/'"), "the same place"),
        (sink("path = 'o'\n[sink.p]\ninput = 'users'\npath = 'o/id=1'"), "the same place"),
        (sink("path = 't.rejects'"), "the same place as the rejects"),
        (sink("path = '${JOINFLOW_TEST_UNSET}/o'"), ":-default"),
        (sink("path = \"C:\\Users\\o\""), "single quotes"),
        (sink("path = 'o'\nsort_by = '2 DESC'"), "write its name"),
        (sink("path = 'o'\nlimit = 3"), "a single file"),
        (sink("path = 'o.csv'\npartition_by = 'id'"), "needs a folder"),
        (sink("path = 'o'\ncompression = 'snappy'"), "is for parquet"),
        (sink("path = 'o.csv'\ncompression = 'gzip'"), "end `path` in .gz"),
        (sink("path = 'o.parquet.gz'"), "compressed inside"),
        (sink("path = 'o.xlsx'\ncompression = 'zstd'"), "zip archive"),
        (sink("path = 'o.jsonl'\ndelimiter = ';'"), "for csv and tsv"),
    ] {
        command(&["check"], &nodes).exits(2).says(&[fix]);
    }
}

#[test]
fn watch_asks_for_more_than_run() {
    let keys = "on = 'user_id'\nkind = 'left'";
    assert!(check_node(&["check"], "join", keys).exits(0).stdout.contains("ready for `run`;"));
    for args in [&["check", "--watch"][..], &["watch"]] {
        check_node(args, "join", keys).exits(2).says(&["lookup table"]);
        check_node(args, "join", &format!("{keys}\nmatch = 'latest'"))
            .exits(2)
            .says(&["needs `wait`"]);
    }
    let nodes = "aggregate.a = { input = 'orders', group_by = 'user_id' }
        distinct.d = { input = 'a', on = 'user_id', keep = '1h' }
        sink.o = { input = 'd', path = 'out' }";
    command(&["run"], nodes).exits(0);
    command(&["watch"], nodes).exits(2).says(&["cannot have `keep`", "`a` is a table"]);
}

#[test]
fn a_missing_input_is_a_warning_in_check_and_an_error_in_run() {
    let nodes = "source.more.path = 'nowhere'\nsink.o = { input = 'more', path = 'out' }";
    let outcome = command(&["check"], nodes).exits(0).says(&["warning", "nowhere does not exist"]);
    assert!(outcome.stdout.contains("not ready"));
    command(&["run"], nodes).exits(1).says(&["nowhere does not exist"]);
}

#[test]
fn graph_shows_each_actor_and_route() {
    let keys = "on = 'user_id'\nstrategy = 'shuffle'";
    let text = check_node(&["graph", "--workers", "3"], "join", keys).exits(0).stdout;
    assert!(text.contains("join.x: reducer x3") && text.contains("<- orders (left, shuffle"));
    let chart = check_node(&["graph", "--mermaid"], "join", keys).exits(0).stdout;
    assert!(chart.starts_with("flowchart"));
    assert_eq!(chart.matches("-->").count(), 3);
}

#[test]
fn graph_shows_an_aggregate_s_combiners() {
    let keys = "select = 'count(*) AS n'";
    let text = check_node(&["graph", "--workers", "3"], "aggregate", keys).exits(0).stdout;
    assert!(text.contains("aggregate.x: combiner x3, reducer x3"), "{text}");
}

#[test]
fn unions_of_unions_take_no_exponential_time() {
    let layers = |link: &dyn Fn(usize) -> String| -> String {
        let union = |at| format!("map.u{at}.input = ['n{at}', 'n{at}']\n{}\n", link(at));
        let ends = "map.n0.input = 'orders'\nsink.o = { input = 'n60', path = 'out' }\n";
        (0..60).map(union).chain([ends.to_owned()]).collect()
    };
    let maps = layers(&|at| format!("map.n{}.input = 'u{at}'", at + 1));
    command(&["check"], &maps).exits(2).says(&["4096 ways"]);
    let distincts =
        layers(&|at| format!("distinct.n{} = {{ input = 'u{at}', on = 'id' }}", at + 1));
    command(&["run"], &distincts).exits(0);
}
