//! How a join's rows meet across workers and processes. Nothing here decides which rows match.
//!
//! Right rows go to the worker that owns their key, which lends its table to the others. So a left
//! row can be probed wherever the `router` sends it.

mod lending;
mod message;
mod remote;
mod router;

pub use lending::Lending;
pub use message::JoinMessage;
pub use router::{Route, Router};
