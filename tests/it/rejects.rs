//! A bad row is set aside with its place and cause, and the rest goes on.

use serde_json::{Value, json};

use crate::support::{Project, rows, table};
use crate::writing::convert;

/// In order of line.
fn rejects(project: &Project) -> Vec<Value> {
    let parts = crate::support::files(&project.path("t.rejects"));
    let text: String = parts.iter().map(|part| std::fs::read_to_string(part).unwrap()).collect();
    let mut all: Vec<Value> = text.lines().map(|line| line.parse().unwrap()).collect();
    all.sort_by_key(|reject| reject["line"].as_u64());
    all
}

#[test]
fn a_bad_row_has_its_file_line_reason_and_text() {
    let project = Project::new();
    let topology = "source.a = { path = 'in', types = { amt = 'decimal' } }
        sink.all = { input = 'a', path = 'out.csv' }";
    project.write("in/a.csv", "id,amt\n1,10,x\n2\n3,30\n\"4\n4\",NA\n");
    let outcome = project.run(topology, &["--json"]).exits(3);
    assert_eq!(outcome.json()["sources"]["a"]["rejected"], 3);
    outcome.says(&["3 rows rejected", "t.rejects", r#"nulls = ["NA"]"#]);
    assert_eq!(project.read("out.csv"), "id,amt\n3,30\n");
    let expected = [(2, "1,10,x", "found 3"), (3, "2", "found 1"), (5, "\"4\n4\",NA", "`amt`")];
    assert_eq!(rejects(&project).len(), expected.len());
    for (reject, (line, raw, reason)) in rejects(&project).iter().zip(expected) {
        let found = json!([reject["file"], reject["line"], reject["raw"]]);
        assert_eq!(found, json!(["in/a.csv", line, raw]));
        assert!(reject["reason"].as_str().unwrap().contains(reason), "{reject}");
    }

    project.write("in/a.csv", "id,amt\n3,30\n").run(topology, &[]).exits(0);
    assert!(rejects(&project).is_empty(), "a later run replaces the rejects too");
}

#[test]
fn a_row_of_a_binary_file_is_shown_by_its_cells() {
    let project = Project::new();
    project.write("a.parquet", convert("id,amt\n1,\"x,y\"\n2,20\n", "", "a.parquet", ""));
    let topology = "source.a = { path = 'a.parquet', types = { amt = 'decimal' } }
        sink.all = { input = 'a', path = 'out.csv' }";
    project.run(topology, &[]).exits(3);
    assert_eq!(rejects(&project)[0]["raw"], "1,\"x,y\"");
}

#[test]
fn a_cell_that_is_no_number_is_rejected_only_where_it_is_summed() {
    let project = Project::new();
    let topology = "source.a.path = 'a.csv'
        aggregate.total = { input = 'a', select = 'sum(amt) AS amt' }
        sink.total = { input = 'total', path = '-' }
        sink.all = { input = 'a', path = 'all.csv' }";
    let outcome = project.write("a.csv", "id,amt\n1,10\n2,N/A\n").run(topology, &[]).exits(3);
    assert_eq!(outcome.stdout, "amt\n10\n");
    assert_eq!(project.rows("all.csv"), ["1,10", "2,N/A"]);
    assert_eq!(rejects(&project)[0]["node"], "aggregate.total");
}

#[test]
fn a_row_that_fails_after_a_join_is_named_by_its_left_line() {
    let project = Project::new();
    let topology = "source.a.path = 'a.csv'\nsource.b.path = 'b.csv'
        join.j = { left = 'a', right = 'b', on = 'k', select = ['k', 'x / y AS q'] }
        sink.all = { input = 'j', path = '-' }";
    project.write("a.csv", "k,x\n1,6\n2,6\n").write("b.csv", "k,y\n2,0\n1,3\n");
    assert_eq!(rows(&project.run(topology, &[]).exits(3).stdout), ["1,2"]);
    let reject = &rejects(&project)[0];
    assert_eq!(json!([reject["file"], reject["line"]]), json!(["a.csv", 3]));
}

#[test]
fn a_pair_that_fails_the_condition_hides_no_other_partner() {
    let project = Project::new();
    project.write("a.csv", "k,x\n1,5\n1,6\n").write("b.csv", "k,y\n1,5\n1,bad\n1,6\n1,worse\n");
    for (keys, expected, rejected) in [
        ("match = 'once'", ["1,5,5", "1,6,6"], 1),
        ("match = 'all'", ["1,5,5", "1,6,6"], 4),
        ("kind = 'semi'", ["1,5", "1,6"], 4),
    ] {
        let topology = format!(
            "source.a.path = 'a.csv'\nsource.b.path = 'b.csv'
            join.j = {{ left = 'a', right = 'b', on = 'k', condition = 'x - y = 0', {keys} }}
            sink.all = {{ input = 'j', path = '-' }}"
        );
        assert_eq!(rows(&project.run(&topology, &[]).exits(3).stdout), expected, "{keys}");
        assert_eq!(rejects(&project).len(), rejected, "{keys}");
    }
}

#[test]
fn a_rejected_row_is_not_counted_as_one_that_passed() {
    let project = Project::new();
    let amount = |row| if row < 2 { "x".into() } else { format!("{row}") };
    project.write("a.csv", table("id,amt", 13, |row| format!("{row},{}", amount(row))));
    project.write("b.csv", table("id,least", 13, |row| format!("{row},0")));
    let topology = "source.a.path = 'a.csv'
        source.b.path = 'b.csv'
        join.selects = { left = 'a', right = 'b', on = 'id', select = ['id', 'amt * 2 AS twice'] }
        join.outer = { left = 'b', right = 'a', on = 'id', kind = 'full', select = 'amt * 2 AS twice' }
        join.tests = { left = 'a', right = 'b', on = 'id', condition = 'amt + 0 >= least + 0' }
        map.m = { input = 'a', select = 'amt * 2 AS twice' }
        sink.selects = { input = 'selects', path = 'selects.csv' }
        sink.outer = { input = 'outer', path = 'outer.csv' }
        sink.tests = { input = 'tests', path = 'tests.csv' }
        sink.m = { input = 'm', path = 'm.csv' }
        sink.sorted = { input = 'a', path = 'sorted.csv', sort_by = 'amt + 0' }";
    project.run(topology, &[]).exits(3).says(&[
        "join selects: 13 joined, 0 unmatched, 2 rejected; 11 rows out",
        "join outer: 13 joined, 0 unmatched, 2 rejected; 11 rows out",
        "join tests: 11 joined, 0 unmatched, 2 rejected; 11 rows out",
        "map m: 11 passed, 2 rejected",
        "sink sorted: 11 rows written, 2 rejected",
    ]);
}

#[test]
fn a_setting_in_a_reason_is_not_taken_for_a_spelling_of_null() {
    let project = crate::arrival::copying("");
    project.write("in/a.csv", "a,b,c\n1,x,4\n2,\",5\n3,\",6\n");
    let stderr = project.joinflow(&["run", "t.toml"]).exits(3).stderr.clone();
    assert!(stderr.contains("quote = ") && !stderr.contains("nulls"), "{stderr}");
}
