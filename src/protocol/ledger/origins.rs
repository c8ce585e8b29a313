//! Maps a row's position back to its file and line, so that rows need not carry either.

use std::sync::{Arc, Mutex, PoisonError};

use super::entries::{Entries, Result};
use super::keys;
use super::receipt::{PositionRange, Receipt};
use crate::protocol::ReceiptId;

/// A position range is cached with its first position and its file's name.
type CachedRange = (u64, PositionRange, Arc<str>);

/// Workers share this view of the ledger to say where a rejected row came from.
#[derive(Clone, Default)]
pub struct Origins {
    pub(super) entries: Arc<Entries>,
    /// The last range is cached, since consecutive lookups are mostly for neighbouring rows.
    last: Arc<Mutex<Option<CachedRange>>>,
}

impl Origins {
    pub fn locate(&self, position: u64) -> Result<Option<(Arc<str>, u64)>> {
        let place =
            |(first, range, file): CachedRange| (file, range.lines.start + (position - first));
        Ok(self.range_at(position)?.map(place))
    }

    pub fn receipt_at(&self, position: u64) -> Result<Option<ReceiptId>> {
        Ok(self.range_at(position)?.map(|(_, range, _)| range.receipt))
    }

    fn range_at(&self, position: u64) -> Result<Option<CachedRange>> {
        let covers = |(first, range, _): &CachedRange| range.positions(*first).contains(&position);
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        if !last.as_ref().is_some_and(covers) {
            *last = self.find(position)?.filter(covers);
        }
        Ok(last.clone())
    }

    fn find(&self, position: u64) -> Result<Option<CachedRange>> {
        let found = self.entries.floor::<PositionRange>(&keys::position_range(position))?;
        let Some((key, range)) = found else { return Ok(None) };
        let receipt: Option<Receipt> = self.entries.get(&keys::receipt(range.receipt))?;
        Ok(receipt.map(|it| (keys::position(&key), range, it.key.name.to_string_lossy().into())))
    }
}
