//! `--memory`: the bound itself, what a small commit reads, compaction, and temporary files. The
//! model's tests cover the results.

use std::collections::{BTreeMap, BTreeSet};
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

const VISITORS: &str = "source.visits = { path = 'visits', settle = '0s', on_duplicate = 'read' }
    sink.o = { input = 'g', path = 'out.csv' }
    [aggregate.g]
    input = 'visits'
    group_by = 'site'
    select = ['count(DISTINCT user) AS users', 'count(*) AS n', 'count(DISTINCT left(user, 2)) AS kinds']";

/// Keeps each site's visitors, to say what `VISITORS` must give.
#[derive(Default)]
struct Visits(BTreeMap<usize, Vec<String>>);

impl Visits {
    fn file(&mut self, visits: impl Iterator<Item = (usize, usize)>) -> String {
        let mut text = "site,user\n".to_owned();
        for (site, user) in visits {
            let user = format!("{user}{}", "-".repeat(user % 3 * 20));
            text += &format!("{site},{user}\n");
            self.0.entry(site).or_default().push(user);
        }
        text
    }

    fn rows(&self) -> Vec<String> {
        let row = |(site, users): (&usize, &Vec<String>)| {
            let kinds = BTreeSet::from_iter(users.iter().map(|user| &user[..user.len().min(2)]));
            format!("{site},{},{},{}", BTreeSet::from_iter(users).len(), users.len(), kinds.len())
        };
        BTreeSet::from_iter(self.0.iter().map(row)).into_iter().collect()
    }
}

#[test]
fn one_row_into_spilled_sets_reads_and_writes_little() {
    let (project, mut visits) = (Project::new(), Visits::default());
    // One set is larger than the budget, and the others are merely not small.
    let site = |user: usize| (user % 100).saturating_sub(90);
    project.write("visits/all.csv", visits.file((0..150_000).map(|user| (site(user), user))));
    let watch =
        project.write("t.toml", VISITORS).watch_with(&["--memory", "2MiB", "--workers", "1"]);
    let stored = state_bytes(&project);
    assert!(stored > 3 * MIB && watch.log().contains("has outgrown the memory budget"));
    for (number, visit) in
        [(0, 7), (0, 150_000), (0, 150_000), (3, 7), (12, 7)].into_iter().enumerate()
    {
        let figures = || ["rchar:", "wchar:"].map(|name| watch.figure("io", name));
        let before = figures();
        project.deliver(&format!("visits/{number}.csv"), visits.file([visit].into_iter()));
        let [read, written] = [0, 1].map(|at| figures()[at] - before[at]);
        assert!(read < stored / 10 && written < stored / 50, "it read {read} and wrote {written}");
        assert_eq!(project.rows("out.csv"), visits.rows());
    }
}

#[test]
fn sets_count_the_same_through_restarts_with_other_budgets_and_workers() {
    for seed in 0..2 {
        let (project, mut visits) = (Project::new(), Visits::default());
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut workers = "1";
        for number in 0..9 {
            let (rows, sites) =
                (if number % 4 == 0 { 3000 } else { rng.usize(1..40) }, rng.usize(1..5));
            let file =
                visits.file((0..rows).map(|_| (rng.usize(..sites).pow(3), rng.usize(..4000))));
            workers = if rng.u8(..5) == 0 { ["1", "2", "3"][rng.usize(..3)] } else { workers };
            let memory = if number == 6 { "1GiB" } else { "16KiB" };
            project.write(&format!("visits/{number}.csv"), file).write("t.toml", VISITORS);
            project.once(&["--memory", memory, "--workers", workers]).exits(0);
            assert_eq!(project.rows("out.csv"), visits.rows(), "seed {seed}, file {number}");
        }
    }
}

#[test]
fn a_group_that_expires_on_disk_starts_again_with_empty_sets() {
    let (project, mut visits) = (Project::new(), Visits::default());
    project.write("visits/a.csv", visits.file((0..3000).map(|user| (0, user))));
    let small = ["--memory", "16KiB", "--workers", "1"];
    project.write("t.toml", VISITORS).once(&small).exits(0);
    let watch = project.write("t.toml", format!("{VISITORS}\nkeep = '1ms'")).spawn_watch(&small);
    until(|| project.rows("out.csv").len(), 0);
    watch.stop();
    let mut visits = Visits::default();
    project.write("visits/b.csv", visits.file((2990..3010).map(|user| (0, user))));
    project.write("t.toml", VISITORS).once(&small).exits(0);
    assert_eq!(project.rows("out.csv"), visits.rows());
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
