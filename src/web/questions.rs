//! What the page can ask about the state, and the library call that answers each question. A request's
//! text is only ever compared with names and cells, and never becomes a path.

use std::time::Duration;

use joinflow::report::Pending;
use joinflow::{Error, Page, PendingOptions, Result, Settings, Topology, WhyOptions};
use serde::{Deserialize, Serialize};
use serde_json::value::to_raw_value;

use super::answers::Worked;

/// A page of a list has this many items unless the request says otherwise.
const USUAL_LIMIT: usize = 10;
const MOST_LIMIT: usize = 200;
/// A page of waiting keys takes memory for all keys before it.
const MOST_KEYS: u64 = 20_000;
/// A search for a value gives what it has after this long, since other scans wait for it.
const LONGEST_SEARCH: Duration = Duration::from_secs(10);

/// The last part of a request's path says what it asks about.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Topic {
    Deliveries,
    Rejects,
    Sink,
    Waiting,
    Why,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Question {
    pub topic: Topic,
    /// The text is a search, a sink's name or a value, as the topic has it.
    text: String,
    page: Page,
}

#[derive(Serialize)]
struct WaitingPage {
    #[serde(flatten)]
    pending: Pending,
    next: Option<u64>,
    /// There are further keys, which only `pending` lists.
    is_cut: bool,
}

impl Question {
    pub fn new(topic: Topic, text: String, from: u64, limit: Option<usize>) -> Self {
        let limit = limit.unwrap_or(USUAL_LIMIT).clamp(1, MOST_LIMIT);
        Self { topic, text, page: Page { from, limit } }
    }

    /// Whether the work reads all of the state, on several threads.
    pub fn is_scan(&self) -> bool {
        matches!(self.topic, Topic::Waiting | Topic::Why)
    }

    pub fn work(&self, topology: &Topology, settings: &Settings) -> Result<Worked> {
        let Self { topic, text, page } = self;
        Ok(match topic {
            Topic::Deliveries => {
                worked(&joinflow::deliveries(topology, settings, text, *page)?, true)
            }
            Topic::Rejects => {
                let rejects = joinflow::rejects(topology, settings, text, *page)?;
                worked(&rejects, rejects.is_current)
            }
            Topic::Sink => {
                let rows = joinflow::sink_rows(topology, settings, text, *page)?;
                worked(&rows, rows.is_current)
            }
            Topic::Waiting => worked(&waiting(topology, settings, *page)?, true),
            Topic::Why => {
                let mut options = WhyOptions::default();
                (options.limit, options.timeout) = (page.limit, Some(LONGEST_SEARCH));
                worked(&joinflow::why_with(topology, settings, &[text], &options)?, true)
            }
        })
    }
}

fn worked(value: &impl Serialize, is_final: bool) -> Worked {
    let value = to_raw_value(value).expect("reports have only text for keys");
    Worked { value, is_final, waited: Duration::ZERO }
}

/// Gives the same page of the keys of each side of each join.
fn waiting(topology: &Topology, settings: &Settings, page: Page) -> Result<WaitingPage> {
    if page.from > MOST_KEYS {
        return Err(Error::Usage(format!(
            "`joinflow pending` lists the keys after the first {MOST_KEYS}"
        )));
    }
    let (end, mut options) = (page.from + page.limit as u64, PendingOptions::default());
    (options.keys, options.frugal) = (end as usize, true);
    let (mut pending, mut has_more) = (joinflow::pending(topology, settings, options)?, false);
    for join in pending.joins.values_mut() {
        for side in [&mut join.left].into_iter().chain(&mut join.right) {
            has_more |= side.keys.iter().map(|key| key.rows).sum::<u64>() < side.waiting;
            side.keys.drain(..side.keys.len().min(page.from as usize));
        }
    }
    let next = Some(end).filter(|&end| has_more && end <= MOST_KEYS);
    Ok(WaitingPage { pending, next, is_cut: has_more && next.is_none() })
}
