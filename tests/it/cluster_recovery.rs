//! Processes of a cluster that die, fall silent, or wake late.

use std::fs;
use std::time::{Duration, Instant};

use crate::cluster::LOOKUP;
use crate::support::cluster::Peers;
use crate::support::watch::{Watching, until};
use crate::support::{Project, table};

const MORE: &str = r#"
aggregate.cities = { input = "named", group_by = "city", select = "count(*) AS orders" }
source.rates = { path = "in/rates", corrections = true }
join.rated = { left = "cities", right = "rates", on = "city", match = "all" }
sink.rated = { input = "rated", path = "out/rated" }
sink.all = { input = "named", path = "out/all.csv" }
sink.cities = { input = "cities", path = "out/cities.csv" }
"#;
const WATCH: [&str; 4] = ["watch", "t.toml", "--workers", "1"];
const ORDERS: usize = 30_000;

struct World {
    project: Project,
    peers: Peers,
    running: Vec<Watching>,
    rounds: usize,
}

impl World {
    fn new() -> Self {
        let (project, peers) = (Project::new(), Peers::new(3));
        project
            .write("t.toml", [LOOKUP, MORE].concat())
            .write("in/orders/0.csv", "order,user,note\n")
            .write("in/rates/all.csv", "city,rate\nc0,9\n");
        project.write(
            "in/users/0.csv",
            table("user,city", 100, |user| format!("{user},c{}", user % 5)),
        );
        let running = peers.start(|| project.command(&WATCH));
        project.wait("in/orders/0.csv").exits(0);
        Self { project, peers, running, rounds: 0 }
    }

    /// Some of its orders wait for the user that the next round brings. Each round corrects the rates.
    fn deliver(&mut self) {
        self.rounds += 1;
        let round = self.rounds;
        self.project
            .deliver(&format!("in/users/{round}.csv"), format!("user,city\n{},late\n", 99 + round));
        let rate = |city: usize| format!("c{city},{}", round * (city % 2));
        self.project.move_in("in/rates/all.csv", table("city,rate", 5, rate));
        let order = |row: usize| format!("{round}-{row},{},{:80}", row % (101 + round), "x");
        self.project
            .move_in(&format!("in/orders/{round}.csv"), table("order,user,note", ORDERS, order));
    }

    /// Signals a process when it has staged output for a commit. Gives the time of that.
    fn interrupt(&mut self, process: usize, signal: i32) -> Instant {
        loop {
            self.deliver();
            let (hidden, committed) = (
                self.project.path("out/parts/.joinflow"),
                format!("committed in/orders/{}", self.rounds),
            );
            let is_own =
                |name: &str| name.split('-').nth(2).is_some_and(|part| part == process.to_string());
            let has_staged = || {
                fs::read_dir(&hidden)
                    .unwrap()
                    .any(|it| is_own(&it.unwrap().file_name().to_string_lossy()))
            };
            until(|| has_staged() || self.running[0].log().contains(&committed), true);
            // Otherwise the test was too slow for this commit.
            if has_staged() {
                self.running[process].signal(signal);
                return Instant::now();
            }
        }
    }

    fn settle(&self) {
        self.project.wait(&format!("in/orders/{}.csv", self.rounds)).exits(0);
        self.project.wait("in/rates/all.csv").exits(0);
    }

    fn check(&self) {
        let project = &self.project;
        project.write("batch.toml", project.read("t.toml").replace("out/", "batch/"));
        project.joinflow(&["run", "batch.toml"]).exits(0);
        let joined = project.rows("batch/parts");
        assert!(joined.len() > self.rounds * ORDERS * 9 / 10);
        assert!(project.rows("out/parts") == joined && project.rows("out/all.csv") == joined);
        assert_eq!(project.rows("out/cities.csv"), project.rows("batch/cities.csv"));
        assert_eq!(project.rows("out/rated"), project.rows("batch/rated"));
    }
}

#[test]
fn each_process_is_killed_during_a_commit_and_the_output_is_exact() {
    let mut world = World::new();
    for process in 0..3 {
        world.interrupt(process, libc::SIGKILL);
        if process > 0 {
            let absent = || world.project.status()["cluster"]["waiting_for"][0].clone();
            until(absent, &*world.peers.0[process]);
        }
        world.running.remove(process).end();
        world.running.insert(
            process,
            Watching::start(world.peers.enrol(world.project.command(&WATCH), process)),
        );
        world.settle();
    }
    world.check();
    world.running.into_iter().for_each(|process| _ = process.stop());
}

fn stop_and_wake(process: usize) {
    let mut world = World::new();
    let stopped = world.interrupt(process, libc::SIGSTOP);
    until(|| world.running[usize::from(process == 0)].log().contains("has been silent"), true);
    assert!(stopped.elapsed() < Duration::from_secs(10));
    world.running[process].signal(libc::SIGCONT);
    world.settle();
    world.deliver();
    world.settle();
    world.check();
}

#[test]
fn each_process_falls_silent_during_a_commit_and_the_output_is_exact() {
    std::thread::scope(|scope| {
        (0..3).for_each(|process| _ = scope.spawn(move || stop_and_wake(process)))
    });
}

#[test]
fn a_process_that_wakes_late_spoils_nothing_of_the_job_that_went_on_without_it() {
    let mut world = World::new();
    world.interrupt(2, libc::SIGSTOP);
    let late = world.running.pop().unwrap();
    world.running.clear();
    // As many workers as before, so that each could go on with a log of the cluster.
    world.running.push(world.project.watch_with(&["--workers", "3"]));
    world.settle();
    late.signal(libc::SIGCONT);
    until(|| late.log().contains("waiting for process 0"), true);
    world.deliver();
    world.settle();
    world.running.pop().unwrap().stop();
    world.project.once(&[]).exits(0);
    world.check();
}

#[test]
fn a_leader_that_is_only_silent_keeps_its_state() {
    let world = World::new();
    world.running[0].signal(libc::SIGSTOP);
    world.project.once(&[]).exits(1).says(&["locked"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_run_holds_little_in_flight_for_a_silent_process_and_starts_again_when_it_is_back() {
    const ROWS: usize = 400_000;
    let (project, peers) = (Project::new(), Peers::new(2));
    project.write("t.toml", LOOKUP.replace("auto", "shuffle"));
    project.write("in/users/a.csv", table("user,city", 1000, |user| format!("{user},c")));
    project.write(
        "in/orders/a.csv",
        table("order,user,note", ROWS, |row| format!("{row},{},{:150}", row % 1000, "x")),
    );
    let running =
        peers.start(|| project.command(&["run", "t.toml", "--workers", "1", "--memory", "64MiB"]));
    let hidden = project.path("out/parts/.joinflow");
    until(|| fs::read_dir(&hidden).map_or(0, Iterator::count) > 1, true);
    running[1].signal(libc::SIGSTOP);
    let read = || running[0].figure("io", "rchar:");
    let before = read();
    until(|| running[0].log().contains("has been silent"), true);
    // Its share is 32 MB.
    assert!(read() - before < 8 << 20, "{}", read() - before);
    running[1].signal(libc::SIGCONT);
    running.into_iter().for_each(|process| _ = process.end().exits(0));
    assert_eq!(project.rows("out/parts").len(), ROWS);
}
