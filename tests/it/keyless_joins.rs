//! Joins without a key, and keys that treat nulls and spaces as SQL does.

use crate::support::{Project, table};

fn topology(keys: &str) -> String {
    format!(
        "source.a.path = 'a.csv'\nsource.b.path = 'b.csv'
        join.j = {{ left = 'a', right = 'b', {keys} }}
        sink.out = {{ input = 'j', path = 'out.csv' }}"
    )
}

#[test]
fn every_kind_of_join_works_without_a_key() {
    let project = Project::new();
    project.write("a.csv", "x\n1\n10\n").write("b.csv", "y\n0\n2\n9\n");
    for (keys, expected) in [
        ("", &["1,0", "1,2", "1,9", "10,0", "10,2", "10,9"][..]),
        (", condition = 'x < y'", &["1,2", "1,9"]),
        (", condition = 'x < y', kind = 'left'", &["1,2", "1,9", "10,"]),
        (", condition = 'x < y', kind = 'right'", &[",0", "1,2", "1,9"]),
        (", condition = 'x < y', kind = 'full'", &[",0", "1,2", "1,9", "10,"]),
        (", condition = 'x < y', kind = 'semi'", &["1"]),
        (", condition = 'x < y', kind = 'anti'", &["10"]),
        (", match = 'asof', left_time = 'x + 0', right_time = 'y + 0'", &["1,0", "10,9"]),
    ] {
        project.run(&topology(&format!("on = []{keys}")), &["--workers", "3"]).exits(0);
        assert_eq!(project.rows("out.csv"), expected, "{keys}");
    }
}

#[test]
fn a_cross_join_past_the_limit_is_named_and_writes_nothing() {
    let project = Project::new();
    project.write("a.csv", table("x", 40, |x| x.to_string()));
    project.write("b.csv", table("y", 40, |y| y.to_string()));
    for (keys, needed) in [
        ("on = []", 1600),
        ("on = [], condition = 'x < y'", 780),
        ("on = [], condition = 'x < 0'", 16),
    ] {
        let run = |limit: u32| project.run(&topology(keys), &["--max-pairs", &limit.to_string()]);
        run(needed - 1).exits(1).says(&["join.j", "no equality", "--max-pairs"]);
        assert!(!project.path("out.csv").exists());
        run(needed).exits(0);
        std::fs::remove_file(project.path("out.csv")).unwrap();
    }
    project.write("b.csv", "y\n7\n").run(&topology("on = []"), &["--max-pairs", "1"]).exits(0);
    assert_eq!(project.rows("out.csv").len(), 40);
}

#[test]
fn nulls_match_each_other_in_a_null_safe_key() {
    let project = Project::new();
    project.write("a.csv", "k,n,x\n,1,p\n7,,q\n").write("b.csv", "k,n,y\n,1,r\n,,s\n7,,t\n");
    for (on, expected) in [
        ("'k'", &["p,r", "p,s", "q,t"][..]),
        ("'k + 0'", &["p,r", "p,s", "q,t"]),
        ("['k', 'n']", &["p,r", "q,t"]),
    ] {
        let keys = format!("on = {on}, null_safe = true, select = ['x', 'y']");
        project.run(&topology(&keys), &["--workers", "3"]).exits(0);
        assert_eq!(project.rows("out.csv"), expected, "{on}");
    }
}

#[test]
fn untrimmed_keys_tell_spaces_the_empty_string_and_null_apart() {
    let project = Project::new();
    let keys = [r#""a""#, r#""a ""#, r#""""#, "null"];
    let line = |row: usize| format!("{{\"k\":{}}}\n", keys[row % 4]);
    project.write("a.jsonl", String::from_iter((0..400).map(line)));
    let topology = "source.a.path = 'a.jsonl'
        aggregate.g = { input = 'a', group_by = 'k', select = 'count(*) AS n', trim_keys = false }
        join.j = { left = 'g', right = 'g', on = 'k', trim_keys = false, select = ['length(k)', 'left.n'] }
        sink.out = { input = 'j', path = 'out.csv' }";
    project.run(topology, &["--workers", "3"]).exits(0);
    assert_eq!(project.rows("out.csv"), ["0,100", "1,100", "2,100"]);
}
