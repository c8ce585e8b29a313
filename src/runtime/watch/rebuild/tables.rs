//! Reads an aggregate's table out of a state's logs, as a sink of its changes last saw it.
//!
//! A reader of changes keeps a row until it is told that the row is deleted, and may have taken the
//! old parts away. So a rebuild finds the rows that have gone by comparing the old state with the
//! new one.

use std::collections::HashSet;
use std::sync::Arc;

use crate::data::{Batch, Change, Column, Failures, Field, fold_name};
use crate::error::{Error, Result};
use crate::job::Job;
use crate::ops::shared::batching;
use crate::ops::stateful::aggregate::search::Search;
use crate::ops::stateless::changelog::{position, stamped};
use crate::ops::stateless::{partition, project};
use crate::plan::problem::Document;
use crate::plan::topology::{Graph, Node};
use crate::plan::{Mode, Op, OutputMode, Plan, edits};
use crate::protocol::manifest::Manifest;
use crate::protocol::pattern::is_skipped;
use crate::stage::Work;
use crate::storage::state::StateFolder;
use crate::storage::{log, sinks};

/// Groups take about this many times their logs' bytes in memory.
const GROWTH: u64 = 6;

pub struct StoredTables<'a> {
    job: &'a Job,
    state: &'a StateFolder,
    plan: Arc<Plan>,
    manifest: &'a Manifest,
    /// Committed logs may have to be fetched from a bucket.
    is_committed: bool,
}

/// One of several passes over the logs, each of which takes its share of the groups.
#[derive(Clone, Copy)]
struct Pass {
    number: u64,
    of: u64,
}

impl<'a> StoredTables<'a> {
    pub fn new(
        job: &'a Job,
        state: &'a StateFolder,
        plan: &Arc<Plan>,
        manifest: &'a Manifest,
    ) -> Self {
        Self { job, state, plan: plan.clone(), manifest, is_committed: false }
    }

    /// The old tables follow from the topology that they were made for. Format 1 did not store that,
    /// so there the present one has to fit.
    pub fn of_old(job: &'a Job, state: &'a StateFolder, manifest: &'a Manifest) -> Option<Self> {
        let graph = match &*manifest.topology {
            "" => job.graph.clone(),
            text => {
                let document = Document { name: "the old topology".into(), text: text.into() };
                let mut graph =
                    Graph::parse(document, &|name| std::env::var(name).ok(), &sinks::syntax());
                graph.expand_all(&manifest.queries);
                Arc::new(Graph { code: job.graph.code.clone(), ..graph })
            }
        };
        let plan = Plan::new(&graph, &manifest.columns, Mode::Watch, job.settings.max_pairs).ok();
        let plan = plan.filter(|plan| edits::fit(plan, &mut manifest.clone()).is_ok());
        let plan = plan.filter(|_| manifest.commit > 0)?;
        Some(Self { job, state, plan: Arc::new(plan), manifest, is_committed: true })
    }

    pub fn sink_of_changes(&self, is_wanted: impl Fn(&Node) -> bool) -> Option<usize> {
        let mut sinks = self.plan.graph.sinks();
        sinks
            .find(|(node, written, _)| {
                self.plan.sink(*node).output_mode == OutputMode::Update && is_wanted(written)
            })
            .map(|it| it.0)
    }

    pub fn count(&self, sink: usize) -> Result<u64> {
        let mut rows = 0;
        for pass in self.passes() {
            self.scan(sink, pass, &mut |batch| {
                rows += batch.rows as u64;
                Ok(())
            })?;
        }
        Ok(rows)
    }

    fn passes(&self) -> impl Iterator<Item = Pass> {
        let aggregates =
            self.manifest.nodes.iter().filter(|(title, _)| title.starts_with("aggregate."));
        let bytes: u64 = aggregates.map(|(_, node)| node.log_bytes()).sum();
        let room = self.job.budget(Mode::Watch).kept_bytes().max(4 << 20) as u64 * 4;
        let of = 1 + GROWTH * bytes / room;
        (0..of).map(move |number| Pass { number, of })
    }

    /// Visits the rows that leave a node. A row's position is the hash of its group's key, followed by
    /// the branch that it took in each union, so the same row has the same position in any state.
    fn scan(
        &self,
        node: usize,
        pass: Pass,
        visit: &mut dyn FnMut(Batch) -> Result<()>,
    ) -> Result<()> {
        let (written, op) = (&self.plan.graph.nodes[node], &self.plan.ops[node]);
        let Op::Aggregate { spec, .. } = op else {
            let mut inputs = written.inputs.iter().enumerate();
            return inputs.try_for_each(|(slot, input)| {
                self.scan(input.node, pass, &mut |batch| refine(op, slot, batch, visit))
            });
        };
        let logs = self
            .manifest
            .nodes
            .get(&written.title)
            .into_iter()
            .flat_map(|it| it.logs.iter().flatten());
        for log in logs {
            let folder =
                if self.is_committed { self.state.fetch(log)? } else { self.state.local()? };
            let is_wanted =
                |key: &[u8]| twox_hash::XxHash3_64::oneshot(key) % pass.of == pass.number;
            let mut search = Search::new(spec);
            log::replay(folder, log, |record| search.note(record, is_wanted))?;
            search.rows_by_key().try_for_each(|batch| refine(op, 0, batch, visit))?;
        }
        Ok(())
    }

    /// Lists the topology keys that decide a row's identity in a sink. Two tables can be compared
    /// only if these are equal.
    fn naming(&self, sink: usize) -> Vec<(&str, &str)> {
        let (mut found, mut open) = (Vec::new(), vec![sink]);
        while let Some(node) = open.pop() {
            let written = &self.plan.graph.nodes[node];
            let keys = ["group_by", "select", "mapper", "reducer"].into_iter();
            found.extend(keys.filter_map(|key| Some((key, written.given.get(key)?.as_str()))));
            if !matches!(self.plan.ops[node], Op::Aggregate { .. }) {
                open.extend(written.inputs.iter().map(|input| input.node));
            }
        }
        found
    }
}

/// Does to a table's rows what a node does. A row that fails was rejected, and never reached the sink.
fn refine(
    op: &Op,
    slot: usize,
    batch: Batch,
    visit: &mut dyn FnMut(Batch) -> Result<()>,
) -> Result<()> {
    let (branch, filter, select) = match op {
        Op::Aggregate { having, select, .. } => (None, having, select),
        Op::Map(map) => (map.branches.get(slot), &map.filter, &map.select),
        _ => return visit(batch),
    };
    let lined_up = branch.map_or(Ok(batch.clone()), |branch| branch.apply(&batch, &mut Vec::new()));
    let refined = lined_up.and_then(|mut rows| {
        rows.positions.extend(branch.map(|_| Arc::new(vec![slot as u64; rows.rows])));
        let passed =
            filter.as_ref().map(|filter| project::filter(filter, &rows, &mut Vec::new()).0);
        select.apply(&passed.unwrap_or(rows), &mut Vec::new())
    });
    match refined {
        Ok(rows) => visit(rows),
        Err(_oversized) => {
            batching::halves(&batch).into_iter().try_for_each(|half| refine(op, slot, half, visit))
        }
    }
}

/// Stages a deletion for each row that a sink of changes had, and that its new table lacks. If the two
/// cannot be compared, every old row is deleted. That is right too, since the whole new table follows
/// in a later commit.
pub fn stage_deletions(old: &StoredTables, new: &StoredTables, work: &Work) -> Result<()> {
    for (sink, written, _) in new.plan.graph.sinks() {
        let path = |node: &Node| node.given.get("path").map(|path| path.value.clone());
        let is_same = |other: &Node| other.title == written.title || path(other) == path(written);
        let was = old
            .sink_of_changes(is_same)
            .filter(|_| new.plan.sink(sink).output_mode == OutputMode::Update);
        let Some(was) = was else { continue };
        let mut writer = work.outputs[&sink].writer(0);
        let staged = old.passes().try_for_each(|pass| {
            let mut kept: HashSet<Vec<u64>> = HashSet::new();
            if old.naming(was) == new.naming(sink) {
                // In a bucket, the logs of other processes are out of reach until they are committed.
                _ = new.scan(sink, pass, &mut |rows| {
                    kept.extend((0..rows.rows).map(|row| position(&rows, row)));
                    Ok(())
                });
            }
            old.scan(was, pass, &mut |rows| {
                let gone: Vec<u32> = (0..rows.rows as u32)
                    .filter(|&row| !kept.contains(&position(&rows, row as usize)))
                    .collect();
                for row in gone.chunks(256) {
                    let deleted = stamped(rows.take(row), work.epoch.number, true);
                    for (partition, rows) in
                        as_written((&old.plan, was), (&new.plan, sink), &deleted)
                    {
                        writer.write(&partition, &rows)?;
                    }
                }
                Ok(())
            })
        });
        match staged {
            Err(damaged @ Error::Damaged { .. }) => {
                tracing::warn!("[{}] may miss deletions: {damaged}", written.title)
            }
            staged => staged?,
        }
        writer.flush()?;
    }
    Ok(())
}

/// Gives rows of the old sink the columns and the partitions of the new one, by name.
fn as_written(
    (old, was): (&Plan, usize),
    (new, sink): (&Plan, usize),
    rows: &Batch,
) -> Vec<(String, Batch)> {
    let (old, new) = (old.sink(was), new.sink(sink));
    let Ok(rows) = old.select.apply(rows, &mut Vec::new()) else { return Vec::new() };
    let column = |name: &String| {
        let mut names = old.fields.iter().map(|field| &field.name).chain(&old.partitions);
        names
            .position(|it| fold_name(it) == fold_name(name))
            .map_or(Column::Null, |at| rows.columns[at].clone())
    };
    let cast = |field: &Field| {
        column(&field.name).cast(field.ty, &jiff::tz::TimeZone::UTC, &mut Failures::default())
    };
    let written = Batch {
        change: Change::Insert,
        ..rows.with_columns(new.fields.iter().map(cast).collect())
    };
    let values: Vec<Column> = new.partitions.iter().map(column).collect();
    let parts =
        partition::split(&new.partitions, &values, rows.rows, is_skipped, &mut Failures::default());
    parts.into_iter().map(|(partition, rows)| (partition, written.take(&rows))).collect()
}
