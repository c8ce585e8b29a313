//! Sinks that call the program, and the library inside Tokio.

use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use joinflow::{Builder, CodeError, Commit, Error, Settings, Topology, WatchOptions};

use crate::library::{once, reading, settings};
use crate::support::{Project, table};

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, PartialEq)]
struct Call {
    series: String,
    id: u64,
    /// Sorted, with `~` for null.
    rows: Vec<String>,
}

fn call_of(commit: &mut Commit) -> Result<Call, CodeError> {
    let mut rows = Vec::new();
    while let Some(row) = commit.next_row()? {
        let cell = |column| row.get::<Option<&str>>(column).map(|cell| cell.unwrap_or("~"));
        rows.push((0..row.columns().len()).map(cell).collect::<Result<Vec<_>, _>>()?.join("|"));
    }
    rows.sort();
    Ok(Call { series: commit.series().into(), id: commit.id(), rows })
}

/// The callback notes each call, and then ends as `end` does.
fn calling(
    builder: Builder,
    input: &str,
    end: fn() -> Result<(), CodeError>,
) -> (Topology, Receiver<Call>) {
    let (send, calls) = channel();
    let builder = builder.callback("take", input, move |commit| {
        send.send(call_of(commit)?)?;
        end()
    });
    (builder.build().unwrap(), calls)
}

#[test]
fn run_calls_once_with_every_cell_as_it_was() {
    let project = Project::new();
    let odd = r#"{"a":"","B c":"q\"\n é","n":1.50,"j":{"x":[1]}}
{"a":null,"n":18446744073709551617}
"#;
    project.write("in/a.jsonl", odd.to_owned() + &"{\"a\":\"0123456789\"}\n".repeat(100_000));
    let (topology, calls) = calling(reading(&project), "s", || Ok(()));
    let summary = joinflow::run(&topology, &settings(&project, 3)).unwrap();
    let [call] = &calls.try_iter().collect::<Vec<_>>()[..] else { panic!("not one call") };
    assert_eq!(
        (call.id, call.rows.len(), summary.status.sinks["take"].rows),
        (1, 100_002, 100_002)
    );
    assert_eq!(call.rows[100_000..], ["|q\"\n é|1.50|{\"x\":[1]}", "~|~|18446744073709551617|~"]);
    assert_eq!(project.path("").read_dir().unwrap().count(), 1, "it left something behind");
}

#[test]
fn run_keeps_earlier_output_if_the_callback_fails_and_calls_it_even_without_rows() {
    let project = Project::new();
    project.write("in/a.csv", "n\n").write("out.csv", "earlier");
    let both = reading(&project).sink("file", "s", "out.csv");
    let (topology, calls) = calling(both, "s", || Err("no".into()));
    let error = joinflow::run(&topology, &Settings::default()).unwrap_err();
    assert!(matches!(error, Error::Callback { commit: 1, .. }), "{error}");
    assert_eq!((calls.recv().unwrap().rows.len(), project.read("out.csv")), (0, "earlier".into()));
}

#[test]
fn a_commit_that_was_not_taken_comes_again_with_the_same_id_and_rows_and_then_never() {
    let project = Project::new();
    let (sound, calls) = calling(reading(&project), "s", || Ok(()));
    once(project.write("in/a.csv", "n\n1\n"), &sound, 2).unwrap();
    let first = calls.recv().unwrap();

    project.write("in/b.csv", table("n", 5000, |row| row.to_string()));
    let mut attempts = Vec::new();
    for end in [|| Err("the database is down".into()), || panic!("a crash")] {
        let (failing, calls) = calling(reading(&project), "s", end);
        once(&project, &failing, 3).unwrap_err();
        attempts.extend(calls.try_iter());
    }
    let without = reading(&project).sink("file", "s", "out").build().unwrap();
    assert!(matches!(once(&project, &without, 1), Err(Error::Callback { .. })));

    once(project.write("in/c.csv", "n\nlast\n"), &sound, 1).unwrap();
    once(&project, &sound, 1).unwrap();
    let [again, last] = &calls.try_iter().collect::<Vec<_>>()[..] else { panic!("not two calls") };
    assert!(attempts.len() == 2 && attempts.iter().all(|attempt| attempt == again));
    assert_eq!((again.rows.len(), &last.rows[..]), (5000, &["last".to_owned()][..]));
    assert!(first.id < again.id && again.id < last.id && first.series == last.series);
}

#[test]
fn a_rebuild_delivers_everything_in_a_new_series() {
    let project = Project::new();
    let (topology, calls) = calling(reading(&project), "s", || Ok(()));
    once(project.write("in/a.csv", "n\n1\n"), &topology, 1).unwrap();
    let mut options = WatchOptions::default();
    (options.once, options.rebuild) = (true, true);
    joinflow::watch(&topology, &settings(&project, 1), options).unwrap().join().unwrap();
    let (before, after) = (calls.recv().unwrap(), calls.recv().unwrap());
    assert!(before.series != after.series && before.rows == after.rows);
}

#[test]
fn an_aggregate_calls_with_the_groups_that_changed() {
    let project = Project::new();
    let counted = reading(&project).aggregate("g", "s", ["k"]).set("select", "count(*) AS n");
    let (topology, calls) = calling(counted.set("having", "n < 2"), "g", || Ok(()));
    once(project.write("in/a.csv", "k\na\nb\n"), &topology, 2).unwrap();
    once(project.write("in/b.csv", "k\na\nc\n"), &topology, 2).unwrap();
    assert_eq!(calls.try_iter().last().unwrap().rows, ["a|1|2|true", "c|1|2|false"]);
}

#[test]
fn waiting_ends_with_the_watch_and_shutdown_says_why() {
    let project = Project::new();
    let (topology, _calls) = calling(reading(&project), "s", || Err("no".into()));
    project.write("in/a.csv", "n\n1\n");
    let watch = joinflow::watch(&topology, &settings(&project, 1), Default::default()).unwrap();
    let waited = watch.wait_for("in/a.csv", Duration::MAX);
    assert!(matches!(waited, Err(Error::Timeout { running: false, .. })), "{waited:?}");
    assert!(matches!(watch.shutdown(), Err(Error::Callback { .. })));
}

#[test]
fn it_starts_feeds_a_channel_and_stops_inside_tokio() {
    let project = Project::new();
    project.write("in/a.csv", "n\n1\n");
    let (send, mut calls) = tokio::sync::mpsc::channel(1);
    let forward = move |commit: &mut Commit| Ok(send.blocking_send(call_of(commit)?.rows)?);
    let topology = reading(&project).callback("take", "s", forward).build().unwrap();
    let settings = settings(&project, 2);
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        joinflow::run(&topology, &settings).unwrap();
        assert_eq!(calls.recv().await.unwrap(), ["1"]);

        let watch = joinflow::watch(&topology, &settings, Default::default()).unwrap();
        assert_eq!(calls.recv().await.unwrap(), ["1"]);
        project.move_in("in/b.csv", "n\n2\n");
        let wait = move || watch.wait_for("in/b.csv", PATIENCE).map(|()| watch);
        let watch = tokio::task::spawn_blocking(wait).await.unwrap().unwrap();
        assert_eq!(calls.try_recv().unwrap(), ["2"]);
        assert_eq!(watch.shutdown().unwrap().status.sinks["take"].rows, 2);
    });
}

#[cfg(target_os = "linux")]
#[test]
fn it_installs_no_signal_handler_or_logger() {
    let project = Project::new();
    let topology = reading(&project).sink("o", "s", "out").build().unwrap();
    once(project.write("in/a.csv", "n\n1\n"), &topology, 2).unwrap();
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
    let caught = u64::from_str_radix(caught.trim(), 16).unwrap();
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
        assert_eq!(caught & 1 << (signal - 1), 0);
    }
    assert!(!tracing::dispatcher::has_been_set());
}
