//! What a Delta sink writes and refuses. Other tools read its tables in `tests/differential/delta`.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use crate::support::{Project, parquet, table};

const SOURCE: &str = "source.s = { path = 'in', settle = '0s', types = { n = 'integer' } }\n";

fn project(keys: &str) -> Project {
    let project = Project::new();
    edit(project.write("in/1.csv", "n,shop\n1,a\n"), keys);
    project
}

fn edit<'a>(project: &'a Project, keys: &str) -> &'a Project {
    project.write("t.toml", format!("{SOURCE}sink.t = {{ input = 's', path = 'out', {keys} }}"))
}

fn log_file(version: usize) -> String {
    format!("out/_delta_log/{version:020}.json")
}

/// Gives the number of versions, and the rows of the last one.
fn read(project: &Project) -> (usize, Vec<String>) {
    let versions = (0..).take_while(|&it| project.path(&log_file(it)).exists()).count();
    let mut live = BTreeSet::new();
    for line in (0..versions).map(|it| project.read(&log_file(it))).collect::<String>().lines() {
        let action: Value = serde_json::from_str(line).unwrap();
        live.extend(action["add"]["path"].as_str().map(String::from));
        action["remove"]["path"].as_str().inspect(|path| assert!(live.remove(*path)));
    }
    let mut rows =
        Vec::from_iter(live.iter().flat_map(|it| parquet::rows(&project.path("out").join(it))));
    rows.sort();
    (versions, rows)
}

fn rows(rows: &[&str]) -> Vec<String> {
    rows.iter().map(|row| row.to_string()).collect()
}

#[test]
fn only_a_commit_that_changes_the_table_makes_a_version() {
    let project = project("format = 'delta', partition_by = 'shop'");
    project.once(&[]).exits(0);
    project.write("in/empty.csv", "n,shop\n").once(&[]).exits(0);
    project.write("in/2.csv", "n,shop\n2,a\n3,b\n").once(&[]).exits(0);
    assert_eq!(read(&project), (2, rows(&["1", "2", "3"])));
}

#[test]
fn a_version_that_another_writer_took_is_followed() {
    let (project, theirs) =
        (project("format = 'delta', partition_by = 'shop'"), "{\"commitInfo\":{}}\n");
    let watching = project.watch();
    project.wait("in/1.csv").exits(0);
    project.write(&log_file(1), theirs).deliver("in/2.csv", "n,shop\n2,a\n");
    watching.stop();
    assert_eq!(
        (read(&project), project.read(&log_file(1))),
        ((3, rows(&["1", "2"])), theirs.into())
    );
}

#[test]
fn an_edit_that_the_table_cannot_take_commits_nothing() {
    let project = project("format = 'delta', partition_by = 'shop'");
    project.once(&[]).exits(0);
    project.write("in/2.csv", "n,shop\n2,a\n");
    edit(&project, "format = 'delta'").once(&[]).exits(1).says(&["the partitions", "--rebuild"]);
    edit(&project, "format = 'parquet'").once(&[]).exits(1).says(&["it is a Delta Lake table"]);
    edit(&project, "format = 'delta', partition_by = 'shop'").once(&[]).exits(0);
    assert_eq!(read(&project), (2, rows(&["1", "2"])));
}

#[test]
fn a_table_that_lacks_published_rows_needs_a_rebuild() {
    let project = project("format = 'parquet', partition_by = 'shop'");
    project.once(&[]).exits(0);
    edit(&project, "format = 'delta', partition_by = 'shop'");
    for _ in 0..2 {
        project.once(&[]).exits(1).says(&["not the Delta table", "--rebuild"]);
        project.once(&["--rebuild"]).exits(0);
        assert_eq!(read(&project), (1, rows(&["1"])));
        assert_eq!(parquet::rows(&project.path("out")), ["1"]);
        fs::remove_dir_all(project.path("out")).unwrap();
    }
}

#[test]
fn a_table_with_a_feature_or_a_gap_is_refused() {
    let project = project("format = 'delta'");
    project.once(&[]).exits(0);
    let feature = r#"{"protocol":{"minReaderVersion":3,"minWriterVersion":7,"writerFeatures":["rowTracking"]}}"#;
    project.write("in/2.csv", "n,shop\n2,a\n").write(&log_file(1), feature);
    project.once(&[]).exits(1).says(&["`rowTracking`"]);
    project.rename(&log_file(1), &log_file(2)).once(&[]).exits(1).says(&["01.json: it is missing"]);
}

#[test]
fn keys_that_do_not_fit_a_table_are_refused() {
    for (keys, phrase) in [
        ("format = 'delta', roll = '1m'", "`roll`"),
        ("format = 'delta', partition_by = 'upper(shop) AS shop'", "two columns `shop`"),
        ("format = 'parquet', history = '1h'", "`history` is for a Delta table"),
    ] {
        project(keys).once(&[]).exits(2).says(&[phrase]);
    }
}

#[cfg(feature = "cluster")]
#[test]
fn the_parts_of_all_processes_make_one_version() {
    let project = project("format = 'delta', partition_by = 'shop'");
    for file in 2..6 {
        let lines = table("n,shop", 500, |row| format!("{},s{}", 1000 * file + row, row % 3));
        project.write(&format!("in/{file}.csv"), lines);
    }
    let commands = [&["run"][..], &["watch", "--once"], &["watch", "--once", "--rebuild"]];
    for (earlier, command) in commands.into_iter().enumerate() {
        project.on_cluster(2, &[command, &["t.toml"]].concat()).exits(0);
        let (versions, rows) = read(&project);
        assert_eq!(
            (versions, rows.len(), BTreeSet::from_iter(&rows).len()),
            (earlier + 1, 2001, 2001)
        );
    }
}

#[test]
fn a_table_that_is_removed_under_watch_does_not_go_on_with_only_the_new_rows() {
    let project = project("format = 'delta'");
    let mut watching = project.watch();
    project.wait("in/1.csv").exits(0);
    fs::remove_dir_all(project.path("out/_delta_log")).unwrap();
    project.move_in("in/2.csv", "n,shop\n2,b\n");
    crate::support::watch::until(|| watching.has_ended(), true);
    watching.end().says(&["--rebuild"]);
    project.once(&["--rebuild"]).exits(0);
    assert_eq!(read(&project).1, rows(&["1|\"a\"", "2|\"b\""]));
}
