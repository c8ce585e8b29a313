//! A folder of parts. Each part is whole when it appears, and readers may take parts away unless the
//! folder holds a table. There, a later commit may replace or remove a part.
//!
//! A part's name says which job wrote it, so a job that takes the folder over removes the parts of
//! earlier jobs and no other file.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use super::encoded::{EncodedFiles, Framing};
use super::interface::{Destination, Output, Published, Sink, Staging};
use super::parts;
use super::staging_folder::{Mark, StagingFolder};
use crate::error::{Error, Result};
use crate::protocol::outputs::{Action, Publication, SinkKind, Token};
use crate::storage::bucket::objects;
use crate::storage::disk;
use crate::storage::location::Location;

pub struct Folder {
    destination: Destination,
    root: Location,
}

impl Folder {
    pub fn new(name: &str, root: Location) -> Self {
        let (location, staging) =
            (Some(root.clone()), StagingFolder::beside_output(root.join(".joinflow")));
        Self {
            destination: Destination {
                name: name.into(),
                kind: SinkKind::Folder,
                location,
                staging,
            },
            root,
        }
    }

    /// Lists the folders that lie between a part and the root, innermost first.
    fn partitions_of(&self, part: &str) -> impl Iterator<Item = Location> {
        let folders = Path::new(part).ancestors().skip(1);
        folders.filter(|it| !it.as_os_str().is_empty()).map(|folder| self.root.join(folder))
    }

    fn remove(&self, part: &str) -> Result<()> {
        self.destination.staging.confirm_lock()?;
        self.root.join(part).remove()?;
        for folder in self.partitions_of(part) {
            folder.on_disk().into_iter().for_each(disk::remove_folder_if_empty);
        }
        Ok(())
    }

    /// Takes the parts that `token` supersedes out of readers' sight, durably. Deleting a large file is
    /// slow, so they are only moved to the staging folder, which is swept later.
    fn retire(&self, token: Token) -> Result<()> {
        let (staging, mut parts) = (&self.destination.staging, self.parts()?);
        parts.retain(|(_, author)| token.supersedes(*author));
        let (Some(root), Some(hidden)) = (self.root.on_disk(), staging.location().on_disk()) else {
            staging.confirm_lock()?;
            return objects::remove(parts.iter().filter_map(|(part, _)| part.in_bucket()));
        };
        let mut partitions = BTreeSet::new();
        for (number, part) in parts.iter().filter_map(|(part, _)| part.on_disk()).enumerate() {
            staging.prepare(token, false)?;
            match disk::rename(part, &hidden.join(format!("{token}-retired-{number}"))) {
                // A reader took the part first.
                Err(_) if disk::len(part)?.is_none() => {}
                renamed => renamed?,
            }
            partitions
                .extend(part.ancestors().skip(1).take_while(|it| *it != root).map(Path::to_owned));
        }
        // This sync also covers the parts that an earlier process retired before it died.
        if staging.has_staged_files()? {
            disk::sync_folder(hidden)?;
        }
        partitions.iter().rev().for_each(|partition| disk::remove_folder_if_empty(partition));
        Ok(())
    }
}

impl Sink for Folder {
    fn destination(&self) -> &Destination {
        &self.destination
    }

    fn stage(&self, output: &Output) -> Result<Arc<dyn Staging>> {
        let framing = Framing::of_parts(&output.mode);
        Ok(EncodedFiles::start(&self.destination, output, framing, |part| {
            Action::Rename(Some(part))
        }))
    }

    fn publish(&self, publication: &Publication, token: Token, _: u64) -> Result<()> {
        let (staging, staged) = (&self.destination.staging, &publication.staged);
        let part = match &publication.action {
            Action::Rename(Some(part)) => part,
            Action::Remove(part) => return self.remove(part),
            _ => return self.retire(token).and_then(|()| staging.publish_mark(staged, token)),
        };
        let target = self.root.join(part);
        // The sink's own folder holds the staged file, so only a partition can be missing.
        if target.parent() != self.root {
            target.parent().create_folders()?;
        }
        staging.move_to(staged, &target)
    }

    fn is_unpublished(&self, publication: &Publication) -> Result<bool> {
        match &publication.action {
            Action::Remove(part) => Ok(self.root.join(part).len()?.is_some()),
            _ => self.destination.staging.contains(&publication.staged),
        }
    }

    fn last_published(&self) -> Result<Published> {
        if self.root.join(parts::DELTA_LOG).is_folder()? {
            let reason = "it is a Delta Lake table, whose readers would not see plain parts; set \
                `format = \"delta\"`, or choose another path";
            return Err(Error::Unwritable {
                place: self.destination.name.clone(),
                reason: reason.into(),
            });
        }
        if let Some(mark) = self.destination.staging.mark()? {
            return Ok(Published::ByWatch(mark));
        }
        let authors = self.parts()?.into_iter().map(|(_, author)| author);
        Ok(match authors.max_by_key(|author| author.of_watch) {
            Some(token) if token.of_watch => {
                Published::ByWatch(Mark { token, commit: 0, needs_claim: true })
            }
            Some(_) => Published::Unmarked,
            None => Published::Nothing,
        })
    }

    fn changed_folder(&self, action: &Action) -> Location {
        match action {
            Action::Rename(Some(part)) => self.root.join(part).parent(),
            // The part's partition may have gone with it.
            Action::Remove(part) => (self.partitions_of(part))
                .find(|folder| folder.on_disk().is_some_and(Path::is_dir))
                .unwrap_or_else(|| self.root.clone()),
            _ => self.destination.staging.location().clone(),
        }
    }

    fn parts(&self) -> Result<Vec<(Location, Token)>> {
        parts::below(&self.root)
    }
}
