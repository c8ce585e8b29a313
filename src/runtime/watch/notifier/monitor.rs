//! Follows the commits and the clock, and keeps the queue of events in the state up to date.
//!
//! New events are stored before the program gets them, so a repeat has the same `id`. What is overdue
//! is read from the last commit, as `status` reads it, so that works while the loop of `watch` is idle
//! or waits for a sink.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use crate::data::Micros;
use crate::error::Result;
use crate::inspect::Lateness;
use crate::job::Job;
use crate::plan::topology::Notify;
use crate::protocol::FileKey;
use crate::protocol::alerts::{
    self, Alerts, EventKind, Example, Late, MOST_EVENTS, Occasion, Totals,
};
use crate::protocol::manifest::{Held, Manifest};
use crate::runtime::clock::system_time;
use crate::storage::random;

/// A start that has not caught up after this long is stuck, and what it has not read counts as late.
const START_PATIENCE: Duration = Duration::from_secs(30);
/// The rows that are rejected or unmatched within this time share an event.
const TOTALS_PAUSE: Duration = Duration::from_secs(1);
/// A state that cannot be read or written is tried again after this long.
const STATE_PAUSE: Duration = Duration::from_secs(5);
/// After a step whose cost grows with the number of values, the next waits this many times as long.
const PACE: u32 = 20;

pub enum Message {
    Held(BTreeMap<FileKey, Held>),
    /// Each example has its node's title, and the most common cause comes first.
    Totals(Totals, Vec<(String, Example)>),
    /// A commit has changed the record of deliveries.
    Delivered,
    CaughtUp,
    End(End),
}

/// Says how a job has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// The end waits for the events that are queued, since no later moment of this process will.
    Once,
    Stop,
}

pub struct Monitor {
    pub job: Arc<Job>,
    wanted: Vec<EventKind>,
    inbox: mpsc::Receiver<Message>,
    pub alerts: Alerts,
    pub end: Option<End>,
    /// These files and totals are the latest, and have yet to be announced in full.
    held: Option<BTreeMap<FileKey, Held>>,
    totals: Option<Totals>,
    examples: BTreeMap<String, Example>,
    /// What is overdue may change at this time of the system's clock.
    next_due: Option<Micros>,
    /// The last look at what is overdue found the queue full.
    lacks_room: bool,
    has_caught_up: bool,
    is_stored: bool,
    /// Totals are announced, the clock is looked at and deliveries are stored no sooner than this.
    next_totals: Instant,
    next_look: Instant,
    next_store: Instant,
}

/// Counts the rows that each sink's end has refused, by the sink's title.
pub fn refused_rows(job: &Job, manifest: &Manifest) -> Result<BTreeMap<String, u64>> {
    let tallies = job.refusals(manifest.token)?.into_iter();
    Ok(tallies.map(|(node, tally)| (node.title.clone(), tally.refused)).collect())
}

impl Monitor {
    /// A state that has had no `[notify]` gets its file now, so that no later commit can go unannounced.
    pub fn new(job: &Arc<Job>, notify: &Notify, inbox: mpsc::Receiver<Message>) -> Result<Self> {
        let state = job.state()?;
        let alerts = match state.alerts()? {
            Some(alerts) => alerts,
            None => {
                // A damaged manifest is for the session to report, or for a rebuild to replace.
                let past = state.manifest().ok().flatten().map(|manifest| {
                    alerts::totals(&manifest, &refused_rows(job, &manifest).unwrap_or_default())
                });
                let alerts = Alerts::new(random(), past.unwrap_or_default());
                state.store_alerts(&alerts).map(|()| alerts)?
            }
        };
        let now = Instant::now();
        Ok(Self {
            job: job.clone(),
            wanted: notify.on.clone(),
            inbox,
            alerts,
            end: None,
            held: None,
            totals: None,
            examples: BTreeMap::new(),
            next_due: Some(0),
            lacks_room: false,
            has_caught_up: false,
            is_stored: true,
            next_totals: now,
            next_look: now + START_PATIENCE,
            next_store: now,
        })
    }

    /// Waits up to `pause` for a message, and then queues the events that are due.
    pub fn update(&mut self, pause: Duration) {
        let (queued, mut next) = (self.alerts.queue.len(), self.inbox.recv_timeout(pause).ok());
        while let Some(message) = next {
            self.take(message);
            next = self.inbox.try_recv().ok();
        }
        // Refilling a full queue for each event that leaves would cost a comparison each time.
        if queued <= MOST_EVENTS / 2 {
            self.announce_held();
            if std::mem::take(&mut self.lacks_room) {
                self.next_due = Some(0);
            }
        }
        let (now, has_ended) = (Instant::now(), self.end.is_some());
        if has_ended || now >= self.next_totals {
            self.announce_totals();
        }
        let is_due = self.next_due.is_some_and(|due| due <= system_time()) && !self.lacks_room;
        if is_due && (now >= self.next_look || has_ended && self.has_caught_up) {
            self.announce_overdue();
        }
        if self.alerts.queue.len() > queued || !self.is_stored && now >= self.next_store {
            self.store();
        }
    }

    fn take(&mut self, message: Message) {
        match message {
            Message::Held(held) => {
                // Each change is compared at once, so that a short hold is not lost.
                self.held = Some(held);
                self.announce_held();
            }
            Message::Totals(totals, examples) => {
                self.totals = Some(totals);
                for (node, example) in examples {
                    self.examples.entry(node).or_insert(example);
                }
            }
            Message::Delivered => self.next_due = Some(0),
            Message::CaughtUp => (self.has_caught_up, self.next_look) = (true, Instant::now()),
            Message::End(end) => self.end = Some(end),
        }
    }

    /// Runs one comparison, and returns whether all of its events had room.
    fn compare(&mut self, compare: impl FnOnce(&mut Alerts, &Occasion) -> bool) -> bool {
        let time = format!("{:.3}", jiff::Timestamp::now());
        let occasion =
            Occasion { wanted: &self.wanted, topology: &self.job.graph.document.name, time };
        let is_whole = compare(&mut self.alerts, &occasion);
        self.is_stored &= !self.alerts.take_change();
        is_whole
    }

    fn announce_held(&mut self) {
        if let Some(held) = self.held.take()
            && !self.compare(|alerts, occasion| alerts.compare_held(occasion, &held))
        {
            self.held = Some(held);
        }
    }

    fn announce_totals(&mut self) {
        let Some(totals) = self.totals.take() else { return };
        let (mut examples, queued) = (std::mem::take(&mut self.examples), self.alerts.queue.len());
        if !self.compare(|alerts, occasion| alerts.compare_totals(occasion, &totals, &mut examples))
        {
            (self.totals, self.examples) = (Some(totals), examples);
        }
        if self.alerts.queue.len() > queued {
            self.next_totals = Instant::now() + TOTALS_PAUSE;
        }
    }

    fn announce_overdue(&mut self) {
        let start = Instant::now();
        let Lateness { overdue, next_due } = match Lateness::of_last_commit(&self.job) {
            Ok(lateness) => lateness,
            Err(error) => {
                tracing::warn!("[notify] cannot tell what is overdue: {error}");
                (self.next_look, self.has_caught_up) = (start + STATE_PAUSE, false);
                return;
            }
        };
        let overdue = overdue.into_iter().map(|(source, it, last)| {
            ((source, it.key), Late { last, last_seen: it.last_seen, due: it.due })
        });
        let overdue = overdue.collect();
        self.lacks_room =
            !self.compare(|alerts, occasion| alerts.compare_overdue(occasion, &overdue));
        (self.next_due, self.next_look) = (next_due, Instant::now() + start.elapsed() * PACE);
    }

    /// Notes how the program has ended on the event at `index`. A failure has its cause.
    pub fn note_outcome(&mut self, index: usize, failure: Option<String>) {
        let is_only = self.alerts.queue.len() == 1;
        self.is_stored &= is_only && failure.is_some() && failure == self.alerts.failure;
        match failure {
            Some(_) => self.alerts.postpone(index),
            None => _ = self.alerts.queue.remove(index),
        }
        self.alerts.failure = failure;
    }

    /// Stores what has changed since the last time.
    pub fn flush(&mut self) {
        if !self.is_stored {
            self.store();
        }
    }

    /// The events are delivered even if they cannot be stored, since the trouble may be that very one.
    fn store(&mut self) {
        let start = Instant::now();
        let stored = self.job.state().and_then(|state| {
            state.check_lock()?;
            state.store_alerts(&self.alerts)
        });
        self.is_stored = stored.is_ok();
        let pause = stored.map_or_else(
            |error| {
                tracing::warn!("[notify] cannot store its events: {error}");
                STATE_PAUSE
            },
            |()| if self.alerts.queue.len() > 1 { start.elapsed() * PACE } else { Duration::ZERO },
        );
        self.next_store = Instant::now() + pause;
    }
}
