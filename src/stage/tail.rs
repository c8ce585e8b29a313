//! What follows a stage's head: a tree of steps, each of which takes a batch at once.

use std::sync::Arc;

use super::Context;
use super::writer::SinkWriter;
use crate::data::{Batch, Change, NO_POSITION};
use crate::error::Result;
use crate::ops::aggregate::Combiner;
use crate::ops::changelog::Changelog;
use crate::ops::expr::Expr;
use crate::ops::operator::{Outlet, Parcel, Port, Worker};
use crate::ops::project::{self, Keying, Select};
use crate::ops::route::{Route, Router};
use crate::plan::topology::Edge;
use crate::plan::{MapPlan, Op, Plan, Shape};
use crate::storage::locked;

/// The steps that read one edge, each with its node, and that edge unless it lies within a node.
pub struct Tail(Vec<(usize, Step)>, Option<Edge>);

enum Step {
    /// Gives one input of a union the union's columns and positions.
    LineUp {
        branch: usize,
        next: Tail,
    },
    /// Makes rows of the elements of a map's arrays.
    Unnest(Tail),
    /// A node's `where` or `having`, and its `select`.
    Refine(Tail),
    Exchange(Port, Router),
    Combine(Box<Combiner>),
    Changelog(Changelog, Tail),
    /// Passes a changing table only when the sink writes all of it.
    Snapshot(Tail),
    Gather,
    Write(SinkWriter),
}

impl Tail {
    pub fn new(plan: &Plan, edge: Edge, worker: Worker) -> Self {
        Self(
            plan.graph
                .readers(edge)
                .map(|(node, slot)| (node, Step::new(plan, node, slot, worker)))
                .collect(),
            Some(edge),
        )
    }

    pub fn after_reducer(plan: &Plan, node: usize, worker: Worker) -> Self {
        let readers = Self::new(plan, Edge { node, outlet: Outlet::Main }, worker);
        match plan.ops[node] {
            Op::Sink(_) => Self::one(node, Step::Write(SinkWriter::default())),
            Op::Distinct { .. } => readers,
            _ => Self::one(node, Step::Refine(readers)),
        }
    }

    fn one(node: usize, step: Step) -> Self {
        Self(vec![(node, step)], None)
    }

    pub fn push(&mut self, batch: &Batch, context: &mut Context) -> Result<()> {
        self.1.inspect(|&edge| context.work.control.gauges.pass(edge, batch));
        let plan = context.plan.clone();
        self.0
            .iter_mut()
            .try_for_each(|(node, step)| step.push(*node, &plan.ops[*node], batch, context))
    }

    pub fn close(&mut self, context: &mut Context) -> Result<()> {
        self.0.iter_mut().try_for_each(|(node, step)| step.close(*node, context))
    }
}

impl Step {
    fn new(plan: &Plan, node: usize, slot: usize, worker: Worker) -> Self {
        match &plan.ops[node] {
            Op::Source(_) => unreachable!("a source reads no edge"),
            Op::Map(map) => {
                let mut step =
                    Self::Refine(Tail::new(plan, Edge { node, outlet: Outlet::Main }, worker));
                if map.unnest.is_some() {
                    step = Self::Unnest(Tail::one(node, step));
                }
                if !map.branches.is_empty() {
                    step = Self::LineUp { branch: slot, next: Tail::one(node, step) };
                }
                step
            }
            Op::Join { route, .. } if slot == 0 => {
                Self::Exchange(Port::Main, Router::new(*route, worker))
            }
            Op::Join { .. } => Self::Exchange(Port::Right, Router::new(Route::Owner, worker)),
            Op::Distinct { .. } => Self::Exchange(Port::Main, Router::new(Route::Owner, worker)),
            Op::Aggregate { spec, .. } => {
                Self::Combine(Box::new(Combiner::new(spec.clone(), worker)))
            }
            Op::Sink(sink) => {
                let last = if sink.is_gathered {
                    Self::Gather
                } else {
                    Self::Write(SinkWriter::default())
                };
                match sink.shape {
                    Shape::Rows => last,
                    Shape::Table => Self::Snapshot(Tail::one(node, last)),
                    Shape::Changes => Self::Changelog(Changelog::default(), Tail::one(node, last)),
                }
            }
        }
    }

    fn push(&mut self, node: usize, op: &Op, batch: &Batch, context: &mut Context) -> Result<()> {
        let mut rejected = Vec::new();
        match self {
            Self::LineUp { branch, next } => {
                let Op::Map(MapPlan { branches, position_words, .. }) = op else {
                    unreachable!("only a map is a union")
                };
                let mut batch = branches[*branch].apply(batch, &mut rejected);
                batch.positions.resize(position_words - 1, Arc::new(vec![NO_POSITION; batch.rows]));
                batch.positions.push(Arc::new(vec![*branch as u64; batch.rows]));
                next.push(&batch, context)?;
            }
            Self::Unnest(next) => {
                let Op::Map(MapPlan { unnest: Some((filter, unnest)), .. }) = op else {
                    unreachable!("only a map unnests")
                };
                let (passed, filtered) = match filter {
                    Some(condition) => project::filter(condition, batch, &mut rejected),
                    None => (batch.clone(), 0),
                };
                let elements = unnest.split(&passed, &mut rejected);
                context.counts[node].rows_in += batch.rows as u64;
                context.counts[node].filtered += (filtered + elements.without_any) as u64;
                elements.batches(&passed).try_for_each(|rows| next.push(&rows, context))?;
            }
            Self::Refine(next) => {
                let (filter, select) = refinement(op);
                let filtered =
                    filter.map(|condition| project::filter(condition, batch, &mut rejected));
                let refined = select
                    .apply(filtered.as_ref().map_or(batch, |(passed, _)| passed), &mut rejected);
                if let Op::Map(map) = op
                    && batch.change == Change::Insert
                {
                    let counts = &mut context.counts[node];
                    counts.rows_in += if map.unnest.is_none() { batch.rows as u64 } else { 0 };
                    counts.filtered += filtered.map_or(0, |(_, count)| count as u64);
                    counts.emitted += refined.rows as u64;
                }
                next.push(&refined, context)?;
            }
            // Empty batches matter to a changelog, so they come this far.
            Self::Changelog(changelog, next) => {
                for batch in changelog.push(batch, context.work.epoch.number) {
                    next.push(&batch, context)?;
                }
            }
            _ if batch.rows == 0 => {}
            Self::Exchange(..) if batch.change == Change::Snapshot => {}
            Self::Exchange(port, router) => {
                if router.awaits_loan()
                    && let Some(keys) =
                        locked(&context.work.borrowed).get(&(node, context.worker.index))
                {
                    router.note_borrowed(keys);
                }
                router.route(
                    *port,
                    keying(op, *port).apply(batch, &mut rejected),
                    context.sender(node),
                );
            }
            Self::Combine(combiner) => {
                context.counts[node].rows_in += batch.rows as u64;
                let rows = keying(op, Port::Main).evaluate(batch, &mut rejected);
                let combined =
                    combiner.push(rows, context.work.budget.combiner_bytes(), context.sender(node));
                combined.map_err(|error| context.blame(node, error))?;
            }
            Self::Snapshot(next)
                if batch.change == Change::Snapshot && context.work.epoch.refresh[node] =>
            {
                next.push(batch, context)?;
            }
            Self::Snapshot(_) => {}
            Self::Gather => {
                let writer = context.worker.counterpart(0);
                context.sender(node)(writer, Parcel::Plain(batch.clone()));
            }
            Self::Write(writer) => writer.push(node, batch, context)?,
        }
        context.reject(node, rejected).map(drop)
    }

    fn close(&mut self, node: usize, context: &mut Context) -> Result<()> {
        let port = match self {
            Self::LineUp { next, .. }
            | Self::Unnest(next)
            | Self::Refine(next)
            | Self::Changelog(_, next)
            | Self::Snapshot(next) => {
                return next.close(context);
            }
            Self::Write(writer) => return writer.flush(node, context),
            Self::Exchange(port, _) => *port,
            Self::Gather => Port::Main,
            Self::Combine(combiner) => {
                combiner.flush(context.sender(node));
                context.counts[node].partials += combiner.take_sent();
                Port::Main
            }
        };
        (0..context.worker.count)
            .for_each(|worker| context.sender(node)(worker, Parcel::End(port)));
        Ok(())
    }
}

fn refinement(op: &Op) -> (Option<&Expr>, &Select) {
    match op {
        Op::Map(MapPlan { filter, select, .. }) | Op::Aggregate { having: filter, select, .. } => {
            (filter.as_ref(), select)
        }
        Op::Join { select, .. } => (None, select),
        _ => unreachable!("no other node has a select"),
    }
}

fn keying(op: &Op, port: Port) -> &Keying {
    match op {
        Op::Join { keying, .. } => &keying[port as usize],
        Op::Aggregate { keying, .. } | Op::Distinct { keying, .. } => keying,
        _ => unreachable!("no other node has keys"),
    }
}
