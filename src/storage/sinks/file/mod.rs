//! A single file. A whole result replaces it with one rename, and in `watch` rows are appended to it.
//! A reader may move the file away, and the next rows then start a new one.

mod append;
mod backup;
mod widen;

use std::sync::Arc;

use append::Append;

use super::encoded::{EncodedFiles, Framing};
use super::interface::{Destination, Output, Published, Sink, Staging, WriteMode};
use super::staging_folder::StagingFolder;
use crate::error::Result;
use crate::format::preamble;
use crate::protocol::outputs::{Action, Publication, SinkKind, Token};
use crate::storage::location::Location;
use crate::storage::stamp::stamp_at;

pub struct File {
    destination: Destination,
    file: Location,
}

impl File {
    pub fn new(name: &str, file: Location) -> Self {
        // Renaming over a link would replace the link, and not the file.
        let file = if file.on_disk().is_some_and(|path| path.is_symlink()) {
            file.resolved()
        } else {
            file
        };
        let staging =
            StagingFolder::beside_output(file.sibling(|name| format!(".{name}.joinflow")));
        let location = Some(file.clone());
        Self {
            destination: Destination { name: name.into(), kind: SinkKind::File, location, staging },
            file,
        }
    }
}

impl Sink for File {
    fn destination(&self) -> &Destination {
        &self.destination
    }

    fn stage(&self, output: &Output) -> Result<Arc<dyn Staging>> {
        let mut framing =
            Framing { access_of: self.file.on_disk().map(Into::into), ..Framing::default() };
        match (&output.mode, self.file.on_disk()) {
            (WriteMode::Replace, _) | (_, None) => {}
            _ if self.file.len()?.unwrap_or(0) == 0 => {}
            (WriteMode::Widen(former), Some(path)) if output.options.format.is_delimited() => {
                let widened = widen::stage(&self.destination, path, output, former)?;
                framing.continued = Some(widened);
            }
            (_, Some(path)) => {
                let (path, preamble) = (path.to_owned(), preamble(output.options, output.fields));
                let append = move |_| {
                    let found = stamp_at(&path).unwrap_or_default();
                    Action::Append {
                        file: found.identity,
                        offset: found.size,
                        preamble: preamble.clone(),
                    }
                };
                framing.is_headless = true;
                return Ok(EncodedFiles::start(&self.destination, output, framing, append));
            }
        }
        Ok(EncodedFiles::start(&self.destination, output, framing, |_| Action::Rename(None)))
    }

    fn publish(&self, publication: &Publication, token: Token, _: u64) -> Result<()> {
        let (staging, staged) = (&self.destination.staging, &publication.staged);
        match publication.action {
            Action::TakeOver { remove_file } => {
                if remove_file {
                    self.file.remove()?;
                    self.file.parent().sync_folder()?;
                }
                staging.publish_mark(staged, token)
            }
            Action::Append { file, offset, ref preamble } => {
                let (staged, target) = (&staging.draft(staged)?, self.file.name());
                Append { staged, target, file, offset, preamble }.carry_out()
            }
            _ => staging.move_to(staged, &self.file),
        }
    }

    fn last_published(&self) -> Result<Published> {
        let (staging, exists) = (&self.destination.staging, self.file.len()?.is_some());
        Ok(match staging.mark()? {
            // The mark lies beside the file, so it is left behind when someone deletes the file.
            Some(mark) if exists || staging.has_staged_files()? => Published::ByWatch(mark),
            None if exists => Published::Unmarked,
            _ => Published::Nothing,
        })
    }

    fn changed_folder(&self, action: &Action) -> Location {
        match action {
            Action::Rename(_) => self.file.parent(),
            _ => self.destination.staging.location().clone(),
        }
    }

    fn set_aside(&self) -> Result<()> {
        backup::set_aside(&self.file)
    }
}
