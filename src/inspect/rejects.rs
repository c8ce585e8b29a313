//! Reads rejected rows back from the rejects folder, the newest first. Whoever reads that folder may take
//! its files away, so a listing also says how many of the rows that the state counts are no longer there.

use std::fs::File;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::backwards::LinesBackwards;
use super::committed::{manifest, well_formed};
use super::page::{Page, PageCollector, TextSearch};
use super::status::Status;
use crate::error::{IoContext, Result};
use crate::job::{Settings, Topology};
use crate::protocol::outputs::Token;
use crate::storage::disk;

/// Past the end of a page, at most this many rows and files are looked at, to count them.
const COUNTED_ROWS: u64 = 2000;
const COUNTED_FILES: usize = 200;

/// One line of the rejects.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RejectedRow {
    /// Where the row came from.
    pub file: String,
    /// The line on which it starts. A note about a whole file has 0.
    pub line: u64,
    /// What was wrong.
    pub reason: String,
    /// The record as it was read.
    pub raw: String,
    /// Where it was rejected, such as `source.orders`.
    pub node: String,
}

impl RejectedRow {
    /// A note about a whole file has neither a line nor a record, and does not count as a row.
    pub(super) fn is_note(&self) -> bool {
        self.line == 0 && self.raw.is_empty()
    }
}

/// One page of the rows that a `watch` has rejected.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Rejects {
    /// The page is as of this commit.
    pub commit: u64,
    /// Whether the files of that commit have all been published.
    pub is_current: bool,
    /// The state counts this many rejected rows.
    pub rejected: u64,
    /// The folder lacks this many of them. The count is `None` if the folder has too many rows to tell.
    pub missing: Option<u64>,
    /// The newest row comes first.
    pub rows: Vec<RejectedRow>,
    /// The next page starts here.
    pub next: Option<u64>,
}

/// Up to `limit` of the rows in a topology's rejects folder, the newest first.
pub fn recent_rejects(topology: &Topology, limit: usize) -> Result<Vec<RejectedRow>> {
    let mut rows = PageCollector::new(Page { from: 0, limit });
    _ = visit_newest_first(topology.rejects_folder().as_deref(), None, |row, _| {
        rows.offer(0, || row);
        rows.next().map_or(ControlFlow::Continue(()), |_| ControlFlow::Break(()))
    })?;
    Ok(rows.items)
}

/// A page of the rejected rows of a `watch` whose file, reason or text contains `search`, in any letter case.
pub fn rejects(
    topology: &Topology,
    settings: &Settings,
    search: &str,
    page: Page,
) -> Result<Rejects> {
    let (job, search) = (well_formed(topology, settings)?, TextSearch::new(search)?);
    let manifest = manifest(&job)?;
    let is_current = job.sinks.unpublished(&manifest)?.is_empty();
    let rejected = Status::of_job(&job, &manifest, false)?.rejected;
    let (mut rows, mut found) = (PageCollector::new(page), 0);
    let folder = topology.rejects_folder();
    let ending = visit_newest_first(folder.as_deref(), Some(manifest.token), |row, files| {
        found += u64::from(!row.is_note());
        if [&row.file, &row.reason, &row.raw].into_iter().any(|text| search.finds(text)) {
            rows.offer(row.reason.len() + row.raw.len(), || row);
        }
        match rows.next() {
            Some(next) if found > next + COUNTED_ROWS || files > COUNTED_FILES => {
                ControlFlow::Break(())
            }
            _ => ControlFlow::Continue(()),
        }
    })?;
    let missing = (is_current && ending.is_continue()).then(|| rejected.saturating_sub(found));
    let (commit, next) = (manifest.commit, rows.next());
    Ok(Rejects { commit, is_current, rejected, missing, rows: rows.items, next })
}

/// Visits the rows of one job, or of any, each with the number of files that came before its own.
fn visit_newest_first(
    folder: Option<&Path>,
    author: Option<Token>,
    mut visit: impl FnMut(RejectedRow, usize) -> ControlFlow<()>,
) -> Result<ControlFlow<()>> {
    let Some(folder) = folder else { return Ok(ControlFlow::Continue(())) };
    let mut names = Vec::from_iter(disk::list(folder)?.into_iter().map(|(name, _)| name));
    let is_wanted = |token| author.is_none_or(|author| author == token);
    names.retain(|name| name.ends_with(".jsonl") && Token::of_part(name).is_some_and(is_wanted));
    names.sort_unstable();
    for (files, name) in names.iter().rev().enumerate() {
        let path = folder.join(name);
        let Some(file) = disk::missing_is_none(File::open(&path)).context("read", &path)? else {
            continue;
        };
        let size = file.metadata().context("read", &path)?.len();
        for line in LinesBackwards::new(Arc::new(file), size) {
            if let Ok(row) = serde_json::from_slice(&line.context("read", &path)?)
                && visit(row, files).is_break()
            {
                return Ok(ControlFlow::Break(()));
            }
        }
    }
    Ok(ControlFlow::Continue(()))
}
