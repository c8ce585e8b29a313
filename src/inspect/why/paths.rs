//! Turns the traces that have ended into each row's paths.
//!
//! Only the chosen alternative of each fork is kept. The rejects are a record of what happened, so they
//! overrule a path that was only worked out.

use std::collections::HashSet;

use super::found::FoundRow;
use super::report::{Fate, RowPath, Step, TracedRow};
use super::retained::Place;
use super::trace::{Trace, Tracer};
use crate::error::Result;
use crate::ops::stateful::join::UnmatchedCause;

/// A row that was rejected before its file was sent again is told apart by these words.
pub const EARLIER: &str = " in an earlier delivery";

/// The rows that call for attention come first, and otherwise the earliest.
pub fn rows(tracer: &mut Tracer) -> Result<Vec<TracedRow>> {
    let mut traces = vec![Vec::new(); tracer.found.len()];
    for trace in std::mem::take(&mut tracer.ended) {
        if trace.choices.iter().all(|&(fork, taken)| tracer.forks[fork].unwrap_or(0) == taken) {
            traces[trace.found].push(trace);
        }
    }
    add_rejects(tracer, &mut traces)?;
    let mut rows = Vec::new();
    for (FoundRow { source, place, origin, columns, cells }, traces) in
        std::mem::take(&mut tracer.found).into_iter().zip(traces)
    {
        let mut paths = Vec::from_iter(traces.iter().map(|trace| path(tracer, trace)));
        paths.sort_by_key(|path| path.fate);
        let mut seen = HashSet::new();
        paths.retain(|path| {
            seen.insert(Vec::from_iter(path.steps.iter().map(|it| it.text.clone())))
        });
        let (source, Place { file, line }) =
            (source.map(|node| tracer.inquiry.node(node).name.clone()), place);
        let fate = paths.first().map_or(Fate::Unknown, |path| path.fate);
        rows.push((origin, TracedRow { source, file, line, columns, cells, fate, paths }));
    }
    rows.sort_by_cached_key(|(origin, row)| (row.fate, *origin, row.file.clone(), row.line));
    Ok(rows.into_iter().map(|(_, row)| row).collect())
}

fn add_rejects(tracer: &mut Tracer, traces: &mut Vec<Vec<Trace>>) -> Result<()> {
    let (inquiry, mut explained) = (tracer.inquiry, HashSet::new());
    let node_of =
        |title: &str| inquiry.snapshot.plan.graph.nodes.iter().position(|it| it.title == title);
    let step = |tracer: &Tracer, reject: usize, when: &str| {
        let row = &tracer.rejects.found[reject].row;
        let label = node_of(&row.node).map_or_else(|| row.node.clone(), |node| inquiry.label(node));
        let outcome = match UnmatchedCause::of_reject(&row.reason) {
            Some(UnmatchedCause::NoPartner) => Fate::Expired,
            _ => Fate::Rejected,
        };
        let text = format!("rejected{when} by {label}: {}", row.reason);
        Step { node: row.node.clone(), outcome, text, key: None, file: None, line: None }
    };
    for (found, own) in traces.iter_mut().enumerate() {
        for reject in tracer.rejects_of(found)? {
            explained.insert(reject);
            let step = step(tracer, reject, "");
            let ends_as = |trace: &Trace, fates: &[Fate]| {
                trace.steps.last().is_some_and(|it| fates.contains(&it.outcome))
            };
            let ends_here =
                |trace: &Trace| trace.steps.last().is_some_and(|it| it.node == step.node);
            let is_told = |trace: &Trace| {
                ends_here(trace)
                    && ends_as(trace, &[Fate::Rejected, Fate::Expired, Fate::Unmatched])
                    || ends_as(trace, &[Fate::Withdrawn])
                    || trace.steps.len() == 1 && ends_as(trace, &[Fate::Replaced])
            };
            if own.iter().any(is_told) {
                continue;
            }
            let place = |trace: &Trace| trace.steps.iter().position(|it| it.node == step.node);
            let before = own.iter().find_map(|trace| Some(trace.steps[..place(trace)?].to_vec()));
            own.retain(|trace| place(trace).is_none() || trace.seen_at >= node_of(&step.node));
            own.push(Trace { steps: before.unwrap_or_default(), ..Trace::new(found) }.after(step));
        }
    }
    for reject in (0..tracer.rejects.found.len()).filter(|it| !explained.contains(it)) {
        let row = &tracer.rejects.found[reject].row;
        // A sink's refusals have no line.
        let place =
            Place { file: Some(row.file.clone()), line: Some(row.line).filter(|&it| it > 0) };
        let commit = tracer.rejects.found[reject].commit;
        let is_sent_again = !tracer.has_more
            && tracer.found.iter().any(|it| it.origin.is_some() && it.place.file == place.file)
            && (inquiry.snapshot.ledger.receipts().flatten())
                .any(|(_, it)| it.key.name == *row.file && it.commit > commit);
        let step = step(tracer, reject, if is_sent_again { EARLIER } else { "" });
        let mut sources = inquiry.snapshot.job.sources.values();
        let source = sources
            .find(|it| it.scanner.selection.pattern_of(row.file.as_ref()).is_some())
            .map(|it| it.node);
        let cells = vec![("raw".into(), Some(row.raw.clone()))];
        let found = FoundRow { source, place, origin: None, columns: Vec::new(), cells };
        traces.extend(tracer.start(found).map(|trace| vec![trace.after(step)]));
    }
    Ok(())
}

fn path(tracer: &Tracer, trace: &Trace) -> RowPath {
    let steps = Vec::from_iter(trace.steps.iter().map(|step| Step::clone(step)));
    let last = steps.last().expect("a trace ends with a step");
    let is_confirmed = trace.choices.iter().all(|&(fork, _)| tracer.forks[fork].is_some());
    let certain = !trace.is_doubted && is_confirmed && last.outcome != Fate::Unknown;
    // Once a row is in a group, the later steps are those of the group.
    let group = steps[..steps.len() - 1].iter().find(|step| step.outcome == Fate::Counted);
    let (fate, text) = match group {
        Some(group) => (Fate::Counted, format!("{}, which is {}", group.text, last.text)),
        None => (last.outcome, last.text.clone()),
    };
    let text = if certain || fate == Fate::Unknown { text } else { format!("probably {text}") };
    RowPath { fate, text, certain, steps }
}
