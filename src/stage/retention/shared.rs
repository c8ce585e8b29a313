//! What the mappers of a process share of retained rows during one epoch: the segments, the
//! withdrawals that remain, and the batches of new versions that wait.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::data::{Batch, Slot};
use crate::error::{Error, Result};
use crate::job::Job;
use crate::ops::operator::Epoch;
use crate::ops::retain::Fingerprint;
use crate::plan::Plan;
use crate::protocol::ReceiptId;
use crate::protocol::ledger::RetainedIndex;
use crate::protocol::manifest::Manifest;
use crate::protocol::outputs::Author;
use crate::protocol::retained::{ChunkId, ChunkRef};
use crate::stage::InputSplit;
use crate::storage::retained::{SegmentWriter, StoredSegments};
use crate::storage::spool::{Spool, Spooled};
use crate::storage::{locked, log};

/// A batch that is to be retained.
#[derive(Serialize, Deserialize)]
pub struct NewChunk {
    pub(super) node: usize,
    pub(super) id: ChunkId,
    pub(super) last_slot: Slot,
    #[serde(with = "serde_bytes")]
    pub(super) record: Vec<u8>,
}

/// What the mappers of one process share of retained rows during an epoch.
#[derive(Default)]
pub struct Retention {
    /// The key is the node of a source with `corrections`. A follower has none.
    pub(super) sources: BTreeMap<usize, SourceRetention>,
    forward: Option<Box<dyn Fn(NewChunk) + Send + Sync>>,
}

pub(super) struct SourceRetention {
    pub index: RetainedIndex,
    pub stored: StoredSegments,
    pub added: Mutex<NewlyRetained>,
    /// These files lose all rows that they had before the epoch.
    pub corrected: Vec<ReceiptId>,
    /// These files have grown after their rows expired, so they can never be taken back.
    expired: HashSet<ReceiptId>,
    withdrawing: Mutex<Withdrawing>,
    /// Each replacement has the batches that have been parsed so far under its rank.
    pub staged: Mutex<HashMap<ReceiptId, Vec<Staged>>>,
    /// This many more bytes of those batches may stay in memory, and the rest go to the spool.
    pub staging_room: Arc<AtomicUsize>,
    pub spool: Arc<Spool>,
}

/// What the epoch has retained so far.
pub(super) struct NewlyRetained {
    pub segments: SegmentWriter,
    pub chunks: Vec<(ChunkId, ChunkRef)>,
    pub last_slots: HashMap<ReceiptId, Slot>,
}

/// The rows that no mapper has begun to retract: these chunks, and then all chunks of these files.
struct Withdrawing {
    chunks: Vec<ChunkRef>,
    ranks: Vec<ReceiptId>,
}

/// A batch of a new version that waits for the others.
pub(super) struct Staged {
    pub first_line: u64,
    pub body: StagedBody,
}

pub(super) enum StagedBody {
    /// The batch has taken this many bytes of the room for staging.
    InMemory(Batch, Vec<Fingerprint>, usize),
    Spooled(Spooled<ByteBuf>),
}

impl Retention {
    /// Also tells each file that has grown where its new rows rank.
    pub fn new(
        (job, plan): (&Job, &Plan),
        (epoch, author): (&Epoch, Author),
        (manifest, index): (&Manifest, RetainedIndex),
        files: &mut [InputSplit],
    ) -> Result<Self> {
        let (mut sources, mut staging_room) = (BTreeMap::new(), None);
        for (node, written, source) in plan.graph.sources() {
            if plan.source(node).retention.is_none() {
                continue;
            }
            let withdrawn = epoch.withdrawn_files.iter().filter(|(own, _)| *own == node);
            let mut emptied = Vec::from_iter(withdrawn.map(|(_, rank)| *rank));
            let (mut corrected, mut expired, mut seen) =
                (emptied.clone(), HashSet::default(), HashSet::default());
            for file in files.iter_mut().filter(|file| file.node == node) {
                let is_first = seen.insert(file.rank);
                if file.is_replacement {
                    corrected.push(file.rank);
                    emptied.extend((!file.has_pieces()).then_some(file.rank));
                } else if !file.is_new_file
                    && is_first
                    && let Some(known) = index.file(file.rank)?
                {
                    // The lines of a followed log rank by when they came.
                    file.follows_slot = Some(known.last_slot).filter(|_| !source.readiness.follow);
                    expired.extend(known.has_expired.then_some(file.rank));
                }
            }
            for &rank in &corrected {
                if index.file(rank)?.is_some_and(|known| known.has_expired) {
                    return Err(Error::Usage(format!(
                        "a file of `{}` is older than its `corrections`, so its rows cannot be taken back; use `watch --rebuild`",
                        written.name
                    )));
                }
            }
            let retained = manifest.retained.get(&written.title).cloned().unwrap_or_default();
            let (stored, budget) =
                (StoredSegments::new(job.state()?, retained), job.budget(plan.mode));
            let name = log::name(
                author.token,
                author.commit,
                &format!("rows-{node}-{:08x}", author.attempt),
            );
            let added = NewlyRetained {
                segments: stored.writer(name),
                chunks: Vec::new(),
                last_slots: HashMap::default(),
            };
            let room = staging_room.get_or_insert_with(|| Arc::new(budget.staging_bytes().into()));
            let retention = SourceRetention {
                index: index.clone(),
                stored,
                added: Mutex::new(added),
                corrected,
                expired,
                withdrawing: Mutex::new(Withdrawing { chunks: Vec::new(), ranks: emptied }),
                staged: Mutex::default(),
                staging_room: Arc::clone(room),
                spool: Spool::new(budget.disk),
            };
            sources.insert(node, retention);
        }
        Ok(Self { sources, forward: None })
    }

    pub fn forwarding(forward: Box<dyn Fn(NewChunk) + Send + Sync>) -> Self {
        Self { forward: Some(forward), ..Self::default() }
    }

    pub fn add(&self, chunk: NewChunk) -> Result<()> {
        if let Some(forward) = &self.forward {
            forward(chunk);
            return Ok(());
        }
        let NewChunk { node, id, last_slot, record } = chunk;
        let source = &self.sources[&node];
        let added = &mut *locked(&source.added);
        let last = added.last_slots.entry(id.rank).or_default();
        *last = last_slot.max(*last);
        if !source.expired.contains(&id.rank) {
            added.chunks.push((id, added.segments.append(&source.stored, &record)?));
        }
        Ok(())
    }
}

impl SourceRetention {
    /// Takes a chunk whose rows are all to be retracted.
    pub fn take_withdrawn(&self) -> Result<Option<ChunkRef>> {
        let Withdrawing { chunks, ranks } = &mut *locked(&self.withdrawing);
        while chunks.is_empty()
            && let Some(rank) = ranks.pop()
        {
            chunks.extend(self.index.chunks(rank)?.into_iter().rev().map(|(_, chunk)| chunk));
        }
        Ok(chunks.pop())
    }
}
