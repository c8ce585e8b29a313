//! `why`: what joins, distincts and aggregates store under a key. `paths` follows the rows.

mod paths;

use serde_json::{Value, json};

use crate::pending::{LOOKUP, shop};
use crate::support::Project;

fn why(project: &Project, key: &[&str]) -> Value {
    project.joinflow(&[&["why", "t.toml", "--json"], key].concat()).exits(0).json()
}

fn places(rows: &Value) -> Vec<String> {
    let place = |row: &Value| format!("{}:{} {}", row["file"], row["line"], row["state"]);
    rows.as_array().unwrap().iter().map(|row| place(row).replace('"', "")).collect()
}

#[test]
fn a_waiting_row_is_named_with_its_near_miss_under_either_spelling() {
    let project = shop(LOOKUP);
    let _watching = project.watch();
    project.deliver("orders/a.csv", "ID,user_id\n\"1\n1\",5\n2,0072\n3,720\n");
    project.deliver("users/u.csv", "user_id,name\n72,Old\n5,Bo\n72,Ada\n");
    let join = &why(&project, &[" 0072 "])["joins"]["named"];
    assert_eq!(places(&join["left"]["rows"]), ["orders/a.csv:4 waiting"]);
    assert_eq!(join["left"]["rows"][0]["cells"], json!({"ID": "2", "user_id": "0072"}));
    assert_eq!(places(&join["right"]["similar"]), ["users/u.csv:4 held"]);
    assert_eq!(join["verdict"], "1 row of orders waits, because users has no row with this key");
    for key in ["0072", "72"] {
        let text = project.joinflow(&["why", "t.toml", key]).exits(0).stdout;
        for phrase in ["orders/a.csv:4", "users/u.csv:4", "name=Ada", "types = { user_id"] {
            assert!(text.contains(phrase), "{text}");
        }
    }
    let join = &why(&project, &["5"])["joins"]["named"];
    assert_eq!((&join["left"]["count"], &join["right"]["count"]), (&json!(0), &json!(1)));
    assert_eq!(why(&project, &["-1"])["joins"]["named"]["right"]["count"], 0);
}

#[test]
fn the_verdict_names_what_keeps_a_row_waiting() {
    for (join, cause) in [
        ("match = 'all'\ncondition = 'a = b'", "meets `condition`"),
        ("match = 'asof'\nleft_time = 'a'\nright_time = 'b'\nwait = '1h'", "at or after"),
    ] {
        let project = shop(&format!("on = 'k'\n{join}"));
        project.write("orders/a.csv", "k,a\n1,2026-02-01\n");
        project.write("users/u.csv", "k,b\n1,2026-01-01\n").once(&[]).exits(0);
        let join = &why(&project, &["1"])["joins"]["named"];
        assert!(join["verdict"].as_str().unwrap().contains(cause), "{join}");
        assert_eq!(join["right"]["rows"][0]["cells"], json!({"k": "1", "b": "2026-01-01"}));
    }
}

#[test]
fn a_matched_row_is_found_under_another_spelling() {
    let project = shop("on = 'k'\nmatch = 'all'");
    let keys = "k\nAb10\n0070.0\nOslo\n";
    project.write("orders/a.csv", keys).write("users/u.csv", keys).once(&[]).exits(0);
    for (line, key) in [(2, "aB10"), (3, "70"), (4, "OSLO")] {
        let similar = &why(&project, &[key])["joins"]["named"]["left"]["similar"];
        assert_eq!(places(similar), [format!("orders/a.csv:{line} matched")]);
    }
}

#[test]
fn the_rows_of_a_replaced_lookup_are_gone_though_a_spilled_join_s_logs_have_them() {
    let project = shop(LOOKUP);
    let users = crate::support::table("user_id,name", 90_000, |row| format!("u{row},{row:0200}"));
    project.write("users/u.csv", users).write("orders/a.csv", "id,user_id\n1,u1\n");
    let _watching = project.watch_with(&["--memory=8MiB", "--workers=2"]);
    project.wait("users/u.csv").exits(0);
    project.deliver("users/u.csv", "user_id,name\nu1,Ada\n");
    let stored = |key| why(&project, &[key])["joins"]["named"]["right"]["count"].take();
    assert_eq!([stored("u1"), stored("u77777")], [1, 0]);
}

#[test]
fn a_typed_key_is_found_by_its_value_and_a_limit_spares_the_count() {
    let project = shop("on = 'CAST(k AS DECIMAL)'\nmatch = 'all'");
    project.write("orders/a.csv", "k\n7.50\n07.5\n7.5\n8\n").write("users/u.csv", "k\n7.5\n");
    project.once(&[]).exits(0);
    let left = &why(&project, &["7.500", "--limit=2"])["joins"]["named"]["left"];
    assert_eq!(places(&left["rows"]), ["orders/a.csv:2 matched", "orders/a.csv:3 matched"]);
    assert_eq!((&left["count"], &left["waiting"]), (&json!(3), &json!(0)));
    assert_eq!(why(&project, &["seven"])["joins"]["named"]["left"]["count"], 0);
}

#[test]
fn distincts_and_aggregates_answer_for_a_whole_key_or_a_part() {
    let project = Project::new();
    project.write(
        "t.toml",
        "source.sales = { path = 'in', settle = '0s', types = { day = 'date' } }
        distinct.once = { input = 'sales', on = 'id' }
        sink.out = { input = 'daily', path = 'daily.csv' }
        [aggregate.daily]
        input = 'once'
        group_by = ['city', 'day']
        select = ['sum(amount) AS revenue']
        having = 'count(*) > 1'",
    );
    project.write("in/a.csv", "id,city,day,amount\n1,Paris,2026-01-01,0.1\n2,Paris,2026-01-02,5\n");
    project.once(&[]).exits(0);
    project.write("in/b.csv", "id,city,day,amount\n1,Rome,2026-01-01,9\n3,Paris,2026-01-01,0.2\n");
    project.once(&[]).exits(0);
    assert_eq!(places(&why(&project, &["1"])["distincts"]["once"]["rows"]), ["in/a.csv:2 passed"]);
    let groups = |key: &[&str]| why(&project, key)["aggregates"]["daily"]["rows"].take();
    for key in [&["Paris", "2026-01-01"][..], &["Paris, 2026-01-01"], &["2026/1/1"]] {
        assert_eq!(places(&groups(key)), ["in/a.csv:2 group"]);
        assert_eq!(groups(key)[0]["cells"]["revenue"], "0.3");
    }
    assert_eq!(places(&groups(&["Paris"])), ["in/a.csv:2 group", "in/a.csv:3 hidden"]);
    assert_eq!(groups(&["Rome"]), json!([]));
}

#[test]
fn a_damaged_log_is_named() {
    let project = shop(LOOKUP);
    project.write("orders/a.csv", "id,user_id\n1,7\n").once(&["--workers=1"]).exits(0);
    let logs = crate::support::files(&project.path("t.state"));
    let log = logs.iter().find(|file| file.to_string_lossy().contains("-1-2-0-")).unwrap();
    std::fs::write(log, "joinflow").unwrap();
    project.joinflow(&["why", "t.toml", "7"]).exits(1).says(&["-1-2-0-", ".log is damaged"]);
}
