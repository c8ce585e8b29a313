//! The manifest is the only commit point. Writing a manifest commits positions, state and staged
//! output together.
//!
//! A manifest is stored as a list of named sections, one for each field. A field that an older
//! state lacks has its default, so a field can be added freely. The types inside a section are
//! positional, and must keep their stored shape.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::deliveries::Deliveries;
pub use super::log_ref::LogRef;
use super::mirror::MirrorCommit;
use super::newline::LineEnds;
use super::open_parts::OpenPartLog;
use super::outputs::{Publication, SinkState, Token};
use super::query::CompiledQueries;
use super::retained::Retained;
use super::stored_table::StoredTable;
use super::{FileKey, Identity, ReceiptId, Stamp};
use crate::data::codec::{self, Malformed};
use crate::data::{Counts, FileType, FileTypes, Levels, Micros, StorageType, fold_name};

/// Maps each piece of state to the topology keys that it depends on, and to their values.
pub type Definitions = BTreeMap<String, BTreeMap<String, String>>;

/// The union of the headers that a source first found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceColumns {
    pub names: Vec<String>,
    /// If the columns are open, any other name is a field that no record has had so far.
    pub open: bool,
    /// All of those files agreed on these types. A state of format 1 has none, and so goes on
    /// reading Parquet as the text that its keys were made of.
    pub types: FileTypes,
    /// The columns are those of a state of format 1, which took Hive folders for plain ones. Their
    /// keys are thus no new columns, and its files go on being read as before.
    pub ignores_partitions: bool,
}

impl SourceColumns {
    /// Adds a file's columns. A column keeps a type that holds the values of all files that have it.
    pub fn add_file(&mut self, names: &[String], types: &FileTypes) {
        if self.types != *types {
            let known: foldhash::HashSet<_> = self.names.iter().map(|it| fold_name(it)).collect();
            let null = FileType { storage: StorageType::Null, is_text: false };
            for name in names.iter().map(|name| fold_name(name)) {
                let own = self.types.remove(&name).or((!known.contains(&name)).then_some(null));
                let both = own.zip(types.get(&name)).and_then(|(own, other)| own.widen(*other));
                self.types.extend(both.map(|both| (name, both)));
            }
        }
        self.add(names);
    }

    /// Returns true if any name was new.
    pub fn add(&mut self, names: &[String]) -> bool {
        let before = self.names.len();
        if self.names != names {
            let mut known: foldhash::HashSet<String> =
                self.names.iter().map(|name| fold_name(name)).collect();
            self.names.extend(names.iter().filter(|name| known.insert(fold_name(name))).cloned());
        }
        self.names.len() > before
    }
}

/// What a source's earlier files say about its next one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SourceState {
    pub line_ends: LineEnds,
    /// The latest rows were read under this receipt.
    pub latest: Option<ReceiptId>,
    /// Maps each column's folded name to the currency that its amounts have been in.
    pub currencies: BTreeMap<String, String>,
}

/// A log of sorted blocks, whose last record is their index.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunRef {
    pub log: LogRef,
    pub index_offset: u64,
    pub index_len: usize,
}

/// The files that hold the ledger.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LedgerRefs {
    /// The oldest run comes first, so a later run overrides an earlier one.
    pub runs: Vec<RunRef>,
    /// This log has the entries that changed since the last run was written.
    pub recent: Option<LogRef>,
}

impl LedgerRefs {
    fn logs(&self) -> impl Iterator<Item = &LogRef> {
        self.runs.iter().map(|run| &run.log).chain(&self.recent)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NodeState {
    pub counts: Counts,
    pub levels: Levels,
    /// A source has read this many files.
    pub files: u64,
    /// Each worker of a join has taken this many left rows since the number of workers last
    /// changed.
    pub reducer_rows: Vec<u64>,
    pub is_broadcast: bool,
    /// The node's logs still hold rows that were withdrawn, and are due to be compacted at this time.
    pub purge_by: Option<Micros>,
    /// Each worker has its own list of logs. A spilled worker has two logs while it compacts.
    pub logs: Vec<Vec<LogRef>>,
}

impl NodeState {
    pub fn log_bytes(&self) -> u64 {
        self.logs.iter().flatten().map(|log| log.len).sum()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    pub stamp: Stamp,
    pub reason: String,
    pub can_resolve: bool,
}

/// One process of a cluster. Its bytes count since the list of processes last changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Member {
    pub address: String,
    pub read_bytes: u64,
    pub sent_bytes: u64,
}

/// The present form of the keys that decide which rows leave a node.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Revision {
    pub hash: u64,
    /// The rows from this position on were read under these keys.
    pub since: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Manifest {
    /// The token marks the sinks and the parts that belong to this state.
    pub token: Token,
    pub commit: u64,
    pub now: Micros,
    pub next_position: u64,
    pub columns: BTreeMap<String, SourceColumns>,
    pub definitions: Definitions,
    /// The key is a node's title, such as `join.enriched`.
    pub nodes: BTreeMap<String, NodeState>,
    pub receipts: LedgerRefs,
    pub held: BTreeMap<FileKey, Held>,
    /// The key is a sink's path, as the topology writes it.
    pub sinks: BTreeMap<String, SinkState>,
    /// The key is that of `sinks`.
    pub open_part_logs: BTreeMap<String, OpenPartLog>,
    /// The sinks of these tables store their rows. The key is a sink's path, in its plainest spelling.
    pub tables: BTreeMap<String, StoredTable>,
    /// The key is the name of a sink that is a mirror.
    pub mirrors: BTreeMap<String, MirrorCommit>,
    /// This commit staged these publications. Each is idempotent, so recovery can repeat it.
    pub publications: Vec<Publication>,
    /// The list is empty unless a cluster wrote the logs.
    pub members: Vec<Member>,
    /// The key is a source's name.
    pub sources: BTreeMap<String, SourceState>,
    /// The engine's clock is this far ahead of the system's, which was once set back.
    pub clock_offset: Micros,
    /// Receipts of format 1 from this one on are not in the index by content yet.
    pub unindexed: Option<ReceiptId>,
    /// The topology's text lets a rebuild work out what this state had published.
    pub topology: String,
    /// The key is a node's title.
    pub revisions: BTreeMap<String, Revision>,
    pub queries: CompiledQueries,
    /// Maps a source's name to the rows of its versions that were replaced or withdrawn.
    pub withdrawn_rows: BTreeMap<String, u64>,
    /// Sources with `on_delete = "withdraw"` last saw their files in these folders.
    pub folders: BTreeMap<FileKey, Identity>,
    /// The key is the title of a source with `corrections`.
    pub retained: BTreeMap<String, Retained>,
    /// The key is a source's name.
    pub deliveries: BTreeMap<String, Deliveries>,
    /// The lookup rows at these positions were replaced, but a spilled join's logs may still have them.
    pub unpurged: Vec<Range<u64>>,
}

/// A manifest of format 1 starts with a boolean, so this byte tells the formats apart.
const SECTIONS: u8 = 2;
/// Format 1 stored these sections in this order, without names. The last one may be absent.
const FORMAT_1: &str = "token commit now next_position columns definitions nodes receipts held sinks publications members";

/// Gives each field a section under its own name. The compiler reports a field that is not listed.
macro_rules! sections {
    ($($field:ident),* $(,)?) => {
        impl Manifest {
            pub fn encode(&self) -> Vec<u8> {
                let (Self { $($field),* }, mut bytes) = (self, vec![SECTIONS]);
                $(codec::encode_into(&(stringify!($field), $field), &mut bytes);)*
                bytes
            }

            fn decode_section(&mut self, name: &str, bytes: &mut &[u8]) -> Result<(), Malformed> {
                match name {
                    $(stringify!($field) => self.$field = codec::decode(bytes)?,)*
                    _ => return Err(Malformed(format!("it has the unknown section `{name}`"))),
                }
                Ok(())
            }
        }
    };
}

sections![
    token,
    commit,
    now,
    next_position,
    columns,
    definitions,
    nodes,
    receipts,
    held,
    sinks,
    publications,
    members,
    sources,
    clock_offset,
    unindexed,
    topology,
    revisions,
    queries,
    withdrawn_rows,
    folders,
    tables,
    retained,
    mirrors,
    open_part_logs,
    deliveries,
    unpurged,
];

impl Manifest {
    pub fn new(token: Token) -> Self {
        Self { token, ..Self::default() }
    }

    pub fn decode(mut bytes: &[u8]) -> Result<Self, Malformed> {
        let (mut manifest, mut positional) = (Self::default(), FORMAT_1.split(' '));
        let has_names = bytes.first() == Some(&SECTIONS);
        bytes = &bytes[usize::from(has_names)..];
        manifest.unindexed = (!has_names).then_some(0);
        while !bytes.is_empty() {
            let name: String = match has_names {
                true => codec::decode(&mut bytes)?,
                false => positional.next().unwrap_or_default().into(),
            };
            if name == "columns" && !has_names {
                let untyped: BTreeMap<String, (Vec<String>, bool)> = codec::decode(&mut bytes)?;
                for (source, (names, open)) in untyped {
                    manifest.columns.insert(
                        source,
                        SourceColumns {
                            names,
                            open,
                            ignores_partitions: true,
                            ..Default::default()
                        },
                    );
                }
                continue;
            }
            manifest.decode_section(&name, &mut bytes)?;
        }
        Ok(manifest)
    }

    /// Adds what each process did in an epoch.
    pub fn count(&mut self, mut members: Vec<Member>) {
        if members.iter().map(|it| &it.address).eq(self.members.iter().map(|it| &it.address)) {
            for (member, before) in members.iter_mut().zip(&self.members) {
                member.read_bytes += before.read_bytes;
                member.sent_bytes += before.sent_bytes;
            }
        }
        self.members = members;
    }

    /// Sums the bytes of the logs that one of the members has written.
    pub fn state_bytes(&self, process: usize) -> u64 {
        let own = self.nodes.values().flat_map(|node| {
            node.logs.chunks((node.logs.len() / self.members.len()).max(1)).nth(process)
        });
        own.flatten().flatten().map(|log| log.len).sum()
    }

    pub fn logs(&self) -> impl Iterator<Item = &LogRef> {
        let segments = self.retained.values().flat_map(|source| &source.segments);
        let of_nodes = self.nodes.values().flat_map(|node| node.logs.iter().flatten());
        let of_tables = self.tables.values().flat_map(|table| &table.segments).map(|it| &it.log);
        let of_sinks = of_tables.chain(self.open_part_logs.values().map(|it| &it.log));
        of_nodes.chain(self.receipts.logs()).chain(segments.map(|it| &it.log)).chain(of_sinks)
    }

    /// Whether a table may lack what this commit changed.
    pub fn has_table_behind(&self, commit: u64) -> bool {
        self.sinks.values().filter_map(|sink| sink.table?.behind_since).any(|first| first <= commit)
    }

    /// Whether rows of this commit may lie in a part that is still open.
    pub fn is_rolling(&self, commit: u64) -> bool {
        let listed = self.sinks.values().flat_map(|sink| sink.open.values());
        let logged = self.open_part_logs.values().map(|log| log.first_commit);
        listed.map(|part| part.first_commit).chain(logged).any(|first| first <= commit)
    }

    pub fn has_open_parts(&self, sink: &str) -> bool {
        self.open_part_logs.contains_key(sink)
            || self.sinks.get(sink).is_some_and(|state| !state.open.is_empty())
    }
}
