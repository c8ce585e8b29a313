//! Spreads the coordinator's own work over threads, between two epochs.

use std::sync::Mutex;

use crate::error::Result;
use crate::stage::Control;
use crate::storage::locked;

/// Gives the results in the order of `items`. The calling thread is one of the `threads`, so a single
/// item starts none. A stop ends the work early, with an error.
pub fn map<T: Send, U: Send>(
    items: Vec<T>,
    threads: usize,
    control: &Control,
    work: impl Fn(T) -> U + Sync,
) -> Result<Vec<U>> {
    let helpers = threads.min(items.len()).saturating_sub(1);
    let queue = Mutex::new(items.into_iter().enumerate());
    let next = || locked(&queue).next().filter(|_| control.check().is_ok());
    let drain =
        || std::iter::from_fn(next).map(|(index, item)| (index, work(item))).collect::<Vec<_>>();
    let mut results = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..helpers).map(|_| scope.spawn(drain)).collect();
        let mut results = drain();
        for thread in threads {
            results.extend(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    control.check()?;
    results.sort_by_key(|(index, _)| *index);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}
