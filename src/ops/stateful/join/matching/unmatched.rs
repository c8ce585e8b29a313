//! Counts the rows that found no partner, and sends them to the join's output, its `unmatched`
//! outlet or the rejects.

use std::sync::Arc;

use crate::data::{Batch, Column, Counts, Failures, NO_POSITION};
use crate::ops::operator::{Emit, Outlet, Port, Rejected};
use crate::ops::stateful::join::spec::JoinSpec;

#[derive(Clone, Copy)]
pub enum UnmatchedCause {
    NullKey,
    NoPartner,
}

impl UnmatchedCause {
    /// The rejects give this as the reason.
    fn reason(self) -> &'static str {
        match self {
            Self::NullKey => "its key is empty, so it can find no partner",
            Self::NoPartner => "it found no partner within `wait`",
        }
    }

    pub fn of_reject(reason: &str) -> Option<Self> {
        [Self::NullKey, Self::NoPartner].into_iter().find(|cause| reason.contains(cause.reason()))
    }
}

/// Emits the rows with nulls for the other side, if the kind of join asks for that, and reports them.
pub fn emit_unmatched(
    spec: &JoinSpec,
    side: Port,
    rows: Batch,
    cause: UnmatchedCause,
    counts: &mut Counts,
    out: &mut Vec<Emit>,
) {
    emit_padded(spec, side, &rows, out);
    report(spec, side, rows, cause, counts, out);
}

/// Inserts or retracts rows without a partner in every output that shows them, and counts nothing.
pub fn show_unmatched(spec: &JoinSpec, side: Port, rows: Batch, out: &mut Vec<Emit>) {
    emit_padded(spec, side, &rows, out);
    to_outlets(spec, side, rows, spec.lifetime(side).wait.is_none(), out);
}

/// Counts the rows, and sends them to their own outlets. If nothing would show them after they were
/// given time to wait, they are rejected, so that they never vanish unseen.
pub fn report(
    spec: &JoinSpec,
    side: Port,
    mut rows: Batch,
    cause: UnmatchedCause,
    counts: &mut Counts,
    out: &mut Vec<Emit>,
) {
    let (count, is_shown) = match side {
        Port::Main => (&mut counts.unmatched, spec.shows_unmatched_left()),
        Port::Right => (&mut counts.unmatched_right, spec.shows_unmatched_right()),
    };
    *count += rows.rows as u64;
    let gives_up = spec.lifetime(side).wait.is_some();
    if is_shown || !gives_up {
        // A row without a key is never stored, so it is shown as waiting here.
        let is_waiting = !spec.streaming || !gives_up && matches!(cause, UnmatchedCause::NullKey);
        return to_outlets(spec, side, rows, is_waiting, out);
    }
    let mut failures = Failures::default();
    (0..rows.rows).for_each(|row| failures.push(row, cause.reason().into()));
    rows.columns.truncate(spec.side(side).in_pairs.len());
    out.push(Emit::Rejected(Rejected(rows, failures)));
}

fn to_outlets(spec: &JoinSpec, side: Port, mut rows: Batch, is_waiting: bool, out: &mut Vec<Emit>) {
    let own = spec.side(side);
    rows.columns.truncate(own.in_pairs.len());
    if own.shows_waiting && is_waiting {
        out.push(Emit::Rows(Outlet::waiting(side), rows.clone()));
    }
    if own.has_outlet {
        out.push(Emit::Rows(Outlet::unmatched(side), rows));
    }
}

fn emit_padded(spec: &JoinSpec, side: Port, rows: &Batch, out: &mut Vec<Emit>) {
    let is_emitted = match side {
        Port::Main => spec.kind.emits_unmatched_left(),
        Port::Right => spec.kind.emits_unmatched_right(),
    };
    if is_emitted {
        out.push(Emit::Rows(Outlet::Main, padded(spec, side, rows)));
    }
}

/// Gives one side's rows nulls for the other side.
pub fn padded(spec: &JoinSpec, side: Port, rows: &Batch) -> Batch {
    let (own, other) = match side {
        Port::Main => (&spec.left, &spec.right),
        Port::Right => (&spec.right, &spec.left),
    };
    let mut batch = rows.clone();
    batch.columns.truncate(own.in_pairs.len());
    let (columns_at, words_at) = match side {
        Port::Main => (batch.columns.len(), batch.positions.len()),
        Port::Right => (0, 0),
    };
    let nowhere = Arc::new(vec![NO_POSITION; rows.rows]);
    batch.columns.splice(columns_at..columns_at, vec![Column::Null; other.in_pairs.len()]);
    batch.positions.splice(words_at..words_at, vec![nowhere; other.layout.position_words]);
    batch
}
