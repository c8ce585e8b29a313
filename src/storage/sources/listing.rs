//! What a source fills in when it lists its inputs, and the rules for which names count. Every kind
//! of source applies these, so none reads what the job itself writes.

use std::io;
use std::path::{Path, PathBuf};

use crate::error::Error;
use crate::protocol::Stamp;
use crate::protocol::pattern::{Pattern, Reach, Selection};
use crate::storage::location::Location;

/// A file or a folder that joinflow writes, and so never reads.
#[derive(Clone, Debug)]
pub struct OwnLocation {
    /// The links in this location are resolved.
    pub location: Location,
    /// A folder has made-up names like those of the files that it may come to hold.
    pub samples: Vec<String>,
    /// The node that writes there. The state and its like have none, and are passed over in silence.
    pub node: Option<usize>,
}

#[derive(Default)]
pub struct Scan {
    pub files: Vec<(PathBuf, Stamp)>,
    /// Links that lead nowhere, folders that cannot be listed, and the like.
    pub unreadable: Vec<(PathBuf, io::Error)>,
    /// These names on a disk were passed over as temporary or private. Hidden ones are not listed.
    pub passed_over: Vec<PathBuf>,
    /// How many files were left out, since none of their rows could pass the source's `where`.
    pub pruned: usize,
    /// A bucket could not be listed, or the files are parts of a table that only its log describes.
    pub failure: Option<Error>,
    /// The nodes whose output the source would have read.
    pub conflicts: Vec<usize>,
    /// A conflict shows at a folder or a link, so finding those needs no look at plain files.
    pub(super) skips_files: bool,
}

/// The part of a scan that lists one of a source's paths.
pub struct Listing<'a> {
    /// The topology's folder.
    pub base: &'a Path,
    pub selection: &'a Selection,
    pub pattern: &'a Pattern,
    pub own: &'a [OwnLocation],
    pub scan: &'a mut Scan,
}

impl Listing<'_> {
    pub fn is_input(&self, name: &Path) -> bool {
        self.selection.pattern_of(name).is_some()
    }

    /// Whether there can be an input at or below a name.
    pub fn reaches(&self, name: &Path) -> bool {
        self.selection.reach(self.pattern, name) != Reach::Outside
    }

    /// Whether the job writes to `name`, which is `real` with its links resolved. Also notes as
    /// conflicts the locations below it that the source would read once they are written.
    pub fn is_own(&mut self, name: &Path, real: &Path) -> bool {
        let mut is_own = false;
        for own in self.own {
            let would_read = own.location.name().strip_prefix(real).is_ok_and(|rest| {
                let written = rest.iter().fold(name.to_owned(), |path, part| path.join(part));
                let is_read =
                    |path: &Path| self.selection.reach(self.pattern, path) == Reach::Inside;
                is_read(&written) || own.samples.iter().any(|sample| is_read(&written.join(sample)))
            });
            self.scan.conflicts.extend(own.node.filter(|_| would_read));
            is_own |= own.location.name() == real && (would_read || own.node.is_none());
        }
        is_own
    }
}
