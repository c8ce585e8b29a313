//! The two ways in which an operator fails: a row is rejected, or the whole job has to stop.

use std::io;

use crate::data::codec::Malformed;
use crate::data::{Batch, Failures};

/// The rows that the failures name, by their index in the batch, go to the rejects.
pub struct Rejected(pub Batch, pub Failures);

#[derive(Debug, thiserror::Error)]
pub enum OpError {
    #[error(
        "key `{key}` makes over {limit} pairs in one commit; if the right side is a lookup table, \
         use `match = \"latest\"`, or else raise --max-pairs"
    )]
    TooManyPairs { key: String, limit: u64 },
    #[error(
        "it has no equality between its two sides, and so makes over {limit} pairs; join them on a \
         key, or raise --max-pairs if every row is meant to meet every other"
    )]
    CrossJoin { limit: u64 },
    #[error(
        "`prefer` would have to rank over {limit} pairs of {rows}; add a column to the key, so that \
         each row has fewer candidates, or raise --max-pairs"
    )]
    TooManyCandidates { rows: String, limit: u64 },
    #[error("one worker's table has reached its limit of 16 GiB; use more --workers")]
    TableFull,
    #[error(
        "the rows of one key, which it needs together, do not fit in the memory budget; raise \
         --memory, or use fewer --workers"
    )]
    KeyTooLarge,
    /// `watch` answers this by going back to the last commit, with the node's state on disk.
    #[error("its state has outgrown the memory budget")]
    OverBudget,
    #[error("a record of its state is damaged: {0}; recompute it with `watch --rebuild`")]
    Malformed(String),
    /// A temporary file or a log could not be read or written.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<Malformed> for OpError {
    fn from(cause: Malformed) -> Self {
        Self::Malformed(cause.0)
    }
}
