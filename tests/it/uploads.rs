//! Uploads that pause or break off, and a machine that is short of descriptors or sets its clock.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::arrival::{copying, csv};
use crate::arrival_changes::{gzip, joining};
use crate::support::watch::{Watching, until};
use crate::support::{Project, files, finish};

const ONCE: [&str; 3] = ["watch", "t.toml", "--once"];

fn is_root() -> bool {
    // SAFETY: `geteuid` takes nothing and cannot fail.
    unsafe { libc::geteuid() == 0 }
}

/// Where the tests run as root, the command runs as `nobody`, who does not own the uploads.
fn as_another_user(project: &Project, args: &[&str]) -> Command {
    const NOBODY: u32 = 65534;
    if !is_root() {
        return project.command(args);
    }
    // The build folder may be closed to that user.
    let (built, program) = (env!("CARGO_BIN_EXE_joinflow"), project.path("joinflow"));
    if !program.exists() && fs::hard_link(built, &program).is_err() {
        finish(Command::new("cp").arg(built).arg(&program)).exits(0);
    }
    for folder in ["", "in"] {
        fs::set_permissions(project.path(folder), Permissions::from_mode(0o777)).unwrap();
    }
    let mut command = Command::new(program);
    command.args(args).current_dir(project.path("")).uid(NOBODY).gid(NOBODY);
    command
}

fn upload(project: &Project, text: &str) -> File {
    let mut file = File::create(project.path("in/a.csv")).unwrap();
    file.write_all(csv(text).as_bytes()).unwrap();
    file
}

#[test]
fn what_another_user_writes_after_a_pause_is_not_lost_to_after() {
    for after in ["'delete'", "{ archive = 'done' }"] {
        let project = copying(&format!("after = {after}"));
        let mut file = upload(&project, "1,10\n");
        file.set_permissions(Permissions::from_mode(0o644)).unwrap();
        finish(&mut as_another_user(&project, &ONCE)).exits(0);
        file.write_all(b"2,20\n").unwrap();
        drop(file);
        finish(&mut as_another_user(&project, &ONCE)).exits(0);
        assert_eq!(project.rows("out"), ["1,10", "2,20"]);
        assert!(files(&project.path("in")).is_empty());
        assert_eq!(project.rows("done").len(), if after == "'delete'" { 0 } else { 2 });
    }
}

#[test]
fn a_watcher_that_starts_during_a_pause_reads_the_rest_and_no_half_line() {
    for (first, rest) in [("1,10\n", "2,20\n"), ("1,10\n2,2", "0\n"), ("1,10\n2,2", "0")] {
        let project = copying("after = 'delete'");
        let mut file = upload(&project, first);
        let watching = Watching::start(as_another_user(&project, &ONCE[..2]));
        until(
            || watching.log().contains("watching") && project.path("t.state/manifest").exists(),
            true,
        );
        assert!(!project.rows("out").contains(&"2,2".into()));
        file.write_all(rest.as_bytes()).unwrap();
        drop(file);
        until(|| project.rows("out"), ["1,10", "2,20"]);
        until(|| files(&project.path("in")).len(), 0);
    }
}

#[test]
fn a_file_that_was_seen_to_be_closed_is_deleted_for_good() {
    let project = copying("after = 'delete'");
    let _watching = Watching::start(as_another_user(&project, &ONCE[..2]));
    until(|| project.path("t.state/manifest").exists(), true);
    project.write("in/a.csv", csv("1,10\n"));
    until(|| project.rows("out"), ["1,10"]);
    until(|| project.path("in").read_dir().unwrap().count(), 0);
}

fn with_ordinary_files(keys: &str, count: usize) -> Project {
    let project = copying(keys);
    (0..count).for_each(|id| _ = project.write(&format!("in/{id}.csv"), csv(&format!("{id},0\n"))));
    project
}

#[test]
fn an_upload_that_stops_within_a_row_is_held_until_the_rest_arrives() {
    let project = with_ordinary_files("", 5);
    project.once(&[]).exits(0);
    project.write("in/cut.csv", csv("8,1000\n9,25")).write("in/too.csv", csv("7,1"));
    project.once(&[]).exits(3).says(&["in/cut.csv", "cut short", "line 3", "final_newline"]);
    assert_eq!(project.rows("out").len(), 5);
    project.joinflow(&["resolve", "t.toml", "in/too.csv", "--as-new"]).exits(0);
    project.append("in/cut.csv", "00\n").once(&[]).exits(0);
    assert_eq!(project.rows("out")[5..], ["7,1", "8,1000", "9,2500"]);
}

#[test]
fn a_last_line_needs_its_end_only_where_nothing_else_shows_that_it_is_whole() {
    let (cut, object) = (csv("9,25").into_bytes(), br#"{"id":9,"amt":25}"#.to_vec());
    for (keys, others, name, content, exit) in [
        ("", 3, "a.csv", &cut[..], 1),
        ("", 2, "a.csv", &cut, 0),
        ("final_newline = 'optional'", 3, "a.csv", &cut, 0),
        ("final_newline = 'required'", 0, "a.csv", &cut, 1),
        ("marker = '_SUCCESS'", 3, "a.csv", &cut, 0),
        ("", 3, "a.csv.gz", &gzip(&csv("9,25")), 0),
        ("", 3, "a.jsonl", &object, 0),
        ("", 3, "a.jsonl", &object[..15], 1),
    ] {
        let project = with_ordinary_files(keys, others);
        project.write(&format!("in/{name}"), content).write("in/_SUCCESS", "");
        let outcome = project.joinflow(&["run", "t.toml"]).exits(exit);
        assert_eq!(outcome.stderr.contains("cut short"), exit == 1, "{keys} {name}");
    }
}

#[test]
fn many_parquet_files_are_read_with_few_descriptors() {
    let project = copying("hive = false");
    project
        .write("all.csv", crate::support::table("id,amt,part", 300, |id| format!("{id},1,{id}")));
    let sink = "input = 's', path = 'in', format = 'parquet', partition_by = 'part'";
    project.write("p.toml", format!("source.s.path = 'all.csv'\nsink.s = {{ {sink} }}"));
    for args in ["run p.toml", "run t.toml", "watch t.toml --once"] {
        let mut shell = Command::new("sh");
        shell.args([
            "-c",
            &format!("ulimit -n 128; exec \"$0\" {args}"),
            env!("CARGO_BIN_EXE_joinflow"),
        ]);
        finish(shell.current_dir(project.path(""))).exits(0);
    }
    assert_eq!(project.rows("out").len(), 300);
}

/// The command's clock is off by what the file `clock` says. `None` unless JOINFLOW_FAKETIME names
/// the library libfaketime.
fn with_faked_clock(project: &Project, args: &[&str]) -> Option<Command> {
    let mut command = project.command(args);
    command.env("LD_PRELOAD", std::env::var_os("JOINFLOW_FAKETIME")?);
    command.env("FAKETIME_TIMESTAMP_FILE", project.path("clock")).env("FAKETIME_NO_CACHE", "1");
    command.env("FAKETIME_DONT_FAKE_MONOTONIC", "1").env("NO_FAKE_STAT", "1");
    Some(command)
}

#[test]
fn deadlines_go_on_after_a_commit_whose_clock_was_a_year_ahead() {
    let project = joining("match = 'latest'\nwait = '200ms'");
    project.write("clock", "+365d").write("orders/a.csv", "order,user\na,1\n");
    let Some(mut ahead) = with_faked_clock(&project, &ONCE) else { return };
    finish(&mut ahead).exits(0);
    project.write("orders/b.csv", "order,user\nb,2\n");
    let _watching = project.watch();
    until(|| project.rows("unmatched"), ["a,1", "b,2"]);
}

#[test]
fn a_file_settles_although_the_clock_steps_back() {
    let project = copying("settle = '1s'");
    project.write("clock", "+0");
    let Some(command) = with_faked_clock(&project, &ONCE[..2]) else { return };
    let _watching = Watching::start(command);
    until(|| project.path("t.state/manifest").exists(), true);
    project
        .write("in/a.csv", csv("1,10\n"))
        .deliver("in/b.csv", csv("2,20\n"))
        .move_in("clock", "-1h");
    until(|| project.rows("out"), ["1,10", "2,20"]);
}
