//! Finds the inputs of one of a topology's sources, whatever kinds of storage its paths are on. A
//! scan decides what exists, while notifications only say where to look. Its files are sorted, and
//! each is listed once.

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::interface::Refresh;
use super::lakes;
use super::listing::{Listing, OwnLocation, Scan};
use super::registry::{source_at, stamp};
use crate::error::{Error, Result};
use crate::protocol::arrival::Marker;
use crate::protocol::pattern::Selection;
use crate::storage::location::Location;

/// Leaves out the files that need not be read.
pub trait Pruner: Debug + Send + Sync {
    /// `is_whole` says that the scan covers the whole source.
    fn prune(&self, scanner: &Scanner, scan: &mut Scan, is_whole: bool);
}

/// Names here are paths as the topology would write them.
#[derive(Clone, Debug)]
pub struct Scanner {
    base: PathBuf,
    pub selection: Selection,
    own: Vec<OwnLocation>,
    pub pruner: Option<Arc<dyn Pruner>>,
    refresher: Option<Arc<dyn Refresh>>,
}

impl Scanner {
    pub fn new(base: &Path, selection: Selection, own: Vec<OwnLocation>) -> Self {
        Self { base: base.to_owned(), selection, own, pruner: None, refresher: None }
    }

    pub fn fetching_with(self, refresher: Option<Arc<dyn Refresh>>) -> Self {
        let base = refresher.as_ref().map_or(self.base, |it| it.location().to_owned());
        Self { base, refresher, ..self }
    }

    pub fn locate(&self, name: &Path) -> Location {
        source_at(&Location::given(name)).locate(&self.base, name)
    }

    /// The inputs at or below `start`, or all of them.
    pub fn scan(&self, start: Option<&Path>) -> Scan {
        let refresher = self.refresher.as_ref().filter(|_| start.is_none());
        let failure = refresher.and_then(|refresher| refresher.refresh().err());
        self.scan_each([start], Scan { failure, ..Scan::default() })
    }

    /// Adds the inputs at or below each start to a scan.
    pub fn scan_each<'a>(
        &self,
        starts: impl IntoIterator<Item = Option<&'a Path>>,
        mut scan: Scan,
    ) -> Scan {
        let mut is_whole = false;
        for start in starts {
            is_whole |= start.is_none();
            for pattern in &self.selection.patterns {
                let root = pattern.root();
                let start = start.filter(|start| !root.starts_with(start)).unwrap_or(root);
                let (base, selection, own) = (&*self.base, &self.selection, &*self.own);
                let mut listing = Listing { base, selection, pattern, own, scan: &mut scan };
                if listing.reaches(start) {
                    let listed = source_at(&Location::given(start)).list(start, &mut listing);
                    scan.failure = scan.failure.take().or(listed.err());
                }
            }
        }
        scan.files.sort_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
        scan.files.dedup_by(|a, b| a.0.as_os_str() == b.0.as_os_str());
        scan.failure = scan.failure.take().or_else(|| self.refuse_tables(&scan));
        self.pruner.iter().for_each(|pruner| pruner.prune(self, &mut scan, is_whole));
        scan
    }

    fn refuse_tables(&self, scan: &Scan) -> Option<Error> {
        self.selection.patterns.iter().find_map(|pattern| {
            let mut search = lakes::LakeSearch::new(pattern.root());
            let mut parts = scan.files.iter().filter(|(name, _)| lakes::may_be_part(name));
            parts.find_map(|(name, _)| search.refusal(name, |folder| self.locate(folder)))
        })
    }

    /// The nodes whose output the source would read.
    pub fn conflicts(&self) -> Vec<usize> {
        self.scan_each([None], Scan { skips_files: true, ..Scan::default() }).conflicts
    }

    pub fn marker(&self, name: &Path) -> Result<Marker> {
        let Some(marker) = self.selection.marker_of(name) else { return Ok(Marker::NotNeeded) };
        let found = stamp(&self.locate(&marker))?;
        Ok(found.map_or(Marker::Missing, |stamp| Marker::Present(stamp.modified)))
    }

    /// The name under which this source reads, or would read, a file given from anywhere.
    pub fn name_of(&self, file: &Location) -> Option<PathBuf> {
        source_at(file).name_of(&self.base, &self.selection, file)
    }
}
