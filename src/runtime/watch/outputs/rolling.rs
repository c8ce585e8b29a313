//! `roll`: a part stays hidden, and grows by each commit, until it is large or old enough.

use std::collections::BTreeMap;

use super::Outputs;
use crate::data::Micros;
use crate::error::Result;
use crate::plan::Plan;
use crate::protocol::manifest::Manifest;
use crate::protocol::outputs::{Action, OpenPart, PlaceKind, Roll, SinkState, Staged};
use crate::storage::disk::Writer;
use crate::storage::output::Place;

/// By partition. Those that went with a folder that a reader removed are forgotten.
pub fn open_parts(place: &Place, next: &mut Manifest) -> Result<BTreeMap<String, Staged>> {
    let mut open = BTreeMap::new();
    if let Some(sink) = next.sinks.get_mut(&place.name) {
        for (partition, part) in &sink.open {
            if is_there(place, part)? {
                open.insert(partition.clone(), part.staged.clone());
            }
        }
        sink.open.retain(|partition, _| open.contains_key(partition));
    }
    Ok(open)
}

fn is_there(place: &Place, part: &OpenPart) -> Result<bool> {
    let is_there = place.is_staged(&part.staged)?;
    if !is_there {
        let (folder, commit) = (place.hidden.display(), part.first_commit);
        tracing::warn!(
            "someone removed an open part from {folder}, with rows from commit {commit}"
        );
    }
    Ok(is_there)
}

/// With no rule to go by, a part is due at once.
fn deadline(part: &OpenPart, rule: Option<Roll>) -> Option<Micros> {
    rule.map_or(Some(Micros::MIN), |rule| part.deadline(rule))
}

impl Outputs {
    /// `None` unless this plan can go on with the sink's open parts.
    fn rule(&self, plan: &Plan, name: &str, sink: &SinkState) -> Option<Roll> {
        let (&node, _) = self.job.places.iter().find(|(_, place)| place.name == name)?;
        plan.graph.sink(node).roll.filter(|_| sink.layout == Some(plan.sink_layout(node)))
    }

    pub fn next_roll(&self, plan: &Plan, manifest: &Manifest) -> Option<Micros> {
        let first = |(name, sink): (&String, &SinkState)| {
            let rule = self.rule(plan, name, sink);
            sink.open.values().filter_map(|part| deadline(part, rule)).min()
        };
        manifest.sinks.iter().filter_map(first).min()
    }

    /// Lists the open parts that are due by `now` for publication, or all of them.
    pub fn roll(&self, plan: &Plan, next: &mut Manifest, now: Option<Micros>) -> Result<()> {
        for (name, sink) in &mut next.sinks {
            let rule = self.rule(plan, name, sink);
            let is_due = |_: &String, part: &mut OpenPart| {
                now.is_none_or(|now| deadline(part, rule).is_some_and(|due| due <= now))
            };
            for (_, part) in sink.open.extract_if(.., is_due) {
                let (base, state) = (&self.job.base, self.job.state()?.path());
                let place = Place::new(base, state, name, PlaceKind::Folder);
                if is_there(&place, &part)? {
                    // An epoch that was never committed may have added to it.
                    Writer::at(&place.staged_path(&part.staged), part.staged.len)?.sync()?;
                    let action = Action::Rename(Some(part.target));
                    next.publications.push(place.publication(part.staged, action));
                }
            }
        }
        Ok(())
    }
}
