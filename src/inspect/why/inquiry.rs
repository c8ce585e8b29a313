//! What all parts of one call of `why` share: the commit, the value, the bounds on the work, and the
//! list of what could not be searched.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::report::{Fate, Step, Unsearched};
use super::value::Sought;
use crate::error::Result;
use crate::inspect::snapshot::{Snapshot, in_parallel};
use crate::plan::topology::Node;
use crate::storage::locked;

/// Bounds the work of [`why_with`](crate::why_with).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WhyOptions {
    /// No list has more rows than this. The default is 100.
    pub limit: usize,
    /// After this long, the search stops, and the answer has what was found until then. The log of
    /// one node is always read to its end.
    pub timeout: Option<Duration>,
}

impl Default for WhyOptions {
    fn default() -> Self {
        Self { limit: 100, timeout: None }
    }
}

pub struct Inquiry<'a> {
    pub snapshot: &'a Snapshot<'a>,
    /// The values are as they were given, which is how a key is looked up.
    pub key: &'a [&'a str],
    pub sought: Sought,
    pub limit: usize,
    options: &'a WhyOptions,
    start: Instant,
    was_stopped: AtomicBool,
    unsearched: Mutex<BTreeSet<Unsearched>>,
}

impl<'a> Inquiry<'a> {
    pub fn new(
        snapshot: &'a Snapshot<'a>,
        key: &'a [&'a str],
        options: &'a WhyOptions,
        start: Instant,
    ) -> Self {
        let (was_stopped, unsearched) = Default::default();
        let (sought, limit) = (Sought::new(key), options.limit);
        Self { snapshot, key, sought, limit, options, start, was_stopped, unsearched }
    }

    /// A caller that gets true must leave out the work that it has not done.
    pub fn must_stop(&self) -> bool {
        let is_due = self.options.timeout.is_some_and(|most| self.start.elapsed() >= most);
        if is_due {
            self.was_stopped.store(true, Relaxed);
        }
        is_due
    }

    pub fn was_stopped(&self) -> bool {
        self.was_stopped.load(Relaxed)
    }

    pub fn note_unsearched(&self, node: Option<usize>, text: String) {
        let node = node.map(|node| self.node(node).title.clone());
        locked(&self.unsearched).insert(Unsearched { node, text });
    }

    pub fn unsearched(&self) -> Vec<Unsearched> {
        locked(&self.unsearched).iter().cloned().collect()
    }

    /// Works on the items in their order, on all cores, until `is_done` or a stop. Gives the results
    /// of the first items, with none left out in between.
    pub fn each<I: Sync, T: Send>(
        &self,
        items: &[I],
        is_done: impl Fn() -> bool + Sync,
        work: impl Fn(&I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let next = AtomicUsize::new(0);
        let take = || {
            let index = (!is_done() && !self.must_stop()).then(|| next.fetch_add(1, Relaxed))?;
            Some(work(items.get(index)?).map(|result| (index, result)))
        };
        let drain = |_| std::iter::from_fn(take).collect::<Result<Vec<_>>>();
        let shares = match self.snapshot.job.settings.workers.get().min(items.len()) {
            0 => Vec::new(),
            1 => vec![drain(0)?],
            threads => in_parallel(0..threads, drain)?,
        };
        let mut results = Vec::from_iter(shares.into_iter().flatten());
        results.sort_by_key(|(index, _)| *index);
        Ok(results.into_iter().map(|(_, result)| result).collect())
    }

    pub fn node(&self, node: usize) -> &'a Node {
        &self.snapshot.plan.graph.nodes[node]
    }

    /// Names a node in a sentence. A part of a query is named by the words that it stands for.
    pub fn label(&self, node: usize) -> String {
        let written = self.node(node);
        match self.snapshot.plan.graph.query_of(written) {
            Some(query) if query == written.name => format!("query {query}"),
            Some(query) => format!("`{}` in query {query}", &written.name[query.len() + 1..]),
            None => {
                let kind = written.title.split('.').next().unwrap_or_default();
                format!("{kind} {}", written.name)
            }
        }
    }

    pub fn step(&self, node: usize, outcome: Fate, text: String) -> Step {
        let node = self.node(node).title.clone();
        Step { node, outcome, text, key: None, file: None, line: None }
    }
}

/// Names the first few of some files.
pub fn some_of(names: &[String]) -> String {
    const NAMED: usize = 3;
    let named = names[..names.len().min(NAMED)].join(", ");
    match names.len().saturating_sub(NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}
