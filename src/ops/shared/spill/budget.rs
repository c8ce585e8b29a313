//! How the one memory budget is shared out.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Disk;

const MIB: usize = 1 << 20;
/// The program itself, and each worker's stack, read blocks and output buffers.
const PROGRAM_BYTES: usize = 16 * MIB;
const WORKER_BYTES: usize = 6 * MIB;
/// What an allocator keeps of the memory that a worker has freed.
const FREED_BYTES: usize = 8 * MIB;
/// Keeps a table within the 16 GiB that its addresses reach.
const MAX_CLAIM: u64 = 24 << 30;

/// Mailboxes, combiners, encoders and text kept from a survey get up to a sixteenth each. The rest
/// is for state: half of it reserved in equal parts for the reducers, and half for whichever need more.
#[derive(Clone)]
pub struct Budget {
    total: usize,
    pub workers: usize,
    /// On all workers together.
    reducers: usize,
    reserve: usize,
    pool: Arc<AtomicUsize>,
    pub disk: Arc<dyn Disk>,
}

impl Budget {
    /// `nodes` is the number of those that hold rows.
    pub fn new(total: usize, workers: usize, nodes: usize, disk: Arc<dyn Disk>) -> Self {
        let fixed = PROGRAM_BYTES + workers * (WORKER_BYTES + FREED_BYTES);
        let state = (total / 4 * 3).saturating_sub(fixed).max(total / 4);
        let reducers = workers * nodes.max(1);
        let (reserve, pool) = (state / 2 / reducers, Arc::new((state / 2).into()));
        Self { total, workers, reducers, reserve, pool, disk }
    }

    /// The least budget that can be kept to.
    pub fn floor(workers: usize) -> usize {
        2 * (PROGRAM_BYTES + workers * WORKER_BYTES)
    }

    fn part(&self, parts: usize, most: usize) -> usize {
        (self.total / 16 / parts).clamp(MIB / 4, most)
    }

    /// The rows that may wait for one actor.
    pub fn mailbox_bytes(&self) -> usize {
        self.part(self.reducers, 4 * MIB)
    }

    /// One combiner's table.
    pub fn combiner_bytes(&self) -> usize {
        self.part(self.reducers, 16 * MIB)
    }

    /// The rows that one worker has encoded for a sink's partitions, and not yet written.
    pub fn encoder_bytes(&self) -> usize {
        self.part(self.workers, 64 * MIB)
    }

    /// The row groups that one worker has open for a Parquet sink.
    pub fn row_group_bytes(&self) -> usize {
        (self.total / 8 / self.workers).clamp(2 * MIB, 64 * MIB)
    }

    /// Text that a survey has read, and that is kept so as not to be read again.
    pub fn kept_bytes(&self) -> usize {
        self.part(1, 64 * MIB)
    }

    /// One reducer's share.
    pub fn reservation(&self) -> Reservation {
        let least = self.total.min(4 * MIB);
        Reservation { reserve: self.reserve, least, borrowed: 0, pool: self.pool.clone() }
    }
}

/// Gives back what it has borrowed when it is dropped.
pub struct Reservation {
    reserve: usize,
    /// With less room than this, working from disk would crawl.
    least: usize,
    borrowed: usize,
    pool: Arc<AtomicUsize>,
}

impl Reservation {
    /// Asks for this much in all. If it is refused, it keeps what it had.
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

    /// Settles on the room to work in from disk: an even share, or else the reserve.
    pub fn room(&mut self) -> usize {
        let even = self.reserve.saturating_mul(2);
        let granted = [even, self.reserve].into_iter().find(|&bytes| self.try_resize(bytes));
        granted.unwrap_or(MAX_CLAIM as usize).max(self.least)
    }

    pub fn least(&self) -> usize {
        self.least
    }

    /// What it has without asking.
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
