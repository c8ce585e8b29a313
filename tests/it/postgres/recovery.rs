//! Kills joinflow and the server in the middle of a commit, and takes rows and tables away between commits.

use std::collections::BTreeMap;

use super::relay::Relay;
use super::{CORRECTED, STREAM};
use crate::support::postgres::{Database, Server};
use crate::support::watch::until;

/// The feed has a stream too, in which a repeated commit would show as repeated rows.
const EVENTS: &str = "
source.events.path = 'events'
sink.events = { input = 'events', postgres = '@', table = 'events' }";

/// Each version of the file keeps some rows, changes some, and has a city of its own.
fn version(number: i64) -> Vec<(i64, String, i64)> {
    let row = |id: i64| {
        (id, format!("c{}", if id == 0 { number + 9 } else { id % 3 }), id * (1 + id % 2 * number))
    };
    (0..6 + number % 3).map(row).collect()
}

fn file(number: i64) -> String {
    let lines =
        version(number).into_iter().map(|(id, city, amount)| format!("{id},{city},{amount}\n"));
    format!("id,city,amount\n{}", lines.collect::<String>())
}

#[track_caller]
fn assert_exact(database: &Database, number: i64, events: usize) {
    let (mut orders, mut totals) = (Vec::new(), BTreeMap::new());
    for (id, city, amount) in version(number) {
        orders.push(format!("{id}|{city}|{amount}"));
        *totals.entry(city).or_insert(0) += amount;
    }
    let totals = totals.into_iter().map(|(city, total)| format!("{city}|{total}"));
    let mut expected =
        Vec::from_iter(orders.into_iter().chain(totals).chain([format!("{events}|{events}")]));
    expected.sort();
    let all = "SELECT concat_ws('|', id, city, amount) FROM orders UNION ALL SELECT city || '|' || total FROM \
        reports.totals UNION ALL SELECT count(*) || '|' || count(DISTINCT n) FROM events";
    assert_eq!(database.sql(all), expected);
}

/// Holds a commit after its first request to the server, the next commit after its second, and so on until one
/// gets through. Every `stride`th request is tried.
fn interrupt_each_step(kills_server: bool, stride: usize) {
    let Some(mut server) = Server::new("5432") else { return };
    server.start(&[]);
    let (relay, database) = (Relay::start(server.socket()), server.database());
    let project = &database.project;
    project.write("t.toml", [CORRECTED, EVENTS].concat().replace('@', &relay.url));
    let mut watching =
        project.move_in("in/a.csv", file(0)).move_in("events/0.csv", "n\n0\n").watch();
    project.wait("in/a.csv").exits(0);
    let (mut number, mut events) = (0, 1);
    for is_correction in [true, false] {
        for step in (1..).step_by(stride) {
            relay.hold_after(step);
            let name =
                if is_correction { "in/a.csv".into() } else { format!("events/{events}.csv") };
            (number, events) =
                (number + i64::from(is_correction), events + usize::from(!is_correction));
            project.move_in(
                &name,
                if is_correction { file(number) } else { format!("n\n{events}\n") },
            );
            let is_visible = || {
                project.joinflow(&["wait", "t.toml", &name, "--timeout", "20ms"]).code == Some(0)
            };
            until(|| relay.is_holding() || is_visible(), true);
            let was_held = relay.is_holding();
            relay.hold_after(i64::MAX);
            if kills_server {
                server.crash();
                server.start(&[]);
            } else {
                drop(watching);
                watching = project.spawn_watch(&[]);
            }
            project.wait(&name).exits(0);
            assert_exact(&database, number, events);
            if !was_held {
                assert!(step > 5);
                break;
            }
        }
    }
}

#[test]
fn the_tables_are_exact_after_joinflow_is_killed_at_each_step() {
    interrupt_each_step(false, 1);
}

#[test]
fn the_tables_are_exact_after_the_server_is_killed() {
    interrupt_each_step(true, 3);
}

#[test]
fn watch_waits_for_a_server_that_is_down_and_says_why() {
    let Some(mut server) = Server::new("5432") else { return };
    let database = server.database();
    let project = database.topology(STREAM).move_in("in/1.csv", "n\n1\n");
    let watching = project.spawn_watch(&[]);
    let is_down = || project.status()["outages"][0]["end"] == "the table t of [sink.out]";
    until(is_down, true);
    server.start(&[]);
    project.wait("in/1.csv").exits(0);
    server.crash();
    project.move_in("in/2.csv", "n\n2\n");
    until(is_down, true);
    watching.stop();
    server.start(&[]);
    project.once(&[]).exits(0);
    assert_eq!(database.sql("TABLE t"), ["1", "2"]);
}

#[test]
fn a_table_that_has_lost_rows_is_written_again() {
    let Some(database) = Database::new() else { return };
    let project = database.topology(&[CORRECTED, EVENTS].concat());
    project.move_in("in/a.csv", file(1)).move_in("events/0.csv", "n\n0\n").once(&[]).exits(0);
    database.sql("DROP TABLE reports.totals; DELETE FROM orders WHERE id = '1'");
    project.once(&[]).exits(0);
    assert_exact(&database, 1, 1);
    project.move_in("in/a.csv", file(2)).once(&[]).exits(0);
    assert_exact(&database, 2, 1);
}

#[test]
fn a_stream_whose_database_was_restored_needs_a_rebuild() {
    let Some(database) = Database::new() else { return };
    let project = database.topology(STREAM);
    let watching = project.watch();
    project.deliver("in/1.csv", "n\n1\n");
    database.sql("CREATE TABLE backup AS TABLE _joinflow_commits");
    project.deliver("in/2.csv", "n\n2\n");
    database.sql("DELETE FROM t WHERE n = '2'; TRUNCATE _joinflow_commits; INSERT INTO _joinflow_commits TABLE backup");
    project.move_in("in/3.csv", "n\n3\n");
    watching.end().exits(1).says(&["restored", "watch --rebuild"]);
    project.once(&[]).exits(1).says(&["restored", "watch --rebuild"]);
    project.once(&["--rebuild"]).exits(0);
    assert_eq!(database.sql("TABLE t"), ["1", "2", "3"]);
}

#[test]
fn the_sink_of_a_stream_may_be_renamed_but_must_not_miss_rows() {
    let Some(database) = Database::new() else { return };
    database.topology(STREAM).move_in("in/1.csv", "n\n1\n").once(&[]).exits(0);
    let renamed = STREAM.replace("sink.out", "sink.renamed");
    database.topology(&renamed).move_in("in/2.csv", "n\n2\n").once(&[]).exits(0);
    assert_eq!(database.sql("TABLE t"), ["1", "2"]);
    let project = database.topology(&renamed.replace("'t'", "'u'"));
    project.joinflow(&["check", "t.toml", "--watch"]).exits(1).says(&["has missed the rows"]);
    project.once(&[]).exits(1).says(&["has missed the rows", "watch --rebuild"]);
}

#[cfg(feature = "cluster")]
#[test]
fn a_cluster_with_little_memory_keeps_the_tables_exact() {
    let Some(database) = Database::new() else { return };
    let project =
        database.topology(&[CORRECTED, EVENTS].concat()).move_in("events/0.csv", "n\n0\n");
    for (number, flag) in [(1, "--quiet"), (2, "--quiet"), (2, "--rebuild")] {
        if flag != "--rebuild" {
            project.move_in("in/a.csv", file(number));
        }
        project.on_cluster(2, &["watch", "t.toml", "--once", "--memory", "64MiB", flag]).exits(0);
        assert_exact(&database, number, 1);
    }
    database.topology(STREAM).on_cluster(2, &["run", "t.toml"]).exits(0);
    assert_eq!(database.sql("TABLE t").len(), version(2).len());
}

#[cfg(feature = "s3")]
#[test]
fn the_state_may_be_in_a_bucket() {
    let Some((database, bucket)) = Database::new().zip(crate::support::bucket::Bucket::new())
    else {
        return;
    };
    let topology = [CORRECTED, EVENTS].concat().replace('@', &database.url);
    bucket.project.write("t.toml", topology).move_in("events/0.csv", "n\n0\n");
    for number in [1, 2] {
        bucket.project.move_in("in/a.csv", file(number));
        bucket.joinflow(&["watch", "t.toml", "--once", "--state", "@state"]).exits(0);
        assert_exact(&database, number, 1);
    }
}
