//! Follows rows through the nodes that pick among the rows of a key: distincts, windows and top nodes.
//!
//! A distinct of a stream stores the position of the row that passed. The others store their input, so
//! their own function is run on the key's rows again.

use std::collections::HashMap;

use super::keyed::{self, Answer};
use super::maps;
use super::report::{Fate, Step, place};
use super::stored::{Lookup, Store, Stored, describe};
use super::trace::{Trace, Tracer};
use crate::data::{Batch, Type};
use crate::error::Result;
use crate::inspect::key_query::KeyQuery;
use crate::ops::operator::{Emit, KeyRows, Outlet};
use crate::ops::shared::keys::Keyed;
use crate::ops::shared::state::{Lifetime, search};
use crate::ops::stateful::distinct::DistinctSpec;
use crate::ops::stateful::recompute::RecomputeSpec;
use crate::ops::stateless::project::{Keying, Select};
use crate::plan::topology::NodeKind;

pub fn follow_distinct(
    tracer: &mut Tracer,
    node: usize,
    spec: &DistinctSpec,
    keying: &Keying,
) -> Result<Answer> {
    let (inquiry, types) = (tracer.inquiry, keying.key_types());
    let stores = [Store { has_cells: false, ..Store::new(&spec.layout, 0) }];
    let query = KeyQuery::new(inquiry.key, types);
    let lookup =
        Lookup { node, keyings: std::slice::from_ref(keying), stores: &stores, query: &query };
    let (arrivals, stored, finders) = lookup.run(tracer)?;
    for arrival in arrivals {
        let is_null = arrival.keyed.is_some() && arrival.key().is_none();
        let passed = maps::passed(tracer, node);
        let first = arrival.key().and_then(|key| stored.rows(key, 0).rows.first());
        let first = first.map(|row| row.row()).filter(|_| arrival.stored.is_none());
        // A key that was forgotten may have let this row through before it came again.
        let may_be_forgotten = match spec.keep {
            Some(keep) => {
                tracer.earliest(&arrival.trace)?.saturating_add(keep) <= inquiry.snapshot.now
            }
            None => false,
        };
        let is_later =
            |first: &search::StoredRow| first.position().lt(arrival.trace.words.iter().copied());
        if let Some(first) = first.filter(|first| !may_be_forgotten || is_later(first)) {
            let step = duplicate(tracer, node, (first.key, types), first.origin())?;
            tracer.end(arrival.trace, step);
        } else if arrival.stored.is_some() || is_null {
            tracer.send(node, Outlet::Main, arrival.trace.after(passed));
        } else {
            let [unknown, other] = tracer.fork(arrival.trace);
            let cause = if may_be_forgotten {
                "which has forgotten its key"
            } else {
                "where its key cannot be told"
            };
            let text = format!("either passed or dropped by {}, {cause}", inquiry.label(node));
            tracer.end(unknown, inquiry.step(node, Fate::Unknown, text));
            tracer.send(node, Outlet::Main, other.after(passed));
        }
    }
    keyed::distinct(
        inquiry,
        tracer.places,
        (node, types),
        Lifetime { wait: None, keep: spec.keep },
        finders,
    )
}

fn duplicate(
    tracer: &Tracer,
    node: usize,
    (key, types): (&[u8], &[Type]),
    passed: u64,
) -> Result<Step> {
    let (key, other) = (describe(key, types), tracer.place(passed)?);
    let (label, named) = (tracer.inquiry.label(node), place(other.file.as_deref(), other.line));
    let text =
        format!("dropped as a duplicate by {label}, which passes {named} for the key `{key}`");
    Ok(tracer.inquiry.step(node, Fate::Duplicate, text).with_key(&key).at(other))
}

/// Gives an answer for a distinct.
pub fn follow_function(
    tracer: &mut Tracer,
    node: usize,
    (spec, keying): (&RecomputeSpec, &Keying),
    select: Option<&Select>,
) -> Result<Option<Answer>> {
    let (inquiry, types) = (tracer.inquiry, keying.key_types());
    let (stores, query) = ([Store::new(&spec.layouts[0], 0)], KeyQuery::new(inquiry.key, types));
    let lookup =
        Lookup { node, keyings: std::slice::from_ref(keying), stores: &stores, query: &query };
    let (arrivals, stored, finders) = lookup.run(tracer)?;
    let mut outputs = HashMap::new();
    for arrival in arrivals {
        let output = match (arrival.key(), &arrival.keyed) {
            (Some(_), _) if arrival.stored.is_none() && !spec.keeps_only_output => None,
            (Some(key), _) => {
                outputs.entry(key.to_vec()).or_insert_with(|| of_key(spec, &stored, key)).clone()
            }
            (None, keyed) => keyed.clone().and_then(|alone| apply(spec, alone)),
        };
        let Some(output) = output else {
            tracer.lose(arrival.trace, node);
            continue;
        };
        let rows = || output.iter().flat_map(|batch| (0..batch.rows).map(move |row| (batch, row)));
        let own = rows()
            .find(|(batch, row)| arrival.trace.is_in(batch.positions.iter().map(|it| it[*row])));
        if let Some((batch, row)) = own {
            let trace =
                arrival.trace.with_row(batch.take(&[row as u32])).after(maps::passed(tracer, node));
            match select {
                Some(select) => maps::emit(tracer, node, select, trace),
                None => tracer.send(node, Outlet::Main, trace),
            }
        } else {
            let other = rows().next().map(|(batch, row)| batch.origin(row));
            let key = arrival.key().unwrap_or_default().to_vec();
            drop_row(tracer, node, arrival.trace, (&key, types), other)?;
        }
    }
    if !matches!(inquiry.node(node).kind, NodeKind::Distinct(_)) {
        return Ok(None);
    }
    let mut answer =
        keyed::distinct(inquiry, tracer.places, (node, types), Lifetime::default(), finders)?;
    answer.pick_among_stored(spec.keeps_only_output);
    Ok(Some(answer))
}

/// Gives `None` if the key has more rows than were collected.
fn of_key(spec: &RecomputeSpec, stored: &Stored, key: &[u8]) -> Option<Vec<Batch>> {
    let rows = Some(stored.rows(key, 0)).filter(|it| it.count == it.rows.len())?;
    apply(spec, search::unpack(rows.rows.iter().map(|it| it.row()), &spec.layouts[0]))
}

fn apply(spec: &RecomputeSpec, rows: Keyed) -> Option<Vec<Batch>> {
    let (ends, mut out) = (vec![rows.batch.rows], Vec::new());
    if rows.batch.rows > 0 {
        spec.function.apply(&[KeyRows { rows, ends }], &mut out).ok()?;
    }
    let batch = |emit| if let Emit::Rows(Outlet::Main, batch) = emit { Some(batch) } else { None };
    Some(out.into_iter().filter_map(batch).collect())
}

/// Ends a trace whose row is not in the output of its key, which has the row `other`.
fn drop_row(
    tracer: &mut Tracer,
    node: usize,
    trace: Trace,
    key: (&[u8], &[Type]),
    other: Option<u64>,
) -> Result<()> {
    let (inquiry, label) = (tracer.inquiry, tracer.inquiry.label(node));
    let text = match (&inquiry.node(node).kind, other) {
        (NodeKind::Distinct(_), Some(other)) => {
            let step = duplicate(tracer, node, key, other)?;
            tracer.end(trace, step);
            return Ok(());
        }
        (NodeKind::Window(window), _) if let Some(condition) = &window.qualify => {
            format!("filtered out by `{}` in {label}", condition.as_str())
        }
        (NodeKind::Top(_), _) => format!("filtered out by {label}, which keeps other rows"),
        _ => {
            tracer.lose(trace, node);
            return Ok(());
        }
    };
    tracer.end(trace, inquiry.step(node, Fate::Filtered, text));
    Ok(())
}
