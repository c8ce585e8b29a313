//! Records which receipts are versions of one file, and which of them were taken back.
//!
//! A file has at most one version in force. Only a receipt that differs from a first version in force
//! has an entry, so a source that corrects nothing stores none.

use serde::{Deserialize, Serialize};

use super::{Disposition, Ledger, Result, keys};
use crate::protocol::{ReceiptId, Stamp};

/// Why a version was taken back without a successor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Withdrawal {
    /// The user withdrew the file, which stays out until its content changes. The file had this
    /// stamp at that time, if it was there.
    Requested(Option<Stamp>),
    /// The file left its source, and counts again if it comes back.
    Removed,
}

/// States store this type by position.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Version {
    /// The file's first version has this receipt, which fixes the file's place among the others.
    pub rank: ReceiptId,
    /// Versions count from 1.
    pub number: u64,
    /// The file's latest version has this receipt. Only the first version's entry is kept current.
    latest: ReceiptId,
    pub withdrawal: Option<Withdrawal>,
    /// This commit took the version's rows back.
    pub taken_back_in: Option<u64>,
    /// Some node has rejected one of its rows.
    pub has_rejects: bool,
}

impl Ledger {
    pub fn version(&self, id: ReceiptId) -> Result<Version> {
        Ok(self.entries().get(&keys::version(id))?.unwrap_or(Version {
            rank: id,
            number: 1,
            latest: id,
            withdrawal: None,
            taken_back_in: None,
            has_rejects: false,
        }))
    }

    pub fn update_version(
        &mut self,
        id: ReceiptId,
        change: impl FnOnce(&mut Version),
    ) -> Result<()> {
        let mut version = self.version(id)?;
        change(&mut version);
        self.entries().put(keys::version(id), &version, id);
        Ok(())
    }

    /// Makes `new` the version that follows `old`.
    pub fn add_version(&mut self, old: ReceiptId, new: ReceiptId) -> Result<()> {
        let Version { rank, number, .. } = self.version(old)?;
        self.update(old, |receipt| receipt.disposition = Disposition::Replaced)?;
        self.update_version(new, |it| (it.rank, it.number) = (rank, number + 1))?;
        self.entries().put(
            keys::version(rank),
            &Version { latest: new, ..self.version(rank)? },
            new,
        );
        Ok(())
    }

    /// Finds the latest version of the file that a receipt is a version of.
    pub fn latest_version(&self, id: ReceiptId) -> Result<ReceiptId> {
        Ok(self.version(self.version(id)?.rank)?.latest)
    }

    /// Whether a receipt's rows count, since it has been neither replaced nor withdrawn.
    pub fn is_in_force(&self, id: ReceiptId) -> Result<bool> {
        Ok(self.version(id)?.withdrawal.is_none()
            && self.receipt(id)?.disposition != Disposition::Replaced)
    }

    /// Says why a receipt is withdrawn, unless a later version has followed it since.
    pub fn withdrawal(&self, id: ReceiptId) -> Result<Option<Withdrawal>> {
        let Some(withdrawal) = self.version(id)?.withdrawal else { return Ok(None) };
        Ok((self.receipt(id)?.disposition != Disposition::Replaced).then_some(withdrawal))
    }
}
