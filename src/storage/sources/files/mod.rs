//! Files on a local or a mounted file system. A file is known by its inode, so it is the same input
//! under any name. A named pipe has a path like any file, and is told apart when it is opened.

mod open;
mod remove;
mod walk;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use open::spare_descriptors;
pub use remove::restore;
use walk::resolve;

use super::interface::{InputFile, RemovalOutcome, RemovalRequest, Source};
use super::listing::Listing;
use super::pipe;
use crate::error::Result;
use crate::protocol::Stamp;
use crate::protocol::pattern::{Pattern, Selection};
use crate::storage::disk;
use crate::storage::location::Location;
use crate::storage::stamp::stamp_at;

pub struct Files;

impl Source for Files {
    fn accepts(&self, _: &Location) -> bool {
        true
    }

    fn list(&self, start: &Path, listing: &mut Listing) -> Result<()> {
        walk::visit(listing, start.to_owned(), None, &mut Vec::new());
        Ok(())
    }

    fn stamp(&self, location: &Location) -> Result<Option<Stamp>> {
        Ok(stamp_at(location.name()))
    }

    fn open(&self, location: &Location) -> io::Result<Arc<dyn InputFile>> {
        let file = File::open(location.name())?;
        if file.metadata()?.is_file() { Ok(Arc::new(file)) } else { pipe::spool(file) }
    }

    fn remove(&self, request: &RemovalRequest) -> Result<RemovalOutcome> {
        remove::remove(request)
    }

    /// A folder below the root may have been deleted with its files. But one that is empty and on
    /// another device than the file was is a mount point without its file system.
    fn is_deleted(&self, input: &Location, root: &Location, last: &Stamp) -> Result<bool> {
        let is_absent = |path: &&Path| {
            path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
        };
        let mut above = input.name().ancestors().map(|path| resolve(Path::new(""), path));
        let nearest = above.find(|path| !is_absent(&path.as_path()));
        let Some(folder) = nearest.filter(|_| is_absent(&input.name()) && root.name().is_dir())
        else {
            return Ok(false);
        };
        Ok(folder.read_dir().is_ok_and(|mut entries| {
            folder == root.name()
                || entries.next().is_some()
                || stamp_at(&folder).is_some_and(|it| it.identity.device == last.identity.device)
        }))
    }

    fn cancel_removal(&self, location: &Location) -> Result<()> {
        remove::put_back(location.name())
    }

    fn locate(&self, base: &Path, name: &Path) -> Location {
        Location::Disk(resolve(base, name))
    }

    fn name_of(&self, base: &Path, selection: &Selection, input: &Location) -> Option<PathBuf> {
        let path = input.name();
        let beside = disk::resolved(disk::parent(path)).join(path.file_name()?);
        let spellings = [std::path::absolute(path).ok()?, beside, disk::resolved(path)];
        let name_under = |pattern: &Pattern| {
            let root = resolve(base, pattern.root());
            let roots = [std::path::absolute(&root).ok()?, disk::resolved(&root)];
            let rest = spellings
                .iter()
                .find_map(|path| roots.iter().find_map(|root| path.strip_prefix(root).ok()))?;
            let name = rest.iter().fold(pattern.root().to_owned(), |name, part| name.join(part));
            selection.pattern_of(&name).map(|_| name)
        };
        selection.patterns.iter().find_map(name_under)
    }

    fn is_stream(&self, location: &Location) -> bool {
        !location.name().is_dir() && !location.name().is_file()
    }
}
