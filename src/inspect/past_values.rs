//! Finds the values of `per` in the files that a source had read before it was given that `per`.
//!
//! The value of a Hive folder is in a receipt's name. Any other is read from the latest files that are
//! still on hand, in their source or in the archive. So an edit of `expect` needs no rebuild.

use std::path::Path;
use std::sync::Arc;

use crate::data::{Column, fold_name};
use crate::error::Result;
use crate::format::{self, Fault, File, Input, Resume, WantedColumn};
use crate::job::{Job, JobSource};
use crate::protocol::ReceiptId;
use crate::protocol::deliveries::LastSeen;
use crate::protocol::ledger::{Disposition, Ledger, Receipt};
use crate::protocol::manifest::Manifest;
use crate::stage::SeenValues;
use crate::storage::location::Location;
use crate::storage::sources;

/// No further file is begun after this many bytes, so that a long history does not hold up a start.
const MOST_BYTES: u64 = 256 << 20;

/// Gives the value that a file takes from its Hive folder for the folded `column`, as one row.
pub fn folder_value(source: &JobSource, column: &str, file: &Path) -> Option<Column> {
    let own = source.partitions(file).into_iter().find(|it| fold_name(&it.key) == column)?;
    own.column(&source.options).ok()
}

/// Lists the values of the folded `column`, in order.
pub fn past_values(
    (job, source): (&Job, &JobSource),
    (manifest, ledger): (&Manifest, &Ledger),
    column: &str,
) -> Result<Vec<(String, LastSeen)>> {
    // A file of format 1 has no time, and was read before the first record of this source.
    let unknown = manifest.deliveries.get(&source.name).map_or(manifest.now, |it| it.since);
    let mut files = Vec::new();
    for entry in ledger.receipts() {
        let (id, receipt) = entry?;
        if receipt.key.source == source.name && (1..=manifest.commit).contains(&receipt.commit) {
            files.push((ledger.read_record(id)?.at.unwrap_or(unknown), id));
        }
    }
    files.sort_unstable();
    let (mut values, mut bytes) = (SeenValues::default(), 0);
    for (number, &(_, id)) in files.iter().enumerate().rev() {
        let receipt = ledger.receipt(id)?;
        let mut add = |cells: &Column, rows| values.add(&source.name, (cells, rows), number as u64);
        if let Some(value) = folder_value(source, column, Path::new(&receipt.key.name)) {
            add(&value, 1)?;
        } else if bytes < MOST_BYTES
            && let Some(place) = place_of((job, source), ledger, (id, &receipt))?
        {
            bytes += receipt.extent.bytes;
            // A file that can no longer be read is like one that is gone.
            read_column(source, (&place, &receipt), column, &mut add).unwrap_or(Ok(()))?;
        }
    }
    let last_seen = |(value, number): (String, u64)| {
        let (at, id) = files[number as usize];
        Ok((value, LastSeen { at, content: ledger.receipt(id)?.extent.hash }))
    };
    let mut values = values.into_values().map(last_seen).collect::<Result<Vec<_>>>()?;
    values.sort_unstable_by(|left, right| left.0.cmp(&right.0));
    Ok(values)
}

/// Finds a file that still is what a receipt has read.
fn place_of(
    (job, source): (&Job, &JobSource),
    ledger: &Ledger,
    (id, receipt): (ReceiptId, &Receipt),
) -> Result<Option<Location>> {
    if let Disposition::Archived(name) = &receipt.disposition {
        return Ok(Some(Location::new(&job.base, name)));
    }
    Ok(ledger.links_to(&source.name, id)?.into_iter().find_map(|(key, link)| {
        let place = source.scanner.locate(Path::new(&key.name));
        let stamp = sources::stamp(&place).ok()??;
        stamp.is_same_version(&link.stamp).then_some(place)
    }))
}

/// The inner result is that of `add`.
fn read_column(
    source: &JobSource,
    (place, receipt): (&Location, &Receipt),
    column: &str,
    mut add: impl FnMut(&Column, usize) -> Result<()>,
) -> Result<Result<()>, Fault> {
    let input = sources::open(place).map_err(Fault::Io)?;
    let size = input.stamp().map_err(Fault::Io)?.size;
    let (input, name): (Arc<dyn Input>, _) = (input, receipt.key.name.to_string_lossy());
    let file = File { input: &input, name: &name, size, options: &source.options };
    let resume = Resume { follow: source.config.readiness.follow, ..Resume::default() };
    let wanted = [WantedColumn::Column { name: column.to_owned(), read_as: None }];
    let reader = format::survey(&file, resume)?.bind(&file, &wanted, 0)?;
    for parsed in reader.read_all(&input) {
        let batch = parsed?.batch;
        if let Some(Err(error)) = batch.columns.first().map(|cells| add(cells, batch.rows)) {
            return Ok(Err(error));
        }
    }
    Ok(Ok(()))
}
