//! From finished files to deliveries: proves them, settles the columns, and gives rows positions.

mod columns;
mod deliver;
mod examine;
mod holds;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use examine::{Budget, Examined, Setback};
pub use examine::{Candidate, Unfinished};
pub use holds::{Cause, Holds};

use super::site::Site;
use crate::error::{Error, Result};
use crate::format::Fault;
use crate::job::Feed;
use crate::plan::{Columns, Mode, Plan};
use crate::protocol::FileKey;
use crate::protocol::arrival::OnChange;
use crate::protocol::ledger::{Ledger, twin_names};
use crate::protocol::manifest::Manifest;
use crate::stage::Delivery;

type Proven = Vec<(Candidate, Examined)>;

/// Makes a plan for these columns, or says why there is none.
pub type Planner<'a> = &'a dyn Fn(&Columns) -> Result<Arc<Plan>>;

pub struct Intake {
    site: Site,
    mode: Mode,
    pub ledger: Ledger,
    pub columns: Columns,
    pub next_position: u64,
    pub holds: Holds,
}

/// A source's node, and the positions of rows that it takes back.
pub type Withdrawal = (usize, std::ops::Range<u64>);

#[derive(Default)]
pub struct Admission {
    pub deliveries: Vec<Delivery>,
    /// Rows that are taken back with nothing to read in their place.
    pub withdrawn: Vec<Withdrawal>,
    pub unfinished: Vec<(FileKey, Unfinished)>,
    /// Every file that is now known by its content.
    pub linked: Vec<FileKey>,
}

impl Intake {
    pub fn new(site: &Site, mode: Mode, ledger: Ledger, manifest: &Manifest) -> Self {
        let mut held = manifest.held.clone();
        held.retain(|key, _| site.job.feeds.contains_key(&key.source));
        Self {
            site: site.clone(),
            mode,
            ledger,
            columns: manifest.columns.clone(),
            next_position: manifest.next_position,
            holds: Holds::new(held, mode == Mode::Watch),
        }
    }

    /// Takes files in the order given. `plan` is made, or made again, if they bring a source's first
    /// columns. If `is_strict`, columns that do not fit the topology are its mistake, not the files'.
    pub fn admit(
        &mut self,
        files: Vec<Candidate>,
        plan: &mut Option<Arc<Plan>>,
        planner: Planner,
        is_strict: bool,
    ) -> Result<Admission> {
        let (mut admission, budget) = (Admission::default(), Budget::default());
        // The first round has a file of every source, since the plan needs their columns.
        let (mut round, later): (Vec<_>, _) =
            files.into_iter().partition(self.is_first_of_its_content());
        let mut later = later.into_iter().peekable();
        loop {
            let mut proven = self.prove(round, plan.as_deref(), &budget, &mut admission)?;
            let current = self.settle_columns(&mut proven, plan, planner, is_strict)?;
            self.take(proven, &current, &mut admission)?;
            // The others end at a clash, so that no file is looked at once for each before it.
            let mut is_first = self.is_first_of_its_content();
            round = std::iter::from_fn(|| later.next_if(&mut is_first)).collect();
            if round.is_empty() {
                return Ok(admission);
            }
        }
    }

    fn feed(&self, file: &Candidate) -> &Feed {
        &self.site.job.feeds[&file.key.source]
    }

    fn prove(
        &mut self,
        files: Vec<Candidate>,
        plan: Option<&Plan>,
        budget: &Budget,
        admission: &mut Admission,
    ) -> Result<Proven> {
        let outcomes = self.in_parallel(files, |file| {
            let node = self.feed(&file).node;
            let on_change = plan.map_or(OnChange::Hold, |plan| plan.source(node).on_change);
            let outcome = self.examine(&file, on_change, budget);
            (file, outcome)
        })?;
        let mut proven = Vec::new();
        for (file, outcome) in outcomes {
            match outcome {
                Ok(examined) => {
                    proven.push((Candidate { stamp: examined.stamp, ..file }, examined))
                }
                Err(setback) => self.set_back(&file, setback, admission)?,
            }
        }
        Ok(proven)
    }

    /// Files that may share content, as links or a file and its archive do, must be judged one after
    /// the other. This remembers the files that it has let through.
    fn is_first_of_its_content(&self) -> impl FnMut(&Candidate) -> bool {
        let (mut identities, mut names, mut receipts) =
            (HashSet::new(), HashSet::new(), HashSet::new());
        move |file| {
            let has_twin = twin_names(&file.key.name)
                .into_iter()
                .any(|name| names.contains(&FileKey { name, ..file.key.clone() }));
            let baselines = self.baselines(file, &file.stamp);
            let is_first = !has_twin
                && baselines.iter().all(|baseline| !receipts.contains(&baseline.receipt))
                && identities.insert((file.key.source.clone(), file.stamp.identity));
            if is_first {
                names.insert(file.key.clone());
                receipts.extend(baselines.iter().map(|baseline| baseline.receipt));
            }
            is_first
        }
    }

    fn in_parallel<T: Send, U: Send>(
        &self,
        items: Vec<T>,
        work: impl Fn(T) -> U + Sync,
    ) -> Result<Vec<U>> {
        let settings = &self.site.job.settings;
        let helpers =
            (settings.workers.get() * settings.processes()).min(items.len()).saturating_sub(1);
        let queue = Mutex::new(items.into_iter().enumerate());
        let next = || {
            queue
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .next()
                .filter(|_| self.site.control.check().is_ok())
        };
        let drain = || {
            std::iter::from_fn(next).map(|(index, item)| (index, work(item))).collect::<Vec<_>>()
        };
        let mut results = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..helpers).map(|_| scope.spawn(drain)).collect();
            let mut results = drain();
            for thread in threads {
                results
                    .extend(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            results
        });
        self.site.control.check()?;
        results.sort_by_key(|(index, _)| *index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    /// Nothing would ever look at an archived file again, so it cannot be left held.
    fn hold(&mut self, file: &Candidate, reason: String, cause: Cause) -> Result<()> {
        if file.archived.is_some() {
            return Err(Error::BadFile { file: file.path.display().to_string(), reason });
        }
        self.holds.hold(&file.key, file.stamp, reason, cause);
        Ok(())
    }

    fn set_back(
        &mut self,
        file: &Candidate,
        setback: Setback,
        admission: &mut Admission,
    ) -> Result<()> {
        match setback {
            Setback::Unfinished(_) if file.archived.is_some() => {
                self.hold(file, "it is being changed in the archive".into(), Cause::Content)
            }
            Setback::Unfinished(why) => {
                admission.unfinished.push((file.key.clone(), why));
                Ok(())
            }
            Setback::Fault(fault @ Fault::Io(_)) => {
                self.hold(file, fault.to_string(), Cause::Unreadable)
            }
            Setback::Fault(fault) => self.hold(file, fault.to_string(), Cause::Content),
        }
    }
}
