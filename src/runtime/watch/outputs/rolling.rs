//! `roll`: a part stays hidden, and grows by each commit, until it is large or old enough. The state
//! keeps each open part's committed length, so a crash neither loses nor repeats its rows.
//!
//! The manifest lists the few parts that changed last, and a sink's other parts are in a log. So a
//! commit costs what it changes, and a sink with few partitions needs no log.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::data::{Micros, codec};
use crate::error::Result;
use crate::job::Job;
use crate::plan::Plan;
use crate::protocol::manifest::Manifest;
use crate::protocol::open_parts::{OpenPartLog, OpenParts};
use crate::protocol::outputs::{Action, OpenPart, Roll, SinkKind, Staged};
use crate::storage::disk::Writer;
use crate::storage::log::{self, Log};
use crate::storage::sinks::{Destination, WriteMode};
use crate::storage::{locked, random};

/// A manifest lists at most this many of a sink's parts. Tests have few.
const LISTED_PARTS: usize = if cfg!(test) { 1 } else { 64 };
/// A part takes about this many bytes of a log.
const PART_BYTES: usize = 128;

#[derive(Default)]
struct RollingSink {
    /// The workers look up the parts that they add to.
    parts: Arc<Mutex<OpenParts>>,
    /// These partitions have lost their part since the last commit.
    closed: Vec<String>,
}

impl RollingSink {
    fn close(&mut self, name: &str, partition: String, next: &mut Manifest) -> Option<OpenPart> {
        next.sinks.get_mut(name).and_then(|state| state.open.remove(&partition));
        let part = locked(&self.parts).set(&partition, None);
        self.closed.push(partition);
        part
    }

    /// Moves the listed parts to the log if they are too many, or if a logged part may have been closed.
    fn record(&mut self, job: &Job, name: &str, next: &mut Manifest) -> Result<Option<Writer>> {
        let (parts, closed) = (locked(&self.parts), std::mem::take(&mut self.closed));
        let Some((_, &OpenPart { first_commit, .. })) = parts.oldest() else {
            next.open_part_logs.remove(name);
            return Ok(None);
        };
        let listed = &mut next.sinks.entry(name.to_owned()).or_default().open;
        let current = next.open_part_logs.get(name).map(|it| it.log.clone());
        if listed.len() <= LISTED_PARTS && (closed.is_empty() || current.is_none()) {
            return Ok(None);
        }
        let (all, listed) = (parts.by_partition(), std::mem::take(listed));
        let mut log = Log::new(job.state()?.local()?, current);
        let changed = if log.is_bloated(all.len() * PART_BYTES) {
            log.start_anew();
            Vec::from_iter(all.keys())
        } else {
            closed.iter().chain(listed.keys()).collect()
        };
        let changes = Vec::from_iter(changed.into_iter().map(|it| (it, all.get(it))));
        // A commit that only rolls parts has the number of the one before it, so that is no unique name.
        let owner = format!("parts-{:016x}", random());
        log.append(&log::name(next.token, next.commit, &owner), &codec::encode(&changes))?;
        let (log, written) = log.seal();
        let logged = log.map(|log| (name.to_owned(), OpenPartLog { log, first_commit }));
        next.open_part_logs.extend(logged);
        Ok(written)
    }
}

/// The open parts of all sinks. From a change until its commit, they are ahead of the state.
pub struct Rolling {
    job: Arc<Job>,
    /// The key is a sink's name.
    sinks: BTreeMap<String, RollingSink>,
}

impl Rolling {
    pub fn recover(job: &Arc<Job>, manifest: &Manifest) -> Result<Self> {
        let mut sinks = BTreeMap::new();
        for (name, state) in manifest.sinks.iter().filter(|(name, _)| manifest.has_open_parts(name))
        {
            let mut parts = OpenParts::default();
            if let Some(OpenPartLog { log, .. }) = manifest.open_part_logs.get(name) {
                log::replay(job.state()?.fetch(log)?, log, |mut record| {
                    let changes: Vec<(String, Option<OpenPart>)> = codec::decode(&mut record)?;
                    for (partition, part) in changes {
                        parts.set(&partition, part);
                    }
                    Ok(())
                })?;
            }
            for (partition, part) in &state.open {
                parts.set(partition, Some(part.clone()));
            }
            let parts = Arc::new(Mutex::new(parts));
            sinks.insert(name.clone(), RollingSink { parts, closed: Vec::new() });
        }
        Ok(Self { job: job.clone(), sinks })
    }

    /// Names the staged file of each open part.
    pub fn staged_names(&self) -> foldhash::HashSet<String> {
        let mut names = foldhash::HashSet::default();
        for sink in self.sinks.values() {
            let parts = locked(&sink.parts);
            names.extend(parts.by_partition().values().map(|part| part.staged.name.clone()));
        }
        names
    }

    /// Lets the next commit add to a sink's open parts. If a reader has removed their folder, they are
    /// forgotten first, so that `wait` does not wait for them.
    pub fn write_mode(&mut self, sink: &Destination, next: &mut Manifest) -> Result<WriteMode> {
        let own = self.sinks.entry(sink.name.clone()).or_default();
        loop {
            let lost = match locked(&own.parts).oldest() {
                Some((partition, part)) if !is_there(sink, part)? => partition.to_owned(),
                _ => return Ok(WriteMode::Roll(own.parts.clone())),
            };
            own.close(&sink.name, lost, next);
        }
    }

    /// Notes that a partition's open part has begun or has grown. The part will be published at its
    /// first `target`.
    pub fn keep_open(
        &mut self,
        sink: &Destination,
        (partition, staged, target): (String, Staged, String),
        next: &mut Manifest,
    ) {
        let mut parts = locked(&self.sinks.entry(sink.name.clone()).or_default().parts);
        let part = match parts.set(&partition, None) {
            Some(old) if old.staged.name == staged.name => OpenPart { staged, ..old },
            lost => {
                lost.inspect(|part| warn_of_loss(sink, part));
                OpenPart { staged, target, first_commit: next.commit, opened: next.now }
            }
        };
        parts.set(&partition, Some(part.clone()));
        next.sinks.entry(sink.name.clone()).or_default().open.insert(partition, part);
    }

    /// Returns the time at which the next open part is due.
    pub fn next_due(&self, plan: &Plan, manifest: &Manifest) -> Option<Micros> {
        let first = |(name, sink): (&String, &RollingSink)| {
            locked(&sink.parts).next_due(rule(plan, name, manifest)).map(|(_, due)| due)
        };
        self.sinks.iter().filter_map(first).min()
    }

    /// Lists the open parts that are due by `now` for publication, or all of them if `now` is `None`.
    pub fn close_due(
        &mut self,
        plan: &Plan,
        next: &mut Manifest,
        now: Option<Micros>,
    ) -> Result<()> {
        for (name, own) in &mut self.sinks {
            let rule = now.and_then(|_| rule(plan, name, next));
            let due_partition = |own: &RollingSink| match locked(&own.parts).next_due(rule)? {
                (partition, due) if now.is_none_or(|now| due <= now) => Some(partition.to_owned()),
                _ => None,
            };
            while let Some(part) = due_partition(own).and_then(|it| own.close(name, it, next)) {
                let sink = self.job.sinks.find(name, &SinkKind::Folder)?;
                let sink = sink.destination();
                if is_there(sink, &part)? {
                    // An epoch that was never committed may have added to the part.
                    Writer::at(&sink.staging.draft(&part.staged)?, part.staged.len)?.sync()?;
                    next.publications
                        .push(sink.publication(part.staged, Action::Rename(Some(part.target))));
                }
            }
        }
        Ok(())
    }

    /// Completes what `next` says of the open parts. Returns the logs that must be synced before it is
    /// committed.
    pub fn record(&mut self, next: &mut Manifest) -> Result<Vec<Writer>> {
        let written = self.sinks.iter_mut().map(|(name, sink)| sink.record(&self.job, name, next));
        written.filter_map(Result::transpose).collect()
    }
}

fn is_there(sink: &Destination, part: &OpenPart) -> Result<bool> {
    let is_there = sink.staging.contains(&part.staged)?;
    if !is_there {
        warn_of_loss(sink, part);
    }
    Ok(is_there)
}

fn warn_of_loss(sink: &Destination, part: &OpenPart) {
    let (folder, commit) = (sink.staging.location(), part.first_commit);
    tracing::warn!("someone removed an open part from {folder}, with rows from commit {commit}");
}

/// Gives `None` unless this plan can go on with the sink's open parts.
fn rule(plan: &Plan, name: &str, manifest: &Manifest) -> Option<Roll> {
    let (node, _, sink) = plan.graph.sinks().find(|(.., sink)| sink.path.value == name)?;
    let layout = manifest.sinks.get(name)?.layout.as_ref()?;
    sink.roll.filter(|_| *layout == plan.sink_layout(node))
}
