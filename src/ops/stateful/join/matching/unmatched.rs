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

/// Emits the rows with nulls for the other side, if the kind of join asks for that, and reports them.
pub fn emit_unmatched(
    spec: &JoinSpec,
    side: Port,
    rows: Batch,
    cause: UnmatchedCause,
    counts: &mut Counts,
    out: &mut Vec<Emit>,
) {
    let is_emitted = match side {
        Port::Main => spec.kind.emits_unmatched_left(),
        Port::Right => spec.kind.emits_unmatched_right(),
    };
    if is_emitted {
        out.push(Emit::Rows(Outlet::Main, padded(spec, side, &rows)));
    }
    report(spec, side, rows, cause, counts, out);
}

/// Counts the rows, and sends them to their own outlet. If nothing would show them after they were
/// given time to wait, they are rejected, so that they never vanish unseen.
pub fn report(
    spec: &JoinSpec,
    side: Port,
    mut rows: Batch,
    cause: UnmatchedCause,
    counts: &mut Counts,
    out: &mut Vec<Emit>,
) {
    let (count, own, outlet, is_shown, waits) = match side {
        Port::Main => (
            &mut counts.unmatched,
            &spec.left,
            Outlet::Unmatched,
            spec.shows_unmatched_left(),
            spec.left_lifetime().wait,
        ),
        Port::Right => (
            &mut counts.unmatched_right,
            &spec.right,
            Outlet::UnmatchedRight,
            spec.shows_unmatched_right(),
            spec.right_lifetime().wait,
        ),
    };
    *count += rows.rows as u64;
    rows.columns.truncate(own.in_pairs.len());
    if own.has_outlet {
        out.push(Emit::Rows(outlet, rows));
    } else if waits.is_some() && !is_shown {
        let reason = match cause {
            UnmatchedCause::NullKey => "its key is empty, so it can find no partner",
            UnmatchedCause::NoPartner => "it found no partner within `wait`",
        };
        let mut failures = Failures::default();
        (0..rows.rows).for_each(|row| failures.push(row, reason.into()));
        out.push(Emit::Rejected(Rejected(rows, failures)));
    }
}

fn padded(spec: &JoinSpec, side: Port, rows: &Batch) -> Batch {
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
