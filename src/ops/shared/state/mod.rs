//! Rows stored by key, for joins, aggregates and distincts, and the records that they are saved as.

mod bloom;
mod checkpoint;
mod chunk;
mod layout;
mod position_index;
mod record;
mod replica;
mod retraction;
pub mod search;
mod store;
mod table;
mod unindexed;

pub use checkpoint::Replay;
pub use chunk::Chunk;
pub use layout::{Layout, StoredColumn};
pub use record::{BucketWriter, Item, Items, RecordWriter, untagged};
pub use replica::ReplicaUpdate;
pub use store::{Duplicates, Lifetime, Store};
pub use table::{HashTable, Hit, NONE, Ref};
pub use unindexed::{KeyScan, UnindexedRows};
