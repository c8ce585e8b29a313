//! Resumes from the state that earlier versions wrote, which `tests/samples/` keeps.
//!
//! A sample is never made again. For a new format version, add one with
//! `JOINFLOW_NEW_SAMPLE=format-N cargo test --test it stored_state -- --ignored`.

use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};

use crate::arrival_changes::gzip;
use crate::support::{Project, files};

/// Every node that has state, and every accumulator.
const TOPOLOGY: &str = r#"
source.orders = { path = "in/orders", settle = "0s", types = { at = "date", amount = "decimal" } }
source.users = { path = "in/users", settle = "0s", types = { since = "date" } }
source.ticks = { path = "in/ticks", settle = "0s", after = "delete" }
join.latest = { left = "orders", right = "users", on = "user", match = "latest" }
join.all = { left = "orders", right = "users", on = "user", match = "all", kind = "full", wait = "36500d" }
join.once = { left = "orders", right = "users", on = "user", match = "once" }
distinct.first = { input = "orders", on = "user" }
aggregate.ticked = { input = "ticks", select = "count(*) AS ticks" }
sink.latest = { input = "latest", path = "out/latest.csv" }
sink.all = { input = "all", path = "out/all" }
sink.once = { input = "once", path = "out/once" }
sink.asof = { input = "asof", path = "out/asof" }
sink.first = { input = "first", path = "out/first" }
sink.totals = { input = "totals", path = "out/totals.csv" }
sink.ticked = { input = "ticked", path = "out/ticked.csv" }

[join.asof]
left = "orders"
right = "users"
on = "user"
match = "asof"
left_time = "at"
right_time = "since"
wait = "36500d"

[aggregate.totals]
input = "orders"
group_by = "user"
select = [
    "count(*) AS n", "count(DISTINCT at) AS days", "approx_count_distinct(id) AS about",
    "sum(amount) AS total", "avg(amount) AS mean", "sum(amount::DOUBLE) AS float",
    "min(at) AS earliest", "max(amount) AS most", "arg_max(id, amount) AS largest",
    "any_value(id) AS any", "bool_or(amount > 2) AS large", "stddev(amount) AS spread",
    "string_agg(id, '+' ORDER BY amount) AS ids",
]
"#;

const SINKS: [&str; 7] = ["latest.csv", "all", "once", "asof", "first", "totals.csv", "ticked.csv"];
/// Enough receipts to make the ledger write a sorted run.
const TICKS: usize = 1500;
const ORDERS: &str = "id,user,at,amount\n";
const USERS: &str = "user,since,city\n";

pub fn samples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples")
}

fn first_half(memory: &str) -> Project {
    let project = Project::new();
    let orders = "a,1,2026-01-05,1.50\nb,2,2026-01-06,2\nc,2,2026-01-07,0.1\nd,3,2026-01-08,4\n";
    project.write("t.toml", TOPOLOGY).write("in/orders/1.csv", [ORDERS, orders].concat());
    project.write("in/users/1.csv", [USERS, "1,2026-01-01,Oslo\n4,2026-01-01,Rome\n"].concat());
    (0..TICKS).for_each(|tick| {
        _ = project.write(&format!("in/ticks/{tick}.csv"), format!("tick\n{tick}\n"))
    });
    let settings = ["--workers", "2", "--memory", memory];
    project.once(&settings).exits(0);
    project.write("in/users/2.csv", [USERS, "3,2026-01-02,Lima\n4,2026-01-03,Bern\n"].concat());
    project.once(&settings).exits(0);
    project
}

/// Returns the rows of each sink.
fn second_half(project: &Project, memory: &str) -> [Vec<String>; SINKS.len()] {
    let orders = "e,1,2026-01-09,7\nf,4,2026-01-02,0.25\ng,2,2026-01-07,0.2\n";
    let users = "2,2026-01-01,Kyiv\n1,2026-02-01,Graz\n2,2026-02-01,Pune\n";
    project.write("in/orders/2.csv", [ORDERS, orders].concat());
    project
        .write("in/users/3.csv", [USERS, users].concat())
        .write("in/ticks/0.csv", "tick\nlast\n");
    project.once(&["--workers", "3", "--memory", memory]).exits(0);
    assert_eq!(project.status()["files"].as_array().unwrap().len(), TICKS + 6);
    SINKS.map(|sink| project.rows(&format!("out/{sink}")))
}

/// Hidden names too, since a sink's owner is kept in one.
pub fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() { copy_folder(&from, &to) } else { _ = fs::copy(from, to).unwrap() }
    }
}

/// Checks that each sample of this topology gives the expected result, in memory and spilled.
pub fn every_sample_gives<T: PartialEq + Debug>(
    topology: &str,
    expected: &T,
    second_half: fn(&Project, &str) -> T,
) {
    let mut found = files(&samples());
    found.retain(|file| file.ends_with("t.toml") && fs::read_to_string(file).unwrap() == topology);
    assert!(found.len() >= 2);
    for (file, memory) in found.iter().flat_map(|it| [(it, "1GiB"), (it, "1")]) {
        let project = Project::new();
        copy_folder(file.parent().unwrap(), &project.path(""));
        assert_eq!(&second_half(&project, memory), expected, "{}", file.display());
    }
}

#[test]
fn every_sample_resumes_as_if_this_version_had_written_it() {
    let expected = second_half(&first_half("1GiB"), "1GiB");
    assert!(expected.iter().all(|rows| !rows.is_empty()));
    every_sample_gives(TOPOLOGY, &expected, second_half);
}

#[test]
fn the_files_of_a_format_1_state_are_known_by_their_content() {
    let project = Project::new();
    copy_folder(&samples().join("format-1/in-memory"), &project.path(""));
    project.once(&[]).exits(0);
    let before = project.rows("out/totals.csv");
    project.write("in/orders/again.csv", project.read("in/orders/1.csv"));
    project.once(&[]).exits(3).says(&["holding in/orders/again.csv", "as in/orders/1.csv"]);
    fs::remove_file(project.path("in/orders/again.csv")).unwrap();
    assert_eq!(project.rows("out/totals.csv"), before);

    let longer = project.read("in/orders/1.csv") + "e,9,2026-01-09,7\n";
    fs::remove_file(project.path("in/orders/1.csv")).unwrap();
    project.write("in/orders/1.csv.1.gz", gzip(&longer)).once(&[]).exits(0);
    assert_eq!(project.status()["sources"]["orders"]["rows"], 5);
}

#[test]
#[ignore = "writes to tests/samples"]
fn add_a_sample() {
    let sample = samples().join(std::env::var("JOINFLOW_NEW_SAMPLE").unwrap());
    assert!(!sample.exists(), "{} must stay as it is", sample.display());
    for (name, memory) in [("in-memory", "1GiB"), ("spilled", "1")] {
        copy_folder(&first_half(memory).path(""), &sample.join(name));
        let tables = crate::stored_tables::first_half(memory);
        copy_folder(&tables.path(""), &sample.join(format!("tables-{name}")));
        let feeds = crate::stored_feeds::first_half(memory);
        copy_folder(&feeds.path(""), &sample.join(format!("feeds-{name}")));
    }
}
