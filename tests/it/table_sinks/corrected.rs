//! The sinks of a table whose files are corrected.

use std::collections::BTreeMap;
use std::fs;

use super::{edit, parts};
use crate::support::{Project, files, table};

pub const SOURCE: &str = "source.s = { path = 'in', settle = '0s', corrections = true }
    map.m = { input = 's', select = ['id', 'shop', 'n'], where = 'n > 0' }\n";

pub fn csv(rows: &str) -> String {
    format!("id,shop,n,note\n{rows}")
}

/// `keys` are those of a sink of `m`, which has had two commits.
fn writing(keys: &str) -> Project {
    let project = Project::new();
    project.write("t.toml", format!("{SOURCE}sink.o = {{ input = 'm', {keys} }}\n"));
    project.write("in/1.csv", csv("a,x,1,\nb,y,2,\n")).once(&[]).exits(0);
    project.write("in/2.csv", csv("c,x,3,\nd,y,4,\n")).once(&[]).exits(0);
    project
}

fn correct(project: &Project, name: &str, rows: &str) -> crate::support::Outcome {
    project.move_in(name, csv(rows)).once(&[]).exits(0)
}

/// Applies rows that end in `_commit`, `_deleted` and `_row`, and gives the table.
pub fn add_up(changes: impl IntoIterator<Item = String>) -> Vec<String> {
    let split = |line: String| Vec::from_iter(line.rsplitn(4, ',').map(String::from));
    let mut changes = Vec::from_iter(changes.into_iter().map(split));
    changes.sort_by_key(|change| change[2].parse::<u64>().unwrap());
    let mut rows = BTreeMap::new();
    for change in changes {
        match &*change[1] {
            "true" => assert_eq!(rows.remove(&change[0]).as_ref(), Some(&change[3])),
            _ => _ = rows.insert(change[0].clone(), change[3].clone()),
        }
    }
    let mut rows = Vec::from_iter(rows.into_values());
    rows.sort();
    rows
}

#[test]
fn a_file_has_the_whole_table_in_its_order_and_within_its_limit() {
    let project = writing("path = 'out.csv', sort_by = 'n DESC', limit = 2");
    assert_eq!(project.read("out.csv"), "id,shop,n\nd,y,4\nc,x,3\n");
    correct(&project, "in/2.csv", "c,x,3,\nd,y,0,\n");
    assert_eq!(project.read("out.csv"), "id,shop,n\nc,x,3\nb,y,2\n");
    assert_eq!(project.status()["sinks"]["o"]["rows"], 2);

    // Without an order the earliest rows count, and a corrected file keeps its rank.
    edit(&project, "sort_by = 'n DESC', ", "");
    correct(&project, "in/1.csv", "z,x,9,\n");
    assert_eq!(project.read("out.csv"), "id,shop,n\nz,x,9\nc,x,3\n");
    for file in ["in/1.csv", "in/2.csv"] {
        project.joinflow(&["withdraw", "t.toml", file]).exits(0);
    }
    project.once(&[]).exits(0);
    assert_eq!(project.read("out.csv"), "id,shop,n\n");
}

#[test]
fn a_change_to_a_column_that_is_not_written_touches_no_sink() {
    let project = Project::new();
    let sinks = "sink.all = { input = 's', path = 'all' }
        sink.file = { input = 'm', path = 'out/file.csv' }
        sink.parts = { input = 'm', path = 'out/parts' }
        sink.changes = { input = 'm', path = 'out/changes', mode = 'changes' }
        join.j = { left = 'm', right = 's', on = 'id', match = 'all', select = 'left.n' }
        sink.joined = { input = 'j', path = 'out/joined' }";
    project.write("t.toml", [SOURCE, sinks].concat());
    correct(&project, "in/1.csv", "a,x,1,old\nb,y,2,old\n");
    let before = parts(&project, "out");
    correct(&project, "in/1.csv", "a,x,1,new\nb,y,2,old\n");
    assert_eq!(project.rows("all"), ["a,x,1,new", "b,y,2,old"]);
    assert_eq!(parts(&project, "out"), before);

    // The row that stayed can still be taken back, under the identity that it had.
    correct(&project, "in/1.csv", "b,y,2,old\n");
    assert_eq!(project.rows("out/parts"), ["b,y,2"]);
    assert_eq!(add_up(project.rows("out/changes")), ["b,y,2"]);
}

#[test]
fn a_folder_rewrites_only_the_part_that_loses_rows() {
    let project = writing("path = 'out'");
    let before = Vec::from_iter(parts(&project, "out"));
    correct(&project, "in/1.csv", "a,x,1,\nb,y,7,\n");
    let after = Vec::from_iter(parts(&project, "out"));
    assert_eq!((&after[0].0, after[0].1.0.as_str()), (&before[0].0, "id,shop,n\na,x,1\n"));
    assert_eq!((&after[1], after[2].1.0.as_str()), (&before[1], "id,shop,n\nb,y,7\n"));
}

#[test]
fn every_format_and_compression_follows_a_correction() {
    for (format, extension) in [
        ("format = 'csv', compression = 'gzip'", "csv.gz"),
        ("format = 'tsv', compression = 'zstd'", "tsv.zst"),
        ("format = 'jsonl'", "jsonl"),
        ("format = 'json'", "json"),
        ("format = 'parquet', types = { n = 'bigint' }", "parquet"),
        ("format = 'xlsx'", "xlsx"),
    ] {
        let project = writing(&format!(
            "path = 'parts', partition_by = 'shop', {format} }}
            sink.file = {{ input = 'm', path = 'file.{extension}' }}
            sink.changes = {{ input = 'm', path = 'changes', mode = 'changes', partition_by = 'shop', \
            sort_by = 'id', {format}"
        ));
        correct(&project, "in/1.csv", "a,y,1,\ne,z,5,\n");
        let read = |path: &str, more: &str| {
            let topology = format!(
                "source.s.path = '{path}'\nmap.m = {{ input = 's', select = ['id', 'shop', 'n'{more}] }}
                sink.o = {{ input = 'm', path = '-' }}"
            );
            let outcome = project.write("r.toml", topology).joinflow(&["run", "r.toml"]).exits(0);
            crate::support::rows(&outcome.stdout)
        };
        let expected = ["a,y,1", "c,x,3", "d,y,4", "e,z,5"];
        assert_eq!(read("parts", ""), expected, "{format}");
        assert_eq!(read(&format!("file.{extension}"), ""), expected, "{format}");
        assert_eq!(
            add_up(read("changes", ", '_commit', '_deleted', '_row'")),
            expected,
            "{format}"
        );
    }
}

#[test]
fn standard_output_gets_deletions_first_and_equal_rows_stay_apart() {
    let project = Project::new();
    project.write("t.toml", format!("{SOURCE}sink.o = {{ input = 'm', path = '-' }}"));
    let first = correct(&project, "in/1.csv", "a,x,1,\na,x,1,\nb,y,2,\n").stdout;
    let second = correct(&project, "in/1.csv", "a,x,1,\nb,y,3,\n").stdout;
    assert!(second.starts_with("id,shop,n,_commit,_deleted,_row\n"));
    let deleted = second.lines().skip(1).map(|line| line.contains("true"));
    assert_eq!(Vec::from_iter(deleted), [true, true, false]);
    let all = first.lines().skip(1).chain(second.lines().skip(1)).map(String::from);
    assert_eq!(add_up(all), ["a,x,1", "b,y,3"]);
}

#[test]
fn rows_of_different_commits_with_close_positions_have_different_identities() {
    let project = Project::new();
    let topology = "source.s = { path = 'in', settle = '0s' }
        join.j = { left = 's', right = 's', on = 'shop', match = 'all', select = 'left.id' }
        sink.o = { input = 'j', path = 'out', mode = 'changes' }";
    project.write("t.toml", topology);
    for file in 0..4 {
        correct(&project, &format!("in/{file}.csv"), &format!("{file},x,1,\n").repeat(8));
    }
    assert_eq!(add_up(project.rows("out")).len(), 32 * 32);
}

#[test]
fn changes_can_roll() {
    let project = writing("path = 'out', mode = 'changes', roll = '1h'");
    let watching = project.watch();
    project.move_in("in/1.csv", csv("a,x,5,\n"));
    crate::support::watch::until(|| project.status()["sinks"]["o"]["rows"].as_u64(), Some(7));
    assert_eq!(files(&project.path("out")).len(), 2);
    watching.stop();
    assert_eq!(add_up(project.rows("out")), ["a,x,5", "c,x,3", "d,y,4"]);
}

#[test]
fn a_row_that_the_sink_cannot_write_is_rejected_once() {
    let project = writing("path = 'out.parquet', types = { n = 'tinyint' }");
    project.write("in/3.csv", csv("e,x,999,\n")).once(&[]).exits(3);
    correct(&project, "in/1.csv", "a,x,5,\n");
    correct(&project, "in/3.csv", "e,x,99,\n");
    let sink = &project.status()["sinks"]["o"];
    assert_eq!([&sink["rows"], &sink["rejected"]], [4, 1]);
}

#[test]
fn an_edit_that_would_lose_deletions_or_rows_needs_a_rebuild() {
    for keys in ["path = 'out'", "path = 'out', mode = 'changes'", "path = 'out.csv'", "path = '-'"]
    {
        let project = writing(keys);
        let topology = project.read("t.toml");
        edit(&project, "n > 0", "n > 2");
        project.once(&[]).exits(2).says(&["`map.m.where` has changed", "--rebuild"]);
        project.write("t.toml", topology + "sink.more = { input = 'm', path = 'more' }");
        project.once(&[]).exits(2).says(&["[sink.more] is new", "--rebuild"]);
        project.once(&["--rebuild"]).exits(0);
        assert_eq!(project.rows("more"), ["a,x,1", "b,y,2", "c,x,3", "d,y,4"]);
    }
}

#[test]
fn a_rebuild_deletes_the_rows_that_have_gone_and_repeats_the_others() {
    let project =
        writing("path = 'out', mode = 'changes' }\nsink.p = { input = 'm', path = 'parts'");
    correct(&project, "in/2.csv", "c,x,3,\nd,y,5,\n");
    let mut changes = project.rows("out");
    edit(&project, "n > 0", "n > 1");
    let preview = project.joinflow(&["watch", "t.toml", "--rebuild", "--dry-run"]).exits(0).stdout;
    let counts = preview.split(|it: char| !it.is_ascii_digit()).filter(|it| !it.is_empty());
    assert_eq!(Vec::from_iter(counts), ["4", "3", "4", "3"], "{preview}");

    project.once(&["--rebuild"]).exits(0);
    assert_eq!((project.rows("parts").len(), files(&project.path("parts")).len()), (3, 1));
    assert!(!project.rows("out").iter().any(|row| row.starts_with("b,") && row.contains("true")));
    correct(&project, "in/2.csv", "d,y,5,\n");
    changes.extend(project.rows("out"));
    assert_eq!(add_up(changes), ["b,y,2", "d,y,5"]);
    assert_eq!(project.rows("parts"), ["b,y,2", "d,y,5"]);
}

#[test]
fn a_withdrawn_file_s_rows_leave_the_disk() {
    let project = writing("path = 'out/parts' }\nsink.f = { input = 'm', path = 'out/file.csv'");
    let holds = || {
        let has = |file: &std::path::PathBuf| {
            String::from_utf8_lossy(&fs::read(file).unwrap()).contains("Forgettable")
        };
        ["t.state", "out"].map(|folder| files(&project.path(folder)).iter().any(has))
    };
    correct(&project, "in/3.csv", "Forgettable,x,1,\n");
    assert_eq!(holds(), [true, true]);
    project.joinflow(&["withdraw", "t.toml", "in/3.csv"]).exits(0);
    project.once(&[]).exits(0);
    assert_eq!(holds(), [false, false]);
}

#[test]
fn rows_from_before_a_source_s_first_file_get_its_columns() {
    let project = Project::new();
    let topology = "source.orders = { path = 'orders', settle = '0s' }
        source.users = { path = 'users', settle = '0s' }
        join.j = { left = 'orders', right = 'users', on = 'user', kind = 'left', match = 'all' }
        sink.parts = { input = 'j', path = 'parts' }
        sink.file = { input = 'j', path = 'file.csv' }
        sink.changes = { input = 'j', path = 'changes', mode = 'changes' }";
    project.write("t.toml", topology).write("users/.keep", "");
    project.write("orders/1.csv", "id,user\n1,a\n2,b\n").once(&[]).exits(0);
    assert_eq!(project.rows("parts"), ["1,a", "2,b"]);
    project.write("users/1.csv", "user,id,city\na,7,Oslo\n").once(&[]).exits(0);
    for place in ["parts", "file.csv"] {
        assert_eq!(project.rows(place), ["1,a,7,Oslo", "2,b,,"]);
    }
    let changes = project.rows("changes");
    let identity = |start: &str| {
        changes.iter().find(|row| row.starts_with(start)).unwrap().rsplit(',').next().unwrap()
    };
    assert_eq!((changes.len(), identity("1,a,1,false")), (4, identity("1,a,,,2,true")));
}

#[test]
fn a_file_becomes_empty_while_a_source_has_yet_to_give_its_columns() {
    let project = Project::new();
    let more = "source.late.path = 'late'
        map.both.input = ['s', 'late']
        sink.o = { input = 'both', path = 'out.csv' }";
    project.write("t.toml", [SOURCE, more].concat()).write("late/.keep", "");
    correct(&project, "in/1.csv", "a,x,1,\n");
    project.joinflow(&["withdraw", "t.toml", "in/1.csv"]).exits(0);
    project.once(&[]).exits(0);
    assert_eq!(project.read("out.csv"), csv(""));
}

/// The table takes several segments, and its retractions more memory than there is.
#[test]
fn a_large_table_is_corrected_in_pieces() {
    const ROWS: usize = 6000;
    let project = Project::new();
    let sinks = "sink.parts = { input = 's', path = 'parts' }
        sink.changes = { input = 'm', path = 'changes', mode = 'changes' }
        sink.top = { input = 's', path = 'top.csv', sort_by = ['n DESC', 'id'], limit = 5000 }";
    let file = |file: usize, rows: usize, n: usize| {
        table("id,shop,n,note", rows, |row| format!("{file}-{row},x,{n},{:0300}", row))
    };
    project.write("t.toml", [SOURCE, sinks].concat()).write("in/1.csv", file(1, ROWS, 1));
    project.write("in/2.csv", file(2, 100, 1)).write("in/3.csv", file(3, ROWS, 1));
    let once = || project.once(&["--memory", "2MiB", "--workers", "1"]).exits(0);
    once();
    let before = parts(&project, "parts");
    project.move_in("in/2.csv", file(2, 50, 1));
    once();
    let after = parts(&project, "parts");
    assert!(before.len() > 2 && before.keys().eq(after.keys()));
    assert_eq!(before.iter().zip(&after).filter(|(old, new)| old != new).count(), 1);

    project.move_in("in/3.csv", file(3, ROWS - 1, 2));
    once();
    let expected = [(1, ROWS, 1), (2, 50, 1), (3, ROWS - 1, 2)];
    let expected =
        expected.map(|(name, rows, n)| crate::support::rows(&file(name, rows, n))).concat();
    assert!(project.rows("parts") == expected);
    let short = expected.iter().map(|row| row.rsplit_once(',').unwrap().0);
    assert!(add_up(project.rows("changes")).iter().eq(short));
    let top = project.rows("top.csv");
    assert!(top.len() == 5000 && top.iter().all(|row| row.starts_with("3-")));
}
