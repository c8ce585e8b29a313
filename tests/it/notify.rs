//! `[notify]`, with shell scripts for its program.

use std::fs;

use serde_json::{Value, json};

use crate::dashboard::{address, request};
use crate::support::Project;
use crate::support::watch::until;

/// The program hangs while `hang` exists, fails while `fail` does, and refuses what `refuse` matches.
const PROGRAM: &str = r#"
cat > event; cat event >> tries
if [ -e hang ]; then sleep 600 & echo $! > child; wait; fi
if [ -e fail ]; then echo "the pager is off" >&2; exit 7; fi
if [ -e refuse ] && grep -qf refuse event; then exit 1; fi
cat event >> events
"#;
const HELD: &str = "user,other\n1,1\n";

fn project(source: &str, notify: &str) -> Project {
    let project = Project::new();
    project.write("alert.sh", PROGRAM).write("users.csv", "user,name\n1,Ada\n");
    edit(
        &project,
        source,
        &format!("[notify]\ncommand = ['sh', 'alert.sh', 'password=hunter2']\n{notify}"),
    );
    project
}

fn edit(project: &Project, source: &str, notify: &str) {
    let topology = format!(
        "[source.s]\npath = 'in'\nsettle = '0s'\ncolumns = ['user', 'n']\n{source}\n\
         [source.u]\npath = 'users.csv'\nsettle = '0s'\n\
         [join.j]\nleft = 's'\nright = 'u'\non = 'user'\nmatch = 'latest'\nwait = '0s'\n\
         [sink.lost]\ninput = 'j.unmatched'\npath = 'lost'\n[sink.out]\ninput = 'j'\npath = 'out'\n{notify}"
    );
    project.write("t.toml", topology);
}

fn lines(project: &Project, file: &str) -> Vec<Value> {
    let text = fs::read_to_string(project.path(file)).unwrap_or_default();
    let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    whole.map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Gives each event's kind and subject. A repeat of the event before is left out.
fn events(project: &Project) -> Vec<String> {
    let mut events = lines(project, "events");
    events.dedup_by_key(|event| event["id"].clone());
    let describe = |event: &Value| {
        let subject = ["node", "file", "key", "source"].iter().find_map(|key| event[key].as_str());
        format!("{} {}", event["event"].as_str().unwrap(), subject.unwrap())
    };
    events.iter().map(describe).collect()
}

fn remove(project: &Project, file: &str) {
    fs::remove_file(project.path(file)).unwrap();
}

#[test]
fn once_delivers_each_event_and_repeats_none() {
    let project = project("", "");
    project.write("in/a.csv", "user,n\n1,5\n2,5\n1,2,3\n").write("in/$(held).csv", HELD);
    project.once(&[]).exits(3);
    let mut sent = lines(&project, "events");
    sent.sort_by_key(|event| event["event"].to_string());
    let [held, rejected, unmatched] = &sent[..] else { panic!("{sent:?}") };
    assert_eq!(
        json!([held["event"], held["source"], held["file"]]),
        json!(["held", "s", "in/$(held).csv"])
    );
    assert!(held["reason"].as_str().unwrap().contains("`n`"));
    let fields = ["event", "node", "rows", "file", "line"].map(|key| &rejected[key]);
    assert_eq!(json!(fields), json!(["rejected", "source.s", 1, "in/a.csv", 4]));
    assert_eq!(json!([unmatched["node"], unmatched["rows"]]), json!(["join.j", 1]));

    project.once(&[]).exits(3);
    project.once(&["--rebuild"]).exits(3);
    project.joinflow(&["status", "t.toml", "--check"]).exits(3);
    assert_eq!(lines(&project, "events").len(), 3);
    project.write("in/$(held).csv", "user,n\n1,1\n").once(&[]).exits(0);
    assert_eq!(events(&project)[3..], ["recovered in/$(held).csv"]);
    assert_eq!(lines(&project, "events")[3]["from"], "held");
}

#[test]
fn an_idle_watch_announces_what_becomes_overdue_and_what_recovers() {
    let project =
        project("expect = { within = '500ms', per = 'n' }", "on = ['overdue', 'recovered']");
    project.write("in/a.csv", "user,n\n1,a\n2,b\n1,2,3\n");
    let watching = project.watch();
    until(|| events(&project), ["overdue a", "overdue b"]);
    let listed = &project.status()["sources"]["s"]["overdue"][0];
    assert_eq!(lines(&project, "events")[0]["last_seen"], listed["last_seen"]);
    project.deliver("in/b.csv", "user,n\n1,b\n");
    until(|| events(&project), ["overdue a", "overdue b", "recovered b", "overdue b"]);
    watching.stop();
    project.once(&[]).exits(0);
    assert_eq!(events(&project).len(), 4);
}

#[test]
fn once_announces_only_what_is_late_after_catching_up() {
    let project = project("expect = { within = '1us' }", "");
    project.once(&[]).exits(0);
    assert_eq!(events(&project), ["overdue s"]);
    assert_eq!(lines(&project, "events")[0]["last_seen"], Value::Null);
    edit(&project, "expect = { within = '1h' }", "[notify]\ncommand = ['sh', 'alert.sh']");
    project.write("in/a.csv", "user,n\n1,5\n").once(&[]).exits(0);
    assert_eq!(events(&project), ["overdue s", "recovered s"]);
}

#[test]
fn a_query_that_waits_for_its_first_file_is_overdue_too() {
    let project = Project::new();
    let topology = "source.s = { path = 'in', expect = { within = '1us' } }\n\
                    query.q.sql = 'SELECT n FROM s'\nsink.o = { input = 'q', path = 'out' }\n\
                    notify.command = ['sh', 'alert.sh']";
    project.write("alert.sh", PROGRAM).write("t.toml", topology).once(&[]);
    assert_eq!(events(&project), ["overdue s"]);
}

#[test]
fn a_program_that_fails_delays_no_commit_and_misses_no_event() {
    let project = project("", "");
    let watching = project.write("fail", "").watch_with(&["--listen", "0"]);
    project.move_in("in/a.csv", HELD).wait("in/a.csv").exits(3);
    project.deliver("in/a.csv", "user,n\n1,5\n");
    until(|| project.status()["undelivered"]["events"].clone(), 2);
    let (_, metrics) = request(&address(&watching), "GET /metrics", &[]);
    assert!(metrics.contains("joinflow_undelivered_events 2\n"), "{metrics}");
    until(|| lines(&project, "tries").len() > 1, true);
    until(|| project.status()["undelivered"]["cause"].is_string(), true);
    let status = project.joinflow(&["status", "t.toml"]).stdout;
    assert!(status.contains("[notify] has 2 events to deliver") && status.contains("pager is off"));
    assert!(!(status + &watching.log() + &project.read("tries")).contains("hunter2"));
    remove(&project, "fail");
    until(|| events(&project), ["held in/a.csv", "recovered in/a.csv"]);
    assert_eq!(lines(&project, "tries")[0], lines(&project, "events")[0]);
    until(|| project.status()["undelivered"].clone(), Value::Null);
}

#[test]
fn an_event_that_is_always_refused_holds_up_only_those_of_its_file() {
    let project = project("", "");
    let _watching = project.write("refuse", "a.csv is held").watch();
    project.move_in("in/a.csv", HELD).wait("in/a.csv").exits(3);
    project.deliver("in/a.csv", "user,n\n1,5\n");
    project.move_in("in/b.csv", HELD).wait("in/b.csv").exits(3);
    until(|| events(&project), ["held in/b.csv"]);
    remove(&project, "refuse");
    until(|| events(&project), ["held in/b.csv", "held in/a.csv", "recovered in/a.csv"]);
}

#[test]
fn a_program_that_hangs_delays_no_commit_and_its_event_outlasts_a_kill() {
    let project = project("", "timeout = '1h'");
    let watching = project.write("hang", "").write("in/bad.csv", HELD).watch();
    let child = || fs::read_to_string(project.path("child")).ok()?.trim().parse::<i32>().ok();
    until(|| child().is_some(), true);
    project.deliver("in/a.csv", "user,n\n1,5\n");
    watching.stop();

    remove(&project, "child");
    let watching = project.watch();
    until(|| child().is_some(), true);
    project.deliver("in/b.csv", "user,n\n1,2,3\n1,6\n");
    drop(watching);
    // SAFETY: `kill` touches no memory, and the id is that of the `sleep` that this test has caused.
    assert_eq!(unsafe { libc::kill(child().unwrap(), libc::SIGKILL) }, 0);
    // The script that was left running goes on, and delivers its event.
    until(|| events(&project), ["held in/bad.csv"]);
    remove(&project, "hang");
    remove(&project, "events");
    project.once(&[]).exits(3);
    assert_eq!(events(&project), ["held in/bad.csv", "rejected source.s"]);
    assert_eq!(project.rows("out"), ["1,5,Ada", "1,6,Ada"]);
}

#[test]
fn once_gives_up_on_a_program_and_keeps_the_event_for_the_next_time() {
    let project = project("", "timeout = '200ms'");
    project.write("hang", "").write("in/bad.csv", HELD).write("in/a.csv", "user,n\n1,5\n");
    project.once(&[]).exits(3).says(&["was killed after 200ms", "1 event to deliver"]);
    assert_eq!(project.rows("out"), ["1,5,Ada"]);
    edit(&project, "", "[notify]\ncommand = ['./missing.sh']");
    project.once(&[]).exits(3).says(&["cannot start `./missing.sh`"]);
    remove(&project, "hang");
    edit(&project, "", "[notify]\ncommand = ['sh', 'alert.sh']");
    project.once(&[]).exits(3);
    assert_eq!(events(&project), ["held in/bad.csv"]);
}

#[test]
fn a_new_section_needs_no_rebuild_and_announces_what_still_holds() {
    let project = project("", "");
    project.write("in/a.csv", "user,n\n1,2,3\n1,5\n");
    project.joinflow(&["run", "t.toml"]).exits(3).says(&["`run` sends no events"]);
    edit(&project, "", "");
    project.write("in/bad.csv", HELD).once(&[]).exits(3);
    edit(&project, "", "[notify]\ncommand = ['sh', 'alert.sh']");
    project.once(&[]).exits(3);
    assert_eq!(events(&project), ["held in/bad.csv"]);
}

#[test]
fn mistakes_in_notify_are_refused() {
    let project = project("", "");
    for (section, phrase) in [
        ("[notify]\non = 'held'", "needs `command`"),
        ("[notify]\ncommand = []", "names no program"),
        ("[notify]\ncommand = 'a'\non = ['hold']", "did you mean `held`?"),
        ("[notify]\ncommand = 'a'\non = []", "list an event"),
        ("[notify]\ncommand = 'a'\nurl = 'b'", "unknown key `url`"),
        ("[[notify]]\ncommand = 'a'", "must be a table"),
        ("[alerts]\ncommand = 'a'", "did you mean `notify`?"),
    ] {
        edit(&project, "", section);
        project.joinflow(&["check", "t.toml"]).exits(2).says(&[phrase]);
    }
}

#[test]
fn events_go_on_while_a_sink_is_down() {
    let project = Project::new();
    let topology = "source.s = { path = 'in', settle = '0s', expect = { within = '500ms' } }\n\
                    sink.o = { input = 's', command = 'false' }\n\
                    notify = { command = ['sh', 'alert.sh'], on = 'overdue' }";
    let _watching = project.write("alert.sh", PROGRAM).write("t.toml", topology).watch();
    until(|| events(&project), ["overdue s"]);
    project.move_in("in/a.csv", "n\n1\n");
    until(|| events(&project), ["overdue s", "overdue s"]);
    until(|| project.status()["outages"].as_array().unwrap().len(), 1);
}

#[cfg(feature = "cluster")]
#[test]
fn a_cluster_expects_the_values_that_any_process_has_read() {
    let project = project("expect = { within = '1us', per = 'n' }", "");
    for store in 0..4 {
        project.write(&format!("in/{store}.csv"), format!("user,n\n1,{store}\n"));
    }
    project.on_cluster(2, &["watch", "t.toml", "--once"]).exits(0);
    assert_ne!(project.status()["cluster"]["processes"][1]["read_bytes"], 0);
    assert_eq!(lines(&project, "events").len(), 4);
    assert_eq!(events(&project), ["overdue 0", "overdue 1", "overdue 2", "overdue 3"]);
}

#[cfg(feature = "s3")]
#[test]
fn a_state_in_a_bucket_keeps_its_deliveries_and_its_events() {
    let Some(bucket) = crate::support::bucket::Bucket::new() else { return };
    let topology = "source.s = { path = '${B}/in', expect = { within = '1us', per = 'store' } }\n\
                    sink.o = { input = 's', path = '${B}/out' }\nnotify.command = ['sh', 'alert.sh']";
    bucket.project.write("alert.sh", PROGRAM).write("t.toml", topology).write("fail", "");
    bucket.put("in/store=7/a.csv", "n\n1\n");
    let once = || bucket.joinflow(&["watch", "t.toml", "--once", "--state", "@state"]).exits(0);
    once().says(&["1 event to deliver"]);
    remove(&bucket.project, "fail");
    once();
    once();
    assert_eq!(
        (events(&bucket.project), lines(&bucket.project, "events").len()),
        (vec!["overdue 7".into()], 1)
    );
    bucket.joinflow(&["status", "t.toml", "--check", "--state", "@state"]).exits(3);
}

#[test]
fn the_checks_name_a_program_a_folder_and_a_state_that_are_missing() {
    let project = Project::new();
    project.write(
        "t.toml",
        "source.s.path = 'in'
         sink.out = { input = 's', path = 'out' }
         notify.command = './alert.sh ops'",
    );
    project.joinflow(&["check", "t.toml"]).says(&["cannot run `./alert.sh ops`"]);
    let warnings = ["warning: there is no state", "warning: in of source s is missing"];
    project.joinflow(&["status", "t.toml", "--check"]).exits(0).says(&warnings);
}
