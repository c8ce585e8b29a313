//! Finds a source's files. A scan decides what exists; notifications only say where to look.

use std::fmt::Debug;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::bucket::{ObjectUrl, objects};
use super::input::{look_at, stamp_of};
use super::location::Location;
use super::{disk, lakes};
use crate::error::{Error, Result};
use crate::protocol::Stamp;
use crate::protocol::arrival::Marker;
use crate::protocol::pattern::{Pattern, Reach, Selection};

/// A file or a folder that joinflow writes, and so never reads.
#[derive(Clone, Debug)]
pub struct OwnLocation {
    /// The links in this location are resolved.
    pub location: Location,
    /// For a folder, names like those of the files that it may come to hold.
    pub samples: Vec<String>,
    /// The node that writes there. The state and its like have none, and are passed over in silence.
    pub node: Option<usize>,
}

#[derive(Default)]
pub struct Scan {
    pub files: Vec<(PathBuf, Stamp)>,
    /// Links that lead nowhere, folders that cannot be listed, and the like.
    pub unreadable: Vec<(PathBuf, io::Error)>,
    /// How many files were left out, since none of their rows could pass the source's `where`.
    pub pruned: usize,
    /// A bucket could not be listed, or the files are parts of a table that only its log describes.
    pub failure: Option<Error>,
    /// The nodes whose output the source would have read.
    pub conflicts: Vec<usize>,
    /// A conflict shows at a folder or a link, so finding those needs no look at plain files.
    skips_files: bool,
}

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
}

impl Scanner {
    pub fn new(base: &Path, selection: Selection, own: Vec<OwnLocation>) -> Self {
        Self { base: base.to_owned(), selection, own, pruner: None }
    }

    pub fn locate(&self, name: &Path) -> Location {
        ObjectUrl::parse(name).map_or_else(|| Location::Disk(self.path(name)), Location::Bucket)
    }

    /// Where a name that is no URL leads.
    fn path(&self, name: &Path) -> PathBuf {
        match self.base.join(name) {
            _ if name == Path::new("-") => name.to_owned(),
            path if path.as_os_str().is_empty() => ".".into(),
            path => path,
        }
    }

    /// The inputs at or below `start`, or all of them.
    pub fn scan(&self, start: Option<&Path>) -> Scan {
        self.scan_each([start], Scan::default())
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
                match (self.selection.reach(pattern, start), ObjectUrl::parse(start)) {
                    (Reach::Outside, _) => {}
                    (_, None) => {
                        self.visit(pattern, start.to_owned(), None, &mut Vec::new(), &mut scan)
                    }
                    _ if scan.failure.is_some() => {}
                    (_, Some(url)) => {
                        scan.failure = self.visit_bucket(pattern, url, &mut scan).err()
                    }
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
            let mut search = lakes::Search::new(pattern.root());
            let mut parts = scan.files.iter().filter(|(name, _)| lakes::may_be_part(name));
            parts.find_map(|(name, _)| search.refusal(name, |folder| self.locate(folder)))
        })
    }

    /// The nodes whose output the source would read.
    pub fn conflicts(&self) -> Vec<usize> {
        self.scan_each([None], Scan { skips_files: true, ..Scan::default() }).conflicts
    }

    fn visit_bucket(&self, pattern: &Pattern, url: ObjectUrl, scan: &mut Scan) -> Result<()> {
        let start = &url.name().to_owned();
        if self.is_own(pattern, start, start, scan) || scan.skips_files {
            return Ok(());
        }
        let is_input = |name: &Path| {
            let is_state =
                |own: &OwnLocation| own.node.is_none() && name.starts_with(own.location.name());
            self.selection.pattern_of(name).is_some() && !self.own.iter().any(is_state)
        };
        let take = |object: ObjectUrl, stamp| {
            scan.files.extend(is_input(object.name()).then(|| (object.name().to_owned(), stamp)))
        };
        // The listing goes first, since only its failure says what is wrong.
        objects::walk(&url, take)?;
        if is_input(start) {
            scan.files
                .extend(look_at(&Location::Bucket(url))?.map(|stamp| (start.to_owned(), stamp)));
        }
        Ok(())
    }

    /// `real` is the path with links resolved, if that is known without asking.
    fn visit(
        &self,
        pattern: &Pattern,
        name: PathBuf,
        real: Option<PathBuf>,
        above: &mut Vec<PathBuf>,
        scan: &mut Scan,
    ) {
        let path = self.path(&name);
        let real = real.unwrap_or_else(|| link_target(&path));
        if self.is_own(pattern, &name, &real, scan) {
            return;
        }
        let is_input = || self.selection.pattern_of(&name).is_some();
        match path.metadata() {
            // A link may lead back to a folder above.
            Ok(metadata) if metadata.is_dir() && !above.contains(&real) => {
                above.push(real);
                self.visit_folder(pattern, &name, above, scan);
                above.pop();
            }
            Ok(metadata) if metadata.is_file() && is_input() => {
                scan.files.push((name, stamp_of(&path, &metadata)))
            }
            Err(error)
                if is_input() && (error.kind() != io::ErrorKind::NotFound || path.is_symlink()) =>
            {
                scan.unreadable.push((name, error));
            }
            _ => {}
        }
    }

    fn visit_folder(
        &self,
        pattern: &Pattern,
        name: &Path,
        above: &mut Vec<PathBuf>,
        scan: &mut Scan,
    ) {
        let listed = self.path(name).read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let entries = match disk::missing_is_none(listed) {
            Ok(entries) => entries.unwrap_or_default(),
            Err(error) => return scan.unreadable.push((name.to_owned(), error)),
        };
        // An entry keeps its folder open, and a tree may be deep.
        let entries: Vec<_> = (entries.into_iter())
            .filter(|entry| {
                !(scan.skips_files && entry.file_type().is_ok_and(|kind| kind.is_file()))
            })
            .map(|entry| {
                (entry.file_name(), entry.file_type().is_ok_and(|kind| !kind.is_symlink()))
            })
            .collect();
        for (file_name, is_plain) in entries {
            let child = name.join(&file_name);
            if self.selection.reach(pattern, &child) != Reach::Outside {
                let real = above.last().filter(|_| is_plain).map(|folder| folder.join(&file_name));
                self.visit(pattern, child, real, above, scan);
            }
        }
    }

    /// Also notes the own locations at or below `name` that the source would read once they are written.
    fn is_own(&self, pattern: &Pattern, name: &Path, real: &Path, scan: &mut Scan) -> bool {
        let mut is_own = false;
        for own in &self.own {
            let would_read = own.location.name().strip_prefix(real).is_ok_and(|rest| {
                let written = rest.iter().fold(name.to_owned(), |path, part| path.join(part));
                let is_read = |path: &Path| self.selection.reach(pattern, path) == Reach::Inside;
                is_read(&written) || own.samples.iter().any(|sample| is_read(&written.join(sample)))
            });
            scan.conflicts.extend(own.node.filter(|_| would_read));
            is_own |= own.location.name() == real && (would_read || own.node.is_none());
        }
        is_own
    }

    pub fn marker(&self, name: &Path) -> Result<Marker> {
        let Some(marker) = self.selection.marker_of(name) else { return Ok(Marker::NotNeeded) };
        let found = look_at(&self.locate(&marker))?;
        Ok(found.map_or(Marker::Missing, |stamp| Marker::Present(stamp.modified)))
    }

    /// The name under which this source reads, or would read, a file given from anywhere.
    pub fn name_of(&self, file: &Location) -> Option<PathBuf> {
        let Location::Disk(path) = file else {
            return self.selection.pattern_of(file.name()).map(|_| file.name().to_owned());
        };
        let beside = disk::resolved(disk::parent(path)).join(path.file_name()?);
        let spellings = [std::path::absolute(path).ok()?, beside, disk::resolved(path)];
        let name_under = |pattern: &Pattern| {
            let root = self.path(pattern.root());
            let roots = [std::path::absolute(&root).ok()?, disk::resolved(&root)];
            let rest = spellings
                .iter()
                .find_map(|path| roots.iter().find_map(|root| path.strip_prefix(root).ok()))?;
            let name = rest.iter().fold(pattern.root().to_owned(), |name, part| name.join(part));
            self.selection.pattern_of(&name).map(|_| name)
        };
        self.selection.patterns.iter().find_map(name_under)
    }
}

/// Where a path leads, even through a link whose target does not exist yet.
fn link_target(path: &Path) -> PathBuf {
    match path.read_link() {
        Ok(target) => disk::resolved(&disk::parent(path).join(target)),
        Err(_) => disk::resolved(path),
    }
}
