//! Resumes from the state that earlier versions wrote for a feed: the pairs that `prefer` made, the
//! values that `expect` has seen, and an event that `[notify]` could not deliver.
//!
//! A sample is never made again. `stored_state` says how one is added.

use serde_json::Value;

use crate::stored_state::every_sample_gives;
use crate::support::Project;

const TOPOLOGY: &str = r#"
source.invoices = { path = "in/invoices", settle = "0s", corrections = true, types = { due = "decimal" } }
sink.paired = { input = "paired", path = "out/paired.csv" }
notify = { command = ["sh", "-c", "test -e up && cat >> events"], on = ["rejected"] }

[source.payments]
path = "in/payments"
settle = "0s"
corrections = true
types = { paid = "decimal" }
expect = { within = "1ms", per = "store" }

[join.paired]
left = "invoices"
right = "payments"
on = []
match = "once"
condition = "abs(paid - due) <= 0.05"
prefer = "abs(paid - due)"
select = ["invoice", "payment"]
"#;

const PAYMENTS: &str = "payment,store,paid\n";

pub fn first_half(memory: &str) -> Project {
    let project = Project::new();
    project.write("t.toml", TOPOLOGY).write("in/invoices/1.csv", "invoice,due\na,100.00\nb,200\n");
    let payments = "p,north,100.04\nq,south,200.01\nr,north,many\n";
    project.write("in/payments/1.csv", [PAYMENTS, payments].concat());
    project.once(&["--workers", "2", "--memory", memory]).exits(3);
    project
}

/// Returns the pairs, the overdue stores, and the files that the events name.
fn second_half(project: &Project, memory: &str) -> [Vec<String>; 3] {
    project.write("up", "").write("in/payments/2.csv", [PAYMENTS, "s,west,99.99\n"].concat());
    project.once(&["--workers", "3", "--memory", memory]).exits(0);
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let overdue = project.status()["sources"]["payments"]["overdue"].take();
    let mut stores = Vec::from_iter(overdue.as_array().unwrap().iter().map(|it| text(&it["key"])));
    stores.sort();
    let events = project.read("events");
    let events = events.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    [project.rows("out/paired.csv"), stores, events.map(|event| text(&event["file"])).collect()]
}

#[test]
fn every_sample_of_a_feed_resumes_as_if_this_version_had_written_it() {
    let expected = second_half(&first_half("1GiB"), "1GiB");
    assert_eq!(expected[0], ["a,s", "b,q"]);
    assert_eq!(expected[1], ["north", "south", "west"]);
    assert_eq!(expected[2], ["in/payments/1.csv"]);
    every_sample_gives(TOPOLOGY, &expected, second_half);
}
