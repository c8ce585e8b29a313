//! `joinflow withdraw` takes a file back, and keeps it out until its content changes.

use std::fs;

use joinflow::{Error, Settings, Topology, WatchOptions, Withdrawn};
use serde_json::json;

use crate::arrival::csv;
use crate::arrival_changes::{gzip, joining};
use crate::corrections::{FOLLOWS_DELETIONS, settles_on, versions, week};
use crate::support::{Outcome, Project};

fn withdraw(project: &Project, file: &str) -> Outcome {
    project.joinflow(&["withdraw", "t.toml", file])
}

#[test]
fn a_running_watch_has_taken_the_rows_back_when_the_command_returns() {
    let project = week("corrections = true");
    let _watching = project.watch();
    for _ in 0..2 {
        withdraw(&project, "in/tue.csv").exits(0);
        assert_eq!(project.rows("out"), ["1,10"]);
        assert_eq!(project.status()["sources"]["s"]["withdrawn_rows"], 2);
    }
    assert_eq!(versions(&project)[1], json!(["in/tue.csv", 1, "withdrawn"]));
    project.joinflow(&["resolve", "t.toml", "in/tue.csv", "--replace"]).exits(0);
    project.wait("in/tue.csv").exits(0);
    assert_eq!(project.rows("out"), ["1,10", "2,20", "3,30"]);
    withdraw(&project, "in/never.csv").exits(1).says(&["has not been read"]);
    withdraw(&project, "elsewhere.csv").exits(2).says(&["no source"]);
}

#[test]
fn a_file_stays_out_wherever_it_goes_until_its_content_changes() {
    for keys in ["corrections = true\non_change = 'hold'", FOLLOWS_DELETIONS] {
        let project = week(keys);
        withdraw(&project, "in/tue.csv").exits(0).says(&["stopped"]);
        settles_on(&project, &["1,10"]);
        settles_on(project.move_in("in/tue.csv", csv("2,20\n3,30\n")), &["1,10"]);
        project.rename("in/tue.csv", "tue.csv").once(&[]).exits(0);
        settles_on(project.rename("tue.csv", "in/x.csv"), &["1,10"]);
        settles_on(project.append("in/x.csv", "4,40\n"), &["1,10", "2,20", "3,30", "4,40"]);
        withdraw(&project, "in/x.csv").exits(0);
        fs::remove_file(project.path("in/x.csv")).unwrap();
        settles_on(project.write("in/x.csv.gz", gzip(&csv("2,20\n3,30\n4,40\n"))), &["1,10"]);
        settles_on(project.move_in("in/x.csv.gz", gzip(&csv("2,25\n"))), &["1,10", "2,25"]);
    }
}

#[test]
fn a_version_that_is_held_or_unread_when_its_file_is_withdrawn_stays_out_too() {
    for (is_held, flags) in [(true, &[][..]), (false, &[]), (false, &["--rebuild"])] {
        let project = week("corrections = true\non_change = 'hold'");
        project.move_in("in/tue.csv", csv("2,25\n"));
        if is_held {
            project.once(&[]).exits(3);
        }
        withdraw(&project, "in/tue.csv").exits(0);
        project.once(flags).exits(0);
        settles_on(&project, &["1,10"]);
    }
}

#[test]
fn a_file_that_after_has_removed_is_named_by_its_path_or_its_name_in_the_archive() {
    let project = week("corrections = true\nafter = { archive = 'done' }");
    project.write("in/tue.csv", csv("2,25\n")).once(&[]).exits(0);
    withdraw(&project, "done/tue.csv").exits(0);
    settles_on(&project, &["1,10", "2,25"]);
    withdraw(&project, "tue~2.csv").exits(0);
    withdraw(&project, "in/mon.csv").exits(0);
    settles_on(&project, &[]);
    project.write("in/mon.csv", csv("1,10\n")).once(&[]).exits(3).says(&["duplicate"]);
    project.joinflow(&["resolve", "t.toml", "in/mon.csv", "--as-new"]).exits(0);
    settles_on(&project, &["1,10"]);

    let project = week("corrections = true\nafter = 'delete'");
    withdraw(&project, "in/tue.csv").exits(0);
    project.once(&[]).exits(0);
    assert_eq!(project.rows("out"), ["1,10"]);
}

#[test]
fn without_corrections_the_decision_waits_for_a_rebuild() {
    for keys in ["", "corrections = '1ms'"] {
        let project = week(keys);
        withdraw(&project, "in/tue.csv").exits(3).says(&["`corrections`", "--rebuild"]);
        project.once(&[]).exits(0).says(&["in/tue.csv is to be withdrawn"]);
        assert_eq!(project.rows("out").len(), 3);
        let dry_run = project.joinflow(&["watch", "t.toml", "--rebuild", "--dry-run"]).exits(0);
        assert_eq!(dry_run.stdout, "sink all: 3 rows now, 1 after\n");
        project.once(&["--rebuild"]).exits(0);
        settles_on(&project, &["1,10"]);
        settles_on(project.move_in("in/tue.csv", csv("2,25\n")), &["1,10", "2,25"]);
    }
}

#[test]
fn a_withdrawal_outlasts_turning_corrections_off_and_on() {
    let project = week("corrections = true");
    project.move_in("in/mon.csv", csv("1,15\n")).once(&[]).exits(0);
    withdraw(&project, "in/tue.csv").exits(0);
    project.once(&[]).exits(0);
    for (from, to) in [("= true", "= false"), ("= false", "= true")] {
        project.write("t.toml", project.read("t.toml").replace(from, to)).once(&[]).exits(2);
        project.once(&["--rebuild"]).exits(0);
        settles_on(&project, &["1,15"]);
    }
}

#[test]
fn a_rebuild_joins_old_rows_with_a_lookup_that_was_withdrawn_later() {
    let project = joining("match = 'latest'");
    let topology =
        project.read("t.toml").replace("path = 'users'", "path = 'users', corrections = true");
    project.write("t.toml", topology).write("users/u.csv", "user,tier\n1,gold\n");
    project.write("orders/a.csv", "order,user\na,1\n").once(&[]).exits(0);
    withdraw(&project, "users/u.csv").exits(0);
    settles_on(project.write("orders/b.csv", "order,user\nb,1\n"), &["a,1,gold"]);
    project.once(&["--rebuild", "--restate"]).exits(0);
    settles_on(&project, &[]);
}

#[test]
fn a_program_withdraws_a_file() {
    let project = week("corrections = true");
    let (topology, settings) =
        (Topology::from_path(project.path("t.toml")).unwrap(), Settings::default());
    let withdraw = |name| joinflow::withdraw(&topology, &settings, &project.path(name));
    assert_eq!(withdraw("in/mon.csv").unwrap(), Withdrawn::Recorded);
    let watch = joinflow::watch(&topology, &settings, WatchOptions::default()).unwrap();
    assert_eq!(withdraw("in/tue.csv").unwrap(), Withdrawn::Done);
    assert!(matches!(withdraw("in/wed.csv"), Err(Error::NotRead { .. })));
    assert_eq!(watch.shutdown().unwrap().status.sources["s"].withdrawn_rows, 3);
}
