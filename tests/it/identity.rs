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
    for backup in ["in/a (1).csv", "in/a_old.csv", "in/a-20260101.csv"] {
        let project = copying("");
        project.write("in/a.csv", csv("1,10\n")).once(&[]).exits(0);
        copy(&project, "in/a.csv", backup);
        project.write("in/a.csv", csv("1,11\n")).once(&[]).exits(3).says(&["content changed"]);
        assert_eq!(project.rows("out"), ["1,10"]);
        for _ in 0..2 {
            project.once(&["--rebuild"]).exits(0);
            assert_eq!(project.rows("out"), ["1,11"]);
        }
    }
}

#[test]
fn a_correction_is_held_whichever_version_is_compressed() {
    for keeps_original in [true, false] {
        let project = copying("");
        project.write("in/a.csv", csv("1,10\n")).once(&[]).exits(0);
        if keeps_original {
            project.write("in/a.csv.gz", gzip(&csv("1,10\n"))).once(&[]).exits(3);
        }
        project.write("in/a.csv", csv("1,11\n"));
        if !keeps_original {
            pack(&project, "in/a.csv", "in/a.csv.gz");
        }
        project.once(&[]).exits(3).says(&["content changed"]);
        project.once(&["--rebuild"]).exits(0);
        assert_eq!(project.rows("out"), ["1,11"]);
    }
}

#[test]
fn a_rebuild_holds_a_duplicate_again_although_its_original_has_grown() {
    let project = copying("");
    project.write("in/a.csv", csv("1,10\n")).once(&[]).exits(0);
    copy(&project, "in/a.csv", "in/b.csv");
    project.append("in/a.csv", "2,20\n");
    for flags in [&[][..], &["--rebuild"], &["--rebuild"]] {
        project.once(flags).exits(3).says(&["holding in/b.csv"]);
        assert_eq!(project.rows("out"), ["1,10", "2,20"]);
    }
}

#[test]
fn an_upload_that_was_ignored_as_cut_short_is_read_whole_when_it_is_sent_again() {
    let project = copying("final_newline = 'required'");
    project.write("in/a.csv", csv("1,10\n2,20")).once(&[]).exits(3);
    project.joinflow(&["resolve", "t.toml", "in/a.csv", "--ignore"]).exits(0);
    project.once(&[]).exits(0);
    project.write("in/a.csv", csv("1,10\n2,20\n3,30\n"));
    for flags in [&[][..], &["--rebuild"]] {
        project.once(flags).exits(0);
        assert_eq!(project.rows("out"), ["1,10", "2,20", "3,30"]);
    }
}

#[test]
fn a_copy_is_a_duplicate_although_either_file_has_grown() {
    let project = copying("");
    project.write("in/pay.csv", csv("1,10\n")).once(&[]).exits(0);
    copy(project.append("in/pay.csv", "2,20\n"), "in/pay.csv", "in/pay (1).csv");
    project
        .write("in/stalled.csv", csv("1,10\n2,20\n3,30\n"))
        .once(&[])
        .exits(3)
        .says(&["holding in/pay (1).csv"]);
    remove(&project, "in/pay (1).csv");
    project.append("in/pay.csv", "3,30\n").once(&[]).exits(3).says(&["as in/stalled.csv"]);
}

#[test]
fn a_broken_upload_that_is_sent_again_after_its_removal_adds_only_the_rest() {
    let project = copying("after = { archive = 'done' }");
    project.write("in/a.csv", csv("1,10\n")).once(&[]).exits(0);
    project.write("in/a.csv", csv("1,10\n2,20\n")).once(&[]).exits(0);
    assert_eq!(project.rows("done").len(), 3);
    for flags in [&[][..], &["--rebuild"], &["--rebuild"]] {
        project.once(flags).exits(0);
        assert_eq!(project.rows("out"), ["1,10", "2,20"]);
    }
}

#[test]
fn a_file_that_is_taken_out_of_the_archive_and_ignored_is_archived_again() {
    let project = copying("after = { archive = 'done' }");
    project.write("in/a.csv", csv("1,10\n")).once(&[]).exits(0);
    project.rename("done/a.csv", "in/a.csv").once(&[]).exits(3);
    project.joinflow(&["resolve", "t.toml", "in/a.csv", "--ignore"]).exits(0);
    project.once(&[]).exits(0);
    assert_eq!([project.rows("out"), project.rows("done")], [["1,10"], ["1,10"]]);
}

#[test]
fn a_changed_file_stays_held_under_a_new_name() {
    let project = copying("");
    project.write("in/a.csv", csv("1,10\n")).once(&[]).exits(0);
    project.write("in/a.csv", csv("1,15\n")).rename("in/a.csv", "in/b.csv");
    project.once(&[]).exits(3).says(&["holding in/b.csv", "content changed"]);
    project.once(&["--rebuild"]).exits(0);
    assert_eq!(project.rows("out"), ["1,15"]);
}

#[test]
fn a_move_to_another_partition_is_a_change_that_a_rebuild_applies() {
    let project = copying("");
    project.write("in/day=1/a.csv", csv("1,10\n")).once(&[]).exits(0);
    project.rename("in/day=1", "in/day=2").once(&[]).exits(3).says(&["in/day=2/a.csv"]);
    project.once(&["--rebuild"]).exits(0);
    assert_eq!(project.rows("out"), ["1,10,2"]);
}

#[test]
fn logs_that_begin_alike_are_told_apart() {
    let project = copying("follow = true");
    for till in 1..=6 {
        project
            .write(&format!("in/till{till}.csv"), csv(&format!("0,0\n{till},1\n")))
            .once(&[])
            .exits(0);
    }
    pack(project.append("in/till1.csv", "1,2\n"), "in/till1.csv", "in/till1.csv.1.gz");
    project.write("in/till7.csv", csv("0,0\n")).once(&[]).exits(0);
    assert_eq!(project.rows("out").len(), 14);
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

#[test]
fn a_log_that_was_first_seen_empty_is_continued_in_its_compressed_copy() {
    let project = copying("follow = true");
    project.write("in/app.log", "").once(&[]).exits(0);
    project.append("in/app.log", &csv("1,1\n")).once(&[]).exits(0);
    rotate(project.append("in/app.log", "1,2\n"), true, false);
    project.once(&[]).exits(0);
    assert_eq!(project.rows("out"), ["1,1", "1,2"]);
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
