//! Tells which version of which file an arrival is, where rows can be taken back or have been.
//!
//! `identify` compares content. The rules here add what a correction changes about that: a withdrawn
//! file may return, a new version may have taken another file's place too, and the content of an old
//! version is a mere backup only if it is named like one.

use std::path::Path;
use std::sync::Arc;

use super::identify::Identified;
use super::{Candidate, Examined, Intake};
use crate::format::Reader;
use crate::protocol::ReceiptId;
use crate::protocol::arrival::{OnChange, OnDuplicate};
use crate::protocol::decision::{Finding, Resolution, Reversal};
use crate::protocol::ledger::{Disposition, Result, Withdrawal};
use crate::protocol::rotation::{is_named_after, is_rotated};
use crate::storage::sources::LazyInput;

/// What the judge needs to know of a file's earlier versions.
pub struct Lineage {
    pub finding: Finding,
    /// The finding is about this receipt.
    pub receipt: Option<ReceiptId>,
    pub resolution: Option<Resolution>,
    /// If the file replaces anything, it takes these receipts back, and is the next version of the
    /// first.
    pub replaces: Vec<ReceiptId>,
    pub reversal: Reversal,
}

impl Intake {
    pub(super) fn has_corrections(&self, file: &Candidate) -> bool {
        self.source(file).config.corrections.is_some()
    }

    pub(super) fn lineage(
        &self,
        file: &Candidate,
        examined: &Examined,
        (finding, receipt): Identified,
    ) -> Result<Lineage> {
        let resolution = self.holds.resolution(&file.key, &file.stamp);
        let (replaces, reversal) = (Vec::from_iter(receipt), Reversal::Possible);
        let mut lineage = Lineage { finding, receipt, resolution, replaces, reversal };
        let Some(id) = receipt else { return Ok(lineage) };
        match (self.ledger.withdrawal(id)?, &lineage.finding) {
            (Some(Withdrawal::Requested(_)), Finding::Same | Finding::Duplicate(_)) => {}
            // The file had changed before it was withdrawn, so this content stays out too.
            (Some(Withdrawal::Requested(Some(seen))), _) if seen.is_same_version(&file.stamp) => {
                lineage.resolution = Some(Resolution::Ignore)
            }
            (Some(_), _) => lineage.finding = Finding::Returned,
            (None, _) => {}
        }
        if !matches!(lineage.finding, Finding::Changed { .. } | Finding::Returned) {
            return Ok(lineage);
        }
        if !self.has_corrections(file) {
            lineage.replaces.extend(examined.baseline.filter(|&own| own != id));
        } else if let Some((other, is_moved)) = self.other_origin(file, examined, id)? {
            let source = self.source(file);
            let is_wanted = source.config.on_duplicate == OnDuplicate::Read
                || self.executor.job.graph.feeds_only_lookups(source.node);
            let is_new_file = source.config.on_change == Some(OnChange::New);
            match self.present_name(file, other)? {
                Some(_) if is_wanted || is_new_file => {}
                Some(name) => {
                    lineage.finding = Finding::ChangedToDuplicate(name.display().to_string())
                }
                None if is_moved || self.has_left(file, other)? => lineage.replaces.push(other),
                None => {}
            }
        }
        for &old in &lineage.replaces {
            if lineage.reversal == Reversal::Possible {
                lineage.reversal =
                    self.source(file).reversal(&self.executor.job, &self.ledger, old, self.now)?;
            }
        }
        Ok(lineage)
    }

    /// Returns the reason to hold a new version whose every row would be rejected, since it would take
    /// all good rows back. Reading stops at the first good row, and leaves any fault to the epoch.
    pub(super) fn unusable_version(
        &self,
        file: &Candidate,
        reader: &Arc<Reader>,
    ) -> Option<String> {
        let is_vouched =
            file.is_replayed || self.holds.resolution(&file.key, &file.stamp).is_some();
        if is_vouched || !self.has_corrections(file) {
            return None;
        }
        let (input, mut cause) = (Arc::new(LazyInput::new(&file.location)), None);
        for piece in 0..reader.pieces() {
            let mut cursor = reader.open(piece, Some(input.clone()));
            while let Some(parsed) = cursor.next_rows().ok()? {
                if parsed.batch.rows > 0 {
                    return None;
                }
                cause = cause.or(parsed.bad.into_iter().next().map(|row| row.reason));
            }
        }
        Some(format!(
            "it changed, and every row of the new version would be rejected ({}); if that is meant, run \
             `joinflow resolve` with --replace",
            cause?
        ))
    }

    /// Finds another file in force that has this file's inode or content, and so was moved or copied
    /// over the version `former`. The flag is true if the inode shows a move.
    fn other_origin(
        &self,
        file: &Candidate,
        examined: &Examined,
        former: ReceiptId,
    ) -> Result<Option<(ReceiptId, bool)>> {
        let (identity, hash) = (file.stamp.identity, examined.survey.extent().hash);
        // Without a time of birth, an inode may be that of a deleted file.
        let by_inode = self.ledger.receipt_of(&file.key.source, identity)?;
        let by_inode = by_inode.filter(|&id| identity.born != 0 && id != former);
        let by_content = match self.source(file).config.on_duplicate {
            OnDuplicate::Read => None,
            _ => self.ledger.with_content(&self.scope(&file.key), hash)?,
        };
        for id in by_inode.into_iter().chain(by_content).filter(|&id| id != former) {
            let is_origin = by_inode == Some(id) || self.ledger.receipt(id)?.extent.hash == hash;
            if is_origin && self.ledger.is_in_force(id)? {
                return Ok(Some((id, by_inode == Some(id))));
            }
        }
        Ok(None)
    }

    /// Whether a receipt's file has left all of its paths, without `after` having removed it.
    fn has_left(&self, file: &Candidate, id: ReceiptId) -> Result<bool> {
        let mut links = self.ledger.links_to(&file.key.source, id)?.into_iter();
        Ok(self.ledger.receipt(id)?.disposition == Disposition::Kept
            && links
                .all(|(key, _)| key == file.key || self.stamp_beside(file, &key.name).is_none()))
    }

    /// Whether a file is an input of its own, although it has the content of a version that has been
    /// overwritten. A sender who gave Wednesday's rows as Tuesday's corrects that with two files.
    pub(super) fn outlives(
        &self,
        file: &Candidate,
        examined: &Examined,
        id: ReceiptId,
    ) -> Result<bool> {
        let config = &self.source(file).config;
        if config.corrections.is_none() || self.link_of(file, &file.key.name, id)?.is_some() {
            return Ok(false);
        }
        let (receipt, name) = (self.ledger.receipt(id)?, &file.key.name);
        if receipt.disposition != Disposition::Replaced {
            return Ok(config.on_change != Some(OnChange::New)
                && !is_named_after(name, &receipt.key.name)
                && receipt.disposition == Disposition::Kept
                && self.present_name(file, id)?.is_none()
                && !self.has_left(file, id)?);
        }
        // A log that seemed to be replaced was only rotated, if its successor begins anew.
        let (latest, follows) = (self.ledger.latest_version(id)?, config.readiness.follow);
        let alike = match examined.survey.ends().filter(|_| !follows) {
            Some(ends) => self.ledger.with_opening(&self.scope(&file.key), ends.opening, name)?,
            None => Vec::new(),
        };
        Ok(!is_named_after(name, &receipt.key.name)
            || self.is_rotation(file, &receipt)?
            || is_rotated(name, &receipt.key.name, follows, false) && !alike.contains(&latest)
            || self.ledger.withdrawal(latest)? == Some(Withdrawal::Removed))
    }

    /// Whether a file that is named after an overwritten version, and has its content, may be either a
    /// backup or an input. It is so if it has the very name in another folder, or came too late.
    pub(super) fn is_ambiguous_copy(&self, file: &Candidate, id: ReceiptId) -> Result<bool> {
        let receipt = self.ledger.receipt(id)?;
        if !self.has_corrections(file)
            || self.ledger.receipt_of(&file.key.source, file.stamp.identity)? == Some(id)
        {
            return Ok(false);
        }
        let is_namesake =
            Path::new(&file.key.name).file_name() == Path::new(&receipt.key.name).file_name();
        Ok(match receipt.disposition {
            Disposition::Replaced => is_namesake || !self.is_backup(file, id)?,
            _ => is_namesake && !self.has_left(file, id)?,
        })
    }
}
