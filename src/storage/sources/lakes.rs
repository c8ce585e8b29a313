//! Recognises the folder of a Delta Lake, Iceberg or Hudi table.
//!
//! Such a folder keeps the parts that updates and deletions have replaced, and only the table's log
//! says which parts count. Reading every part would give wrong rows, so the source is refused.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::error::Error;
use crate::storage::location::Location;

/// Only Parquet files are parts of a table, so a source of any other format is spared the search.
pub fn may_be_part(name: &Path) -> bool {
    name.extension().is_some_and(|extension| extension == "parquet")
}

/// Looks for a table around the files that were found at or below `root`.
pub struct LakeSearch<'a> {
    root: &'a Path,
    seen: HashSet<PathBuf>,
}

impl<'a> LakeSearch<'a> {
    pub fn new(root: &'a Path) -> Self {
        Self { root, seen: HashSet::new() }
    }

    /// `locate` turns a name into its location. A part that the source names by itself is just a file.
    pub fn refusal(&mut self, part: &Path, locate: impl Fn(&Path) -> Location) -> Option<Error> {
        let mut inner =
            Some(part).filter(|part| *part != self.root && part.starts_with(self.root))?;
        for folder in part.ancestors().skip(1) {
            let is_within =
                folder.starts_with(self.root) || inner.file_name().is_some_and(is_inner);
            // The inner folder is what is noted, since a parent looks different from `data`.
            let step = if inner == part { folder.join(".part") } else { inner.to_owned() };
            if !is_within || !self.seen.insert(step) {
                break;
            }
            // A partition is no table's root, which saves a look at most folders.
            let may_be_root = !folder.file_name().is_some_and(is_partition);
            let (path, has_data) = (locate(folder), inner.file_name() == Some("data".as_ref()));
            if may_be_root && let Some((kind, log)) = table_at(&path, has_data) {
                return Some(Error::Usage(format!(
                    "{} is {kind} table (it has `{log}`), which cannot be a source: its folder also \
                     holds parts that were removed or replaced, and their rows would be counted. \
                     Export the table's current rows to another folder, or leave it out with `exclude`",
                    path
                )));
            }
            inner = folder;
        }
        None
    }
}

/// Whether a folder of this name may lie between a table's root and its parts.
fn is_inner(name: &OsStr) -> bool {
    name == "data" || is_partition(name)
}

fn is_partition(name: &OsStr) -> bool {
    name.as_encoded_bytes().contains(&b'=')
}

/// The kind of table whose root is `folder`, and what shows that. Iceberg keeps its parts in `data`.
fn table_at(folder: &Location, has_data: bool) -> Option<(&'static str, &'static str)> {
    let is_iceberg = || {
        // A folder that cannot be listed shows no table. The scan reports what it cannot read.
        let names = || folder.join("metadata").list().unwrap_or_default();
        has_data && names().iter().any(|(name, _)| name.contains(".metadata.json"))
    };
    let logs = [("a Delta Lake", "_delta_log"), ("a Hudi", ".hoodie")];
    let found = logs.into_iter().find(|(_, log)| folder.join(log).is_folder().unwrap_or(false));
    found.or_else(|| is_iceberg().then_some(("an Iceberg", "metadata")))
}
