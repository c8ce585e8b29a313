//! Takes versions of files back in the ledger, and says what the next epoch has to retract.
//!
//! A source with `corrections` retracts a file by its rank. A lookup without them has its rows dropped
//! by their positions. Either way, the ledger's changes are committed with that epoch and no sooner.

use std::path::Path;

use super::{Admitted, Intake, access};
use crate::error::Result;
use crate::protocol::decision::Reversal;
use crate::protocol::history::{Outcome, Reading};
use crate::protocol::ledger::{Disposition, Receipt, Withdrawal};
use crate::protocol::manifest::Manifest;
use crate::protocol::{FileKey, ReceiptId};
use crate::stage::Work;

/// A version that was in force until the epoch that has this record.
#[derive(Clone, Copy)]
pub struct TakenBack {
    pub receipt: ReceiptId,
    /// The source retracts all rows of this rank, since no new version takes their place.
    pub rank: Option<ReceiptId>,
}

impl Intake {
    /// Takes back the versions that an admitted file replaces. The file follows the first of them. Any
    /// other is a file that was moved over that one.
    pub(super) fn replace_versions(&mut self, source: &str, new: &mut Admitted) -> Result<()> {
        let has_corrections = self.executor.job.sources[source].config.corrections.is_some();
        for (index, old) in new.reading.replaces.clone().into_iter().enumerate() {
            self.retract(source, old, index > 0, new)?;
            if index == 0 {
                self.ledger.add_version(old, new.reading.receipt)?;
            } else if has_corrections {
                self.mark_withdrawn(source, old, Withdrawal::Removed)?;
            } else {
                self.ledger.update(old, |it| it.disposition = Disposition::Replaced)?;
            }
        }
        if let Some(split) = &mut new.split {
            split.is_replacement = has_corrections && !new.reading.replaces.is_empty();
            if !split.is_new_file || !new.reading.replaces.is_empty() {
                split.rank = self.ledger.version(new.reading.receipt)?.rank;
            }
        }
        Ok(())
    }

    fn retract(
        &self,
        source: &str,
        id: ReceiptId,
        ends_file: bool,
        step: &mut Admitted,
    ) -> Result<()> {
        if !self.ledger.is_in_force(id)? {
            return Ok(());
        }
        let has_corrections = self.executor.job.sources[source].config.corrections.is_some();
        if !has_corrections {
            step.withdrawn.extend(self.ledger.positions(id)?);
        }
        let rank = Some(self.ledger.version(id)?.rank).filter(|_| has_corrections && ends_file);
        step.taken_back =
            [&step.taken_back[..], &[TakenBack { receipt: id, rank }]].concat().into();
        Ok(())
    }

    fn mark_withdrawn(&mut self, source: &str, id: ReceiptId, why: Withdrawal) -> Result<()> {
        self.ledger.update_version(id, |version| version.withdrawal = Some(why))?;
        if why == Withdrawal::Removed {
            for (key, _) in self.ledger.links_to(source, id)? {
                self.ledger.unlink(&key, &Disposition::Kept)?;
            }
        }
        Ok(())
    }

    /// Withdraws a receipt that is in force, and whose rows can be taken back.
    pub fn withdraw(&mut self, id: ReceiptId, why: Withdrawal) -> Result<Admitted> {
        let source = self.ledger.receipt(id)?.key.source;
        let reading =
            Reading { receipt: id, until: 0, outcome: Outcome::Withdrawn, replaces: Vec::new() };
        let mut step =
            Admitted::new(self.executor.job.sources[&source].node, self.next_position, reading);
        self.retract(&source, id, true, &mut step)?;
        self.mark_withdrawn(&source, id, why)?;
        self.spill_ledger().map(|()| step)
    }

    /// Lets a withdrawn file count again. The file is taken to have left its path, so the next look finds
    /// that it has returned.
    pub fn undo_withdrawal(&mut self, key: &FileKey) -> Result<()> {
        match self.ledger.link(key)? {
            Some(link) if self.ledger.withdrawal(link.receipt)?.is_some() => {
                self.mark_withdrawn(&key.source, link.receipt, Withdrawal::Removed)
            }
            _ => Ok(()),
        }
    }

    /// Notes that the file at a path was deleted, and withdraws it if that was its last path.
    pub fn note_deletion(&mut self, key: &FileKey) -> Result<Option<Admitted>> {
        let Some(link) = self.ledger.link(key)? else { return Ok(None) };
        let (id, job) = (link.receipt, &self.executor.job);
        if self.ledger.links_to(&key.source, id)?.iter().any(|(other, _)| other != key) {
            self.ledger.forget_path(key, &link)?;
            return Ok(None);
        }
        self.ledger.unlink(key, &Disposition::Kept)?;
        if !self.ledger.is_in_force(id)? {
            return Ok(None);
        }
        if job.sources[&key.source].reversal(job, &self.ledger, id, self.now)? == Reversal::Possible
        {
            return self.withdraw(id, Withdrawal::Removed).map(Some);
        }
        let (source, name) = (&key.source, key.name.display());
        tracing::info!(
            source,
            "{name} was removed, but is older than `corrections`, so its rows stay"
        );
        Ok(None)
    }

    /// Forgets the paths that a file has moved away from, so that whatever comes there next does not
    /// replace it. A followed log keeps its paths, by which its generations are recognised.
    pub fn forget_former_paths(&mut self, key: &FileKey, id: ReceiptId) -> Result<()> {
        let source = &self.executor.job.sources[&key.source];
        if source.config.corrections.is_some() && !source.config.readiness.follow {
            for (other, link) in self.ledger.links_to(&key.source, id)? {
                let path = source.scanner.locate(Path::new(&other.name));
                if other != *key && access::stamp(&path).is_none() {
                    self.ledger.forget_path(&other, &link)?;
                }
            }
        }
        Ok(())
    }

    /// Enters a version that a rebuild does not read, since it was taken back. The version keeps its
    /// file's rank for later ones, and its content stays known.
    pub fn carry_over(
        &mut self,
        old: Receipt,
        (withdrawal, taken_back_in): (Option<Withdrawal>, u64),
        replaces: Vec<ReceiptId>,
    ) -> Result<Admitted> {
        let (id, key) = (self.next_position, old.key.clone());
        self.next_position += 1;
        self.ledger.index_content(&self.scope(&key), old.extent.hash, id);
        let reading =
            Reading { receipt: id, until: old.extent.bytes, outcome: Outcome::Skipped, replaces };
        self.ledger
            .set_receipt(id, &Receipt { line_counts: Default::default(), last_range: id, ..old });
        self.ledger.update_version(id, |it| {
            (it.withdrawal, it.taken_back_in) = (withdrawal, Some(taken_back_in))
        })?;
        let mut step = Admitted::new(self.executor.job.sources[&key.source].node, id, reading);
        self.replace_versions(&key.source, &mut step)?;
        // An earlier version that was read again has no successor here to take the place of its rows.
        if self.executor.job.sources[&key.source].config.corrections.is_some() {
            for old in &mut step.taken_back {
                old.rank = Some(self.ledger.version(old.receipt)?.rank);
            }
        }
        self.spill_ledger().map(|()| step)
    }

    /// Adds a line to an epoch's rejects for each version that has had rejects and is taken back. The
    /// line comes ahead of the rejects of the next version.
    pub fn mark_rejects(&self, work: &Work, taken_back: &[TakenBack]) -> Result<()> {
        for old in taken_back {
            let version = self.ledger.version(old.receipt)?;
            if version.has_rejects {
                let FileKey { name, source } = self.ledger.receipt(old.receipt)?.key;
                let fate = if version.withdrawal.is_some() { "withdrawn" } else { "replaced" };
                let reason = format!(
                    "{fate}: version {} of this file was taken back in commit {}, and so were its rejects",
                    version.number, work.epoch.number
                );
                work.rejects.note(&format!("source.{source}"), &name.to_string_lossy(), reason)?;
            }
        }
        Ok(())
    }

    /// Adds what an epoch has rejected and taken back to the versions, and to the counts in `next`.
    pub(super) fn record_versions(
        &mut self,
        (work, taken_back): (&Work, &[TakenBack]),
        commit: u64,
        next: &mut Manifest,
    ) -> Result<()> {
        for id in work.rejects.receipts() {
            let source = self.executor.job.sources.get(&self.ledger.receipt(id)?.key.source);
            if source.is_some_and(|source| source.config.corrections.is_some()) {
                self.ledger.update_version(id, |version| version.has_rejects = true)?;
            }
        }
        for old in taken_back {
            let Receipt { key, line_counts, .. } = self.ledger.receipt(old.receipt)?;
            next.deliveries.entry(key.source.clone()).or_default().taken_back += 1;
            *next.withdrawn_rows.entry(key.source).or_default() += line_counts.rows;
            self.ledger
                .update_version(old.receipt, |version| version.taken_back_in = Some(commit))?;
        }
        Ok(())
    }
}
