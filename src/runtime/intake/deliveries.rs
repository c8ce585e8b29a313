//! Records when an epoch's files were read, for their receipts and for their source's `expect`.
//!
//! A delivery is a file whose content is read: a new file, a new version, or a file's new end. A held
//! file is none, and nor is content that was read before. Only a lookup may be sent again unchanged,
//! since its content is meant to last. Taking a file back does not undo its delivery.

use std::path::Path;

use super::pending_deliveries::PendingDeliveries;
use super::{Candidate, Intake};
use crate::data::Micros;
use crate::error::Result;
use crate::inspect;
use crate::job::JobSource;
use crate::plan::topology::Expect;
use crate::protocol::ReceiptId;
use crate::protocol::deliveries::{Deliveries, LastSeen};
use crate::protocol::manifest::Manifest;
use crate::stage::{SeenValues, Work};

fn column_of(source: &JobSource) -> Option<String> {
    source.config.expect.as_ref().and_then(Expect::column)
}

impl Intake {
    /// Notes a file that has the content of `id`, if it is a lookup that was written again.
    pub(super) fn note_repeat(&mut self, file: &Candidate, id: ReceiptId) -> Result<()> {
        if self.executor.job.graph.feeds_only_lookups(self.source(file).node)
            && let Some(link) = self.ledger.link(&file.key)?
            && link.receipt == id
            && file.stamp.modified > link.stamp.modified
        {
            self.deliveries.repeated.push(id);
        }
        Ok(())
    }

    /// Starts the record of each new source, and follows an edit of `per`. `last` is the last commit.
    pub fn expect_deliveries(&mut self, last: &Manifest, now: Micros) -> Result<()> {
        let job = self.executor.job.clone();
        for source in job.sources.values() {
            let title = &job.graph.nodes[source.node].title;
            let has_files = last.nodes.get(title).is_some_and(|node| node.files > 0);
            // A state of format 1 has no times, so its files count as read in its last commit.
            let first = Deliveries {
                since: if has_files { last.now } else { now },
                last: has_files.then_some(last.now),
                ..Deliveries::default()
            };
            let known = last.deliveries.get(&source.name).cloned();
            let mut record = known.unwrap_or(first);
            let column = column_of(source);
            if record.per != column {
                self.ledger.forget_values(&source.name)?;
                (record.per, record.values) = (column.clone(), 0);
                let past =
                    |column| inspect::past_values((&job, source), (last, &self.ledger), column);
                for (value, seen) in column.as_deref().map(past).transpose()?.unwrap_or_default() {
                    self.see((&source.name, &mut record), &value, seen)?;
                }
            }
            self.deliveries.started.insert(source.name.clone(), record);
        }
        Ok(())
    }

    /// Notes a sighting of a value, unless a later one is known.
    pub fn see(
        &mut self,
        (source, record): (&str, &mut Deliveries),
        value: &str,
        seen: LastSeen,
    ) -> Result<()> {
        let known = self.ledger.last_seen(source, value)?;
        record.values += u64::from(known.is_none());
        if known.is_none_or(|known| known.at <= seen.at) {
            self.ledger.set_last_seen(source, value, seen);
        }
        SeenValues::require_room(source, record.values as usize)
    }

    pub(super) fn record_deliveries(&mut self, work: &Work, next: &mut Manifest) -> Result<()> {
        let (job, now) = (self.executor.job.clone(), work.epoch.now);
        let PendingDeliveries { started, repeated, replayed, mut values } =
            std::mem::take(&mut self.deliveries);
        next.deliveries.extend(started);
        let read_at = |id: ReceiptId| replayed.get(&id).copied().unwrap_or(Some(now));
        for source in job.sources.values() {
            let (name, column) = (source.name.as_str(), column_of(source));
            let record = next.deliveries.entry(source.name.clone()).or_default();
            let (mut of_folders, mut sightings) = (SeenValues::default(), Vec::new());
            for file in &work.splits[source.node].files {
                let (id, counts) = (file.receipt, file.line_counts());
                self.ledger.update_read_record(id, |it| it.at = read_at(id))?;
                record.last = record.last.max(read_at(id));
                // A file without a good row still shows by its folder who has sent it.
                if let Some(column) = column.as_ref().filter(|_| counts.rows == counts.rejected)
                    && let path = self.ledger.receipt(id)?.key.name
                    && let Some(value) = inspect::folder_value(source, column, Path::new(&path))
                {
                    of_folders.add(name, (&value, 1), id)?;
                }
                if self.ledger.entries().has_spilled() {
                    self.spill_ledger()?;
                }
            }
            sightings.extend(of_folders.into_values());
            for (_, seen) in values.extract_if(.., |(node, _)| *node == source.node) {
                for (value, position) in seen.into_values() {
                    sightings
                        .extend(self.ledger.origins().receipt_at(position)?.map(|id| (value, id)));
                }
            }
            for (value, id) in sightings {
                let (at, content) =
                    (read_at(id).unwrap_or(now), self.ledger.receipt(id)?.extent.hash);
                self.see((name, record), &value, LastSeen { at, content })?;
            }
        }
        for id in work.rejects.receipts() {
            self.ledger.update_read_record(id, |it| it.has_rejects = true)?;
        }
        repeated.into_iter().try_for_each(|id| self.record_repeat(id, now, next))
    }

    /// The values that were last seen in this content have come again.
    fn record_repeat(&mut self, id: ReceiptId, now: Micros, next: &mut Manifest) -> Result<()> {
        let receipt = self.ledger.receipt(id)?;
        let (source, content) = (&receipt.key.source, receipt.extent.hash);
        let record = next.deliveries.entry(source.clone()).or_default();
        record.last = Some(now);
        for entry in self.ledger.seen_values(source) {
            let (value, seen) = entry?;
            if seen.content == content {
                self.ledger.set_last_seen(source, &value, LastSeen { at: now, content });
            }
        }
        Ok(())
    }
}
