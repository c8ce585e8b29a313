//! Which worker gets which rows. Shuffle, broadcast and salting differ only here.

use std::sync::Arc;

use super::keys::{Keyed, owner};
use super::operator::{Parcel, Port, Worker};

/// Keys fall into this many bins when a batch is searched for hot ones.
const BINS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// To each key's owner.
    Owner,
    /// To each key's owner, but the rows of hot keys are dealt out to everyone.
    Salted,
    /// To the sender's own worker: the map-side join.
    Local,
}

#[derive(Debug)]
pub struct Router {
    route: Route,
    worker: Worker,
    next_salt: usize,
}

impl Router {
    pub fn new(route: Route, worker: Worker) -> Self {
        Self { route, worker, next_salt: worker.index }
    }

    pub fn route(&mut self, port: Port, keyed: Keyed, mut send: impl FnMut(usize, Parcel)) {
        let keyed = Arc::new(keyed);
        if self.route == Route::Local || self.worker.count == 1 {
            return send(self.worker.index, Parcel::Rows(port, keyed, None));
        }
        for (worker, rows) in self.select(&keyed.keys.hashes).into_iter().enumerate() {
            if !rows.is_empty() {
                send(worker, Parcel::Rows(port, keyed.clone(), Some(rows)));
            }
        }
    }

    fn select(&mut self, hashes: &[u64]) -> Vec<Vec<u32>> {
        let workers = self.worker.count;
        let hot = if self.route == Route::Salted { hot_bins(hashes) } else { [false; BINS] };
        let capacity = hashes.len() / workers + hashes.len() / 16;
        let mut selections: Vec<Vec<u32>> =
            (0..workers).map(|_| Vec::with_capacity(capacity)).collect();
        let mut hot_rows = Vec::new();
        for (row, &hash) in hashes.iter().enumerate() {
            let selection =
                if hot[bin(hash)] { &mut hot_rows } else { &mut selections[owner(hash, workers)] };
            selection.push(row as u32);
        }
        for share in hot_rows.chunks(hot_rows.len().div_ceil(workers).max(1)) {
            self.next_salt = (self.next_salt + 1) % workers;
            selections[self.next_salt].extend_from_slice(share);
        }
        selections
    }
}

fn bin(hash: u64) -> usize {
    (hash >> 32) as usize % BINS
}

/// A bin is hot when it has four times its share of the batch, and too many rows for chance.
fn hot_bins(hashes: &[u64]) -> [bool; BINS] {
    let mut sizes = [0; BINS];
    for &hash in hashes {
        sizes[bin(hash)] += 1;
    }
    let threshold = (4 * hashes.len() / BINS).max(16);
    sizes.map(|size| size > threshold)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::keys::hash;

    #[test]
    fn salting_levels_a_hot_key_and_loses_no_row() {
        let key = |row: u32| if row % 10 < 7 { 0 } else { row };
        let hashes: Vec<u64> = (0..2000).map(|row| hash(&key(row).to_le_bytes())).collect();
        let select = |route| Router::new(route, Worker { index: 0, count: 4 }).select(&hashes);
        let largest = |route| select(route).iter().map(Vec::len).max().unwrap();
        assert!(largest(Route::Owner) >= 1400);
        assert!(largest(Route::Salted) <= 600);
        let mut rows = select(Route::Salted).concat();
        rows.sort_unstable();
        assert_eq!(rows, (0..2000).collect::<Vec<_>>());
    }
}
