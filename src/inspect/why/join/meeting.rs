//! Sends a trace on from a join for each thing that can have happened to its row there.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use super::words::Words;
use crate::data::{Batch, NO_POSITION, origin};
use crate::error::Result;
use crate::inspect::why::inquiry::Inquiry;
use crate::inspect::why::maps;
use crate::inspect::why::report::{Fate, Step};
use crate::inspect::why::stored::{Arrival, Stored};
use crate::inspect::why::trace::{Trace, Tracer};
use crate::ops::operator::{Emit, KeyFunction, KeyRows, Outlet, Port};
use crate::ops::shared::keys::Keyed;
use crate::ops::shared::state::search;
use crate::ops::stateful::join::{
    BatchJoin, JoinKind, JoinSpec, Maintenance, Match, padded, show_unmatched,
};
use crate::ops::stateless::project::Select;

type Joined = Option<Rc<[Batch]>>;

/// A row is followed with this many of its partners.
pub const MOST_PARTNERS: usize = 20;

pub struct Meeting<'a> {
    pub node: usize,
    pub spec: &'a JoinSpec,
    select: &'a Select,
    pub stored: &'a Stored,
    pub words: Words<'a>,
    /// Where all rows of a key are joined together, that is done once for each key.
    joined: RefCell<HashMap<Vec<u8>, Joined>>,
}

pub fn port(side: usize) -> Port {
    [Port::Main, Port::Right][side]
}

impl<'a> Meeting<'a> {
    pub fn new(
        inquiry: &'a Inquiry<'a>,
        (node, spec, select): (usize, &'a JoinSpec, &'a Select),
        stored: &'a Stored,
    ) -> Self {
        Self {
            node,
            spec,
            select,
            stored,
            words: Words::new(inquiry, node, spec),
            joined: RefCell::default(),
        }
    }

    fn stored_rows(&self, key: &[u8], side: usize) -> Keyed {
        let tags = if side == 0 { &[0, 2][..] } else { &[1] };
        let rows = tags.iter().flat_map(|&tag| &self.stored.rows(key, tag).rows);
        search::unpack(rows.map(|it| it.row()), &self.spec.side(port(side)).layout)
    }

    /// Joins rows of one key as `run` would.
    pub fn join(&self, sides: [Keyed; 2]) -> Option<Rc<[Batch]>> {
        let (inputs, mut out) =
            (sides.map(|rows| KeyRows { ends: vec![rows.batch.rows], rows }), Vec::new());
        if inputs.iter().all(|input| input.rows.batch.rows > 0) {
            let spec = JoinSpec { kind: JoinKind::Inner, ..self.spec.clone() };
            BatchJoin::new(&spec).apply(&inputs, &mut out).ok()?;
        }
        let pairs =
            |emit| if let Emit::Rows(Outlet::Main, batch) = emit { Some(batch) } else { None };
        Some(out.into_iter().filter_map(pairs).collect())
    }

    /// Gives a row's pairs with the rows that are stored now, or `None` if those cannot be told.
    pub fn pairs(&self, arrival: &Arrival) -> Option<Vec<Batch>> {
        let (key, own) = (arrival.key()?, arrival.keyed.clone()?);
        let is_whole =
            |tag| self.stored.rows(key, tag).count == self.stored.rows(key, tag).rows.len();
        let joined = match (self.spec.maintenance, arrival.side) {
            (Maintenance::Recomputed, _) if is_whole(0) && is_whole(1) => {
                let join = || self.join([0, 1].map(|side| self.stored_rows(key, side)));
                self.joined.borrow_mut().entry(key.into()).or_insert_with(join).clone()?
            }
            (Maintenance::Recomputed, _) => return None,
            (_, 0) => self.join([own, self.stored_rows(key, 1)]).filter(|_| is_whole(1))?,
            _ => self.join([self.stored_rows(key, 0), own])?,
        };
        Some(self.own_pairs(arrival, &joined))
    }

    pub fn own_pairs(&self, arrival: &Arrival, joined: &[Batch]) -> Vec<Batch> {
        let skipped = arrival.side * self.spec.left.layout.position_words;
        let rows = joined.iter().flat_map(|batch| (0..batch.rows).map(move |row| (batch, row)));
        let own = rows.filter(|(batch, row)| {
            arrival.trace.is_in(batch.positions[skipped..].iter().map(|it| it[*row]))
        });
        own.take(MOST_PARTNERS).map(|(batch, row)| batch.take(&[row as u32])).collect()
    }

    /// Gives the position of the other side's row in a pair.
    pub fn partner(&self, side: usize, pair: &Batch) -> Vec<u64> {
        let (left, right) = pair.positions.split_at(self.spec.left.layout.position_words);
        [right, left][side].iter().map(|words| words[0]).collect()
    }

    pub fn matched(
        &self,
        tracer: &mut Tracer,
        arrival: &Arrival,
        trace: Trace,
        pairs: Vec<Batch>,
        is_certain: bool,
    ) -> Result<()> {
        if !self.spec.kind.emits_pairs() {
            self.matched_unpaired(tracer, arrival, trace);
            return Ok(());
        }
        if pairs.len() == MOST_PARTNERS {
            let text =
                format!("the partners after a row's first {MOST_PARTNERS} at {}", self.words.label);
            tracer.inquiry.note_unsearched(Some(self.node), text);
        }
        for pair in pairs {
            let partner = origin(self.partner(arrival.side, &pair).into_iter());
            let partner = (partner != NO_POSITION).then(|| tracer.place(partner)).transpose()?;
            let step = self.words.matched(arrival, partner.map(|it| (it, is_certain)));
            let trace = Trace { is_doubted: trace.is_doubted || !is_certain, ..trace.clone() };
            maps::emit(tracer, self.node, self.select, trace.with_row(pair).after(step));
        }
        Ok(())
    }

    /// Follows a row whose partner is unknown, or is of no account.
    pub fn matched_unpaired(&self, tracer: &mut Tracer, arrival: &Arrival, mut trace: Trace) {
        let (words, spec) = (&self.words, self.spec);
        match (spec.kind, arrival.side, &arrival.keyed) {
            (JoinKind::Semi | JoinKind::Anti, 1, _) => {
                return tracer.end(trace, words.stored(arrival));
            }
            (JoinKind::Anti, ..) => {
                let text = format!(
                    "filtered out by {}, since there is a row of {}",
                    words.label,
                    words.partners(arrival)
                );
                return tracer.end(trace, words.step(arrival, Fate::Filtered, text));
            }
            (JoinKind::Semi, _, Some(own)) => {
                trace = trace.with_row(padded(spec, Port::Main, &own.batch))
            }
            _ => {
                trace.offset += arrival.side * spec.left.layout.position_words;
                trace.row = None;
            }
        }
        maps::emit(tracer, self.node, self.select, trace.after(words.matched(arrival, None)));
    }

    pub fn waits(&self, tracer: &mut Tracer, arrival: &Arrival) {
        let is_table =
            matches!(self.spec.maintenance, Maintenance::Delta | Maintenance::Recomputed);
        let step = self.words.waiting(arrival, self.stored);
        self.without_partner(tracer, arrival, arrival.trace.clone(), step, (true, is_table));
    }

    pub fn lacks_key(&self, tracer: &mut Tracer, arrival: &Arrival) {
        let (label, cause) = (&self.words.label, self.words.without_key(arrival));
        let step = match self.rejects_unmatched(arrival.side) {
            true => {
                self.words.step(arrival, Fate::Rejected, format!("rejected by {label}: {cause}"))
            }
            false => self.words.step(
                arrival,
                Fate::Unmatched,
                format!("unmatched at {label}, since {cause}"),
            ),
        };
        let never_gives_up = self.spec.lifetime(port(arrival.side)).wait.is_none();
        self.without_partner(tracer, arrival, arrival.trace.clone(), step, (never_gives_up, true));
    }

    /// Follows a row that has a key, and is unmatched for good.
    pub fn gave_up(&self, tracer: &mut Tracer, arrival: &Arrival, trace: Trace) {
        let (label, partners) = (&self.words.label, self.words.partners(arrival));
        let lifetime = self.spec.lifetime(port(arrival.side));
        let (limit, time) =
            if lifetime.wait.is_some() { ("wait", lifetime.wait) } else { ("keep", lifetime.keep) };
        let is_due = |earliest: i64| {
            time.is_some_and(|it| earliest.saturating_add(it) <= tracer.inquiry.snapshot.now)
        };
        let (outcome, mut text) = match tracer.earliest(&trace).is_ok_and(is_due) {
            true if self.spec.matching != Match::Asof => (
                Fate::Expired,
                format!(
                    "expired and unmatched at {label}, since no row of {partners} came within `{limit}`"
                ),
            ),
            _ => (
                Fate::Unmatched,
                format!("unmatched at {label}, since no row of {partners} fitted it in time"),
            ),
        };
        text.extend(self.rejects_unmatched(arrival.side).then_some(", so it was rejected"));
        self.without_partner(
            tracer,
            arrival,
            trace,
            self.words.step(arrival, outcome, text),
            (false, true),
        );
    }

    /// Whether a row that is unmatched for good goes to the rejects, since no output shows it.
    pub fn rejects_unmatched(&self, side: usize) -> bool {
        let is_shown = [self.spec.shows_unmatched_left(), self.spec.shows_unmatched_right()][side];
        !is_shown && self.spec.lifetime(port(side)).wait.is_some()
    }

    /// Ends one path with `step`, and starts one for each output that shows the row as waiting or as unmatched.
    fn without_partner(
        &self,
        tracer: &mut Tracer,
        arrival: &Arrival,
        trace: Trace,
        step: Step,
        (is_waiting, is_unmatched): (bool, bool),
    ) {
        let (spec, side, mut shown) = (self.spec, port(arrival.side), Vec::new());
        let (own, is_known) = match &arrival.keyed {
            Some(keyed) => (keyed.batch.clone(), true),
            None => (Batch::default(), false),
        };
        if is_unmatched {
            show_unmatched(spec, side, own.clone(), &mut shown);
            shown.retain(
                |emit| !matches!(emit, Emit::Rows(outlet, _) if *outlet == Outlet::waiting(side)),
            );
        }
        if is_waiting && spec.side(side).shows_waiting {
            let mut own = own;
            own.columns.truncate(spec.side(side).in_pairs.len());
            shown.push(Emit::Rows(Outlet::waiting(side), own));
        }
        // To have no partner is what an anti join asks of a row, so that is no end of its own.
        if !(spec.kind == JoinKind::Anti && side == Port::Main && is_unmatched) {
            tracer.end(trace.clone(), step.clone());
        }
        for emit in shown {
            let Emit::Rows(outlet, row) = emit else { continue };
            let mut trace = trace.clone().after(step.clone());
            trace.offset += usize::from(outlet == Outlet::Main)
                * arrival.side
                * spec.left.layout.position_words;
            let trace = if is_known { trace.with_row(row) } else { trace.without_row() };
            match outlet {
                Outlet::Main => maps::emit(tracer, self.node, self.select, trace),
                _ => tracer.send(self.node, outlet, trace),
            }
        }
    }
}
