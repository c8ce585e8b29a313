//! Rows stored by key, for joins, aggregates and distincts, and the records that they are saved as.

mod bloom;
mod checkpoint;
mod chunk;
mod columnar;
mod layout;
mod logged;
mod position_index;
mod record;
mod replica;
mod retraction;
pub mod search;
mod split;
mod store;
mod table;
mod unindexed;

pub use checkpoint::Replay;
pub use chunk::Chunk;
pub use layout::{Layout, StoredColumn};
pub use logged::LoggedRows;
pub use record::{BucketWriter, Item, Items, RecordWriter, untagged};
pub use replica::ReplicaUpdate;
pub use split::split_by_bucket;
pub use store::{Duplicates, Lifetime, Store, StoreId};
pub use table::{HashTable, Hit, NONE, Ref};
pub use unindexed::{KeyScan, UnindexedRows};
