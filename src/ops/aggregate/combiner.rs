//! Folds rows into partial aggregates before the shuffle, and steps aside when keys hardly repeat.

use std::sync::Arc;

use super::{AggregateSpec, Groups};
use crate::ops::keys::Keyed;
use crate::ops::operator::{OpError, Parcel, Port, Worker};
use crate::ops::route::{Route, Router};

/// The table is sent on at this size, which keeps it in the cache.
const MAX_GROUPS: usize = 1 << 16;
/// A table that did not halve its rows is followed by this many that pass by untouched.
const BYPASS_ROWS: usize = 64 * MAX_GROUPS;

pub struct Combiner {
    spec: Arc<AggregateSpec>,
    workers: usize,
    router: Router,
    groups: Groups,
    rows_folded: usize,
    bypass_rows: usize,
    sent: u64,
}

impl Combiner {
    pub fn new(spec: Arc<AggregateSpec>, worker: Worker) -> Self {
        Self {
            workers: worker.count,
            router: Router::new(Route::Owner, worker),
            groups: Groups::new(&spec),
            spec,
            rows_folded: 0,
            bypass_rows: 0,
            sent: 0,
        }
    }

    pub fn push(
        &mut self,
        mut rows: Keyed,
        max_bytes: usize,
        mut send: impl FnMut(usize, Parcel),
    ) -> Result<(), OpError> {
        if self.bypass_rows > 0 {
            self.bypass_rows = self.bypass_rows.saturating_sub(rows.batch.rows);
            self.sent += rows.batch.rows as u64;
            // No row fails from here on.
            rows.batch.raw = None;
            if self.spec.placement.is_none() {
                self.router.route(Port::Main, rows, send);
                return Ok(());
            }
            let (by_owner, rows) = (self.spec.by_owner(&rows.keys, self.workers), Arc::new(rows));
            for (worker, owned) in (0..).zip(by_owner).filter(|(_, owned)| !owned.is_empty()) {
                send(worker, Parcel::Rows(Port::Main, rows.clone(), Some(owned)));
            }
            return Ok(());
        }
        self.groups.add(&rows)?;
        self.rows_folded += rows.batch.rows;
        if self.groups.live() >= MAX_GROUPS || self.groups.bytes() >= max_bytes {
            if self.rows_folded < 2 * self.groups.live() {
                self.bypass_rows = BYPASS_ROWS;
            }
            self.flush(send);
        }
        Ok(())
    }

    pub fn flush(&mut self, mut send: impl FnMut(usize, Parcel)) {
        if self.groups.live() == 0 {
            return;
        }
        let groups = std::mem::replace(&mut self.groups, Groups::new(&self.spec));
        let all: Vec<u32> = (0..groups.live() as u32).collect();
        let by_owner = self.spec.by_owner(&groups.keys(&all), self.workers);
        for (worker, owned) in by_owner.iter().enumerate().filter(|(_, owned)| !owned.is_empty()) {
            send(worker, Parcel::Partials(groups.fold(owned)));
        }
        self.sent += all.len() as u64;
        self.rows_folded = 0;
    }

    /// The rows and partials sent on since the last call.
    pub fn take_sent(&mut self) -> u64 {
        std::mem::take(&mut self.sent)
    }
}
