//! What operators, steps and functions build on: keys, stored rows, batch sizes and spilling.
//! Nothing here imports an operator.

pub mod batching;
pub mod cells;
pub mod difference;
pub mod error;
pub mod keys;
pub mod near_miss;
pub mod spill;
pub mod state;
pub mod unmatched_keys;
pub mod worker;
