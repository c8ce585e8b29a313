//! The operator chain that follows a stage's reader or reducer: maps, exchanges and encoders.
//!
//! Batches go through it depth first, so each step sees them in order. A step that would make too
//! much of a batch takes it in pieces, and the chain pauses before each further piece. The host then
//! delivers what the last piece gave, so that neither the chain nor the outbox grows without bound.

use std::collections::VecDeque;

use super::address::StageId;
use super::context::{Context, StepError};
use super::interface::Outgoing;
use super::writer::SinkWriter;
use crate::data::{Batch, Change, Counts};
use crate::error::Result;
use crate::ops::expr::Expr;
use crate::ops::operator::{Message, Outlet, Port, Rejected, Worker};
use crate::ops::shared::batching::{self, BATCH_BYTES, Oversized};
use crate::ops::stateful::join::{Route, Router};
use crate::ops::stateless::changelog::Changelog;
use crate::ops::stateless::project::{self, Keying, Select};
use crate::ops::stateless::unnest::Elements;
use crate::plan::topology::Edge;
use crate::plan::{MapPlan, Op, OutputMode, Plan};

#[derive(Default)]
pub struct Chain {
    steps: Vec<ChainStep>,
    /// The rows of each outlet of the stage's own node enter at these steps.
    entries: Vec<usize>,
    queue: VecDeque<Task>,
}

struct ChainStep {
    node: usize,
    action: Action,
    /// These steps take this step's output.
    next: Vec<usize>,
}

enum Action {
    /// Counts the rows that leave a node, and hands them to its readers.
    Fanout(Edge),
    /// Gives one input of a union the union's columns and positions.
    AlignUnion(usize),
    /// Makes rows of the elements of a map's arrays.
    Unnest,
    /// Applies a node's `where` or `having`, and then its `select`.
    FilterProject,
    /// Cuts a batch whose rows repeat a large cell.
    SplitOversized,
    Exchange(Port, Router),
    /// Hands rows to this worker's combiner.
    Combine,
    Changelog(Changelog),
    /// Passes a changing table only when the sink writes all of it.
    Snapshot,
    Gather,
    Write(Box<SinkWriter>),
}

struct Task {
    step: usize,
    input: Input,
    /// The input is all, or the last piece, of a batch that the stage's own node emitted.
    is_last: bool,
}

enum Input {
    Rows(Batch),
    /// A batch that was too large has been halved, and the chain pauses before this second half.
    Rest(Batch),
    /// An `Unnest` step has yet to pass these elements on. The chain pauses before each batch of
    /// them.
    Elements(Box<Elements>),
}

impl Chain {
    pub fn new(plan: &Plan, node: usize, worker: Worker) -> Self {
        let mut chain = Self::default();
        for outlet in Outlet::ALL {
            let actions = match (&plan.ops[node], outlet) {
                (Op::Sink(_), Outlet::Main) => vec![Action::Write(Box::default())],
                (op, Outlet::Main) => output_actions(node, op),
                _ => vec![Action::Fanout(Edge { node, outlet })],
            };
            let entry = chain.add(plan, worker, node, actions);
            chain.entries.push(entry);
        }
        chain
    }

    /// Adds a node's actions as consecutive steps, and then the nodes that read it. Returns the
    /// first step.
    fn add(&mut self, plan: &Plan, worker: Worker, node: usize, actions: Vec<Action>) -> usize {
        let first = self.steps.len();
        for (action, next) in actions.into_iter().zip(first + 1..) {
            self.steps.push(ChainStep { node, action, next: vec![next] });
        }
        let (last, mut readers) = (self.steps.len() - 1, Vec::new());
        if let Action::Fanout(edge) = self.steps[last].action {
            for (reader, slot) in plan.graph.readers(edge) {
                let actions = input_actions(reader, &plan.ops[reader], slot, worker);
                readers.push(self.add(plan, worker, reader, actions));
            }
        }
        self.steps[last].next = readers;
        first
    }

    /// Queues rows for [`Chain::advance`].
    pub fn push(&mut self, outlet: Outlet, batch: Batch) {
        let step = self.entries[outlet as usize];
        self.queue.push_back(Task { step, input: Input::Rows(batch), is_last: true });
    }

    pub fn is_idle(&self) -> bool {
        self.queue.is_empty()
    }

    /// Works until the chain is idle, or has come to a further piece of some batch.
    pub fn advance(&mut self, context: &mut Context) -> Result<()> {
        let (plan, mut is_first) = (context.plan.clone(), true);
        while let Some(Task { step, input, is_last }) = (self.queue).pop_front_if(|task| {
            std::mem::take(&mut is_first) || matches!(task.input, Input::Rows(_))
        }) {
            match input {
                Input::Rows(batch) | Input::Rest(batch) => {
                    self.run(step, &plan, (batch, is_last), context)?
                }
                Input::Elements(mut elements) => {
                    let Some(batch) = elements.next() else { continue };
                    self.queue.push_front(Task { step, input: Input::Elements(elements), is_last });
                    self.pass_on(step, batch, false);
                }
            }
        }
        Ok(())
    }

    fn run(
        &mut self,
        step: usize,
        plan: &Plan,
        (batch, is_last): (Batch, bool),
        context: &mut Context,
    ) -> Result<()> {
        let (ChainStep { node, action, .. }, mut rejected) = (&mut self.steps[step], Vec::new());
        let node = *node;
        match action.apply((node, &plan.ops[node]), (&batch, is_last), &mut rejected, context) {
            Ok(Output::Nothing) => {}
            Ok(Output::Same) => self.pass_on(step, batch, is_last),
            Ok(Output::Rows(rows)) => self.pass_on(step, rows, is_last),
            Ok(Output::Batches(all)) => {
                all.into_iter().rev().for_each(|rows| self.pass_on(step, rows, is_last))
            }
            Ok(Output::Elements(elements)) => {
                self.queue.push_front(Task { step, input: Input::Elements(elements), is_last })
            }
            Err(StepError::Oversized) => {
                let [first, rest] = batching::halves(&batch);
                self.queue.push_front(Task { step, input: Input::Rest(rest), is_last });
                self.queue.push_front(Task { step, input: Input::Rows(first), is_last: false });
                return Ok(());
            }
            Err(StepError::Failed(error)) => return Err(error),
        }
        context.reject(node, rejected).map(drop)
    }

    fn pass_on(&mut self, from: usize, batch: Batch, is_last: bool) {
        let next = &self.steps[from].next;
        for (&step, batch) in next.iter().rev().zip(std::iter::repeat_n(batch, next.len())) {
            self.queue.push_front(Task { step, input: Input::Rows(batch), is_last });
        }
    }

    pub fn note_borrowed(&mut self, join: usize, key: &[u8]) {
        for step in self.steps.iter_mut().filter(|step| step.node == join) {
            if let Action::Exchange(Port::Main, router) = &mut step.action {
                router.note_borrowed(key);
            }
        }
    }

    /// Ends the epoch of an idle chain.
    pub fn close(&mut self, context: &mut Context) -> Result<()> {
        self.steps.iter_mut().try_for_each(|step| step.action.close(step.node, context))
    }
}

/// Lists the actions for the rows that enter a node by the input `slot`.
fn input_actions(node: usize, op: &Op, slot: usize, worker: Worker) -> Vec<Action> {
    let exchange = |port, route| vec![Action::Exchange(port, Router::new(route, worker))];
    match op {
        Op::Source(_) | Op::Values(_) => unreachable!("this node reads no edge"),
        Op::Map(map) => {
            let align = (!map.branches.is_empty()).then_some(Action::AlignUnion(slot));
            let unnest = map.unnest.is_some().then_some(Action::Unnest);
            align.into_iter().chain(unnest).chain(output_actions(node, op)).collect()
        }
        Op::Join { route, .. } if slot == 0 => exchange(Port::Main, *route),
        Op::Join { .. } => exchange(Port::Right, Route::Owner),
        Op::Distinct { .. } | Op::Recompute { .. } => exchange(Port::Main, Route::Owner),
        Op::Aggregate { .. } => vec![Action::Combine],
        Op::Sink(sink) => {
            let last =
                if sink.is_gathered { Action::Gather } else { Action::Write(Box::default()) };
            match sink.output_mode {
                OutputMode::Complete if sink.stored.is_none() => vec![Action::Snapshot, last],
                OutputMode::Update => {
                    vec![Action::Changelog(Changelog::new(sink.compared.clone())), last]
                }
                _ => vec![last],
            }
        }
    }
}

/// Lists the actions for a node's rows on their way to its main outlet.
fn output_actions(node: usize, op: &Op) -> Vec<Action> {
    let fanout = Action::Fanout(Edge { node, outlet: Outlet::Main });
    match op {
        Op::Source(_)
        | Op::Values(_)
        | Op::Distinct { .. }
        | Op::Recompute { select: None, .. } => vec![fanout],
        Op::Map(MapPlan { unnest: Some(_), .. }) => {
            vec![Action::FilterProject, Action::SplitOversized, fanout]
        }
        _ if filter_and_select(op).1.has_code() => {
            vec![Action::FilterProject, Action::SplitOversized, fanout]
        }
        _ => vec![Action::FilterProject, fanout],
    }
}

enum Output {
    Nothing,
    /// The input passes on unchanged.
    Same,
    Rows(Batch),
    Batches(Vec<Batch>),
    Elements(Box<Elements>),
}

impl Action {
    /// A step that finds its batch oversized has changed no count and sent nothing.
    fn apply(
        &mut self,
        (node, op): (usize, &Op),
        (batch, is_last): (&Batch, bool),
        rejected: &mut Vec<Rejected>,
        context: &mut Context,
    ) -> Result<Output, StepError> {
        // The totals count rows as they are inserted, and not again when they are retracted or repeated.
        let mut uncounted = Counts::default();
        let counts =
            if batch.change == Change::Insert { &mut context.counts[node] } else { &mut uncounted };
        match self {
            Self::Fanout(edge) => {
                context.work.control.gauges.pass(*edge, batch);
                return Ok(Output::Same);
            }
            Self::AlignUnion(branch) => {
                let Op::Map(MapPlan { branches, position_words, .. }) = op else {
                    unreachable!("only a map is a union")
                };
                let rows = project::align((branches, *position_words), *branch, batch, rejected)?;
                // Only the rejected rows are counted here, since the next step counts the others.
                counts.rows_in += (batch.rows - rows.rows) as u64;
                return Ok(Output::Rows(rows));
            }
            Self::Unnest => {
                let Op::Map(MapPlan { unnest: Some((filter, unnest)), .. }) = op else {
                    unreachable!("only a map unnests")
                };
                let (passed, filtered) = match filter {
                    Some(condition) => project::filter(condition, batch, rejected),
                    None => (batch.clone(), 0),
                };
                let elements = unnest.split(passed, rejected)?;
                counts.rows_in += batch.rows as u64;
                counts.filtered += (filtered + elements.without_any) as u64;
                return Ok(Output::Elements(Box::new(elements)));
            }
            Self::FilterProject => {
                let (filter, select) = filter_and_select(op);
                let filtered = filter.map(|condition| project::filter(condition, batch, rejected));
                let passed = filtered.as_ref().map_or(batch, |(passed, _)| passed);
                let selected = select.apply(passed, rejected)?;
                match op {
                    Op::Map(map) => {
                        counts.rows_in += if map.unnest.is_none() { batch.rows as u64 } else { 0 };
                        counts.filtered += filtered.map_or(0, |(_, count)| count as u64);
                        counts.emitted += selected.rows as u64;
                    }
                    Op::Join { .. } => counts.emitted += selected.rows as u64,
                    _ => {}
                }
                return Ok(Output::Rows(selected));
            }
            Self::SplitOversized => {
                let sizes = batching::row_bytes(batch.rows, batch.columns.iter());
                // The last row may take a batch past its size, as in any other batch.
                let bytes: usize = sizes.iter().rev().skip(1).sum();
                return if bytes < BATCH_BYTES { Ok(Output::Same) } else { Err(Oversized.into()) };
            }
            // Empty batches matter to a changelog, so they come this far.
            Self::Changelog(changelog) => {
                let (commit, is_whole) =
                    (context.work.epoch.number, context.work.epoch.refresh.get(node));
                return Ok(Output::Batches(match is_whole {
                    Some(true) => Changelog::whole_table(batch, commit),
                    _ => changelog.push(batch.clone(), is_last, commit),
                }));
            }
            _ if batch.rows == 0 => {}
            Self::Exchange(..) | Self::Combine if batch.change == Change::Snapshot => {}
            Self::Exchange(port, router) => {
                let mut keyed = keying(op, *port).apply(batch, rejected)?;
                if let Op::Recompute { spec, .. } = op
                    && let Some(kept) = spec.function.candidates(&keyed)
                {
                    let dropped = (keyed.batch.rows - kept.len()) as u64;
                    counts.rows_in += dropped;
                    counts.filtered += dropped;
                    keyed = keyed.take(&kept);
                }
                router.route(*port, keyed, context.sender(node));
            }
            Self::Combine => {
                let rows = keying(op, Port::Main).evaluate(batch, rejected)?;
                counts.rows_in += batch.rows as u64;
                to_combiner(node, Message::Plain(rows), context);
            }
            Self::Snapshot
                if batch.change == Change::Snapshot && context.work.epoch.refresh[node] =>
            {
                return Ok(Output::Same);
            }
            Self::Snapshot => {}
            Self::Gather => {
                let writer = context.worker.counterpart(0);
                context.sender(node)(writer, Message::Plain(batch.clone()));
            }
            Self::Write(writer) => writer.push(node, batch, rejected, context)?,
        }
        Ok(Output::Nothing)
    }

    fn close(&mut self, node: usize, context: &mut Context) -> Result<()> {
        let port = match self {
            Self::Write(writer) => return writer.flush(context),
            Self::Exchange(port, _) => *port,
            Self::Gather => Port::Main,
            Self::Combine => {
                to_combiner(node, Message::End(Port::Main), context);
                return Ok(());
            }
            _ => return Ok(()),
        };
        (0..context.worker.count)
            .for_each(|worker| context.sender(node)(worker, Message::End(port)));
        Ok(())
    }
}

fn to_combiner(node: usize, message: Message, context: &mut Context) {
    let (to, worker) = (StageId::Combiner(node), context.worker.index);
    context.outbox.push(Outgoing::Message { to, worker, message });
}

fn filter_and_select(op: &Op) -> (Option<&Expr>, &Select) {
    match op {
        Op::Map(MapPlan { filter, select, .. }) | Op::Aggregate { having: filter, select, .. } => {
            (filter.as_ref(), select)
        }
        Op::Join { select, .. } | Op::Recompute { select: Some(select), .. } => (None, select),
        _ => unreachable!("no other node has a select"),
    }
}

fn keying(op: &Op, port: Port) -> &Keying {
    match op {
        Op::Join { keying, .. } => &keying[port as usize],
        Op::Aggregate { keying, .. }
        | Op::Distinct { keying, .. }
        | Op::Recompute { keying, .. } => keying,
        _ => unreachable!("no other node has keys"),
    }
}
