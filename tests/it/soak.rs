//! Kills `watch` again and again while files arrive, a reader takes parts, and the number of workers
//! and the memory change, so that state is spilled, compacted and loaded again.
//! `JOINFLOW_SOAK_KILLS` sets how often, and `JOINFLOW_SOAK_SEED` the seed.

use std::fs;
use std::time::{Duration, Instant};

use crate::support::watch::until;
use crate::support::{Project, files};

const TOPOLOGY: &str = r#"
source.orders = { path = "in/orders", settle = "0s", after = { archive = "done/orders" } }
source.users = { path = "in/users", settle = "0s" }
join.named = { left = "orders", right = "users", on = "user", match = "latest" }
aggregate.totals = { input = "named", group_by = ["city"], select = ["sum(amount) AS total"] }
sink.parts = { input = "named", path = "out/parts" }
sink.rolled = { input = "named", path = "out/rolled", roll = "8KiB" }
sink.appended = { input = "named", path = "out/all.csv" }
sink.table = { input = "totals", path = "out/totals.csv" }
"#;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

struct World {
    project: Project,
    random: fastrand::Rng,
    deliveries: u64,
}

impl World {
    /// Each users file has one new user. Some orders are for users who are yet to come.
    fn deliver(&mut self) {
        let (number, random) = (self.deliveries, &mut self.random);
        let order = |row| format!("{number}-{row},{},{row}.5\n", random.u64(..number + 5));
        let orders: String = (0..20).map(order).collect();
        let (orders, user) = (format!("order,user,amount\n{orders}bad\n"), number % 7);
        self.project.move_in(&format!("in/orders/{number}.csv"), orders);
        let users = format!("user,city\n{number},c{user}\n");
        self.project.move_in(&format!("in/users/{number}.csv"), users);
        self.deliveries += 1;
    }

    fn take_parts(&self) {
        for sink in ["parts", "rolled"] {
            for part in files(&self.project.path(&format!("out/{sink}"))) {
                let taken = self.project.path(sink).join(part.file_name().unwrap());
                assert!(!taken.exists(), "{} came twice", part.display());
                fs::rename(part, taken).unwrap();
            }
        }
    }

    /// A third of the processes are killed while they recover, if they have not finished that. The
    /// others are killed at some time after they have committed.
    fn run_and_kill(&mut self) {
        self.deliver();
        let workers = self.random.u8(1..=4).to_string();
        let memory = self.random.choice(["1", "2000", "1GiB"]).unwrap();
        let settings = ["--workers", &workers, "--memory", memory];
        let (start, watching) = (Instant::now(), self.project.spawn_watch(&settings));
        if self.random.u8(..3) > 0 {
            until(|| watching.log().contains("committed"), true);
            self.deliver();
        }
        let life = start.elapsed() + Duration::from_micros(self.random.u64(..40_000));
        while start.elapsed() < life {
            self.take_parts();
            std::thread::sleep(Duration::from_micros(300));
        }
        watching.signal(libc::SIGKILL);
        let outcome = watching.end();
        assert_eq!(outcome.code, None, "{}", outcome.stderr);
    }
}

#[test]
fn after_many_kills_the_output_is_the_batch_result() {
    let random = fastrand::Rng::with_seed(setting("JOINFLOW_SOAK_SEED", 1));
    let mut world = World { project: Project::new(), random, deliveries: 0 };
    world.project.write("t.toml", TOPOLOGY).write("parts/.keep", "").write("rolled/.keep", "");
    (0..setting("JOINFLOW_SOAK_KILLS", 25)).for_each(|_| world.run_and_kill());
    world.deliver();
    world.project.once(&[]).exits(3);
    world.take_parts();

    let project = &world.project;
    let batch = TOPOLOGY.replace("done/orders", "unused").replace("in/orders", "done/orders");
    project.write("batch.toml", batch.replace("out/", "batch/"));
    project.joinflow(&["run", "batch.toml"]).exits(3);
    let joined = project.rows("batch/parts");
    assert!(joined.len() as u64 > 15 * world.deliveries);
    for sink in ["parts", "rolled", "out/all.csv"] {
        assert!(project.rows(sink) == joined, "{sink} differs");
    }
    assert_eq!(project.rows("out/totals.csv"), project.rows("batch/totals.csv"));
    let lines = |file| fs::read_to_string(file).unwrap().lines().count() as u64;
    let rejected: u64 = files(&project.path("t.rejects")).iter().map(lines).sum();
    assert_eq!(rejected, world.deliveries);
}
