//! Collects the changes that an epoch makes to a table whose sink stores its rows.
//!
//! Insertions and retractions come in any order and on any worker, and an update may change no written
//! cell. So nothing can be written before the epoch has ended. Each worker packs what it gets (`rows`) into
//! chunks, which wait in a temporary file (`spool`). The commit then nets and applies them.

pub mod rows;
pub mod spool;
mod writer;

pub use writer::{Changes, TableChanges, TableWriter, screen};
