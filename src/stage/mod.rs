//! Operators wired into stages. A stage is what one worker does between two exchanges: it is a mapper,
//! a combiner or a reducer.
//!
//! Stages are synchronous and know no host. Each implements [`Stage`], and leaves what it has for others
//! in an outbox. What the two hosts must do alike is here too: the order of sources and flow control.

mod address;
mod bound;
mod chain;
mod combiner;
mod context;
mod control;
mod credit;
pub mod gauges;
mod host;
mod interface;
mod mapper;
mod operators;
pub mod parallel_survey;
mod partition_buffer;
mod reducer;
mod rejects;
mod report;
mod retention;
mod saved;
mod scheduler;
mod seen_values;
mod spilled;
mod split;
mod state_log;
pub mod table;
mod work;
mod writer;

pub use address::StageId;
pub use bound::{BoundFile, PlacedFile};
pub use combiner::CombinerStage;
pub use control::Control;
pub use credit::Credit;
#[cfg(feature = "cluster")]
pub use host::JobOutcome;
pub use host::{EpochResult, FileToProve, Followers, Host};
pub use interface::{Outgoing, Stage};
pub use mapper::MapperStage;
#[cfg(feature = "cluster")]
pub use operators::decode_payload;
pub use reducer::ReducerStage;
pub use rejects::{RejectCause, Rejects};
pub use report::Report;
#[cfg(feature = "cluster")]
pub use retention::NewChunk;
pub use retention::Retention;
pub use saved::{Restore, SavedState};
pub use scheduler::SourceScheduler;
pub use seen_values::SeenValues;
pub use split::InputSplit;
pub use work::Work;
