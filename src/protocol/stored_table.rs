//! What the manifest records of a table whose rows its sink stores.
//!
//! Only an aggregate can repeat its table on request. The sink of any other table keeps a typed copy of
//! the rows in the state, in *segments*: logs of a bounded size, each with the range of positions that it
//! holds. So a correction reads and rewrites only the segments that it reaches.

use serde::{Deserialize, Serialize};

use super::log_ref::LogRef;
use crate::data::Type;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct StoredTable {
    /// The sink had this title in the last commit.
    pub sink: String,
    pub layout: RowLayout,
    pub segments: Vec<Segment>,
    /// This hash covers the keys and the columns that a folder's parts were written with.
    pub written_as: u64,
    /// This commit was the last to change a row.
    pub revision: u64,
}

impl StoredTable {
    pub fn rows(&self) -> u64 {
        self.segments.iter().map(|segment| segment.rows).sum()
    }

    pub fn parts(&self) -> u64 {
        self.segments.iter().map(|segment| segment.parts).sum()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowLayout {
    pub head: RowHead,
    pub columns: Vec<TableColumn>,
}

/// Says what a packed row has ahead of its cells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowHead {
    pub position_words: usize,
    /// A sink of changes gives each row an identity, which it writes as `_row`.
    pub has_identity: bool,
}

impl RowHead {
    pub fn without_identity(self) -> Self {
        Self { has_identity: false, ..self }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableColumn {
    /// The id stays the same when a source's first file renames the column.
    pub id: String,
    pub name: String,
    pub ty: Type,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Segment {
    pub log: LogRef,
    pub rows: u64,
    /// The rows belong to this many parts. No part lies in two segments.
    pub parts: u64,
    pub bounds: Bounds,
}

/// The least and the greatest value of each word of some rows' positions.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Bounds(pub Vec<(u64, u64)>);

impl Bounds {
    pub fn include(&mut self, position: impl ExactSizeIterator<Item = u64>) {
        self.0.resize(position.len(), (u64::MAX, 0));
        for ((least, greatest), word) in self.0.iter_mut().zip(position) {
            (*least, *greatest) = (word.min(*least), word.max(*greatest));
        }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(own, other)| own.0 <= other.1 && other.0 <= own.1)
    }
}
