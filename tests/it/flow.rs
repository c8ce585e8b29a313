//! How rows move between actors: backpressure, skew, combiners, and failures on the way.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use crate::support::{Project, finish, rows, table};

const JOIN: &str = "source.orders = { path = 'orders', on_duplicate = 'read' }
    source.users.path = 'users.csv'
    join.j = { left = 'orders', right = 'users', on = 'user', strategy = 'shuffle' }\n";

/// Orders of 1 KB each, 4,000 to a file.
fn wide_orders(files: usize) -> Project {
    let project = Project::new();
    let padding = "x".repeat(1000);
    let orders = table("id,user,note", 4000, |id| format!("{id},{},{padding}", id % 100));
    (0..files).for_each(|file| _ = project.write(&format!("orders/{file}.csv"), &orders));
    project.write("users.csv", table("user,name", 100, |user| format!("{user},n{user}")));
    project
}

fn spawn_printing(project: &Project, more: &str) -> Child {
    project.write("t.toml", format!("{JOIN}sink.o = {{ input = 'j', path = '-' }}\n{more}"));
    let mut command = project.command(&["run", "t.toml", "--workers", "2", "--quiet"]);
    command.stdout(Stdio::piped()).spawn().unwrap()
}

#[cfg(target_os = "linux")]
#[test]
fn a_stalled_sink_stops_the_reading() {
    const FILES: usize = 64;
    let project = wide_orders(FILES);
    let mut child = spawn_printing(&project, "");
    let process = format!("/proc/{}", child.id());
    let id = child.id();
    let figure = |file, name| crate::support::figure(id, file, name);
    let mut lines = BufReader::new(child.stdout.take().unwrap()).split(b'\n');
    lines.next();
    let is_asleep = || {
        let threads = std::fs::read_dir(format!("{process}/task")).unwrap().flatten();
        let mut states = threads.flat_map(|it| std::fs::read_to_string(it.path().join("status")));
        states.all(|state| state.contains("S (sleeping)"))
    };
    let has_stopped = || {
        let read = figure("io", "rchar:");
        (0..20).all(|_| is_asleep()) && read == figure("io", "rchar:")
    };
    crate::support::watch::until(has_stopped, true);
    let (input, read, peak) =
        (FILES * 4_000_000, figure("io", "rchar:"), figure("status", "VmHWM:"));

    assert_eq!(lines.count(), FILES * 4000);
    // An ended process keeps its figures until it is waited for.
    let read_later = figure("io", "rchar:") - read;
    assert!(child.wait().unwrap().success());
    assert!(read_later > input / 3, "only {read_later} bytes were left to read");
    assert!(peak * 1024 < input * 3 / 4, "it took {peak} KiB");
}

#[test]
fn a_closed_pipe_is_no_failure_and_other_sinks_go_on() {
    for (more, written) in [("", 0), ("sink.all = { input = 'j', path = 'all' }", 8000)] {
        let project = wide_orders(2);
        let mut child = spawn_printing(&project, more);
        let header = BufReader::new(child.stdout.take().unwrap()).lines().next();
        assert_eq!(header.unwrap().unwrap(), "id,user,note,name");
        assert!(child.wait().unwrap().success());
        assert_eq!(project.rows("all").len(), written);
    }
}

#[test]
fn a_diamond_larger_than_its_permits_finishes() {
    let topology = "source.orders = { path = 'orders', on_duplicate = 'read' }
        aggregate.sizes = { input = 'orders', group_by = 'user', select = 'count(*) AS n' }
        join.j = { left = 'orders', right = 'sizes', on = 'user', strategy = 'shuffle' }
        join.k = { left = 'j', right = 'orders', on = 'id', kind = 'semi' }
        aggregate.all = { input = 'k', select = ['sum(n)', 'sum(length(note))'] }
        sink.o = { input = 'all', path = '-' }";
    let outcome = wide_orders(8).run(topology, &["--workers", "2"]).exits(0);
    assert_eq!(rows(&outcome.stdout), [format!("{},{}", 32_000 * 320, 32_000 * 1000)]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_failed_write_exits_1_and_leaves_the_earlier_output() {
    let project = wide_orders(2);
    project.write("all.csv", "earlier\n");
    let sinks =
        "sink.o = { input = 'j', path = '-' }\nsink.all = { input = 'j', path = 'all.csv' }";
    let mut command = project.write("t.toml", format!("{JOIN}{sinks}")).command(&["run", "t.toml"]);
    let full = std::fs::OpenOptions::new().write(true).open("/dev/full").unwrap();
    finish(command.stdout(full)).exits(1).says(&["cannot write", "No space left"]);
    assert_eq!(project.read("all.csv"), "earlier\n");

    // Past a limit on the size of files, a worker's own write fails.
    let script = "trap '' XFSZ; ulimit -f 100; exec \"$0\" run t.toml >/dev/null";
    let mut limited = std::process::Command::new("sh");
    limited.args(["-c", script, env!("CARGO_BIN_EXE_joinflow")]).current_dir(project.path(""));
    finish(&mut limited).exits(1).says(&["all.csv", "File too large"]);
    assert_eq!(project.read("all.csv"), "earlier\n");
    let left: Vec<_> =
        project.path("").read_dir().unwrap().flatten().map(|it| it.file_name()).collect();
    assert_eq!(left.len(), 4, "{left:?}");
}

#[test]
fn a_hot_key_is_spread_over_the_reducers() {
    let project = Project::new();
    let user = |id: usize| if id % 10 < 7 { 0 } else { id % 1000 };
    project.write("orders/a.csv", table("id,user", 50_000, |id| format!("{id},{}", user(id))));
    project.write("users.csv", table("user", 1000, |user| user.to_string()));
    let topology = format!("{JOIN}sink.o = {{ input = 'j', path = 'out' }}");
    let status = project.run(&topology, &["--workers", "4", "--json"]).exits(0).json();
    let join = &status["joins"]["j"];
    let loads: Vec<u64> = serde_json::from_value(join["reducer_rows"].clone()).unwrap();
    assert_eq!((loads.len(), loads.iter().sum()), (4, 50_000));
    assert!(loads.iter().all(|&load| load <= 15_000), "{loads:?}");
    assert_eq!((&join["strategy"], &join["emitted"]), (&"shuffle".into(), &50_000.into()));
}

#[test]
fn combiners_fold_keys_that_repeat_and_pass_those_that_do_not() {
    let project = Project::new();
    // The keys of `rare` begin to repeat only after a combiner has given up on them.
    let line = |id: usize| format!("{},{}", id % 10, id.min(100_000));
    project.write("a.csv", table("common,rare", 150_000, line));
    let topology = "source.a.path = 'a.csv'
        aggregate.common = { input = 'a', group_by = 'common', select = 'count(*) AS n' }
        aggregate.rare = { input = 'a', group_by = 'rare', select = 'count(*) AS n', having = 'n > 1' }
        sink.common = { input = 'common', path = 'common' }
        sink.rare = { input = 'rare', path = 'rare' }";
    let status = project.run(topology, &["--workers", "1", "--json"]).exits(0).json();
    assert_eq!(status["aggregates"]["common"]["partials"], 10);
    assert_eq!(status["aggregates"]["rare"]["partials"], 150_000);
    assert_eq!(project.rows("common"), Vec::from_iter((0..10).map(|key| format!("{key},15000"))));
    assert_eq!(project.rows("rare"), ["100000,50000"]);
}
