//! File discovery keeps the set of pending files up to date, from notifications and from scans.
//!
//! Notifications (`hints`, `roots`) make it prompt, and periodic scans (`schedule`,
//! `background_scan`) make it complete. The horizon advances only as far as every source has been
//! scanned, so no deadline fires ahead of a file that was there in time.

mod background_scan;
pub mod deletions;
mod hints;
mod roots;
mod schedule;

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use background_scan::{BackgroundScans, scan_all};
use deletions::Deletions;
use hints::{Hints, PathChange};
use roots::Roots;
use schedule::Schedule;

use crate::data::Micros;
use crate::error::Result;
use crate::job::{Job, JobSource};
use crate::protocol::arrival::{Arrivals, OnDelete, Sighting};
use crate::protocol::{FileKey, Stamp};
use crate::runtime::clock::Clock;
use crate::runtime::intake::{Candidate, Cause, Intake, Unfinished};
use crate::storage::folder_watcher::Hint;
use crate::storage::sources::{self, Scan};

/// A watched folder is checked this often, in case it was replaced or has come back.
const ROOT_CHECK: Micros = 250_000;
/// A new folder is watched a moment after it is reported, and scanned again after that.
const NEW_FOLDER_RESCAN: Micros = 100_000;

pub struct Discovery {
    job: Arc<Job>,
    pub clock: Clock,
    hints: Hints,
    roots: Roots,
    background_scans: BackgroundScans,
    next_root_check: Micros,
    pub schedule: Schedule,
    pub arrivals: Arrivals,
    pub deletions: Deletions,
    /// Whether the last hint about a pending file left it open for writing, or closed.
    is_open: HashMap<FileKey, bool>,
    /// These files turned out to be known ones under new names.
    pub recognised: Vec<FileKey>,
}

impl Discovery {
    /// Without a `sender`, discovery asks for no hints, and scans again only when told to.
    pub fn new(
        job: &Arc<Job>,
        sender: Option<mpsc::Sender<Option<Hint>>>,
        inbox: mpsc::Receiver<Option<Hint>>,
    ) -> Self {
        let mut discovery = Self {
            job: job.clone(),
            clock: Clock::default(),
            hints: Hints::new(inbox),
            schedule: Schedule::new(job, sender.is_some()),
            background_scans: BackgroundScans::new(sender.clone()),
            roots: Roots::new(job, sender),
            next_root_check: 0,
            arrivals: Arrivals::default(),
            deletions: Deletions::default(),
            is_open: HashMap::new(),
            recognised: Vec::new(),
        };
        discovery.check_roots();
        discovery
    }

    /// Forgets the pending files and scans every source. All files of this scan count as found
    /// together.
    pub fn start(&mut self, intake: &mut Intake) -> Result<()> {
        (self.arrivals, self.deletions) = Default::default();
        self.schedule.scan_all_now();
        self.run_due_scans(intake, true)
    }

    /// Follows up the hints, and runs the scans that are due.
    pub fn look(&mut self, intake: &mut Intake) -> Result<()> {
        self.check_roots();
        self.follow_hints(intake)?;
        self.arrivals.next_scan();
        self.run_due_scans(intake, false)
    }

    pub fn look_at(&mut self, key: &FileKey, intake: &mut Intake) -> Result<()> {
        let job = self.job.clone();
        let Some(source) = job.sources.get(&key.source) else { return Ok(()) };
        self.scan(source, Some(Path::new(&key.name)), false, intake)
    }

    /// Sleeps until a hint comes, the time is `until`, or something that was not due at `since`
    /// becomes due.
    pub fn wait(&mut self, since: Micros, until: Option<Micros>) {
        let times = [until, self.schedule.next_scan(), self.arrivals.next_wake(since)];
        let due = times.into_iter().flatten().fold(self.next_root_check, Micros::min);
        let pause = due.saturating_sub(self.clock.now()).clamp(0, ROOT_CHECK);
        self.hints.wait(Duration::from_micros(pause as u64));
    }

    /// Deadlines may fire up to this time.
    pub fn horizon(&mut self) -> Micros {
        self.arrivals.horizon(self.schedule.scanned_until())
    }

    pub fn ready(&self, now: Micros) -> impl ExactSizeIterator<Item = Candidate> {
        let candidate = |(key, stamp): (&FileKey, Stamp)| Candidate {
            // Setting a file's time is reported as a write too, and no close follows that.
            has_writer: self
                .is_open
                .get(key)
                .copied()
                .filter(|is_open| !is_open || stamp.changed == stamp.modified),
            ..Candidate::new(&self.job.sources[&key.source], Path::new(&key.name), stamp)
        };
        self.arrivals.ready(now).map(candidate)
    }

    /// Forgets the files that were ready at `time`, except those that turned out to have a writer.
    pub fn taken(&mut self, time: Micros, unfinished: &[(FileKey, Unfinished)]) {
        let unread: HashMap<_, _> = unfinished.iter().map(|(key, why)| (key, *why)).collect();
        self.arrivals.take(time, self.clock.now(), |key| {
            let why = unread.get(key);
            if why.is_none() {
                self.is_open.remove(key);
            }
            why == Some(&Unfinished::HasWriter)
        });
    }

    /// Looks again at the files that were taken, and turned out not to be finished.
    pub fn take_back(
        &mut self,
        unfinished: &[(FileKey, Unfinished)],
        intake: &mut Intake,
    ) -> Result<()> {
        for (key, _) in unfinished {
            if !self.arrivals.contains(key) {
                self.look_at(key, intake)?;
            }
        }
        Ok(())
    }

    fn check_roots(&mut self) {
        if self.clock.now() < self.next_root_check {
            return;
        }
        self.next_root_check = self.clock.now() + ROOT_CHECK;
        self.roots.watch_requests(&self.job);
        for source in self.job.sources.values().filter(|source| self.roots.check(source)) {
            self.schedule.scan_now(source);
        }
    }

    /// A source that goes down keeps its last version, and the others go on. At the start, rows must not be
    /// joined before it has answered.
    fn run_due_scans(&mut self, intake: &mut Intake, is_start: bool) -> Result<()> {
        for source in self.job.clone().sources.values() {
            let is_urgent = self.schedule.is_urgent(source);
            let found = if is_urgent || self.schedule.is_due(source, self.clock.now()) {
                self.schedule.begin(source, self.clock.now());
                self.background_scans.abandon(source);
                let is_in_background =
                    !is_urgent && self.background_scans.start(&self.job, source, &intake.ledger);
                (!is_in_background).then(|| scan_all(source, &intake.ledger))
            } else {
                let found = self.background_scans.take(source, &intake.ledger);
                found.map(|it| {
                    it.map(|(scan, missing)| (self.confirm(source, scan, intake), missing))
                })
            };
            if let Some((mut scan, missing)) = found.transpose()? {
                if let Some(failure) = scan.failure.take_if(|_| !is_start) {
                    let pause = intake.executor.outages.note(Some(&source.name), failure)?;
                    self.schedule.retry_at(source, self.clock.now() + pause.as_micros() as Micros);
                    continue;
                }
                intake.executor.outages.end(Some(&source.name));
                deletions::note_folders(source, intake)?;
                intake.holds.retry_due(&source.name);
                self.note(source, None, scan, false, intake)?;
                // The files that went while `watch` was stopped have had their time to come back.
                let due = self.clock.now().saturating_add(if is_urgent {
                    0
                } else {
                    source.config.readiness.settle
                });
                for key in missing {
                    self.deletions.suspect(&self.job, key, due, intake)?;
                }
                self.schedule.end(source, self.clock.now());
            }
        }
        Ok(())
    }

    /// Hints may have overtaken a background scan, so the files that it found are checked again,
    /// and so are the pending and the held files. A held file that the scan found unchanged needs
    /// no second check.
    fn confirm(&self, source: &JobSource, mut scan: Scan, intake: &Intake) -> Scan {
        let needs_check = |(name, stamp): &mut (PathBuf, Stamp)| {
            let key = source.key(name);
            !intake.holds.still_holds(&key, stamp) || self.arrivals.contains(&key)
        };
        let mut names: HashSet<PathBuf> =
            scan.files.extract_if(.., needs_check).map(|(name, _)| name).collect();
        names.extend(scan.unreadable.drain(..).map(|(name, _)| name));
        let first = FileKey::default();
        let open = self.arrivals.keys_from(&first).chain(intake.holds.files().keys());
        names.extend(open.filter(|key| key.source == source.name).map(|key| (&key.name).into()));
        scan.files.iter().for_each(|(name, _)| _ = names.remove(name));
        source.scanner.scan_each(names.iter().map(|name| Some(name.as_path())), scan)
    }

    fn follow_hints(&mut self, intake: &mut Intake) -> Result<()> {
        let (job, (paths, were_lost)) = (self.job.clone(), self.hints.take());
        for (path, change) in paths {
            self.arrivals.next_scan();
            for source in job.sources.values().filter(|source| source.config.poll.is_none()) {
                for name in self.roots.names(source, &path) {
                    self.follow_hint(source, &name, change, intake)?;
                }
            }
        }
        if were_lost {
            self.is_open.clear();
            self.schedule.scan_all_now();
        }
        Ok(())
    }

    fn follow_hint(
        &mut self,
        source: &JobSource,
        name: &Path,
        change: PathChange,
        intake: &mut Intake,
    ) -> Result<()> {
        let selection = &source.scanner.selection;
        if let Some(is_open) = change.is_open.filter(|_| selection.pattern_of(name).is_some()) {
            self.is_open.insert(source.key(name), is_open);
            intake.holds.retry_if_open(&source.key(name));
        }
        let location = source.scanner.locate(name);
        for key in intake.holds.retry_duplicates_of(&location) {
            self.look_at(&key, intake)?;
        }
        match selection.marked_by(name) {
            Some(marked) => self.scan(source, Some(&marked), false, intake)?,
            None => self.scan(source, Some(name), change.moved_in, intake)?,
        }
        if source.config.on_delete == OnDelete::Withdraw && sources::stamp(&location)?.is_none() {
            let (key, now) = (source.key(name), self.clock.now());
            match intake.ledger.link(&key)? {
                Some(_) => self.deletions.suspect(
                    &self.job,
                    key,
                    now.saturating_add(source.config.readiness.settle),
                    intake,
                )?,
                // The path may have been a folder's.
                None => self.schedule.scan_at(source, now),
            }
        }
        if location.on_disk().is_some_and(Path::is_dir) {
            self.next_root_check = 0;
            self.schedule.scan_at(source, self.clock.now() + NEW_FOLDER_RESCAN);
        }
        Ok(())
    }

    /// Looks at what lies at or below `start`, or at everything.
    fn scan(
        &mut self,
        source: &JobSource,
        start: Option<&Path>,
        moved_in: bool,
        intake: &mut Intake,
    ) -> Result<()> {
        let scan = source.scanner.scan(start);
        if let Some(gone) = start.filter(|_| scan.files.is_empty()) {
            self.is_open.remove(&source.key(gone));
        }
        self.note(source, start, scan, moved_in, intake)
    }

    fn note(
        &mut self,
        source: &JobSource,
        start: Option<&Path>,
        mut scan: Scan,
        moved_in: bool,
        intake: &mut Intake,
    ) -> Result<()> {
        scan.failure.take().map_or(Ok(()), Err)?;
        self.forget_missing(source, start.unwrap_or(Path::new("")), &scan, intake);
        for (name, error) in scan.unreadable {
            let reason = format!("it cannot be read: {error}");
            intake.holds.hold(&source.key(&name), Stamp::default(), reason, Cause::Unreadable);
        }
        let shares_clock = source.config.poll.is_none();
        for (name, stamp) in scan.files {
            let key = source.key(&name);
            if self.is_known(&key, &stamp, intake)? {
                self.arrivals.forget(&key);
                self.is_open.remove(&key);
                continue;
            }
            // With no hint to go by, a change of status after the last write is most likely a rename.
            let has_no_hint = start.is_none() && shares_clock && !self.arrivals.contains(&key);
            // An object appears whole.
            let is_object = source.scanner.locate(&name).in_bucket().is_some();
            let moved_in = moved_in || is_object || has_no_hint && stamp.changed > stamp.modified;
            let marker = source.scanner.marker(&name)?;
            // A writer may set `modified` to any time, but not `changed`.
            let changed = shares_clock.then(|| stamp.changed / 1000 + self.clock.offset());
            let sighting = Sighting { stamp, marker, moved_in, changed };
            self.arrivals.observe(key, sighting, &source.config.readiness, self.clock.now());
        }
        Ok(())
    }

    /// Whether this version of the file has been read, or is held.
    fn is_known(&mut self, key: &FileKey, stamp: &Stamp, intake: &mut Intake) -> Result<bool> {
        if intake.holds.still_holds(key, stamp) {
            return Ok(true);
        }
        if !intake.ledger.is_unchanged(key, stamp)? {
            let Some(id) = intake.ledger.recognise(key, stamp)? else { return Ok(false) };
            // Under a new name, a version that was taken back may be a correction again.
            let has_corrections = self.job.sources[&key.source].config.corrections.is_some();
            if intake.is_in_other_partition(key, id)?
                || has_corrections && !intake.ledger.is_in_force(id)?
            {
                return Ok(false);
            }
            intake.ledger.set_link(key, id, *stamp)?;
            intake.forget_former_paths(key, id)?;
            self.recognised.push(key.clone());
            intake.spill_ledger()?;
            intake.reconsider(key, id)?.iter().try_for_each(|other| self.look_at(other, intake))?;
        }
        intake.holds.release(key);
        Ok(true)
    }

    /// Drops the pending and the held files at or below `start` that its scan did not find.
    fn forget_missing(
        &mut self,
        source: &JobSource,
        start: &Path,
        scan: &Scan,
        intake: &mut Intake,
    ) {
        if matches!(&scan.files[..], [(only, _)] if only == start) {
            return;
        }
        let files = scan.files.iter().map(|(name, _)| name);
        let names = files.chain(scan.unreadable.iter().map(|(name, _)| name));
        let found: HashSet<&OsStr> = names.map(|name| name.as_os_str()).collect();
        let first = FileKey { name: start.into(), source: String::new() };
        let is_near =
            |key: &&FileKey| key.name.as_encoded_bytes().starts_with(first.name.as_encoded_bytes());
        let is_gone = |key: &&FileKey| {
            key.source == source.name
                && !found.contains(&*key.name)
                && Path::new(&key.name).starts_with(start)
        };
        let pending = self.arrivals.keys_from(&first).take_while(is_near);
        let held = intake.holds.files().range(&first..).map(|(key, _)| key).take_while(is_near);
        for key in pending.chain(held).filter(is_gone).cloned().collect::<Vec<_>>() {
            self.arrivals.forget(&key);
            self.is_open.remove(&key);
            intake.holds.release(&key);
        }
    }
}
