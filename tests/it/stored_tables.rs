//! Resumes from the state that earlier versions wrote for tables: retained rows, every operator that
//! takes rows back, a query, and the sinks that store their rows.
//!
//! A sample is never made again. `stored_state` says how one is added.

use std::fs;

use crate::stored_state::every_sample_gives;
use crate::support::Project;

const TOPOLOGY: &str = r#"
source.orders = { path = "in/orders", settle = "0s", corrections = true, on_delete = "withdraw" }
source.users = { path = "in/users", settle = "0s", corrections = true }
join.all = { left = "orders", right = "users", on = "user", match = "all", kind = "full" }
join.latest = { left = "orders", right = "users", on = "user", match = "latest" }
join.once = { left = "orders", right = "users", on = "user", match = "once" }
distinct.last = { input = "orders", on = "user", pick = "last" }
query.ranked.sql = "SELECT id, rank() OVER (PARTITION BY user ORDER BY amount) AS place FROM orders"
sink.all = { input = "all", path = "out/all" }
sink.waiting = { input = "all.waiting", path = "out/waiting.csv" }
sink.latest = { input = "latest", path = "out/latest", mode = "changes" }
sink.once = { input = "once", path = "out/once.csv" }
sink.last = { input = "last", path = "out/last.csv" }
sink.ranked = { input = "ranked", path = "out/ranked.csv" }
sink.totals = { input = "totals", path = "out/totals.csv" }

[aggregate.totals]
input = "all"
group_by = "city"
select = [
    "count(*) AS n", "count(DISTINCT id) AS ids", "sum(amount) AS total", "sum(amount::DOUBLE) AS float",
    "stddev(amount) AS spread", "max(amount) AS most", "arg_min(id, amount) AS least", "median(amount) AS middle",
]
"#;

const SINKS: [&str; 7] =
    ["all", "waiting.csv", "latest", "once.csv", "last.csv", "ranked.csv", "totals.csv"];

pub fn first_half(memory: &str) -> Project {
    let (project, settings) = (Project::new(), ["--workers", "2", "--memory", memory]);
    project
        .write("t.toml", TOPOLOGY)
        .write("in/users/1.csv", "user,city\n1,Oslo\n2,Rome\n5,Bern\n");
    project.write("in/orders/1.csv", "id,user,amount\na,1,1.50\nb,2,2\nc,2,0.1\nd,3,4\n");
    project.write("in/orders/2.csv", "id,user,amount\ne,1,7\nf,5,3\n").once(&settings).exits(0);
    project.write("in/orders/2.csv", "id,user,amount\ng,2,9\ne,1,7\n").once(&settings).exits(0);
    project
}

fn second_half(project: &Project, memory: &str) -> [Vec<String>; SINKS.len()] {
    fs::remove_file(project.path("in/orders/2.csv")).unwrap();
    project.write("in/orders/1.csv", "id,user,amount\na,1,1.50\nh,1,8\nc,2,0.2\nd,3,4\ni,4,1\n");
    project.write("in/users/1.csv", "user,city\n1,Graz\n2,Rome\n3,Lima\n");
    project.once(&["--workers", "3", "--memory", memory]).exits(0);
    let mut sinks = SINKS.map(|sink| project.rows(&format!("out/{sink}")));
    // The changes are compared without the columns that number their commits and rows.
    sinks[2].iter_mut().for_each(|row| *row = Vec::from_iter(row.split(',').take(4)).join(","));
    sinks
}

#[test]
fn every_sample_of_tables_resumes_as_if_this_version_had_written_it() {
    let expected = second_half(&first_half("1GiB"), "1GiB");
    assert_eq!(expected[1], ["i,4,1"]);
    every_sample_gives(TOPOLOGY, &expected, second_half);
}
