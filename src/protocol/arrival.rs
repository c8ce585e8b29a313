//! Decides when a file that has appeared or changed counts as finished.
//!
//! A file is finished once it has been quiet for `settle`, was moved in, or has its marker. Files
//! that one scan found settle together. The horizon keeps deadlines from firing ahead of the files
//! that had arrived by then.

use std::collections::BTreeMap;

use super::{FileKey, Stamp};
use crate::data::Micros;

/// A file that a writer still has open is checked again after this long.
const WRITER_RECHECK: Micros = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnChange {
    Replace,
    Hold,
    New,
}

/// What becomes of the rows of a file that is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnDelete {
    Keep,
    Withdraw,
}

/// What becomes of a file whose content the source has already read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnDuplicate {
    Hold,
    Skip,
    Read,
}

/// Whether a text file's last line must have a line end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FinalNewline {
    /// The line end is required where the source's other files all have it.
    Auto,
    Optional,
    Required,
}

#[derive(Clone, Debug)]
pub struct Readiness {
    pub settle: Micros,
    pub marker: Option<String>,
    pub follow: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    NotNeeded,
    Missing,
    /// The marker was written at this time, in nanoseconds.
    Present(i64),
}

impl Marker {
    /// Whether the marker is for this version of its file. An older marker was left by an earlier
    /// version.
    pub fn covers(self, file: &Stamp) -> bool {
        matches!(self, Self::Present(written) if written >= file.modified)
    }
}

/// What a scan saw of one file.
#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    pub stamp: Stamp,
    pub marker: Marker,
    pub moved_in: bool,
    /// The file last changed at this time, if its file system's clock is this machine's.
    pub changed: Option<Micros>,
}

#[derive(Clone, Debug)]
struct Pending {
    stamp: Stamp,
    /// The scan that first saw this version.
    scan: u64,
    seen_at: Micros,
    state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Finished,
    /// The file is finished at this time, unless it changes.
    Settling(Micros),
    /// A writer has the file open, so it is checked again at this time.
    BeingWritten(Micros),
    AwaitingMarker,
}

/// The files that have been seen and not yet taken.
#[derive(Default)]
pub struct Arrivals {
    pending: BTreeMap<FileKey, Pending>,
    scan: u64,
    horizon: Micros,
    /// The next horizon, and the last scan whose files it waits for.
    next_horizon: Option<(Micros, u64)>,
}

impl Arrivals {
    /// Files seen from now on are later than those seen so far.
    pub fn next_scan(&mut self) {
        self.scan += 1;
    }

    pub fn observe(&mut self, key: FileKey, sighting: Sighting, rules: &Readiness, now: Micros) {
        let Sighting { stamp, marker, moved_in, changed } = sighting;
        let before = self.pending.get(&key).filter(|before| before.stamp.is_same_version(&stamp));
        let (scan, seen_at) =
            before.map_or((self.scan, now), |before| (before.scan, before.seen_at));
        let quiet_since = changed.map_or(seen_at, |changed| seen_at.min(changed));
        let state = match (marker, before.map(|before| before.state)) {
            (Marker::Missing, _) => State::AwaitingMarker,
            (_, Some(state @ (State::Finished | State::BeingWritten(_)))) => state,
            _ if moved_in || rules.follow || marker.covers(&stamp) => State::Finished,
            _ => State::Settling(quiet_since.saturating_add(rules.settle)),
        };
        self.pending.insert(key, Pending { stamp, scan, seen_at, state });
    }

    pub fn forget(&mut self, key: &FileKey) {
        self.pending.remove(key);
    }

    pub fn contains(&self, key: &FileKey) -> bool {
        self.pending.contains_key(key)
    }

    /// Lists the pending files from `first` on, in order of name.
    pub fn keys_from(&self, first: &FileKey) -> impl Iterator<Item = &FileKey> {
        self.pending.range(first..).map(|(key, _)| key)
    }

    /// Lists the finished files, earliest first. They stay pending until they are
    /// [taken](Self::take).
    pub fn ready(&self, now: Micros) -> impl ExactSizeIterator<Item = (&FileKey, Stamp)> {
        let is_ready = self.is_ready(now);
        let mut ready: Vec<_> =
            self.pending.iter().filter(|(_, pending)| is_ready(pending)).collect();
        ready.sort_by_key(|(_, pending)| pending.scan);
        ready.into_iter().map(|(key, pending)| (key, pending.stamp))
    }

    pub fn has_ready(&self, now: Micros) -> bool {
        self.pending.values().any(self.is_ready(now))
    }

    /// Forgets the files that were ready at `time`, except those for which `has_writer` is true.
    pub fn take(
        &mut self,
        time: Micros,
        now: Micros,
        mut has_writer: impl FnMut(&FileKey) -> bool,
    ) {
        let is_ready = self.is_ready(time);
        self.pending.retain(|key, pending| {
            if is_ready(pending) {
                pending.state = State::BeingWritten(now + WRITER_RECHECK);
                return has_writer(key);
            }
            true
        });
    }

    /// Files found together are taken together, so that their right sides count first: one that has
    /// settled waits for the others of its scan.
    fn is_ready(&self, now: Micros) -> impl Fn(&Pending) -> bool + use<> {
        let unsettled: foldhash::HashSet<u64> =
            self.settling(now).map(|pending| pending.scan).collect();
        move |pending| match pending.state {
            State::Finished => true,
            State::Settling(due) => due <= now && !unsettled.contains(&pending.scan),
            State::BeingWritten(due) => due <= now,
            State::AwaitingMarker => false,
        }
    }

    fn settling(&self, now: Micros) -> impl Iterator<Item = &Pending> {
        self.pending
            .values()
            .filter(move |pending| matches!(pending.state, State::Settling(due) if due > now))
    }

    pub fn is_settling(&self, now: Micros) -> bool {
        self.settling(now).next().is_some()
    }

    /// Whether a file that was there at the start is still settling.
    pub fn is_starting(&self, now: Micros) -> bool {
        self.settling(now).any(|pending| pending.scan == 0)
    }

    /// Deadlines may fire up to this time, since the files that were there by then have been taken.
    /// Neither a file that keeps changing nor a stream of new ones holds it back for ever.
    pub fn horizon(&mut self, scanned_until: Micros) -> Micros {
        let is_coming =
            |pending: &&Pending| matches!(pending.state, State::Settling(_) | State::Finished);
        let oldest = self.pending.values().filter(is_coming).map(|pending| pending.scan).min();
        for (time, scan) in self.next_horizon.take().into_iter().chain([(scanned_until, self.scan)])
        {
            if oldest.is_some_and(|oldest| oldest <= scan) {
                self.next_horizon = Some((time, scan));
                break;
            }
            self.horizon = time;
        }
        self.horizon
    }

    /// Returns the next time at which a file may become ready without a notification or a scan.
    pub fn next_wake(&self, now: Micros) -> Option<Micros> {
        let due = |pending: &Pending| match pending.state {
            State::Settling(due) | State::BeingWritten(due) if due > now => Some(due),
            _ => None,
        };
        self.pending.values().filter_map(due).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULES: Readiness = Readiness { settle: 1000, marker: None, follow: false };

    fn key(name: &str) -> FileKey {
        FileKey { name: name.into(), source: "s".into() }
    }

    fn written(at: Micros) -> Sighting {
        let stamp = Stamp { modified: at * 1000, changed: at * 1000, ..Stamp::default() };
        Sighting { stamp, marker: Marker::NotNeeded, moved_in: false, changed: Some(at) }
    }

    fn ready(arrivals: &Arrivals, now: Micros) -> Vec<FileKey> {
        arrivals.ready(now).map(|(key, _)| key.clone()).collect()
    }

    #[test]
    fn a_change_starts_the_quiet_period_again() {
        let mut arrivals = Arrivals::default();
        arrivals.observe(key("a"), written(0), &RULES, 0);
        arrivals.observe(key("a"), written(900), &RULES, 900);
        assert_eq!((ready(&arrivals, 1000), arrivals.next_wake(1000)), (vec![], Some(1900)));
        assert_eq!(ready(&arrivals, 1900), [key("a")]);
    }

    #[test]
    fn files_found_together_are_taken_together_but_a_moved_one_at_once() {
        let mut arrivals = Arrivals::default();
        arrivals.observe(key("old"), written(0), &RULES, 5000);
        arrivals.observe(key("fresh"), written(4900), &RULES, 5000);
        arrivals.observe(key("moved"), Sighting { moved_in: true, ..written(5000) }, &RULES, 5000);
        assert_eq!(ready(&arrivals, 5000), [key("moved")]);
        assert_eq!(ready(&arrivals, 5900), [key("fresh"), key("moved"), key("old")]);
    }

    #[test]
    fn a_time_in_the_future_or_on_another_clock_delays_a_file_by_settle_only() {
        let mut arrivals = Arrivals::default();
        arrivals.observe(key("ahead"), written(1_000_000), &RULES, 5000);
        arrivals.next_scan();
        arrivals.observe(key("behind"), Sighting { changed: None, ..written(0) }, &RULES, 5000);
        assert_eq!((ready(&arrivals, 5999).len(), ready(&arrivals, 6000).len()), (0, 2));
    }

    #[test]
    fn deadlines_wait_for_a_settling_file_but_not_for_an_open_one() {
        let mut arrivals = Arrivals::default();
        arrivals.observe(key("a"), written(100), &RULES, 100);
        assert!(arrivals.horizon(500) < 100);
        arrivals.take(1100, 1100, |_| true);
        assert_eq!(arrivals.horizon(1100), 1100);
    }

    #[test]
    fn deadlines_wait_for_the_files_that_were_there_but_not_for_later_ones() {
        let mut arrivals = Arrivals::default();
        arrivals.observe(key("a"), written(100), &RULES, 100);
        assert_eq!(arrivals.horizon(500), 0);
        arrivals.next_scan();
        arrivals.observe(key("b"), written(900), &RULES, 900);
        arrivals.forget(&key("a"));
        assert_eq!(arrivals.horizon(1100), 500);
    }
}
