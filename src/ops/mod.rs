//! What is done to batches. This module touches no disk, clock or thread.

pub mod accumulate;
pub mod aggregate;
pub mod batching;
pub mod cells;
pub mod census;
pub mod changelog;
pub mod custom;
pub mod distinct;
pub mod expr;
pub mod funnel;
pub mod gather;
pub mod join;
pub mod keys;
pub mod near;
pub mod operator;
pub mod partition;
pub mod project;
pub mod route;
pub mod sort;
pub mod spill;
pub mod state;
pub mod unnest;
