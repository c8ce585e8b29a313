//! Tracks when each group last had a row, to expire the groups that have been idle for `keep`.

use std::collections::VecDeque;

use crate::data::Micros;
use crate::ops::shared::batching::{BATCH_BYTES, BATCH_ROWS};

const FORGOTTEN: Micros = Micros::MIN;

pub struct IdleGroups {
    keep: Option<Micros>,
    /// The times are tracked even without `keep`, because an edit of the topology may add it.
    last_seen: Vec<Micros>,
    /// The oldest entry comes first. An entry is stale once its group has been seen again.
    queue: VecDeque<(Micros, u32)>,
}

impl IdleGroups {
    pub fn new(keep: Option<Micros>) -> Self {
        Self { keep, last_seen: Vec::new(), queue: VecDeque::new() }
    }

    pub fn footprint(&self) -> usize {
        2 * (size_of_val(&self.last_seen[..]) + self.queue.len() * size_of::<(Micros, u32)>())
    }

    pub fn last_seen(&self, group: u32) -> Micros {
        self.last_seen[group as usize]
    }

    pub fn touch(&mut self, groups: &[u32], now: Micros) {
        for &group in groups {
            if self.last_seen.len() <= group as usize {
                self.last_seen.resize(group as usize + 1, FORGOTTEN);
            }
            self.last_seen[group as usize] = now;
        }
        if self.keep.is_some() {
            self.queue.extend(groups.iter().map(|&group| (now, group)));
            if self.queue.len() > 2 * self.last_seen.len() {
                self.queue.retain(|&(seen, group)| self.last_seen[group as usize] == seen);
            }
        }
    }

    pub fn forget(&mut self, group: u32) {
        self.last_seen[group as usize] = FORGOTTEN;
    }

    /// The queue must be sorted after groups were touched out of order.
    pub fn sort(&mut self) {
        self.queue.make_contiguous().sort_unstable();
    }

    pub fn next_deadline(&mut self) -> Option<Micros> {
        while self
            .queue
            .pop_front_if(|(seen, group)| self.last_seen[*group as usize] != *seen)
            .is_some()
        {}
        Some(self.queue.front()?.0.saturating_add(self.keep?))
    }

    /// Forgets a batch of the groups whose time is up, and returns them. `size` gives a group's
    /// bytes.
    pub fn take_due(&mut self, horizon: Micros, size: impl Fn(u32) -> usize) -> Vec<u32> {
        let (mut due, mut bytes) = (Vec::new(), 0);
        while due.len() < BATCH_ROWS
            && bytes < BATCH_BYTES
            && self.next_deadline().is_some_and(|time| time <= horizon)
        {
            let group = self.queue[0].1;
            due.push(group);
            bytes += size(group);
            self.forget(group);
        }
        due
    }
}
