//! A file is known by its unpacked content: duplicates, moves, log rotation and backups of lookups.

use std::fs;

use serde_json::json;

use crate::arrival::{copying, csv};
use crate::arrival_changes::{gzip, joining};
use crate::support::Project;
use crate::support::watch::until;

fn copy(project: &Project, from: &str, to: &str) {
    fs::copy(project.path(from), project.path(to)).unwrap();
}

fn remove(project: &Project, name: &str) {
    fs::remove_file(project.path(name)).unwrap();
}

/// Like `gzip FILE`, but the archive may have any name.
fn pack(project: &Project, from: &str, to: &str) {
    project.write(to, gzip(&project.read(from)));
    remove(project, from);
}

#[test]
fn a_second_copy_is_held_with_both_names_until_it_is_resolved() {
    for (answer, rows) in [("--ignore", 1), ("--as-new", 2)] {
        let project = copying("");
        project.write("in/pay.csv", csv("1,10\n")).once(&[]).exits(0);
        copy(&project, "in/pay.csv", "in/pay (1).csv");
        project.once(&[]).exits(3).says(&["in/pay (1).csv", "as in/pay.csv", "on_duplicate"]);
        assert_eq!(project.rows("out"), ["1,10"]);
        project.joinflow(&["resolve", "t.toml", "in/pay (1).csv", answer]).exits(0);
        project.once(&[]).exits(0);
        assert_eq!(project.rows("out").len(), rows);
        project.once(&["--rebuild"]).exits(0);
        assert_eq!(project.rows("out").len(), rows);
    }
}

#[test]
fn run_and_join_refuse_a_duplicate_unless_they_are_told_what_to_do() {
    let project = copying("");
    project.write("in/a.csv", csv("1,10\n")).write("in/old/b.csv.gz", gzip(&csv("1,10\n")));
    project.joinflow(&["run", "t.toml"]).exits(1).says(&["in/old/b.csv.gz", "as in/a.csv"]);
    project.write("ids.csv", "id\n1\n");
    for (action, lines) in [("skip", 2), ("read", 3)] {
        let join = ["join", "in", "ids.csv", "--on", "id", "--on-duplicate", action];
        assert_eq!(project.joinflow(&join).exits(0).stdout.lines().count(), lines);
    }
}

#[test]
fn empty_files_and_other_partitions_are_no_duplicates() {
    let project = copying("");
    for day in 1..=2 {
        project.write(&format!("in/day={day}/a.csv"), csv("1,10\n"));
        project.write(&format!("in/day=1/empty{day}.csv"), csv(""));
    }
    project.once(&[]).exits(0);
    assert_eq!(project.rows("out"), ["1,10,1", "1,10,2"]);
}

#[test]
fn a_file_that_after_has_removed_is_a_duplicate_under_any_name() {
    for (after, said) in [("'delete'", "deleted"), ("{ archive = 'done' }", "done/a.csv")] {
        let project = copying(&format!("after = {after}"));
        project.write("in/a.csv", csv("1,10\n")).once(&[]).exits(0);
        project.write("in/a.csv", csv("1,10\n")).write("in/b.csv", csv("1,10\n"));
        project.once(&[]).exits(3).says(&["holding in/a.csv", "holding in/b.csv", said]);
        assert_eq!(project.rows("out"), ["1,10"]);
        assert!(project.path("in/b.csv").exists());
    }
}

#[test]
fn a_held_copy_becomes_the_file_itself_once_the_original_has_gone() {
    let project = copying("");
    let _watching = project.watch();
    project.deliver("in/a.csv", csv("1,10\n")).move_in("in/x/b.csv", csv("1,10\n"));
    project.wait("in/x/b.csv").exits(3);
    remove(&project, "in/a.csv");
    until(|| project.status()["sources"]["s"]["held"].clone(), json!([]));
    project.append("in/x/b.csv", "2,20\n");
    until(|| project.rows("out"), ["1,10", "2,20"]);
}

#[test]
fn a_file_that_grew_and_was_packed_away_under_any_name_adds_only_its_new_end() {
    let project = copying("");
    project.write("in/new/a.csv", csv("1,10\n")).once(&[]).exits(0);
    pack(project.append("in/new/a.csv", "2,20\n"), "in/new/a.csv", "in/old/january.gz");
    project.once(&[]).exits(0);
    assert_eq!(project.rows("out"), ["1,10", "2,20"]);
}

#[test]
fn a_backup_does_not_make_a_correction_count_beside_the_old_version() {
    let project = copying("");
    project.write("in/a.csv", csv("1,10\n")).once(&[]).exits(0);
    copy(&project, "in/a.csv", "in/a (before).csv");
    project.write("in/a.csv", csv("1,11\n")).once(&[]).exits(3).says(&["content changed"]);
    assert_eq!(project.rows("out"), ["1,10"]);
}

/// Takes the steps that logrotate takes with `compress` and these directives.
fn rotate(project: &Project, copytruncate: bool, delaycompress: bool) {
    let name = |number: usize| format!("in/app.log.{number}.gz");
    for number in (1..5).rev().filter(|&number| project.path(&name(number)).exists()) {
        project.rename(&name(number), &name(number + 1));
    }
    if project.path("in/app.log.1").exists() {
        pack(project, "in/app.log.1", &name(2));
    }
    match copytruncate {
        true => copy(project, "in/app.log", "in/app.log.1"),
        false => _ = project.rename("in/app.log", "in/app.log.1"),
    }
    project.write("in/app.log", "");
    if !delaycompress {
        pack(project, "in/app.log.1", &name(1));
    }
}

#[test]
fn each_row_of_a_rotated_log_is_read_once() {
    for mode in 0..8 {
        let (is_live, copytruncate, delaycompress) = (mode & 1 > 0, mode & 2 > 0, mode & 4 > 0);
        let project = copying(&format!("follow = {is_live}"));
        let watching = is_live.then(|| project.watch());
        let mut expected = Vec::new();
        project.write("in/app.log", "");
        for day in 1..=4 {
            project.append("in/app.log", &csv(&format!("{day},1\n")));
            expected.push(format!("{day},1"));
            if !is_live {
                project.once(&[]).exits(0);
            }
            until(|| project.rows("out"), expected.clone());
            // This row comes just before the rotation, so it may be read only from the rotated file.
            project.append("in/app.log", &format!("{day},2\n"));
            expected.push(format!("{day},2"));
            rotate(&project, copytruncate, delaycompress);
        }
        drop(watching.map(|watching| watching.stop()));
        project.once(&[]).exits(0);
        assert_eq!(project.rows("out"), expected, "mode {mode}");
        project.once(&["--rebuild"]).exits(0);
        assert_eq!(project.rows("out"), expected, "mode {mode}");
    }
}

const BRONZE: &str = "user,tier\n1,bronze\n2,bronze\n";
const GOLD: &str = "user,tier\n1,gold\n";

#[test]
fn a_backup_of_a_lookup_never_wins_over_its_new_version() {
    for name in ["users.csv.bak", "users.csv.old", "users_copy.csv"] {
        for is_seen_alone in [false, true] {
            let project = joining("match = 'latest'");
            project.write("users/users.csv", BRONZE).once(&[]).exits(0);
            copy(&project, "users/users.csv", &format!("users/{name}"));
            if is_seen_alone {
                project.once(&[]).exits(0);
            }
            project
                .move_in("users/users.csv", GOLD)
                .write("orders/a.csv", "order,user\na,1\nb,2\n");
            project.once(&[]).exits(0);
            assert_eq!(project.rows("out"), ["a,1,gold"], "{name}");
            project.once(&["--rebuild", "--restate"]).exits(0);
            assert_eq!(project.rows("out"), ["a,1,gold"], "{name}");
        }
    }
}

#[test]
fn a_lookup_may_return_to_an_earlier_content_under_a_new_name() {
    let project = joining("match = 'latest'");
    for (day, content) in [("mon", BRONZE), ("tue", GOLD), ("wed", BRONZE)] {
        project.write(&format!("users/{day}.csv"), content).once(&[]).exits(0);
    }
    pack(&project, "users/tue.csv", "users/tue.csv.gz");
    project.write("orders/a.csv", "order,user\na,1\n").once(&[]).exits(0);
    assert_eq!(project.rows("out"), ["a,1,bronze"]);
}

#[test]
fn a_lookup_that_is_renamed_back_over_its_successor_matches_again() {
    let project = joining("match = 'latest'");
    project.write("users/u.csv", BRONZE).once(&[]).exits(0);
    project.rename("users/u.csv", "users/old.csv").write("users/u.csv", GOLD).once(&[]).exits(0);
    project.rename("users/old.csv", "users/u.csv").write("orders/a.csv", "order,user\na,1\nb,2\n");
    project.once(&[]).exits(0);
    assert_eq!(project.rows("out"), ["a,1,bronze", "b,2,bronze"]);
}
