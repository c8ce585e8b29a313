//! Stops, restarts, deadlines, damaged state, rebuilds, receipts, and `watch` as a library.

use std::fs;
use std::time::{Duration, Instant};

use joinflow::{Error, Settings, Topology, WatchOptions};
use serde_json::json;

use crate::arrival::{copying, csv};
use crate::arrival_changes::joining;
use crate::support::files;
use crate::support::watch::until;

/// For a deadline to pass while nothing runs.
fn let_pass(millis: u64) {
    let start = Instant::now();
    until(|| start.elapsed() > Duration::from_millis(millis), true);
}

#[test]
fn orders_wait_for_their_users_and_are_then_joined_once() {
    let project = joining("match = 'latest'");
    let watching = project.watch();
    project.deliver("orders/a.csv", "order,user\na,1\nb,2\nc,1\n");
    let status = project.status();
    assert_eq!((&status["running"], &status["joins"]["j"]["waiting"]), (&json!(true), &json!(3)));
    assert_eq!(project.rows("out"), [""; 0]);
    project.deliver("users/a.csv", "user,name\n1,Ann\n");
    assert_eq!(project.rows("out"), ["a,1,Ann", "c,1,Ann"]);

    watching.signal(libc::SIGINT);
    watching.end().exits(0);
    assert_eq!(project.status()["running"], false);
    project.write("users/b.csv", "name,user\nBob,2\nAnna,1\n").once(&["--workers", "3"]).exits(0);
    assert_eq!(project.rows("out"), ["a,1,Ann", "b,2,Bob", "c,1,Ann"]);
}

#[test]
fn a_first_file_with_the_wrong_columns_is_held_until_there_is_a_right_one() {
    let project = joining("match = 'latest'");
    project.write("orders/a.csv", "order,user\na,1\n").once(&[]).exits(0);
    project.write("users/a.csv", "id,name\n1,Ann\n").once(&[]).exits(3).says(&["users/a.csv"]);
    project.write("users/b.csv", "user,name\n1,Bob\n").once(&[]).exits(3);
    assert_eq!(project.rows("out"), ["a,1,Bob"]);
}

#[test]
fn a_deadline_fires_on_idle_input_and_across_a_restart() {
    let project = joining("match = 'latest'\nwait = '300ms'");
    let watching = project.watch();
    project.deliver("orders/a.csv", "order,user\na,1\n");
    until(|| project.rows("unmatched"), ["a,1"]);
    watching.stop();
    project.write("orders/b.csv", "order,user\nb,2\n").once(&[]).exits(0);
    let_pass(300);
    project.once(&[]).exits(0);
    project.write("users/a.csv", "user,name\n1,Ann\n2,Bob\n").once(&[]).exits(0);
    assert_eq!(project.rows("unmatched"), ["a,1", "b,2"]);
    assert_eq!(project.rows("out"), [""; 0]);
}

#[test]
fn a_partner_that_came_while_it_was_stopped_counts_before_the_deadline() {
    let project = joining("match = 'latest'\nwait = '1h'");
    project.write("orders/a.csv", "order,user\na,1\nb,2\n").once(&[]).exits(0);
    project.write("t.toml", project.read("t.toml").replace("1h", "1ms"));
    project.write("users/a.csv", "user,name\n1,Ann\n");
    let _watching = project.watch();
    until(|| project.rows("unmatched"), ["b,2"]);
    assert_eq!(project.rows("out"), ["a,1,Ann"]);
}

#[test]
fn a_row_whose_partner_has_expired_gets_no_null_row() {
    let project = joining("match = 'all'\nkind = 'left'\nwait = '400ms'\nkeep = '100ms'");
    project.write("users/a.csv", "user,name\n1,Ann\n").write("orders/a.csv", "order,user\na,1\n");
    project.once(&[]).exits(0);
    let _watching = project.watch();
    until(|| project.status()["joins"]["j"]["held_right"].clone(), 0);
    project.deliver("orders/b.csv", "order,user\nb,1\n");
    until(|| project.rows("out"), ["a,1,Ann", "b,1,"]);
}

#[test]
fn damaged_or_newer_state_is_named_and_no_output_is_touched() {
    let project = joining("match = 'latest'");
    project.write("users/a.csv", "user,name\n1,Ann\n").write("orders/a.csv", "order,user\na,1\n");
    project.once(&[]).exits(0);
    project.write("orders/b.csv", "order,user\nb,1\n");
    let state = files(&project.path("t.state")).into_iter().filter(|file| !file.ends_with("lock"));
    let state: Vec<_> = state.collect();
    assert!(state.len() >= 3);
    for file in &state {
        let (good, name) = (fs::read(file).unwrap(), file.file_name().unwrap().to_str().unwrap());
        let (mut flipped, mut newer) = (good.clone(), good.clone());
        flipped[good.len() - 1] ^= 1;
        newer[8] += 1;
        let cut = good[..good.len() - 1].to_vec();
        let damaged = [vec![0; good.len()], cut, vec![], flipped].map(|bytes| (bytes, "--rebuild"));
        for (bytes, advice) in damaged.into_iter().chain([(newer, "newer")]) {
            fs::write(file, bytes).unwrap();
            project.once(&[]).exits(1).says(&[name, advice]);
            assert_eq!(project.rows("out"), ["a,1,Ann"]);
        }
        fs::write(file, good).unwrap();
    }
    project.write("t.state/manifest", "").once(&["--rebuild"]).exits(0);
    assert_eq!(project.rows("out"), ["a,1,Ann", "b,1,Ann"]);
}

#[test]
fn output_without_its_state_is_replaced_only_by_a_rebuild() {
    let project = copying("");
    project.write("in/a.csv", csv("1,10\n")).once(&[]).exits(0);
    fs::remove_dir_all(project.path("t.state")).unwrap();
    project.once(&[]).exits(1).says(&["--rebuild"]);
    project.once(&["--rebuild"]).exits(0);
    assert_eq!(project.rows("out"), ["1,10"]);
}

#[test]
fn a_rebuild_reads_the_archive_and_needs_force_when_a_file_is_gone() {
    let project = copying("after = { archive = 'done' }");
    project.write("in/a.csv", csv("1,10\nbad\n")).once(&[]).exits(3);
    project.write("in/a.csv", csv("2,20\n")).once(&[]).exits(0);
    project.write("in/b.csv", csv("3,30\n")).once(&["--rebuild"]).exits(3);
    assert_eq!(project.rows("out"), ["1,10", "2,20", "3,30"]);
    assert_eq!(files(&project.path("t.rejects")).len(), 1);

    fs::remove_file(project.path("done/a.csv")).unwrap();
    project.once(&["--rebuild"]).exits(1).says(&["in/a.csv", "--force"]);
    assert_eq!(project.rows("out").len(), 3);
    project.once(&["--rebuild", "--force"]).exits(0);
    assert_eq!(project.rows("out"), ["2,20", "3,30"]);
    assert_eq!(files(&project.path("t.rejects")).len(), 0);
}

#[test]
fn a_receipt_accounts_for_every_line() {
    let project = copying("where = \"id <> '3'\"");
    project.write("in/a.csv", "Sales report\nid,amt\n1,\"two\nlines\"\n\n2\n3,30\n4,40\n");
    project.once(&[]).exits(3);
    project.append("in/a.csv", ",\n5,50\n").once(&[]).exits(0);
    let receipt = &project.status()["files"][0];
    let counts = ["lines", "header", "rows", "rejected", "filtered", "continued", "skipped"];
    assert_eq!(counts.map(|count| receipt[count].as_u64().unwrap()), [10, 1, 5, 1, 1, 1, 3]);
    let text = project.joinflow(&["status", "t.toml", "--files"]).exits(0).stdout;
    assert!(text.contains("in/a.csv (s): 10 lines"), "{text}");
}

#[test]
fn wait_gives_up_and_says_why() {
    let project = copying("");
    let wait = |file| project.joinflow(&["wait", "t.toml", file, "--timeout", "10ms"]);
    wait("in/a.csv").exits(1).says(&["timed out", "not running"]);
    wait("elsewhere/a.csv").exits(2).says(&["no source"]);
}

#[test]
fn the_library_watches_inside_a_tokio_runtime() {
    let project = copying("");
    let topology = Topology::from_path(project.path("t.toml")).unwrap();
    let start = || joinflow::watch(&topology, &Settings::default(), WatchOptions::default());
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let watch = start().unwrap();
        assert!(matches!(start(), Err(Error::Locked { .. })));
        project.move_in("in/a.csv", csv("1,10\n"));
        watch.wait_for(project.path("in/a.csv"), Duration::from_secs(30)).unwrap();
        assert_eq!(project.rows("out"), ["1,10"]);
        assert!(watch.status().unwrap().running);
        assert_eq!(watch.shutdown().unwrap().status.sources["s"].rows, 1);
        drop(start().unwrap());
    });
    assert_eq!(project.status()["running"], false);
}
