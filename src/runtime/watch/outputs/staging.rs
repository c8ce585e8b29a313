//! What each sink stages in an epoch, and how that is to be published.

use std::collections::BTreeMap;

use super::{Outputs, rolling, tables};
use crate::error::Result;
use crate::format::preamble;
use crate::plan::{Plan, Shape};
use crate::protocol::manifest::Manifest;
use crate::protocol::outputs::{Action, OpenPart, PlaceKind, TableState};
use crate::stage::{Delivery, Work};
use crate::storage::disk;
use crate::storage::input::stamp_at;
use crate::storage::output::{Framing, Part, Place, Spool, set_aside, widen};

/// The id and the name of each column of a sink's input.
pub fn columns(plan: &Plan, node: usize) -> Vec<(String, String)> {
    plan.legends[node].shown(0).map(|(id, name)| (id.to_owned(), name.to_owned())).collect()
}

impl Outputs {
    /// For each column that a sink has now, its number in the last commit. `None` if nothing changed.
    /// Columns come late when an outer join or a union has written rows before a source's first file.
    fn late_columns(&self, plan: &Plan, node: usize) -> Option<Vec<Option<usize>>> {
        let (old, new) = (&self.columns[&node], || plan.legends[node].shown(0));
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

    /// Whether the next commit starts this file afresh.
    fn replaces(&self, place: &Place, manifest: &Manifest) -> bool {
        place.kind == PlaceKind::File
            && self.to_claim.contains(&place.name)
            && !manifest.sinks.contains_key(&place.name)
    }

    /// By node.
    pub fn framings(&self, plan: &Plan, next: &mut Manifest) -> Result<BTreeMap<usize, Framing>> {
        let mut framings = BTreeMap::new();
        for (&node, place) in &self.job.places {
            let is_whole = plan.sink(node).shape == Shape::Table || self.replaces(place, next);
            let framing = match place.kind {
                PlaceKind::File if is_whole || disk::len(&place.path)?.unwrap_or(0) == 0 => {
                    Framing::Whole
                }
                PlaceKind::File => {
                    let (options, fields) = (&plan.graph.sink(node).write, &plan.sink(node).fields);
                    match self.late_columns(plan, node).filter(|_| options.format.is_delimited()) {
                        Some(former) => {
                            Framing::Widened(widen(place, next.token, options, fields, &former)?)
                        }
                        None => Framing::Continuation,
                    }
                }
                PlaceKind::Stdout | PlaceKind::Callback | PlaceKind::Pipe => Framing::Continuation,
                PlaceKind::Folder if plan.graph.sink(node).roll.is_none() => Framing::Parts,
                PlaceKind::Folder => Framing::Rolling(rolling::open_parts(place, next)?),
            };
            framings.insert(node, framing);
        }
        Ok(framings)
    }

    /// See [`Tables::to_refresh`](tables::Tables::to_refresh).
    pub fn tables_to_refresh(
        &self,
        plan: &Plan,
        only_for: Option<&[Delivery]>,
        next: &mut Manifest,
    ) -> Result<Vec<bool>> {
        self.tables.check(&self.job, tables::recipe(plan), next)?;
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
        for (node, spool) in work.spools.iter().enumerate() {
            let Some(spool) = spool else { continue };
            let (place, sink) = (&spool.place, plan.sink(node));
            let is_replaced = self.replaces(place, next) && disk::len(&place.path)?.is_some();
            let is_table = sink.shape == Shape::Table;
            let is_behind = is_table && self.tables.falls_behind((plan, node), before, next);
            let is_refreshed = is_behind && work.epoch.refresh[node];
            if is_table && !is_refreshed {
                spool.discard()?;
            }
            let is_widened = matches!(spool.framing(), Framing::Widened(_));
            if is_widened || sink.is_known && (is_replaced || is_refreshed) {
                spool.touch()?;
            }
            let parts = spool.finish()?;
            let is_foreign = self.foreign.remove(&node) && is_replaced;
            if is_foreign || is_refreshed && !is_replaced && is_altered(place, before)? {
                set_aside(&place.path)?;
            }
            let has_late_columns = self.late_columns(plan, node).is_some();
            if has_late_columns {
                self.columns.insert(node, columns(plan, node));
            }
            if place.kind.is_on_disk() {
                self.claim(place, is_replaced && parts.is_empty(), next)?;
                let state = next.sinks.entry(place.name.clone()).or_default();
                let is_kept = place.kind == PlaceKind::File && state.layout.is_some();
                if !parts.is_empty() || has_late_columns && is_kept {
                    state.layout = Some(plan.sink_layout(node));
                }
                if is_refreshed {
                    let (recipe, len) =
                        (tables::recipe(plan), parts.first().map(|it| it.staged.len));
                    state.table = len.map(|len| TableState { recipe, len, behind_since: None });
                    self.tables.rest((plan, node), next);
                }
            }
            let preamble = || preamble(&plan.graph.sink(node).write, &sink.fields);
            parts.into_iter().for_each(|part| list(spool, part, preamble, next));
        }
        if let Some(spool) = &work.rejects.spool {
            self.claim(&spool.place, false, next)?;
            spool.finish()?.into_iter().for_each(|part| list(spool, part, Vec::new, next));
        }
        self.replaces_output = false;
        Ok(())
    }

    fn claim(&mut self, place: &Place, remove_file: bool, next: &mut Manifest) -> Result<()> {
        if self.to_claim.remove(&place.name) {
            let mark = place.stage_owner(next.token)?;
            next.publications.push(place.publication(mark, Action::TakeOver { remove_file }));
        }
        Ok(())
    }
}

/// Whether a table's file is not as this state left it.
fn is_altered(place: &Place, manifest: &Manifest) -> Result<bool> {
    let written = manifest.sinks.get(&place.name).and_then(|sink| Some(sink.table?.len));
    Ok(disk::len(&place.path)?.is_some_and(|len| Some(len) != written))
}

/// As an open part, or for publication.
fn list(spool: &Spool, part: Part, preamble: impl Fn() -> Vec<u8>, next: &mut Manifest) {
    let (place, Part { partition, staged, target }) = (&spool.place, part);
    let action = match spool.framing() {
        Framing::Rolling(_) => {
            let (first_commit, opened, target) =
                (next.commit, next.now, target.unwrap_or_default());
            let fresh = OpenPart { staged: staged.clone(), target, first_commit, opened };
            let sink = next.sinks.entry(place.name.clone()).or_default();
            sink.open.entry(partition).or_insert(fresh).staged = staged;
            return;
        }
        Framing::Continuation if place.kind == PlaceKind::Callback => {
            Action::Call { columns: spool.columns() }
        }
        Framing::Continuation if place.kind == PlaceKind::Stdout => {
            Action::Print { preamble: preamble() }
        }
        Framing::Continuation => {
            let found = stamp_at(&place.path).unwrap_or_default();
            Action::Append { file: found.identity, offset: found.size, preamble: preamble() }
        }
        Framing::Parts | Framing::Whole | Framing::Widened(_) => Action::Rename(target),
    };
    next.publications.push(place.publication(staged, action));
}
