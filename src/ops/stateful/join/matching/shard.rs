//! The right rows of the keys that one worker owns. Other workers read them while they are lent.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;

use crate::ops::shared::state::{Ref, Store};

pub struct Shard {
    pub rows: Store,
    /// Counts the pairs that each key has made in this epoch on all workers, by the key's newest
    /// row.
    pairs: Mutex<HashMap<Ref, Arc<AtomicU64>>>,
}

impl Shard {
    pub fn shared(rows: Store) -> Arc<Self> {
        Arc::new(Self { rows, pairs: Mutex::default() })
    }

    pub fn rows_mut(this: &mut Arc<Self>) -> &mut Store {
        &mut Arc::get_mut(this).expect("a shard changes only while it is not lent").rows
    }

    pub fn pairs_of(&self, head: Ref) -> Arc<AtomicU64> {
        self.pairs.lock().unwrap_or_else(PoisonError::into_inner).entry(head).or_default().clone()
    }

    pub fn forget_pairs(&self) {
        self.pairs.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }
}
