//! The counts of a job, and what needs its operator, as `status` prints them. The counts come from one
//! commit, so they account for every row that it has read.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::committed::{committed, now, time_text, well_formed};
use super::overdue::{Lateness, Overdue, with_values};
use crate::data::Counts;
use crate::error::Result;
use crate::job::{Job, Settings, Topology};
use crate::plan::topology::{Graph, Node, NodeKind};
use crate::protocol::decision::Reversal;
use crate::protocol::manifest::{Manifest, Member, NodeState};
use crate::storage::outages::{self, Outage};

/// The counts and the held files as of the last commit, and what is overdue now.
pub fn status(topology: &Topology, settings: &Settings) -> Result<Status> {
    status_of(&well_formed(topology, settings)?)
}

pub(crate) fn status_of(job: &Job) -> Result<Status> {
    let (manifest, files) = with_values(job)?;
    let mut status = Status::of_job(job, &manifest, job.state()?.is_locked())?;
    let lateness = Lateness::new(job, &manifest, files.as_ref().map(|files| &files.ledger))?;
    for (source, overdue, _) in lateness.overdue {
        status.sources.entry(source).and_modify(|source| source.overdue.push(overdue));
    }
    add_withdrawals(job, &mut status)?;
    if job.graph.notify.is_some()
        && let Some(alerts) = job.state()?.alerts()?.filter(|alerts| !alerts.queue.is_empty())
    {
        let (events, cause) = (alerts.queue.len() as u64, alerts.failure);
        status.undelivered = Some(Undelivered { events, cause });
    }
    if status.running {
        status.outages = outages::recorded(job.state()?.location())?;
    }
    let absent = if status.running { job.state()?.absent()? } else { Vec::new() };
    if !absent.is_empty() {
        status.cluster.get_or_insert_default().waiting_for = absent;
    }
    Ok(status)
}

/// Lists the requests of `joinflow withdraw` whose rows still count.
fn add_withdrawals(job: &Job, status: &mut Status) -> Result<()> {
    let requests = job.state()?.withdrawals(|_| true)?;
    if requests.is_empty() {
        return Ok(());
    }
    let (manifest, files) = committed(job)?;
    for request in requests {
        let (name, ledger) = (&request.key.source, &files.ledger);
        let Some((source, id)) = job.sources.get(name).zip(request.target(ledger)?) else {
            continue;
        };
        let needs_rebuild = source.config.corrections.is_none()
            || source.reversal(job, ledger, id, now(&manifest))? != Reversal::Possible;
        let file = request.key.name.to_string_lossy().into();
        if let Some(SourceStatus { withdrawing, .. }) = status.sources.get_mut(name) {
            withdrawing.push(PendingWithdrawal { file, needs_rebuild });
            withdrawing.sort_by(|left, right| left.file.cmp(&right.file));
        }
    }
    Ok(())
}

/// What has become of the rows so far, by kind of node and then by name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// Whether a `watch` is using the state.
    pub running: bool,
    /// The number of the last commit.
    pub commit: u64,
    /// The count covers all nodes.
    pub rejected: u64,
    pub sources: BTreeMap<String, SourceStatus>,
    pub joins: BTreeMap<String, JoinStatus>,
    pub maps: BTreeMap<String, FilterStatus>,
    pub distincts: BTreeMap<String, FilterStatus>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub windows: BTreeMap<String, FilterStatus>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tops: BTreeMap<String, FilterStatus>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub values: BTreeMap<String, FilterStatus>,
    pub aggregates: BTreeMap<String, AggregateStatus>,
    pub sinks: BTreeMap<String, SinkStatus>,
    /// A running `watch` is trying these sources and sinks again.
    #[serde(default)]
    pub outages: Vec<Outage>,
    /// The program of `[notify]` has yet to take these events.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undelivered: Option<Undelivered>,
    /// A job of one process has `None`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterStatus>,
}

/// The events that wait for the program of `[notify]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Undelivered {
    pub events: u64,
    /// Why the last try failed, if it did.
    pub cause: Option<String>,
}

/// The processes that share a job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ClusterStatus {
    /// These processes made the last commit.
    pub processes: Vec<ProcessStatus>,
    /// The processes at these addresses are missing now. Nothing is committed until they are back.
    pub waiting_for: Vec<String>,
}

/// One process's share. What it read and sent counts since the list of processes last changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProcessStatus {
    pub address: String,
    /// The size of the process's logs.
    pub state_bytes: u64,
    /// The bytes of input that the process has read.
    pub read_bytes: u64,
    /// The bytes of rows that the process has sent to others.
    pub sent_bytes: u64,
}

/// What a source has read.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SourceStatus {
    pub files: u64,
    /// The count includes rejected and filtered rows.
    pub rows: u64,
    pub rejected: u64,
    pub filtered: u64,
    /// The part of `rows` that is of versions which have been replaced or withdrawn.
    #[serde(default)]
    pub withdrawn_rows: u64,
    /// The part of `files` that is versions which have been replaced or withdrawn.
    #[serde(default)]
    pub withdrawn_files: u64,
    /// When the last file was read, in UTC.
    #[serde(default)]
    pub last_seen: Option<String>,
    pub held: Vec<HeldFile>,
    /// These deliveries are late by the source's `expect`, in the order of their keys.
    #[serde(default)]
    pub overdue: Vec<Overdue>,
    #[serde(default)]
    pub withdrawing: Vec<PendingWithdrawal>,
}

/// A file that `joinflow withdraw` has named, and whose rows still count.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PendingWithdrawal {
    pub file: String,
    /// Only `watch --rebuild` can take the rows back. Otherwise `watch` does when it goes on.
    pub needs_rebuild: bool,
}

/// A file that has added no rows, until it or the topology changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HeldFile {
    pub file: String,
    pub reason: String,
}

/// What became of a join's rows.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JoinStatus {
    /// Left rows. Each is `matched`, `waiting` or `unmatched`.
    pub rows_in: u64,
    /// Left rows that have found a partner.
    pub matched: u64,
    /// Rows of the main output.
    pub emitted: u64,
    /// Left rows that have no partner yet.
    pub waiting: u64,
    /// Left rows that have none for good.
    pub unmatched: u64,
    /// Lookup rows that a later one replaced.
    pub replaced: u64,
    pub strategy: Strategy,
    /// The left rows that each reducer received.
    pub reducer_rows: Vec<u64>,
    /// Right rows are counted only where `match` is `once`, or where an output shows the unmatched
    /// ones.
    pub waiting_right: u64,
    pub unmatched_right: u64,
    /// The right rows that the join stores now.
    pub held_right: u64,
    pub rejected: u64,
}

/// How a join's rows met in the last commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Strategy {
    /// The left rows were probed where they were read.
    Broadcast,
    /// The left rows went to their key's reducer.
    Shuffle,
}

/// What a map, a distinct, a window, a top or a values node has passed on.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FilterStatus {
    pub rows_in: u64,
    pub emitted: u64,
    pub filtered: u64,
    pub rejected: u64,
}

/// What an aggregate has taken in, and holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AggregateStatus {
    pub rows_in: u64,
    /// The rows that the combiners sent on.
    pub partials: u64,
    /// The count includes the groups that `having` hides.
    pub groups: u64,
    pub rejected: u64,
}

/// What a sink has written.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SinkStatus {
    /// A table counts the rows that it has now, and any other sink all that it has written.
    pub rows: u64,
    pub rejected: u64,
}

impl SourceStatus {
    fn new(name: &str, NodeState { counts, files, .. }: &NodeState, manifest: &Manifest) -> Self {
        let own = manifest.held.iter().filter(|(key, _)| key.source == name);
        let held = own.map(|(key, held)| HeldFile {
            file: key.name.to_string_lossy().into(),
            reason: held.reason.clone(),
        });
        let Counts { rows_in: rows, rejected, filtered, .. } = *counts;
        let withdrawn_rows = manifest.withdrawn_rows.get(name).copied().unwrap_or(0);
        let deliveries = manifest.deliveries.get(name);
        Self {
            files: *files,
            rows,
            rejected,
            filtered,
            withdrawn_rows,
            withdrawn_files: deliveries.map_or(0, |it| it.taken_back),
            last_seen: deliveries.and_then(|it| it.last).map(|last| time_text(manifest, last)),
            held: held.collect(),
            overdue: Vec::new(),
            withdrawing: Vec::new(),
        }
    }
}

impl JoinStatus {
    fn new(NodeState { counts, levels, reducer_rows, is_broadcast, .. }: NodeState) -> Self {
        // A join counts as filtered the left rows whose only pairs were rejected by its condition.
        let rows_in = counts.rows_in.saturating_sub(counts.filtered);
        Self {
            rows_in,
            matched: rows_in.saturating_sub(levels.waiting + counts.unmatched),
            emitted: counts.emitted,
            waiting: levels.waiting,
            unmatched: counts.unmatched,
            replaced: counts.replaced,
            strategy: if is_broadcast { Strategy::Broadcast } else { Strategy::Shuffle },
            reducer_rows,
            waiting_right: levels.waiting_right,
            unmatched_right: counts.unmatched_right,
            held_right: levels.stored,
            rejected: counts.rejected,
        }
    }
}

impl Status {
    /// Also counts the rows that a mirror has refused after their commit.
    pub(crate) fn of_job(job: &Job, manifest: &Manifest, running: bool) -> Result<Self> {
        let mut status = Self::new(&job.graph, manifest, running);
        for (node, tally) in job.refusals(manifest.token)? {
            if let Some(sink) = status.sinks.get_mut(&node.name) {
                (sink.rows, sink.rejected) = (tally.rows, sink.rejected + tally.refused);
                status.rejected += tally.refused;
            }
        }
        Ok(status)
    }

    pub(crate) fn new(graph: &Graph, manifest: &Manifest, running: bool) -> Self {
        let mut status = Self { running, commit: manifest.commit, ..Self::default() };
        for node in &graph.nodes {
            status.add(node, manifest);
        }
        for (process, member) in manifest.members.iter().enumerate() {
            let (Member { address, read_bytes, sent_bytes }, state_bytes) =
                (member.clone(), manifest.state_bytes(process));
            let processes = &mut status.cluster.get_or_insert_default().processes;
            processes.push(ProcessStatus { address, state_bytes, read_bytes, sent_bytes });
        }
        status
    }

    fn add(&mut self, node: &Node, manifest: &Manifest) {
        let state = manifest.nodes.get(&node.title).cloned().unwrap_or_default();
        let Counts { rows_in, emitted, filtered, rejected, partials, .. } = state.counts;
        let (name, filter) =
            (node.name.clone(), FilterStatus { rows_in, emitted, filtered, rejected });
        self.rejected += rejected;
        match node.kind {
            NodeKind::Source(_) => {
                self.sources.insert(name, SourceStatus::new(&node.name, &state, manifest));
            }
            NodeKind::Join(_) => _ = self.joins.insert(name, JoinStatus::new(state)),
            NodeKind::Map(_) => _ = self.maps.insert(name, filter),
            NodeKind::Window(_) => _ = self.windows.insert(name, filter),
            NodeKind::Top(_) => _ = self.tops.insert(name, filter),
            NodeKind::Values(_) => _ = self.values.insert(name, filter),
            NodeKind::Distinct(_) => _ = self.distincts.insert(name, filter),
            NodeKind::Aggregate(_) => {
                let groups = state.levels.stored;
                self.aggregates
                    .insert(name, AggregateStatus { rows_in, partials, groups, rejected });
            }
            NodeKind::Query(_) => {}
            NodeKind::Sink(_) => {
                _ = self.sinks.insert(name, SinkStatus { rows: emitted, rejected })
            }
        }
    }

    /// Gives the held files of all sources.
    pub fn held_files(&self) -> impl Iterator<Item = &HeldFile> {
        self.sources.values().flat_map(|source| &source.held)
    }

    /// Gives the late deliveries of all sources, each with its source's name.
    pub fn overdue(&self) -> impl Iterator<Item = (&str, &Overdue)> {
        let sources = self.sources.iter();
        sources.flat_map(|(name, source)| source.overdue.iter().map(|late| (name.as_str(), late)))
    }

    /// The rows that wait for a partner, on either side of any join.
    pub fn waiting(&self) -> u64 {
        self.joins.values().map(|join| join.waiting + join.waiting_right).sum()
    }
}
