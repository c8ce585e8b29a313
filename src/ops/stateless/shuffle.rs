//! Sends each row to the worker that owns its key. The workers share the batch, which is not copied.

use std::sync::Arc;

use crate::ops::operator::{Message, Port};
use crate::ops::shared::keys::{Keyed, owner};

pub fn to_owners(port: Port, rows: Keyed, workers: usize, mut send: impl FnMut(usize, Message)) {
    if workers == 1 {
        return send(0, Message::Rows(port, Arc::new(rows), None));
    }
    let mut selections = empty_selections(rows.batch.rows, workers);
    for (row, &hash) in (0..).zip(&rows.keys.hashes) {
        selections[owner(hash, workers)].push(row);
    }
    send_selections(port, rows, selections, send);
}

/// Makes a list for each worker, with room for a little more than an even share of the rows.
pub fn empty_selections(rows: usize, workers: usize) -> Vec<Vec<u32>> {
    (0..workers).map(|_| Vec::with_capacity(rows / workers + rows / 16)).collect()
}

/// `selections` has one list of rows for each worker.
pub fn send_selections(
    port: Port,
    rows: Keyed,
    selections: Vec<Vec<u32>>,
    mut send: impl FnMut(usize, Message),
) {
    let rows = Arc::new(rows);
    for (worker, own) in selections.into_iter().enumerate().filter(|(_, own)| !own.is_empty()) {
        send(worker, Message::Rows(port, rows.clone(), Some(own)));
    }
}
