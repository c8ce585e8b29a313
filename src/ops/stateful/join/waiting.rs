//! Lists how an epoch changed the rows that wait in a join of streams, for `NAME.waiting` and
//! `NAME.waiting_right`.

use super::matching::JoinState;
use crate::data::Change;
use crate::ops::operator::{Emit, Outlet, Port};
use crate::ops::shared::state::{Ref, Store};

/// The lists hold what has not been emitted yet.
pub struct WaitingChanges(Vec<(Port, Change, std::vec::IntoIter<Ref>)>);

fn store_of(state: &JoinState, port: Port) -> &Store {
    if port == Port::Main { &state.left } else { &state.right.rows }
}

impl WaitingChanges {
    /// The epoch must have stored, marked and removed all its rows, and not have been saved.
    pub fn new(state: &JoinState) -> Self {
        let mut lists = Vec::new();
        let is_read = |port: &Port| state.spec.streaming && state.spec.side(*port).shows_waiting;
        for port in [Port::Main, Port::Right].into_iter().filter(is_read) {
            let store = store_of(state, port);
            let is_waiting = |at: &Ref| !store.is_marked(*at);
            let came = store.table().live_from(store.fresh_from()).filter(is_waiting);
            let matched = store.remarked().iter().copied().filter(|&at| at < store.fresh_from());
            let left = store.removed().iter().copied().filter(is_waiting).chain(matched);
            lists.push((port, Change::Insert, Vec::from_iter(came).into_iter()));
            lists.push((port, Change::Retract, Vec::from_iter(left).into_iter()));
        }
        Self(lists)
    }

    pub fn next_batch(&mut self, state: &JoinState) -> Option<Emit> {
        self.0.retain(|(.., rows)| rows.len() > 0);
        let (port, change, rows) = self.0.last_mut()?;
        let store = store_of(state, *port);
        let mut batch = store.read(&store.one_batch(rows)).batch;
        batch.columns.truncate(state.spec.side(*port).in_pairs.len());
        batch.change = *change;
        Some(Emit::Rows(Outlet::waiting(*port), batch))
    }
}
