//! Follows rows through a join.
//!
//! A row that the join stores is waiting or matched, as its mark says, and the engine's own join of the
//! key's stored rows gives its pairs. `departed` deals with the rows that have left the state.

mod departed;
mod meeting;
mod words;

use super::keyed::{self, JoinAnswer};
use super::stored::{Arrival, Lookup, Store};
use super::trace::Tracer;
use crate::data::{Column, NO_POSITION, Scalar};
use crate::error::Result;
use crate::inspect::key_query::KeyQuery;
use crate::ops::shared::state::search;
use crate::ops::stateful::join::{JoinKind, JoinSpec, Maintenance, Match, RememberingJoin};
use crate::ops::stateless::project::{Keying, Select};
use meeting::{MOST_PARTNERS, Meeting};

pub fn follow(
    tracer: &mut Tracer,
    node: usize,
    spec: &JoinSpec,
    keyings: &[Keying],
    select: &Select,
) -> Result<JoinAnswer> {
    let (inquiry, remembered) = (tracer.inquiry, RememberingJoin::layouts(spec));
    // A left row's pairs depend on the other left rows of its key only where the key is joined again.
    let most_rows =
        if spec.maintenance == Maintenance::Recomputed { usize::MAX } else { MOST_PARTNERS };
    let left = || Store { most_rows, ..Store::new(&spec.left.layout, 0) };
    let mut stores = vec![left(), Store::new(&spec.right.layout, 1)];
    match spec.maintenance {
        Maintenance::Delta => stores.push(Store { is_unindexed: true, ..left() }),
        Maintenance::Remembered => stores.extend(remembered.iter().map(|layout| Store {
            has_cells: false,
            most_rows: 0,
            ..Store::new(layout, 0)
        })),
        Maintenance::Append | Maintenance::Recomputed => {}
    }
    let query = KeyQuery::new(inquiry.key, &spec.key_types);
    let (arrivals, stored, finders) =
        Lookup { node, keyings, stores: &stores, query: &query }.run(tracer)?;
    let meeting = Meeting::new(inquiry, (node, spec, select), &stored);
    for arrival in &arrivals {
        match (&arrival.stored, arrival.key()) {
            (Some((tag @ 2.., row)), _) if spec.maintenance == Maintenance::Remembered => {
                let cells = search::unpack([row.row()], stores[*tag].layout).batch.columns;
                as_emitted(tracer, &meeting, arrival, (*tag == 2).then_some(cells))?;
            }
            (Some((tag, row)), _) => {
                is_stored(tracer, &meeting, arrival, *tag > 1 || row.row().is_marked)?
            }
            (None, None) if arrival.keyed.is_some() => meeting.lacks_key(tracer, arrival),
            (None, _) => departed::follow(tracer, &meeting, arrival, &arrivals)?,
        }
    }
    keyed::join(inquiry, tracer.places, (node, spec), finders)
}

fn is_stored(
    tracer: &mut Tracer,
    meeting: &Meeting,
    arrival: &Arrival,
    is_marked: bool,
) -> Result<()> {
    let (spec, trace) = (meeting.spec, arrival.trace.clone());
    let is_lookup = matches!(spec.matching, Match::Latest | Match::Asof);
    if arrival.side == 1 && is_lookup && spec.maintenance != Maintenance::Recomputed {
        let rows = &meeting.stored.rows(arrival.key().unwrap_or_default(), 1).rows;
        let last = rows.last().map(|it| it.row()).filter(|_| spec.matching == Match::Latest);
        let step = match last.filter(|last| !trace.is_in(last.position())) {
            Some(last) => meeting.words.replaced(arrival, tracer.place(last.origin())?),
            None => meeting.words.stored(arrival),
        };
        tracer.end(trace, step);
    } else if !is_marked && (arrival.side == 0 || spec.tracks_right()) {
        meeting.waits(tracer, arrival);
    } else if !spec.kind.emits_pairs() {
        meeting.matched_unpaired(tracer, arrival, trace);
    } else {
        match meeting.pairs(arrival) {
            Some(pairs) if !pairs.is_empty() => {
                meeting.matched(tracer, arrival, trace, pairs, true)?
            }
            Some(_) if !is_marked => tracer.end(trace, meeting.words.stored(arrival)),
            None if !is_marked => tracer.lose(trace, meeting.node),
            _ => meeting.matched_unpaired(tracer, arrival, trace),
        }
    }
    Ok(())
}

/// Follows a row whose outcome a lookup join remembers. The main outlet's rows have `partner`.
fn as_emitted(
    tracer: &mut Tracer,
    meeting: &Meeting,
    arrival: &Arrival,
    partner: Option<Vec<Column>>,
) -> Result<()> {
    let (spec, trace) = (meeting.spec, arrival.trace.clone());
    let left = arrival.keyed.as_ref().map(|it| it.batch.clone());
    let has_partner =
        partner.as_ref().and_then(|cells| cells.get(spec.right.in_pairs.len())).is_some_and(
            |word| i64::values(word).is_some_and(|words| words[0] != Some(NO_POSITION as i64)),
        );
    match (left, partner) {
        (Some(left), Some(cells)) if has_partner => {
            let pair = RememberingJoin::as_emitted(spec, left, cells);
            meeting.matched(tracer, arrival, trace, vec![pair], true)?
        }
        (_, Some(_)) if has_partner || spec.kind == JoinKind::Semi => {
            meeting.matched_unpaired(tracer, arrival, trace)
        }
        _ => meeting.gave_up(tracer, arrival, trace),
    }
    Ok(())
}
