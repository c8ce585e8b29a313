//! The join operators. [`Maintenance`] says which of them runs a node.
//!
//! `operator` is the ordinary join, for `run` and for streams. `delta`, `remembering` and `recomputed`
//! build on it for tables. `matching` decides which rows pair up, `distribution` brings them together,
//! and `slicing` takes over where a single bucket is too large for memory.

mod delta;
mod distribution;
mod matching;
mod operator;
mod queue;
mod recomputed;
mod remembering;
mod slicing;
mod spec;
mod spill;
mod waiting;

pub use delta::DeltaJoin;
pub use distribution::{JoinMessage, Route, Router};
pub use matching::{UnmatchedCause, padded, show_unmatched};
pub use operator::Join;
pub use recomputed::BatchJoin;
pub use remembering::RememberingJoin;
pub use spec::{JoinKind, JoinSpec, Maintenance, Match, Side};
