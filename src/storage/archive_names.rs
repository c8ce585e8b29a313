//! Numbers the names in an archive, so that files which arrived under one name never replace each
//! other. A numbered name keeps its extensions, and can be turned back into the original.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Finds a number that is taken, or 0, whose successor is free. The search bisects, since one name may have come
/// every minute for years.
pub fn last_taken<E>(is_taken: impl Fn(u64) -> Result<bool, E>) -> Result<u64, E> {
    let (mut taken, mut free) = (0, 1);
    while free < u64::MAX / 2 && is_taken(free)? {
        (taken, free) = (free, 2 * free);
    }
    while free - taken > 1 {
        let middle = taken.midpoint(free);
        *if is_taken(middle)? { &mut taken } else { &mut free } = middle;
    }
    Ok(taken)
}

/// The names for 1, 2 and 3 are `a.csv.gz`, `a~2.csv.gz` and `a~3.csv.gz`.
pub fn numbered(path: &Path, number: u64) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let (stem, ending) = name.split_at(name.find('.').unwrap_or(name.len()));
    if number == 1 { path.into() } else { path.with_file_name(format!("{stem}~{number}{ending}")) }
}

/// The name that an archived file had, and which of that name it was.
pub fn unnumbered(path: &Path) -> (PathBuf, u64) {
    let split = |name: &str| {
        let (stem, ending) = name.split_at(name.find('.').unwrap_or(name.len()));
        let (stem, number) = stem.rsplit_once('~')?;
        Some((OsString::from(format!("{stem}{ending}")), number.parse().ok()?))
    };
    let original = path.file_name().and_then(|name| split(name.to_str()?));
    original.map_or((path.to_owned(), 1), |(name, number)| (path.with_file_name(name), number))
}
