//! What is done to batches. Nothing here touches a disk, a clock or a thread.
//!
//! - [`operator`] is the interface through which a stage drives any operator that has state.
//! - [`stateful`] has those operators, and [`stateless`] the steps that need only the batch in hand.
//! - [`expr`], [`accumulate`], [`window`] and [`custom`] compute values: SQL expressions, aggregate
//!   functions, window functions and a program's own code.
//! - [`retain`] packs the rows that a source keeps for corrections, and compares two versions of a file.
//! - [`shared`] has what all of these build on: keys, stored rows and spilling.

pub mod accumulate;
pub mod custom;
pub mod expr;
pub mod operator;
pub mod retain;
pub mod shared;
pub mod stateful;
pub mod stateless;
pub mod window;
