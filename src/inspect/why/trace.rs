//! Keeps the traces of the rows that are followed, as they go from node to node.
//!
//! A *trace* is one row on one edge, with the steps that led there. Its cells are unknown once it has met
//! a partner that cannot be told, but its position still finds it in a later join's state.
//!
//! Where the state does not say what a node did, the trace *forks* into the alternatives. A stored row or
//! an output that shows a trace *confirms* the alternatives that it took. In the end only one alternative
//! of each fork is kept, and its paths are certain only if it was confirmed.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::rc::Rc;

use super::found::FoundRow;
use super::inquiry::Inquiry;
use super::rejected::Rejects;
use super::report::{Fate, Step};
use super::retained::{Place, Places};
use crate::data::{Batch, Micros};
use crate::error::Result;
use crate::ops::operator::{Outlet, Rejected};
use crate::plan::topology::Edge;
use crate::protocol::ReceiptId;

/// One row is followed in at most this many ways.
const MOST_TRACES: usize = 2000;

#[derive(Clone, Default)]
pub struct Trace {
    /// The trace is of the found row with this index.
    pub found: usize,
    pub steps: Vec<Rc<Step>>,
    /// The batch has this one row, if its cells are known.
    pub row: Option<Batch>,
    /// The row's position has these words, from the word `offset` on.
    pub words: Vec<u64>,
    pub offset: usize,
    /// Each fork on the way is listed with the alternative that this trace took.
    pub choices: Vec<(usize, usize)>,
    /// Something on the way has been guessed, and nothing has shown the trace since.
    pub is_doubted: bool,
    /// The row may have met this end since it was last shown, at a condition that could not be tested.
    pub possible_end: Option<Rc<str>>,
    /// This node was the last to show the trace.
    pub seen_at: Option<usize>,
}

impl Trace {
    pub fn new(found: usize) -> Self {
        Self { found, ..Self::default() }
    }

    pub fn with_row(self, row: Batch) -> Self {
        let words = row.positions.iter().map(|words| words[0]).collect();
        Self { row: Some(row), words, offset: 0, ..self }
    }

    pub fn without_row(self) -> Self {
        Self { row: None, ..self }
    }

    pub fn doubted(self) -> Self {
        Self { is_doubted: true, ..self }
    }

    pub fn after(mut self, step: Step) -> Self {
        self.steps.push(Rc::new(step));
        self
    }

    /// Whether a row at this position is the trace's, or is made of it.
    pub fn is_in(&self, position: impl Iterator<Item = u64>) -> bool {
        position.skip(self.offset).take(self.words.len()).eq(self.words.iter().copied())
    }
}

pub struct Tracer<'a> {
    pub inquiry: &'a Inquiry<'a>,
    pub places: &'a Places,
    pub rejects: Rejects,
    pub found: Vec<FoundRow>,
    /// More rows hold the value than are in `found`.
    pub has_more: bool,
    /// Some rows that were read could not be searched, so the state and the outputs may have others.
    pub has_gaps: bool,
    /// Each node has the traces that have come to it, each with the input that it came by.
    arrived: Vec<Vec<(usize, Trace)>>,
    pub ended: Vec<Trace>,
    /// Each fork has the first of its alternatives that is confirmed.
    pub forks: Vec<Option<usize>>,
    /// Each found row has been sent on this many times.
    sent: HashMap<usize, usize>,
    first_reads: OnceCell<HashMap<ReceiptId, Micros>>,
}

impl<'a> Tracer<'a> {
    pub fn new(inquiry: &'a Inquiry<'a>, places: &'a Places, rejects: Rejects) -> Self {
        Self {
            inquiry,
            places,
            rejects,
            found: Vec::new(),
            has_more: false,
            has_gaps: false,
            arrived: vec![Vec::new(); inquiry.snapshot.plan.ops.len()],
            ended: Vec::new(),
            forks: Vec::new(),
            sent: HashMap::new(),
            first_reads: OnceCell::new(),
        }
    }

    /// Starts a trace, unless the limit has been reached.
    pub fn start(&mut self, found: FoundRow) -> Option<Trace> {
        if self.found.len() >= self.inquiry.limit {
            self.has_more = true;
            return None;
        }
        self.found.push(found);
        Some(Trace::new(self.found.len() - 1))
    }

    pub fn take_arrivals(&mut self, node: usize) -> Vec<(usize, Trace)> {
        std::mem::take(&mut self.arrived[node])
    }

    pub fn is_read(&self, node: usize, outlet: Outlet) -> bool {
        self.inquiry.snapshot.plan.graph.readers(Edge { node, outlet }).next().is_some()
    }

    /// Hands a trace to the nodes that read an outlet.
    pub fn send(&mut self, node: usize, outlet: Outlet, trace: Trace) {
        let (inquiry, edge) = (self.inquiry, Edge { node, outlet });
        let sent = self.sent.entry(trace.found).or_default();
        *sent += 1;
        if *sent > MOST_TRACES {
            let text = format!(
                "not followed beyond {}, since it goes on in too many ways",
                inquiry.label(node)
            );
            return self.end(trace, inquiry.step(node, Fate::Unknown, text));
        }
        if outlet == Outlet::Main && !self.is_read(node, outlet) {
            let text = format!("given out by {}, which nothing reads", inquiry.label(node));
            return self.end(trace, inquiry.step(node, Fate::Filtered, text));
        }
        for (reader, slot) in inquiry.snapshot.plan.graph.readers(edge) {
            let is_doubted = trace.is_doubted || self.predates(&trace, reader);
            self.arrived[reader].push((slot, Trace { is_doubted, ..trace.clone() }));
        }
    }

    /// Whether a row came before a node was added or edited. An edit of a table applies to all rows.
    pub fn predates(&self, trace: &Trace, node: usize) -> bool {
        let (snapshot, written) = (self.inquiry.snapshot, self.inquiry.node(node));
        let since = snapshot.manifest.revisions.get(&written.title).map_or(0, |it| it.since);
        let predates = self.found[trace.found].origin.is_some_and(|origin| origin < since)
            && !written.inputs.iter().any(|input| snapshot.plan.is_table(**input));
        if predates {
            let text =
                format!("what {} did before it was added or last edited", self.inquiry.label(node));
            self.inquiry.note_unsearched(Some(node), text);
        }
        predates
    }

    pub fn end(&mut self, trace: Trace, step: Step) {
        self.ended.push(trace.without_row().after(step));
    }

    /// Ends a trace at a node that was not searched, or that does not store it though it should.
    pub fn lose(&mut self, trace: Trace, node: usize) {
        let label = self.inquiry.label(node);
        let text = match self.inquiry.was_stopped() {
            true => {
                format!("not followed beyond the input of {label}, since the search was stopped")
            }
            false => format!("not found at {label}, which it may have come to"),
        };
        self.end(
            Trace { is_doubted: false, ..trace },
            self.inquiry.step(node, Fate::Unknown, text),
        );
    }

    /// Ends a trace if a step has rejected its row, and else gives it back.
    pub fn unless_rejected(
        &mut self,
        trace: Trace,
        node: usize,
        rejected: Vec<Rejected>,
    ) -> Option<Trace> {
        let reason =
            rejected.into_iter().find_map(|Rejected(_, failures)| failures.into_rows().pop());
        let Some((_, reason)) = reason else { return Some(trace) };
        let text = format!("rejected by {}: {reason}", self.inquiry.label(node));
        self.end(trace, self.inquiry.step(node, Fate::Rejected, text));
        None
    }

    /// Makes `N` alternatives. The first stands if none is confirmed, and else the first that is.
    pub fn fork<const N: usize>(&mut self, trace: Trace) -> [Trace; N] {
        self.forks.push(None);
        std::array::from_fn(|alternative| {
            let mut own = trace.clone();
            own.choices.push((self.forks.len() - 1, alternative));
            own
        })
    }

    /// Notes that the state or the output of a node shows the trace.
    pub fn confirm(&mut self, trace: &mut Trace, node: usize) {
        (trace.is_doubted, trace.possible_end, trace.seen_at) = (false, None, Some(node));
        for &(fork, alternative) in &trace.choices {
            self.forks[fork] = Some(self.forks[fork].map_or(alternative, |it| it.min(alternative)));
        }
    }

    pub fn place(&self, origin: u64) -> Result<Place> {
        self.places.of(self.inquiry.snapshot, origin)
    }

    /// Gives a time before which a trace's row cannot have come to any node.
    pub fn earliest(&self, trace: &Trace) -> Result<Micros> {
        let snapshot = self.inquiry.snapshot;
        if self.first_reads.get().is_none() {
            let mut times = HashMap::new();
            for commit in snapshot.ledger.commits() {
                let commit = commit?;
                let now = if commit.is_approximate { 0 } else { commit.now };
                commit.readings.iter().for_each(|it| _ = times.entry(it.receipt).or_insert(now));
            }
            _ = self.first_reads.set(times);
        }
        let origin = self.found[trace.found].origin;
        let receipt = origin.map_or(Ok(None), |origin| snapshot.origins.receipt_at(origin))?;
        Ok(receipt.and_then(|id| self.first_reads.get()?.get(&id).copied()).unwrap_or(0))
    }

    /// Finds the rejects of a found row. A file's name may be used again, so an earlier commit's do
    /// not count.
    pub fn rejects_of(&self, found: usize) -> Result<Vec<usize>> {
        let snapshot = self.inquiry.snapshot;
        let Some(origin) = self.found[found].origin.filter(|_| !self.rejects.found.is_empty())
        else {
            return Ok(Vec::new());
        };
        let place = snapshot.origins.locate(origin)?;
        let Some((id, (file, line))) = snapshot.origins.receipt_at(origin)?.zip(place) else {
            return Ok(Vec::new());
        };
        let last = snapshot.ledger.receipt(id)?.commit;
        let earlier =
            snapshot.ledger.receipts().map_while(|it| it.ok().filter(|(other, _)| *other < id));
        let mut same_place = self
            .rejects
            .found
            .iter()
            .enumerate()
            .filter(|(_, it)| (&*it.row.file, it.row.line) == (&*file, line))
            .peekable();
        // A file that has grown was also read in earlier commits than its last.
        let before = match same_place.peek() {
            Some(_) => {
                earlier.filter(|(_, it)| it.key.name == *file).map(|(_, it)| it.commit).max()
            }
            None => None,
        };
        let is_own = |commit: u64| commit >= last || before.is_none_or(|before| commit > before);
        Ok(same_place.filter(|(_, it)| is_own(it.commit)).map(|(index, _)| index).collect())
    }
}

impl Step {
    pub(super) fn with_key(self, key: &str) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    pub(super) fn at(self, Place { file, line }: Place) -> Self {
        Self { file, line, ..self }
    }
}
