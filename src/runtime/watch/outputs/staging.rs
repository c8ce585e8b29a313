//! Claims the sinks, chooses how each takes a commit's rows, and lists what they staged in the
//! manifest.
//!
//! A sink that holds earlier output keeps it until the commit that replaces it is complete.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::mirrors::Mirrors;
use super::rolling::Rolling;
use super::stored::StoredSinks;
use super::tables::Tables;
use crate::error::Result;
use crate::inspect;
use crate::job::Job;
use crate::plan::{OutputMode, Plan};
use crate::protocol::manifest::Manifest;
use crate::protocol::outputs::{Action, SinkKind};
use crate::runtime::executor::Executor;
use crate::stage::{InputSplit, Work};
use crate::storage::sinks::{Destination, PendingOutput, Published, StagedFile, WriteMode};

pub struct Outputs {
    job: Arc<Job>,
    /// The next commit claims these sinks. Each name maps to what the sink contained at the start.
    to_claim: BTreeMap<String, Published>,
    /// Some of those sinks hold output, which must stay until its successor is complete.
    pub replaces_output: bool,
    /// Maps a sink's node to the id and the name of each column that it had in the last commit.
    columns: BTreeMap<usize, Vec<(String, String)>>,
    mirrors: Mirrors,
    pub rolling: Rolling,
    pub tables: Tables,
    pub stored: StoredSinks,
}

fn columns(plan: &Plan, node: usize) -> Vec<(String, String)> {
    plan.column_names[node].shown(0).map(|(id, name)| (id.to_owned(), name.to_owned())).collect()
}

impl Outputs {
    /// Completes the last commit, and clears away what was staged after it.
    pub fn recover(
        Executor { job, outages, .. }: &Executor,
        plan: &Plan,
        manifest: &Manifest,
        is_rebuild: bool,
    ) -> Result<Self> {
        let mirrors = Mirrors::survey(job, plan, manifest, is_rebuild)?;
        let (replaced, mirrored): (Vec<_>, Vec<_>) = mirrors.replaced().unzip();
        job.sinks.complete(manifest, &replaced, outages)?;
        let mut to_claim = BTreeMap::new();
        for (node, sink) in job.sinks.destinations().filter(|(_, sink)| sink.kind.keeps_output()) {
            let published = match is_rebuild {
                true => job.sinks.by_node[&node].last_published()?,
                false => inspect::require_own_output(job, plan, manifest, node)?,
            };
            if !matches!(published, Published::ByWatch(mark) if mark.token == manifest.token && !mark.needs_claim)
            {
                to_claim.insert(sink.name.clone(), published);
            }
        }
        let replaces_output =
            is_rebuild || to_claim.values().chain(&mirrored).any(|it| *it != Published::Nothing);
        if let Some(Destination { name, location: Some(folder), .. }) =
            job.sinks.rejects.as_ref().map(|it| it.destination())
            && (is_rebuild || manifest.commit == 0)
            && folder.is_folder()?
        {
            to_claim.insert(name.clone(), Published::Unmarked);
        }
        let rolling = Rolling::recover(job, manifest)?;
        // A rebuild may fail, and the old state then needs what it had staged.
        if !is_rebuild {
            let open = rolling.staged_names();
            for sink in job.sinks.all() {
                sink.destination()
                    .staging
                    .sweep(|name, author| author.of_watch && !open.contains(name))?;
            }
        }
        let columns = job.sinks.by_node.keys().map(|&node| (node, columns(plan, node))).collect();
        Ok(Self {
            job: job.clone(),
            to_claim,
            replaces_output,
            columns,
            mirrors,
            rolling,
            tables: Tables::new(job, plan),
            stored: StoredSinks::recover(job, plan, manifest, is_rebuild)?,
        })
    }

    /// Maps each column that a sink has now to its index in the last commit, or returns `None` if
    /// nothing changed. Columns come late when an outer join or a union has written rows before a
    /// source's first file.
    fn late_columns(&self, plan: &Plan, node: usize) -> Option<Vec<Option<usize>>> {
        let (old, new) = (&self.columns[&node], || plan.column_names[node].shown(0));
        if new().eq(old.iter().map(|(id, name)| (&**id, &**name))) {
            return None;
        }
        let is_gone = |id: &str| new().all(|(other, _)| other != id);
        let former = |(id, name): (&str, &str)| {
            let by_name = || old.iter().position(|old| old.1 == name && is_gone(&old.0));
            old.iter().position(|old| old.0 == id).or_else(by_name)
        };
        Some(new().map(former).collect())
    }

    /// Returns what a file sink contains, if this state has never written to it and the next commit
    /// replaces it.
    fn displaced(&self, sink: &Destination, manifest: &Manifest) -> Option<Published> {
        let is_new_file = sink.kind == SinkKind::File && !manifest.sinks.contains_key(&sink.name);
        self.to_claim.get(&sink.name).copied().filter(|_| is_new_file)
    }

    /// Chooses how each sink takes the next commit's rows, by node.
    pub fn write_modes(
        &mut self,
        plan: &Plan,
        next: &mut Manifest,
    ) -> Result<BTreeMap<usize, WriteMode>> {
        let mut modes = BTreeMap::new();
        for (node, sink) in self.job.sinks.destinations() {
            let mode = if plan.sink(node).output_mode == OutputMode::Complete
                || self.displaced(sink, next).is_some()
            {
                WriteMode::Replace
            } else if plan.graph.sink(node).is_mirror() && plan.sink(node).stored.is_some() {
                WriteMode::Changes
            } else if plan.graph.sink(node).roll.is_some() {
                self.rolling.write_mode(sink, next)?
            } else {
                self.late_columns(plan, node).map_or(WriteMode::Append, WriteMode::Widen)
            };
            modes.insert(node, mode);
        }
        Ok(modes)
    }

    /// See [`Tables::to_refresh`].
    pub fn tables_to_refresh(
        &self,
        plan: &Plan,
        only_for: Option<&[InputSplit]>,
        next: &mut Manifest,
    ) -> Result<Vec<bool>> {
        self.tables.check(plan, next)?;
        Ok(self.tables.to_refresh(plan, only_for, next))
    }

    /// Makes the epoch's staged files durable, and lists them in the manifest.
    pub fn stage(
        &mut self,
        plan: &Plan,
        work: &Work,
        before: &Manifest,
        next: &mut Manifest,
    ) -> Result<()> {
        next.publications.clear();
        for (&node, output) in &work.outputs {
            let is_stored = plan.sink(node).stored.is_some();
            let parts = match is_stored {
                true => self.stored.stage((plan, node), work, before, next)?,
                false => Vec::new(),
            };
            let is_table = plan.sink(node).output_mode == OutputMode::Complete;
            let is_behind = is_table && self.tables.falls_behind((plan, node), before, next);
            let is_refreshed = is_behind && work.epoch.refresh[node];
            if is_table && !is_refreshed {
                output.discard()?;
            } else if is_table && is_stored {
                self.stored.write_file((plan, node), work, next)?;
            } else if self.mirrors.to_write_whole.remove(&node) {
                output.discard()?;
                self.stored.write_file((plan, node), work, next)?;
            }
            output.add(parts)?;
            let first_step = next.publications.len();
            let files = if plan.graph.sink(node).is_mirror() {
                let former = self.late_columns(plan, node);
                self.columns.extend(former.as_ref().map(|_| (node, columns(plan, node))));
                self.mirrors.finish((plan, node), work, former, next)?
            } else {
                self.finish((plan, node), output, is_refreshed, next)?
            };
            if is_refreshed {
                self.tables.note_written((plan, node), files.first().map(|it| it.staged.len), next);
            }
            self.list(output, files, next);
            let steps = next.publications.split_off(first_step);
            next.publications.extend(output.sink.bundle(steps, (plan, node), work.author)?);
        }
        if let Some(output) = &work.rejects.output {
            self.claim(output.sink.destination(), false, next)?;
            self.list(output, output.finish(false)?, next);
        }
        self.replaces_output = false;
        Ok(())
    }

    /// Completes one sink's files, and notes in the manifest what the sink will then hold.
    fn finish(
        &mut self,
        (plan, node): (&Plan, usize),
        output: &PendingOutput,
        is_refreshed: bool,
        next: &mut Manifest,
    ) -> Result<Vec<StagedFile>> {
        let sink = output.sink.destination();
        let displaced = self.displaced(sink, next).filter(|it| *it != Published::Nothing);
        // A table that loses its last row must show that, even while a source has yet to give its columns.
        let was_written = next.sinks.get(&sink.name).is_some_and(|state| state.table.is_some());
        let has_columns = plan.sink(node).is_known || was_written;
        let starts_anew = self.replaces_output && output.sink.needs_empty_rebuild();
        let files =
            output.finish(starts_anew || has_columns && (displaced.is_some() || is_refreshed))?;
        if displaced.map_or(is_refreshed && self.tables.is_altered(node, next)?, |it| {
            it == Published::Unmarked
        }) {
            output.sink.set_aside()?;
        }
        let has_late_columns = self.late_columns(plan, node).is_some();
        if has_late_columns {
            self.columns.insert(node, columns(plan, node));
        }
        if sink.kind.keeps_output() {
            self.claim(sink, displaced.is_some() && files.is_empty(), next)?;
            let state = next.sinks.entry(sink.name.clone()).or_default();
            let is_widened =
                has_late_columns && sink.kind == SinkKind::File && state.layout.is_some();
            if !files.is_empty() || is_widened {
                state.layout = Some(plan.sink_layout(node));
            }
        }
        Ok(files)
    }

    fn claim(&mut self, sink: &Destination, remove_file: bool, next: &mut Manifest) -> Result<()> {
        if self.to_claim.remove(&sink.name).is_some() {
            next.publications.push(sink.claim(next.token, remove_file)?);
        }
        Ok(())
    }

    /// Lists each file as an open part, or for publication.
    fn list(&mut self, output: &PendingOutput, files: Vec<StagedFile>, next: &mut Manifest) {
        let sink = output.sink.destination();
        for StagedFile { partition, staged, action } in files {
            match (&output.mode, action) {
                (WriteMode::Roll(_), Action::Rename(Some(target))) => {
                    self.rolling.keep_open(sink, (partition, staged, target), next)
                }
                (_, action) => next.publications.push(sink.publication(staged, action)),
            }
        }
    }
}
