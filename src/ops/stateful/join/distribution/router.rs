//! Chooses the worker that probes each left row of a join. Shuffle, broadcast and salting differ
//! only here.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::message::{JoinMessage, Remote};
use crate::ops::operator::{Message, Port, Worker};
use crate::ops::shared::keys::{self, Keyed, Keys, owner};
use crate::ops::stateless::shuffle;

/// Keys fall into this many bins when a batch is searched for hot ones.
const BINS: usize = 256;
/// A key needs this many rows in a batch to count as hot, since fewer may be chance.
const HOT_ROWS: usize = 16;
/// One stage asks to borrow at most this many keys in one epoch.
const MOST_ASKED: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// Each row goes to its key's owner.
    Owner,
    /// Each row goes to its key's owner, but the rows of a hot key are spread over the workers of
    /// the owner's process. They stay with their sender once it has borrowed the key.
    Salted,
    /// Each row stays on the sender's own worker, which makes a map-side join.
    Local,
}

#[derive(Debug)]
pub struct Router {
    route: Route,
    worker: Worker,
    next_salt: usize,
    /// The router notes the hot keys of other processes that were requested and that were granted, by
    /// hash.
    asked: HashSet<u64>,
    borrowed: HashMap<u64, Vec<u8>>,
}

impl Router {
    pub fn new(route: Route, worker: Worker) -> Self {
        let (asked, borrowed) = Default::default();
        Self { route, worker, next_salt: worker.index, asked, borrowed }
    }

    /// The router's own worker can now probe this key.
    pub fn note_borrowed(&mut self, key: &[u8]) {
        self.borrowed.insert(keys::hash(key), key.to_vec());
    }

    pub fn route(&mut self, port: Port, keyed: Keyed, mut send: impl FnMut(usize, Message)) {
        match self.route {
            Route::Local => send(self.worker.index, Message::Rows(port, Arc::new(keyed), None)),
            Route::Salted if self.worker.count > 1 => {
                let selections = self.select(&keyed.keys, &mut send);
                shuffle::send_selections(port, keyed, selections, send);
            }
            _ => shuffle::to_owners(port, keyed, self.worker.count, send),
        }
    }

    fn select(&mut self, keys: &Keys, send: &mut impl FnMut(usize, Message)) -> Vec<Vec<u32>> {
        let (workers, hashes) = (self.worker.count, &keys.hashes);
        let hot = if self.route == Route::Salted { hot_bins(hashes) } else { [false; BINS] };
        let mut selections = shuffle::empty_selections(hashes.len(), workers);
        let mut hot_rows = vec![Vec::new(); self.worker.processes];
        let per_process = self.worker.per_process();
        for (row, &hash) in hashes.iter().enumerate() {
            let selection = match hot[bin(hash)] {
                true => &mut hot_rows[owner(hash, self.worker.processes)],
                false => &mut selections[owner(hash, workers)],
            };
            selection.push(row as u32);
        }
        for (process, mut rows) in hot_rows.into_iter().enumerate() {
            if process != self.worker.process() {
                let is_borrowed = |row: &mut u32| self.is_borrowed(keys, *row as usize);
                selections[self.worker.index].extend(rows.extract_if(.., is_borrowed));
                self.ask_for(keys, &rows, send);
            }
            for share in rows.chunks(rows.len().div_ceil(per_process).max(1)) {
                self.next_salt = (self.next_salt + 1) % per_process;
                selections[process * per_process + self.next_salt].extend_from_slice(share);
            }
        }
        selections
    }

    fn is_borrowed(&self, keys: &Keys, row: usize) -> bool {
        let borrowed = self.borrowed.get(&keys.hashes[row]);
        borrowed.is_some_and(|key| keys.text.get(row) == Some(key))
    }

    /// Asks once for each key that has many of these rows.
    fn ask_for(&mut self, keys: &Keys, rows: &[u32], send: &mut impl FnMut(usize, Message)) {
        let mut counts = HashMap::<u64, usize>::default();
        for &row in rows {
            let hash = keys.hashes[row as usize];
            let count = counts.entry(hash).or_default();
            *count += 1;
            if let Some(key) = keys.text.get(row as usize).filter(|_| *count == HOT_ROWS)
                && self.asked.len() < MOST_ASKED
                && self.asked.insert(hash)
            {
                let ask = Remote::Ask(self.worker.index, key.to_vec());
                send(owner(hash, self.worker.count), JoinMessage::Remote(ask).into());
            }
        }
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
    let threshold = (4 * hashes.len() / BINS).max(HOT_ROWS);
    sizes.map(|size| size > threshold)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn salting_levels_a_hot_key_and_loses_no_row() {
        let key = |row: u32| if row % 10 < 7 { 0 } else { row };
        let keys = Keys::from_text((0..2000).map(|row| Some(key(row).to_le_bytes())).collect());
        let select = |route| Router::new(route, Worker::of(0, 4)).select(&keys, &mut |_, _| {});
        let largest = |route| select(route).iter().map(Vec::len).max().unwrap();
        assert!(largest(Route::Owner) >= 1400);
        assert!(largest(Route::Salted) <= 600);
        let mut rows = select(Route::Salted).concat();
        rows.sort_unstable();
        assert_eq!(rows, (0..2000).collect::<Vec<_>>());
    }
}
