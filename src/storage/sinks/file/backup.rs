//! Keeps a file that a sink is about to replace, and that joinflow cannot show to be its own.
//!
//! The copy is named as `cp --backup=numbered` would name it: `out.csv.~1~`. No source reads a name
//! that ends in `~`, and neither does a reader of `*.csv`.

use std::fs::File;
use std::io;
use std::path::Path;

use crate::error::{IoContext, Result};
use crate::storage::archive_names::last_taken;
use crate::storage::bucket::upload;
use crate::storage::disk::{self, Writer};
use crate::storage::location::Location;

/// The copy is durable when this returns, and the file is still in its place. An empty file needs none.
pub fn set_aside(file: &Location) -> Result<()> {
    let Some(len) = file.len()?.filter(|len| *len > 0) else { return Ok(()) };
    let numbered = |number: u64| file.sibling(|name| format!("{name}.~{number}~"));
    let backup = numbered(1 + last_taken(|number| numbered(number).len().map(|it| it.is_some()))?);
    match (file, &backup) {
        (Location::Bucket(from), Location::Bucket(to)) => upload::copy(from, len, to)?,
        _ => copy(file.name(), backup.name())?,
    }
    tracing::warn!(
        "{file} held something that this `watch` did not write; it is set aside as {backup}"
    );
    Ok(())
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    let mut writer = Writer::at(to, 0)?;
    writer.copy_access(from)?;
    File::open(from)
        .and_then(|mut file| io::copy(&mut file, &mut writer))
        .context("set aside", from)?;
    writer.sync()?;
    disk::sync_folder(disk::parent(to))
}
