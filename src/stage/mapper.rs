//! The stage that reads one source. It takes pieces of files from a shared queue, parses and
//! filters them, and pushes their rows into its operator chain. Each step reads at most one batch.
//! A source with `corrections` also has its [`Retainer`] see each batch, and emits the changes that
//! the retainer gives.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::bound::BoundFile;
use super::chain::Chain;
use super::context::Context;
use super::interface::{Stage, Step};
use super::retention::{RetainedRows, Retainer};
use super::{InputSplit, Report, SeenValues, Work};
use crate::error::Result;
use crate::format::{Cursor, Parsed};
use crate::ops::operator::{Message, Outlet, Progress, Worker};
use crate::ops::stateless::project;
use crate::plan::Plan;
use crate::protocol::ledger::LineCounts;

struct OpenPiece {
    /// The piece belongs to the source's file with this index.
    split: usize,
    file: Arc<BoundFile>,
    number: usize,
    cursor: Cursor,
    line_counts: LineCounts,
    /// If the file's statistics show that no row passes the `where`, this is the piece's number of
    /// rows.
    ruled_out: Option<u64>,
}

pub struct MapperStage {
    plan: Arc<Plan>,
    node: usize,
    worker: Worker,
    reading: Option<ReadState>,
}

impl MapperStage {
    pub fn new(plan: &Arc<Plan>, node: usize, worker: Worker) -> Self {
        Self { plan: plan.clone(), node, worker, reading: None }
    }
}

impl Stage for MapperStage {
    fn begin(&mut self, work: &Arc<Work>) {
        let Self { ref plan, node, worker, .. } = *self;
        let (context, chain) =
            (Context::new(plan, work.clone(), worker), Chain::new(plan, node, worker));
        let (retainer, values) = Default::default();
        self.reading = Some(ReadState { node, context, chain, piece: None, retainer, values });
    }

    fn accept(&mut self, _: Message) -> Result<()> {
        unreachable!("nothing sends to a mapper")
    }

    fn step(&mut self) -> Result<Step> {
        let reading = self.reading.as_mut().expect("an epoch has begun");
        if reading.advance()? {
            let outbox = std::mem::take(&mut reading.context.outbox);
            return Ok(Step { outbox, progress: Progress::Working });
        }
        let ReadState { node, mut context, mut chain, values, .. } =
            self.reading.take().expect("it is there");
        chain.close(&mut context)?;
        let outbox = context.finish(Report { node, values, ..Report::default() });
        Ok(Step { outbox, progress: Progress::EpochDone })
    }

    fn note_borrowed(&mut self, join: usize, key: &[u8]) {
        self.reading.iter_mut().for_each(|reading| reading.chain.note_borrowed(join, key));
    }
}

/// This state lasts one epoch.
struct ReadState {
    node: usize,
    context: Context,
    chain: Chain,
    piece: Option<OpenPiece>,
    retainer: Retainer,
    values: SeenValues,
}

/// A line that is skipped could have been data, so the user is warned of it.
fn log(BoundFile { file, .. }: &BoundFile, notes: impl IntoIterator<Item = String>) {
    for note in notes {
        tracing::warn!(source = file.key.source, "{}: {note}", file.key.name.display());
    }
}

fn retained_rows(Context { plan, work, .. }: &Context, node: usize) -> Option<RetainedRows<'_>> {
    RetainedRows::of((plan, node), &work.retention, &work.budget, &work.control)
}

impl ReadState {
    /// Reads one batch, or goes on with a large one. Returns false once the source has no piece left.
    fn advance(&mut self) -> Result<bool> {
        if !self.chain.is_idle() {
            return self.chain.advance(&mut self.context).map(|()| true);
        }
        if let Some(rows) = retained_rows(&self.context, self.node)
            && let Some(changes) = self.retainer.next_changes(&rows)?
        {
            if changes.rows > 0 {
                self.chain.push(Outlet::Main, changes);
            }
            return self.chain.advance(&mut self.context).map(|()| true);
        }
        let work = self.context.work.clone();
        let splits = &work.splits[self.node];
        let mut piece = match self.piece.take() {
            Some(piece) => piece,
            None => {
                let source = self.context.plan.source(self.node);
                let Some((split, file, number)) = splits.take_piece(source)? else {
                    return Ok(false);
                };
                if number == 0 {
                    log(&file, file.reader.notes());
                }
                let reader = &file.reader;
                let pruning = source.pruning.as_ref();
                let ruled_out = reader.piece_rows(number).filter(|_| {
                    pruning.is_some_and(|it| it.rules_out(|column| reader.bounds(number, column)))
                });
                OpenPiece {
                    ruled_out,
                    split,
                    number,
                    cursor: file.open(number)?,
                    file,
                    line_counts: LineCounts::default(),
                }
            }
        };
        let (file, split) = (&piece.file, &splits.files[piece.split]);
        let parsed = match piece.ruled_out {
            None => piece.cursor.next_rows().map_err(|fault| file.explain(fault))?,
            Some(rows) => {
                let counts = &mut self.context.counts[self.node];
                (counts.rows_in, counts.filtered) = (counts.rows_in + rows, counts.filtered + rows);
                piece.line_counts = LineCounts { rows, filtered: rows, ..LineCounts::default() };
                None
            }
        };
        match parsed {
            Some(mut parsed) => {
                log(file, parsed.note.take());
                piece.line_counts += self.emit(parsed, (split, file.file.position))?;
                self.piece = Some(piece);
            }
            None => {
                work.control.bytes_read.fetch_add(file.reader.piece_bytes(piece.number), Relaxed);
                split.count(piece.line_counts);
                if file.finish_piece()?
                    && let Some(rows) = retained_rows(&self.context, self.node)
                {
                    self.retainer.complete(&rows, split)?;
                }
            }
        }
        Ok(true)
    }

    /// `file` has the batch's split, and the position of that split's first line.
    fn emit(&mut self, parsed: Parsed, file: (&InputSplit, u64)) -> Result<LineCounts> {
        let Parsed { mut batch, bad, skipped_lines, continued_lines, .. } = parsed;
        let mut line_counts = LineCounts {
            rows: (batch.rows + bad.len()) as u64,
            rejected: bad.len() as u64,
            skipped: skipped_lines,
            continued: continued_lines,
            ..LineCounts::default()
        };
        let context = &mut self.context;
        context.work.rejects.add(&context.plan.graph.nodes[self.node].title, bad)?;
        context.counts[self.node].rejected += line_counts.rejected;
        let source = context.plan.source(self.node);
        source.fill_delivery(&mut batch, file.0.rank);
        if let Some(column) = source.per.and_then(|per| batch.columns.get(per)) {
            let name = &context.plan.graph.nodes[self.node].name;
            self.values.add(name, (column, batch.rows), file.1)?;
            batch.columns.truncate(source.width);
        }
        if let Some(condition) = &context.plan.source(self.node).filter {
            let mut rejected = Vec::new();
            let (passed, filtered) = project::filter(condition, &batch, &mut rejected);
            (batch, line_counts.filtered) = (passed, filtered as u64);
            line_counts.rejected += context.reject(self.node, rejected)?;
        }
        let counts = &mut context.counts[self.node];
        counts.rows_in += line_counts.rows;
        counts.filtered += line_counts.filtered;
        counts.emitted += batch.rows as u64;
        let batch = match retained_rows(context, self.node) {
            Some(rows) => self.retainer.take(&rows, file, batch)?,
            None => Some(batch),
        };
        batch.into_iter().for_each(|batch| self.chain.push(Outlet::Main, batch));
        self.chain.advance(context)?;
        Ok(line_counts)
    }
}
