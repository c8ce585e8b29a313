//! What a source with `corrections` computes: the stored form of its rows, and the difference between
//! two versions of a file.
//!
//! `chunk` packs a batch by columns. `matching` finds the rows that both versions have, and `slots`
//! gives the others positions that keep the file's rank. Both work in a fixed amount of memory, and
//! leave the rest to `sorter`.

pub mod chunk;
mod matching;
mod numbers;
mod slots;
mod sorter;
#[cfg(test)]
mod tests;

pub use matching::{Fingerprint, Matches, OldRow, fingerprints};
pub use slots::{Removed, Slots};
