//! `pending`, and the near misses that it, `run` and `join` point out.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Project, rows, table};

/// `join` has further keys of the join.
pub fn shop(join: &str) -> Project {
    let project = Project::new();
    project.write(
        "t.toml",
        format!(
            "[source.orders]\npath = 'orders'\nsettle = '0s'\n\
             [source.users]\npath = 'users'\nsettle = '0s'\n\
             [sink.out]\ninput = 'named'\npath = 'out'\n\
             [join.named]\nleft = 'orders'\nright = 'users'\n{join}\n"
        ),
    );
    project
}

pub const LOOKUP: &str = "on = 'user_id'\nmatch = 'latest'";

fn pending(project: &Project, flags: &[&str]) -> Value {
    let outcome = project.joinflow(&[&["pending", "t.toml", "--json"], flags].concat());
    outcome.exits(0).json()["joins"]["named"].take()
}

fn counts(side: &Value) -> BTreeMap<String, u64> {
    let entry = |key: &Value| (key["key"].as_str().unwrap().into(), key["rows"].as_u64().unwrap());
    side["keys"].as_array().unwrap().iter().map(entry).collect()
}

#[test]
fn keys_come_oldest_first_with_their_first_row_running_or_not() {
    let project = shop(&format!("{LOOKUP}\nwait = '1h'"));
    assert_eq!(pending(&project, &[])["waiting"], 0);
    let watching = project.watch();
    project.deliver("orders/a.csv", "id,user_id\n1,9\n2,7\n3,8\n4,8\n");
    project.deliver("orders/b.csv", "id,user_id\n5,6\n6,6\n7,6\n8,9\n");
    project.deliver("users/u.csv", "user_id,name\n7,Ada\n");
    project.move_in("users/v.csv", "user_id,name\n8,\"Bo\n").wait("users/v.csv").exits(3);
    let check = || {
        let found = pending(&project, &["--rows"]);
        assert_eq!((&found["waiting"], &found["distinct_keys"]), (&json!(7), &json!(3)));
        let brief = |key: &Value| json!([key["key"], key["rows"], key["file"], key["line"]]);
        assert_eq!(
            Value::from_iter(found["keys"].as_array().unwrap().iter().map(brief)),
            json!([
                ["9", 2, "orders/a.csv", 2],
                ["8", 2, "orders/a.csv", 4],
                ["6", 3, "orders/b.csv", 2]
            ])
        );
        assert!(found["keys"][0]["expires_in_seconds"].as_f64().unwrap() > 3000.0);
        assert_eq!(found["rows"][6]["cells"], json!({"id": "8", "user_id": "9"}));
        assert_eq!(found["held"][0]["file"], "users/v.csv");
    };
    check();
    watching.stop();
    check();
    let text = project.joinflow(&["pending", "t.toml", "--limit", "2"]).exits(0).stdout;
    for phrase in ["7 rows of orders wait for 3 keys of users", "orders/a.csv:4", "1 more key"] {
        assert!(text.contains(phrase), "{text}");
    }
}

#[test]
fn the_line_that_is_shown_joins_the_near_misses() {
    for (orders, users, table) in [
        (["0072", "5"], ["72", "5"], "source.users"),
        (["7", "8"], ["7.0", "8.00"], "source.users"),
        (["Ann@X.org", "ÉMILE"], ["ann@x.org", "émile"], "join.named"),
        (["00A7", "0"], ["A7", "0"], "join.named"),
        (["007.0", "Bo"], ["7", "bo"], "join.named"),
    ] {
        let project = shop(LOOKUP);
        project.write("orders/a.csv", format!("id,user_id\n1,{}\n2,{}\n", orders[0], orders[1]));
        project.write("users/u.csv", format!("user_id,name\n{},a\n{},b\n", users[0], users[1]));
        project.once(&[]).exits(0);
        let found = pending(&project, &[]);
        assert_eq!(found["keys"][0]["near_miss"], users[0]);
        let fix = &found["near_misses"]["fix"];
        let line = fix["lines"][0].as_str().unwrap();
        assert_eq!(fix["table"], table);
        assert!(project.joinflow(&["pending", "t.toml"]).stdout.contains(line));

        let old = project.read("t.toml");
        let old = if line.starts_with("on") { old.replace("on = 'user_id'", "") } else { old };
        project.write("t.toml", old.replace(&format!("[{table}]"), &format!("[{table}]\n{line}")));
        project.joinflow(&["pending", "t.toml"]).exits(2).says(&["--rebuild"]);
        project.once(&["--rebuild"]).exits(0);
        assert_eq!(project.rows("out").len(), 2, "{line}");
        assert!(project.rows("out")[0].starts_with(&format!("1,{},", orders[0])));
    }
}

#[test]
fn only_the_column_that_differs_is_rewritten() {
    let project =
        shop("left_on = ['shop', 'item code']\nright_on = ['shop', 'sku']\nmatch = 'all'");
    project
        .write("orders/a.csv", "shop,item code\n1,ab\n")
        .write("users/u.csv", "shop,sku\n1,AB\n");
    project.once(&[]).exits(0);
    assert_eq!(
        pending(&project, &[])["near_misses"]["fix"]["lines"],
        json!([
            r#"left_on = ["shop", "lower(\"item code\")"]"#,
            r#"right_on = ["shop", "lower(sku)"]"#
        ])
    );
}

#[test]
fn right_rows_wait_too_in_a_reconciliation() {
    let project = shop("on = 'k'\nmatch = 'once'\ncondition = 'a = b'");
    project.write("orders/a.csv", "k,a\n1,x\n2,x\n").write("users/u.csv", "k,b\n1,x\n1,x\n2,y\n");
    project.once(&[]).exits(0);
    let found = pending(&project, &[]);
    assert_eq!(
        (&found["keys"][0]["key"], &found["keys"][0]["is_known"]),
        (&json!("2"), &json!(true))
    );
    assert_eq!(counts(&found["right"]), [("1".into(), 1), ("2".into(), 1)].into());
}

/// The rows are too many to be kept from the first reading, and are removed, marked, and moved to
/// other workers and into buckets.
#[test]
fn counts_agree_with_a_model_over_commits_and_changes_of_workers() {
    for matching in ["latest", "all"] {
        let project = shop(&format!("on = 'k'\nmatch = '{matching}'\nselect = ['k']"));
        let mut random = fastrand::Rng::with_seed(7);
        let (mut waiting, mut known) = (BTreeMap::<String, u64>::new(), Vec::new());
        for (round, (workers, memory)) in
            [("1", "1GiB"), ("1", "1GiB"), ("3", "4MiB"), ("3", "4MiB")].into_iter().enumerate()
        {
            let mut draw =
                |count| Vec::from_iter((0..count).map(|_| random.u32(..400).to_string()));
            let (orders, users, filler) =
                (draw(3000), draw(40), "x".repeat(if round == 0 { 1800 } else { 1 }));
            let lines = table("k,note", orders.len(), |n| format!("{},{filler}", orders[n]));
            project.write(&format!("orders/{round}.csv"), lines);
            project.write(&format!("users/{round}.csv"), table("k", 40, |n| users[n].clone()));
            project.once(&["--workers", workers, "--memory", memory]).exits(0);
            orders.into_iter().for_each(|key| *waiting.entry(key).or_default() += 1);
            known.extend(users);
            waiting.retain(|key, _| !known.contains(key));
            assert_eq!(counts(&pending(&project, &[])), waiting, "{matching}, round {round}");
            let (key, rows) = waiting.first_key_value().unwrap();
            for (key, rows) in [(key, *rows), (&known[known.len() - 1], 0)] {
                let why = project.joinflow(&["why", "t.toml", key, "--json"]).exits(0).json();
                assert_eq!(why["joins"]["named"]["left"]["waiting"], rows);
            }
        }
    }
}

#[test]
fn cells_stay_text_and_a_closed_pipe_is_no_failure() {
    let project = shop(LOOKUP);
    let orders = table("id,user_id", 20_000, |n| format!("{n},\"\x1b[2J\n{n}\""));
    project.write("orders/\x1b[31m.csv", orders).once(&[]).exits(0);
    let text = project.joinflow(&["pending", "t.toml", "--rows", "--limit=3"]).exits(0).stdout;
    assert!(!text.contains('\x1b') && text.contains(r"[2J\n2"), "{text}");
    for format in ["--rows", "--json"] {
        let mut command = project.command(&["pending", "t.toml", "--limit=20000", format]);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();
        let ended = child.wait_with_output().unwrap();
        assert_eq!((ended.status.code(), &ended.stderr[..]), (Some(0), &b""[..]));
    }
}

#[test]
fn run_and_join_give_the_hint_when_most_rows_find_no_partner() {
    let project = shop("on = 'user_id'");
    project.write("orders/a.csv", "id,user_id\n1,007\n2,008\n3,9\n");
    project.write("users/u.csv", "user_id,name\n7,Ada\n8,Bo\n9,Cy\n");
    project.joinflow(&["run", "t.toml", "--quiet"]).exits(0).says(&[
        "orders has `007`; users has `7`",
        "leading zeros",
        "[source.users]",
        r#"types = { user_id = "integer" }"#,
    ]);
    let join = |on: &str| project.joinflow(&["join", "orders", "users", "--on", on]).exits(0);
    join("user_id").says(&["--on 'CAST(user_id AS INTEGER)'"]);
    let fixed = join("CAST(user_id AS INTEGER)");
    assert!(rows(&fixed.stdout).len() == 3 && !fixed.stderr.contains("hint"), "{fixed:?}");
    join("id=name").says(&["orders has keys such as `1`", "is the key right?"]);
    project.write("orders/b.csv", "id,user_id\n4,7\n5,8\n");
    assert!(!join("user_id").stderr.contains("hint"));
}
