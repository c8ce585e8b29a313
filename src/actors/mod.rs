//! The host on one machine: each stage is an actix actor, and each worker an arbiter.
//!
//! A worker has one mapper, a combiner for each aggregate and a reducer for each node with state. An
//! actor that waits for [`Credit`](crate::stage::Credit) takes no further message, so a slow sink stops
//! the readers. An error or a panic in any actor reaches the coordinator, which stops them all.

mod combiner;
mod coordinator;
mod events;
mod mapper;
mod printer;
mod reducer;
mod wiring;

pub use coordinator::Coordinator;
