//! Words the steps of a row at one join, with the names that the topology or the query has.

use crate::inspect::hints::held_files;
use crate::inspect::why::inquiry::{Inquiry, some_of};
use crate::inspect::why::report::{Fate, Step, place};
use crate::inspect::why::retained::Place;
use crate::inspect::why::stored::{Arrival, Stored, describe};
use crate::ops::stateful::join::{JoinSpec, Maintenance, Match};
use crate::plan::topology::{Join, NodeKind};

pub struct Words<'a> {
    inquiry: &'a Inquiry<'a>,
    node: usize,
    spec: &'a JoinSpec,
    written: &'a Join,
    pub label: String,
    /// Each side has the name of its input, and the held files that feed it.
    inputs: [(String, Vec<String>); 2],
}

impl<'a> Words<'a> {
    pub fn new(inquiry: &'a Inquiry<'a>, node: usize, spec: &'a JoinSpec) -> Self {
        let NodeKind::Join(written) = &inquiry.node(node).kind else {
            unreachable!("it is a join")
        };
        let input = |side: usize| {
            let (graph, input) = (&inquiry.snapshot.plan.graph, *inquiry.node(node).inputs[side]);
            let name = graph.edge_name(input);
            let query = graph.query_of(inquiry.node(input.node));
            let part = query.and_then(|query| name.strip_prefix(&format!("{query}/")));
            let name = match part.map(|part| part.strip_prefix("from ").ok_or(part)) {
                Some(Ok(table)) => table.into(),
                Some(Err(part)) => format!("`{part}`"),
                None => name,
            };
            let held = held_files(inquiry.snapshot, node, side).into_iter().map(|it| it.file);
            (name, held.collect())
        };
        Self { inquiry, node, spec, written, label: inquiry.label(node), inputs: [0, 1].map(input) }
    }

    pub fn step(&self, arrival: &Arrival, outcome: Fate, text: String) -> Step {
        let key = arrival.key().map(|key| describe(key, &self.spec.key_types));
        Step { key, ..self.inquiry.step(self.node, outcome, text) }
    }

    fn is_in_query(&self) -> bool {
        self.inquiry.snapshot.plan.graph.query_of(self.inquiry.node(self.node)).is_some()
    }

    /// The columns between the parts of a query have names that its author has not written.
    fn key_names(&self, side: usize) -> String {
        if self.is_in_query() {
            return "the key".into();
        }
        Vec::from_iter(self.written.keys[side].iter().map(|it| it.as_str())).join(", ")
    }

    /// Describes the partners of a row, as in "users with user_id `7`".
    pub fn partners(&self, arrival: &Arrival) -> String {
        let (other, types) = (1 - arrival.side, &self.spec.key_types);
        let name = &self.inputs[other].0;
        match arrival.key().filter(|_| !self.written.keys[other].is_empty()) {
            Some(key) => {
                format!("{name} with {} `{}`", self.key_names(other), describe(key, types))
            }
            None => name.clone(),
        }
    }

    pub fn waiting(&self, arrival: &Arrival, stored: &Stored) -> Step {
        let (key, other) = (arrival.key().unwrap_or_default(), 1 - arrival.side);
        let ((name, held), spec) = (&self.inputs[other], self.spec);
        let mut text = format!("waiting at {} for a row of {}", self.label, self.partners(arrival));
        let has_rows = stored.rows(key, other).count + stored.rows(key, 2).count * arrival.side > 0;
        match &self.written.condition {
            _ if spec.matching == Match::Asof && spec.maintenance == Maintenance::Recomputed => {
                text += " at or before its time"
            }
            _ if spec.matching == Match::Asof => text += " at or after its time",
            Some(condition) if has_rows => text += &format!(" that meets `{}`", condition.as_str()),
            _ if has_rows && spec.matching == Match::Once => text += " that is not yet paired",
            _ => {}
        }
        if let Some(similar) =
            stored.similar(key, &spec.key_types).filter(|_| !has_rows && other == 1)
        {
            text += &format!("; {name} has `{similar}`, which is spelled otherwise");
        }
        if !held.is_empty() {
            text += &format!("; that row may be in a held file ({})", some_of(held));
        }
        self.step(arrival, Fate::Waiting, text)
    }

    /// A query's author does not choose the sides, so a row on either waits alike.
    pub fn stored(&self, arrival: &Arrival) -> Step {
        let (label, partners) = (&self.label, self.partners(arrival));
        match self.is_in_query() && self.spec.kind.emits_pairs() && self.spec.matching == Match::All
        {
            true => self.step(
                arrival,
                Fate::Waiting,
                format!("waiting at {label} for a row of {partners}"),
            ),
            false => self.step(
                arrival,
                Fate::Stored,
                format!("stored at {label}, for the rows of {partners}"),
            ),
        }
    }

    pub fn replaced(&self, arrival: &Arrival, later: Place) -> Step {
        let (label, named) = (&self.label, place(later.file.as_deref(), later.line));
        let text = format!("replaced at {label} by {named}, a later row with the same key");
        self.step(arrival, Fate::Replaced, text).at(later)
    }

    pub fn matched(&self, arrival: &Arrival, partner: Option<(Place, bool)>) -> Step {
        let Some((partner, is_certain)) = partner else {
            let text =
                format!("matched at {} with a row of {}", self.label, self.partners(arrival));
            return self.step(arrival, Fate::Matched, text);
        };
        let (named, doubt) = (
            place(partner.file.as_deref(), partner.line),
            if is_certain { "" } else { ", probably" },
        );
        self.step(arrival, Fate::Matched, format!("matched at {}{doubt} with {named}", self.label))
            .at(partner)
    }

    pub fn without_key(&self, arrival: &Arrival) -> String {
        let its = if self.is_in_query() { "" } else { "its key " };
        format!("{its}{} is empty", self.key_names(arrival.side))
    }
}
