//! Translates the old ledger's receipts into those that a rebuild has given the same files.
//!
//! A receipt is named by its first position, and a rebuild assigns positions anew. So whatever the
//! new ledger takes over from the old one, such as history and links, has to pass through this map.

use std::collections::HashMap;

use super::history::History;
use super::inputs::{Input, InputContent, Inputs};
use crate::error::Result;
use crate::format::Extent;
use crate::job::Job;
use crate::protocol::history::{Commit, Reading};
use crate::protocol::{ReceiptId, Stamp};
use crate::runtime::intake::Intake;

/// An old receipt maps to `None` if its file is held.
pub struct ReceiptMap(HashMap<ReceiptId, Option<ReceiptId>>);

impl ReceiptMap {
    pub fn with_capacity(receipts: usize) -> Self {
        Self(HashMap::with_capacity(receipts))
    }

    pub fn insert(&mut self, old: ReceiptId, new: Option<ReceiptId>) {
        self.0.insert(old, new);
    }

    pub fn is_held(&self, old: ReceiptId) -> bool {
        self.0.get(&old) == Some(&None)
    }

    pub fn new_receipt(&self, old: ReceiptId) -> Option<ReceiptId> {
        *self.0.get(&old)?
    }

    pub fn with_new_receipts(&self, reading: &Reading, receipt: ReceiptId) -> Reading {
        let replaces = reading.replaces.iter().filter_map(|&old| self.new_receipt(old)).collect();
        Reading { receipt, replaces, ..*reading }
    }

    pub fn renumbered(&self, commit: &Commit) -> Commit {
        let renumber =
            |it: &Reading| Some(self.with_new_receipts(it, self.new_receipt(it.receipt)?));
        Commit { readings: commit.readings.iter().filter_map(renumber).collect(), ..*commit }
    }

    /// Notes which receipt each present file is of, so that `watch` reads only what it has gained, and
    /// passes over the duplicates and backups that it passed over before.
    pub fn link_files(
        &self,
        job: &Job,
        intake: &mut Intake,
        history: &History,
        inputs: &Inputs,
    ) -> Result<()> {
        for input in inputs.all() {
            let (Input { file, content, .. }, receipt) = input?;
            // A backup of an earlier version must not count as a new file.
            if let Ok(InputContent { extent: Extent { hash, .. }, .. }) = content
                && let Some(new) =
                    history.with_content(job, &file.key, hash)?.and_then(|id| self.new_receipt(id))
                && let scope = intake.scope(&file.key)
                && intake.ledger.with_content(&scope, hash)?.is_none()
            {
                intake.ledger.index_content(&scope, hash, new);
            }
            if file.archived.is_some() {
                continue;
            }
            let old =
                history.link(&file.key)?.filter(|link| link.stamp.is_same_version(&file.stamp));
            let Some(new) =
                receipt.or(old.map(|link| link.receipt)).and_then(|id| self.new_receipt(id))
            else {
                continue;
            };
            // A file that has only now turned up with content that was taken back may count again.
            let has_corrections = job.sources[&file.key.source].config.corrections.is_some();
            if old.is_none() && has_corrections && !intake.ledger.is_in_force(new)? {
                continue;
            }
            // A stamp that differs from the file's makes `watch` examine the file again.
            let stamp = if old.is_some() { file.stamp } else { Stamp { size: 0, ..file.stamp } };
            intake.ledger.set_link(&file.key, new, stamp)?;
            intake.spill_ledger()?;
        }
        for soft in history.ledger.soft_removals()? {
            let mut receipts = Vec::new();
            for key in &soft.keys {
                let old = history.ledger.receipt_of(&key.source, soft.stamp.identity)?;
                receipts.push(old.and_then(|id| self.new_receipt(id)));
            }
            intake.ledger.add_soft_removal(&soft, &receipts);
        }
        Ok(())
    }
}
