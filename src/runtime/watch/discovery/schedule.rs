//! Decides when each source is scanned in full.
//!
//! Unless a source sets `poll`, the pause after a scan grows with the time that it took, so
//! scanning a large folder takes only a small share of the time.

use std::collections::BTreeMap;

use crate::data::Micros;
use crate::job::{Job, JobSource};

/// Where notifications are used, routine scans are at least this far apart.
const SCAN_INTERVAL: Micros = 2_000_000;
/// The pause after a scan is this many times its duration. `BUSY_REST` applies if a scan is asked
/// for.
const IDLE_REST: Micros = 300;
const BUSY_REST: Micros = 20;

#[derive(Default)]
struct Scans {
    next: Micros,
    last_began: Micros,
    last_took: Micros,
    /// The scan that is under way began at this time.
    running: Option<Micros>,
    /// The source is down, and no deadline may cut the pause before this time short.
    not_before: Micros,
}

impl Scans {
    fn newest_began(&self) -> Micros {
        self.running.unwrap_or(self.last_began)
    }

    fn hasten(&mut self, to: Micros) {
        let rested = self.newest_began() + BUSY_REST * self.last_took;
        self.next = self.next.min(to.max(rested).max(self.not_before));
    }
}

pub struct Schedule {
    sources: BTreeMap<String, Scans>,
    /// If this is false, a source is scanned at the start, and then only when that is asked for.
    repeats: bool,
}

impl Schedule {
    pub fn new(job: &Job, repeats: bool) -> Self {
        let sources = job.sources.keys().map(|name| (name.clone(), Scans::default())).collect();
        Self { sources, repeats }
    }

    fn of(&mut self, source: &JobSource) -> &mut Scans {
        self.sources.entry(source.name.clone()).or_default()
    }

    /// Nothing else may be taken in until this source has been scanned.
    pub fn is_urgent(&mut self, source: &JobSource) -> bool {
        self.of(source).next == 0
    }

    pub fn is_due(&mut self, source: &JobSource, now: Micros) -> bool {
        let scans = self.of(source);
        scans.running.is_none() && scans.next <= now
    }

    pub fn begin(&mut self, source: &JobSource, now: Micros) {
        let scans = self.of(source);
        (scans.running, scans.next) = (Some(now), Micros::MAX);
    }

    pub fn end(&mut self, source: &JobSource, now: Micros) {
        let (repeats, scans) = (self.repeats, self.of(source));
        scans.last_began = scans.running.take().unwrap_or(now);
        scans.last_took = now - scans.last_began;
        let interval = source.config.poll.unwrap_or(SCAN_INTERVAL.max(IDLE_REST * scans.last_took));
        if repeats {
            scans.next = scans.next.min(now.saturating_add(interval));
        }
    }

    /// Ends a scan that has failed. It has seen nothing, so no deadline fires on its account.
    pub fn retry_at(&mut self, source: &JobSource, time: Micros) {
        let scans = self.of(source);
        (scans.running, scans.next, scans.not_before) = (None, time, time);
    }

    pub fn scan_now(&mut self, source: &JobSource) {
        self.of(source).next = 0;
    }

    pub fn scan_all_now(&mut self) {
        self.sources.values_mut().for_each(|scans| scans.next = 0);
    }

    /// Asks for a scan at `time`. The scan comes later if scanning would otherwise take much of the
    /// time.
    pub fn scan_at(&mut self, source: &JobSource, time: Micros) {
        self.of(source).hasten(time);
    }

    /// A deadline fires only after a scan that began when it was due.
    pub fn scan_for(&mut self, deadline: Micros) {
        let behind = self.sources.values_mut().filter(|scans| scans.newest_began() < deadline);
        behind.for_each(|scans| scans.hasten(deadline));
    }

    /// Every file that was there at this time has been seen.
    pub fn scanned_until(&self) -> Micros {
        self.sources.values().map(|scans| scans.last_began).min().unwrap_or(Micros::MAX)
    }

    pub fn next_scan(&self) -> Option<Micros> {
        self.sources.values().filter(|scans| scans.running.is_none()).map(|scans| scans.next).min()
    }
}
