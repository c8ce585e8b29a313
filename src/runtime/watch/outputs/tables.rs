//! When an aggregate's table is written: a small one in each commit that changes it, a large one in
//! a later commit, once it has rested for a time in proportion to its groups.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use twox_hash::XxHash3_64;

use crate::data::codec;
use crate::error::Result;
use crate::job::Job;
use crate::plan::{Op, Plan, Shape, edits};
use crate::protocol::manifest::Manifest;
use crate::protocol::outputs::TableState;
use crate::stage::Delivery;
use crate::storage::disk;

/// A table of this many groups is large. The crash tests have only a few.
const LARGE_GROUPS: u64 = if cfg!(test) { 1 } else { 20_000 };
const REST_MICROS_PER_GROUP: u64 = 2;
/// A stop does not wait for more groups than this to be written.
const GROUPS_AT_STOP: u64 = 5_000_000;

struct Table {
    /// The sink's path, as the topology writes it.
    name: String,
    /// The nodes whose groups it shows.
    aggregates: Vec<usize>,
    rests_until: Instant,
}

/// By sink's node.
pub struct Tables(BTreeMap<usize, Table>);

impl Table {
    /// Of each aggregate: the rows that it has taken, and its groups. No change leaves both the same.
    fn progress(&self, plan: &Plan, manifest: &Manifest) -> Vec<(u64, u64)> {
        let progress = |&node: &usize| {
            let state = manifest.nodes.get(&plan.graph.nodes[node].title);
            state.map_or((0, 0), |state| (state.counts.rows_in, state.levels.held))
        };
        self.aggregates.iter().map(progress).collect()
    }

    fn groups(&self, plan: &Plan, manifest: &Manifest) -> u64 {
        self.progress(plan, manifest).iter().map(|(_, groups)| groups).sum()
    }

    fn state<'a>(&self, manifest: &'a mut Manifest) -> Option<&'a mut TableState> {
        manifest.sinks.get_mut(&self.name)?.table.as_mut()
    }

    fn is_behind(&self, manifest: &Manifest) -> bool {
        let state = manifest.sinks.get(&self.name).and_then(|sink| sink.table);
        state.is_some_and(|state| state.behind_since.is_some())
    }
}

impl Tables {
    pub fn new(job: &Job, plan: &Plan) -> Self {
        let places = job.places.iter().filter(|(node, _)| plan.sink(**node).shape == Shape::Table);
        let tables = places.map(|(&node, place)| {
            let (name, aggregates) = (place.name.clone(), aggregates_behind(plan, node));
            (node, Table { name, aggregates, rests_until: Instant::now() })
        });
        Self(tables.collect())
    }

    /// How long until a table that is behind has rested.
    pub fn next_due(&self, manifest: &Manifest) -> Option<Duration> {
        let behind = self.0.values().filter(|table| table.is_behind(manifest));
        behind.map(|table| table.rests_until.saturating_duration_since(Instant::now())).min()
    }

    pub fn end_rests(&mut self) {
        self.0.values_mut().for_each(|table| table.rests_until = Instant::now());
    }

    /// Whether any table is behind, and all of those can be written within seconds.
    pub fn can_catch_up(&self, plan: &Plan, manifest: &Manifest) -> bool {
        let behind = self.0.values().filter(|table| table.is_behind(manifest));
        let groups = behind.map(|table| table.groups(plan, manifest)).reduce(|sum, n| sum + n);
        groups.is_some_and(|groups| groups <= GROUPS_AT_STOP)
    }

    /// A table falls behind when its file is gone or altered, or the topology or the columns changed.
    pub fn check(&self, job: &Job, recipe: u64, next: &mut Manifest) -> Result<()> {
        for (name, sink) in &mut next.sinks {
            let node = self.0.iter().find(|(_, table)| table.name == *name).map(|(node, _)| node);
            match (node, &mut sink.table) {
                (Some(node), Some(state)) => {
                    let len = disk::len(&job.places[node].path)?;
                    if (state.recipe, Some(state.len)) != (recipe, len) {
                        state.behind_since.get_or_insert(next.commit + 1);
                    }
                }
                (_, state) => *state = None,
            }
        }
        Ok(())
    }

    /// By node: the tables that the next epoch writes, and their aggregates. With `only_for`, nothing
    /// but those files can change a table in it.
    pub fn to_refresh(
        &self,
        plan: &Plan,
        only_for: Option<&[Delivery]>,
        next: &mut Manifest,
    ) -> Vec<bool> {
        let mut refresh = vec![false; plan.ops.len()];
        for (&node, table) in &self.0 {
            let upstream = plan.graph.upstream(node);
            let may_change = only_for.is_none_or(|files| files.iter().any(|at| upstream[at.node]));
            refresh[node] = match table.state(next).map(|state| state.behind_since) {
                None => true,
                Some(None) => may_change && table.groups(plan, next) < LARGE_GROUPS,
                Some(Some(_)) => table.rests_until <= Instant::now(),
            };
            table.aggregates.iter().for_each(|&aggregate| refresh[aggregate] |= refresh[node]);
        }
        // A new sink of changes starts with the groups that there already are.
        for (node, ..) in plan.graph.sinks() {
            if plan.sink(node).shape == Shape::Changes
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

    /// Notes what the epoch between two manifests changed. True if the file lacks something.
    pub fn falls_behind(
        &self,
        (plan, node): (&Plan, usize),
        before: &Manifest,
        next: &mut Manifest,
    ) -> bool {
        let (table, commit) = (&self.0[&node], next.commit);
        let has_changed = table.progress(plan, before) != table.progress(plan, next);
        table.state(next).is_none_or(|state| {
            state.behind_since = state.behind_since.or(has_changed.then_some(commit));
            state.behind_since.is_some()
        })
    }

    /// It has just been written.
    pub fn rest(&mut self, (plan, node): (&Plan, usize), next: &Manifest) {
        let Some(table) = self.0.get_mut(&node) else { return };
        let groups = Some(table.groups(plan, next)).filter(|groups| *groups >= LARGE_GROUPS);
        let rest = Duration::from_micros(groups.unwrap_or(0) * REST_MICROS_PER_GROUP);
        table.rests_until = Instant::now() + rest;
    }
}

/// Stands for all that a table's content depends on, apart from its groups.
pub fn recipe(plan: &Plan) -> u64 {
    let sinks = plan.graph.sinks().map(|(node, ..)| &plan.sink(node).fields);
    let fields: Vec<_> = sinks.flatten().map(|field| (&field.name, field.ty)).collect();
    let version = env!("CARGO_PKG_VERSION");
    XxHash3_64::oneshot(&codec::encode(&(version, &plan.graph.document.text, fields)))
}

/// Only maps can stand between a table and its aggregates.
fn aggregates_behind(plan: &Plan, sink: usize) -> Vec<usize> {
    let (mut reaches, mut aggregates) = (vec![false; sink + 1], Vec::new());
    reaches[sink] = true;
    for node in (0..=sink).rev() {
        match plan.ops[node] {
            _ if !reaches[node] => {}
            Op::Aggregate { .. } => aggregates.push(node),
            _ => plan.graph.nodes[node].inputs.iter().for_each(|input| reaches[input.node] = true),
        }
    }
    aggregates
}
