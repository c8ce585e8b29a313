//! Keeps a file that a sink is about to replace, and that joinflow cannot show to be its own.
//!
//! The copy is named as `cp --backup=numbered` would name it: `out.csv.~1~`. No source reads a name
//! that ends in `~`, and neither does a reader of `*.csv`.

use std::fs::File;
use std::io;
use std::path::Path;

use crate::error::{IoContext, Result};
use crate::protocol::address::is_in_bucket;
use crate::storage::after::last_taken;
use crate::storage::bucket;
use crate::storage::disk::{self, Writer};

/// The copy is durable when this returns, and the file is still in its place. An empty file needs none.
pub fn set_aside(path: &Path) -> Result<()> {
    let Some(len) = disk::len(path)?.filter(|len| *len > 0) else { return Ok(()) };
    let numbered = |number: u64| path.with_added_extension(format!("~{number}~"));
    let backup =
        numbered(1 + last_taken(|number| disk::len(&numbered(number)).map(|it| it.is_some()))?);
    if is_in_bucket(path) {
        bucket::after::copy_object(path, len, &backup)?;
    } else {
        let mut writer = Writer::at(&backup, 0)?;
        writer.copy_access(path)?;
        File::open(path)
            .and_then(|mut file| io::copy(&mut file, &mut writer))
            .context("set aside", path)?;
        writer.sync()?;
        disk::sync_folder(disk::parent(path))?;
    }
    let (path, backup) = (path.display(), backup.display());
    tracing::warn!(
        "{path} held something that this `watch` did not write; it is set aside as {backup}"
    );
    Ok(())
}
