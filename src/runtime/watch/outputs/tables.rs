//! Decides when a table's file is written: a small one in each commit that changes it, a
//! large one in a later commit, after a pause in proportion to its size. So writing a table never
//! takes most of the time, and the manifest says which commits a table still lacks.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use twox_hash::XxHash3_64;

use crate::data::codec;
use crate::error::Result;
use crate::job::Job;
use crate::plan::{Op, OutputMode, Plan, edits};
use crate::protocol::manifest::Manifest;
use crate::protocol::outputs::TableState;
use crate::stage::InputSplit;
use crate::storage::location::Location;

/// A table of this many groups is large. The crash tests have only a few.
const LARGE_GROUPS: u64 = if cfg!(test) { 1 } else { 20_000 };
const PAUSE_MICROS_PER_GROUP: u64 = 2;
/// A stop does not wait for more groups than this to be written.
const GROUPS_AT_STOP: u64 = 5_000_000;

struct TableOutput {
    /// The table is named by its sink's path, as the topology writes it.
    name: String,
    file: Option<Location>,
    /// The sink stores its rows under this name, unless aggregates can repeat them.
    stored: Option<String>,
    /// The table shows the groups of these nodes.
    aggregates: Vec<usize>,
    next_write: Instant,
}

/// The sinks that hold a whole table, by node.
pub struct Tables(BTreeMap<usize, TableOutput>);

impl TableOutput {
    /// Returns, for each aggregate, the rows that it has taken and its groups. Any new row moves one
    /// of the two. A stored table has its revision and its rows instead.
    fn progress(&self, plan: &Plan, manifest: &Manifest) -> Vec<(u64, u64)> {
        if let Some(name) = &self.stored {
            return Vec::from_iter(manifest.tables.get(name).map(|it| (it.revision, it.rows())));
        }
        let progress = |&node: &usize| {
            let state = manifest.nodes.get(&plan.graph.nodes[node].title);
            state.map_or((0, 0), |state| (state.counts.rows_in, state.levels.stored))
        };
        self.aggregates.iter().map(progress).collect()
    }

    fn groups(&self, plan: &Plan, manifest: &Manifest) -> u64 {
        self.progress(plan, manifest).iter().map(|(_, groups)| groups).sum()
    }

    fn state<'a>(&self, manifest: &'a mut Manifest) -> Option<&'a mut TableState> {
        manifest.sinks.get_mut(&self.name)?.table.as_mut()
    }

    fn len(&self) -> Result<Option<u64>> {
        self.file.as_ref().map_or(Ok(None), Location::len)
    }

    fn is_behind(&self, manifest: &Manifest) -> bool {
        let state = manifest.sinks.get(&self.name).and_then(|sink| sink.table);
        state.is_some_and(|state| state.behind_since.is_some())
    }
}

impl Tables {
    pub fn new(job: &Job, plan: &Plan) -> Self {
        let sinks = job
            .sinks
            .destinations()
            .filter(|(node, _)| plan.sink(*node).output_mode == OutputMode::Complete);
        let tables = sinks.map(|(node, sink)| {
            let (name, file) = (sink.name.clone(), sink.location.clone());
            let stored = plan.sink(node).stored.as_ref().map(|_| edits::table_name(plan, node));
            let aggregates = aggregates_behind(plan, node);
            (node, TableOutput { name, file, stored, aggregates, next_write: Instant::now() })
        });
        Self(tables.collect())
    }

    /// Returns the time left until a table that is behind may be written.
    pub fn next_due(&self, manifest: &Manifest) -> Option<Duration> {
        let behind = self.0.values().filter(|table| table.is_behind(manifest));
        behind.map(|table| table.next_write.saturating_duration_since(Instant::now())).min()
    }

    pub fn end_pauses(&mut self) {
        self.0.values_mut().for_each(|table| table.next_write = Instant::now());
    }

    /// Whether any table is behind, and all of those can be written within seconds.
    pub fn can_catch_up(&self, plan: &Plan, manifest: &Manifest) -> bool {
        let behind = self.0.values().filter(|table| table.is_behind(manifest));
        let groups = behind.map(|table| table.groups(plan, manifest)).reduce(|sum, n| sum + n);
        groups.is_some_and(|groups| groups <= GROUPS_AT_STOP)
    }

    /// A table falls behind when its file is gone or altered, or the topology or the columns changed.
    pub fn check(&self, plan: &Plan, next: &mut Manifest) -> Result<()> {
        for (name, sink) in &mut next.sinks {
            match (self.0.values().find(|table| table.name == *name), &mut sink.table) {
                (Some(table), Some(state)) => {
                    if (state.definition_hash, Some(state.len))
                        != (definition_hash(plan), table.len()?)
                    {
                        state.behind_since.get_or_insert(next.commit + 1);
                    }
                }
                (_, state) => *state = None,
            }
        }
        Ok(())
    }

    /// Marks, by node, the tables that the next epoch writes whole, and their aggregates. With
    /// `only_for`, nothing but those files can change a table in that epoch.
    pub fn to_refresh(
        &self,
        plan: &Plan,
        only_for: Option<&[InputSplit]>,
        next: &mut Manifest,
    ) -> Vec<bool> {
        let mut refresh = vec![false; plan.ops.len()];
        for (&node, table) in &self.0 {
            let upstream = plan.graph.upstream(node);
            let may_change = table.stored.is_some()
                || only_for.is_none_or(|files| files.iter().any(|at| upstream[at.node]));
            refresh[node] = match table.state(next).map(|state| state.behind_since) {
                None => true,
                Some(None) => may_change && table.groups(plan, next) < LARGE_GROUPS,
                Some(Some(_)) => table.next_write <= Instant::now(),
            };
            table.aggregates.iter().for_each(|&aggregate| refresh[aggregate] |= refresh[node]);
        }
        // A new sink of an aggregate's changes, or of its parts, starts with the groups that there already are.
        for (node, ..) in plan.graph.sinks() {
            if plan.sink(node).is_grouped
                && plan.sink(node).output_mode != OutputMode::Complete
                && !next.nodes.is_empty()
                && edits::lacks_table(plan, node, &next.definitions)
            {
                aggregates_behind(plan, node)
                    .into_iter()
                    .chain([node])
                    .for_each(|it| refresh[it] = true);
            }
        }
        refresh
    }

    /// Notes what the epoch between two manifests changed. Gives true if the file lacks something.
    pub fn falls_behind(
        &self,
        (plan, node): (&Plan, usize),
        before: &Manifest,
        next: &mut Manifest,
    ) -> bool {
        let (table, commit) = (&self.0[&node], next.commit);
        // A row that is taken back counts as no progress, but it is written to the aggregate's log.
        let may_have_lost_rows = |&aggregate: &usize| {
            let written = &plan.graph.nodes[aggregate];
            let [old, new] =
                [before, &*next].map(|it| it.nodes.get(&written.title).map(|it| &it.logs));
            plan.is_table(*written.inputs[0]) && old != new
        };
        let has_changed = table.progress(plan, before) != table.progress(plan, next)
            || table.aggregates.iter().any(may_have_lost_rows);
        table.state(next).is_none_or(|state| {
            state.behind_since = state.behind_since.or(has_changed.then_some(commit));
            state.behind_since.is_some()
        })
    }

    /// Whether a table's file is not as this state left it.
    pub fn is_altered(&self, node: usize, manifest: &mut Manifest) -> Result<bool> {
        let written = self.0[&node].state(manifest).map(|state| state.len);
        Ok(self.0[&node].len()?.is_some_and(|len| Some(len) != written))
    }

    /// Starts a table's pause. Its file has `len` bytes, or was not written for want of columns.
    pub fn note_written(
        &mut self,
        (plan, node): (&Plan, usize),
        len: Option<u64>,
        next: &mut Manifest,
    ) {
        let Some(table) = self.0.get_mut(&node) else { return };
        let written =
            |len| TableState { definition_hash: definition_hash(plan), len, behind_since: None };
        next.sinks.entry(table.name.clone()).or_default().table = len.map(written);
        let groups = Some(table.groups(plan, next)).filter(|groups| *groups >= LARGE_GROUPS);
        let pause = Duration::from_micros(groups.unwrap_or(0) * PAUSE_MICROS_PER_GROUP);
        table.next_write = Instant::now() + pause;
    }
}

/// This hash stands for all that a table's content depends on, apart from its groups.
fn definition_hash(plan: &Plan) -> u64 {
    let sinks = plan.graph.sinks().map(|(node, ..)| &plan.sink(node).fields);
    let fields: Vec<_> = sinks.flatten().map(|field| (&field.name, field.ty)).collect();
    let version = env!("CARGO_PKG_VERSION");
    XxHash3_64::oneshot(&codec::encode(&(
        version,
        &plan.graph.document.text,
        &plan.graph.queries,
        fields,
    )))
}

/// Lists the aggregates that can repeat a sink's table. Only maps stand between those and the sink.
fn aggregates_behind(plan: &Plan, sink: usize) -> Vec<usize> {
    let (mut reaches, mut aggregates) = (vec![false; sink + 1], Vec::new());
    reaches[sink] = plan.sink(sink).is_grouped;
    for node in (0..=sink).rev() {
        match plan.ops[node] {
            _ if !reaches[node] => {}
            Op::Aggregate { .. } => aggregates.push(node),
            _ => plan.graph.nodes[node].inputs.iter().for_each(|input| reaches[input.node] = true),
        }
    }
    aggregates
}
