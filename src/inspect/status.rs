//! The counts of a job and the receipts of its files, as `status` prints them. They come from one
//! commit, so they account for every row that it has read.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::committed::{committed, manifest, well_formed};
use crate::data::Counts;
use crate::error::Result;
use crate::job::{Job, Settings, Topology};
use crate::plan::topology::{Graph, Node, NodeKind};
use crate::protocol::ledger::{Disposition, Receipt, Version};
use crate::protocol::manifest::{Manifest, Member, NodeState};
use crate::storage::outages::{self, Outage};
use crate::storage::sinks::Tally;

/// The counts and the held files, as of the last commit.
pub fn status(topology: &Topology, settings: &Settings) -> Result<Status> {
    status_of(&well_formed(topology, settings)?)
}

pub(crate) fn status_of(job: &Job) -> Result<Status> {
    let mut status = Status::of_job(job, &manifest(job)?, job.state()?.is_locked())?;
    if status.running {
        status.outages = outages::recorded(job.state()?.location())?;
    }
    let absent = if status.running { job.state()?.absent()? } else { Vec::new() };
    if !absent.is_empty() {
        status.cluster.get_or_insert_default().waiting_for = absent;
    }
    Ok(status)
}

/// Gives a receipt for each version of each file that has been read, earliest first.
pub fn receipts(topology: &Topology, settings: &Settings) -> Result<Vec<FileReceipt>> {
    let (_, files) = committed(&well_formed(topology, settings)?)?;
    let describe = |(id, receipt)| Ok(FileReceipt::new(&receipt, &files.ledger.version(id)?));
    files.ledger.receipts().map(|entry| describe(entry?)).collect()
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
    /// A job of one process has `None`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterStatus>,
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
    pub held: Vec<HeldFile>,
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
        Self { files: *files, rows, rejected, filtered, withdrawn_rows, held: held.collect() }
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
        for (node, written, _) in job.graph.sinks().filter(|(.., sink)| sink.is_mirror()) {
            let tally = Tally::read(job.sinks.by_node[&node].destination(), manifest.token)?;
            if let Some((sink, tally)) = status.sinks.get_mut(&written.name).zip(tally) {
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

    /// The rows that wait for a partner, on either side of any join.
    pub fn waiting(&self) -> u64 {
        self.joins.values().map(|join| join.waiting + join.waiting_right).sum()
    }
}

/// Accounts for every line of a file: `lines` is `header + rows + continued + skipped`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FileReceipt {
    pub source: String,
    pub file: String,
    pub bytes: u64,
    pub lines: u64,
    pub header: u64,
    /// The count includes rejected and filtered rows.
    pub rows: u64,
    pub rejected: u64,
    pub filtered: u64,
    /// The second and later lines of rows that have several.
    pub continued: u64,
    /// Titles, and lines that are blank or hold only delimiters.
    pub skipped: u64,
    /// The last commit that read from it.
    pub commit: u64,
    /// Each version of a file has a receipt, and they count from 1.
    pub version: u64,
    /// This commit replaced or withdrew the version, whose counts are then a record of the past.
    pub taken_back_in: Option<u64>,
    /// `read`, `replaced`, `withdrawn`, `archived` or `deleted`.
    pub state: &'static str,
    /// The file's name in the archive.
    pub archived_as: Option<String>,
}

impl FileReceipt {
    pub(crate) fn new(
        Receipt { key, extent, line_counts, commit, disposition, .. }: &Receipt,
        version: &Version,
    ) -> Self {
        let (state, archived_as) = match disposition {
            Disposition::Kept => ("read", None),
            Disposition::Replaced => ("replaced", None),
            Disposition::Deleted => ("deleted", None),
            Disposition::Archived(name) => ("archived", Some(name.to_string_lossy().into())),
        };
        Self {
            source: key.source.clone(),
            file: key.name.to_string_lossy().into(),
            bytes: extent.bytes,
            lines: line_counts.header
                + line_counts.rows
                + line_counts.continued
                + line_counts.skipped,
            header: line_counts.header,
            rows: line_counts.rows,
            rejected: line_counts.rejected,
            filtered: line_counts.filtered,
            continued: line_counts.continued,
            skipped: line_counts.skipped,
            commit: *commit,
            version: version.number,
            taken_back_in: version.taken_back_in,
            state: if version.withdrawal.is_some() { "withdrawn" } else { state },
            archived_as,
        }
    }
}
