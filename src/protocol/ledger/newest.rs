//! Lists receipts from the newest back, for readers that want only the latest few of very many.

use std::collections::BTreeSet;
use std::ffi::OsString;

use super::keys::{self, Kind};
use super::{Ledger, Result};
use crate::protocol::{FileKey, ReceiptId};

impl Ledger {
    /// Gives the last `count` receipts before `end`, the newest first. Each costs one lookup.
    pub fn newest_receipts(&self, mut end: ReceiptId, count: usize) -> Result<Vec<ReceiptId>> {
        let mut ids = Vec::new();
        while ids.len() < count
            && let Some(last) = end.checked_sub(1)
            && let Some((key, ())) = self.entries().floor(&keys::receipt(last))?
        {
            end = keys::position(&key);
            ids.push(end);
        }
        Ok(ids)
    }

    /// Does the same for the receipts that have a wanted name, be it their first or a later one. No index has
    /// the parts of a name, so this takes one pass over the receipts, of which it decodes only the names.
    pub fn newest_receipts_named(
        &self,
        end: ReceiptId,
        count: usize,
        is_wanted: impl Fn(&[u8]) -> bool,
    ) -> Result<Vec<ReceiptId>> {
        let mut ids = BTreeSet::new();
        let mut add = |key: &[u8]| {
            ids.insert(keys::position(key));
            if ids.len() > count {
                ids.pop_first();
            }
        };
        let (receipts_end, aliases_end) = (keys::receipt(end), keys::aliases(end));
        for entry in self.entries().range(Kind::Receipt.prefix(), |key| *key < *receipts_end) {
            let (key, FileKey { name, source }) = entry?;
            if is_wanted(name.as_encoded_bytes()) || is_wanted(source.as_bytes()) {
                add(&key);
            }
        }
        for entry in self.entries().range(Kind::Aliases.prefix(), |key| *key < *aliases_end) {
            let (key, names): (_, Vec<OsString>) = entry?;
            if names.iter().any(|name| is_wanted(name.as_encoded_bytes())) {
                add(&key);
            }
        }
        Ok(ids.into_iter().rev().collect())
    }
}
