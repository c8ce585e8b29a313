//! Keeps the sinks that store their table's rows up to date.
//!
//! After an epoch, `netting` finds the rows that each retraction takes back, and then cancels each of them
//! against an equal row that the epoch inserts. `rewrite` then stores the result, and `delivery` or `parts` stages what the sink
//! shows of them: its changed parts, its changes, or its whole file. The stored rows and the output are
//! committed by one manifest, so they agree after any crash.

mod delivery;
mod merging;
mod netting;
mod parts;
mod rewrite;
mod segments;
mod selection;
mod update;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use twox_hash::XxHash3_64;

use self::segments::Store;
use self::update::Update;
use crate::data::codec;
use crate::error::{Error, Result};
use crate::job::Job;
use crate::plan::{OutputMode, Plan, edits};
use crate::protocol::manifest::Manifest;
use crate::protocol::stored_table::StoredTable;
use crate::stage::Work;
use crate::storage::sinks::StagedFile;

pub struct StoredSinks {
    job: Arc<Job>,
    /// The next commit writes all rows of these sinks, by node, and not only the changed ones.
    to_write_whole: BTreeSet<usize>,
    /// A rebuild replaces these tables, whose rows the readers of changes still have.
    pub replaced: BTreeMap<String, StoredTable>,
}

impl StoredSinks {
    /// A folder from which someone has removed parts is written again.
    pub fn recover(
        job: &Arc<Job>,
        plan: &Plan,
        manifest: &Manifest,
        is_rebuild: bool,
    ) -> Result<Self> {
        let mut to_write_whole = BTreeSet::new();
        for node in plan.stored_sinks() {
            let table = manifest.tables.get(&edits::table_name(plan, node));
            if is_rebuild {
                to_write_whole.insert(node);
            } else if let (OutputMode::Parts, Some(table)) = (plan.sink(node).output_mode, table) {
                let sink = &job.sinks.by_node[&node];
                if !parts::are_current(&**sink, manifest.token, table)? {
                    let name = &sink.destination().name;
                    tracing::warn!("parts of {name} were moved or removed, so it is written again");
                    to_write_whole.insert(node);
                }
            }
        }
        Ok(Self { job: job.clone(), to_write_whole, replaced: BTreeMap::new() })
    }

    /// Applies an epoch of a rebuild to the stored rows. No sink gets anything before the last epoch.
    pub fn absorb(&self, plan: &Plan, work: &Work, next: &mut Manifest) -> Result<()> {
        for node in plan.stored_sinks() {
            let store = Store::new(&self.job, (plan, node), work, None)?;
            let (mut update, changes) = Update::start(&store, next)?;
            update.apply(changes, false)?;
            update.finish(next);
        }
        Ok(())
    }

    /// Applies an epoch to one sink's rows, and stages its changes. Gives the steps that publish a
    /// folder's parts. `before` is the last commit.
    pub fn stage(
        &mut self,
        (plan, node): (&Plan, usize),
        work: &Work,
        before: &Manifest,
        next: &mut Manifest,
    ) -> Result<Vec<StagedFile>> {
        let store = Store::new(&self.job, (plan, node), work, Some(before))?;
        let (mut update, changes) = Update::start(&store, next)?;
        let is_whole = self.to_write_whole.remove(&node);
        match plan.sink(node).output_mode {
            OutputMode::Parts => {
                let written_as = written_as(plan, node);
                let was = std::mem::replace(&mut update.table.written_as, written_as);
                match is_whole || was != written_as {
                    true => update.replace_parts(changes)?,
                    false => update.change_parts(changes)?,
                }
            }
            OutputMode::RowChanges if is_whole => {
                update.apply(changes, false)?;
                let title = &plan.graph.nodes[node].title;
                let same_place = self.replaced.get(&edits::table_name(plan, node));
                let old = same_place.or(self.replaced.values().find(|old| old.sink == *title));
                let old = old.filter(|old| old.layout.head.has_identity);
                match old.map_or(Ok(()), |old| update.succeed(old)) {
                    Err(damaged @ Error::Damaged { .. }) => {
                        tracing::warn!("[{title}] may miss deletions: {damaged}")
                    }
                    staged => staged?,
                }
                update.insert_all()?;
            }
            mode => update.apply(changes, mode == OutputMode::RowChanges)?,
        }
        Ok(update.finish(next))
    }

    /// Stages all rows of a sink that is one file.
    pub fn write_file(
        &self,
        (plan, node): (&Plan, usize),
        work: &Work,
        next: &Manifest,
    ) -> Result<()> {
        let store = Store::new(&self.job, (plan, node), work, None)?;
        delivery::write_table(&store, &next.tables[&edits::table_name(plan, node)])
    }
}

/// This hash stands for all that a part's bytes depend on, apart from its rows.
fn written_as(plan: &Plan, node: usize) -> u64 {
    let given = plan.graph.nodes[node].given.iter();
    let keys = given.filter(|(key, _)| !["input", "path", "mode"].contains(&key.as_str()));
    let keys: Vec<_> = keys.map(|(key, value)| (key, &value.value)).collect();
    XxHash3_64::oneshot(&codec::encode(&(keys, &plan.sink(node).stored().layout)))
}
