//! Runs the stages on one thread, in seeded orders that real threads would hit only now and then.

use std::collections::VecDeque;
use std::fs;
use std::num::NonZero;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;

use super::run::run_job;
use super::site::Site;
use crate::error::Result;
use crate::job::{Job, Settings, Topology};
use crate::ops::operator::{Message, Worker};
use crate::plan::Plan;
use crate::stage::{Finished, MapperStage, Outgoing, ReducerStage, Work};

const TOPOLOGY: &str = r#"
source.orders.path = "orders"
source.users.path = "users"
join.all = { left = "orders", right = "users", on = "user", kind = "full", strategy = "shuffle" }
join.latest = { left = "orders", right = "users", on = "user", match = "latest" }
join.once = { left = "orders", right = "users", on = "user", match = "once" }
distinct.first = { input = "orders", on = "user" }
aggregate.cities = { input = "latest", group_by = "city", select = "count(*) AS orders" }
sink.all = { input = "all", path = "all.csv" }
sink.once = { input = "once", path = "once.csv", sort_by = "id" }
sink.first = { input = "first", path = "first.csv" }
sink.cities = { input = "cities", path = "cities.csv" }
"#;

enum Stage {
    /// `None` once it has finished.
    Mapper(Option<Box<MapperStage>>),
    Reducer {
        stage: Box<ReducerStage>,
        has_more: bool,
    },
}

struct Actor {
    /// Its node and worker.
    address: (usize, usize),
    stage: Stage,
    mailbox: VecDeque<Message>,
    outbox: VecDeque<Outgoing>,
}

impl Actor {
    fn is_idle(&self) -> bool {
        let is_done =
            matches!(self.stage, Stage::Mapper(None) | Stage::Reducer { has_more: false, .. });
        is_done && self.mailbox.is_empty() && self.outbox.is_empty()
    }

    /// Sends one thing, or else does one step.
    fn advance(&mut self) -> Result<Option<Outgoing>> {
        if !self.outbox.is_empty() || self.is_idle() {
            return Ok(self.outbox.pop_front());
        }
        self.outbox = VecDeque::from(match &mut self.stage {
            Stage::Mapper(stage) => match stage.as_mut().unwrap().step()? {
                Some(outbox) => outbox,
                None => stage.take().unwrap().finish()?,
            },
            Stage::Reducer { stage, has_more } => {
                if !*has_more {
                    stage.accept(self.mailbox.pop_front().unwrap())?;
                }
                let outbox;
                (outbox, *has_more) = stage.step()?;
                outbox
            }
        });
        Ok(None)
    }
}

fn actors(plan: &Arc<Plan>, work: &Arc<Work>) -> Vec<Actor> {
    let (mut actors, count) = (Vec::new(), work.budget.workers);
    for worker in (0..count).map(|index| Worker::of(index, count)) {
        let mappers = plan.turns.iter().map(|turn| {
            let stage = MapperStage::new(plan, turn.source, worker, work.clone());
            (turn.source, Stage::Mapper(Some(Box::new(stage))))
        });
        let reducers = plan.reducers().map(|node| {
            let mut stage = Box::new(ReducerStage::new(plan, node, worker, &work.budget));
            stage.begin(work.clone());
            (node, Stage::Reducer { stage, has_more: false })
        });
        actors.extend(mappers.chain(reducers).map(|(node, stage)| Actor {
            address: (node, worker.index),
            stage,
            mailbox: VecDeque::new(),
            outbox: VecDeque::new(),
        }));
    }
    actors
}

/// Keeps only what any host must: one sender's messages reach a receiver in order.
fn in_any_order(rng: &mut Rng, plan: &Arc<Plan>, work: &Arc<Work>) -> Result<Finished> {
    let (mut actors, mut reports) = (actors(plan, work), Vec::new());
    // The first that has work runs, so one that is put last stalls for long.
    rng.shuffle(&mut actors);
    let stint = 1 << rng.u32(1..7);
    while let Some(at) = actors.iter().position(|actor| !actor.is_idle()) {
        match actors[at].advance()? {
            Some(Outgoing::Parcel { node, worker, parcel: message }) => {
                let receiver = actors.iter_mut().find(|actor| actor.address == (node, worker));
                receiver.unwrap().mailbox.push_back(message);
            }
            Some(Outgoing::Done(report)) => reports.push(*report),
            _ => {}
        }
        if rng.u8(..stint) == 0 {
            actors[at..].rotate_left(1);
        }
    }
    assert_eq!(reports.len(), actors.len(), "a stage waits for ever");
    Ok(Finished { reports, ..Finished::default() })
}

fn output(root: &Path) -> [Vec<String>; 4] {
    ["all.csv", "once.csv", "first.csv", "cities.csv"].map(|name| {
        let text = fs::read_to_string(root.join(name)).unwrap();
        let mut lines = Vec::from_iter(text.lines().map(String::from));
        lines.sort();
        assert!(lines.len() > 2);
        lines
    })
}

#[test]
fn the_order_in_which_workers_act_changes_no_result() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    let mut rng = Rng::with_seed(1);
    for (source, header) in [("orders", "user,id"), ("users", "user,city")] {
        fs::create_dir(root.join(source)).unwrap();
        for file in 0..3 {
            let rows =
                String::from_iter((0..6).map(|row| format!("{},{file}{row}\n", rng.u8(..2))));
            fs::write(root.join(format!("{source}/{file}.csv")), format!("{header}\n{rows}"))
                .unwrap();
        }
    }
    fs::write(root.join("t.toml"), TOPOLOGY).unwrap();
    let topology = Topology::from_path(root.join("t.toml")).unwrap();
    crate::run(&topology, &Settings::default()).unwrap();
    let expected = output(root);

    for round in 0..300 {
        let workers = NonZero::new(rng.usize(2..=8)).unwrap();
        // Most of these send only some workers of a join to disk at first.
        let memory = Some(rng.choice([8, 16, 24, 32, 48, 1000]).unwrap() << 10);
        let job =
            Arc::new(Job::new(&topology, &Settings { workers, memory, ..Settings::default() }));
        run_job(&Site::alone(&job, &Arc::default()), |plan, work| {
            in_any_order(&mut rng, plan, work)
        })
        .unwrap();
        assert_eq!(output(root), expected, "round {round}");
    }
}
