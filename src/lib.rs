//! Watches folders, joins and aggregates the files that arrive, and writes the results exactly once.
//!
//! ```
//! use joinflow::{Settings, Topology};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let folder = tempfile::tempdir()?;
//! std::fs::write(folder.path().join("orders.csv"), "order,user\n1,7\n2,8\n")?;
//! std::fs::write(folder.path().join("users.csv"), "user,name\n7,Ada\n")?;
//! let text = r#"
//!     source.orders.path = "orders.csv"
//!     source.users.path = "users.csv"
//!     join.named = { left = "orders", right = "users", on = "user" }
//!     sink.all = { input = "named", path = "named.csv" }
//! "#;
//! let summary = joinflow::run(&Topology::from_text(text, folder.path()), &Settings::default())?;
//! assert_eq!(summary.status.joins["named"].unmatched, 1);
//! assert_eq!(std::fs::read_to_string(folder.path().join("named.csv"))?, "order,user,name\n1,7,Ada\n");
//! # Ok(())
//! # }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Say what to do | A [`Topology`] from a path, a string or a [`Builder`], and [`Settings`] |
//! | Do it | [`run`] once, or [`watch`] for as long as the [`Watch`] lives |
//! | Add your own logic | [`Mapper`], [`Reducer`], [`Combiner`], [`Partitioner`] |
//! | Take the rows yourself | [`Topology::with_callback`], which gets each [`Commit`] |
//! | List what came in and went out | [`deliveries`], [`sink_rows`] and [`rejects`], a [`Page`] at a time |
//! | Look on from outside | [`check`], [`status`], [`receipts`], [`wait`], [`resolve`], [`withdraw`] |
//!
//! The library installs no signal handler, logger or allocator, and does its work on threads of its
//! own. It logs through `tracing`.

// CI also checks with every feature, which finds what is really dead.
#![cfg_attr(not(all(feature = "cluster", feature = "s3")), allow(dead_code))]

// The command and its dashboard name the library as any other program would.
#[cfg(feature = "cli")]
extern crate self as joinflow;

mod actors;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "cluster")]
mod cluster;
#[cfg(not(fuzzing))]
mod data;
#[cfg(fuzzing)]
pub mod data;
mod error;
#[cfg(not(fuzzing))]
mod format;
#[cfg(fuzzing)]
pub mod format;
#[cfg(fuzzing)]
pub mod fuzzing;
mod inspect;
mod job;
mod ops;
mod plan;
mod protocol;
mod runtime;
mod stage;
mod storage;
#[cfg(feature = "cli")]
mod web;

/// Runs the manual's examples as doctests.
#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct Manual;

// The binary and the Python module are built on this. It is no part of the interface.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::embedded as command;
pub use data::Type;
pub use error::{Error, Result};
pub use format::Limits;
pub use inspect::report::{self, Status};
pub use inspect::{
    Checked, Page, PendingOptions, WhyOptions, Withdrawn, check, deliveries, missing_paths,
    pending, receipts, recent_rejects, rejects, resolve, sink_rows, status, suggest, wait,
    wait_since, why, why_with, withdraw,
};
pub use job::{Builder, Cluster, Settings, Topology};
pub use ops::custom::{
    CellError, Cells, CodeError, ColumnIndex, Columns, Combiner, Commit, FromCell, Mapper, Output,
    Partitioner, Reducer, Row, Rows, Value,
};
pub use plan::Mode;
pub use plan::problem::{Problem, Problems};
// The command shares these with topologies. They are no part of the interface.
#[doc(hidden)]
pub use job::{query_tables, read_query};
#[doc(hidden)]
pub use plan::topology::values::{duration as parse_duration, escape_path, stem};
pub use protocol::decision::Resolution;
pub use runtime::{
    SinkPreview, Summary, Watch, WatchOptions, preview_rebuild, run, run_with, watch,
};
pub use stage::{Control, RejectCause};
