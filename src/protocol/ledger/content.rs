//! The index by content, which recognises what was read whatever its name, folder or compression.
//!
//! The hash of a file's unpacked content finds an exact copy. The hash of its opening, which is its
//! header and first row, finds the files that it may be a longer version of.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use twox_hash::XxHash3_64;

use super::Ledger;
use super::keys::{self, Kind};
use super::receipt::Scope;
use crate::format::without_packed_ending;
use crate::protocol::ReceiptId;

/// An opening leads to this many receipts at most, since every file of a feed may have the same one.
const RECEIPTS_PER_OPENING: usize = 4;

impl Ledger {
    /// Notes that content with this hash has been read under a receipt.
    pub fn index_content(&mut self, scope: &Scope, hash: u128, receipt: ReceiptId) {
        self.entries().put(keys::hashed(Kind::Content, scope, hash), &receipt, receipt);
    }

    /// The latest receipt that has had exactly this content, at its end or before it grew.
    pub fn with_content(&self, scope: &Scope, hash: u128) -> Option<ReceiptId> {
        self.entries().get(&keys::hashed(Kind::Content, scope, hash))
    }

    pub fn index_opening(&mut self, scope: &Scope, opening: u64, receipt: ReceiptId) {
        let mut receipts = self.with_opening(scope, opening);
        if !receipts.contains(&receipt) {
            receipts.insert(0, receipt);
            receipts.truncate(RECEIPTS_PER_OPENING);
            let key = keys::hashed(Kind::Opening, scope, opening.into());
            self.entries().put(key, &receipts, receipt);
        }
    }

    /// The latest receipt comes first.
    pub fn with_opening(&self, scope: &Scope, opening: u64) -> Vec<ReceiptId> {
        self.entries().get(&keys::hashed(Kind::Opening, scope, opening.into())).unwrap_or_default()
    }

    /// Every name that leads to a receipt now, or has led to it.
    pub fn names_of(&self, receipt: ReceiptId) -> Vec<OsString> {
        let mut names: Vec<OsString> =
            self.entries().get(&keys::aliases(receipt)).unwrap_or_default();
        names.push(self.receipt(receipt).key.name);
        names
    }

    pub(super) fn add_alias(&mut self, receipt: ReceiptId, name: &OsString) {
        if self.receipt(receipt).key.name == *name {
            return;
        }
        let mut names = self.names_of(receipt);
        if !names.contains(name) {
            *names.last_mut().expect("the first name comes last") = name.clone();
            self.entries().put(keys::aliases(receipt), &names, receipt);
        }
    }
}

/// What rotating, compressing and moving leave of a name: `old/app.log-20260101.gz` gives `applog`.
pub fn series(name: &OsStr) -> String {
    let name = Path::new(name).file_name().unwrap_or_default().to_string_lossy();
    let plain = without_packed_ending(&name).unwrap_or(&name);
    plain.chars().filter(|letter| letter.is_alphabetic()).collect()
}

/// Format 1 stored no openings, so its receipts are indexed by this stand-in.
pub fn opening_of_name(name: &OsStr) -> u64 {
    XxHash3_64::oneshot(series(name).as_bytes())
}
