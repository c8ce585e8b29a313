//! Runs process 0, which keeps a connection to each follower for as long as the job lasts. It
//! spreads proofs over the processes, and starts each generation of the stages.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::commands::{Command, FileVersion, ProofRequest, Start};
use super::generation::Generation;
use super::handshake::Credentials;
use super::listener::{Listener, Membership};
use super::registry::FollowerRegistry;
use super::{REMINDER, TICK};
use crate::error::{Error, Result};
use crate::format::{Fault, Resume, Survey};
use crate::job::Job;
use crate::plan::{Mode, Op, Plan};
use crate::stage::{
    Control, FileToProve, Followers, Host, JobOutcome, SavedState, parallel_survey,
};
use crate::storage::{locked, random};

/// The followers get this long to hang up at the end.
const SHUTDOWN_WAIT: Duration = Duration::from_secs(2);
/// The map of provers is cleared at this size. It is only a hint, and the entries of files that are
/// never read would pile up.
const MOST_PROVERS: usize = 1 << 16;

/// Returns `None` for a job of one process.
pub fn lead(
    job: &Arc<Job>,
    mode: Mode,
    control: &Arc<Control>,
) -> Result<Option<Arc<dyn Followers>>> {
    let Some(cluster) = job.settings.cluster.as_ref().filter(|it| it.peers().len() > 1) else {
        return Ok(None);
    };
    let registry = FollowerRegistry::new(job, control, cluster.peers().len());
    let listener = Listener::open(Credentials::new(job, cluster, mode), Some(registry.clone()))?;
    Ok(Some(Arc::new(Leader {
        mode,
        listener,
        registry,
        proving: Mutex::new(vec![0; cluster.peers().len()]),
        next_proof: AtomicU64::new(0),
    })))
}

struct Leader {
    mode: Mode,
    listener: Listener,
    registry: Arc<FollowerRegistry>,
    /// Counts the files that each process is proving.
    proving: Mutex<Vec<usize>>,
    next_proof: AtomicU64,
}

impl Leader {
    fn followers(&self) -> std::ops::Range<usize> {
        1..self.registry.cluster().peers().len()
    }

    fn note_absent(&self, absent: &[usize]) -> Result<()> {
        let addresses =
            absent.iter().map(|&process| self.registry.cluster().peers()[process].clone());
        match self.mode {
            Mode::Watch => self.registry.job.state()?.note_absent(&Vec::from_iter(addresses)),
            Mode::Run => Ok(()),
        }
    }

    fn prove_at(&self, process: usize, proving: FileToProve) -> Option<Survey> {
        let (connection, Resume { known, follow, appended, until }) =
            (self.registry.connection(process)?, proving.resume);
        let file =
            FileVersion::new(&self.registry.job, proving.key, proving.location, *proving.stamp);
        let (id, (asker, answer)) = (self.next_proof.fetch_add(1, Relaxed), mpsc::channel());
        locked(&self.registry.proofs).insert(id, asker);
        connection.send(&Command::Prove(
            id,
            Box::new(ProofRequest { file, known: known.cloned(), follow, appended, until }),
        ));
        loop {
            match answer.recv_timeout(TICK) {
                Err(RecvTimeoutError::Timeout) if connection.loss().is_none() => {}
                answer => {
                    locked(&self.registry.proofs).remove(&id);
                    return answer.ok()??.into_survey(proving.file).ok();
                }
            }
        }
    }
}

impl Followers for Leader {
    fn wait_for_all(&self) -> Result<()> {
        // A short wait is not worth a log line.
        let (mut noted, mut next_reminder) = (Vec::new(), Instant::now() + 10 * TICK);
        loop {
            self.registry.control.check()?;
            let absent =
                Vec::from_iter(self.followers().filter(|&at| !self.registry.is_present(at)));
            if absent != noted && !noted.is_empty()
                || !absent.is_empty() && Instant::now() > next_reminder
            {
                self.note_absent(&absent)?;
                match Vec::from_iter(absent.iter().map(|&at| self.registry.cluster().name(at)))
                    .join(", ")
                {
                    names if names.is_empty() => tracing::info!("every process is here"),
                    names => tracing::info!("waiting for {names}"),
                }
                (noted, next_reminder) = (absent.clone(), Instant::now() + REMINDER);
            }
            if absent.is_empty() {
                return Ok(());
            }
            self.registry.pause();
        }
    }

    fn prove(&self, proving: FileToProve) -> Result<Survey, Fault> {
        let process = {
            let mut loads = locked(&self.proving);
            let idlest = (0..loads.len()).min_by_key(|&at| loads[at]).unwrap_or(0);
            loads[idlest] += 1;
            idlest
        };
        let here = || {
            parallel_survey::survey(
                proving.file,
                proving.resume,
                self.registry.job.settings.workers.get(),
            )
        };
        let survey = self.prove_at(process, proving).map_or_else(here, Ok);
        locked(&self.proving)[process] -= 1;
        let mut provers = locked(&self.registry.provers);
        if provers.len() == MOST_PROVERS {
            provers.clear();
        }
        provers.insert(proving.key.clone(), process);
        survey
    }

    fn start(
        self: Arc<Self>,
        plan: &Plan,
        saved: Vec<Option<SavedState>>,
        input_bytes: &[u64],
    ) -> Result<Box<dyn Host>> {
        let is_placed =
            |op: &Op| matches!(op, Op::Aggregate { spec, .. } if spec.placement.is_some());
        if plan.mode == Mode::Watch && plan.ops.iter().any(is_placed) {
            return Err(Error::Usage(
                "`watch` on a cluster cannot use a `partitioner`; remove it".into(),
            ));
        }
        self.wait_for_all()?;
        let broadcasts = (0..plan.ops.len()).map(|node| {
            plan.prefers_broadcast(node, input_bytes, self.registry.cluster().peers().len())
                && !saved[node].as_ref().is_some_and(|saved| saved.is_spilled)
                && !locked(&self.registry.too_large).contains(&node)
        });
        let (broadcasts, columns) = (broadcasts.collect(), plan.columns.clone());
        let start = Start { generation: random(), columns, broadcasts, saved };
        let connections = self
            .followers()
            .filter_map(|at| Some((at, locked(&self.registry.connections)[at].clone()?)));
        Ok(Box::new(Generation::start(
            &self.registry,
            &self.listener,
            connections.collect(),
            start,
            plan.mode,
        )?))
    }

    fn shut_down(&self, ending: JobOutcome) {
        let (command, start) = (Command::End(ending), Instant::now());
        self.followers()
            .filter_map(|at| self.registry.connection(at))
            .for_each(|connection| connection.send(&command));
        // If the leader hung up first, the command might be lost.
        while self.followers().any(|at| self.registry.is_present(at))
            && start.elapsed() < SHUTDOWN_WAIT
        {
            self.registry.pause();
        }
    }
}

impl Drop for Leader {
    fn drop(&mut self) {
        locked(&self.registry.connections)
            .iter()
            .flatten()
            .for_each(|connection| connection.close("was left".into()));
    }
}
