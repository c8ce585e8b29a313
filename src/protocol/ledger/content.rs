//! The index by content, which recognises what was read whatever its name, folder or compression.
//!
//! The hash of a file's unpacked content finds an exact copy. The hash of its opening, which is its
//! header and first row, finds the files that it may be a longer version of.

use std::ffi::{OsStr, OsString};

use super::keys::{self, Kind};
use super::receipt::Scope;
use super::{Ledger, Result};
use crate::format::without_packed_ending;
use crate::protocol::ReceiptId;
use crate::protocol::rotation::family;

/// An opening leads to this many receipts at most, since every file of a feed may have the same one.
const RECEIPTS_PER_OPENING: usize = 4;
/// A receipt keeps its first name and this many of the latest, since a file may have any number of copies.
const ALIASES: usize = 8;

impl Ledger {
    /// Notes that content with this hash has been read under a receipt.
    pub fn index_content(&mut self, scope: &Scope, hash: u128, receipt: ReceiptId) {
        self.entries().put(keys::hashed(Kind::Content, scope, hash), &receipt, receipt);
    }

    /// Finds the latest receipt that has had exactly this content, at its end or before it grew.
    pub fn with_content(&self, scope: &Scope, hash: u128) -> Result<Option<ReceiptId>> {
        self.entries().get(&keys::hashed(Kind::Content, scope, hash))
    }

    /// A receipt that a later one pushes out is still found by its opening and its name together.
    pub fn index_opening(&mut self, scope: &Scope, opening: u64, receipt: ReceiptId) -> Result<()> {
        if let Some(oldest) = self.add_to_opening(scope, opening, receipt)? {
            self.add_to_opening(scope, opening ^ family(&self.receipt(oldest)?.key.name), oldest)?;
        }
        Ok(())
    }

    /// Format 1 stored no openings, so its receipts are found by their names alone.
    pub fn index_name(&mut self, scope: &Scope, name: &OsStr, receipt: ReceiptId) -> Result<()> {
        self.add_to_opening(scope, family(name), receipt).map(drop)
    }

    fn add_to_opening(
        &mut self,
        scope: &Scope,
        hash: u64,
        receipt: ReceiptId,
    ) -> Result<Option<ReceiptId>> {
        let mut receipts = self.at_opening(scope, hash)?;
        if receipts.contains(&receipt) {
            return Ok(None);
        }
        receipts.insert(0, receipt);
        let oldest = (receipts.len() > RECEIPTS_PER_OPENING).then(|| receipts.pop()).flatten();
        self.entries().put(keys::hashed(Kind::Opening, scope, hash.into()), &receipts, receipt);
        Ok(oldest)
    }

    fn at_opening(&self, scope: &Scope, hash: u64) -> Result<Vec<ReceiptId>> {
        Ok(self
            .entries()
            .get(&keys::hashed(Kind::Opening, scope, hash.into()))?
            .unwrap_or_default())
    }

    /// Lists the receipts that a file with this opening and this name may continue, the latest
    /// first.
    pub fn with_opening(
        &self,
        scope: &Scope,
        opening: u64,
        name: &OsStr,
    ) -> Result<Vec<ReceiptId>> {
        let mut receipts = self.at_opening(scope, opening)?;
        if receipts.len() == RECEIPTS_PER_OPENING {
            receipts.extend(self.at_opening(scope, opening ^ family(name))?);
        }
        if without_packed_ending(&name.to_string_lossy()).is_some() {
            receipts.extend(self.at_opening(scope, family(name))?);
        }
        Ok(receipts)
    }

    /// Lists the names that lead to a receipt now, or once did. The receipt's first name comes
    /// last.
    pub fn names_of(&self, receipt: ReceiptId) -> Result<Vec<OsString>> {
        let mut names: Vec<OsString> =
            self.entries().get(&keys::aliases(receipt))?.unwrap_or_default();
        names.push(self.receipt(receipt)?.key.name);
        Ok(names)
    }

    pub(super) fn add_alias(&mut self, receipt: ReceiptId, name: &OsString) -> Result<()> {
        if self.receipt(receipt)?.key.name == *name {
            return Ok(());
        }
        let mut names = self.names_of(receipt)?;
        if !names.contains(name) {
            names.truncate((names.len() - 1).min(ALIASES - 1));
            names.insert(0, name.clone());
            self.entries().put(keys::aliases(receipt), &names, receipt);
        }
        Ok(())
    }
}
