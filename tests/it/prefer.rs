//! `prefer` in a `once` join, and the two-pass reconciliation that rests on it.

use std::path::Path;

use crate::support::{Project, files, table};

fn topology(keys: &str) -> String {
    format!(
        "source.a.path = 'a'\nsource.b.path = 'b'
        join.j = {{ left = 'a', right = 'b', match = 'once', {keys} }}
        sink.out = {{ input = 'j', path = 'out' }}"
    )
}

/// A row has an id, a key and an amount.
type Row = (usize, u8, i32);

/// Ranks every pair that is within the tolerance, and takes out of both sides those that it makes.
fn pair_greedily(left: &mut Vec<Row>, right: &mut Vec<Row>, tolerance: i32) -> Vec<String> {
    let pairs = left.iter().flat_map(|l| right.iter().map(move |r| (l, r)));
    let ranked = pairs.filter(|(l, r)| l.1 == r.1).map(|(l, r)| ((l.2 - r.2).abs(), l.0, r.0));
    let mut ranked = Vec::from_iter(ranked.filter(|rank| rank.0 <= tolerance));
    ranked.sort_unstable();
    let mut made = Vec::new();
    for (_, l, r) in ranked {
        if left.iter().any(|row| row.0 == l) && right.iter().any(|row| row.0 == r) {
            left.retain(|row| row.0 != l);
            right.retain(|row| row.0 != r);
            made.push(format!("{l},{r}"));
        }
    }
    made.sort();
    made
}

#[test]
fn the_best_pairs_at_hand_are_made_first_in_run_and_across_restarts() {
    for (seed, keys, amounts, tolerance) in [(1, 40, 30, 4), (2, 1, 8, 99), (3, 2, 2000, 30)] {
        let (mut rng, project) = (fastrand::Rng::with_seed(seed), Project::new());
        let topology = topology(&format!(
            "on = 'k', condition = 'abs(x - y) <= {tolerance}', prefer = 'abs(x - y)', \
             select = ['l', 'r']"
        ));
        project.write("t.toml", &topology);
        let (mut all, mut open, mut made) = ([vec![], vec![]], [vec![], vec![]], Vec::new());
        for round in 0..3 {
            for (side, (folder, header)) in [("a", "l,k,x"), ("b", "r,k,y")].into_iter().enumerate()
            {
                let ids = round * 1000..round * 1000 + rng.usize(1..150);
                let new = Vec::from_iter(ids.map(|id| (id, rng.u8(..keys), rng.i32(0..amounts))));
                let line = |at: usize| format!("{},{},{}", new[at].0, new[at].1, new[at].2);
                project.write(&format!("{folder}/{round}.csv"), table(header, new.len(), line));
                all[side].extend(&new);
                open[side].extend(&new);
            }
            project.once(&["--workers", &(1 + round).to_string()]).exits(0);
            let [left, right] = &mut open;
            made.extend(pair_greedily(left, right, tolerance));
            made.sort();
            assert_eq!(project.rows("out"), made, "seed {seed}, round {round}");
        }
        let [left, right] = &mut all;
        project.run(&topology.replace("'out' }", "'all.csv' }"), &["--workers", "3"]).exits(0);
        assert_eq!(project.rows("all.csv"), pair_greedily(left, right, tolerance), "seed {seed}");
    }
}

#[test]
fn prefer_takes_a_list_and_a_direction_and_ranks_nulls_last() {
    let project = Project::new();
    project.write("a/1.csv", "l\nA\nB\n").write("b/1.csv", "r,n,m\np,,1\nq,10,1\ns,9,2\nt,9,1\n");
    for (prefer, expected) in [
        ("'n'", ["A,s", "B,t"]),
        ("['n', 'm']", ["A,t", "B,s"]),
        ("'n DESC'", ["A,q", "B,s"]),
        ("'l DESC'", ["A,q", "B,p"]),
    ] {
        let keys = format!("on = [], prefer = {prefer}, select = ['l', 'r']");
        project.run(&topology(&keys).replace("'out' }", "'out.csv' }"), &[]).exits(0);
        assert_eq!(project.rows("out.csv"), expected, "{prefer}");
    }
}

#[test]
fn a_pair_that_cannot_be_ranked_is_rejected_once_and_the_others_go_on() {
    let project = Project::new();
    project.write("a/1.csv", "l,x\nA,1\nB,5\n").write("b/1.csv", "r,y\np,oops\nq,5\ns,2\n");
    let keys = "on = [], prefer = 'abs(x - y)', select = ['l', 'r']";
    let summary = project.run(&topology(keys), &["--json"]).exits(3).json();
    assert_eq!(project.rows("out"), ["A,s", "B,q"]);
    assert_eq!(summary["rejected"], 2);
}

#[test]
fn prefer_is_refused_without_once_past_the_limit_and_as_an_edit() {
    let project = Project::new();
    project.write("a/1.csv", table("k,x", 30, |x| format!("7,{x}")));
    project.write("b/1.csv", table("k,y", 30, |y| format!("7,{y}")));
    let topology = topology("on = 'k', prefer = 'abs(x - y)'");
    project.run(&topology.replace("'once'", "'all'"), &[]).exits(2).says(&["`prefer`", "once"]);
    project.run(&topology, &["--max-pairs", "899"]).exits(1).says(&["key `7`", "--max-pairs"]);
    project.once(&["--max-pairs", "900"]).exits(0);
    project.write("t.toml", topology.replace("x - y", "x + y"));
    project.once(&[]).exits(2).says(&["join.j.prefer", "--rebuild"]);
}

#[test]
fn the_open_items_equal_those_of_run_after_each_delivery() {
    let (project, root) = (Project::new(), Path::new(env!("CARGO_MANIFEST_DIR")));
    let (example, read) =
        (root.join("examples/open_items"), |path| std::fs::read_to_string(path).unwrap());
    let topology =
        read(root.join("topology/open_items.toml")).replace("../examples/open_items/", "");
    project.write("t.toml", &topology).write("run.toml", topology.replace("OUT:-out", "OUT:-run"));
    for file in files(&example.join("sample")) {
        let name = Path::new("in").join(file.strip_prefix(example.join("sample")).unwrap());
        project.write(name.to_str().unwrap(), read(file));
    }
    let open_items = |folder: &str| {
        let query = format!("SELECT item FROM '{folder}/open_items.xlsx' ORDER BY item");
        project.joinflow(&["sql", &query]).exits(0).stdout.replace('\n', " ")
    };
    let check = |expected: &str| {
        project.joinflow(&["run", "run.toml"]).exits(0);
        assert_eq!(project.read("out/matches.csv"), project.read("run/matches.csv"));
        assert_eq!([open_items("out"), open_items("run")], [expected; 2]);
    };
    let watching = project.watch();
    check("item INV-205 P5 ");
    project.deliver("in/payments/week3.csv", read(example.join("later/week3.csv")));
    check("item INV-205 P4 P5 ");
    watching.stop();
    let header = "payment,payer,reference,paid_on,paid";
    project.write("in/payments/week3.csv", format!("{header}\nP6,Elm,,2026-03-24,449.97\n"));
    project.once(&[]).exits(0);
    check("item P5 ");
}
