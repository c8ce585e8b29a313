//! Keeps a table small and quick to open: it writes checkpoints, and deletes the data files and the
//! versions that are older than the table's retention. Only files that joinflow wrote are deleted, and
//! never one that a retained version names.

use std::collections::BTreeSet;
use std::path::Path;

use super::log::{self, Log};
use super::schema::{FILE_RETENTION, LOG_RETENTION};
use super::snapshot::Snapshot;
use super::{actions, names};
use crate::error::Result;
use crate::protocol::outputs::Token;
use crate::storage::disk;
use crate::storage::location::Location;

const CHECKPOINT_VERSIONS: usize = 10;
/// A large table has fewer checkpoints, so that a commit pays for no more than this many of their rows.
const ROWS_PER_VERSION: usize = 500;
const DAY: i64 = 86_400_000;

/// Does what is due after a version has been written.
pub fn tidy(log: &mut Log, root: &Location, token: Token) -> Result<()> {
    let since = log.table.next_version() - log.checkpoints.last().map_or(1, |version| version + 1);
    let interval = CHECKPOINT_VERSIONS.max(log.table.entry_count() / ROWS_PER_VERSION);
    if since < interval as u64 {
        return Ok(());
    }
    delete_expired_files(&mut log.table, root)?;
    log.write_checkpoint(token)?;
    let (cutoff, mut oldest_needed) = (cutoff(&log.table, LOG_RETENTION, 30 * DAY), 0);
    for &version in &log.checkpoints {
        let entries = log.read(version)?.into_iter().flatten();
        match entries.filter_map(|entry| entry.commit_info?["timestamp"].as_i64()).next() {
            Some(time) if time <= cutoff => oldest_needed = version,
            Some(_) => break,
            None => {}
        }
    }
    log.delete_before(oldest_needed)
}

pub fn delete_expired_files(table: &mut Snapshot, root: &Location) -> Result<()> {
    let cutoff = cutoff(table, FILE_RETENTION, 7 * DAY);
    let expired = table.tombstones.iter().filter(|(_, it)| it.deletion_timestamp <= Some(cutoff));
    let expired = Vec::from_iter(expired.map(|(path, _)| path.clone()));
    delete(root, expired.iter().filter(|path| names::author(path).is_some()))?;
    expired.iter().for_each(|path| _ = table.tombstones.remove(path));
    Ok(())
}

/// Deletes the parts that no version names, such as those of a `run` that was killed.
pub fn delete_orphans(
    table: &Snapshot,
    root: &Location,
    parts: &[(Location, Token)],
) -> Result<()> {
    let paths = parts.iter().filter_map(|(part, _)| part.name().strip_prefix(root.name()).ok());
    let paths = paths.map(|path| path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"));
    let is_named =
        |path: &String| table.files.contains_key(path) || table.tombstones.contains_key(path);
    delete(root, Vec::from_iter(paths.filter(|path| !is_named(path))).iter())
}

fn delete<'a>(root: &Location, paths: impl Iterator<Item = &'a String> + Clone) -> Result<()> {
    log::remove_all(paths.clone().map(|path| root.join(path)).collect())?;
    let folders = paths.flat_map(|path| Path::new(path).ancestors().skip(1));
    let folders = BTreeSet::from_iter(folders.filter(|folder| !folder.as_os_str().is_empty()));
    for folder in folders.into_iter().rev() {
        root.join(folder).on_disk().into_iter().for_each(disk::remove_folder_if_empty);
    }
    Ok(())
}

/// Nothing expires by a property that cannot be read.
fn cutoff(table: &Snapshot, property: &str, default: i64) -> i64 {
    let retention = table.property(property).map_or(Some(default), milliseconds);
    retention.map_or(i64::MIN, |retention| actions::now().saturating_sub(retention))
}

/// Reads a duration such as `interval 7 days`.
fn milliseconds(interval: &str) -> Option<i64> {
    let span: jiff::Span = interval.to_lowercase().trim_start_matches("interval ").parse().ok()?;
    let duration = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?;
    i64::try_from(duration.as_millis()).ok().filter(|millis| *millis >= 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_retention_is_read_as_delta_spells_it() {
        assert_eq!(milliseconds("INTERVAL 2 weeks"), Some(14 * DAY));
        assert_eq!(milliseconds("interval 31536000 seconds"), Some(365 * DAY));
        assert_eq!(milliseconds("interval 1 fortnight"), None);
    }
}
