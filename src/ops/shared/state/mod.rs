//! Rows stored by key, for joins, aggregates and distincts, and the records that they are saved as.

mod bloom;
mod checkpoint;
mod chunk;
mod layout;
mod record;
mod replica;
pub mod search;
mod store;
mod table;

pub use checkpoint::Replay;
pub use chunk::Chunk;
pub use layout::{Layout, StoredColumn};
pub use record::{BucketWriter, Item, Items, RecordWriter};
pub use replica::ReplicaUpdate;
pub use store::{Duplicates, Lifetime, Store};
pub use table::{HashTable, Hit, NONE, Ref};
