//! What each sink stages in an epoch of `watch`, and how that is to be published.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::data::Micros;
use crate::error::{Error, Result};
use crate::format::preamble;
use crate::job::Job;
use crate::plan::problem::Problem;
use crate::plan::{Plan, Shape};
use crate::protocol::manifest::Manifest;
use crate::protocol::outputs::{Action, OpenPart, PlaceKind, Publication, Staged};
use crate::stage::Work;
use crate::storage::disk::{self, Writer};
use crate::storage::output::{Framing, Part, Place, Publisher, Spool, Tenant};

pub struct Outputs {
    job: Arc<Job>,
    pub publisher: Publisher,
    /// The places that the next commit claims, by name.
    to_claim: BTreeSet<String>,
    /// Some of them hold output, which must stay until its successor is complete.
    pub replaces_output: bool,
}

/// What rows that are appended to one another have to agree on.
fn layout(plan: &Plan, node: usize) -> String {
    let (options, sink) = (&plan.graph.sink(node).write, plan.sink(node));
    let names: Vec<&str> = sink.fields.iter().map(|field| field.name.as_str()).collect();
    let delimiter = options.delimiter.map(char::from);
    format!(
        "{} of {names:?}, delimiter {delimiter:?}, partitions {:?}",
        options.extension(),
        sink.partitions
    )
}

/// The files whose earlier rows this plan could not append to.
pub fn misfits(job: &Job, plan: &Plan, manifest: &Manifest) -> Vec<Problem> {
    let appended = job.places.iter().filter(|(node, place)| {
        place.kind == PlaceKind::File && plan.sink(**node).shape == Shape::Rows
    });
    let misfit = |(&node, place): (&usize, &Place)| {
        let (old, new) = (manifest.sinks.get(&place.name)?.layout.as_ref()?, layout(plan, node));
        let written = &plan.graph.nodes[node];
        (*old != new && place.path.exists()).then(|| {
            Problem::at(written.place_of("path"), format!("`{}.path` holds {old}, and would now be given {new}", written.title))
                .help("move that file away, choose another path, or recompute everything with `watch --rebuild`")
        })
    };
    appended.filter_map(misfit).collect()
}

impl Outputs {
    /// Completes the last commit, and clears away what was staged after it.
    pub fn recover(job: &Arc<Job>, manifest: &Manifest, is_rebuild: bool) -> Result<Self> {
        let mut publisher = Publisher::new(&job.base, job.state()?.path());
        for publication in &manifest.publications {
            Publisher::is_waiting(&publisher.place(publication), &publication.staged)?;
        }
        publisher.publish(manifest.token, &manifest.publications)?;
        let mut outputs = Self {
            job: job.clone(),
            publisher,
            to_claim: BTreeSet::new(),
            replaces_output: is_rebuild,
        };
        for place in job.places.values().filter(|place| place.kind != PlaceKind::Stdout) {
            match place.tenant()? {
                Tenant::Watch(token) if token == manifest.token && place.owner_path().exists() => {
                    continue;
                }
                Tenant::Watch(token) if token != manifest.token && !is_rebuild => {
                    return Err(Error::Occupied { path: place.path.clone() });
                }
                tenant => outputs.replaces_output |= tenant != Tenant::Nobody,
            }
            outputs.to_claim.insert(place.name.clone());
        }
        if let Some(place) = job
            .rejects
            .as_ref()
            .filter(|place| place.path.exists() && (is_rebuild || manifest.commit == 0))
        {
            outputs.to_claim.insert(place.name.clone());
        }
        let open: BTreeSet<&str> = manifest
            .sinks
            .values()
            .flat_map(|sink| sink.open.values())
            .map(|part| part.staged.name.as_str())
            .collect();
        for place in job.places.values().chain(&job.rejects).filter(|_| !is_rebuild) {
            place.sweep(|name, token| token.of_watch && !open.contains(name))?;
        }
        Ok(outputs)
    }

    /// Whether the next commit starts this file afresh.
    fn replaces(&self, place: &Place, manifest: &Manifest) -> bool {
        self.to_claim.contains(&place.name) && !manifest.sinks.contains_key(&place.name)
    }

    /// Drops open parts that a reader has removed, and gives each sink's framing, by node.
    pub fn framings(
        &self,
        plan: &Plan,
        manifest: &mut Manifest,
    ) -> Result<std::collections::BTreeMap<usize, Framing>> {
        let mut framings = std::collections::BTreeMap::new();
        for (&node, place) in &self.job.places {
            let framing = match place.kind {
                PlaceKind::Stdout => Framing::Continuation,
                PlaceKind::File
                    if plan.sink(node).shape == Shape::Table || self.replaces(place, manifest) =>
                {
                    Framing::Whole
                }
                PlaceKind::File if disk::len(&place.path)?.unwrap_or(0) == 0 => Framing::Whole,
                PlaceKind::File => Framing::Continuation,
                PlaceKind::Folder if plan.graph.sink(node).roll.is_none() => Framing::Parts,
                PlaceKind::Folder => {
                    let mut open = std::collections::BTreeMap::new();
                    for (partition, part) in
                        manifest.sinks.get(&place.name).iter().flat_map(|sink| &sink.open)
                    {
                        if Publisher::is_waiting(place, &part.staged)? {
                            open.insert(partition.clone(), part.staged.clone());
                        }
                    }
                    manifest.sinks.get_mut(&place.name).iter_mut().for_each(|sink| {
                        sink.open.retain(|partition, _| open.contains_key(partition))
                    });
                    Framing::Rolling(open)
                }
            };
            framings.insert(node, framing);
        }
        Ok(framings)
    }

    /// Makes the epoch's staged files durable, and lists them in the manifest.
    pub fn stage(&mut self, plan: &Plan, work: &Work, manifest: &mut Manifest) -> Result<()> {
        manifest.publications.clear();
        let sinks = work
            .spools
            .iter()
            .enumerate()
            .filter_map(|(node, spool)| Some((Some(node), spool.as_ref()?)));
        for (node, spool) in sinks.chain(work.rejects.spool.iter().map(|spool| (None, spool))) {
            let place = &spool.place;
            let is_replaced = place.kind == PlaceKind::File && self.replaces(place, manifest);
            let is_table = node.is_some_and(|node| {
                plan.sink(node).shape == Shape::Table && work.epoch.refresh[node]
            });
            if (is_table || is_replaced && place.path.exists())
                && node.is_some_and(|node| plan.sink(node).is_known)
            {
                spool.touch()?;
            }
            let parts = spool.finish()?;
            if self.to_claim.contains(&place.name) {
                let action = Action::TakeOver { remove_file: is_replaced && parts.is_empty() };
                let mark = place.stage_owner(manifest.token)?;
                manifest.publications.push(publication(place, mark, action));
            }
            if node.is_some() && place.kind != PlaceKind::Stdout {
                manifest.sinks.entry(place.name.clone()).or_default();
            }
            for part in parts {
                stage_part(plan, node, spool, part, manifest)?;
            }
        }
        self.to_claim.clear();
        self.replaces_output = false;
        Ok(())
    }

    /// When the next open part is due. One that this plan cannot go on with is due at once.
    pub fn next_roll(&self, plan: &Plan, manifest: &Manifest) -> Option<Micros> {
        let deadlines = manifest.sinks.iter().flat_map(|(name, sink)| {
            sink.open
                .values()
                .filter_map(|part| self.roll_deadline(plan, name, sink.layout.as_deref(), part))
        });
        deadlines.min()
    }

    fn roll_deadline(
        &self,
        plan: &Plan,
        name: &str,
        written_as: Option<&str>,
        part: &OpenPart,
    ) -> Option<Micros> {
        let node =
            self.job.places.iter().find(|(_, place)| place.name == name).map(|(node, _)| *node);
        let roll = node
            .filter(|&node| written_as == Some(&layout(plan, node)))
            .and_then(|node| plan.graph.sink(node).roll);
        roll.map_or(Some(Micros::MIN), |roll| part.deadline(roll))
    }

    /// Lists the open parts that are due by `now` for publication, or all of them.
    pub fn roll(&self, plan: &Plan, manifest: &mut Manifest, now: Option<Micros>) -> Result<()> {
        for (name, sink) in &mut manifest.sinks {
            let is_due = |_: &String, part: &mut OpenPart| {
                now.is_none_or(|now| {
                    self.roll_deadline(plan, name, sink.layout.as_deref(), part)
                        .is_some_and(|due| due <= now)
                })
            };
            for (_, part) in sink.open.extract_if(.., is_due) {
                let rolled = Publication {
                    place: (name.clone(), PlaceKind::Folder),
                    staged: part.staged,
                    action: Action::Rename(Some(part.target)),
                };
                let place = self.publisher.place(&rolled);
                if Publisher::is_waiting(&place, &rolled.staged)? {
                    // An epoch that was never committed may have added to it.
                    Writer::at(&place.hidden.join(&rolled.staged.name), rolled.staged.len)?
                        .sync()?;
                    manifest.publications.push(rolled);
                }
            }
        }
        Ok(())
    }
}

fn publication(place: &Place, staged: Staged, action: Action) -> Publication {
    Publication { place: (place.name.clone(), place.kind), staged, action }
}

/// `node` is `None` for the rejects.
fn stage_part(
    plan: &Plan,
    node: Option<usize>,
    spool: &Spool,
    part: Part,
    manifest: &mut Manifest,
) -> Result<()> {
    let (place, Part { partition, staged, target }) = (&spool.place, part);
    let (first_commit, opened) = (manifest.commit, manifest.now);
    let sink = node.zip(manifest.sinks.get_mut(&place.name)).map(|(node, sink)| {
        sink.layout = Some(layout(plan, node));
        sink
    });
    let preamble = || {
        node.map(|node| preamble(&plan.graph.sink(node).write, &plan.sink(node).fields))
            .unwrap_or_default()
    };
    let action = match (spool.framing(), sink) {
        (Framing::Rolling(_), Some(sink)) => {
            let fresh = OpenPart {
                staged: staged.clone(),
                target: target.unwrap_or_default(),
                first_commit,
                opened,
            };
            sink.open.entry(partition).or_insert(fresh).staged = staged;
            return Ok(());
        }
        (Framing::Continuation, None) => Action::Print { preamble: preamble() },
        (Framing::Continuation, Some(_)) => {
            Action::Append { offset: disk::len(&place.path)?.unwrap_or(0), preamble: preamble() }
        }
        _ => Action::Rename(target),
    };
    manifest.publications.push(publication(place, staged, action));
    Ok(())
}
