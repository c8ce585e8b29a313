//! When `watch` writes an aggregate's table, and when it leaves it alone.

use std::fs;

use crate::support::watch::until;
use crate::support::{Project, table};

/// Enough for a table to rest.
const LARGE: usize = 50_000;

fn counting(groups: usize) -> Project {
    let project = Project::new();
    project.write(
        "t.toml",
        "source.s = { path = 'in', on_duplicate = 'read', settle = '0s', where = \"id <> 'nobody'\" }
        aggregate.a = { input = 's', group_by = ['id'], select = ['count(*) AS n'] }
        sink.t = { input = 'a', path = 'out.csv' }",
    );
    project.write("in/first.csv", table("id", groups, |id| id.to_string()));
    project.once(&[]).exits(0);
    project
}

fn shows(project: &Project, row: &str) -> bool {
    project.read("out.csv").lines().any(|line| line == row)
}

#[test]
fn a_table_is_rewritten_only_if_it_or_its_topology_changed() {
    for groups in [3, LARGE] {
        let project = counting(groups);
        let written = || fs::metadata(project.path("out.csv")).unwrap().modified().unwrap();
        let before = written();
        project.once(&[]).exits(0);
        project.write("in/a.csv", "id\nnobody\n").once(&[]).exits(0);
        assert_eq!(written(), before);
        assert_eq!(project.status()["sinks"]["t"]["rows"], groups);
        assert_eq!(fs::read_dir(project.path(".out.csv.joinflow")).unwrap().count(), 2);

        project.write("in/b.csv", "id\n1\n").once(&[]).exits(0);
        assert!(shows(&project, "1,2"));
        fs::remove_file(project.path("out.csv")).unwrap();
        project.once(&[]).exits(0);
        assert_eq!(project.rows("out.csv").len(), groups);
        let edited = project.read("t.toml").replace("'out.csv'", "'out.csv', delimiter = ';'");
        project.write("t.toml", edited).once(&[]).exits(0);
        assert!(shows(&project, "1;2"));
    }
}

#[test]
fn a_large_table_is_current_after_wait_and_catches_up_by_itself() {
    let project = counting(LARGE);
    let watching = project.watch();
    for count in 2..5 {
        project.deliver(&format!("in/{count}.csv"), "id\n7\n");
        assert!(shows(&project, &format!("7,{count}")));
    }
    project.move_in("in/5.csv", "id\n7\n");
    until(|| shows(&project, "7,5"), true);
    watching.stop();
    assert_eq!(project.rows("out.csv").len(), LARGE);
}
