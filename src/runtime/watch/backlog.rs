//! Files that have been admitted, and wait for their epoch.

use std::collections::VecDeque;

use foldhash::HashSet;

use crate::plan::Plan;
use crate::protocol::ledger::{Ledger, ReceiptId};
use crate::runtime::intake::Withdrawal;
use crate::stage::Delivery;

/// A backlog is cut into epochs of about this size, so that a crash loses little work.
pub const EPOCH_BYTES: u64 = 1 << 30;

#[derive(Default)]
pub struct Backlog {
    files: VecDeque<Delivery>,
    /// Rows that are taken back with nothing to read in their place.
    withdrawn: Vec<Withdrawal>,
}

impl Backlog {
    /// Right sides go first, in case the files take several epochs.
    pub fn add(&mut self, plan: &Plan, mut files: Vec<Delivery>, withdrawn: Vec<Withdrawal>) {
        let turn = |node| plan.turns.iter().find(|turn| turn.source == node);
        files.sort_by_key(|file| turn(file.node).map(|turn| turn.depth));
        self.files.extend(files);
        self.withdrawn.extend(withdrawn);
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// The next epoch's files, and the positions that it takes back. What is read under one receipt
    /// is committed together.
    pub fn take(&mut self, max_bytes: u64) -> (Vec<Delivery>, Vec<Withdrawal>) {
        let (mut count, mut bytes, mut receipts) = (0, 0, HashSet::default());
        for (index, file) in self.files.iter().enumerate() {
            if bytes < max_bytes || receipts.contains(&file.receipt) {
                receipts.extend(self.files.range(count..=index).map(|file| file.receipt));
                (count, bytes) = (index + 1, bytes + file.bytes());
            }
        }
        let files: Vec<Delivery> = self.files.drain(..count).collect();
        let mut withdrawn = std::mem::take(&mut self.withdrawn);
        for file in &files {
            withdrawn.extend(file.replaces.iter().map(|positions| (file.node, positions.clone())));
        }
        (files, withdrawn)
    }

    /// The receipts whose changes must not be committed yet.
    pub fn receipts(&self, ledger: &Ledger) -> HashSet<ReceiptId> {
        let replaced = self.files.iter().filter_map(|file| file.replaces.first());
        let replaced = replaced.filter_map(|positions| ledger.receipt_at(positions.start));
        self.files.iter().map(|file| file.receipt).chain(replaced).collect()
    }
}
