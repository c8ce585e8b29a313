//! What is done to batches. This module touches no disk, clock or thread.

pub mod accumulate;
pub mod expr;
pub mod sort;
