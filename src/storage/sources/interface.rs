//! The interface that each kind of source implements. The intake knows a source only through this,
//! and relies on the law that [`Source`] states.

use std::fmt::Debug;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::listing::Listing;
use crate::error::Result;
use crate::format::Input;
use crate::protocol::Stamp;
use crate::protocol::pattern::Selection;
use crate::storage::location::Location;

/// One kind of storage that inputs are read from. An input is a named run of bytes in one of the
/// formats, and its *name* is its path as a topology would write it.
///
/// The law of a source: an input's content stays the same for as long as its [`Stamp`] does, and
/// listing, stamping and opening it all give that one stamp. So no version is read twice or missed.
pub trait Source: Sync {
    /// Whether a location is of this kind, by its spelling alone.
    fn accepts(&self, location: &Location) -> bool;

    /// Adds the inputs at or below the name `start` to the listing. An error fails the whole scan.
    fn list(&self, start: &Path, listing: &mut Listing) -> Result<()>;

    /// Gives `None` if there is no input. A source that does not answer must fail instead.
    fn stamp(&self, location: &Location) -> Result<Option<Stamp>>;

    fn open(&self, location: &Location) -> io::Result<Arc<dyn InputFile>>;

    /// Deletes or archives the version that was committed, and never a later one. An earlier try may
    /// have been cut short at any point.
    fn remove(&self, _: &RemovalRequest) -> Result<RemovalOutcome> {
        Ok(RemovalOutcome::Left)
    }

    /// Whether an input that last had this stamp was deleted, and is not merely out of reach. `root` is
    /// the folder that its source lists.
    fn is_deleted(&self, input: &Location, _root: &Location, _last: &Stamp) -> Result<bool> {
        Ok(self.stamp(input)?.is_none())
    }

    /// Brings an input back in sight, if a removal was cut short after hiding it.
    fn cancel_removal(&self, _: &Location) -> Result<()> {
        Ok(())
    }

    /// Resolves a name from a topology in the folder `base`.
    fn locate(&self, _base: &Path, name: &Path) -> Location {
        Location::given(name)
    }

    /// Undoes [`Source::locate`] for an input that `selection` takes, however it is spelt.
    fn name_of(&self, _base: &Path, selection: &Selection, input: &Location) -> Option<PathBuf> {
        selection.pattern_of(input.name()).map(|_| input.name().to_owned())
    }

    /// Whether a location is an input, or a folder that may have some.
    fn exists(&self, location: &Location) -> Result<bool> {
        Ok(location.is_folder()? || self.stamp(location)?.is_some())
    }

    /// A stream can be read only once, so it is never listed, and only `run` reads it.
    fn is_stream(&self, _: &Location) -> bool {
        false
    }
}

/// Fetches the inputs of a source that cannot be listed where they lie, such as the result of a query. Its
/// [`Source`] then lists and opens what was fetched last.
pub trait Refresh: Debug + Send + Sync {
    /// The source is given this in the place of the topology's folder.
    fn location(&self) -> &Path;

    /// Comes before each scan of the whole source. An error fails that scan.
    fn refresh(&self) -> Result<()>;
}

/// An open input. All workers read it at once, each at offsets of its own.
pub trait InputFile: Input {
    /// Gives the stamp of what is open now, so a second call shows a change during the reading.
    fn stamp(&self) -> io::Result<Stamp>;

    /// Whether any process has the input open for writing. Gives `None` if there is no telling.
    fn has_writer(&self) -> Option<bool> {
        None
    }
}

/// Asks for a committed input to be deleted or archived.
pub struct RemovalRequest<'a> {
    pub input: &'a Location,
    /// Only the version with this stamp has been read.
    pub read: &'a Stamp,
    /// The input moves to this location, or to the first free name like it. Without one it is deleted.
    pub archive_as: Option<&'a Location>,
    /// The marker goes too, or it would release the next input of this name too early.
    pub marker: Option<&'a Location>,
    /// A marker or a notification has shown that the input's writer is done.
    pub is_closed: bool,
}

pub enum RemovalOutcome {
    /// The file is gone. If the archive has it, this is where.
    Removed(Option<Location>),
    /// The file is out of sight, but a writer may still add to it at the second path.
    SoftlyRemoved(Option<Location>, PathBuf),
    /// The file has changed, or is being written.
    Left,
}
