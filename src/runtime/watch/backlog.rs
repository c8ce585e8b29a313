//! Queues the files that have been admitted, and cuts them into epochs.
//!
//! Right sides of joins go first, and the readings of one receipt are never split between epochs.

use std::collections::VecDeque;

use foldhash::HashSet;

use crate::plan::Plan;
use crate::protocol::ReceiptId;
use crate::runtime::intake::Admitted;
use crate::stage::InputSplit;

/// A backlog is cut into epochs of about this size, so that a crash loses little work.
pub const EPOCH_BYTES: u64 = 1 << 30;

#[derive(Default)]
pub struct Backlog(VecDeque<Admitted>);

impl Backlog {
    /// Right sides go first, in case the files take several epochs.
    pub fn add(&mut self, plan: &Plan, mut files: Vec<Admitted>) {
        let entry = |node| plan.schedule.iter().find(|entry| entry.source == node);
        files.sort_unstable_by_key(|file| {
            (entry(file.node).map(|entry| entry.depth), file.position)
        });
        match self.0.is_empty() {
            true => self.0 = files.into(),
            false => self.0.extend(files),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes the next epoch's files, in the order of their positions. What is read under one
    /// receipt is committed together.
    pub fn take(&mut self, max_bytes: u64) -> Vec<Admitted> {
        let (mut count, mut bytes, mut receipts) = (0, 0, HashSet::default());
        for (index, file) in self.0.iter().enumerate() {
            if bytes < max_bytes || receipts.contains(&file.reading.receipt) {
                receipts.extend(self.0.range(count..=index).map(|file| file.reading.receipt));
                (count, bytes) =
                    (index + 1, bytes + file.split.as_ref().map_or(0, InputSplit::bytes));
            }
        }
        let mut files: Vec<Admitted> = match count == self.0.len() {
            true => std::mem::take(&mut self.0).into(),
            false => self.0.drain(..count).collect(),
        };
        files.sort_unstable_by_key(|file| file.position);
        files
    }

    /// Returns the receipts whose changes must not be committed yet.
    pub fn receipts(&self) -> HashSet<ReceiptId> {
        let readings = self.0.iter().map(|file| &file.reading);
        readings.flat_map(|it| it.replaces.iter().chain([&it.receipt])).copied().collect()
    }
}
