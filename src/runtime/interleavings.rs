//! Runs the stages on one thread, in seeded orders that real threads would hit only now and then.

use std::collections::VecDeque;
use std::fs;
use std::num::NonZero;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;

use super::executor::Executor;
use super::run::run_job;
use crate::error::Result;
use crate::job::{Job, Settings, Topology};
use crate::ops::operator::{Message, Progress, Worker};
use crate::plan::Plan;
use crate::stage::{
    CombinerStage, EpochResult, MapperStage, Outgoing, ReducerStage, Stage, StageId, Work,
};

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

struct Actor {
    /// An actor is addressed by its stage and its worker.
    address: (StageId, usize),
    stage: Box<dyn Stage>,
    progress: Progress,
    mailbox: VecDeque<Message>,
    outbox: VecDeque<Outgoing>,
}

impl Actor {
    fn is_idle(&self) -> bool {
        self.progress != Progress::Working && self.mailbox.is_empty() && self.outbox.is_empty()
    }

    /// Sends one thing, or else does one step.
    fn advance(&mut self) -> Result<Option<Outgoing>> {
        if !self.outbox.is_empty() {
            return Ok(self.outbox.pop_front());
        }
        if self.progress != Progress::Working {
            self.stage.accept(self.mailbox.pop_front().unwrap())?;
        }
        let step = self.stage.step()?;
        (self.outbox, self.progress) = (step.outbox.into(), step.progress);
        Ok(None)
    }
}

fn actors(plan: &Arc<Plan>, work: &Arc<Work>) -> Vec<Actor> {
    let (mut actors, budget) = (Vec::new(), &work.budget);
    for worker in (0..budget.workers).map(|index| Worker::of(index, budget.workers)) {
        for id in StageId::all(plan) {
            let mut stage: Box<dyn Stage> = match id {
                StageId::Mapper(node) => Box::new(MapperStage::new(plan, node, worker)),
                StageId::Combiner(node) => Box::new(CombinerStage::new(plan, node, worker, budget)),
                StageId::Reducer(node) => Box::new(ReducerStage::new(plan, node, worker, budget)),
            };
            stage.begin(work);
            let is_mapper = matches!(id, StageId::Mapper(_));
            let progress = if is_mapper { Progress::Working } else { Progress::NeedsInput };
            let (mailbox, outbox) = Default::default();
            actors.push(Actor { address: (id, worker.index), stage, progress, mailbox, outbox });
        }
    }
    actors
}

/// Keeps only the guarantee that every host gives: one sender's messages reach a receiver in order.
fn in_any_order(rng: &mut Rng, plan: &Arc<Plan>, work: &Arc<Work>) -> Result<EpochResult> {
    let (mut actors, mut reports) = (actors(plan, work), Vec::new());
    // The first actor that has work runs, so an actor that is moved to the end stalls for long.
    rng.shuffle(&mut actors);
    let stint = 1 << rng.u32(1..7);
    while let Some(at) = actors.iter().position(|actor| !actor.is_idle()) {
        match actors[at].advance()? {
            Some(Outgoing::Message { to, worker, message }) => {
                let receiver = actors.iter_mut().find(|actor| actor.address == (to, worker));
                receiver.unwrap().mailbox.push_back(message);
            }
            Some(Outgoing::Done(report)) => reports.push(*report),
            _ => {}
        }
        if rng.u8(..stint) == 0 {
            actors[at..].rotate_left(1);
        }
    }
    let finished = actors.iter().filter(|actor| actor.progress == Progress::EpochDone);
    assert_eq!(finished.count(), actors.len(), "a stage waits for ever");
    Ok(EpochResult { reports, ..EpochResult::default() })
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
        run_job(&Executor::alone(&job, &Arc::default()), |plan, work| {
            in_any_order(&mut rng, plan, work)
        })
        .unwrap();
        assert_eq!(output(root), expected, "round {round}");
    }
}
