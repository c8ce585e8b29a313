//! The executor decides where a job's stages run: on actors in this process, or on a cluster that
//! this process leads or follows.
//!
//! Both kinds of host have the same interface, so `run` and `watch` need no second path for a
//! cluster.

use std::sync::Arc;
use std::time::Duration;

use super::Summary;
use crate::actors::Coordinator;
use crate::error::{Error, Result};
use crate::format::{Fault, Survey};
use crate::job::Job;
use crate::plan::{Mode, Plan};
use crate::stage::{Control, FileToProve, Followers, Host, SavedState, parallel_survey};
use crate::storage::location::Location;
use crate::storage::outages::Outages;

/// A job that is meant to end waits only this long for an end that is down, and then fails.
const RUN_PATIENCE: Duration = Duration::from_secs(3);
const ONCE_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Executor {
    pub job: Arc<Job>,
    pub control: Arc<Control>,
    pub outages: Arc<Outages>,
    followers: Option<Arc<dyn Followers>>,
}

impl Executor {
    pub fn alone(job: &Arc<Job>, control: &Arc<Control>) -> Self {
        Self::new(job, control, None, Some(RUN_PATIENCE))
    }

    /// The caller must have the state's lock, since outages are recorded there.
    pub fn watching(job: &Arc<Job>, control: &Arc<Control>, stays: bool) -> Result<Self> {
        let state = job.state()?.location().clone();
        Ok(Self::new(job, control, Some(state), (!stays).then_some(ONCE_PATIENCE)))
    }

    fn new(
        job: &Arc<Job>,
        control: &Arc<Control>,
        state: Option<Location>,
        patience: Option<Duration>,
    ) -> Self {
        let stop = control.clone();
        let outages = Arc::new(Outages::new(state, patience, move || stop.check().is_err()));
        Self { job: job.clone(), control: control.clone(), outages, followers: None }
    }

    /// Runs a job as its leader, or as its only process. `conduct` is called again whenever the
    /// job is disrupted. With `stays`, a stop does not end the other processes.
    pub fn lead(
        (job, control): (&Arc<Job>, &Arc<Control>),
        (mode, stays): (Mode, bool),
        mut conduct: impl FnMut(&Self) -> Result<Summary>,
    ) -> Result<Summary> {
        let mut executor = match mode {
            Mode::Run => Self::alone(job, control),
            Mode::Watch => Self::watching(job, control, stays)?,
        };
        executor.followers = cluster::lead(job, mode, control)?;
        let outcome = loop {
            let gathered = executor.followers.as_ref().map_or(Ok(()), |it| it.wait_for_all());
            match gathered.and_then(|()| conduct(&executor)) {
                Err(disrupted @ Error::Disrupted(_)) => tracing::warn!("{disrupted}"),
                outcome => break outcome,
            }
        };
        let Some(followers) = &executor.followers else { return outcome };
        match &outcome {
            Ok(_) | Err(Error::Interrupted) if stays && control.check().is_err() => {}
            Ok(Summary { status, rejected, .. }) => followers
                .shut_down(serde_json::to_string(&(status, rejected)).map_err(|e| e.to_string())),
            Err(error) => followers.shut_down(Err(error.to_string())),
        }
        outcome
    }

    /// Works for the leader of a cluster until it ends the job.
    pub fn follow(job: &Arc<Job>, mode: Mode, control: &Arc<Control>) -> Result<Summary> {
        let summary = cluster::follow(job, mode, control)?;
        let (status, rejected) =
            serde_json::from_str(&summary).expect("the leader has this version");
        Ok(Summary { status, rejected, causes: Vec::new(), mismatches: Vec::new() })
    }

    pub fn is_cluster(&self) -> bool {
        self.followers.is_some()
    }

    pub fn prove(&self, proving: FileToProve) -> Result<Survey, Fault> {
        match &self.followers {
            Some(followers) => followers.prove(proving),
            None => parallel_survey::survey(
                proving.file,
                proving.resume,
                self.job.settings.workers.get(),
            ),
        }
    }

    /// Returns when every reducer has loaded and verified its logs. Both lists are by node.
    pub fn start(
        &self,
        plan: &Arc<Plan>,
        saved: Vec<Option<SavedState>>,
        input_bytes: &[u64],
    ) -> Result<Box<dyn Host>> {
        if let Some(followers) = self.followers.clone() {
            return followers.start(plan, saved, input_bytes);
        }
        let restores = SavedState::locate(saved, &self.job);
        let budget = self.job.budget(plan.mode);
        Ok(Box::new(Coordinator::start(plan, &budget, &self.control, &restores)?))
    }
}

#[cfg(feature = "cluster")]
use crate::cluster;

/// No [`Cluster`](crate::Cluster) can be made without the feature.
#[cfg(not(feature = "cluster"))]
mod cluster {
    use super::*;

    pub fn lead(_: &Job, _: Mode, _: &Control) -> Result<Option<Arc<dyn Followers>>> {
        Ok(None)
    }

    pub fn follow(_: &Job, _: Mode, _: &Control) -> Result<String> {
        unreachable!("a process that is alone leads")
    }
}
