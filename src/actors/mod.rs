//! The host on one machine: stages run in actix actors, on one arbiter for each worker.
//!
//! A message that carries rows also carries a permit for their bytes, which the receiver's mailbox
//! grants. An actor that waits for one takes no further messages, so a slow sink stops the readers.
//! Permits are only ever awaited downstream, so there is no cycle to deadlock on.

mod coordinator;
mod mapper;
mod printer;
mod reducer;
mod wiring;

pub use coordinator::Coordinator;
