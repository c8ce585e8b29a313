//! Where rows enter joinflow.
//!
//! A source *lists* its inputs, each with a stamp that changes whenever its content does. The
//! intake compares the stamps with the ledger, *opens* what is new, and cuts it into splits. Once
//! those are committed, the source *removes* the input if `after` asks for that.
//!
//! Each kind of source is a folder or a file here that implements [`Source`](interface::Source),
//! and `registry` names them all. The other files are what sources share.

mod bucket;
pub mod files;
mod interface;
mod lakes;
mod listing;
mod pipe;
#[cfg(feature = "postgres")]
mod postgres;
mod registry;
mod scanner;

pub use interface::{InputFile, RemovalOutcome, RemovalRequest};
pub use listing::{OwnLocation, Scan};
pub use registry::{LazyInput, open, peek, read_ahead, refresher, source_at, stamp};
pub use scanner::{Pruner, Scanner};
