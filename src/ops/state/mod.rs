//! Rows held by key, for joins, aggregates and distincts.

mod extract;
mod items;
mod journal;
mod layout;
pub mod peek;
mod sieve;
mod store;
mod table;

pub use extract::Extract;
pub use items::{Item, Items};
pub use journal::Replay;
pub use layout::{Layout, StoredColumn};
pub use store::{Keep, Lifetime, Store};
pub use table::{Hit, NONE, Ref, Table};
