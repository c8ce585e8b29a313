//! What operators, steps and functions build on. Nothing here knows any of them.

pub mod batching;
pub mod cells;
pub mod error;
pub mod keys;
pub mod near_miss;
pub mod spill;
pub mod state;
pub mod unmatched_keys;
pub mod worker;
