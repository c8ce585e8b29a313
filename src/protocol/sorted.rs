//! Keeps entries in order of key: in blocks, in runs of blocks, and merged from several runs.
//!
//! The ledger is a log-structured merge tree made of these parts. A run never changes, and where
//! several runs have a key, the newest one wins.

use std::ops::Range;
use std::sync::Arc;

use crate::data::codec::Malformed;

/// Says why a block could not be read. The error is boxed, since only storage knows its type.
#[derive(Debug)]
pub struct Unreadable(pub Box<dyn std::error::Error + Send + Sync>);

impl From<Malformed> for Unreadable {
    fn from(cause: Malformed) -> Self {
        Self(cause.into())
    }
}

/// A key and its value. An empty value says that the key was removed.
pub type Entry = (Vec<u8>, Vec<u8>);

/// A block stores keys and values in turn, each after four bytes of length.
#[derive(Default)]
pub struct Block {
    bytes: Vec<u8>,
    entries: Vec<[Range<u32>; 2]>,
}

impl Block {
    pub fn parse(bytes: Vec<u8>) -> Result<Self, Malformed> {
        let field = |at: u32| {
            let len = u32::from_le_bytes(*bytes.get(at as usize..)?.first_chunk()?);
            let end = at.checked_add(4)?.checked_add(len)?;
            (end as usize <= bytes.len()).then(|| at + 4..end)
        };
        let (mut entries, mut at) = (Vec::new(), 0);
        while (at as usize) < bytes.len() {
            let entry = field(at).and_then(|key| Some([key.clone(), field(key.end)?]));
            let entry = entry.ok_or_else(|| Malformed("an entry is cut short".into()))?;
            at = entry[1].end;
            entries.push(entry);
        }
        Ok(Self { bytes, entries })
    }

    pub fn push(&mut self, key: &[u8], value: &[u8]) {
        self.entries.push([key, value].map(|field| {
            self.bytes.extend((field.len() as u32).to_le_bytes());
            self.bytes.extend(field);
            (self.bytes.len() - field.len()) as u32..self.bytes.len() as u32
        }));
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    fn field(&self, range: &Range<u32>) -> &[u8] {
        &self.bytes[range.start as usize..range.end as usize]
    }

    pub fn get(&self, index: usize) -> Option<(&[u8], &[u8])> {
        self.entries.get(index).map(|[key, value]| (self.field(key), self.field(value)))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        (0..).map_while(|index| self.get(index))
    }

    /// Finds the index of the last entry whose key is not above this one.
    pub fn floor(&self, key: &[u8]) -> Option<usize> {
        self.entries.partition_point(|[own, _]| self.field(own) <= key).checked_sub(1)
    }
}

/// A run is a sequence of blocks in order of key, and never changes.
pub trait Run: Send + Sync {
    /// Returns false if the run can tell, without reading, that it lacks the key.
    fn may_have(&self, _key: &[u8]) -> bool {
        true
    }

    /// Finds the last block whose first key is not above this one.
    fn find(&self, key: &[u8]) -> Option<usize>;

    /// Returns `None` if the index is past the last block.
    fn block(&self, index: usize) -> Result<Option<Arc<Block>>, Unreadable>;
}

impl Run for Arc<Block> {
    fn find(&self, key: &[u8]) -> Option<usize> {
        self.floor(key).map(|_| 0)
    }

    fn block(&self, index: usize) -> Result<Option<Arc<Block>>, Unreadable> {
        Ok((index == 0).then(|| self.clone()))
    }
}

struct Cursor {
    run: Arc<dyn Run>,
    block: Arc<Block>,
    entry: usize,
    /// The index is `None` at the end of the run.
    next_block: Option<usize>,
}

impl Cursor {
    /// Moves on to the first key that is wanted.
    fn seek(&mut self, is_wanted: impl Fn(&[u8]) -> bool) -> Result<(), Unreadable> {
        loop {
            match (self.block.get(self.entry), self.next_block) {
                (Some((key, _)), _) if !is_wanted(key) => self.entry += 1,
                (None, Some(index)) => {
                    let block = self.run.block(index)?;
                    self.next_block = block.as_ref().map(|_| index + 1);
                    (self.block, self.entry) = (block.unwrap_or_default(), 0);
                }
                _ => return Ok(()),
            }
        }
    }
}

/// Yields each key once, in order, with its value in the newest run that has it.
pub struct Merged(Vec<Cursor>);

impl Merged {
    /// The runs come oldest first.
    pub fn new(runs: &[Arc<dyn Run>], from: &[u8]) -> Result<Self, Unreadable> {
        let start = |run: &Arc<dyn Run>| {
            let next_block = Some(run.find(from).unwrap_or(0));
            let mut cursor =
                Cursor { run: run.clone(), block: Arc::default(), entry: 0, next_block };
            cursor.seek(|key| key >= from).map(|()| cursor)
        };
        runs.iter().rev().map(start).collect::<Result<_, _>>().map(Self)
    }

    pub fn next_entry(&mut self) -> Result<Option<Entry>, Unreadable> {
        let heads = self.0.iter().filter_map(|cursor| cursor.block.get(cursor.entry));
        let Some((key, value)) = heads.min_by_key(|(key, _)| *key) else { return Ok(None) };
        let (key, value) = (key.to_vec(), value.to_vec());
        self.0.iter_mut().try_for_each(|cursor| cursor.seek(|next| *next > *key))?;
        Ok(Some((key, value)))
    }
}
