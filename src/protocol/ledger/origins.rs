//! From a row's position to its file and line.

use std::sync::{Arc, Mutex, PoisonError};

use super::entries::Entries;
use super::keys;
use super::receipt::{Receipt, Stretch};

/// A stretch, with its first position and its file's name.
type Found = (u64, Stretch, Arc<str>);

/// Workers share it to name rejected rows.
#[derive(Clone, Default)]
pub struct Origins {
    pub(super) entries: Arc<Entries>,
    /// Rows that are asked about mostly follow one another.
    last: Arc<Mutex<Option<Found>>>,
}

impl Origins {
    pub fn locate(&self, position: u64) -> Option<(Arc<str>, u64)> {
        let place_in = |(first, stretch, file): &Found| {
            let is_within = stretch.positions(*first).contains(&position);
            is_within.then(|| (file.clone(), stretch.lines.start + (position - first)))
        };
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        last.as_ref().and_then(place_in).or_else(|| place_in(last.insert(self.find(position)?)))
    }

    fn find(&self, position: u64) -> Option<Found> {
        let (key, stretch) = self.entries.floor::<Stretch>(&keys::stretch(position))?;
        let receipt: Receipt = self.entries.get(&keys::receipt(stretch.receipt))?;
        Some((keys::position(&key), stretch, receipt.key.name.to_string_lossy().into()))
    }
}
