//! Turns finished files into input splits, for `run` and `watch` alike.
//!
//! Each file is proven (`examine`, `found`), which means that it is surveyed for faults before any
//! of its rows is read. Its source's columns are settled (`columns`), it is compared with all that
//! was read before (`identify`), and then it is held or approved (`judge`). An approved file gets
//! positions for its rows, and a receipt in the ledger (`enter`). A held file gives no rows.
//! A new version of a file (`versions`) or a withdrawal also takes rows back (`take_back`).

mod access;
mod amounts;
mod budget;
mod candidate;
mod columns;
mod deliveries;
mod enter;
mod examine;
mod found;
mod headers;
mod holds;
mod identify;
mod judge;
mod paths;
mod pending_deliveries;
mod replay;
mod rotation;
mod siblings;
mod take_back;
mod versions;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

#[cfg(test)]
pub use access::BEFORE_ACCESS;
use budget::AdmissionBudget;
pub use candidate::{Candidate, Examined, Listed, NotReadable, Unfinished};
pub use headers::Headers;
pub use holds::{Cause, Holds};
use pending_deliveries::PendingDeliveries;
pub use replay::ReplayStep;
pub use take_back::TakenBack;

use super::executor::Executor;
use crate::data::Micros;
use crate::error::Result;
use crate::format::Fault;
use crate::job::JobSource;
use crate::plan::{Columns, Mode, Plan};
use crate::protocol::history::Reading;
use crate::protocol::ledger::Ledger;
use crate::protocol::manifest::{Manifest, SourceState};
use crate::protocol::{FileKey, Identity};
use crate::stage::{InputSplit, Work};

/// Makes a plan for these columns, or says why there is none.
pub type Planner<'a> = &'a dyn Fn(&Columns) -> Result<Arc<Plan>>;

pub struct Intake {
    pub executor: Executor,
    mode: Mode,
    pub ledger: Ledger,
    pub columns: Columns,
    pub next_position: u64,
    pub holds: Holds,
    pub sources: BTreeMap<String, SourceState>,
    /// This is the manifest's record of the same name.
    pub folders: BTreeMap<FileKey, Identity>,
    /// A file's age is measured at this time, to tell whether it can still be taken back.
    pub now: Micros,
    pub deliveries: PendingDeliveries,
    budget: AdmissionBudget,
}

/// One step through a file, which the ledger knows of and an epoch has yet to commit.
pub struct Admitted {
    /// The file belongs to the source at this node.
    pub node: usize,
    /// The first line has this position.
    pub position: u64,
    pub reading: Reading,
    /// The file replaces the rows at these positions.
    pub withdrawn: Vec<Range<u64>>,
    pub taken_back: Box<[TakenBack]>,
    /// An ignored file has no rows to deliver.
    pub split: Option<InputSplit>,
}

impl Admitted {
    fn new(node: usize, position: u64, reading: Reading) -> Self {
        Self {
            node,
            position,
            reading,
            withdrawn: Vec::new(),
            taken_back: Box::new([]),
            split: None,
        }
    }

    /// Lists the versions that these steps take back, and the ranks that end, each with its source's
    /// node.
    pub fn taken_back(files: &[Self]) -> (Vec<TakenBack>, Vec<(usize, u64)>) {
        let all =
            || files.iter().flat_map(|file| file.taken_back.iter().map(|old| (file.node, *old)));
        (
            all().map(|it| it.1).collect(),
            all().filter_map(|(node, old)| Some((node, old.rank?))).collect(),
        )
    }

    /// Returns the splits that an epoch reads, and the positions that it takes back.
    pub fn into_work(files: Vec<Self>) -> (Vec<InputSplit>, Vec<Range<u64>>) {
        let withdrawn = files.iter().flat_map(|file| file.withdrawn.clone()).collect();
        (files.into_iter().filter_map(|file| file.split).collect(), withdrawn)
    }
}

#[derive(Default)]
pub struct Admission {
    pub admitted: Vec<Admitted>,
    pub unfinished: Vec<(FileKey, Unfinished)>,
    /// `after` may remove these files, which are now in the ledger. The flag is true if a
    /// notification said that the file is closed.
    pub linked: Vec<(FileKey, bool)>,
    /// These held files have to be examined again.
    pub reconsidered: Vec<FileKey>,
}

impl Intake {
    pub fn new(executor: &Executor, mode: Mode, ledger: Ledger, manifest: &Manifest) -> Self {
        let mut held = manifest.held.clone();
        held.retain(|key, _| executor.job.sources.contains_key(&key.source));
        Self {
            executor: executor.clone(),
            mode,
            ledger,
            columns: manifest.columns.clone(),
            next_position: manifest.next_position,
            holds: Holds::new(held, mode == Mode::Watch),
            sources: manifest.sources.clone(),
            folders: manifest.folders.clone(),
            now: manifest.now,
            deliveries: PendingDeliveries::default(),
            budget: AdmissionBudget::new(&executor.job, mode),
        }
    }

    /// Adds what an epoch has read to the receipts, and the rest of the intake's state to `next`.
    pub fn record(
        &mut self,
        (work, taken_back): (&Work, &[TakenBack]),
        commit: u64,
        next: &mut Manifest,
    ) -> Result<()> {
        next.next_position = self.next_position;
        next.columns.clone_from(&self.columns);
        next.held.clone_from(self.holds.files());
        next.sources.clone_from(&self.sources);
        next.folders.clone_from(&self.folders);
        for file in work.files() {
            self.ledger.update(file.receipt, |receipt| {
                let skipped = &mut receipt.line_counts.skipped;
                *skipped = skipped.saturating_sub(file.former_footer);
                receipt.line_counts += file.line_counts();
                receipt.commit = commit;
            })?;
            if self.ledger.entries().has_spilled() {
                self.spill_ledger()?;
            }
        }
        self.record_deliveries(work, next)?;
        self.record_versions((work, taken_back), commit, next)
    }

    /// Refuses more files at once than the budget has room to list.
    pub fn require_room(&self, files: usize) -> Result<()> {
        budget::require_room(&self.executor, files)
    }

    /// Moves the ledger's changes to disk if they have outgrown their share. No file may be waiting
    /// for a later epoch than the next, unless changes have been spilled already.
    pub fn spill_ledger(&self) -> Result<()> {
        Ok(self.ledger.entries().spill(&*self.budget.disk, self.budget.share)?)
    }

    fn source(&self, file: &Candidate) -> &JobSource {
        &self.executor.job.sources[&file.key.source]
    }

    pub fn in_parallel<T: Send, U: Send>(
        &self,
        items: Vec<T>,
        work: impl Fn(T) -> U + Sync,
    ) -> Result<Vec<U>> {
        let settings = &self.executor.job.settings;
        let threads = settings.workers.get() * settings.processes();
        super::parallel::map(items, threads, &self.executor.control, work)
    }

    fn hold(&mut self, file: &Candidate, reason: String, cause: Cause) {
        // `run` fails on the first of its held files, and has no use for the others.
        let first = self.holds.files().keys().next().filter(|_| self.mode == Mode::Run);
        if first.is_none_or(|first| file.key <= *first) {
            self.holds.hold(&file.key, file.stamp, reason, cause);
        }
    }

    fn defer_or_hold(
        &mut self,
        file: &Candidate,
        not_readable: NotReadable,
        unfinished: &mut Vec<(FileKey, Unfinished)>,
    ) -> Result<()> {
        match not_readable {
            NotReadable::Unfinished(_) if file.archived.is_some() || file.is_replayed => {
                self.hold(file, "it is being changed".into(), Cause::Content)
            }
            NotReadable::Unfinished(why) => unfinished.push((file.key.clone(), why)),
            NotReadable::Fault(fault @ Fault::Io(_)) => {
                self.hold(file, fault.to_string(), Cause::Unreadable)
            }
            NotReadable::Fault(fault) => self.hold(file, fault.to_string(), Cause::Content),
            NotReadable::Ledger(cause) => return Err(cause.into()),
        }
        Ok(())
    }
}
