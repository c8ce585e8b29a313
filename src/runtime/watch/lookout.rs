//! Keeps the pending files up to date, from hints and from scans.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use crate::data::Micros;
use crate::error::Result;
use crate::job::{Feed, Job};
use crate::protocol::arrival::{Arrivals, Sighting};
use crate::protocol::{FileKey, Stamp};
use crate::runtime::intake::{Candidate, Intake, Unfinished};
use crate::runtime::now;
use crate::storage::disk;
use crate::storage::notify::{Happening, Hint, Notifier};

/// How often a watched folder is checked for having been replaced, or having come back.
const ROOT_CHECK: Micros = 250_000;
/// Behind the hints, a scan runs at least this far apart, and for at most 1/300 of the time.
const SCAN_INTERVAL: Micros = 2_000_000;
const SCAN_REST: Micros = 300;
/// A new folder is watched a moment after it is reported, and scanned again after that.
const NEW_FOLDER_RESCAN: Micros = 100_000;

#[derive(Default)]
struct Schedule {
    next_scan: Micros,
    last_scan: Micros,
    scan_took: Micros,
    /// By pattern: its root with links resolved, and whether it is known to be missing.
    roots: Vec<(PathBuf, bool)>,
}

pub struct Lookout {
    job: Arc<Job>,
    notifier: Option<Notifier>,
    hints: mpsc::Receiver<Option<Hint>>,
    /// Received while waiting.
    first_hint: Option<Hint>,
    pub arrivals: Arrivals,
    /// By source's name.
    schedules: BTreeMap<String, Schedule>,
    next_root_check: Micros,
    maybe_open: HashSet<FileKey>,
    is_first_look: bool,
    /// Files that were found to be known ones under new names.
    pub recognised: Vec<FileKey>,
}

impl Lookout {
    /// Without a `sender` it asks for no hints, and scans only when told to.
    pub fn new(
        job: &Arc<Job>,
        sender: Option<mpsc::Sender<Option<Hint>>>,
        hints: mpsc::Receiver<Option<Hint>>,
    ) -> Result<Self> {
        let loops = job.feeds.values().flat_map(|feed| {
            feed.scanner.conflicts().into_iter().map(|writer| job.loop_problem(feed, writer))
        });
        job.refuse(loops.collect())?;
        let wants_hints = job.feeds.values().any(|feed| feed.source.poll.is_none());
        let notifier = sender.filter(|_| wants_hints).and_then(|sender| {
            let made = Notifier::new(move |hint| _ = sender.send(Some(hint)));
            made.inspect_err(|error| tracing::warn!("no notifications ({error}); only scanning"))
                .ok()
        });
        let mut lookout = Self {
            job: job.clone(),
            notifier,
            hints,
            first_hint: None,
            arrivals: Arrivals::default(),
            schedules: job.feeds.keys().map(|name| (name.clone(), Schedule::default())).collect(),
            next_root_check: 0,
            maybe_open: HashSet::new(),
            is_first_look: true,
            recognised: Vec::new(),
        };
        lookout.check_roots(now());
        Ok(lookout)
    }

    pub fn start_over(&mut self) {
        (self.arrivals, self.is_first_look) = (Arrivals::default(), true);
        self.scan_soon(0);
    }

    pub fn scan_soon(&mut self, by: Micros) {
        self.schedules
            .values_mut()
            .for_each(|schedule| schedule.next_scan = schedule.next_scan.min(by));
    }

    /// Every file that was there at this time has been seen.
    pub fn scanned_until(&self) -> Micros {
        self.schedules.values().map(|schedule| schedule.last_scan).min().unwrap_or(Micros::MAX)
    }

    /// A deadline fires only after a scan that began when it was due.
    pub fn scan_for(&mut self, deadline: Micros) {
        for schedule in self.schedules.values_mut().filter(|schedule| schedule.last_scan < deadline)
        {
            let rested = schedule.last_scan + 20 * schedule.scan_took;
            schedule.next_scan = schedule.next_scan.min(deadline.max(rested));
        }
    }

    /// Sleeps until a hint comes, something here is due, or `until`.
    pub fn wait(&mut self, until: Option<Micros>) {
        let now = now();
        let scans = self.schedules.values().map(|schedule| schedule.next_scan);
        let due = scans
            .chain(until)
            .chain(self.arrivals.next_wake(now))
            .fold(self.next_root_check, Micros::min);
        let pause = Duration::from_micros((due - now).clamp(0, ROOT_CHECK) as u64);
        self.first_hint = self.hints.recv_timeout(pause).ok().flatten();
    }

    /// Follows up the hints, and runs the scans that are due. With `is_once`, none is due by itself.
    pub fn look(&mut self, intake: &mut Intake, is_once: bool) {
        let (job, start) = (self.job.clone(), now());
        // The second test is for a clock that was set back.
        if start >= self.next_root_check || start < self.next_root_check - ROOT_CHECK {
            self.check_roots(start);
        }
        if !std::mem::take(&mut self.is_first_look) {
            self.arrivals.next_scan();
            self.follow_hints(&job, intake);
        }
        for feed in job.feeds.values() {
            let (began, schedule) = (now(), &self.schedules[&feed.name]);
            if began < schedule.next_scan && began >= schedule.last_scan {
                continue;
            }
            intake
                .retry
                .extend(intake.unreadable.iter().filter(|key| key.source == feed.name).cloned());
            self.scan(feed, None, false, intake);
            let schedule = self.schedules.get_mut(&feed.name).expect("each source has a schedule");
            (schedule.last_scan, schedule.scan_took) = (began, now() - began);
            let interval =
                feed.source.poll.unwrap_or(SCAN_INTERVAL.max(SCAN_REST * schedule.scan_took));
            schedule.next_scan = if is_once { Micros::MAX } else { now().saturating_add(interval) };
        }
    }

    fn check_roots(&mut self, now: Micros) {
        self.next_root_check = now + ROOT_CHECK;
        for feed in self.job.feeds.values() {
            let schedule = self.schedules.get_mut(&feed.name).expect("each source has a schedule");
            let patterns = &feed.scanner.selection.patterns;
            schedule.roots.resize(patterns.len(), Default::default());
            for (pattern, (resolved, was_missing)) in patterns.iter().zip(&mut schedule.roots) {
                let root = feed.scanner.path(pattern.root());
                let (is_folder, is_missing) = (root.is_dir(), !root.exists());
                match (std::mem::replace(was_missing, is_missing), is_missing) {
                    (false, true) => tracing::warn!(
                        source = feed.name,
                        "{} does not exist; waiting for it",
                        root.display()
                    ),
                    (true, false) => {
                        tracing::info!(source = feed.name, "{} exists now", root.display())
                    }
                    _ => {}
                }
                let Some(notifier) = self.notifier.as_mut().filter(|_| feed.source.poll.is_none())
                else {
                    continue;
                };
                let folder = disk::resolved(if is_folder { &root } else { disk::parent(&root) });
                *resolved = if is_folder {
                    folder.clone()
                } else {
                    folder.join(root.file_name().unwrap_or_default())
                };
                match notifier.watch(&folder, is_folder && pattern.is_deep()) {
                    Ok(is_new) if is_new => schedule.next_scan = 0,
                    Ok(_) => {}
                    Err(error) => tracing::warn!(
                        "no notifications from {} ({error}); only scanning it",
                        folder.display()
                    ),
                }
            }
        }
    }

    fn follow_hints(&mut self, job: &Job, intake: &mut Intake) {
        // Each path once, in the order of its first hint, with what has happened to it.
        let mut order: Vec<(PathBuf, Vec<Happening>)> = Vec::new();
        let mut index_of = HashMap::new();
        let hints: Vec<Hint> =
            self.first_hint.take().into_iter().chain(self.hints.try_iter().flatten()).collect();
        for hint in hints {
            let Hint::At(path, happening) = hint else {
                self.maybe_open.clear();
                self.scan_soon(0);
                continue;
            };
            let index = *index_of.entry(path.clone()).or_insert(order.len());
            order.resize_with(order.len().max(index + 1), || (path.clone(), Vec::new()));
            order[index].1.push(happening);
        }
        for (path, happenings) in order {
            for feed in job.feeds.values().filter(|feed| feed.source.poll.is_none()) {
                let roots =
                    feed.scanner.selection.patterns.iter().zip(&self.schedules[&feed.name].roots);
                let under = |(pattern, (root, _)): (
                    &crate::protocol::pattern::Pattern,
                    &(PathBuf, bool),
                )| {
                    Some(
                        path.strip_prefix(root)
                            .ok()?
                            .iter()
                            .fold(pattern.root().to_owned(), |name, part| name.join(part)),
                    )
                };
                for name in roots.filter_map(under).collect::<HashSet<_>>() {
                    self.follow_hint(feed, &name, &happenings, intake);
                }
            }
            self.arrivals.next_scan();
        }
    }

    fn follow_hint(
        &mut self,
        feed: &Feed,
        name: &Path,
        happenings: &[Happening],
        intake: &mut Intake,
    ) {
        let last = |among: &[Happening]| {
            happenings.iter().rfind(|happening| among.contains(happening)).copied()
        };
        match last(&[Happening::Written, Happening::ClosedByWriter, Happening::MovedIn]) {
            Some(Happening::Written) if feed.scanner.selection.pattern_of(name).is_some() => {
                _ = self.maybe_open.insert(feed.key(name))
            }
            Some(_) => _ = self.maybe_open.remove(&feed.key(name)),
            None => {}
        }
        let moved_in = last(&[Happening::Written, Happening::MovedIn]) == Some(Happening::MovedIn);
        match feed.scanner.selection.marked_by(name) {
            Some(marked) => self.scan(feed, Some(&marked), false, intake),
            None => self.scan(feed, Some(name), moved_in, intake),
        }
        if feed.scanner.path(name).is_dir() {
            self.next_root_check = 0;
            let schedule = self.schedules.get_mut(&feed.name).expect("each source has a schedule");
            let rested = schedule.last_scan + 20 * schedule.scan_took;
            schedule.next_scan = schedule.next_scan.min(rested.max(now() + NEW_FOLDER_RESCAN));
        }
    }

    /// Looks at what lies at or below `start`, or at everything.
    fn scan(&mut self, feed: &Feed, start: Option<&Path>, moved_in: bool, intake: &mut Intake) {
        let scan = feed.scanner.scan(start);
        let is_one_file =
            matches!((start, &scan.files[..]), (Some(start), [(only, _)]) if start == only);
        if !is_one_file {
            let found: HashSet<&Path> = scan
                .files
                .iter()
                .map(|(name, _)| &**name)
                .chain(scan.unreadable.iter().map(|(name, _)| &**name))
                .collect();
            let is_gone = |key: &FileKey| {
                let name = Path::new(&key.name);
                key.source == feed.name
                    && start.is_none_or(|start| name.starts_with(start))
                    && !found.contains(name)
            };
            let within =
                start.map_or(FileKey { name: "".into(), source: String::new() }, |start| FileKey {
                    name: start.into(),
                    source: String::new(),
                });
            let is_within = |key: &&FileKey| {
                key.name.as_encoded_bytes().starts_with(within.name.as_encoded_bytes())
            };
            let pending = self.arrivals.keys_from(&within).take_while(is_within);
            let held = intake.held.range(&within..).map(|(key, _)| key).take_while(is_within);
            for key in pending.chain(held).filter(|key| is_gone(key)).cloned().collect::<Vec<_>>() {
                self.arrivals.forget(&key);
                self.maybe_open.remove(&key);
                intake.release(&key);
            }
        }
        for (name, error) in scan.unreadable {
            intake.hold(
                &feed.key(&name),
                Stamp::default(),
                format!("it cannot be read: {error}"),
                false,
            );
        }
        for (name, stamp) in scan.files {
            // With no hint to go by, a change of status after the last write is most likely a rename.
            let seems_moved =
                start.is_none() && feed.source.poll.is_none() && stamp.changed > stamp.modified;
            self.sight(feed, &name, stamp, moved_in || seems_moved, intake);
        }
    }

    fn sight(
        &mut self,
        feed: &Feed,
        name: &Path,
        stamp: Stamp,
        moved_in: bool,
        intake: &mut Intake,
    ) {
        let key = feed.key(name);
        let is_held = intake.held.get(&key).is_some_and(|held| held.stamp == stamp)
            && !intake.retry.contains(&key);
        if is_held || intake.ledger.link(&key).is_some_and(|link| link.stamp == stamp) {
            return self.arrivals.forget(&key);
        }
        if intake.ledger.recognise(&key, &stamp) {
            self.arrivals.forget(&key);
            return self.recognised.push(key);
        }
        let sighting = Sighting {
            stamp,
            marker: feed.scanner.marker(name),
            moved_in,
            shares_clock: feed.source.poll.is_none(),
        };
        self.arrivals.observe(key, sighting, &feed.source.readiness, now());
    }

    pub fn ready(&self) -> Vec<Candidate> {
        let candidate = |(key, stamp): (FileKey, Stamp)| Candidate {
            may_have_writer: self.maybe_open.contains(&key),
            ..Candidate::new(&self.job.feeds[&key.source], Path::new(&key.name), stamp)
        };
        self.arrivals.ready(now()).into_iter().map(candidate).collect()
    }

    /// Forgets the files that were offered, but for those that turned out not to be finished.
    pub fn taken(
        &mut self,
        offered: &[FileKey],
        unfinished: &[(FileKey, Unfinished)],
        intake: &mut Intake,
    ) {
        let open: HashSet<&FileKey> = unfinished
            .iter()
            .filter(|(_, why)| *why == Unfinished::HasWriter)
            .map(|(key, _)| key)
            .collect();
        for key in offered {
            if open.contains(key) {
                self.arrivals.is_being_written(key, now());
            } else {
                self.arrivals.forget(key);
            }
        }
        for (key, _) in unfinished.iter().filter(|(_, why)| *why == Unfinished::Changed) {
            self.look_at(key, intake);
        }
    }

    pub fn look_at(&mut self, key: &FileKey, intake: &mut Intake) {
        if let Some(feed) = self.job.clone().feeds.get(&key.source) {
            self.scan(feed, Some(Path::new(&key.name)), false, intake);
        }
    }
}
