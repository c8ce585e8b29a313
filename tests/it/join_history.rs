//! Joins whose keys have many stored rows, which a running `watch` keeps sorted or leaves in its log.

use crate::support::{Project, table};

fn topology(right: &str, keys: &str) -> String {
    format!(
        "source.a.path = 'a'\nsource.b = {{ path = 'b', {right} }}
        join.j = {{ left = 'a', right = 'b', on = 'k', select = ['l', 'r'], {keys} }}
        sink.out = {{ input = 'j', path = 'out' }}"
    )
}

/// A row has an id, a key and a number.
type Row = (usize, u8, u32);

/// Delivers a file of random rows, whose ids follow those of the earlier rounds.
fn deliver(
    project: &Project,
    rng: &mut fastrand::Rng,
    name: &str,
    round: usize,
    most: u32,
) -> Vec<Row> {
    let count = if rng.bool() { rng.usize(1..10) } else { rng.usize(200..500) };
    let rows =
        Vec::from_iter((0..count).map(|at| (round * 1000 + at, rng.u8(..2), rng.u32(..most))));
    let header = if name.starts_with('a') { "l,k,x" } else { "r,k,y" };
    let line = |at: usize| format!("{},{},{}", rows[at].0, rows[at].1, rows[at].2);
    project.deliver(name, table(header, count, line));
    rows
}

fn started(topology: &str) -> Project {
    let project = Project::new();
    project.write("t.toml", topology).write("a/0.csv", "l,k,x\n").write("b/0.csv", "r,k,y\n");
    project
}

fn sorted(mut rows: Vec<String>) -> Vec<String> {
    rows.sort();
    rows
}

#[test]
fn once_pairs_long_queues_earliest_first() {
    for (seed, condition) in [(1, ""), (2, ", condition = 'x = y'"), (3, ", condition = 'x = y'")] {
        let project = started(&topology("", &format!("match = 'once'{condition}")));
        let (mut rng, _watching) = (fastrand::Rng::with_seed(seed), project.watch());
        let (mut waiting, mut made) = ([Vec::new(), Vec::new()], Vec::new());
        for round in 1..14 {
            let side = rng.usize(..2);
            let name = format!("{}/{round}.csv", ["a", "b"][side]);
            waiting[side].extend(deliver(&project, &mut rng, &name, round, 20));
            let [left, right] = &mut waiting;
            left.retain(|l: &Row| {
                let found =
                    right.iter().position(|r| r.1 == l.1 && (condition.is_empty() || r.2 == l.2));
                made.extend(found.map(|at| format!("{},{}", l.0, right.remove(at).0)));
                found.is_none()
            });
        }
        assert_eq!(project.rows("out"), sorted(made), "seed {seed}");
    }
}

#[test]
fn asof_follows_right_rows_that_come_out_of_order_and_are_replaced() {
    let keys = "match = 'asof', left_time = 'x + 0', right_time = 'y + 0', wait = '1d'";
    for seed in 1..4 {
        let project = started(&topology("corrections = true", keys));
        let (mut rng, _watching) = (fastrand::Rng::with_seed(seed), project.watch());
        let (mut waiting, mut files, mut made) = (Vec::new(), vec![Vec::new(); 4], Vec::new());
        for round in 1..14 {
            if rng.bool() {
                let name = format!("a/{round}.csv");
                waiting.extend(deliver(
                    &project,
                    &mut rng,
                    &name,
                    round,
                    1_000_000 * (round as u32 + 3),
                ));
            } else {
                let file = rng.usize(..files.len());
                let name = format!("b/prices-{file}.csv");
                files[file] = deliver(&project, &mut rng, &name, round, 1_000_000 * round as u32);
            }
            waiting.retain(|l: &Row| {
                let own = || files.iter().flatten().filter(|r| r.1 == l.1);
                let is_reached = own().any(|r| r.2 >= l.2);
                let partner = own().filter(|r| is_reached && r.2 <= l.2).max_by_key(|r| r.2);
                made.extend(partner.map(|r| format!("{},{}", l.0, r.0)));
                !is_reached
            });
        }
        assert_eq!(project.rows("out"), sorted(made), "seed {seed}");
    }
}

#[test]
fn matched_rows_are_found_again_after_restarts_edits_and_another_number_of_workers() {
    for right in ["", "corrections = true"] {
        let (project, mut expected) = (Project::new(), Vec::new());
        let topology = topology(right, "match = 'all'");
        project.write("t.toml", &topology).write("b/0.csv", table("r,k", 9, |k| format!("b0,{k}")));
        for (round, workers) in (1usize..).zip(["2", "2", "2", "3", "3", "3"]) {
            let line =
                |at: usize| format!("{round}-{at}{},{}", "x".repeat(at % 70 * round), at % 9);
            let lines = Vec::from_iter((0..300).map(line));
            project.write(&format!("a/{round}.csv"), table("l,k", 300, |at| lines[at].clone()));
            expected.extend(lines);
            if round % 3 == 0 {
                project.write(&format!("b/{round}.csv"), format!("r,k\nb{round},4\n"));
            } else if right.is_empty() {
                let keep = if round == 5 { "'all', keep = '1d'" } else { "'all'" };
                project.write("t.toml", topology.replace("'all'", keep));
            }
            project.once(&["--workers", workers]).exits(0);
        }
        let pairs = expected.iter().flat_map(|line| {
            let (id, key) = line.split_once(',').unwrap();
            let partners = if key == "4" { &["b0", "b3", "b6"][..] } else { &["b0"] };
            partners.iter().map(move |partner| format!("{id},{partner}"))
        });
        assert_eq!(project.rows("out"), sorted(pairs.collect()), "{right}");
    }
}
