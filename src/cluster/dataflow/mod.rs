//! This process's timely workers. Each stage is an operator, and an epoch's number is its
//! timestamp.
//!
//! Rows travel on an exchange for each port of a reducer, which closes when its frontier passes the
//! epoch. All else is a *control message*: what the workers of one node say to each other, and the
//! credit that bounds what is in flight. Control messages go to a last operator, which hands them
//! to the worker's `context`, so the graph has no cycle. When that operator's frontier passes, the
//! epoch is over everywhere.

mod context;
mod graph;
mod operator;
mod packet;
mod wire;

use std::cell::RefCell;
use std::net::{Shutdown, TcpStream};
use std::path::Path;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use context::{WorkerContext, guarded};
use timely::WorkerConfig;
use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::{AllocatorBuilder, Hooks, WorkerGuards};

use super::link::Link;
use crate::data::Micros;
use crate::error::{Error, IoContext, Result};
use crate::job::Job;
use crate::ops::operator::Worker;
use crate::ops::shared::spill::Budget;
use crate::plan::Plan;
use crate::stage::{
    CombinerStage, Control, MapperStage, ReducerStage, Report, Restore, SavedState, Stage, StageId,
    Work,
};
use crate::storage::locked;

/// An event speaks for all the workers of this process.
pub enum Event {
    /// The reducers have restored their state, whose earliest deadline this is.
    Restored(Option<Micros>),
    /// The epoch is over, and this many bytes were sent to other processes.
    Done(Vec<Report>, u64),
    Failed(Error),
}

/// What the workers share.
struct Process {
    plan: Arc<Plan>,
    budget: Budget,
    processes: usize,
    /// The saved states are indexed by node.
    restores: Vec<Option<Restore>>,
    /// Each worker finds the epoch that it is to begin here.
    next_work: Vec<Mutex<Option<Arc<Work>>>>,
    /// The workers' events wait here until every worker has added its own.
    ready: Mutex<Vec<Event>>,
    is_halted: AtomicBool,
    notify: Box<dyn Fn(Event) + Send + Sync>,
}

/// Dropping a dataflow stops its workers, even within an epoch.
pub struct Dataflow {
    process: Arc<Process>,
    streams: Vec<TcpStream>,
    threads: WorkerGuards<()>,
}

impl Dataflow {
    /// `saved` is indexed by node, and `streams` by process.
    pub fn start(
        job: &Job,
        plan: &Arc<Plan>,
        saved: Vec<Option<SavedState>>,
        streams: Vec<Option<TcpStream>>,
        control: &Control,
        notify: impl Fn(Event) + Send + Sync + 'static,
    ) -> Result<Self> {
        let (budget, processes) = (job.budget(plan.mode), streams.len());
        let (workers, own) =
            (budget.workers, streams.iter().position(Option::is_none).unwrap_or(0));
        control.gauges.follow(plan, workers * processes);
        let process = Arc::new(Process {
            plan: plan.clone(),
            budget,
            processes,
            restores: SavedState::locate(saved, job),
            next_work: (0..workers).map(|_| Mutex::default()).collect(),
            ready: Mutex::default(),
            is_halted: false.into(),
            notify: Box::new(notify),
        });
        let link = |(other, stream): (usize, &Option<TcpStream>)| {
            let (process, cause) =
                (process.clone(), format!("process {own} has lost its link to process {other}"));
            let on_break = Arc::new(move || process.fail(Error::Disrupted(cause.clone())));
            stream.as_ref().map(|stream| Link::new(stream.try_clone()?, on_break)).transpose()
        };
        let start = || {
            let (links, hooks) = (streams.iter().enumerate().map(link), Hooks::default());
            let inner = ProcessBuilder::new_typed_vector(workers, hooks.refill.clone(), None);
            let (builders, networking) = initialize_networking_from_sockets(
                inner,
                links.collect::<Result<_, _>>()?,
                own,
                workers,
                hooks,
            )?;
            let (builders, process) =
                (builders.into_iter().map(AllocatorBuilder::Tcp).collect(), process.clone());
            // An idle worker must not spin, since other workers need the cores.
            let config = WorkerConfig::default().idle_spin(Duration::ZERO);
            timely::execute::execute_from(builders, Box::new(networking), config, move |worker| {
                process.work(worker)
            })
            .map_err(std::io::Error::other)
        };
        let threads = start().context("start the threads for", Path::new("the cluster"))?;
        Ok(Self { process, streams: streams.into_iter().flatten().collect(), threads })
    }

    pub fn begin(&self, work: &Arc<Work>) {
        self.process.next_work.iter().for_each(|slot| *locked(slot) = Some(work.clone()));
        self.wake();
    }

    /// Tells the workers to stop, and does not wait for them.
    pub fn halt(&self) {
        self.process.is_halted.store(true, Relaxed);
        self.streams.iter().for_each(|stream| _ = stream.shutdown(Shutdown::Both));
        self.wake();
    }

    fn wake(&self) {
        self.threads.guards().iter().for_each(|guard| guard.thread().unpark());
    }
}

impl Drop for Dataflow {
    fn drop(&mut self) {
        self.halt();
    }
}

impl Process {
    fn work(&self, timely: &mut timely::worker::Worker) {
        let worker =
            Worker { index: timely.index(), count: timely.peers(), processes: self.processes };
        if let Err(error) = guarded(|| self.serve(timely, worker)) {
            self.fail(error);
        }
        // A worker that exited would break the links, and that break might be reported before the
        // real failure.
        while !self.is_halted.load(Relaxed) {
            std::thread::park();
        }
        timely.installed_dataflows().into_iter().for_each(|id| timely.drop_dataflow(id));
    }

    fn serve(&self, timely: &mut timely::worker::Worker, worker: Worker) -> Result<()> {
        let (plan, budget) = (&self.plan, &self.budget);
        let (mut stages, mut deadlines) = (Vec::new(), Vec::new());
        for id in StageId::all(plan) {
            let stage: Box<dyn Stage> = match id {
                StageId::Mapper(node) => Box::new(MapperStage::new(plan, node, worker)),
                StageId::Combiner(node) => Box::new(CombinerStage::new(plan, node, worker, budget)),
                StageId::Reducer(node) => {
                    let mut stage = Box::new(ReducerStage::new(plan, node, worker, budget));
                    let restored = self.restores[node].as_ref().map(|from| stage.restore(from));
                    deadlines.extend(restored.transpose()?.flatten());
                    stage
                }
            };
            stages.push((id, stage));
        }
        let context = Rc::new(RefCell::new(WorkerContext::new(&self.plan, worker, &self.budget)));
        timely.dataflow(|scope| graph::build(scope, &self.plan, stages, &context));
        self.notify_when_all_ready(Event::Restored(deadlines.into_iter().min()));
        while !self.is_halted.load(Relaxed) {
            if let Some(work) = locked(&self.next_work[worker.counterpart(0)]).take() {
                context.borrow_mut().begin(work);
            }
            timely.step_or_park(None);
            if let Some((reports, sent_bytes)) = context.borrow_mut().end()? {
                self.notify_when_all_ready(Event::Done(reports, sent_bytes));
            }
        }
        Ok(())
    }

    fn notify_when_all_ready(&self, own: Event) {
        let mut ready = locked(&self.ready);
        ready.push(own);
        if ready.len() == self.next_work.len() {
            let merged = ready.drain(..).reduce(|all, one| match (all, one) {
                (Event::Restored(all), Event::Restored(one)) => {
                    Event::Restored(all.into_iter().chain(one).min())
                }
                (Event::Done(mut all, sent), Event::Done(one, more)) => {
                    all.extend(one);
                    Event::Done(all, sent + more)
                }
                _ => unreachable!("workers keep in step"),
            });
            merged.into_iter().for_each(&self.notify);
        }
    }

    fn fail(&self, error: Error) {
        if !self.is_halted.load(Relaxed) {
            (self.notify)(Event::Failed(error));
        }
    }
}
