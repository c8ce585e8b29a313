//! Enters what an epoch has retained and taken back in the ledger and in the next manifest, lets old
//! rows expire, and compacts the segments that are due.

use std::collections::BTreeSet;

use super::shared::{NewlyRetained, Retention, SourceRetention};
use crate::data::{Micros, Slot};
use crate::error::Result;
use crate::ops::operator::Epoch;
use crate::plan::Plan;
use crate::protocol::ReceiptId;
use crate::protocol::manifest::Manifest;
use crate::protocol::retained::{RetainedFile, purge_delay};
use crate::stage::InputSplit;
use crate::storage::disk::Writer;
use crate::storage::locked;
use crate::storage::retained::SegmentWriter;

impl Retention {
    /// Returns the files that must be synced before `next` is committed.
    pub fn record<'a>(
        &self,
        (plan, epoch): (&Plan, &Epoch),
        files: impl Fn(usize) -> &'a [InputSplit],
        next: &mut Manifest,
    ) -> Result<Vec<Writer>> {
        let mut written = Vec::new();
        next.retained.clear();
        for (&node, source) in &self.sources {
            let (title, added) = (&plan.graph.nodes[node].title, &mut *locked(&source.added));
            let keep = plan.source(node).retention.as_ref().map_or(Micros::MAX, |it| it.keep);
            source.index_files(title, files(node), epoch.now, added)?;
            let segments = &mut added.segments;
            let has_expired = source.expire(title, epoch.horizon.saturating_sub(keep), segments)?;
            segments.drop_unused();

            let purge_by = &mut next.nodes.entry(title.clone()).or_default().purge_by;
            let delay = purge_delay(segments.retained().bytes());
            if epoch.compact[node] || has_expired && delay == 0 {
                segments.compact(&source.stored, &source.index)?;
                *purge_by = Some(epoch.now);
            }
            // Rows expire all the time, so a long `keep` rewrites the oldest segment only seldom.
            let due = purge_by.unwrap_or(epoch.now.saturating_add(delay.max(keep / 128)));
            let (retained, files) = segments.seal();
            *purge_by = retained.has_dead_rows().then_some(due);
            next.retained.insert(title.clone(), retained);
            for (join, _) in plan
                .forgetful_lookups()
                .filter(|(_, sources)| has_expired && sources.contains(&node))
            {
                let state = next.nodes.entry(plan.graph.nodes[join].title.clone()).or_default();
                let delay = purge_delay(state.log_bytes()).max(keep / 128);
                state.purge_by.get_or_insert(epoch.now.saturating_add(delay));
            }
            written.extend(files);
        }
        Ok(written)
    }
}

impl SourceRetention {
    fn index_files(
        &self,
        title: &str,
        files: &[InputSplit],
        now: Micros,
        NewlyRetained { segments, chunks, last_slots }: &mut NewlyRetained,
    ) -> Result<()> {
        for &rank in &self.corrected {
            self.release(rank, segments)?;
            self.index.set_file(title, rank, None)?;
        }
        chunks.drain(..).for_each(|(id, chunk)| self.index.set_chunk(id, chunk));
        for rank in BTreeSet::from_iter(files.iter().map(|file| file.rank)) {
            let first_slot = Slot { anchor: rank, label: 0 };
            let new = RetainedFile { since: now, last_slot: first_slot, has_expired: false };
            let mut file = self.index.file(rank)?.unwrap_or(new);
            file.last_slot = file.last_slot.max(last_slots.remove(&rank).unwrap_or_default());
            self.index.set_file(title, rank, Some(file))?;
            let oldest = &mut segments.retained().oldest;
            *oldest = Some(oldest.map_or(now, |oldest| oldest.min(now)));
        }
        Ok(())
    }

    /// Frees the rows of the files that were read at `until` or earlier. Returns whether there were any.
    fn expire(&self, title: &str, until: Micros, segments: &mut SegmentWriter) -> Result<bool> {
        let Some(oldest) = segments.retained().oldest.take_if(|oldest| *oldest <= until) else {
            return Ok(false);
        };
        let mut has_expired = false;
        for entry in self.index.by_age(title, oldest) {
            let (since, rank) = entry?;
            if since > until {
                segments.retained().oldest = Some(since);
                break;
            }
            self.release(rank, segments)?;
            let expired = self.index.file(rank)?.map(|it| RetainedFile { has_expired: true, ..it });
            self.index.set_file(title, rank, expired)?;
            has_expired = true;
        }
        Ok(has_expired)
    }

    fn release(&self, rank: ReceiptId, segments: &mut SegmentWriter) -> Result<()> {
        for (id, chunk) in self.index.chunks(rank)? {
            self.index.remove_chunk(id);
            segments.release(chunk);
        }
        Ok(())
    }
}
