//! Turns a topology's text and its files' headers into a checked plan, without touching a disk, a
//! clock or a thread.
//!
//! `topology` reads the text into a graph, `bind` resolves every name against the columns, sources
//! first, and `lower` makes the operators, sinks first.
//!
//! A plan is a function of the topology and the columns known. When a source's first file arrives,
//! it is made again.

mod bind;
pub mod column_names;
mod distribute;
pub mod edits;
pub mod explain;
mod lower;
mod mode;
mod physical;
mod planner;
pub mod problem;
pub mod remedy;
mod retention;
mod schedule;
pub mod sql;
pub mod topology;

pub use mode::{Columns, Mode};
pub use physical::{MapPlan, Op, OutputMode, SinkPlan, SourcePlan, StoredPlan};
pub use planner::Plan;
pub use retention::RetentionPlan;
