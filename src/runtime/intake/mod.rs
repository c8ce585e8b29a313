//! From finished files to deliveries: proves them, settles the columns, and gives rows positions.

mod columns;
mod examine;

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use examine::{Budget, Examined, Setback};
pub use examine::{Candidate, Unfinished};

use crate::error::Result;
use crate::format::{self, Extent, Fault, Input, Reader, Wanted};
use crate::job::Job;
use crate::plan::{Columns, Mode, Plan};
use crate::protocol::arrival::OnChange;
use crate::protocol::decision::{Decision, Resolution};
use crate::protocol::ledger::{Fate, Ledger, Link, Receipt, ReceiptId, Stretch, Tally, twin_names};
use crate::protocol::manifest::{Held, Manifest};
use crate::protocol::{FileKey, Stamp};
use crate::stage::{Control, Delivery};
use crate::storage::input::InputFile;
use crate::storage::state::Request;

/// Makes a plan for these columns, or says why there is none.
pub type Planner<'a> = &'a dyn Fn(&Columns) -> Result<Arc<Plan>>;

pub struct Intake {
    job: Arc<Job>,
    mode: Mode,
    control: Arc<Control>,
    pub ledger: Ledger,
    pub columns: Columns,
    pub next_position: u64,
    pub held: BTreeMap<FileKey, Held>,
    /// Held files that deserve another look although they have not changed.
    pub retry: HashSet<FileKey>,
    /// Those among the held whose cause may pass by itself.
    pub unreadable: HashSet<FileKey>,
    pub requests: Vec<Request>,
}

#[derive(Default)]
pub struct Admission {
    pub deliveries: Vec<Delivery>,
    /// The positions of rows that are taken back with nothing to read in their place.
    pub withdrawn: Vec<std::ops::Range<u64>>,
    pub unfinished: Vec<(FileKey, Unfinished)>,
    /// Every file that is now known by its content.
    pub linked: Vec<FileKey>,
}

/// A file with rows to read.
struct Bound {
    reader: Reader,
    stamp: Stamp,
    input: Option<Arc<InputFile>>,
    extent: Extent,
    stretch: (u64, std::ops::Range<u64>),
    tally: Tally,
    continues: Option<ReceiptId>,
    replaces: Option<ReceiptId>,
}

impl Intake {
    pub fn new(
        job: &Arc<Job>,
        mode: Mode,
        ledger: Ledger,
        manifest: &Manifest,
        control: &Arc<Control>,
    ) -> Self {
        let mut held = manifest.held.clone();
        held.retain(|key, _| job.feeds.contains_key(&key.source));
        Self {
            job: job.clone(),
            mode,
            control: control.clone(),
            ledger,
            columns: manifest.columns.clone(),
            next_position: manifest.next_position,
            // The topology may have been edited since.
            retry: held.keys().cloned().collect(),
            held,
            unreadable: HashSet::new(),
            requests: Vec::new(),
        }
    }

    /// Takes files in the order given. `plan` is made, or made again, if they bring a source's first
    /// columns. If `is_strict`, columns that do not fit the topology are its mistake, not the files'.
    pub fn admit(
        &mut self,
        mut files: Vec<Candidate>,
        plan: &mut Option<Arc<Plan>>,
        planner: Planner,
        is_strict: bool,
    ) -> Result<Admission> {
        let (mut admission, budget) = (Admission::default(), Budget::default());
        loop {
            let (round, later) = self.first_of_each_content(files);
            let on_change = |file: &Candidate| {
                plan.as_ref().map_or(OnChange::Hold, |plan| self.on_change(plan, file))
            };
            let examined = self.in_parallel(round, |file| {
                let outcome = self.examine(&file, on_change(&file), &budget);
                (file, outcome)
            })?;
            let mut proven = Vec::new();
            for (file, outcome) in examined {
                match outcome {
                    Ok(examined) => proven.push((file, examined)),
                    Err(setback) => self.set_back(&file, setback, &mut admission),
                }
            }
            let current = self.settle_columns(&mut proven, plan, planner, is_strict)?;
            self.take(proven, &current, &mut admission)?;
            if later.is_empty() {
                return Ok(admission);
            }
            files = later;
        }
    }

    fn on_change(&self, plan: &Plan, file: &Candidate) -> OnChange {
        plan.source(self.job.feeds[&file.key.source].node).on_change
    }

    fn resolution(&self, key: &FileKey, stamp: &Stamp) -> Option<Resolution> {
        let applies =
            |request: &&Request| request.key == *key && request.stamp.is_same_version(stamp);
        self.requests.iter().find(applies).map(|request| request.resolution)
    }

    /// Files that may share content, as links or a file and its archive do, must be judged one after
    /// the other.
    fn first_of_each_content(&self, files: Vec<Candidate>) -> (Vec<Candidate>, Vec<Candidate>) {
        let (mut identities, mut names, mut receipts) =
            (HashSet::new(), HashSet::new(), HashSet::new());
        files.into_iter().partition(|file| {
            let has_twin = twin_names(&file.key.name)
                .into_iter()
                .any(|name| names.contains(&FileKey { name, ..file.key.clone() }));
            let baselines = self.ledger.baselines(&file.key, &file.stamp);
            let is_first = !has_twin
                && baselines.iter().all(|baseline| !receipts.contains(&baseline.receipt))
                && identities.insert((file.key.source.clone(), file.stamp.identity));
            if is_first {
                names.insert(file.key.clone());
                receipts.extend(baselines.iter().map(|baseline| baseline.receipt));
            }
            is_first
        })
    }

    fn in_parallel<T: Send, U: Send>(
        &self,
        items: Vec<T>,
        work: impl Fn(T) -> U + Sync,
    ) -> Result<Vec<U>> {
        let helpers = self.job.settings.workers.get().min(items.len()).saturating_sub(1);
        let queue = Mutex::new(items.into_iter().enumerate());
        let next = || {
            queue
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .next()
                .filter(|_| self.control.check().is_ok())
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
        self.control.check()?;
        results.sort_by_key(|(index, _)| *index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    pub fn hold(&mut self, key: &FileKey, stamp: Stamp, reason: String, has_changed: bool) {
        if self.mode == Mode::Watch
            && (self.retry.contains(key) && !self.unreadable.contains(key)
                || self.held.get(key).is_none_or(|held| held.reason != reason))
        {
            tracing::warn!(source = key.source, "holding {}: {reason}", key.name.display());
        }
        self.retry.remove(key);
        self.held.insert(key.clone(), Held { stamp, reason, has_changed });
    }

    pub fn release(&mut self, key: &FileKey) {
        self.held.remove(key);
        self.retry.remove(key);
        self.unreadable.remove(key);
    }

    fn set_back(&mut self, file: &Candidate, setback: Setback, admission: &mut Admission) {
        match setback {
            Setback::Unfinished(why) => admission.unfinished.push((file.key.clone(), why)),
            Setback::Fault(fault) => {
                self.hold(&file.key, file.stamp, fault.to_string(), false);
                if matches!(fault, Fault::Io(_)) {
                    self.unreadable.insert(file.key.clone());
                } else {
                    self.unreadable.remove(&file.key);
                }
            }
        }
    }

    fn take(
        &mut self,
        proven: Vec<(Candidate, Examined)>,
        plan: &Plan,
        admission: &mut Admission,
    ) -> Result<()> {
        let mut readable = Vec::new();
        for (file, examined) in proven {
            let misfit = || {
                plan.source(self.job.feeds[&file.key.source].node).misfit(examined.survey.header())
            };
            match &examined.decision {
                Decision::Hold(reason) => {
                    self.hold(&file.key, examined.stamp, reason.clone(), true)
                }
                Decision::Accept => self.accept(&file, &examined, plan, admission),
                _ if let Some(reason) = misfit() => {
                    self.hold(&file.key, examined.stamp, reason, false)
                }
                _ => {
                    let (first, lines) = (self.next_position, examined.survey.lines());
                    // Even an empty file takes a position, which names its receipt.
                    self.next_position += (lines.end - lines.start).max(1);
                    readable.push((file, examined, first));
                }
            }
        }
        let bound = self.in_parallel(readable, |(file, examined, first)| {
            let bound = self.bind(&file, examined, first, plan);
            (file, bound)
        })?;
        for (file, outcome) in bound {
            match outcome {
                Ok(bound) => self.deliver(file, bound, admission),
                Err(setback) => self.set_back(&file, setback, admission),
            }
        }
        Ok(())
    }

    /// Notes a file that has nothing to read.
    fn accept(
        &mut self,
        file: &Candidate,
        examined: &Examined,
        plan: &Plan,
        admission: &mut Admission,
    ) {
        let receipt = examined.baseline.expect("only known content is accepted").receipt;
        if self.ledger.receipt(receipt).extent != *examined.survey.extent() {
            self.ledger.receipt_mut(receipt).extent = examined.survey.extent().clone();
        }
        // A file that has been read was moved over this one.
        let displaced =
            self.ledger.link(&file.key).map(|link| link.receipt).filter(|&old| old != receipt);
        if let Some(old) = displaced.filter(|_| self.on_change(plan, file) == OnChange::Replace)
            && !self.has_moved_on(&self.job.feeds[&file.key.source], &file.key, &examined.stamp)
        {
            admission.withdrawn.extend(self.ledger.withdraw(old));
        }
        self.link(&file.key, Link { receipt, stamp: examined.stamp }, admission);
    }

    fn link(&mut self, key: &FileKey, link: Link, admission: &mut Admission) {
        self.ledger.set_link(key, Some(link));
        self.release(key);
        admission.linked.push(key.clone());
    }

    fn bind(
        &self,
        file: &Candidate,
        examined: Examined,
        first_position: u64,
        plan: &Plan,
    ) -> Result<Bound, Setback> {
        let Examined { stamp, input, survey, baseline, decision } = examined;
        let (feed, name) = (&self.job.feeds[&file.key.source], file.key.name.to_string_lossy());
        let mut wanted = plan.source(feed.node).wanted.clone();
        for wanted in wanted.iter_mut().filter(|wanted| matches!(wanted, Wanted::File(_))) {
            *wanted = Wanted::File(name.to_string());
        }
        let open: Arc<dyn Input> = match &input {
            Some(input) => input.clone(),
            None => Arc::new(crate::storage::input::Reopening::new(&file.path)),
        };
        let (extent, lines) = (survey.extent().clone(), survey.lines());
        let tally = Tally {
            header: survey.header_lines(),
            skipped: survey.title_lines(),
            ..Tally::default()
        };
        let described =
            format::File { input: &open, name: &name, size: stamp.size, options: &feed.options };
        let reader = survey.bind(&described, &wanted, first_position)?;
        let receipt_if =
            |wanted| baseline.filter(|_| decision == wanted).map(|baseline| baseline.receipt);
        let (continues, replaces) = (receipt_if(Decision::ReadRest), receipt_if(Decision::Replace));
        Ok(Bound {
            reader,
            stamp,
            input,
            extent,
            stretch: (first_position, lines),
            tally,
            continues,
            replaces,
        })
    }

    fn deliver(&mut self, file: Candidate, bound: Bound, admission: &mut Admission) {
        let Bound {
            reader,
            stamp,
            input,
            extent,
            stretch: (position, lines),
            tally,
            continues,
            replaces,
        } = bound;
        let receipt = continues.unwrap_or(position);
        match continues {
            Some(id) => self.ledger.receipt_mut(id).extent = extent.clone(),
            None => {
                let fate =
                    file.archived.clone().map_or(Fate::Kept, |name| Fate::Archived(name.into()));
                let (key, extent) = (file.key.clone(), extent.clone());
                self.ledger.add_receipt(
                    receipt,
                    Receipt { key, extent, tally: Tally::default(), commit: 0, fate },
                );
            }
        }
        if !lines.is_empty() {
            self.ledger.add_stretch(position, Stretch { receipt, lines });
        }
        if file.archived.is_none() {
            self.link(&file.key, Link { receipt, stamp }, admission);
        }
        let feed = &self.job.feeds[&file.key.source];
        admission.deliveries.push(Delivery {
            node: feed.node,
            key: file.key,
            path: file.path,
            receipt,
            is_new_file: continues.is_none(),
            replaces: replaces.map(|old| self.ledger.withdraw(old)).unwrap_or_default(),
            reader: Arc::new(reader),
            stamp,
            extent,
            options: feed.options.clone(),
            follow: self.mode == Mode::Watch && feed.source.readiness.follow,
            input: Mutex::new(input),
            pieces_done: 0.into(),
            tally: Mutex::new(tally),
        });
    }
}
