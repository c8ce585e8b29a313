//! Kills `watch` again and again while files arrive and are corrected, a reader takes parts, and the number of workers
//! and the memory change, so that state is spilled, compacted and loaded again.
//! `JOINFLOW_SOAK_KILLS` sets how often, and `JOINFLOW_SOAK_SEED` the seed.

use std::collections::BTreeSet;
use std::fs;
use std::time::{Duration, Instant};

use crate::support::watch::until;
use crate::support::{Project, files};

const TOPOLOGY: &str = r#"
source.orders = { path = "in/orders", settle = "0s", after = { archive = "done/orders" } }
source.users = { path = "in/users", settle = "0s" }
join.named = { left = "orders", right = "users", on = "user", match = "latest" }
aggregate.totals = { input = "named", group_by = ["city"], select = ["sum(amount) AS total"] }
source.sales = { path = "in/sales", settle = "0s", corrections = true, on_delete = "withdraw" }
join.sold = { left = "sales", right = "users", on = "user", match = "all", kind = "left" }
aggregate.best = { input = "sold", group_by = ["city"], select = ["max(amount) AS most", "count(*) AS n"] }
sink.sold = { input = "sold", path = "out/sold" }
sink.best = { input = "best", path = "out/best.csv" }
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
    withdrawn: BTreeSet<String>,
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
        self.correct();
        self.deliveries += 1;
    }

    /// Sends one file of sales again with some rows changed, and deletes or withdraws another.
    fn correct(&mut self) {
        let (number, random) = (self.deliveries, &mut self.random);
        let [sent, taken] = [(); 2].map(|()| format!("in/sales/{}.csv", random.u8(..6)));
        let sale = |row| format!("{},{}\n", row % 9, row + random.u64(..8) / 7);
        let sales: String = (0..20).map(sale).collect();
        if random.bool() {
            _ = fs::remove_file(self.project.path(&taken));
            self.withdrawn.remove(&taken);
        } else if self.project.path(&taken).exists()
            && self.project.joinflow(&["withdraw", "t.toml", &taken]).code == Some(0)
        {
            self.withdrawn.insert(taken);
        }
        self.project.move_in(&sent, format!("user,amount\n{sales}0,{number}\n"));
        self.withdrawn.remove(&sent);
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
    let mut world =
        World { project: Project::new(), random, deliveries: 0, withdrawn: BTreeSet::new() };
    world.project.write("t.toml", TOPOLOGY).write("parts/.keep", "").write("rolled/.keep", "");
    (0..setting("JOINFLOW_SOAK_KILLS", 25)).for_each(|_| world.run_and_kill());
    world.deliver();
    world.project.once(&[]).exits(3);
    world.take_parts();

    let project = &world.project;
    world.withdrawn.iter().for_each(|name| fs::remove_file(project.path(name)).unwrap());
    let batch = TOPOLOGY.replace("done/orders", "unused").replace("in/orders", "done/orders");
    project.write("batch.toml", batch.replace("out/", "batch/"));
    project.joinflow(&["run", "batch.toml"]).exits(3);
    let joined = project.rows("batch/parts");
    assert!(joined.len() as u64 > 15 * world.deliveries);
    for sink in ["parts", "rolled", "out/all.csv"] {
        assert!(project.rows(sink) == joined, "{sink} differs");
    }
    for table in ["totals.csv", "best.csv", "sold"] {
        assert_eq!(project.rows(&format!("out/{table}")), project.rows(&format!("batch/{table}")));
    }
    let lines = |file| fs::read_to_string(file).unwrap().lines().count() as u64;
    let rejected: u64 = files(&project.path("t.rejects")).iter().map(lines).sum();
    assert_eq!(rejected, world.deliveries);
}
