//! Crashes, errors and stale processes, with sources, state and sinks in a bucket.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};

use crate::bucket::{ONCE, TOPOLOGY};
use crate::support::bucket::Bucket;
use crate::support::proxy::{self, Fate};
use crate::support::watch::{Watching, until};
use crate::support::{rows, table};

const CORRECTED: &str = r#"
source.stock = { path = "${B}/in/stock", poll = "50ms", corrections = true }
sink.stock = { input = "stock", path = "${B}/out/stock" }
"#;

struct World {
    bucket: Bucket,
    rounds: usize,
    /// What a reader has taken out of the sink.
    parts: BTreeSet<String>,
    taken: Vec<String>,
}

impl World {
    fn new(topology: &str) -> Option<Self> {
        let bucket = Bucket::new()?;
        bucket.project.write("t.toml", [topology, CORRECTED].concat());
        Some(Self { bucket, rounds: 0, parts: BTreeSet::new(), taken: Vec::new() })
    }

    /// Each round's last order waits for the next round's user. Each round also corrects the stock.
    fn deliver(&mut self) {
        let round = self.rounds;
        self.bucket
            .put(&format!("in/users/{round}.csv"), format!("user,city\n{round},c{}\n", round % 3));
        self.bucket.put(
            &format!("in/orders/{round}.csv"),
            table("order,user", 2, |row| format!("{round},{}", round + row)),
        );
        self.bucket.put("in/stock/all.csv", format!("item\nkept\nround {round}\n"));
        self.rounds += 1;
    }

    fn through(&self, proxy: &str, args: &[&str]) -> Command {
        let mut command = self.bucket.command(args);
        command.env("AWS_ENDPOINT_URL", format!("http://{proxy}"));
        command
    }

    fn take_parts(&mut self) {
        for part in self.bucket.names("out/parts") {
            self.taken.extend(rows(&self.bucket.text(&part)));
            self.bucket.delete(&part);
            assert!(self.parts.insert(part.clone()), "{part} came twice");
        }
    }

    fn check(&mut self) {
        self.take_parts();
        let pairs = (0..self.rounds).flat_map(|round| [(round, round), (round, round + 1)]);
        let joined = pairs.filter(|(_, user)| *user < self.rounds);
        let mut expected: Vec<String> =
            joined.map(|(order, user)| format!("{order},{user},c{}", user % 3)).collect();
        expected.sort();
        self.taken.sort();
        assert_eq!(self.taken, expected);
        assert_eq!(self.bucket.rows("out/stock"), ["kept", &format!("round {}", self.rounds - 1)]);
        let count = |row: &String| row[3..].parse::<usize>().unwrap();
        assert_eq!(
            rows(&self.bucket.text("out/cities.csv")).iter().map(count).sum::<usize>(),
            expected.len()
        );
    }
}

/// One request in ten goes wrong, in any of five ways.
fn unreliable(seed: u64) -> impl Fn() -> Fate {
    let random = Mutex::new(fastrand::Rng::with_seed(seed));
    let slow = Fate::Refuse(503, "SlowDown");
    let faults = [
        slow,
        Fate::Refuse(500, "InternalError"),
        Fate::LoseRequest,
        Fate::LoseAnswer,
        Fate::CutAnswer,
    ];
    move || *faults.get(random.lock().unwrap().usize(..50)).unwrap_or(&Fate::Pass)
}

/// The process is killed at its first write, then at its second, and so on, until one gets through.
#[test]
fn a_crash_at_any_write_amid_errors_leaves_the_output_exact() {
    let archiving =
        TOPOLOGY.replacen(r#"orders""#, r#"orders", after = { archive = "${B}/done" }"#, 1);
    let Some(mut world) = World::new(&archiving) else { return };
    let (writes_left, fate, (crash, crashes)) =
        (Arc::new(AtomicI64::new(0)), unreliable(1), mpsc::channel());
    let countdown = writes_left.clone();
    let proxy = proxy::start(&world.bucket.server, move |request| {
        let is_write = !request.starts_with("GET")
            && !request.starts_with("HEAD")
            && !request.contains("/lock");
        match countdown.fetch_sub(is_write.into(), SeqCst) {
            1 if is_write => crash.send(()).map_or(Fate::Pass, |()| Fate::LoseAnswer),
            ..=0 => Fate::LoseRequest,
            _ => fate(),
        }
    });
    for write in 1.. {
        world.deliver();
        writes_left.store(write, SeqCst);
        let mut watching = Watching::start(world.through(&proxy, &ONCE));
        let mut has_crashed = false;
        until(
            || {
                has_crashed |= crashes.try_recv().is_ok();
                has_crashed || watching.has_ended()
            },
            true,
        );
        if !has_crashed {
            watching.end().exits(0);
            assert!(write > 15);
            break;
        }
        drop(watching);
        world.take_parts();
        // Now and then, the next crash meets this one's remains.
        if write % 3 > 0 {
            world.bucket.joinflow(&ONCE).exits(0);
            world.check();
        }
    }
    world.check();
    assert_eq!(
        (world.bucket.names("done").len(), world.bucket.names("in/orders").len()),
        (world.rounds, 0)
    );
    let left = world.bucket.all("out/parts");
    assert!(
        matches!(&left[..], [mark] if mark.starts_with("out/parts/.joinflow/owner-")),
        "{left:?}"
    );
}

#[test]
fn a_process_that_wakes_with_its_commit_on_the_way_is_fenced_off() {
    let Some(mut world) = World::new(TOPOLOGY) else { return };
    let (is_armed, is_held) = (Arc::new(AtomicBool::new(false)), Arc::new(Mutex::new(())));
    let (holding, (arrived, arrivals)) = (is_held.lock().unwrap(), mpsc::channel());
    let (armed, gate) = (is_armed.clone(), is_held.clone());
    let proxy = proxy::start(&world.bucket.server, move |request| {
        if request.starts_with("PUT") && request.contains("/manifest") && armed.swap(false, SeqCst)
        {
            arrived.send(()).unwrap();
            drop(gate.lock());
        }
        Fate::Pass
    });
    let stale = Watching::start(world.through(&proxy, &["watch", "t.toml", "--state", "@state"]));
    world.deliver();
    until(|| world.bucket.rows("out/parts").len(), 1);
    is_armed.store(true, SeqCst);
    world.deliver();
    arrivals.recv().unwrap();
    stale.signal(libc::SIGSTOP);

    world.deliver();
    let mut elsewhere = world.bucket.command(&ONCE);
    // As on another machine, it cannot see that the first is still there.
    elsewhere.env("TMPDIR", world.bucket.project.write("other/.keep", "").path("other"));
    Watching::start(elsewhere).end().exits(0);
    drop(holding);
    stale.signal(libc::SIGCONT);
    stale.end().exits(1).says(&["another process has taken over"]);
    world.deliver();
    world.bucket.joinflow(&ONCE).exits(0);
    world.check();
}

#[test]
#[cfg(feature = "cluster")]
fn a_cluster_works_in_a_bucket_amid_errors_and_kills() {
    let Some(mut world) = World::new(TOPOLOGY) else { return };
    let (peers, fate) = (crate::support::cluster::Peers::new(3), unreliable(2));
    let proxy = proxy::start(&world.bucket.server, move |_| fate());
    let watch = ["watch", "t.toml", "--state", "@state", "--workers", "1"];
    let mut running = peers.start(|| world.through(&proxy, &watch));
    for process in [2, 0, 1, 0, 2] {
        for _ in 0..2 {
            let before = world.bucket.rows("out/parts").len();
            world.deliver();
            until(|| world.bucket.rows("out/parts").len() > before, true);
        }
        world.deliver();
        running.remove(process);
        running
            .insert(process, Watching::start(peers.enrol(world.through(&proxy, &watch), process)));
    }
    until(|| world.bucket.rows("out/parts").len(), 2 * world.rounds - 1);
    drop(running);
    world.deliver();
    world.bucket.joinflow(&ONCE).exits(0);
    world.check();
}
