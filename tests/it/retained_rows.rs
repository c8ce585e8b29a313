//! The rows that a source with `corrections` retains: what a replacement sends, where its rows rank,
//! and what they cost on the disk and in memory.

use std::fs;

use crate::support::watch::until;
use crate::support::{Project, files, table};

const SOURCE: &str = "[source.sales]\npath = 'in'\nsettle = '0s'\ncorrections = true\n";
const CHANGES: &str = "[sink.out]\ninput = 'sales'\npath = 'out'\nmode = 'changes'\n";
const TOTALS: &str = "[aggregate.totals]
    input = 'sales'
    select = ['count(note) AS rows', 'sum(id) AS ids']
    [sink.totals]
    input = 'totals'
    path = 'totals.csv'\n";

fn project(topology: &[&str]) -> Project {
    let project = Project::new();
    project.write("t.toml", topology.concat());
    project
}

fn sales(rows: &[&str]) -> String {
    table("id,note", rows.len(), |row| rows[row].to_owned())
}

/// Takes the changes that have been written, each as its first two cells after a sign.
fn take_changes(project: &Project) -> Vec<String> {
    let mut changes = Vec::new();
    for part in files(&project.path("out")) {
        let text = fs::read_to_string(&part).unwrap();
        let mut lines = text.lines().map(|line| Vec::from_iter(line.split(',')));
        let deleted = lines.next().unwrap().iter().position(|&name| name == "_deleted").unwrap();
        let sign = |cells: &[&str]| if cells[deleted] == "true" { '-' } else { '+' };
        changes.extend(lines.map(|cells| format!("{}{},{}", sign(&cells), cells[0], cells[1])));
        fs::remove_file(part).unwrap();
    }
    changes.sort();
    changes
}

fn state_has(project: &Project, text: &str) -> bool {
    let has = |file| fs::read(file).is_ok_and(|it| String::from_utf8_lossy(&it).contains(text));
    files(&project.path("t.state")).iter().any(has)
}

#[test]
fn a_replacement_sends_only_the_rows_that_differ_at_any_number_of_workers() {
    let project = project(&[SOURCE, CHANGES]);
    let versions: [(&[&str], &[&str]); 5] = [
        (&["1,a", "2,b", "2,b", "3,c"], &["+1,a", "+2,b", "+2,b", "+3,c"]),
        (&["3,c", "2,b", "1,a", "2,b"], &[]),
        (&["0,", "3,c", "2,b", "1,A"], &["+0,", "+1,A", "-1,a", "-2,b"]),
        (&[], &["-0,", "-1,A", "-2,b", "-3,c"]),
        (&["3,c"], &["+3,c"]),
    ];
    for (workers, (rows, changes)) in (1..).zip(versions) {
        project.move_in("in/a.csv", sales(rows));
        if rows.is_empty() {
            project.once(&[]).exits(3);
            project.joinflow(&["resolve", "t.toml", "in/a.csv", "--replace"]).exits(0);
        }
        project.once(&["--workers", &workers.to_string()]).exits(0);
        assert_eq!(take_changes(&project), changes, "{rows:?}");
    }
}

#[test]
fn a_file_keeps_its_rank_and_has_the_order_of_its_latest_version() {
    let notes = "[aggregate.notes]\ninput = 'sales'\nselect = \"string_agg(note, '') AS notes\"
        [sink.notes]\ninput = 'notes'\npath = 'notes.csv'";
    let project = project(&[SOURCE, notes]);
    let deliver = |name: &str, notes: &str| {
        let rows = table("note", notes.len(), |row| notes[row..=row].to_owned());
        project.deliver(name, rows).rows("notes.csv").concat()
    };
    project.write("in/0.csv", "note\n<\n");
    let watch = project.watch();
    deliver("in/1.csv", "abc");
    assert_eq!(deliver("in/2.csv", ">"), "<abc>");
    for notes in ["xabyc", "cbyax", "cbyaxpq", "cbyaxpzq", "mn", "mno", "kmlno"] {
        assert_eq!(deliver("in/1.csv", notes), format!("<{notes}>"));
    }
    watch.stop();
    project.once(&["--rebuild"]).exits(0);
    assert_eq!(project.rows("notes.csv"), ["<kmlno>"]);
}

#[test]
fn delivery_ranks_the_files_and_is_no_part_of_the_difference() {
    let ranked = "[map.ranked]\ninput = 'sales'\nselect = ['id', '_delivery AS rank']
        [sink.out]\ninput = 'ranked'\npath = 'out'\n";
    let project = project(&[SOURCE, ranked]);
    project.write("in/a.csv", sales(&["1,", "2,"])).write("in/b.csv", sales(&["3,"]));
    project.joinflow(&["run", "t.toml"]).exits(0);
    assert_eq!(project.rows("out"), ["1,0", "2,0", "3,3"]);
    fs::remove_dir_all(project.path("out")).unwrap();
    project.write("t.toml", [SOURCE, ranked, "mode = 'changes'"].concat()).once(&[]).exits(0);
    assert_eq!(take_changes(&project), ["+1,0", "+2,0", "+3,3"]);
    project.move_in("in/a.csv", sales(&["4,", "2,unused"])).once(&[]).exits(0);
    assert_eq!(take_changes(&project), ["+4,0", "-1,0"]);
}

#[test]
fn a_corrected_row_that_is_rejected_shows_its_own_line() {
    let project = project(&[SOURCE, TOTALS]);
    project.write("in/a.csv", sales(&["1,a", "2,b"])).once(&[]).exits(0);
    project.move_in("in/a.csv", sales(&["2,b", "1,a", "one,c"])).once(&[]).exits(3);
    let rejects = fs::read_to_string(&files(&project.path("t.rejects"))[0]).unwrap();
    assert!(rejects.contains(r#""line":4"#) && rejects.contains(r#""raw":"one,c""#), "{rejects}");
}

#[test]
fn replaced_and_withdrawn_rows_leave_the_disk_and_the_others_can_still_be_taken_back() {
    let project = project(&[SOURCE, TOTALS]);
    for (name, row) in [("a", "1,first secret"), ("b", "2,second secret"), ("c", "4,third secret")]
    {
        project.write(&format!("in/{name}.csv"), sales(&[row]));
    }
    project.once(&[]).exits(0);
    assert!(state_has(&project, "first secret"));
    project.move_in("in/a.csv", sales(&["8,public"])).once(&[]).exits(0);
    assert!(!state_has(&project, "first secret") && state_has(&project, "second secret"));
    for (file, secret, totals) in [("in/b.csv", "second", "2,12"), ("in/c.csv", "third", "1,8")] {
        project.joinflow(&["withdraw", "t.toml", file]).exits(0);
        project.once(&[]).exits(0);
        assert_eq!(project.rows("totals.csv"), [totals]);
        assert!(!state_has(&project, secret));
    }
}

#[test]
fn rows_expire_without_further_input_and_their_file_is_then_held() {
    let project = project(&[SOURCE, TOTALS]);
    project.write("in/a.csv", sales(&["1,old secret"])).once(&[]).exits(0);
    assert!(state_has(&project, "old secret"));
    project.write("t.toml", [&SOURCE.replace("true", "'1s'"), TOTALS].concat());
    let _watch = project.watch();
    until(|| state_has(&project, "old secret"), false);
    project.deliver("in/a.csv", sales(&["1,old secret", "2,appended secret"]));
    assert!(!state_has(&project, "secret"));
    project.move_in("in/a.csv", sales(&["5,new"])).wait("in/a.csv").exits(3);
    assert_eq!(project.rows("totals.csv"), ["2,3"]);
}

#[test]
fn the_manifest_does_not_grow_with_the_files() {
    let project = project(&[SOURCE, TOTALS]);
    let manifest_bytes = |numbers: std::ops::Range<usize>| {
        numbers.for_each(|id| {
            _ = project.write(&format!("in/{id}.csv"), format!("id,note\n{id},x\n"))
        });
        project.once(&[]).exits(0);
        fs::metadata(project.path("t.state/manifest")).unwrap().len()
    };
    let (few, many) = (manifest_bytes(0..10), manifest_bytes(10..500));
    assert!(many < few + 100, "{few} bytes became {many}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_larger_than_the_memory_is_replaced_within_it() {
    const ROWS: usize = 30_000;
    let project = project(&[SOURCE, CHANGES]);
    let padding = "x".repeat(1200);
    let line = |id: usize| format!("{id},{},{padding}", id % 7);
    project.write("in/a.csv", table("id,note,padding", ROWS, line));
    let watch = project.watch_with(&["--memory", "32MiB", "--workers", "1"]);
    project.wait("in/a.csv").exits(0);
    let loaded = watch.figure("status", "VmHWM:") << 10;
    assert_eq!(take_changes(&project).len(), ROWS);
    project.deliver("in/a.csv", table("id,note,padding", ROWS, |row| line(ROWS - row)));
    let growth = (watch.figure("status", "VmHWM:") << 10) - loaded;
    assert!(growth < 24 << 20, "it grew by {} MiB", growth >> 20);
    assert_eq!(take_changes(&project), ["+30000,5", "-0,0"]);
}

#[test]
fn corrections_cannot_be_turned_on_or_off_once_rows_were_read() {
    let plain = SOURCE.replace("corrections = true", "");
    for (before, after) in [(&*plain, SOURCE), (SOURCE, &*plain)] {
        let project = project(&[before, TOTALS]);
        project.write("in/a.csv", sales(&["1,a"])).once(&[]).exits(0);
        project.write("t.toml", [after, TOTALS].concat());
        let refused = project.once(&[]).exits(2).says(&["`corrections`", "--rebuild"]);
        assert_eq!(refused.stderr.matches("-->").count(), 1, "{}", refused.stderr);
        project.once(&["--rebuild"]).exits(0);
        assert_eq!(project.rows("totals.csv"), ["1,1"]);
    }
}

#[test]
fn an_edit_cannot_make_a_result_depend_on_an_order_that_was_not_kept() {
    let sink = "[sink.first]\ninput = 'sales'\npath = 'first.csv'\n";
    let project = project(&[SOURCE, sink]);
    project.write("in/a.csv", sales(&["1,a", "2,b"])).once(&[]).exits(0);
    project.move_in("in/a.csv", sales(&["2,b", "1,a"])).once(&[]).exits(0);
    project.write("t.toml", [SOURCE, sink, "limit = 1"].concat());
    project.once(&[]).exits(2).says(&["order of the rows", "--rebuild"]);
    project.once(&["--rebuild"]).exits(0);
    assert_eq!(project.rows("first.csv"), ["2,b"]);
}

#[test]
fn replace_alone_retains_the_rows_of_a_source_that_is_no_lookup() {
    let project =
        project(&[&SOURCE.replace("corrections = true", "on_change = 'replace'"), TOTALS]);
    project.write("in/a.csv", sales(&["1,a"])).once(&[]).exits(0);
    project.move_in("in/a.csv", sales(&["2,a"])).once(&[]).exits(0);
    assert_eq!(project.rows("totals.csv"), ["1,2"]);
}

#[test]
#[cfg(feature = "cluster")]
fn rows_that_a_cluster_has_read_can_be_taken_back_by_any_number_of_processes() {
    let project = project(&[SOURCE, TOTALS]);
    let version = |file: usize, first: usize| {
        table("id,note", 3000, |row| format!("{},{file:0400}", first + row))
    };
    (0..4).for_each(|file| _ = project.write(&format!("in/{file}.csv"), version(file, 0)));
    let once = ["watch", "t.toml", "--once", "--workers", "1"];
    project.on_cluster(3, &once).exits(0);
    for (file, processes) in [(0, 3), (1, 1), (2, 2), (3, 3)] {
        project.move_in(&format!("in/{file}.csv"), version(file, 1));
        project.on_cluster(processes, &once).exits(0);
        let ids = 4 * (0..3000).sum::<usize>() + 3000 * (file + 1);
        assert_eq!(project.rows("totals.csv"), [format!("12000,{ids}")]);
    }
}

#[test]
#[cfg(feature = "s3")]
fn rows_that_are_retained_in_a_bucket_can_be_taken_back_and_leave_it() {
    let Some(bucket) = crate::support::bucket::Bucket::new() else { return };
    let (project, once) = (&bucket.project, crate::bucket::ONCE);
    project.write("t.toml", [SOURCE, TOTALS].concat()).write("in/a.csv", sales(&["1,secret"]));
    bucket.joinflow(&once).exits(0);
    project.write("in/b.csv", sales(&["2,b"]));
    bucket.joinflow(&once).exits(0);
    project.move_in("in/a.csv", sales(&["4,a"]));
    bucket.joinflow(&once).exits(0);
    let logs = bucket.all("state").into_iter().map(|name| bucket.get(&name));
    assert!(!String::from_utf8_lossy(&Vec::from_iter(logs).concat()).contains("secret"));
    bucket.joinflow(&[&once[..], &["--rebuild"]].concat()).exits(0);
    project.move_in("in/b.csv", sales(&["8,b"]));
    bucket.joinflow(&once).exits(0);
    assert_eq!(project.rows("totals.csv"), ["2,12"]);
}
