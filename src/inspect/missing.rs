//! Finds the folders and files that a topology watches and that are not there. `watch` only waits for
//! them, so nothing in its state shows that a share was unmounted or a folder was moved.

use std::path::Path;

use serde::Serialize;

use crate::format::Format;
use crate::job::{Job, JobSource, Settings, Topology};
use crate::plan::topology::After;

/// A path of a source that names nothing now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct MissingPath {
    /// The source's name.
    pub source: String,
    /// The path as the topology writes it, up to its first wildcard.
    pub path: String,
}

/// The paths on a disk that the sources read and that do not exist. A bucket or a database that is out of
/// reach is among the `outages` of the [`status`](crate::status).
pub fn missing_paths(topology: &Topology, settings: &Settings) -> Vec<MissingPath> {
    let (job, mut missing) = (Job::new(topology, settings), Vec::new());
    for source in job.sources.values().filter(|source| source.config.database.is_none()) {
        for pattern in &source.scanner.selection.patterns {
            let path = expected_path(source, pattern.root());
            if !path.as_os_str().is_empty()
                && source.scanner.locate(path).on_disk().is_some_and(|it| !it.exists())
            {
                let (source, path) = (source.name.clone(), path.to_string_lossy().into());
                missing.push(MissingPath { source, path });
            }
        }
    }
    missing.dedup();
    missing
}

/// A single file that `after` takes away is absent between deliveries, so only its folder must be there.
fn expected_path<'a>(source: &JobSource, root: &'a Path) -> &'a Path {
    let is_file = Format::from_packed_path(&root.to_string_lossy()).is_some();
    match root.parent() {
        Some(folder) if is_file && !matches!(source.config.after, After::Keep) => folder,
        _ => root,
    }
}
