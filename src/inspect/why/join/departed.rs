//! Works out what became of a row that has come to a join, and that the join no longer stores.
//!
//! Such a row has either matched or given up, and neither leaves a record. The join's counts, the times of
//! the stored rows and the rejects often rule out one of the two, and often prove the partner. Where they
//! do not, the trace forks, and what lies downstream decides.

use super::meeting::{Meeting, port};
use crate::data::{Batch, Micros};
use crate::error::Result;
use crate::inspect::why::report::Fate;
use crate::inspect::why::stored::Arrival;
use crate::inspect::why::trace::{Trace, Tracer};
use crate::ops::operator::Outlet;
use crate::ops::stateful::join::{Maintenance, Match, UnmatchedCause};
use crate::plan::Op;

/// `all` has every trace that has come to the join.
pub fn follow(
    tracer: &mut Tracer,
    meeting: &Meeting,
    arrival: &Arrival,
    all: &[Arrival],
) -> Result<()> {
    let (spec, side, trace) = (meeting.spec, arrival.side, arrival.trace.clone());
    if matches!(spec.maintenance, Maintenance::Delta | Maintenance::Recomputed) {
        tracer.lose(trace, meeting.node);
        return Ok(());
    }
    let (earliest, lifetime) = (tracer.earliest(&trace)?, spec.lifetime(port(side)));
    let is_over = |time: Option<Micros>| {
        time.is_some_and(|it| earliest.saturating_add(it) <= tracer.inquiry.snapshot.now)
    };
    let (is_forgotten, is_due) = (is_over(lifetime.keep), is_over(lifetime.wait.or(lifetime.keep)));
    if side == 1 && matches!(spec.matching, Match::Latest | Match::Asof) {
        return lookup_row(tracer, meeting, arrival, is_forgotten);
    }
    let counts = tracer.inquiry.snapshot.node(meeting.node).counts;
    let is_counted =
        side == 1 && !spec.tracks_right() || [counts.unmatched, counts.unmatched_right][side] > 0;
    let mut may_have_given_up = is_counted && (is_due || spec.matching == Match::Asof);
    if meeting.rejects_unmatched(side) {
        let title = &tracer.inquiry.node(meeting.node).title;
        let rejects = tracer.rejects_of(trace.found)?;
        if rejects.iter().any(|&it| {
            tracer.rejects.found[it].row.node == *title
                && UnmatchedCause::of_reject(&tracer.rejects.found[it].row.reason).is_some()
        }) {
            let mut trace = trace;
            tracer.confirm(&mut trace, meeting.node);
            meeting.gave_up(tracer, arrival, trace);
            return Ok(());
        }
        // The rejects would have shown a row that still holds the value.
        let holds_value = |row: &Batch| !tracer.inquiry.sought.rows(&row.columns, 1).is_empty();
        may_have_given_up &= !(tracer.rejects.is_complete
            && arrival.keyed.as_ref().is_some_and(|it| holds_value(&it.batch)));
    }
    let Guess { pairs, is_certain, is_late, is_complete } =
        guess(tracer, meeting, arrival, all, earliest);
    let stays_when_matched =
        spec.matching == Match::All && (side == 1 || spec.meets_every_partner());
    let may_have_matched =
        (!stays_when_matched || is_forgotten) && !(is_complete && pairs.is_empty());
    let has_pairs = may_have_matched && !pairs.is_empty();
    match (may_have_matched, may_have_given_up) {
        (false, false) => tracer.lose(trace, meeting.node),
        (false, true) => meeting.gave_up(tracer, arrival, trace),
        _ if has_pairs && is_certain && !(may_have_given_up && is_late) => {
            meeting.matched(tracer, arrival, trace, pairs, true)?
        }
        (true, false) if !has_pairs || !spec.kind.emits_pairs() => {
            meeting.matched_unpaired(tracer, arrival, trace)
        }
        (true, false) => {
            let [guessed, other] = tracer.fork(trace);
            meeting.matched(tracer, arrival, guessed, pairs, false)?;
            meeting.matched_unpaired(tracer, arrival, other);
        }
        (true, true) => either(tracer, meeting, arrival, trace, (pairs, is_late))?,
    }
    Ok(())
}

fn either(
    tracer: &mut Tracer,
    meeting: &Meeting,
    arrival: &Arrival,
    trace: Trace,
    (pairs, is_late): (Vec<Batch>, bool),
) -> Result<()> {
    let [first, second, third, other] = tracer.fork(trace);
    let (unknown, guessed, unmatched) = match (pairs.is_empty(), is_late) {
        (true, _) => (Some(first), None, second),
        (false, true) => (None, Some(second), first),
        (false, false) => (None, Some(first), third),
    };
    if let Some(unknown) = unknown {
        let text = format!(
            "no longer at {}, which does not record whether it matched or expired",
            meeting.words.label
        );
        tracer.end(unknown, meeting.words.step(arrival, Fate::Unknown, text));
    }
    guessed.map_or(Ok(()), |guessed| meeting.matched(tracer, arrival, guessed, pairs, false))?;
    meeting.gave_up(tracer, arrival, unmatched);
    meeting.matched_unpaired(tracer, arrival, other);
    Ok(())
}

fn lookup_row(
    tracer: &mut Tracer,
    meeting: &Meeting,
    arrival: &Arrival,
    is_forgotten: bool,
) -> Result<()> {
    let (trace, words) = (arrival.trace.clone(), &meeting.words);
    let rows = arrival.key().map_or(&[][..], |key| &meeting.stored.rows(key, 1).rows);
    let step = match rows.last() {
        Some(later) if meeting.spec.matching == Match::Latest => {
            words.replaced(arrival, tracer.place(later.row().origin())?)
        }
        _ if is_forgotten => words.step(
            arrival,
            Fate::Expired,
            format!("expired at {}, since `keep` has ended", words.label),
        ),
        _ => words.step(arrival, Fate::Unknown, format!("no longer stored at {}", words.label)),
    };
    tracer.end(trace, step);
    Ok(())
}

/// What the rows at hand say of a row's partners.
#[derive(Default)]
struct Guess {
    pairs: Vec<Batch>,
    /// If the row has matched, these are its pairs.
    is_certain: bool,
    /// The partner may have come after the row's time was up.
    is_late: bool,
    /// Every row that could have been a partner is still stored.
    is_complete: bool,
}

fn guess(
    tracer: &Tracer,
    meeting: &Meeting,
    arrival: &Arrival,
    all: &[Arrival],
    earliest: Micros,
) -> Guess {
    let (spec, Some(key)) = (meeting.spec, arrival.key()) else { return Guess::default() };
    if spec.matching == Match::Once {
        // A partner has left the state too, so it is at hand only if it holds the value as well.
        let mut others = all
            .iter()
            .filter(|it| it.side != arrival.side && it.stored.is_none() && it.key() == Some(key));
        let other =
            others.next().filter(|first| others.all(|it| it.trace.words == first.trace.words));
        let joined = other.and_then(|other| {
            let [left, right] = if arrival.side == 0 { [arrival, other] } else { [other, arrival] };
            meeting.join([left.keyed.clone()?, right.keyed.clone()?])
        });
        return Guess {
            pairs: joined.map_or(Vec::new(), |it| meeting.own_pairs(arrival, &it)),
            ..Guess::default()
        };
    }
    let Some(pairs) = meeting.pairs(arrival).filter(|_| arrival.side == 0) else {
        return Guess::default();
    };
    let is_complete = keeps_every_right_row(tracer, meeting.node);
    let partner = pairs.first().map(|pair| meeting.partner(0, pair)).unwrap_or_default();
    let mut rows = meeting.stored.rows(key, 1).rows.iter().map(|it| it.row());
    let came = rows
        .find(|row| row.position().eq(partner.iter().copied()))
        .map_or(Micros::MAX, |it| it.arrived_at());
    let lifetime = spec.left_lifetime();
    let is_only_one = is_complete && meeting.stored.rows(key, 1).count == 1;
    Guess {
        pairs,
        is_certain: spec.matching != Match::All
            && (came <= earliest || is_only_one && spec.matching == Match::Latest)
            || !spec.kind.emits_pairs(),
        is_late: came
            > earliest.saturating_add(lifetime.wait.or(lifetime.keep).unwrap_or(Micros::MAX)),
        is_complete,
    }
}

/// Whether a join stores as many right rows as it was ever given, so that none has been replaced or
/// forgotten.
fn keeps_every_right_row(tracer: &Tracer, node: usize) -> bool {
    let (snapshot, input) = (tracer.inquiry.snapshot, *tracer.inquiry.node(node).inputs[1]);
    input.outlet == Outlet::Main
        && matches!(snapshot.plan.ops[input.node], Op::Source(_) | Op::Map(_) | Op::Distinct { .. })
        && snapshot.node(input.node).counts.emitted == snapshot.node(node).levels.stored
}
