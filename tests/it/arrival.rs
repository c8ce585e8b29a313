//! When a file counts as finished, and the ways that files really arrive.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;
use std::time::{Duration, SystemTime};

use crate::support::Project;
use crate::support::watch::until;

/// Copies the rows of `in` to `out`. `keys` are the source's; `settle` is short unless they set it.
pub fn copying(keys: &str) -> Project {
    let project = Project::new();
    let settle = if keys.contains("settle") { "" } else { "settle = '20ms'" };
    let sink = "[sink.all]\ninput = 's'\npath = 'out'";
    project.write("t.toml", format!("[source.s]\npath = 'in'\n{settle}\n{keys}\n{sink}\n"));
    fs::create_dir(project.path("in")).unwrap();
    project
}

pub fn csv(rows: &str) -> String {
    format!("id,amt\n{rows}")
}

/// When this file, which has no rows, has been read, so has whatever was finished before it.
pub fn catch_up(project: &Project) {
    let name = format!("in/last-{}.csv", project.status()["commit"]);
    project.deliver(&name, csv(""));
}

#[test]
fn a_file_is_not_read_while_its_writer_has_it_open() {
    let project = copying("");
    let _watching = project.watch();
    let mut file = File::create(project.path("in/a.csv")).unwrap();
    file.write_all(csv("1,10\n2,2").as_bytes()).unwrap();
    project.write("in/b.csv", csv("3,30\n")).wait("in/b.csv").exits(0);
    catch_up(&project);
    assert_eq!(project.rows("out"), ["3,30"]);
    file.write_all(b"0\n").unwrap();
    drop(file);
    until(|| project.rows("out"), ["1,10", "2,20", "3,30"]);
}

#[test]
fn a_moved_file_is_read_at_once_and_a_written_one_waits_for_settle() {
    let project = copying("settle = '1h'");
    let _watching = project.watch();
    project.write("in/written.csv", csv("2,20\n")).deliver("in/moved.csv", csv("1,10"));
    project.write("batch/deep/c.csv", csv("3,30\n")).rename("batch", "in/batch");
    project.wait("in/batch/deep/c.csv").exits(0);
    assert_eq!(project.rows("out"), ["1,10", "3,30"]);
}

#[test]
fn temporary_names_are_skipped_until_they_are_renamed() {
    let project = copying("on_duplicate = 'read'");
    let names = ["a.csv.filepart", ".a.csv.Xy12Zq", "_a.csv", "~$a.csv", "a.tmp", "a.csv.part"];
    let names =
        [&names[..], &["a.partial", "a.crdownload", "a.csv._COPYING_", "a.csv.bak"]].concat();
    for name in &names {
        project.write(&format!("in/{name}"), csv("1,10\n"));
    }
    let _watching = project.watch();
    assert_eq!(project.status()["sources"]["s"]["files"], 0);
    for (number, name) in names.iter().enumerate() {
        project.rename(&format!("in/{name}"), &format!("in/{number}.csv"));
    }
    until(|| project.rows("out"), vec!["1,10"; names.len()]);
}

#[test]
fn a_new_file_is_read_whatever_its_inode_its_start_and_its_age() {
    let project = copying("on_duplicate = 'read'");
    let _watching = project.watch();
    project.deliver("in/a.csv", csv("1,10\n"));
    fs::remove_file(project.path("in/a.csv")).unwrap();
    project.write("in/b.csv", csv("2,20\n")).wait("in/b.csv").exits(0);
    assert_eq!(project.rows("out"), ["1,10", "2,20"]);

    let shared = csv(&"3,30\n".repeat(1000));
    project.deliver("in/c.csv", shared.clone() + "4,40\n").deliver("in/d.csv", shared + "5,50\n");
    project.deliver("in/equal.csv", csv("2,20\n"));
    assert_eq!(project.rows("out").len(), 2005);

    let in_2001 = SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000);
    project.write("old.csv", csv("6,60\n"));
    File::open(project.path("old.csv")).unwrap().set_modified(in_2001).unwrap();
    project.rename("old.csv", "in/old.csv").wait("in/old.csv").exits(0);
    assert_eq!(project.rows("out").last().unwrap(), "6,60");
}

#[test]
fn a_burst_that_overflows_the_notifications_is_read_whole() {
    let project = copying("");
    let watching = project.watch();
    watching.signal(libc::SIGSTOP);
    for number in 0..20_000 {
        fs::write(project.path(&format!("in/{number}.csv")), csv(&format!("{number},1\n")))
            .unwrap();
    }
    watching.signal(libc::SIGCONT);
    until(|| project.rows("out").len(), 20_000);
    watching.stop();
    let mut rows = project.rows("out");
    rows.dedup();
    assert_eq!(rows.len(), 20_000);
}

#[test]
fn folders_may_be_new_vanish_and_come_back() {
    let project = copying("");
    let watching = project.watch();
    project.write("in/y/m/d/a.csv", csv("1,10\n"));
    until(|| project.rows("out"), ["1,10"]);
    fs::remove_dir_all(project.path("in")).unwrap();
    project.write("in/b.csv", csv("2,20\n"));
    until(|| project.rows("out"), ["1,10", "2,20"]);

    project.rename("in", "away");
    until(|| watching.log().contains("in does not exist"), true);
    project.write("away/c.csv", csv("3,30\n")).rename("away", "in");
    until(|| project.rows("out"), ["1,10", "2,20", "3,30"]);
}

#[test]
fn links_to_one_file_are_one_file() {
    let project = copying("");
    project.write("elsewhere/a.csv", csv("1,10\n")).write("in/b.csv", csv("2,20\n"));
    symlink("../elsewhere", project.path("in/folder")).unwrap();
    symlink("../elsewhere/a.csv", project.path("in/a.csv")).unwrap();
    symlink(".", project.path("in/loop")).unwrap();
    project.once(&[]).exits(0);
    fs::hard_link(project.path("in/b.csv"), project.path("in/c.csv")).unwrap();
    project.append("in/b.csv", "3,30\n").once(&[]).exits(0);
    assert_eq!(project.rows("out"), ["1,10", "2,20", "3,30"]);
}

#[test]
fn a_marker_releases_its_file_or_its_folder() {
    for (marker, name) in [(".done", "in/x/a.csv.done"), ("_SUCCESS", "in/x/_SUCCESS")] {
        let project = copying(&format!("marker = '{marker}'\nsettle = '1h'"));
        project.move_in("in/x/a.csv", csv("1,10\n")).move_in("in/b.csv", csv("2,20\n"));
        let _watching = project.watch();
        assert_eq!(project.status()["sources"]["s"]["files"], 0);
        project.write(name, "").wait("in/x/a.csv").exits(0);
        assert_eq!(project.rows("out"), ["1,10"]);
    }
}

#[test]
fn follow_reads_whole_records_as_they_come_and_across_a_rotation() {
    let project = copying("follow = true");
    let watching = project.watch();
    let mut file = File::create(project.path("in/a.log")).unwrap();
    file.write_all(csv("1,10\n2,2").as_bytes()).unwrap();
    until(|| project.rows("out"), ["1,10"]);
    file.write_all(b"0\n3,3").unwrap();
    until(|| project.rows("out"), ["1,10", "2,20"]);
    watching.stop();
    project.rename("in/a.log", "in/a.log.1").write("in/a.log", csv("4,40\n"));
    file.write_all(b"0\n").unwrap();
    project.once(&[]).exits(0);
    assert_eq!(project.rows("out"), ["1,10", "2,20", "3,30", "4,40"]);
}

#[test]
fn poll_finds_files_without_notifications() {
    let project = copying("poll = '30ms'");
    let _watching = project.watch();
    project.deliver("in/a.csv", csv("1,10\n")).append("in/a.csv", "2,20\n");
    until(|| project.rows("out"), ["1,10", "2,20"]);
}

#[test]
fn once_waits_out_settle_and_leaves_a_file_that_is_open() {
    let project = copying("settle = '300ms'");
    let mut open = File::create(project.path("in/open.csv")).unwrap();
    open.write_all(csv("2,2").as_bytes()).unwrap();
    project.write("in/a.csv", csv("1,10\n")).once(&[]).exits(0);
    assert_eq!(project.rows("out"), ["1,10"]);
}
