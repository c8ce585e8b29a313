//! Backpressure, which both hosts apply in the same way: by credit, in bytes.
//!
//! A receiver grants credit, a sender spends each message's weight, and the receiver grants that again
//! when it has taken the message in. A sender may overdraw by one step's output, so a message of any
//! size gets through, and then waits. It only ever waits for a stage downstream, and a join never
//! withholds credit to order its inputs, so there is no cycle to deadlock on.

use std::sync::atomic::{AtomicIsize, Ordering::SeqCst};

use tokio::sync::Notify;

pub struct Credit {
    bytes: AtomicIsize,
    granted: Notify,
}

impl Credit {
    pub fn new(bytes: usize) -> Self {
        Self { bytes: AtomicIsize::new(bytes as isize), granted: Notify::new() }
    }

    pub fn spend(&self, bytes: usize) {
        self.bytes.fetch_sub(bytes as isize, SeqCst);
    }

    pub fn grant(&self, bytes: usize) {
        if self.bytes.fetch_add(bytes as isize, SeqCst) < 0 {
            self.granted.notify_waiters();
        }
    }

    pub fn is_overdrawn(&self) -> bool {
        self.bytes.load(SeqCst) < 0
    }

    /// Waits until the credit is no longer overdrawn.
    pub async fn wait(&self) {
        // The future is made before the check, so that it hears of a grant in between.
        while let granted = self.granted.notified()
            && self.is_overdrawn()
        {
            granted.await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_sender_waits_until_its_overdraft_is_paid_back() {
        let credit = Credit::new(10);
        credit.spend(25);
        let mut wait = std::pin::pin!(credit.wait());
        assert_eq!(wait.as_mut().now_or_never(), None);
        credit.grant(14);
        assert_eq!(wait.as_mut().now_or_never(), None);
        credit.grant(1);
        assert_eq!(wait.now_or_never(), Some(()));
    }
}
