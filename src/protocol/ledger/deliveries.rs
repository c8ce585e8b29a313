//! Records when each file was read, and when each value of a source's `per` was last seen.
//!
//! Each value has an entry of its own, so a commit writes only those that its files had.

use super::keys::{self, Kind};
use super::{Ledger, Result};
use crate::protocol::ReceiptId;
use crate::protocol::deliveries::{LastSeen, ReadRecord};

impl Ledger {
    pub fn read_record(&self, id: ReceiptId) -> Result<ReadRecord> {
        Ok(self.entries().get(&keys::read_record(id))?.unwrap_or_default())
    }

    pub fn update_read_record(
        &mut self,
        id: ReceiptId,
        change: impl FnOnce(&mut ReadRecord),
    ) -> Result<()> {
        let mut record = self.read_record(id)?;
        change(&mut record);
        self.entries().put(keys::read_record(id), &record, id);
        Ok(())
    }

    pub fn last_seen(&self, source: &str, value: &str) -> Result<Option<LastSeen>> {
        self.entries().get(&keys::last_seen(source, value))
    }

    pub fn set_last_seen(&mut self, source: &str, value: &str, seen: LastSeen) {
        self.entries().put(keys::last_seen(source, value), &seen, None);
    }

    /// Lists a source's values in order.
    pub fn seen_values(
        &self,
        source: &str,
    ) -> impl Iterator<Item = Result<(String, LastSeen)>> + use<> {
        let prefix = Kind::LastSeen.of_source(source);
        let start = prefix.len();
        let named = move |(key, seen): (Vec<u8>, LastSeen)| {
            (String::from_utf8_lossy(&key[start..]).into_owned(), seen)
        };
        self.entries().with_prefix(prefix).map(move |entry| entry.map(named))
    }

    pub fn forget_values(&mut self, source: &str) -> Result<()> {
        for entry in self.seen_values(source) {
            self.entries().remove(keys::last_seen(source, &entry?.0));
        }
        Ok(())
    }
}
