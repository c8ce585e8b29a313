//! Where rows leave joinflow, exactly once.
//!
//! Every sink takes output in two steps. During an epoch it *stages* the batches that it is given, as
//! files that no reader sees. The manifest then commits a list of those files, and the sink *publishes*
//! each, in a way that can be repeated after a crash. `run` takes the same steps, without the manifest
//! being kept.
//!
//! Each kind of sink is a folder here that implements [`Sink`], and only `registry` names them. The
//! other files are what sinks share.

mod batch_file;
mod callback;
mod command;
mod delta;
mod encoded;
mod file;
mod folder;
mod interface;
mod locks;
mod parts;
mod pending;
mod pipe;
#[cfg(feature = "postgres")]
mod postgres;
mod publish;
#[cfg_attr(not(feature = "postgres"), allow(dead_code))]
mod refusals;
mod registry;
mod staging_folder;
mod stdout;

pub use interface::{
    BatchWriter, Destination, Output, Published, Sink, StagedFile, Staging, WriteMode, write_error,
};
pub use locks::{RunLocks, lock_all};
pub use pending::PendingOutput;
pub use refusals::{Tally, rejects_layout};
pub use registry::{Sinks, syntax};
