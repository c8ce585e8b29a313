//! The `command` sink, and how `watch` waits for an end that is down.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::Project;
use crate::support::watch::until;

const TOPOLOGY: &str = "source.s.path = 'in'
sink.load = { input = 's', command = ['./load.sh', 'a b; $HOME'], format = 'jsonl' }
sink.copy = { input = 's', path = 'out' }";

/// The script fails while the file `down` exists, and otherwise keeps each commit under its id.
const SCRIPT: &str = r#"echo "$JOINFLOW_COMMIT" >> offers
[ ! -e down ] || { echo "connecting"; echo "the queue is full" >&2; exit 7; }
printf %s "$1" > argument
mkdir -p got && cat > "got/$JOINFLOW_SERIES-$JOINFLOW_COMMIT"
echo loaded"#;

fn project(topology: &str, script: &str) -> Project {
    let project = Project::new();
    project.write("t.toml", topology).write("load.sh", format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(project.path("load.sh"), fs::Permissions::from_mode(0o755)).unwrap();
    fs::create_dir(project.path("in")).unwrap();
    project
}

fn received(project: &Project) -> Vec<String> {
    let files = crate::support::files(&project.path("got"));
    files.iter().map(|file| fs::read_to_string(file).unwrap()).collect()
}

#[test]
fn a_program_gets_each_commit_and_its_arguments_as_written() {
    let project = project(TOPOLOGY, SCRIPT);
    let watching = project.watch();
    project.deliver("in/1.csv", "n\n1\n").deliver("in/2.csv", "n\n2\n");
    assert_eq!(received(&project), ["{\"n\":\"1\"}\n", "{\"n\":\"2\"}\n"]);
    assert_eq!(project.read("argument"), "a b; $HOME");
    assert_eq!(watching.stop().says(&["loaded"]).stdout, "");
}

#[test]
fn a_rebuild_that_leaves_no_rows_still_starts_a_new_series() {
    let project = project(TOPOLOGY, SCRIPT);
    project.write("in/1.csv", "n\n1\n").once(&[]).exits(0);
    project.joinflow(&["withdraw", "t.toml", "in/1.csv"]).exits(3);
    project.once(&["--rebuild"]).exits(0);
    let mut commits = received(&project);
    commits.sort();
    assert_eq!(commits, ["", "{\"n\":\"1\"}\n"]);
}

#[test]
fn while_the_program_fails_status_says_why_and_one_commit_is_staged() {
    let project = project(TOPOLOGY, SCRIPT);
    let watching = project.watch();
    project.write("down", "").move_in("in/1.csv", "n\n1\n");
    until(|| project.status()["outages"][0]["tries"].as_u64() >= Some(2), true);
    let status = project.move_in("in/2.csv", "n\n2\n").status();
    let cause = "`./load.sh` failed (exit status: 7): the queue is full";
    assert_eq!(status["outages"][0]["cause"], cause);
    assert!(project.joinflow(&["status", "t.toml"]).stdout.contains(cause));
    project.joinflow(&["wait", "t.toml", "in/1.csv", "--timeout", "200ms"]).says(&["timed out"]);
    assert_eq!(project.status()["commit"], status["commit"]);
    assert_eq!(project.rows("out"), ["1"]);

    watching.stop();
    let _watching = project.spawn_watch(&[]);
    until(|| project.status()["outages"][0]["cause"].clone(), cause);
    fs::remove_file(project.path("down")).unwrap();
    project.wait("in/2.csv").exits(0);
    assert_eq!(received(&project), ["{\"n\":\"1\"}\n", "{\"n\":\"2\"}\n"]);
    assert_eq!(project.status()["outages"], serde_json::json!([]));
}

#[test]
fn a_program_that_outlives_a_kill_gets_its_whole_commit_and_is_waited_for() {
    let script = "echo start >> steps; while [ -e busy ]; do sleep 0.02; done; wc -l >> steps";
    let project = project(TOPOLOGY, script);
    let watching = project.write("steps", "").write("busy", "").watch();
    project.move_in("in/1.csv", crate::support::table("n", 50_000, |n| n.to_string()));
    until(|| project.read("steps"), "start\n");
    drop(watching);
    let watching = project.spawn_watch(&[]);
    until(|| watching.log().contains("still running"), true);
    fs::remove_file(project.path("busy")).unwrap();
    project.wait("in/1.csv").exits(0);
    assert_eq!(project.read("steps").replace(' ', ""), "start\n50000\nstart\n50000\n");
}

#[test]
fn run_offers_its_result_again_and_then_gives_up_without_touching_files() {
    let flaky = "[ -e tried ] || { touch tried; exit 1; }; cat > got.csv";
    let project = project(&TOPOLOGY.replace("jsonl", "csv"), flaky);
    project.write("in/1.csv", "n\n1\n").joinflow(&["run", "t.toml"]).exits(0);
    assert_eq!(project.read("got.csv"), "n\n1\n");
    let failing = TOPOLOGY.replace("./load.sh", "false");
    project.write("in/1.csv", "n\n2\n").run(&failing, &[]).exits(1).says(&["`false` failed"]);
    assert_eq!(project.rows("out"), ["1"]);
}

#[test]
fn a_commit_waits_for_a_program_that_is_missing_or_was_removed() {
    let project = project(&TOPOLOGY.replace("./load.sh", "./lode.sh -v"), SCRIPT);
    project.move_in("in/1.csv", "n\n1\n").once(&[]).exits(1).says(&["cannot start", "no shell"]);
    project.write("t.toml", TOPOLOGY.replace("sink.load", "# sink.load"));
    project.once(&[]).exits(1).says(&["[sink.load]", "no longer in the topology"]);
    project.write("t.toml", TOPOLOGY).once(&[]).exits(0);
    assert_eq!(received(&project), ["{\"n\":\"1\"}\n"]);
    let empty = "source.s.path = 'in'\nsink.load = { input = 's', command = [] }";
    project.run(empty, &[]).exits(2).says(&["names no program"]);
}

#[test]
fn each_commit_is_a_whole_file_in_any_format() {
    let script = r#"mkdir -p got && cat > "got/$JOINFLOW_COMMIT.parquet""#;
    let project = project(&TOPOLOGY.replace("jsonl", "parquet"), script);
    project.move_in("in/1.csv", "n\n1\n").once(&[]).exits(0);
    project.move_in("in/2.csv", "n\n2\n").once(&[]).exits(0);
    project.run("source.s.path = 'got'\nsink.o = { input = 's', path = 'o.csv' }", &[]).exits(0);
    assert_eq!(project.rows("o.csv"), ["1", "2"]);
}
