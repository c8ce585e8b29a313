//! The lists behind the dashboard: deliveries, a sink's rows, rejects and waiting keys.

use std::fs;

use serde_json::{Value, json};

use super::{address, json, request};
use crate::pending::{LOOKUP, shop};
use crate::support::watch::until;
use crate::support::{Project, files, table};

/// Gives the answer as it is now, and not one that was kept.
fn ask(address: &str, question: &str) -> Value {
    json(address, &format!("/api/{question}&refresh=true"))["value"].take()
}

/// Follows `next` to the end, and gathers the list at `pointer` from every page.
fn all(address: &str, question: &str, pointer: &str) -> Vec<Value> {
    let (mut items, mut from) = (Vec::new(), json!(0));
    while !from.is_null() {
        let page = ask(address, &format!("{question}&from={from}"));
        items.extend_from_slice(page.pointer(pointer).unwrap().as_array().unwrap());
        from = page["next"].clone();
    }
    items
}

fn fields(items: &[Value], names: &[&str]) -> Value {
    items.iter().map(|item| Value::from_iter(names.iter().map(|name| item[name].clone()))).collect()
}

#[test]
fn deliveries_come_newest_first_with_their_versions_and_fates() {
    let project = Project::new();
    project.write("in/.keep", "").write(
        "t.toml",
        "source.sales = { path = 'in', settle = '0s', corrections = true, on_duplicate = 'skip' }
         sink.all = { input = 'sales', path = 'all.csv' }",
    );
    let watching = project.watch_with(&["--listen=0"]);
    project.deliver("in/Åre.csv", "id,n\n1,1\n2\n").deliver("in/b.csv", "id,n\n3,1\n");
    project.deliver("in/Åre.csv", "id,n\n1,1\n2,1\n4,1\n").deliver("in/c.csv", "id,n\n5,1\n");
    project.deliver("in/copy.csv", "id,n\n5,1\n");
    project.joinflow(&["withdraw", "t.toml", "in/b.csv"]).exits(0);
    let (address, names) =
        (address(&watching), ["file", "rows", "rejected", "version", "versions", "state"]);
    let listed = all(&address, "deliveries?limit=2", "/files");
    assert_eq!(
        fields(&listed, &names),
        json!([
            ["in/c.csv", 1, 0, 1, 1, "read"],
            ["in/Åre.csv", 3, 0, 2, 2, "read"],
            ["in/b.csv", 1, 0, 1, 1, "withdrawn"],
            ["in/Åre.csv", 2, 1, 1, 2, "replaced"],
        ])
    );
    let copy = all(&address, "deliveries?text=copy", "/files");
    assert_eq!(fields(&copy, &["file", "other_names"]), json!([["in/c.csv", ["in/copy.csv"]]]));
    assert!(listed.iter().all(|file| file["read_at"].is_string()), "{listed:?}");
    let found = all(&address, "deliveries?limit=1&text=%C3%A5RE.", "/files");
    assert_eq!(fields(&found, &["version"]), json!([[2], [1]]));
}

#[test]
fn deliveries_are_paged_across_the_layers_of_the_ledger() {
    let project = Project::new();
    project.write(
        "t.toml",
        "source.a = { path = 'in', settle = '0s' }\nsink.o = { input = 'a', path = 'o.csv' }",
    );
    let name = |number: usize| format!("in/{number:04}.csv");
    // So many files fill the ledger's short log, and become a sorted run.
    (0..900).for_each(|number| _ = project.write(&name(number), format!("id\n{number}\n")));
    project.once(&[]).exits(0);
    let watching = project.watch_with(&["--listen=0"]);
    project.deliver(&name(900), "id\n900\n");
    let names = |search: &str| {
        let listed =
            all(&address(&watching), &format!("deliveries?limit=200&text={search}"), "/files");
        Vec::from_iter(listed.iter().map(|file| file["file"].as_str().unwrap().to_owned()))
    };
    assert_eq!(names(""), Vec::from_iter((0..=900).rev().map(name)));
    assert_eq!(names("0.csv"), Vec::from_iter((0..=900).rev().step_by(10).map(name)));
}

#[test]
fn every_kind_of_sink_shows_its_rows_or_says_why_not() {
    let mut topology = "source.a = { path = 'in', settle = '0s' }
        aggregate.n = { input = 'a', group_by = 'city', select = 'sum(id::integer) AS total' }
        sink.program = { input = 'a', command = ['cat'] }\n"
        .to_owned();
    let formats = ["csv", "tsv", "jsonl", "json", "parquet", "xlsx", "delta"];
    let mut streams = Vec::from(formats.map(|it| format!("path = 'PATH', format = '{it}'")));
    let mut tables = Vec::from_iter(streams.iter().map(|it| format!("{it}, mode = 'table'")));
    streams.extend(["csv", "csv.gz", "jsonl.zst"].map(|it| format!("path = 'PATH.{it}'")));
    streams.push("path = 'PATH.csv', header = false, delimiter = ';', excel = true".into());
    streams.push("path = 'PATH.csv', excel = true".into());
    tables.extend(
        ["csv", "tsv.gz", "json", "parquet", "xlsx"].map(|it| format!("path = 'PATH.{it}'")),
    );
    tables.extend(["path = 'PATH'", "command = ['cat']"].map(String::from));
    for (input, sinks) in [("a", &streams), ("n", &tables)] {
        for (number, keys) in sinks.iter().enumerate() {
            let keys = keys.replace("PATH", &format!("out/{input}{number}"));
            topology += &format!("sink.{input}{number} = {{ input = '{input}', {keys} }}\n");
        }
    }
    topology += "sink.split = { input = 'a', path = 'out/split', partition_by = 'city' }";
    let project = Project::new();
    project.write("t.toml", topology).write("in/.keep", "");
    let watching = project.watch_with(&["--listen=0", "--workers=1"]);
    project.deliver("in/1.csv", "id,city\n1,\"Å \"\"b\"\",\n{c}\"\n2,Total\n");
    project.deliver("in/2.csv", "id,city\n3,\n").deliver("in/3.csv", "id,city\n4,Total\n");
    let (address, odd) = (address(&watching), "Å \"b\",\n{c}");
    let rows = |sink: &str| all(&address, &format!("sink?limit=2&text={sink}"), "/rows");
    let sorted = |sink: &str| {
        let mut rows = rows(sink);
        rows.sort_by_key(Value::to_string);
        Value::from(rows)
    };
    let latest = json!([["4", "Total"], ["3", null], ["2", "Total"], ["1", odd]]);
    for (number, keys) in streams.iter().enumerate() {
        assert_eq!(Value::from(rows(&format!("a{number}"))), latest, "{keys}");
    }
    for (number, keys) in tables.iter().enumerate() {
        let sink = format!("n{number}");
        assert_eq!(sorted(&sink), json!([["Total", "6"], [odd, "1"], [null, "3"]]), "{keys}");
        let found = [ask(&address, &format!("sink?text={sink}"))];
        assert_eq!(
            fields(&found, &["view", "total", "columns"]),
            json!([["table", 3, ["city", "total"]]])
        );
    }
    assert_eq!(sorted("split"), json!([["1", odd], ["2", "Total"], ["3", null], ["4", "Total"]]));

    let note = |sink: &str| ask(&address, &format!("sink?text={sink}"))["note"].to_string();
    assert!(note("program").contains("keeps no files"));
    project.rename("out/a0", "taken");
    assert!(note("a0").contains("moved or deleted"));
    for name in ["../t.toml", "t.toml", "out/a7.csv", "a"] {
        assert_eq!(request(&address, &format!("GET /api/sink?text={name}"), &[]).0, 400, "{name}");
    }
}

#[test]
fn a_folder_of_a_table_s_changes_shows_the_latest() {
    let project = Project::new();
    project.write("in/.keep", "").write(
        "t.toml",
        "source.a = { path = 'in', settle = '0s', corrections = true }
         sink.o = { input = 'a', path = 'out', mode = 'changes' }",
    );
    let watching = project.watch_with(&["--listen=0"]);
    project.deliver("in/1.csv", "id\n1\n2\n").deliver("in/1.csv", "id\n1\n");
    let found = ask(&address(&watching), "sink?text=o");
    assert_eq!(
        [&found["view"], &found["rows"][0][0], &found["rows"][0][2]],
        ["changes", "2", "true"]
    );
}

#[test]
fn all_rejects_and_waiting_keys_can_be_reached_and_those_that_are_gone_are_counted() {
    let project = shop(LOOKUP);
    let watching = project.watch_with(&["--listen=0"]);
    let long = "x".repeat(400_000);
    project.deliver(
        "orders/a.csv",
        table("id,user_id", 22, |row| format!("{row},k{row:02}\nbad{row}")),
    );
    project.deliver("orders/b.csv", table("id,user_id", 4, |row| format!("{row},m{row}\n{long}")));
    let address = address(&watching);
    let rejects = all(&address, "rejects?limit=10", "/rows");
    assert_eq!(
        (rejects.len(), &rejects[0]["raw"], &rejects[25]["raw"]),
        (26, &json!(long), &json!("bad0"))
    );
    assert_eq!(ask(&address, "rejects?limit=10")["next"], 3, "a page is bounded in bytes");
    assert_eq!(all(&address, "rejects?limit=10&text=BAD1", "/rows").len(), 11);
    let keys = all(&address, "waiting?limit=10", "/joins/named/keys");
    let distinct =
        std::collections::BTreeSet::from_iter(keys.iter().map(|it| it["key"].to_string()));
    assert_eq!((keys.len(), distinct.len()), (26, 26));

    let missing = || json(&address, "/api/rejects")["value"]["missing"].take();
    until(missing, 0);
    let mut parts = files(&project.path("t.rejects"));
    parts.retain(|part| part.extension().is_some_and(|it| it == "jsonl"));
    fs::remove_file(parts.iter().min().unwrap()).unwrap();
    until(missing, 22);
}

#[test]
fn an_answer_is_kept_while_the_commit_stays() {
    let project = shop(LOOKUP);
    let watching = project.watch_with(&["--listen=0"]);
    let address = address(&watching);
    let is_new = |known: &Value| {
        json(&address, "/api/live");
        request(&address, &format!("GET /api/deliveries?known={known}"), &[]).0 == 200
    };
    let latest = || json(&address, "/api/deliveries")["at"].take();
    until(|| is_new(&latest()), false);
    let known = latest();
    project.deliver("users/u.csv", "user_id\n7\n");
    assert!(is_new(&known));
}

#[test]
fn a_file_that_after_takes_away_is_not_missing_but_its_folder_is() {
    let project = Project::new();
    project.write("in/.keep", "").write(
        "t.toml",
        "source.a = { path = 'in/a.csv', after = 'delete' }
         source.b = { path = ['*.tsv', 'in/b/*.csv', 'users.csv'] }
         map.both.input = ['a', 'b']
         sink.o = { input = 'both', path = 'out' }",
    );
    let watching = project.watch_with(&["--listen=0"]);
    let missing = || {
        let live = json(&address(&watching), "/api/live");
        fields(live["missing"].as_array().unwrap(), &["source", "path"])
    };
    assert_eq!(missing(), json!([["b", "in/b"], ["b", "users.csv"]]));
    project.rename("in", "away").write("users.csv", "id\n");
    assert_eq!(missing(), json!([["a", "in"], ["b", "in/b"]]));
}
