//! What each sink stages in an epoch, and how that is to be published.

use std::collections::BTreeMap;

use super::{Outputs, layout, rolling, tables};
use crate::error::Result;
use crate::format::preamble;
use crate::plan::{Plan, Shape};
use crate::protocol::manifest::Manifest;
use crate::protocol::outputs::{Action, OpenPart, PlaceKind, TableState};
use crate::stage::{Delivery, Work};
use crate::storage::disk;
use crate::storage::input::stamp_at;
use crate::storage::output::{Framing, Part, Place, Spool};

impl Outputs {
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
                PlaceKind::File | PlaceKind::Stdout | PlaceKind::Callback => Framing::Continuation,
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
            if sink.is_known && (is_replaced || is_refreshed) {
                spool.touch()?;
            }
            let parts = spool.finish()?;
            if place.kind.is_on_disk() {
                self.claim(place, is_replaced && parts.is_empty(), next)?;
                let state = next.sinks.entry(place.name.clone()).or_default();
                state.layout = parts.first().map(|_| layout(plan, node)).or(state.layout.take());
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
        Framing::Parts | Framing::Whole => Action::Rename(target),
    };
    next.publications.push(place.publication(staged, action));
}
