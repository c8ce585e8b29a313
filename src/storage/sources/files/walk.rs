//! Walks a source's folders on a disk. It follows links, but never in a circle, and reports what it
//! cannot read instead of skipping it.

use std::io;
use std::path::{Path, PathBuf};

use crate::protocol::pattern::is_skipped;
use crate::storage::disk;
use crate::storage::sources::listing::Listing;
use crate::storage::sources::pipe::STANDARD_INPUT;
use crate::storage::stamp::stamp_of;

/// Gives the path of a name from a topology in the folder `base`.
pub fn resolve(base: &Path, name: &Path) -> PathBuf {
    match base.join(name) {
        _ if name == Path::new(STANDARD_INPUT) => name.to_owned(),
        path if path.as_os_str().is_empty() => ".".into(),
        path => path,
    }
}

/// `real` is the path with its links resolved, if that is already known. `above` has the resolved
/// paths of the folders that the walk is in.
pub fn visit(
    listing: &mut Listing,
    name: PathBuf,
    real: Option<PathBuf>,
    above: &mut Vec<PathBuf>,
) {
    let path = resolve(listing.base, &name);
    let real = real.unwrap_or_else(|| link_target(&path));
    if listing.is_own(&name, &real) {
        return;
    }
    let is_input = || listing.is_input(&name);
    match path.metadata() {
        // A link may lead back to a folder above.
        Ok(metadata) if metadata.is_dir() && !above.contains(&real) => {
            above.push(real);
            visit_folder(listing, &name, above);
            above.pop();
        }
        Ok(metadata) if metadata.is_file() && is_input() => {
            listing.scan.files.push((name, stamp_of(&path, &metadata)))
        }
        Err(error)
            if is_input() && (error.kind() != io::ErrorKind::NotFound || path.is_symlink()) =>
        {
            listing.scan.unreadable.push((name, error));
        }
        _ => {}
    }
}

fn visit_folder(listing: &mut Listing, name: &Path, above: &mut Vec<PathBuf>) {
    let listed =
        resolve(listing.base, name).read_dir().and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let entries = match disk::missing_is_none(listed) {
        Ok(entries) => entries.unwrap_or_default(),
        Err(error) => return listing.scan.unreadable.push((name.to_owned(), error)),
    };
    // An entry keeps its folder open, and a tree may be deep.
    let entries: Vec<_> = (entries.into_iter())
        .filter(|entry| {
            !(listing.scan.skips_files && entry.file_type().is_ok_and(|kind| kind.is_file()))
        })
        .map(|entry| (entry.file_name(), entry.file_type().is_ok_and(|kind| !kind.is_symlink())))
        .collect();
    for (file_name, is_plain) in entries {
        let child = name.join(&file_name);
        if listing.reaches(&child) {
            let real = above.last().filter(|_| is_plain).map(|folder| folder.join(&file_name));
            visit(listing, child, real, above);
        } else if is_skipped(&file_name) && !file_name.as_encoded_bytes().starts_with(b".") {
            listing.scan.passed_over.push(child);
        }
    }
}

/// Where a path leads, even through a link whose target does not exist yet.
fn link_target(path: &Path) -> PathBuf {
    match path.read_link() {
        Ok(target) => disk::resolved(&disk::parent(path).join(target)),
        Err(_) => disk::resolved(path),
    }
}
