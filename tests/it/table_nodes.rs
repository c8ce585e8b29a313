//! Every node over tables, compared with `run` on the same files after each commit.
//!
//! The tables here are made by `distinct` with `pick = "last"`, so a row of a later file updates one of
//! an earlier file. Corrections of files are tested by the model.

use crate::support::watch::until;
use crate::support::{Project, files, table};

const TABLES: &str = r#"
source.l = { path = "l", columns = ["id", "k", "v"], on_duplicate = "read", settle = "0s" }
source.r = { path = "r", columns = ["rid", "k", "w"], on_duplicate = "read", settle = "0s" }
distinct.a = { input = "l", on = "id", pick = "last" }
distinct.b = { input = "r", on = "rid", pick = "last" }
"#;

/// Each output is written to a file of its own, by `watch` in one folder and by `run` in another.
fn topology(nodes: &str, outputs: &[String], folder: &str) -> String {
    let sink = |(index, input)| {
        format!("sink.s{index} = {{ input = \"{input}\", path = \"{folder}/{index}.csv\" }}\n")
    };
    outputs.iter().enumerate().map(sink).collect::<String>() + TABLES + nodes
}

fn agrees_with_run(
    nodes: &str,
    outputs: &[String],
    seed: u64,
    (rows, ids, keys): (usize, u32, u32),
) {
    let (project, mut rng) = (Project::new(), fastrand::Rng::with_seed(seed));
    project
        .write("t.toml", topology(nodes, outputs, "live"))
        .write("batch.toml", topology(nodes, outputs, "batch"));
    for commit in 0..6 {
        for (folder, header) in [("l", "id,k,v"), ("r", "rid,k,w")] {
            let mut text = format!("{header}\n");
            for _ in 0..if commit > 0 && rng.u8(..4) == 0 { 0 } else { rng.usize(..=rows) } {
                let key =
                    if rng.u8(..10) == 0 { String::new() } else { rng.u32(..keys).to_string() };
                let value = ["", "1", "2.5", "2.50", "7.125", "-3", "40"][rng.usize(..7)];
                text += &format!("{},{key},{value}\n", rng.u32(..ids));
            }
            project.write(&format!("{folder}/{commit}.csv"), text);
        }
        let workers = rng.u8(1..=3).to_string();
        let memory = if rng.bool() { "1KiB" } else { "1GiB" };
        project.once(&["--workers", &workers, "--memory", memory]).exits(0);
        project.joinflow(&["run", "batch.toml"]).exits(0);
        for (index, output) in outputs.iter().enumerate() {
            let [live, batch] =
                ["live", "batch"].map(|it| project.rows(&format!("{it}/{index}.csv")));
            assert_eq!(live, batch, "{output} after commit {commit} of seed {seed}:\n{nodes}");
        }
    }
}

fn join(keys: &str) -> (String, Vec<String>) {
    let outputs = ["j", "j.waiting", "j.waiting_right"].map(String::from);
    (format!("join.j = {{ on = \"k\", {keys} }}"), outputs.into())
}

#[test]
fn joins_of_tables_equal_run() {
    let mut seed = 0;
    for matching in ["all", "once"] {
        for kind in ["inner", "left", "right", "full", "semi", "anti"] {
            seed += 1;
            let condition =
                if seed % 2 == u64::from(matching == "all") { ", condition = 'v < w'" } else { "" };
            let (nodes, outputs) = join(&format!(
                "left = 'a', right = 'b', match = '{matching}', kind = '{kind}'{condition}"
            ));
            agrees_with_run(&nodes, &outputs[..2 + seed as usize / 2 % 2], seed, (12, 15, 5));
        }
    }
}

#[test]
fn long_chains_and_large_buckets_equal_run() {
    let (nodes, outputs) = join(
        "left = 'a', right = 'b', match = 'all', kind = 'anti', condition = 'v < w AND id = rid'",
    );
    agrees_with_run(&nodes, &outputs[..2], 1, (500, 700, 2));
}

#[test]
fn outer_joins_and_waiting_rows_of_streams_equal_run() {
    for (seed, keys) in [
        "match = 'all', kind = 'full'",
        "match = 'once', kind = 'left'",
        "match = 'all', kind = 'inner'",
        "match = 'once', kind = 'inner'",
    ]
    .into_iter()
    .enumerate()
    {
        let (nodes, outputs) = join(&format!("left = 'l', right = 'r', {keys}"));
        agrees_with_run(&nodes, &outputs, seed as u64, (6, 99, 12));
    }
}

#[test]
fn aggregates_of_tables_equal_run() {
    let nodes = r#"
[aggregate.all]
input = "a"
group_by = "k"
select = ["count(*) AS n", "count(v) AS c", "sum(v) AS s", "avg(v) AS mean", "min(v) AS least", "max(v) AS most",
  "sum(v::double) AS f", "stddev(v) AS sd", "count(DISTINCT v) AS d", "max(v::decimal) AS top", "median(v) AS m",
  "arg_max(id, v) AS who", "string_agg(id, ' ') AS ids", "first(v) AS one", "last(v) AS other", "approx_count_distinct(id) AS about"]
[aggregate.sizes]
input = "all"
group_by = "n"
select = ["count(*) AS groups", "sum(s) AS s"]
[aggregate.total]
input = "sizes"
select = ["count(*) AS n", "sum(s) AS s", "max(groups) AS most"]
[join.share]
left = "a"
right = "all"
on = "k"
match = "all"
select = ["id", "v", "s"]
[distinct.first]
input = "a"
on = "k"
[distinct.newest]
input = "l"
on = "k"
pick = "last_file"
"#;
    let outputs = ["all", "sizes", "total", "share", "first", "newest"].map(String::from);
    agrees_with_run(nodes, &outputs, 1, (10, 8, 6));
    agrees_with_run(nodes, &outputs, 2, (900, 600, 2));
}

/// Takes the files one commit at a time, and compares the last result with that of `run`.
fn ends_as_run(nodes: &str, output: &str, commits: &[&[(&str, &str)]]) -> Vec<String> {
    let (project, outputs) = (Project::new(), [output, "a", "b"].map(String::from));
    project
        .write("t.toml", topology(nodes, &outputs, "live"))
        .write("batch.toml", topology(nodes, &outputs, "batch"));
    project.write("r/0.csv", "rid,k,w\n1,x,5\n");
    for files in commits {
        files.iter().for_each(|(name, text)| _ = project.write(name, text));
        project.once(&[]);
    }
    project.joinflow(&["run", "batch.toml"]);
    assert_eq!(project.rows("live/0.csv"), project.rows("batch/0.csv"));
    project.rows("live/0.csv")
}

#[test]
fn a_large_groups_best_row_follows_an_update_that_keeps_its_rank() {
    let nodes = "aggregate.g = { input = 'l', group_by = 'id', select = ['sum(v) AS s'] }
        aggregate.h = { input = 'g', select = ['arg_max(s, id) AS s'] }";
    let project = Project::new();
    project
        .write("t.toml", topology(nodes, &["h".into(), "a".into(), "b".into()], "out"))
        .write("r/0.csv", "rid,k,w\n");
    let watching = project.watch();
    project.deliver("l/1.csv", table("id,k,v", 200, |row| format!("{row},x,1")));
    project.deliver("l/2.csv", "id,k,v\n199,x,5\n");
    assert_eq!(project.rows("out/0.csv"), ["6"]);
    watching.stop();
}

#[test]
fn a_semi_join_does_not_emit_a_row_whose_condition_fails() {
    let nodes = "join.j = { left = 'a', right = 'b', on = 'k', match = 'all', kind = 'semi', condition = 'v::integer < w::integer' }";
    let first = [("l/1.csv", "id,k,v\n1,x,bad\n2,x,2\n3,x,7\n")];
    assert_eq!(ends_as_run(nodes, "j", &[&first]), ["2,x,2"]);
    let (broken, mended) = ([("r/1.csv", "rid,k,w\n1,x,bad\n")], [("r/2.csv", "rid,k,w\n1,x,9\n")]);
    assert!(ends_as_run(nodes, "j", &[&first, &broken]).is_empty());
    assert_eq!(ends_as_run(nodes, "j", &[&first, &broken, &mended]), ["2,x,2", "3,x,7"]);
}

#[test]
fn a_groups_key_loses_the_digits_of_a_row_that_was_taken_back() {
    let nodes = "aggregate.g = { input = 'a', group_by = 'v::decimal AS v' }";
    let commits: [&[_]; 2] =
        [&[("l/1.csv", "id,k,v\n1,x,1.5\n2,x,1.500\n")], &[("l/2.csv", "id,k,v\n2,x,2\n")]];
    assert_eq!(ends_as_run(nodes, "g", &commits), ["1.5", "2"]);
}

#[test]
fn a_lookup_takes_a_row_back_as_it_was_emitted() {
    for memory in ["1GiB", "1KiB"] {
        let project = Project::new();
        let nodes = "join.j = { left = 'a', right = 'r', on = 'k', match = 'latest', select = ['id', 'v', 'w'] }";
        project.write("t.toml", topology(nodes, &["j".into(), "j.waiting".into()], "out"));
        let commit = |name: &str, text: &str| {
            project.write(name, text).once(&["--memory", memory]).exits(0);
            [0, 1].map(|sink| project.rows(&format!("out/{sink}.csv")).join(" "))
        };
        project.write("r/1.csv", "rid,k,w\n1,x,old\n");
        assert_eq!(
            commit("l/1.csv", "id,k,v\n1,x,10\n2,x,20\n3,y,30\n"),
            ["1,10,old 2,20,old", "3,y,30"]
        );
        assert_eq!(commit("r/2.csv", "rid,k,w\n1,x,new\n"), ["1,10,old 2,20,old", "3,y,30"]);
        assert_eq!(
            commit("l/2.csv", "id,k,v\n1,x,11\n3,x,31\n"),
            ["1,11,new 2,20,old 3,31,new", ""]
        );
    }
}

#[test]
fn a_lookup_forgets_the_partners_of_rows_that_are_too_old_to_change() {
    let project = Project::new();
    let topology = r#"
        source.l = { path = "l", corrections = "1s" }
        source.r = { path = "r" }
        join.j = { left = "l", right = "r", on = "k", match = "latest" }
        join.again = { left = "j", right = "r", on = "k", match = "latest", select = ["right.w"] }
        aggregate.n = { input = "again", group_by = "w", select = ["count(*) AS n"] }
        sink.n = { input = "n", path = "n.csv" }"#;
    project.write("t.toml", topology).write("r/1.csv", "k,w\nx,one\n");
    project.write("l/1.csv", table("id,k", 10_000, |row| format!("{row},x")));
    let state = project.path("state");
    let is_small = || {
        project.once(&["--state", "state"]).exits(0);
        files(&state).iter().map(|file| file.metadata().unwrap().len()).sum::<u64>() < 20_000
    };
    until(is_small, true);
    assert_eq!(project.rows("n.csv"), ["one,10000"]);
}

#[test]
fn check_tells_streams_from_tables_and_refuses_to_forget_a_tables_rows() {
    let project = Project::new();
    let join = |keys: &str| {
        let nodes = format!(
            "aggregate.n = {{ input = 'r', group_by = 'k' }}\njoin.j = {{ left = 'l', right = 'n', on = 'k', {keys} }}"
        );
        project
            .write("t.toml", topology(&nodes, &["j".into(), "a".into(), "b".into()], "out"))
            .joinflow(&["check", "t.toml", "--watch"])
    };
    let checked = join("match = 'latest'")
        .exits(0)
        .says(&["keeps the value that `n` had at its time", "keeps it current"]);
    assert!(
        checked.stdout.contains("aggregate.n is a table")
            && checked.stdout.contains("join.j is a stream")
    );
    assert!(join("match = 'all'").exits(0).stdout.contains("join.j is a table"));
    let graph = project.joinflow(&["graph", "t.toml"]).exits(0).stdout;
    assert!(
        graph.contains("match all, giving a table") && graph.contains("reading l, giving a stream")
    );
    join("match = 'all', wait = '1h'").exits(2).says(&["cannot have `wait`", "`j.waiting`"]);
}
