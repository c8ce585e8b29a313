//! Process 0: keeps a line to each follower for as long as the job lasts.

use std::collections::{BTreeSet, HashMap};
use std::net::TcpStream;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use super::TICK;
use super::door::{Door, Reception};
use super::generation::{Generation, News};
use super::handshake::Credentials;
use super::line::Line;
use super::orders::{Examination, Order, Reply, Sighted, Start};
use crate::error::{Error, Result};
use crate::format::{Fault, Proof, Resume, Survey};
use crate::job::{Cluster, Job};
use crate::plan::{Mode, Op, Plan};
use crate::protocol::FileKey;
use crate::stage::{Control, Ending, Followers, Host, Proving, Saved, lanes};
use crate::storage::{locked, random};

const REMINDER: Duration = Duration::from_secs(30);
/// How long the followers get to take their leave.
const FAREWELL: Duration = Duration::from_secs(2);
/// Who proved a file is only a hint, and one that was not read is never asked about.
const MOST_PROVERS: usize = 1 << 16;

/// `None` for a job of one process.
pub fn lead(
    job: &Arc<Job>,
    mode: Mode,
    control: &Arc<Control>,
) -> Result<Option<Arc<dyn Followers>>> {
    let Some(cluster) = job.settings.cluster.as_ref().filter(|it| it.peers().len() > 1) else {
        return Ok(None);
    };
    let exchange = Arc::new_cyclic(|this| Exchange {
        this: this.clone(),
        control: control.clone(),
        lines: Mutex::new(vec![None; cluster.peers().len()]),
        changed: Condvar::new(),
        proofs: Mutex::default(),
        inbox: Mutex::default(),
    });
    let door = Door::open(Credentials::new(job, cluster, mode), Some(exchange.clone()))?;
    Ok(Some(Arc::new(Leader {
        job: job.clone(),
        mode,
        door,
        exchange,
        proving: Mutex::new(vec![0; cluster.peers().len()]),
        next_proof: AtomicU64::new(0),
        provers: Mutex::default(),
        too_large: Mutex::default(),
    })))
}

/// The lines, and where what they say goes.
pub struct Exchange {
    this: Weak<Self>,
    pub control: Arc<Control>,
    /// By process.
    lines: Mutex<Vec<Option<Arc<Line>>>>,
    changed: Condvar,
    proofs: Mutex<HashMap<u64, mpsc::Sender<Option<Proof>>>>,
    /// That of the present generation.
    pub inbox: Mutex<Option<mpsc::SyncSender<News>>>,
}

impl Exchange {
    fn line(&self, process: usize) -> Option<Arc<Line>> {
        locked(&self.lines)[process].clone().filter(|line| line.loss().is_none())
    }

    /// Waits until a line comes or goes, or for a moment.
    fn pause(&self) {
        drop(
            self.changed
                .wait_timeout(locked(&self.lines), TICK)
                .unwrap_or_else(PoisonError::into_inner),
        );
    }

    fn hear(&self, process: usize, reply: Option<Reply>) {
        match reply {
            None => self.changed.notify_all(),
            Some(Reply::Proven(id, proof)) => {
                _ = locked(&self.proofs).remove(&id).map(|asker| asker.send(proof).is_ok())
            }
            Some(Reply::Progress(gains)) => {
                let counters = self.control.counters().zip(gains);
                counters.for_each(|(counter, gain)| _ = counter.fetch_add(gain, Relaxed));
            }
            Some(reply) => {
                let inbox = locked(&self.inbox).clone();
                _ = inbox.map(|inbox| inbox.send(News::From(process, reply)).is_ok());
            }
        }
    }
}

impl Reception for Exchange {
    fn is_present(&self, process: usize) -> bool {
        self.line(process).is_some()
    }

    fn receive(&self, process: usize, stream: TcpStream) {
        let (this, slot) = (self.this.clone(), &mut locked(&self.lines)[process]);
        if slot.as_ref().is_none_or(|line| line.loss().is_some()) {
            let hear = move |reply| _ = this.upgrade().map(|this| this.hear(process, reply));
            *slot = Line::open(stream, hear).inspect_err(|error| tracing::warn!("{error}")).ok();
            self.changed.notify_all();
        }
    }
}

pub struct Leader {
    pub job: Arc<Job>,
    mode: Mode,
    pub door: Door,
    pub exchange: Arc<Exchange>,
    /// By process: the files that it is proving.
    proving: Mutex<Vec<usize>>,
    next_proof: AtomicU64,
    pub provers: Mutex<HashMap<FileKey, usize>>,
    /// The joins whose copies have outgrown memory.
    pub too_large: Mutex<BTreeSet<usize>>,
}

impl Leader {
    pub fn cluster(&self) -> &Cluster {
        &self.door.credentials.cluster
    }

    fn followers(&self) -> std::ops::Range<usize> {
        1..self.cluster().peers().len()
    }

    fn note_absent(&self, absent: &[usize]) -> Result<()> {
        let addresses = absent.iter().map(|&process| self.cluster().peers()[process].clone());
        match self.mode {
            Mode::Watch => self.job.state()?.note_absent(&Vec::from_iter(addresses)),
            Mode::Run => Ok(()),
        }
    }

    fn prove_at(&self, process: usize, proving: Proving) -> Option<Survey> {
        let (line, Resume { known, follow, appended, until }) =
            (self.exchange.line(process)?, proving.resume);
        let file = Sighted::new(&self.job, proving.key, proving.location, *proving.stamp);
        let (id, (asker, answer)) = (self.next_proof.fetch_add(1, Relaxed), mpsc::channel());
        locked(&self.exchange.proofs).insert(id, asker);
        line.send(&Order::Prove(
            id,
            Box::new(Examination { file, known: known.cloned(), follow, appended, until }),
        ));
        loop {
            match answer.recv_timeout(TICK) {
                Err(RecvTimeoutError::Timeout) if line.loss().is_none() => {}
                answer => {
                    locked(&self.exchange.proofs).remove(&id);
                    return answer.ok()??.into_survey(proving.file).ok();
                }
            }
        }
    }
}

impl Followers for Leader {
    fn gather(&self) -> Result<()> {
        // A short wait is not worth a word.
        let (mut noted, mut next_word) = (Vec::new(), Instant::now() + 10 * TICK);
        loop {
            self.exchange.control.check()?;
            let absent =
                Vec::from_iter(self.followers().filter(|&at| !self.exchange.is_present(at)));
            if absent != noted && !noted.is_empty()
                || !absent.is_empty() && Instant::now() > next_word
            {
                self.note_absent(&absent)?;
                match Vec::from_iter(absent.iter().map(|&at| self.cluster().name(at))).join(", ") {
                    names if names.is_empty() => tracing::info!("every process is here"),
                    names => tracing::info!("waiting for {names}"),
                }
                (noted, next_word) = (absent.clone(), Instant::now() + REMINDER);
            }
            if absent.is_empty() {
                return Ok(());
            }
            self.exchange.pause();
        }
    }

    fn prove(&self, proving: Proving) -> Result<Survey, Fault> {
        let process = {
            let mut loads = locked(&self.proving);
            let idlest = (0..loads.len()).min_by_key(|&at| loads[at]).unwrap_or(0);
            loads[idlest] += 1;
            idlest
        };
        let here = || lanes::survey(proving.file, proving.resume, self.job.settings.workers.get());
        let survey = self.prove_at(process, proving).map_or_else(here, Ok);
        locked(&self.proving)[process] -= 1;
        let mut provers = locked(&self.provers);
        if provers.len() == MOST_PROVERS {
            provers.clear();
        }
        provers.insert(proving.key.clone(), process);
        survey
    }

    fn start(
        self: Arc<Self>,
        plan: &Plan,
        saved: Vec<Option<Saved>>,
        input_bytes: &[u64],
    ) -> Result<Box<dyn Host>> {
        let is_placed =
            |op: &Op| matches!(op, Op::Aggregate { spec, .. } if spec.placement.is_some());
        if plan.mode == Mode::Watch && plan.ops.iter().any(is_placed) {
            return Err(Error::Usage(
                "`watch` on a cluster cannot use a `partitioner`; remove it".into(),
            ));
        }
        self.gather()?;
        let broadcasts = (0..plan.ops.len()).map(|node| {
            plan.prefers_broadcast(node, input_bytes, self.cluster().peers().len())
                && !saved[node].as_ref().is_some_and(|saved| saved.is_cold)
                && !locked(&self.too_large).contains(&node)
        });
        let (broadcasts, columns) = (broadcasts.collect(), plan.columns.clone());
        let start = Start { generation: random(), columns, broadcasts, saved };
        let lines =
            self.followers().filter_map(|at| Some((at, locked(&self.exchange.lines)[at].clone()?)));
        Ok(Box::new(Generation::start(self.clone(), lines.collect(), start, plan.mode)?))
    }

    fn dismiss(&self, ending: Ending) {
        let (order, start) = (Order::End(ending), Instant::now());
        self.followers().filter_map(|at| self.exchange.line(at)).for_each(|line| line.send(&order));
        // To hang up first might lose the order.
        while self.followers().any(|at| self.exchange.is_present(at)) && start.elapsed() < FAREWELL
        {
            self.exchange.pause();
        }
    }
}

impl Drop for Leader {
    fn drop(&mut self) {
        locked(&self.exchange.lines).iter().flatten().for_each(|line| line.cut("was left".into()));
    }
}
