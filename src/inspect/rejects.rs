//! Reads the latest rejected rows, for the dashboard. Only the end of each file is read, and a file
//! or a line that is missing or incomplete is skipped.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::{IoContext, Result};
use crate::job::Topology;
use crate::storage::disk;

/// How much of the end of a file is read.
const TAIL_BYTES: u64 = 256 << 10;

/// One line of the rejects.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RejectedRow {
    /// Where the row came from.
    pub file: String,
    /// The line on which it starts.
    pub line: u64,
    /// What was wrong.
    pub reason: String,
    /// The record as it was read.
    pub raw: String,
    /// Where it was rejected, such as `source.orders`.
    pub node: String,
}

/// Up to `limit` of the rows in a topology's rejects folder, the newest first.
pub fn recent_rejects(topology: &Topology, limit: usize) -> Result<Vec<RejectedRow>> {
    let Some(folder) = topology.rejects_folder() else { return Ok(Vec::new()) };
    let mut names: Vec<String> = disk::list(&folder)?.into_iter().map(|(name, _)| name).collect();
    names.retain(|name| name.starts_with("part-") && name.ends_with(".jsonl"));
    names.sort_unstable();
    let mut rows = Vec::new();
    while let Some(name) = names.pop().filter(|_| rows.len() < limit) {
        let path = folder.join(name);
        // Whoever reads the rejects may remove them.
        let bytes = disk::missing_is_none(tail(&path)).context("read", &path)?.unwrap_or_default();
        let lines = bytes.rsplit(|&byte| byte == b'\n');
        let whole = lines.filter_map(|line| serde_json::from_slice(line).ok());
        rows.extend(whole.take(limit - rows.len()));
    }
    Ok(rows)
}

fn tail(path: &Path) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
    file.read_to_end(&mut bytes).map(|_| bytes)
}
