//! `--memory`: the bound itself, what a small commit reads, compaction, and temporary files. The
//! model's tests cover the results.

use std::fs;
use std::os::unix::process::CommandExt;

use crate::support::watch::until;
use crate::support::{Project, files, finish, rows, table};

const MIB: usize = 1 << 20;
const LOOKUP: &str = "source.orders = { path = 'orders', settle = '0s' }
    source.users = { path = 'users', settle = '0s' }
    join.j = { left = 'orders', right = 'users', on = 'user', match = 'latest' }
    map.m = { input = 'j', select = ['id', 'name', 'length(note) AS size'] }
    sink.o = { input = 'm', path = 'out' }";

/// Orders with notes of this size, in files of 1,000.
fn orders(count: usize, note: usize, user: impl Fn(usize) -> usize) -> Project {
    let (project, note) = (Project::new(), "x".repeat(note));
    for first in (0..count).step_by(1000) {
        let line = |row| format!("{},{},{note}", first + row, user(first + row));
        project.write(&format!("orders/{first}.csv"), table("id,user,note", 1000, line));
    }
    project.write("users/none.csv", "user,name\n").write("t.toml", LOOKUP);
    project
}

fn users(numbers: std::ops::Range<usize>) -> String {
    table("user,name", numbers.len(), |row| format!("{0},n{0}", numbers.start + row))
}

fn state_bytes(project: &Project) -> usize {
    let size = |file| fs::metadata(file).map_or(0, |about| about.len() as usize);
    files(&project.path("t.state")).iter().map(size).sum()
}

#[test]
fn waiting_rows_of_many_keys_and_of_one_stay_within_the_budget() {
    // Each half is as large as the budget.
    let project = orders(8000, 8000, |id| if id % 2 == 0 { 0 } else { id });
    project.rename("orders", "later").write("orders/none.csv", "id,user,note\n");
    let watch = project.watch_with(&["--memory", "32MiB", "--workers", "1"]);
    let idle = watch.figure("status", "VmHWM:") << 10;
    project.rename("later", "orders/later");
    until(|| project.status()["joins"]["j"]["waiting"].clone(), 8000);
    project.deliver("users/all.csv", users(0..8000));
    let growth = (watch.figure("status", "VmHWM:") << 10) - idle;
    assert!(growth < 32 * MIB, "it grew by {} MiB", growth / MIB);
    let mut expected: Vec<_> = (0..8000).map(|id| format!("{id},n{},8000", id % 2 * id)).collect();
    expected.sort();
    assert!(project.rows("out") == expected);
    until(|| state_bytes(&project) < 4 * MIB, true);
}

#[test]
fn a_small_commit_reads_little_and_compaction_follows_the_changes() {
    let project = orders(8000, 2000, |id| id);
    let watch = project.watch_with(&["--memory", "4MiB", "--workers", "2"]);
    let (stored, read) = (state_bytes(&project), watch.figure("io", "rchar:"));
    assert!(stored > 15 * MIB);
    project.deliver("users/few.csv", users(0..10));
    assert!(watch.figure("io", "rchar:") - read < stored / 50);
    assert!(state_bytes(&project) - stored < stored / 100);

    // None of these touches enough to be worth moving all the rest at once.
    for first in (10..7000).step_by(350) {
        project.deliver(&format!("users/{first}.csv"), users(first..first + 350));
    }
    until(|| state_bytes(&project) < stored / 3, true);
    watch.stop();
    project.write("users/rest.csv", users(7010..8000)).once(&["--memory", "4MiB"]).exits(0);
    assert_eq!(project.rows("out").len(), 8000);
}

#[test]
fn a_node_goes_back_to_memory_when_its_state_is_small_again() {
    let project = orders(3000, 8000, |id| id % 10);
    let watch = project.watch_with(&["--memory", "16MiB", "--workers", "1"]);
    assert!(watch.log().contains("[join.j] has outgrown the memory budget"));
    project.deliver("users/all.csv", users(0..10));
    for id in 0..18 {
        project.deliver(&format!("orders/late{id}.csv"), format!("id,user,note\nlate{id},1,x\n"));
    }
    assert!(watch.log().contains("[join.j] fits in memory again"));
    assert_eq!(project.rows("out").len(), 3018);
}

#[test]
fn a_withdrawn_lookup_row_leaves_a_state_that_is_on_disk() {
    let project = orders(1000, 10, |id| id);
    let holds = |text: &str| {
        let has = |file| String::from_utf8_lossy(&fs::read(file).unwrap()).contains(text);
        files(&project.path("t.state")).iter().any(has)
    };
    project
        .write("users/a.csv", "user,name\na,Ada\nb,Forgettable\n")
        .once(&["--memory", "1KiB"])
        .exits(0);
    assert!(holds("Forgettable"));
    project.write("users/a.csv", "user,name\na,Ada\n").once(&["--memory", "1KiB"]).exits(0);
    assert!(holds("Ada") && !holds("Forgettable"));
}

const SORT: &str = "source.orders.path = 'orders'
    sink.o = { input = 'orders', path = 'sorted.csv', sort_by = 'id DESC' }";

#[test]
fn a_sort_merges_from_disk_and_leaves_no_temporary_file() {
    let project = orders(5000, 2000, |id| id);
    fs::create_dir(project.path("temp")).unwrap();
    let mut command = project.write("t.toml", SORT).command(&["run", "t.toml", "--memory", "1MiB"]);
    finish(command.env("TMPDIR", project.path("temp"))).exits(0);
    let sorted = project.read("sorted.csv");
    let ids = sorted.lines().skip(1).map(|line| line.split(',').next().unwrap().parse().unwrap());
    assert!(Iterator::eq(ids.map(|id: usize| id), (0..5000).rev()));
    assert_eq!(project.path("temp").read_dir().unwrap().count(), 0);
}

#[test]
fn no_room_to_spill_is_an_error_that_loses_nothing() {
    let project = orders(5000, 2000, |id| id);
    project.write("sort.toml", SORT).write("sorted.csv", "earlier\n");
    for args in [["run", "sort.toml", "--json"], ["watch", "t.toml", "--once"]] {
        let mut command = project.command(&[&args[..], &["--memory", "1MiB"]].concat());
        let limit = || {
            let size = libc::rlimit { rlim_cur: 1 << 20, rlim_max: 1 << 20 };
            // SAFETY: both calls only change settings of the child, and `size` outlives them.
            unsafe {
                libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
                libc::setrlimit(libc::RLIMIT_FSIZE, &size);
            }
            Ok(())
        };
        // SAFETY: `limit` makes only calls that are safe between fork and exec.
        unsafe { command.pre_exec(limit) };
        finish(&mut command).exits(1).says(&["cannot spill to a temporary file", "--memory"]);
    }
    assert_eq!(project.read("sorted.csv"), "earlier\n");
    project.write("users/all.csv", users(0..5000)).once(&["--memory", "1MiB"]).exits(0);
    assert_eq!(project.rows("out").len(), 5000);
}

#[test]
fn a_join_that_spills_on_the_way_prints_each_row_once() {
    let project = orders(6000, 1000, |id| id);
    project.write("users/all.csv", users(0..3000));
    let args = ["join", "users", "orders", "--on", "user", "--kind", "full", "--select", "id,name"];
    let spilled = project.joinflow(&[&args[..], &["--memory", "8MiB", "--workers", "3"]].concat());
    assert_eq!(rows(&spilled.exits(0).stdout), rows(&project.joinflow(&args).exits(0).stdout));
}
