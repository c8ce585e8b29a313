//! `mode` on the sink of an aggregate, and of rows that never change.

use std::fs;

use super::{edit, parts};
use crate::support::{Project, files};

fn maxima(sink: &str) -> Project {
    let project = Project::new();
    let topology = format!(
        "source.s = {{ path = 'in', settle = '0s' }}
         aggregate.a = {{ input = 's', group_by = 'id', select = 'max(n + 0) AS most' }}
         map.m = {{ input = 'a', where = 'most < 100' }}
         sink.o = {{ path = 'out', {sink} }}\n"
    );
    project.write("t.toml", topology).write("in/1.csv", "id,n\na,1\nb,2\n").once(&[]).exits(0);
    project.write("in/2.csv", "id,n\nc,3\n").once(&[]).exits(0);
    project
}

#[test]
fn only_a_part_that_loses_rows_is_rewritten_and_it_keeps_its_name() {
    let project = maxima("input = 'm', mode = 'table'");
    let before = Vec::from_iter(parts(&project, "out"));
    assert_eq!(before.len(), 2);
    // The maximum of `c` stays as it is.
    project.write("in/3.csv", "id,n\na,7\nc,1\n").once(&[]).exits(0);
    let after = Vec::from_iter(parts(&project, "out"));
    assert_eq!((&after[0].0, after[0].1.0.as_str()), (&before[0].0, "id,most\nb,2\n"));
    assert_eq!((&after[1], after[2].1.0.as_str()), (&before[1], "id,most\na,7\n"));
    assert_eq!(project.status()["sinks"]["o"]["rows"], 3);

    project.write("in/4.csv", "id,n\nb,100\n").once(&[]).exits(0);
    assert_eq!(Vec::from_iter(parts(&project, "out")), after[1..]);
}

#[test]
fn a_partition_goes_with_its_last_row() {
    let project = maxima("input = 'm', mode = 'table', partition_by = ['most', 'upper(id) AS k']");
    project.write("in/3.csv", "id,n\na,2\n").once(&[]).exits(0);
    let folders = parts(&project, "out").into_keys().map(|path| path[..10].to_owned());
    assert_eq!(Vec::from_iter(folders), ["most=2/k=A", "most=2/k=B", "most=3/k=C"]);
    assert!(!project.path("out/most=1").exists());
}

#[test]
fn the_parts_are_written_again_after_an_edit_or_when_one_is_missing() {
    let project = maxima("input = 'm', mode = 'table'");
    fs::remove_file(&files(&project.path("out"))[0]).unwrap();
    project.once(&[]).exits(0).says(&["parts of out were moved or removed"]);
    assert_eq!(project.rows("out"), ["a,1", "b,2", "c,3"]);

    edit(&project, "most < 100", "most > 1");
    project.write("in/3.csv", "id,n\nd,4\n").once(&[]).exits(0);
    assert_eq!(project.rows("out"), ["b,2", "c,3", "d,4"]);

    edit(&project, "mode =", "format = 'tsv', sort_by = 'id DESC', mode =");
    project.append("t.toml", "sink.later = { input = 'a', path = 'later', mode = 'table' }");
    project.write("in/4.csv", "id,n\nb,5\n").once(&[]).exits(0);
    let texts = Vec::from_iter(parts(&project, "out").into_values().map(|(text, _)| text));
    assert_eq!(texts, ["id\tmost\nd\t4\nc\t3\nb\t5\n"]);
    assert_eq!(project.rows("later"), ["a,1", "b,5", "c,3", "d,4"]);

    project.once(&["--rebuild"]).exits(0);
    assert_eq!(project.rows("later"), ["a,1", "b,5", "c,3", "d,4"]);
    project.write("in/5.csv", "id,n\na,6\n").once(&[]).exits(0);
    assert_eq!(project.rows("later"), ["a,6", "b,5", "c,3", "d,4"]);
}

#[test]
fn a_folder_keeps_its_mode() {
    for (from, to, message) in [
        ("changes", "table", "would replace the parts that its folder has"),
        ("table", "changes", "`mode` has changed"),
    ] {
        let project = maxima(&format!("input = 'm', mode = '{from}'"));
        let before = parts(&project, "out");
        edit(&project, from, to);
        project.once(&[]).exits(2).says(&[message, "--rebuild"]);
        assert_eq!(parts(&project, "out"), before);
    }
}

#[test]
fn a_group_that_stays_the_same_is_no_change() {
    let project = maxima("input = 'm', mode = 'changes'");
    project.write("in/3.csv", "id,n\na,7\nc,1\n").once(&[]).exits(0);
    assert_eq!(project.rows("out"), ["a,1,1,false", "a,7,3,false", "b,2,1,false", "c,3,2,false"]);
}

#[test]
fn rows_that_never_change_can_be_written_in_either_mode() {
    let project = maxima("input = 's', mode = 'table'");
    assert_eq!(project.rows("out"), ["a,1", "b,2", "c,3"]);

    let project = maxima("input = 's', mode = 'changes'");
    let (text, _) = parts(&project, "out").pop_last().unwrap().1;
    assert!(text.starts_with("id,n,_commit,_deleted,_row\nc,3,2,false,"), "{text}");
    project.joinflow(&["run", "t.toml"]).exits(1);
    edit(&project, "'out'", "'plain'");
    project.joinflow(&["run", "t.toml"]).exits(0);
    assert_eq!(project.rows("plain"), ["a,1", "b,2", "c,3"]);
}

#[test]
fn a_mode_that_cannot_work_is_refused() {
    for (keys, message) in [
        ("path = 'o.csv', mode = 'changes'", "a file holds the whole table"),
        ("path = '-', mode = 'table'", "cannot take rows back"),
        ("path = 'o', mode = 'table', roll = '1m'", "`roll` cannot hold rows back"),
        ("path = 'o', mode = 'tabel'", "did you mean `table`"),
    ] {
        let topology = format!(
            "source.s.path = 'in'
             aggregate.a = {{ input = 's', select = 'count(*) AS n' }}
             sink.o = {{ input = 'a', {keys} }}"
        );
        let project = Project::new();
        project.write("in/a.csv", "id\n1\n").write("t.toml", topology);
        project.joinflow(&["check", "t.toml", "--watch"]).exits(2).says(&[message]);
    }
}
