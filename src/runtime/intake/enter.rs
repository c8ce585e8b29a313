//! Gives the rows of approved files their positions, and enters the files in the ledger.
//!
//! Positions follow the order in which files were approved. Files are then bound to the plan in
//! parallel, and a file that fails there leaves nothing in the ledger.

use std::ops::Range;

use super::candidate::{Candidate, Examined, NotReadable};
use super::{Admission, Admitted, Cause, Intake};
use crate::error::Result;
use crate::format::{Extent, Proof, Relation, TextBoundaries};
use crate::plan::topology::After;
use crate::plan::{Mode, Plan};
use crate::protocol::decision::Decision;
use crate::protocol::history::{Outcome, Reading};
use crate::protocol::ledger::{Disposition, LineCounts, PositionRange, Receipt};
use crate::protocol::{FileKey, ReceiptId};
use crate::stage::{BoundFile, InputSplit, PlacedFile};

/// A file that is not held.
pub struct Approved {
    pub file: Candidate,
    pub examined: Examined,
    pub decision: Decision,
    /// The decision is about this receipt.
    pub receipt: Option<ReceiptId>,
    /// The rows of these receipts are taken back.
    pub replaces: Vec<ReceiptId>,
}

/// What the ledger is to learn of an approved file.
struct Entry {
    decision: Decision,
    /// The file goes on from this receipt, or else starts one at `position`.
    continues: Option<ReceiptId>,
    position: u64,
    replaces: Vec<ReceiptId>,
    lines: Range<u64>,
    relation: Relation,
    extent: Extent,
    /// A file without rows is not indexed, so it is never a duplicate.
    has_rows: bool,
    ends: Option<TextBoundaries>,
    split: Option<InputSplit>,
    /// If the split has to wait in the spool, it is stored there as this proof.
    spooled: Option<Proof>,
}

impl Intake {
    /// Returns the receipt of each file, unless it has a fault that only binding shows.
    pub fn enter_all(
        &mut self,
        files: Vec<Approved>,
        plan: &Plan,
        admission: &mut Admission,
    ) -> Result<Vec<Option<ReceiptId>>> {
        let place = |approved: Approved| {
            let (position, lines) = (self.next_position, approved.examined.survey.lines());
            // Even an empty file takes a position, which names its receipt.
            let needed = if approved.decision == Decision::Link { 0 } else { 1 };
            self.next_position += needed * (lines.end - lines.start).max(1);
            let examined = &approved.examined;
            let is_kept = self.budget.bound.take(examined.bytes())
                || examined.input.is_some()
                || self.executor.is_cluster();
            (approved, position, is_kept)
        };
        let placed = files.into_iter().map(place).collect();
        let bound = self.in_parallel(placed, |placed| self.bind(placed, plan))?;
        let enter = |(file, entry): (Candidate, Result<Entry, NotReadable>)| match entry {
            Ok(Entry { split: Some(ref split), .. })
                if let Some(reason) =
                    self.admit_amounts(&file.key.source, &split.bound().reader) =>
            {
                self.hold(&file, reason, Cause::Content);
                Ok(None)
            }
            Ok(Entry { split: Some(ref split), decision: Decision::Replace, .. })
                if let Some(reason) = self.unusable_version(&file, &split.bound().reader) =>
            {
                self.hold(&file, reason, Cause::Changed);
                Ok(None)
            }
            Ok(mut entry) => {
                if let Some((split, proof)) = entry.split.as_mut().zip(entry.spooled.take()) {
                    split.spool(&self.budget.spool, proof)?;
                }
                self.spill_ledger()?;
                self.enter(file, entry, admission).map(Some)
            }
            Err(not_readable) => {
                self.defer_or_hold(&file, not_readable, &mut admission.unfinished)?;
                Ok(None)
            }
        };
        bound.into_iter().map(enter).collect()
    }

    fn bind(
        &self,
        (approved, position, is_kept): (Approved, u64, bool),
        plan: &Plan,
    ) -> (Candidate, Result<Entry, NotReadable>) {
        let Approved { file, mut examined, decision, receipt, replaces } = approved;
        let (file, survey) = (Candidate { stamp: examined.stamp, ..file }, &examined.survey);
        let continues =
            receipt.filter(|_| !matches!(decision, Decision::ReadAsNew | Decision::Replace));
        let mut entry = Entry {
            continues,
            position,
            replaces,
            lines: survey.lines(),
            relation: survey.relation(),
            extent: survey.extent().clone(),
            has_rows: survey.has_rows(),
            ends: survey.ends(),
            split: None,
            spooled: None,
            decision,
        };
        if !matches!(entry.decision, Decision::Link | Decision::Ignore) {
            entry.spooled = (!is_kept).then(|| examined.survey.proof());
            match self.split(&file, examined, &entry, plan) {
                Ok(split) => entry.split = Some(split),
                Err(not_readable) => return (file, Err(not_readable)),
            }
        }
        (file, Ok(entry))
    }

    fn split(
        &self,
        file: &Candidate,
        Examined { stamp, input, mut survey, .. }: Examined,
        entry: &Entry,
        plan: &Plan,
    ) -> Result<InputSplit, NotReadable> {
        let (source, follow) = (self.source(file), self.follows(file));
        let (key, location) = (file.key.clone(), file.location.clone());
        let placed = PlacedFile { key, location, stamp, follow, position: entry.position };
        let (header, skipped) = (survey.header_lines(), survey.title_lines());
        let proof = self.executor.is_cluster().then(|| survey.proof());
        let reading = (plan.source(source.node), &source.options);
        let mut bound = BoundFile::new(placed, input, reading, |_| Ok(survey))?;
        bound.proof = proof;
        let split = InputSplit::new(source.node, bound, entry.continues);
        split.count(LineCounts { header, skipped, ..LineCounts::default() });
        Ok(split)
    }

    fn enter(
        &mut self,
        file: Candidate,
        entry: Entry,
        admission: &mut Admission,
    ) -> Result<ReceiptId> {
        let (id, key) = (entry.continues.unwrap_or(entry.position), &file.key);
        if entry.continues.is_none() {
            let disposition =
                file.archived.clone().map_or(Disposition::Kept, Disposition::Archived);
            let (key, extent) = (key.clone(), entry.extent.clone());
            self.ledger.set_receipt(
                id,
                &Receipt { key, extent, disposition, last_range: id, ..Receipt::default() },
            );
        } else if entry.decision != Decision::Link {
            self.ledger.update(id, |known| {
                known.extent = entry.extent.clone();
                // A file that `after` removed has been sent again with more, so it is to be removed again.
                if !file.is_replayed && known.disposition != Disposition::Replaced {
                    known.disposition = Disposition::Kept;
                }
            })?;
        } else {
            self.note_repeat(&file, id)?;
        }
        self.index(key, id, &entry)?;
        match file.archived {
            None if file.is_replayed => {}
            None => self.link(&file, id, admission)?,
            Some(_) => self.ledger.set_cleared(key, id),
        }
        let Entry { position, lines, replaces, split, .. } = entry;
        let outcome = match (entry.decision, entry.relation) {
            (Decision::Link, _) => return Ok(id),
            (Decision::Ignore, Relation::New | Relation::Same | Relation::Grew) => Outcome::Skipped,
            (Decision::Ignore, _) => Outcome::Overwritten,
            _ => Outcome::Read,
        };
        if outcome == Outcome::Read && !lines.is_empty() {
            self.ledger.add_position_range(position, PositionRange { receipt: id, lines })?;
        }
        let reading = Reading { receipt: id, until: entry.extent.bytes, outcome, replaces };
        let mut step =
            Admitted { split, ..Admitted::new(self.source(&file).node, position, reading) };
        self.replace_versions(&key.source, &mut step)?;
        admission.admitted.push(step);
        Ok(id)
    }

    /// Notes what later files of the source will be compared with.
    fn index(&mut self, key: &FileKey, id: ReceiptId, entry: &Entry) -> Result<()> {
        let scope = self.scope(key);
        if entry.has_rows {
            self.ledger.index_content(&scope, entry.extent.hash, id);
            // Nothing grows during a `run`.
            if let Some(ends) = entry.ends.filter(|_| self.mode == Mode::Watch) {
                self.ledger.index_opening(&scope, ends.opening, id)?;
            }
        }
        if entry.split.is_some() {
            let source = self.sources.entry(key.source.clone()).or_default();
            source.latest = Some(id);
            if entry.ends.is_some() && entry.lines.contains(&1) {
                source.line_ends.count(entry.extent.has_final_newline());
            }
        }
        Ok(())
    }

    fn link(&mut self, file: &Candidate, id: ReceiptId, admission: &mut Admission) -> Result<()> {
        self.ledger.set_link(&file.key, id, file.stamp)?;
        self.forget_former_paths(&file.key, id)?;
        self.holds.release(&file.key);
        if self.mode == Mode::Watch
            && self.executor.job.sources.values().any(|it| it.config.after != After::Keep)
        {
            admission.linked.push((file.key.clone(), file.has_writer == Some(false)));
        }
        admission.reconsidered.extend(self.reconsider(&file.key, id)?);
        Ok(())
    }

    /// Marks and returns the files that are held as changed versions of a receipt, whose content has
    /// turned up at `key`. They are new files if that content was rotated away.
    pub fn reconsider(&mut self, key: &FileKey, id: ReceiptId) -> Result<Vec<FileKey>> {
        if self.holds.files().is_empty() {
            return Ok(Vec::new());
        }
        let names = self.ledger.names_of(id)?.into_iter();
        let others = names.map(|name| FileKey { name, source: key.source.clone() });
        Ok(others.filter(|other| other != key && self.holds.retry_if_changed(other)).collect())
    }
}
