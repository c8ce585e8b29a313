//! Reads an aggregate's table out of a state's logs, as a sink of its changes last saw it.
//!
//! A reader of changes keeps a row until it is told that the row is deleted, and may have taken the
//! old parts away. So a rebuild finds the rows that have gone by comparing the old state with the
//! new one.

use std::collections::HashSet;
use std::sync::Arc;

use crate::data::{Batch, Change, Column, Failures, Field, fold_name};
use crate::error::{Error, Result};
use crate::inspect::GroupRows;
use crate::job::Job;
use crate::ops::stateless::changelog::{position, stamped};
use crate::ops::stateless::partition;
use crate::plan::problem::Document;
use crate::plan::topology::{Graph, Node};
use crate::plan::{Mode, Op, OutputMode, Plan, edits};
use crate::protocol::manifest::Manifest;
use crate::protocol::pattern::is_skipped;
use crate::stage::Work;
use crate::storage::sinks;
use crate::storage::state::StateFolder;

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
        let room = self.job.budget(Mode::Watch).kept_bytes().clamp(4 << 20, 64 << 20) as u64 * 4;
        let of = 1 + GROWTH * bytes / room;
        (0..of).map(move |number| Pass { number, of })
    }

    fn scan(
        &self,
        node: usize,
        pass: Pass,
        visit: &mut dyn FnMut(Batch) -> Result<()>,
    ) -> Result<()> {
        let folder_of =
            &|log: &_| if self.is_committed { self.state.fetch(log) } else { self.state.local() };
        let is_wanted = &|key: &[u8]| twox_hash::XxHash3_64::oneshot(key) % pass.of == pass.number;
        GroupRows { plan: &self.plan, manifest: self.manifest, folder_of, is_wanted }
            .scan(node, visit)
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
