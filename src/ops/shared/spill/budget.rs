//! Divides the one memory budget among mailboxes, buffers and operators' state. Each reducer has a
//! reserve that no other can take, and borrows the rest from a shared pool.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Disk;

const MIB: usize = 1 << 20;
/// These fixed costs cover the program itself, and each worker's stack, read blocks and output
/// buffers.
const PROGRAM_BYTES: usize = 16 * MIB;
const WORKER_BYTES: usize = 6 * MIB;
/// An allocator keeps about this much of the memory that a worker has freed.
const FREED_BYTES: usize = 8 * MIB;
/// This limit keeps a table within the 16 GiB that its addresses reach.
const MAX_CLAIM: u64 = 24 << 30;

/// Mailboxes, combiners, encoders and text kept from a survey get up to a sixteenth each. The rest
/// is for state: half of it reserved in equal parts for the reducers, and half for whichever need more.
#[derive(Clone)]
pub struct Budget {
    total: usize,
    pub workers: usize,
    /// The count covers the reducers of all workers together.
    reducers: usize,
    reserve: usize,
    pool: Arc<AtomicUsize>,
    pub disk: Arc<dyn Disk>,
}

impl Budget {
    /// `nodes` counts the nodes that store rows.
    pub fn new(total: usize, workers: usize, nodes: usize, disk: Arc<dyn Disk>) -> Self {
        let fixed = PROGRAM_BYTES + workers * (WORKER_BYTES + FREED_BYTES);
        let state = (total / 4 * 3).saturating_sub(fixed).max(total / 4);
        let reducers = workers * nodes.max(1);
        let (reserve, pool) = (state / 2 / reducers, Arc::new((state / 2).into()));
        Self { total, workers, reducers, reserve, pool, disk }
    }

    /// Returns the smallest budget that a job with this many workers can stay within.
    pub fn floor(workers: usize) -> usize {
        2 * (PROGRAM_BYTES + workers * WORKER_BYTES)
    }

    fn part(&self, parts: usize, most: usize) -> usize {
        (self.total / 16 / parts).clamp(MIB / 4, most)
    }

    /// Limits the messages that wait for one actor.
    pub fn mailbox_bytes(&self) -> usize {
        self.part(self.reducers, 4 * MIB)
    }

    /// Limits one combiner's table.
    pub fn combiner_bytes(&self) -> usize {
        self.part(self.reducers, 16 * MIB)
    }

    /// Limits the rows that one worker has encoded for a sink's partitions, and not yet written.
    pub fn encoder_bytes(&self) -> usize {
        self.part(self.workers, 64 * MIB)
    }

    /// Limits the row groups that one worker has open for a Parquet sink.
    pub fn row_group_bytes(&self) -> usize {
        (self.total / 8 / self.workers).clamp(2 * MIB, 64 * MIB)
    }

    /// Limits the text that a survey caches, so that it need not be read again.
    pub fn kept_bytes(&self) -> usize {
        self.part(1, 1024 * MIB)
    }

    /// Limits the parsed rows of new versions that wait to be compared with the old ones.
    pub fn staging_bytes(&self) -> usize {
        self.part(2, 256 * MIB)
    }

    /// Limits one worker's comparison of two versions of a file.
    pub fn difference_bytes(&self) -> usize {
        self.part(2 * self.workers, 256 * MIB)
    }

    /// Makes the reservation of one reducer.
    pub fn reservation(&self) -> Reservation {
        let least = self.total.min(4 * MIB);
        Reservation { reserve: self.reserve, least, borrowed: 0, pool: self.pool.clone() }
    }
}

/// A reservation returns what it has borrowed to the pool when it is dropped.
pub struct Reservation {
    reserve: usize,
    /// With less room than this, a spilled operator would be too slow.
    least: usize,
    borrowed: usize,
    pool: Arc<AtomicUsize>,
}

impl Reservation {
    /// Asks for `bytes` in total. If that is refused, the reservation keeps its size.
    #[inline]
    pub fn try_resize(&mut self, bytes: usize) -> bool {
        let wanted = bytes.saturating_sub(self.reserve);
        if wanted != self.borrowed {
            let exchange = |free: usize| (free + self.borrowed).checked_sub(wanted);
            if bytes as u64 > MAX_CLAIM
                || self.pool.fetch_update(Relaxed, Relaxed, exchange).is_err()
            {
                return false;
            }
            self.borrowed = wanted;
        }
        true
    }

    /// Reserves and returns the working memory of a spilled operator: an even share if the pool has
    /// it, or else the reserve.
    pub fn room(&mut self) -> usize {
        let even = self.reserve.saturating_mul(2);
        let granted = [even, self.reserve].into_iter().find(|&bytes| self.try_resize(bytes));
        granted.unwrap_or(MAX_CLAIM as usize).max(self.least)
    }

    pub fn least(&self) -> usize {
        self.least
    }

    /// This much is granted without borrowing from the pool.
    pub fn reserve(&self) -> usize {
        self.reserve
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.try_resize(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_reducer_cannot_take_the_reserve_of_another() {
        let budget = Budget::new(1024 * MIB, 1, 2, Arc::new(()));
        let (mut greedy, mut modest) = (budget.reservation(), budget.reservation());
        let reserve = modest.reserve();
        assert!(greedy.try_resize(3 * reserve) && !greedy.try_resize(3 * reserve + MIB));
        assert!(modest.try_resize(reserve) && !modest.try_resize(reserve + MIB));
        drop(greedy);
        assert!(modest.try_resize(3 * reserve));
    }
}
