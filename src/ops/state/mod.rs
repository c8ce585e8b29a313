//! Rows held by key, for joins, aggregates and distincts.

mod journal;
mod layout;
pub mod peek;
mod store;
mod table;

pub use journal::Replay;
pub use layout::{Layout, StoredColumn};
pub use store::{Keep, Lifetime, Store};
pub use table::{Hit, NONE, Ref, Table};
