//! A rebuild reproduces what was published, or says why it cannot and changes nothing.

use std::fs;

use crate::arrival::{copying, csv};
use crate::arrival_changes::{gzip, joining};
use crate::support::watch::until;
use crate::support::{Project, files};

const REBUILD: &str = "--rebuild";

fn edit(project: &Project, from: &str, to: &str) {
    project.write("t.toml", project.read("t.toml").replace(from, to));
}

/// Everything that lies in the project, hidden or not.
fn photograph(project: &Project) -> Vec<(std::path::PathBuf, Vec<u8>)> {
    let (mut found, mut folders) = (Vec::new(), vec![project.path("")]);
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            match fs::read(&path) {
                Ok(bytes) => found.push((path, bytes)),
                Err(_) => folders.push(path),
            }
        }
    }
    found.sort();
    found
}

#[track_caller]
fn is_refused(project: &Project, flags: &[&str], phrases: &[&str]) {
    let before = photograph(project);
    project.once(&[&[REBUILD], flags].concat()).exits(1).says(phrases);
    assert!(photograph(project) == before, "a refused rebuild changed something");
}

/// Order `a` comes while its user is bronze, and `b` once a file of this name has made the user gold.
fn promoted(by: &str) -> Project {
    let project = joining("match = 'latest'");
    project
        .write("users/1.csv", "user,tier\n1,bronze\n")
        .write("orders/a.csv", "order,user\na,1\n");
    project.once(&[]).exits(0);
    project.write(by, "user,tier\n1,gold\n").write("orders/b.csv", "order,user\nb,1\n");
    project.once(&[]).exits(0);
    project
}

#[test]
fn an_old_order_keeps_the_lookup_of_its_time_unless_it_is_restated() {
    let project = promoted("users/2.csv");
    for (flags, first) in [
        (&[REBUILD][..], "bronze"),
        (&[REBUILD], "bronze"),
        (&[REBUILD, "--restate"], "gold"),
        (&[REBUILD], "gold"),
    ] {
        project.once(flags).exits(0);
        assert_eq!(project.rows("out"), [format!("a,1,{first}"), "b,1,gold".into()]);
    }
}

#[test]
fn a_lookup_version_that_is_gone_needs_restate_and_one_that_was_kept_does_not() {
    let project = promoted("users/1.csv");
    is_refused(&project, &["--force"], &["earlier version of users/1.csv", "--restate"]);
    project.write("users/before.csv.gz", gzip("user,tier\n1,bronze\n")).once(&[REBUILD]).exits(0);
    assert_eq!(project.rows("out"), ["a,1,bronze", "b,1,gold"]);
    project.once(&[REBUILD, "--restate"]).exits(0);
    project.write("orders/c.csv", "order,user\nc,1\n").once(&[]).exits(0);
    assert_eq!(project.rows("out"), ["a,1,gold", "b,1,gold", "c,1,gold"]);
}

#[test]
fn a_file_that_grew_is_replayed_in_its_steps() {
    let project = promoted("users/2.csv");
    project.append("orders/a.csv", "c,1\n").once(&[]).exits(0);
    project.write("orders/old/all.gz", gzip(&project.read("orders/a.csv")));
    fs::remove_file(project.path("orders/a.csv")).unwrap();
    project.append("orders/b.csv", "d,1\n").once(&[REBUILD]).exits(0);
    assert_eq!(project.rows("out"), ["a,1,bronze", "b,1,gold", "c,1,gold", "d,1,gold"]);
}

#[test]
fn a_row_that_outlasted_its_wait_is_there_at_once_and_stays_unmatched() {
    let project = joining("match = 'latest'\nkind = 'left'\nwait = '1s'");
    let watching = project.watch();
    project
        .deliver("users/1.csv", "user,name\n1,Ann\n")
        .deliver("orders/a.csv", "order,user\na,2\n");
    until(|| project.rows("out"), ["a,2,"]);
    project.deliver("users/2.csv", "user,name\n2,Bob\n");
    watching.stop();
    project.once(&[REBUILD]).exits(0);
    assert_eq!([project.rows("out"), project.rows("unmatched")], [["a,2,"], ["a,2"]]);
}

/// Sums `amt` by `id`, into a folder of changes and a table.
fn summing(keys: &str) -> Project {
    let project = copying(keys);
    let nodes = "[aggregate.sums]\ninput = 's'\ngroup_by = 'id'\nselect = ['sum(amt) AS amt']
                 [sink.changes]\ninput = 'sums'\npath = 'changes'
                 [sink.table]\ninput = 'sums'\npath = 'table.csv'";
    project.append("t.toml", nodes).write("in/a.csv", csv("A,1\n")).write("in/b.csv", csv("B,2\n"));
    project.once(&[]).exits(0);
    project
}

/// The changes without their commits, which must put every deletion first.
fn changes(project: &Project) -> Vec<String> {
    let rows = project.rows("changes");
    let mut rows: Vec<Vec<&str>> = rows.iter().map(|row| row.split(',').collect()).collect();
    rows.sort_by_key(|cells| (cells[2].parse::<u64>().unwrap(), cells[3] == "true"));
    rows.iter().map(|cells| [cells[0], cells[1], cells[3]].join(",")).collect()
}

#[test]
fn a_group_that_a_rebuild_drops_is_deleted_downstream() {
    let project = summing("");
    fs::remove_file(project.path("in/b.csv")).unwrap();
    is_refused(&project, &[], &["in/b.csv is gone", "--force"]);
    // A reader has taken the parts, so only the state knows what it was told.
    files(&project.path("changes")).iter().for_each(|part| fs::remove_file(part).unwrap());
    project.once(&[REBUILD, "--force"]).exits(0);
    assert_eq!(changes(&project), ["B,2,true", "A,1,false"]);
    assert_eq!(project.rows("table.csv"), ["A,1"]);
}

#[test]
fn a_group_that_an_edit_drops_or_renames_is_deleted_too() {
    for (from, to, expected) in [
        ("group_by", "having = 'sum(amt) < 2'\ngroup_by", &["B,2,true", "A,1,false"][..]),
        ("'id'", "'lower(id) AS id'", &["A,1,true", "B,2,true", "a,1,false", "b,2,false"]),
    ] {
        let project = summing("");
        edit(&project, from, to);
        project.once(&[REBUILD]).exits(0);
        assert_eq!(changes(&project), expected);
    }
}

#[test]
fn a_file_that_is_now_empty_or_held_needs_force() {
    for (content, reason) in
        [("", "empty"), ("id,amt\n", "empty"), ("id,amt\nB,\"2\n", "quote"), ("id\nB\n", "`amt`")]
    {
        let project = summing("");
        project.write("in/b.csv", content);
        is_refused(&project, &[], &["in/b.csv", reason, "--force"]);
        project.once(&[REBUILD, "--force"]);
        assert_eq!(project.rows("table.csv"), ["A,1"]);
    }
}

#[test]
fn a_column_that_only_the_newest_file_has_must_be_optional() {
    let project = summing("after = { archive = 'done' }");
    project.write("in/c.csv", "id,amt,disc\nC,3,1\n").once(&[]).exits(3);
    edit(&project, "sum(amt)", "sum(disc)");
    is_refused(&project, &[], &["in/a.csv", "in/b.csv", "`disc`", "optional"]);
    edit(&project, "path = 'in'", "path = 'in'\noptional = 'disc'");
    project.once(&[REBUILD]).exits(0);
    assert_eq!(project.rows("table.csv"), ["A,", "B,", "C,1"]);
}

#[test]
fn a_correction_takes_the_place_of_what_was_read() {
    let project = summing("");
    project.write("in/a.csv", csv("A,5\n")).once(&[]).exits(3);
    project.once(&[REBUILD]).exits(0);
    assert_eq!(project.rows("out"), ["A,5", "B,2"]);
}

#[test]
fn a_version_that_was_ignored_is_never_read() {
    let project = summing("");
    project.write("in/a.csv", csv("A,999\n")).once(&[]).exits(3);
    project.joinflow(&["resolve", "t.toml", "in/a.csv", "--ignore"]).exits(0);
    project.once(&[]).exits(0);
    project.append("in/a.csv", "A,4\n").once(&[]).exits(0);
    is_refused(&project, &[], &["in/a.csv", "ignored", "--force"]);
    for flags in [&[REBUILD, "--force"][..], &[REBUILD]] {
        project.once(flags).exits(0);
        assert_eq!(project.rows("table.csv"), ["A,4", "B,2"]);
    }
}

#[test]
fn an_answer_that_watch_has_not_yet_acted_on_counts() {
    let project = summing("");
    project.write("in/a.csv", csv("A,999\n")).write("in/c.csv", csv("B,2\n")).once(&[]).exits(3);
    project.joinflow(&["resolve", "t.toml", "in/a.csv", "--ignore"]).exits(0);
    project.joinflow(&["resolve", "t.toml", "in/c.csv", "--as-new"]).exits(0);
    is_refused(&project, &[], &["in/a.csv", "ignored", "--force"]);
    project.once(&[REBUILD, "--force"]).exits(0);
    assert_eq!(project.rows("table.csv"), ["B,4"]);
}

#[test]
fn a_damaged_state_needs_force_where_the_inputs_were_deleted() {
    let project = summing("after = 'delete'");
    project.write("t.state/manifest", "");
    is_refused(&project, &[], &["`after`", "--force"]);
}

#[test]
fn a_log_that_was_rotated_since_the_last_commit_keeps_its_place() {
    let project = promoted("users/2.csv");
    project.write("orders/a.csv.1.gz", gzip(&(project.read("orders/a.csv") + "c,1\n")));
    project.move_in("orders/a.csv", "order,user\nd,1\n").once(&[REBUILD]).exits(0);
    assert_eq!(project.rows("out"), ["a,1,bronze", "b,1,gold", "c,1,gold", "d,1,gold"]);
}

#[test]
fn partitions_survive_a_move_of_the_source_and_a_where_may_rule_them_out() {
    let project = copying("");
    project.write("in/day=1/a.csv", csv("1,10\n")).write("in/day=2/a.csv", csv("2,20\n"));
    project.once(&[]).exits(0);
    edit(project.rename("in", "data"), "'in'", "'data'");
    project.once(&[REBUILD]).exits(0);
    assert_eq!(project.rows("out"), ["1,10,1", "2,20,2"]);
    edit(&project, "'data'", "'data'\nwhere = \"day = '2'\"");
    project.once(&[REBUILD]).exits(0);
    assert_eq!(project.rows("out"), ["2,20,2"]);
}

#[test]
fn a_renamed_source_keeps_its_history() {
    let project = promoted("users/2.csv");
    edit(project.rename("users", "people"), "path = 'users'", "path = 'people'");
    edit(&project, "source.users", "source.people");
    edit(&project, "right = 'users'", "right = 'people'");
    project.once(&[REBUILD]).exits(0);
    assert_eq!(project.rows("out"), ["a,1,bronze", "b,1,gold"]);
}

#[test]
fn a_dry_run_counts_the_rows_of_each_sink_beside_a_running_watch() {
    let project = summing("");
    let watching = project.watch();
    project.deliver("in/c.csv", csv("A,3\n"));
    // `watch` advances its sinks' marks after the output is visible, which would show as a change.
    watching.suspend();
    fs::remove_file(project.path("in/b.csv")).unwrap();
    let before = photograph(&project);
    let dry_run = ["watch", "t.toml", REBUILD, "--dry-run", "--force"];
    project.joinflow(&dry_run[..4]).exits(1).says(&["in/b.csv", "--force"]);
    let lines = project.joinflow(&dry_run).exits(0).stdout;
    assert_eq!(
        Vec::from_iter(lines.lines()),
        [
            "sink all: 3 rows now, 2 after",
            "sink changes: 2 rows now, 1 after",
            "sink table: 2 rows now, 1 after"
        ]
    );
    assert!(photograph(&project) == before);
}
