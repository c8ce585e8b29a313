//! From a row's position to its file and line.

use std::sync::{Arc, Mutex, PoisonError};

use super::entries::Entries;
use super::keys;
use super::receipt::{PositionRange, Receipt};

/// A stretch, with its first position and its file's name.
type Found = (u64, PositionRange, Arc<str>);

/// Workers share it to name rejected rows.
#[derive(Clone, Default)]
pub struct Origins {
    pub(super) entries: Arc<Entries>,
    /// Rows that are asked about mostly follow one another.
    last: Arc<Mutex<Option<Found>>>,
}

impl Origins {
    pub fn locate(&self, position: u64) -> Option<(Arc<str>, u64)> {
        let place_in = |(first, position_range, file): &Found| {
            let is_within = position_range.positions(*first).contains(&position);
            is_within.then(|| (file.clone(), position_range.lines.start + (position - first)))
        };
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        last.as_ref().and_then(place_in).or_else(|| place_in(last.insert(self.find(position)?)))
    }

    fn find(&self, position: u64) -> Option<Found> {
        let (key, position_range) =
            self.entries.floor::<PositionRange>(&keys::position_range(position))?;
        let receipt: Receipt = self.entries.get(&keys::receipt(position_range.receipt))?;
        Some((keys::position(&key), position_range, receipt.key.name.to_string_lossy().into()))
    }
}
