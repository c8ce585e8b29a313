//! Follows rows through the steps that store nothing, by running the plan's own expressions on them.
//!
//! A program's own code is never run, since it may do more than compute. A row goes on from it without
//! its cells.

use super::report::{Fate, Step};
use super::trace::{Trace, Tracer};
use crate::data::Batch;
use crate::ops::expr::Expr;
use crate::ops::operator::Outlet;
use crate::ops::stateless::project::{self, Select};
use crate::plan::MapPlan;
use crate::plan::topology::NodeKind;

/// This many elements of one row's arrays are followed.
const MOST_ELEMENTS: usize = 200;

pub fn follow(tracer: &mut Tracer, node: usize, map: &MapPlan) {
    let NodeKind::Map(written) = &tracer.inquiry.node(node).kind else {
        unreachable!("it is a map")
    };
    let condition = written.filter.as_ref().map_or("", |it| it.as_str());
    for (slot, trace) in tracer.take_arrivals(node) {
        let Some(trace) = align(tracer, node, map, slot, trace) else { continue };
        for trace in unnest(tracer, node, map, condition, trace) {
            if let Some(trace) = filter(tracer, node, map.filter.as_ref(), condition, trace) {
                let passed = passed(tracer, node);
                emit(tracer, node, &map.select, trace.after(passed));
            }
        }
    }
}

pub fn passed(tracer: &Tracer, node: usize) -> Step {
    tracer.inquiry.step(node, Fate::Passed, format!("passed on by {}", tracer.inquiry.label(node)))
}

fn align(
    tracer: &mut Tracer,
    node: usize,
    map: &MapPlan,
    slot: usize,
    trace: Trace,
) -> Option<Trace> {
    let Some(row) = trace.row.as_ref().filter(|_| !map.branches.is_empty()) else {
        return Some(trace);
    };
    let mut rejected = Vec::new();
    let row = project::align((&map.branches, map.position_words), slot, row, &mut rejected).ok()?;
    Some(tracer.unless_rejected(trace, node, rejected)?.with_row(row))
}

/// If the value is in some elements of a row, only those are followed.
fn unnest(
    tracer: &mut Tracer,
    node: usize,
    map: &MapPlan,
    condition: &str,
    trace: Trace,
) -> Vec<Trace> {
    let Some((early, unnest)) = &map.unnest else { return vec![trace] };
    let Some(trace) = filter(tracer, node, early.as_ref(), condition, trace) else { return vec![] };
    let Some(row) = trace.row.clone() else { return vec![trace.doubted()] };
    let (inquiry, width, mut rejected) = (tracer.inquiry, row.columns.len(), Vec::new());
    let elements = unnest.split(row, &mut rejected).into_iter().flatten();
    let Some(trace) = tracer.unless_rejected(trace, node, rejected) else { return vec![] };
    let (mut first, mut holding, mut count) = (Vec::new(), Vec::new(), 0);
    for batch in elements {
        let add = |list: &mut Vec<Batch>, rows: Vec<u32>| {
            let room = MOST_ELEMENTS - list.len();
            list.extend(rows.into_iter().take(room).map(|row| batch.take(&[row])));
        };
        add(&mut first, Vec::from_iter(0..batch.rows as u32));
        add(
            &mut holding,
            inquiry.sought.rows(batch.columns.get(width..).unwrap_or_default(), batch.rows),
        );
        count += batch.rows;
    }
    let label = inquiry.label(node);
    if count == 0 {
        let text = format!("filtered out by {label}, since its array is empty");
        tracer.end(trace, inquiry.step(node, Fate::Filtered, text));
        return Vec::new();
    }
    let rows = if holding.is_empty() { first } else { holding };
    if rows.len() == MOST_ELEMENTS && count > MOST_ELEMENTS {
        let text = format!("the elements after the first {MOST_ELEMENTS} of an array in {label}");
        inquiry.note_unsearched(Some(node), text);
    }
    rows.into_iter().map(|row| trace.clone().with_row(row)).collect()
}

/// Gives the trace back if its row passes, or may pass.
fn filter(
    tracer: &mut Tracer,
    node: usize,
    test: Option<&Expr>,
    condition: &str,
    trace: Trace,
) -> Option<Trace> {
    let Some(test) = test else { return Some(trace) };
    let (inquiry, mut rejected) = (tracer.inquiry, Vec::new());
    let place = match inquiry.snapshot.plan.graph.query_of(inquiry.node(node)) {
        Some(query) => format!("query {query}"),
        None => inquiry.label(node),
    };
    let text = format!("filtered out by `{condition}` in {place}");
    let passes =
        trace.row.as_ref().is_none_or(|row| project::filter(test, row, &mut rejected).0.rows == 1);
    let trace = tracer.unless_rejected(trace, node, rejected)?;
    match passes {
        true if trace.row.is_some() && !trace.is_doubted => Some(trace),
        true => Some(Trace { possible_end: Some(text.into()), ..trace.doubted() }),
        false => dropped(tracer, node, trace, inquiry.step(node, Fate::Filtered, text)),
    }
}

/// Ends a trace whose row a node drops today. Gives another if the row may have passed an earlier
/// condition.
pub fn dropped(tracer: &mut Tracer, node: usize, trace: Trace, step: Step) -> Option<Trace> {
    if !tracer.predates(&trace, node) {
        tracer.end(trace, step);
        return None;
    }
    let [filtered, passed] = tracer.fork(trace.doubted());
    tracer.end(filtered, step);
    Some(passed)
}

/// Applies a node's `select`, and sends the result to the readers of its main outlet.
pub fn emit(tracer: &mut Tracer, node: usize, select: &Select, trace: Trace) {
    if select.has_code() {
        let text = format!("what the program's own code in {} does", tracer.inquiry.label(node));
        tracer.inquiry.note_unsearched(Some(node), text);
        return tracer.send(node, Outlet::Main, trace.without_row().doubted());
    }
    let Some(row) = &trace.row else { return tracer.send(node, Outlet::Main, trace) };
    let mut rejected = Vec::new();
    // A batch of one row is never too large.
    let selected = select.apply(row, &mut rejected).unwrap_or_default();
    if let Some(trace) = tracer.unless_rejected(trace, node, rejected) {
        tracer.send(node, Outlet::Main, trace.with_row(selected));
    }
}
