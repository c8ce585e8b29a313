//! Turns the changes of a job's condition into the events of `[notify]`, and queues them.
//!
//! An event is the difference between what holds now and what has been announced. So a lasting
//! condition is announced once, and one that a kill or a full queue has kept from being announced is
//! found by the next comparison. The queue and the announcements are stored together.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::FileKey;
use super::manifest::{Held, Manifest};
use crate::data::Micros;

/// At most this many events wait for the program. Further ones are made when there is room again.
pub const MOST_EVENTS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EventKind {
    Held,
    Rejected,
    Overdue,
    Unmatched,
    Recovered,
}

impl EventKind {
    pub const NAMED: [(&str, Self); 5] = [
        ("held", Self::Held),
        ("rejected", Self::Rejected),
        ("overdue", Self::Overdue),
        ("unmatched", Self::Unmatched),
        ("recovered", Self::Recovered),
    ];
}

/// Counts the rows that each node has rejected or left unmatched so far. A node is named by its title.
pub type Totals = BTreeMap<(String, EventKind), u64>;

/// `refused` has the rows that the end of each sink has refused, which count as rejected there.
pub fn totals(manifest: &Manifest, refused: &BTreeMap<String, u64>) -> Totals {
    let all = manifest.nodes.iter().flat_map(|(title, node)| {
        let unmatched = node.counts.unmatched + node.counts.unmatched_right;
        [
            (title, EventKind::Rejected, node.counts.rejected),
            (title, EventKind::Unmatched, unmatched),
        ]
    });
    let refused = refused.iter().map(|(title, &rows)| (title, EventKind::Rejected, rows));
    let mut totals = Totals::new();
    for (title, kind, rows) in all.chain(refused).filter(|it| it.2 > 0) {
        *totals.entry((title.clone(), kind)).or_default() += rows;
    }
    totals
}

/// One of the rows that a node has rejected.
#[derive(Clone, Debug)]
pub struct Example {
    pub file: String,
    pub line: u64,
    pub reason: String,
}

/// A late delivery is named by its source and by its value of `per`.
pub type LateKey = (String, Option<String>);

/// Describes a late delivery.
pub struct Late {
    /// The last delivery came at this time of the clock of `watch`.
    pub last: Option<Micros>,
    pub last_seen: Option<String>,
    pub due: String,
}

/// What all events of one comparison share.
pub struct Occasion<'a> {
    /// Events of any other kind count as announced, and are not queued.
    pub wanted: &'a [EventKind],
    pub topology: &'a str,
    pub time: String,
}

/// States store this type by position.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Alerts {
    /// Each event is one line of JSON, and the next to be tried comes first.
    pub queue: VecDeque<String>,
    /// The program failed for this cause when it was last run.
    pub failure: Option<String>,
    /// An event's id has this random number and its own serial number.
    series: u64,
    serial: u64,
    /// These files have been announced as held, each for this reason.
    held: BTreeMap<FileKey, String>,
    /// These deliveries have been announced as late, each since the one at this time.
    overdue: BTreeMap<LateKey, Option<Micros>>,
    totals: Totals,
    /// Something has been announced since [`Alerts::take_change`] was last called.
    #[serde(skip)]
    has_changed: bool,
}

/// Gives the file or the delivery that an event is about. The events of one subject keep their order,
/// since the last says what holds now. A count of rows has no subject.
fn subject(event: &str) -> Option<[Value; 3]> {
    let mut event: Value = serde_json::from_str(event).ok()?;
    event.get("source")?;
    Some(["source", "file", "key"].map(|field| event[field].take()))
}

impl Alerts {
    /// The rows in `totals` are of the past, and are not announced.
    pub fn new(series: u64, totals: Totals) -> Self {
        Self { series, totals, ..Self::default() }
    }

    pub fn take_change(&mut self) -> bool {
        std::mem::take(&mut self.has_changed)
    }

    /// Whether an earlier event in the queue has to be delivered before the one at `index`.
    pub fn must_wait(&self, index: usize) -> bool {
        let mut earlier = self.queue.range(..index).peekable();
        let own = earlier.peek().and_then(|_| subject(&self.queue[index]));
        own.is_some() && earlier.any(|event| subject(event) == own)
    }

    /// Moves an event to the end of the queue, together with those that have to follow it.
    pub fn postpone(&mut self, index: usize) {
        let Some(event) = self.queue.remove(index) else { return };
        let own = subject(&event);
        let follows = |other: &String| own.is_some() && subject(other) == own;
        let (followers, others): (Vec<_>, Vec<_>) = self.queue.drain(..).partition(follows);
        self.queue.extend(others.into_iter().chain([event]).chain(followers));
    }

    /// Returns false if the event has to wait for room.
    fn push(
        &mut self,
        occasion: &Occasion,
        kind: EventKind,
        event: impl FnOnce() -> Value,
    ) -> bool {
        let is_wanted = occasion.wanted.contains(&kind);
        if is_wanted && self.queue.len() >= MOST_EVENTS {
            return false;
        }
        self.has_changed = true;
        if !is_wanted {
            return true;
        }
        let mut event = event();
        self.serial += 1;
        event["event"] = json!(kind);
        event["id"] = format!("{:016x}-{}", self.series, self.serial).into();
        event["time"] = occasion.time.as_str().into();
        event["topology"] = occasion.topology.into();
        self.queue.push_back(event.to_string());
        true
    }

    /// Each `compare_` method returns false if the queue had no room for all events.
    pub fn compare_held(&mut self, occasion: &Occasion, now: &BTreeMap<FileKey, Held>) -> bool {
        let gone = Vec::from_iter(self.held.keys().filter(|key| !now.contains_key(key)).cloned());
        for key in gone {
            let (source, file) = (&key.source, key.name.to_string_lossy());
            let message = format!("{file} is no longer held");
            let event =
                || json!({ "from": "held", "source": source, "file": file, "message": message });
            if !self.push(occasion, EventKind::Recovered, event) {
                return false;
            }
            self.held.remove(&key);
        }
        for (key, Held { reason, .. }) in now {
            if self.held.get(key) == Some(reason) {
                continue;
            }
            let (source, file) = (&key.source, key.name.to_string_lossy());
            let message = format!("{file} is held: {reason}");
            let event =
                || json!({ "source": source, "file": file, "reason": reason, "message": message });
            if !self.push(occasion, EventKind::Held, event) {
                return false;
            }
            self.held.insert(key.clone(), reason.clone());
        }
        true
    }

    /// A delivery that came and was followed by a late one gives both of its events.
    pub fn compare_overdue(&mut self, occasion: &Occasion, now: &BTreeMap<LateKey, Late>) -> bool {
        let name = |(source, key): &LateKey| match key {
            Some(key) => format!("{source} ({key})"),
            None => source.clone(),
        };
        let has_ended = |(key, last): &(&LateKey, &Option<Micros>)| {
            now.get(key).is_none_or(|late| late.last > **last)
        };
        for key in Vec::from_iter(self.overdue.iter().filter(has_ended).map(|it| it.0.clone())) {
            let message = format!("{} is no longer overdue", name(&key));
            let event =
                || json!({ "from": "overdue", "source": key.0, "key": key.1, "message": message });
            if !self.push(occasion, EventKind::Recovered, event) {
                return false;
            }
            self.overdue.remove(&key);
        }
        for (key, Late { last, last_seen, due }) in now {
            let event = || {
                let since = last_seen
                    .as_ref()
                    .map_or("no file has come".into(), |it| format!("last seen at {it}"));
                let message = format!("{} is overdue: {since}", name(key));
                json!({ "source": key.0, "key": key.1, "last_seen": last_seen, "due": due, "message": message })
            };
            if !self.overdue.contains_key(key) && !self.push(occasion, EventKind::Overdue, event) {
                return false;
            }
            self.overdue.insert(key.clone(), *last);
        }
        true
    }

    /// A total that has fallen, as after a rebuild, counts on from there. The key of an example is
    /// its node's title, and an example is used once.
    pub fn compare_totals(
        &mut self,
        occasion: &Occasion,
        now: &Totals,
        examples: &mut BTreeMap<String, Example>,
    ) -> bool {
        self.has_changed |= self.totals.iter().any(|(key, total)| now.get(key) < Some(total));
        self.totals.retain(|key, _| now.contains_key(key));
        for (key @ (node, kind), &total) in now {
            let rows = total.saturating_sub(self.totals.get(key).copied().unwrap_or(0));
            let noun = if rows == 1 { "row" } else { "rows" };
            let event = || match kind {
                EventKind::Rejected => {
                    let mut message = format!("{node} rejected {rows} {noun}");
                    let mut event = json!({ "node": node, "rows": rows });
                    if let Some(Example { file, line, reason }) = examples.remove(node) {
                        message += &format!(", such as {file}, line {line}: {reason}");
                        (event["file"], event["line"]) = (file.into(), line.into());
                        event["reason"] = reason.into();
                    }
                    event["message"] = message.into();
                    event
                }
                _ => {
                    let message = format!("{rows} {noun} found no partner in {node}");
                    json!({ "node": node, "rows": rows, "message": message })
                }
            };
            if rows > 0 && !self.push(occasion, *kind, event) {
                return false;
            }
            self.totals.insert(key.clone(), total);
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_delays_events_and_loses_or_repeats_none() {
        let wanted = EventKind::NAMED.map(|(_, kind)| kind);
        let occasion = Occasion { wanted: &wanted, topology: "t", time: String::new() };
        let late = |store: usize| {
            let late = Late { last: Some(1), last_seen: None, due: String::new() };
            (("s".to_owned(), Some(store.to_string())), late)
        };
        let now = BTreeMap::from_iter((0..2 * MOST_EVENTS + 7).map(late));
        let totals = Totals::from([(("source.s".into(), EventKind::Rejected), 5)]);
        let (mut alerts, mut sent) = (Alerts::new(0, Totals::new()), Vec::new());
        for is_last in [false, false, true, true] {
            assert_eq!(alerts.compare_overdue(&occasion, &now), is_last);
            assert_eq!(alerts.compare_totals(&occasion, &totals, &mut BTreeMap::new()), is_last);
            assert!(alerts.queue.len() <= MOST_EVENTS);
            sent.extend(alerts.queue.drain(..));
        }
        let messages = sent.iter().map(|line| {
            serde_json::from_str::<Value>(line).unwrap()["message"].as_str().unwrap().to_owned()
        });
        let messages = std::collections::BTreeSet::from_iter(messages);
        assert_eq!((sent.len(), messages.len()), (now.len() + 1, now.len() + 1));
        assert!(messages.contains("source.s rejected 5 rows"));
    }
}
