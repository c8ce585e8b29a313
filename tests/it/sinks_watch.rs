//! What `watch` makes of each kind of sink, and whose a place is.

use std::fs;

use crate::arrival::csv;
use crate::support::watch::until;
use crate::support::{Project, files};

/// `keys` are those of a sink of `s`, the rows, or of `totals`, their sums by id.
fn writing(keys: &str) -> Project {
    let project = Project::new();
    let topology = format!(
        "source.s = {{ path = 'in', settle = '0s' }}
         sink.result = {{ {keys} }}
         [aggregate.totals]
         input = 's'\ngroup_by = ['id']\nselect = ['sum(amt) AS total']\nhaving = 'sum(amt) > 0'"
    );
    project.write("t.toml", topology).write("in/.keep", "");
    project
}

#[test]
fn a_reader_may_take_parts_and_even_their_folder() {
    let project = writing("input = 's', path = 'out', partition_by = ['id']");
    let watching = project.watch();
    project.deliver("in/a.csv", csv("a/b,10\n")).rename("out/id=a%2Fb", "first");
    project.deliver("in/b.csv", csv("a/b,20\n")).rename("out", "second");
    project.deliver("in/c.csv", csv("a/b,30\n"));
    watching.stop();
    project.once(&[]).exits(0);
    let parts = ["first", "second", "out"].map(|folder| files(&project.path(folder)).remove(0));
    assert!(parts.is_sorted_by(|a, b| a.file_name() < b.file_name()));
    let texts = parts.map(|part| fs::read_to_string(part).unwrap());
    assert_eq!(texts, ["amt\n10\n", "amt\n20\n", "amt\n30\n"]);
}

#[test]
fn rows_are_appended_to_a_file_which_starts_anew_when_it_is_taken() {
    let project = writing("input = 's', path = 'out.csv'");
    let watching = project.watch();
    project.deliver("in/a.csv", csv("1,10\n")).deliver("in/b.csv", csv("2,20\n"));
    assert_eq!(project.read("out.csv"), csv("1,10\n2,20\n"));
    project.rename("out.csv", "taken.csv").deliver("in/c.csv", csv("3,30\n"));
    watching.stop();
    project.write("in/d.csv", csv("4,40\n")).once(&[]).exits(0);
    assert_eq!(project.read("out.csv"), csv("3,30\n4,40\n"));
}

#[test]
fn an_aggregate_replaces_a_file_and_logs_its_changes_to_a_folder() {
    let project = writing("input = 'totals', path = 'out.csv', sort_by = ['id']");
    project.append("t.toml", "\n[sink.changes]\ninput = 'totals'\npath = 'changes'");
    project.write("in/a.csv", csv("a,1\nb,2\nc,3\n")).once(&[]).exits(0);
    project.write("in/b.csv", csv("a,4\nb,-2\n")).once(&[]).exits(0);
    assert_eq!(project.read("out.csv"), "id,total\na,5\nc,3\n");
    let first = fs::read_to_string(&files(&project.path("changes"))[0]).unwrap();
    assert!(first.starts_with("id,total,_commit,_deleted\n"));
    let changes = ["a,1,1,false", "a,5,2,false", "b,2,1,false", "b,2,2,true", "c,3,1,false"];
    assert_eq!(project.rows("changes"), changes);
}

#[test]
fn standard_output_gets_one_header_and_only_new_rows() {
    let project = writing("input = 's', path = '-'");
    let watching = project.watch();
    project.deliver("in/a.csv", csv("1,10\n")).deliver("in/b.csv", csv("2,20\n"));
    assert_eq!(watching.stop().stdout, csv("1,10\n2,20\n"));
    let next = project.write("in/c.csv", csv("3,30\n")).once(&[]).exits(0);
    assert_eq!(next.stdout, csv("3,30\n"));
}

#[test]
fn a_part_rolls_by_size_across_a_kill_and_at_a_clean_stop() {
    let project = writing("input = 's', path = 'out', roll = '20B'");
    let commit = |number: u64| {
        project.move_in(&format!("in/{number}.csv"), csv(&format!("{number},10\n")));
        until(|| project.status()["sources"]["s"]["rows"].clone(), number);
    };
    let watching = project.watch();
    (1..=2).for_each(commit);
    drop(watching);
    let watching = project.watch();
    assert_eq!(project.rows("out"), [""; 0]);
    (3..=4).for_each(commit);
    assert_eq!(project.rows("out"), ["1,10", "2,10", "3,10"]);
    watching.stop();
    assert_eq!((project.rows("out").len(), files(&project.path("out")).len()), (4, 2));
}

#[test]
#[cfg(target_os = "linux")]
fn one_row_writes_little_however_many_parts_are_open() {
    let project = writing("input = 's', path = 'out', partition_by = 'id', roll = '16B'");
    let mut rows = 0;
    let mut commit = |ids: std::ops::Range<usize>| {
        rows += ids.len();
        let text = String::from_iter(ids.map(|id| format!("{id},{}\n", 1000 + rows)));
        project.move_in(&format!("in/{rows}.csv"), csv(&text));
        until(|| project.status()["sources"]["s"]["rows"].clone(), rows);
    };
    let watching = project.watch();
    commit(0..400);
    // The third row of a partition fills its part.
    for id in [7, 8, 7, 400] {
        let before = watching.figure("io", "wchar:");
        commit(id..id + 1);
        let written = watching.figure("io", "wchar:") - before;
        assert!(written < 8 << 10, "{written} bytes for the partition {id}");
    }
    drop(watching);

    let topology = project.read("t.toml").replace("'out'", "'./out'");
    let watching = project.write("t.toml", topology).watch();
    commit(7..9);
    until(|| project.rows("out"), ["1400", "1400", "1401", "1402", "1403", "1406"]);
    watching.stop();
    assert_eq!((project.rows("out").len(), files(&project.path("out")).len()), (406, 402));
}

#[test]
fn a_new_part_takes_the_place_of_an_open_one_that_was_removed() {
    let project = writing("input = 's', path = 'out', partition_by = 'id', roll = '1h'");
    let commit = |number: u64, id: &str| {
        project.move_in(&format!("in/{number}.csv"), csv(&format!("{id},{number}\n")));
        until(|| project.status()["sources"]["s"]["rows"].clone(), number);
    };
    let watching = project.watch();
    commit(1, "a");
    commit(2, "b");
    for entry in fs::read_dir(project.path("out/.joinflow")).unwrap() {
        let path = entry.unwrap().path();
        if fs::read(&path).unwrap() == b"amt\n2\n" {
            fs::remove_file(path).unwrap();
        }
    }
    commit(3, "b");
    watching.stop().says(&["someone removed an open part"]);
    assert_eq!(project.rows("out"), ["1", "3"]);
}

#[test]
fn a_part_rolls_by_time_on_idle_input() {
    let project = writing("input = 's', path = 'out', roll = '200ms'");
    let _watching = project.watch();
    assert_eq!(project.deliver("in/a.csv", csv("1,10\n")).rows("out"), ["1,10"]);
}

#[test]
fn watch_replaces_what_run_wrote_but_nothing_replaces_what_watch_wrote() {
    for path in ["out/parts", "out/all.csv"] {
        let project = writing(&format!("input = 's', path = '{path}'"));
        let run = || project.joinflow(&["run", "t.toml"]);
        project.write("in/a.csv", csv("1,10\n")).write("out/parts/notes.txt", "mine");
        run().exits(0);
        project.write("in/b.csv", csv("2,20\n")).once(&[]).exits(0);
        run().exits(1).says(&[path, "--rebuild"]);
        project.once(&["--state", "other"]).exits(1).says(&[path, "--rebuild"]);
        project.once(&["--state", "other", "--rebuild"]).exits(0);
        project.once(&[]).exits(1).says(&[path]);
        assert_eq!(project.rows(path), ["1,10", "2,20"]);
        assert_eq!(project.read("out/parts/notes.txt"), "mine");
    }
}

#[test]
fn deleting_an_output_file_frees_its_place() {
    let project = writing("input = 's', path = 'out.csv'");
    project.write("in/a.csv", csv("1,10\n")).once(&[]).exits(0);
    fs::remove_file(project.path("out.csv")).unwrap();
    project.joinflow(&["run", "t.toml"]).exits(0);
    project.once(&[]).exits(1).says(&["out.csv", "--rebuild"]);
    fs::remove_dir_all(project.path("t.state")).unwrap();
    project.once(&[]).exits(0);
    assert_eq!(project.read("out.csv"), csv("1,10\n"));
}

#[test]
fn a_state_and_a_sink_have_one_process_each() {
    let project = writing("input = 's', path = 'out'");
    let _watching = project.watch();
    let others = [project.spawn_watch(&[]), project.spawn_watch(&["--state", "other"])];
    for (other, locked) in others.into_iter().zip(["t.state is locked", "out is locked"]) {
        other.end().exits(1).says(&[locked]);
    }
}

#[test]
fn a_sink_that_a_source_would_read_is_refused() {
    for path in ["in/out", "link/out", "in/out.csv"] {
        let project = writing(&format!("input = 's', path = '{path}'"));
        std::os::unix::fs::symlink("in", project.path("link")).unwrap();
        project.spawn_watch(&[]).end().exits(2).says(&["would read the output"]);
    }
    let project = writing("input = 's', path = 'out'");
    project.append("t.toml", "\n[sink.other]\ninput = 'totals'\npath = './out/'");
    project.once(&[]).exits(2).says(&["same place"]);
}

#[test]
fn an_unwritable_sink_ends_the_watch_and_loses_nothing() {
    let project = writing("input = 's', path = 'out'");
    let watching = project.watch();
    project.deliver("in/a.csv", csv("1,10\n")).rename("out", "away").write("out", "in the way");
    project.move_in("in/b.csv", csv("2,20\n"));
    watching.end().exits(1).says(&["cannot", "out"]);
    fs::remove_file(project.path("out")).unwrap();
    project.rename("away", "out").once(&[]).exits(0);
    assert_eq!(project.rows("out"), ["1,10", "2,20"]);
}
