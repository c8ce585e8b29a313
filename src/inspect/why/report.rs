//! The rows that `why` has followed, as the library returns them and `--json` prints them.

use serde::Serialize;

use crate::inspect::rows::as_map;

/// Each cell has its column's name.
pub type Cells = Vec<(String, Option<String>)>;

/// What happened to a row at a node. The fates that call for attention come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Fate {
    /// The row is in a file that is held.
    Held,
    /// The row is in a file, or in the end of a file, that has not been read yet.
    Unread,
    /// The row has gone to the rejects.
    Rejected,
    /// A join stores the row, which has no partner yet.
    Waiting,
    /// The row's `wait` or `keep` has ended.
    Expired,
    /// The row can have no partner.
    Unmatched,
    /// What is on disk does not tell what became of the row.
    Unknown,
    /// A condition has dropped the row.
    Filtered,
    /// A distinct has passed another row with the same key.
    Duplicate,
    /// The row was taken back with its file.
    Withdrawn,
    /// A later row, or a later version of the file, has taken the row's place.
    Replaced,
    /// The row is in a file that `watch` was told to leave out.
    Skipped,
    /// A sink has been given the row.
    Written,
    /// The row is part of a group.
    Counted,
    /// A join stores the row for the rows of its other side.
    Stored,
    /// A source has read the row. No path ends with this or with the next two.
    Read,
    /// A node has let the row through.
    Passed,
    /// A join has found the row a partner.
    Matched,
}

/// What one node did with a row.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// The node's title, such as `join.named`.
    pub node: String,
    /// What happened.
    pub outcome: Fate,
    /// The same in words that complete "the row is" or "the row was".
    pub text: String,
    /// The row's key at this node, with commas between the parts.
    pub key: Option<String>,
    /// The file of the row's partner, of the row that passed in its place, or of the output.
    pub file: Option<String>,
    /// The line of that file.
    pub line: Option<u64>,
}

/// One way that a row has taken through the graph.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RowPath {
    /// Where the row is now.
    pub fate: Fate,
    /// The same in words that complete "the row is".
    pub text: String,
    /// If this is false, the path is only the most likely one, and `text` says so.
    pub certain: bool,
    /// The last step is where the row is now.
    pub steps: Vec<Step>,
}

/// A row that holds the value.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TracedRow {
    /// The name of the source.
    pub source: Option<String>,
    /// The file, under the name that it was read by.
    pub file: Option<String>,
    /// The line on which the row starts.
    pub line: Option<u64>,
    /// These columns hold the value.
    pub columns: Vec<String>,
    /// A cell is cut after 1,000 characters. A record that could not be parsed has one cell, `raw`.
    #[serde(serialize_with = "as_map")]
    pub cells: Cells,
    /// The fate of the first path.
    pub fate: Fate,
    /// The row has a path for each branch of the graph that it took, in the order of their fates.
    pub paths: Vec<RowPath>,
}

impl TracedRow {
    /// Names the row as `FILE:LINE`, as far as those are known.
    pub fn place(&self) -> String {
        place(self.file.as_deref(), self.line)
    }
}

pub(super) fn place(file: Option<&str>, line: Option<u64>) -> String {
    match (file, line) {
        (Some(file), Some(line)) => format!("{file}:{line}"),
        (Some(file), None) => format!("a row of {file}"),
        (None, _) => "a row".into(),
    }
}

/// A row of a sink that holds the value, and that no listed row has led to.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OutputRow {
    /// The sink's name.
    pub sink: String,
    /// The file that has the row.
    pub file: String,
    /// The cells, which are cut as those of a [`TracedRow`] are.
    #[serde(serialize_with = "as_map")]
    pub cells: Cells,
}

/// Something that could hold the value or tell of a row, and was not searched.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Unsearched {
    /// The title of the node that this concerns.
    pub node: Option<String>,
    /// What it is, and why it was not searched.
    pub text: String,
}
