//! What a plan is made for, besides its topology: the command that will run it, and the columns
//! that are known so far.

use std::collections::BTreeMap;

use crate::protocol::manifest::SourceColumns;

/// The command that a topology is checked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The job is one batch.
    Run,
    /// Files keep arriving, which asks more of a topology.
    Watch,
}

/// The columns of each source that has had a file, by its name. A sink whose folder already has
/// Parquet parts has their columns here too, under its title.
pub type Columns = BTreeMap<String, SourceColumns>;
