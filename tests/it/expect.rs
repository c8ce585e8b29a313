//! `expect`, `status --check` and `wait --since`. A test changes `within` to make a delivery late or
//! punctual, and compares the times of deliveries, so none depends on how fast it runs.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::postgres::Database;
use crate::support::watch::until;
use crate::support::{Project, table};

const LATE: &str = "within = '1us'";
const LATE_STORES: &str = "within = '1us', per = 'store'";

/// No node uses the column `store`.
fn topology(project: &Project, expect: &str, keys: &str) {
    let expect = if expect.is_empty() { String::new() } else { format!("expect = {{ {expect} }}") };
    let text = format!(
        "[source.s]\npath = 'in'\nsettle = '0s'\n{expect}\n{keys}\n\
         [aggregate.a]\ninput = 's'\nselect = 'sum(n) AS n'\n[sink.o]\ninput = 'a'\npath = 'out.csv'\n"
    );
    project.write("t.toml", text);
}

/// Maps each overdue key to its `last_seen`. The whole source has the key `*`.
fn overdue(project: &Project) -> BTreeMap<String, Option<String>> {
    let entry = |late: &Value| {
        let key = late["key"].as_str().unwrap_or("*").to_owned();
        (key, late["last_seen"].as_str().map(str::to_owned))
    };
    project.status()["sources"]["s"]["overdue"].as_array().unwrap().iter().map(entry).collect()
}

fn keys(project: &Project) -> Vec<String> {
    overdue(project).into_keys().collect()
}

fn read_at(project: &Project, file: &str) -> Option<String> {
    let status = project.status();
    let receipt = status["files"].as_array().unwrap().iter().rfind(|it| it["file"] == file);
    Some(receipt.unwrap()["read_at"].as_str().unwrap().to_owned())
}

fn check(project: &Project) -> crate::support::Outcome {
    project.joinflow(&["status", "t.toml", "--check"])
}

#[test]
fn a_source_becomes_overdue_by_the_clock_while_watch_is_stopped() {
    let project = Project::new();
    topology(&project, "within = '1h'", "");
    project.write("in/a.csv", "store,n\n1,5\n").once(&[]).exits(0);
    check(&project).exits(0);
    assert_eq!(project.status()["sources"]["s"]["overdue"], json!([]));

    topology(&project, "within = '300ms'", "");
    until(|| check(&project).code, Some(3));
    let seen = read_at(&project, "in/a.csv");
    assert_eq!(overdue(&project), BTreeMap::from([("*".into(), seen.clone())]));
    assert!(check(&project).says(&["1 overdue"]).stdout.contains("overdue s: last seen"));
    project.joinflow(&["status", "t.toml", "--check", "--json"]).exits(3).json();

    project.once(&[]).exits(0).says(&["overdue s"]);
    assert_eq!(overdue(&project)["*"], seen, "a restart is no delivery");
}

#[test]
fn a_source_that_never_had_a_file_counts_from_its_first_watch() {
    let project = Project::new();
    topology(&project, LATE_STORES, "");
    assert!(check(&project).exits(3).stdout.contains("no file has come"));
    project.once(&[]).exits(0);
    let first = project.status()["sources"]["s"]["overdue"].clone();
    assert_eq!(overdue(&project), BTreeMap::from([("*".into(), None)]));
    topology(&project, LATE_STORES, "# An edit does not start the wait again.");
    project.once(&[]).exits(0);
    project.once(&["--rebuild"]).exits(0);
    assert_eq!(project.status()["sources"]["s"]["overdue"], first);
    topology(&project, "within = '1h'", "");
    check(&project).exits(0);
}

#[test]
fn each_value_is_expected_on_its_own_through_restarts_and_rebuilds() {
    let project = Project::new();
    topology(&project, LATE_STORES, "where = 'n > 0'\ncorrections = true");
    project.write("in/mon.csv", "store,n\nOslo,5\n Rome ,1\nKyiv,0\n,1\n").once(&[]).exits(0);
    project.write("in/gone.csv", "store,n\nLima,2\n").once(&[]).exits(0);
    project.write("in/tue.csv", "store,n\nOslo,7\nKyiv,-1\n").once(&[]).exits(0);
    let [monday, gone, tuesday] =
        ["in/mon.csv", "in/gone.csv", "in/tue.csv"].map(|file| read_at(&project, file));
    assert!(monday < tuesday);
    let times = [("Kyiv", &tuesday), ("Lima", &gone), ("Oslo", &tuesday), ("Rome", &monday)];
    let expected = BTreeMap::from(times.map(|(key, time)| (key.to_owned(), time.clone())));
    assert_eq!(overdue(&project), expected);

    project.joinflow(&["withdraw", "t.toml", "in/gone.csv"]).exits(0);
    project.once(&[]).exits(0);
    project.once(&["--rebuild"]).exits(0);
    assert_eq!(overdue(&project), expected);
    assert_eq!([read_at(&project, "in/mon.csv"), read_at(&project, "in/gone.csv")], [monday, gone]);
    assert_eq!(project.rows("out.csv"), ["14"]);

    let closed = format!("{LATE_STORES}, except = ['Rome', 'Lima', 7]");
    topology(&project, &closed, "where = 'n > 0'\ncorrections = true");
    assert_eq!(keys(&project), ["Kyiv", "Oslo"]);
}

#[test]
fn a_new_per_finds_its_values_without_a_rebuild() {
    let project = Project::new();
    let archive = "after = { archive = 'done' }";
    topology(&project, "", archive);
    project.write("in/region=north/a.csv", "store,n\n1,5\n2,5\n").once(&[]).exits(0);
    project.write("in/region=south/b.csv", "store,n\n2,6\n").once(&[]).exits(0);
    let [first, second] =
        ["in/region=north/a.csv", "in/region=south/b.csv"].map(|file| read_at(&project, file));
    for (per, keys) in [("store", ["1", "2"]), ("Region", ["north", "south"])] {
        topology(&project, &format!("{LATE}, per = '{per}'"), archive);
        let expected = BTreeMap::from_iter(
            keys.map(String::from).into_iter().zip([first.clone(), second.clone()]),
        );
        assert_eq!(overdue(&project), expected, "before `watch` has seen the edit");
        project.once(&[]).exits(0);
        assert_eq!(overdue(&project), expected);
    }
    project.write("in/region=north/empty.csv", "store,n\n").once(&[]).exits(0);
    assert_eq!(overdue(&project)["north"], read_at(&project, "in/region=north/empty.csv"));
    topology(&project, "", archive);
    project.once(&[]).exits(0);
    check(&project).exits(0);
}

#[test]
fn only_content_that_is_read_is_a_delivery() {
    let project = Project::new();
    topology(&project, LATE_STORES, "on_duplicate = 'skip'");
    project.write("in/a.csv", "store,n\n1,5\n").once(&[]).exits(0);
    let before = overdue(&project);
    project.write("in/copy.csv", "store,n\n1,5\n").move_in("in/a.csv", "store,n\n1,5\n");
    project.write("in/held.csv", "store,other\n1,5\n").once(&[]).exits(3);
    assert_eq!(overdue(&project), before);

    topology(&project, "within = '1h'", "on_duplicate = 'skip'");
    assert!(check(&project).exits(3).says(&["1 file held"]).stdout.contains("held in/held.csv"));
    topology(&project, LATE_STORES, "on_duplicate = 'skip'");
    project.append("in/a.csv", "1,6\n").once(&[]).exits(3);
    assert!(overdue(&project)["1"] > before["1"]);
}

#[test]
fn a_lookup_may_be_sent_again_unchanged() {
    let project = Project::new();
    let topology = format!(
        "source.s = {{ path = 'users.csv', settle = '0s', expect = {{ {LATE_STORES} }} }}\n\
         source.o = {{ path = 'in', settle = '0s' }}\n\
         join.j = {{ left = 'o', right = 's', on = 'user', match = 'latest' }}\n\
         sink.out = {{ input = 'j', path = 'out' }}"
    );
    project
        .write("t.toml", topology)
        .write("users.csv", "user,store\n1,a\n2,b\n")
        .once(&[])
        .exits(0);
    project.move_in("users.csv", "user,store\n1,a\n").once(&[]).exits(0);
    let before = overdue(&project);
    project.move_in("users.csv", "user,store\n1,a\n").once(&[]).exits(0);
    let after = overdue(&project);
    assert!(after["a"] > before["a"] && after["b"] == before["b"], "{before:?} {after:?}");
}

#[test]
fn a_field_that_comes_later_is_expected_and_changes_no_output() {
    let project = Project::new();
    let topology = format!(
        "source.s = {{ path = 'in', settle = '0s', expect = {{ {LATE_STORES} }} }}\n\
         map.m = {{ input = 's', select = ['unnest(n) AS item'] }}\n\
         sink.out = {{ input = 'm', path = 'out.csv' }}"
    );
    project.write("t.toml", topology).write("in/a.jsonl", "{\"n\":[1]}\n").once(&[]).exits(0);
    assert_eq!(keys(&project), ["*"]);
    project.write("in/b.jsonl", "{\"n\":[2],\"store\":7}\n").once(&[]).exits(0);
    assert_eq!(
        (keys(&project), project.read("out.csv")),
        (vec!["7".into()], "item\n1\n2\n".into())
    );
}

#[test]
fn mistakes_in_expect_are_refused() {
    let project = Project::new();
    project.write("in/a.csv", table("store,n", 100_001, |row| format!("{row},1")));
    for (expect, phrase) in [
        ("per = 'store'", "needs `within`"),
        ("within = '0s'", "cannot be zero"),
        ("within = 26", "with its unit"),
        ("within = '1h', pre = 'store'", "did you mean `per`?"),
        ("within = '1h', per = 'stroe'", "did you mean `store`?"),
        ("within = '1h', except = 'a'", "`except` needs `per`"),
    ] {
        topology(&project, expect, "");
        project.joinflow(&["check", "t.toml"]).exits(2).says(&[phrase]);
    }
    topology(&project, LATE_STORES, "");
    project.once(&[]).exits(1).says(&["[source.s]", "more than 100000 values"]);
    project.joinflow(&["run", "t.toml"]).exits(0);
}

#[test]
fn wait_since_passes_over_an_older_version() {
    let project = Project::new();
    topology(&project, "", "corrections = true");
    project.write("in/sales.csv", "store,n\n1,5\n").once(&[]).exits(0);
    project.write("in/later.csv", "store,n\n1,6\n").once(&[]).exits(0);
    let [read, later] = ["in/sales.csv", "in/later.csv"].map(|it| read_at(&project, it).unwrap());
    let wait = |since: &str, timeout| {
        project.joinflow(&[
            "wait",
            "t.toml",
            "in/sales.csv",
            "--since",
            since,
            "--timeout",
            timeout,
        ])
    };
    for since in ["2h", &read, "2020-01-31", "2020-01-31 06:00", "2020-01-31T06:00:00+02:00"] {
        wait(since, "0s").exits(0);
    }
    wait("0s", "0s").exits(1).says(&["a new version of in/sales.csv", &read]);
    wait("yesterday", "0s").exits(2).says(&["such as 2h"]);

    project.move_in("in/sales.csv", "store,n\n1,5\n").once(&["--rebuild"]).exits(0);
    wait(&later, "0s").exits(1);
    let watching = project.watch();
    project.move_in("in/sales.csv", "store,n\n1,7\n");
    wait(&later, "30s").exits(0);
    assert_eq!(project.rows("out.csv"), ["13"]);
    watching.stop();
    let printed = project.joinflow(&["status", "t.toml", "--files"]).stdout;
    assert!(printed.contains(&format!("; read at {}Z", &later[..19])), "{printed}");
}

#[test]
fn wait_and_status_say_which_rows_do_not_count() {
    let project = Project::new();
    topology(&project, "", "corrections = true");
    project.write("in/a.csv", "store,n\n1,5\n1,2,3\n").write("in/b.csv", "store,n\n1,x\n1,2\n");
    project.write("in/c.csv", "store,n\n1,1\n").once(&[]).exits(3);
    project.wait("in/a.csv").exits(0).says(&["in/a.csv had 1 of its 2 rows rejected", "t.rejects"]);
    project.wait("in/b.csv").exits(0).says(&["in/b.csv had rows rejected"]);
    assert_eq!(project.wait("in/c.csv").exits(0).stderr, "");

    let status = || project.joinflow(&["status", "t.toml"]).stdout;
    let withdrawing = || project.status()["sources"]["s"]["withdrawing"].clone();
    project.joinflow(&["withdraw", "t.toml", "in/c.csv"]).exits(0);
    assert!(status().contains("withdrawal pending for in/c.csv"));
    assert_eq!(withdrawing(), json!([{ "file": "in/c.csv", "needs_rebuild": false }]));
    project.once(&[]).exits(0);
    assert_eq!(withdrawing(), json!([]));
    assert!(status().contains("4 rows now, from 2 files; in all 5 read"), "{}", status());
    project.wait("in/c.csv").exits(0).says(&["in/c.csv is withdrawn"]);
}

#[test]
fn the_metrics_show_the_last_file_and_what_is_overdue() {
    let project = Project::new();
    topology(&project, LATE_STORES, "");
    let watching = project.write("in/a.csv", "store,n\n1,5\n2,5\n").watch_with(&["--listen", "0"]);
    let address = crate::dashboard::address(&watching);
    let metric = |name: &str| {
        let (mut stream, mut text) = (TcpStream::connect(&address).unwrap(), String::new());
        write!(stream, "GET /metrics HTTP/1.0\r\nHost: {address}\r\n\r\n").unwrap();
        stream.read_to_string(&mut text).unwrap();
        let (_, rest) = text.split_once(&format!("joinflow_{name}{{source=\"s\"}} "))?;
        rest.lines().next()?.parse::<f64>().ok()
    };
    until(|| metric("source_overdue"), Some(2.0));
    let read: jiff::Timestamp = read_at(&project, "in/a.csv").unwrap().parse().unwrap();
    let seconds = read.as_millisecond() as f64 / 1000.0;
    assert_eq!(metric("source_last_file_timestamp_seconds"), Some(seconds));
}

#[test]
fn a_query_is_delivered_when_its_rows_change() {
    let Some(database) = Database::new() else { return };
    database.sql("CREATE TABLE sales (store integer, n integer); INSERT INTO sales VALUES (1, 5)");
    let project = database.topology(&format!(
        "source.s = {{ postgres = '@', table = 'sales', expect = {{ {LATE_STORES} }} }}\n\
         sink.o = {{ input = 's', path = 'out.csv' }}"
    ));
    project.once(&[]).exits(0);
    let before = overdue(project);
    project.once(&[]).exits(0);
    assert_eq!(overdue(project), before);
    database.sql("UPDATE sales SET store = 2");
    project.once(&[]).exits(0);
    let after = overdue(project);
    assert!(after["1"] == before["1"] && after["2"] > before["1"], "{after:?}");
}
