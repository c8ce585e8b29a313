//! Maps a row's position back to its file and line, so that rows need not carry either.

use std::sync::{Arc, Mutex, PoisonError};

use super::entries::{Entries, Result};
use super::keys;
use super::receipt::{PositionRange, Receipt};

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
        let place_in = |(first, range, file): &CachedRange| {
            let is_within = range.positions(*first).contains(&position);
            is_within.then(|| (file.clone(), range.lines.start + (position - first)))
        };
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(place) = last.as_ref().and_then(place_in) {
            return Ok(Some(place));
        }
        *last = self.find(position)?;
        Ok(last.as_ref().and_then(place_in))
    }

    fn find(&self, position: u64) -> Result<Option<CachedRange>> {
        let found = self.entries.floor::<PositionRange>(&keys::position_range(position))?;
        let Some((key, range)) = found else { return Ok(None) };
        let receipt: Option<Receipt> = self.entries.get(&keys::receipt(range.receipt))?;
        Ok(receipt.map(|it| (keys::position(&key), range, it.key.name.to_string_lossy().into())))
    }
}
