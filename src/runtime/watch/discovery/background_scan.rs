//! The full scans behind the hints. Each has a thread, so that a large folder holds up no arrival.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, TryRecvError};

use crate::job::{Feed, Job};
use crate::protocol::ledger::Ledger;
use crate::storage::notify::Hint;
use crate::storage::sources::Scan;

pub struct BackgroundScans {
    /// `None` ends the lookout's wait.
    wake: Option<mpsc::Sender<Option<Hint>>>,
    /// By source.
    under_way: BTreeMap<String, mpsc::Receiver<Scan>>,
}

impl BackgroundScans {
    pub fn new(wake: Option<mpsc::Sender<Option<Hint>>>) -> Self {
        Self { wake, under_way: BTreeMap::new() }
    }

    /// False if no thread is to be had.
    pub fn start(&mut self, job: &Arc<Job>, feed: &Feed, ledger: &Ledger) -> bool {
        let Some(wake) = self.wake.clone() else { return false };
        let (job, source, ledger) = (job.clone(), feed.name.clone(), ledger.clone());
        let (send, found) = mpsc::channel();
        let background_scan = move || {
            let feed = &job.feeds[&source];
            let mut scan = feed.scanner.scan(None);
            scan.files.retain(|(name, stamp)| !ledger.is_unchanged(&feed.key(name), stamp));
            _ = send.send(scan);
            _ = wake.send(None);
        };
        let has_started =
            std::thread::Builder::new().name("scan".into()).spawn(background_scan).is_ok();
        self.under_way.extend(has_started.then(|| (feed.name.clone(), found)));
        has_started
    }

    /// What a finished scan found, without the files that are as they were read. It may be outdated.
    pub fn take(&mut self, feed: &Feed) -> Option<Scan> {
        let scan = match self.under_way.get(&feed.name)?.try_recv() {
            Ok(scan) => scan,
            Err(TryRecvError::Empty) => return None,
            Err(TryRecvError::Disconnected) => feed.scanner.scan(None),
        };
        self.abandon(feed);
        Some(scan)
    }

    pub fn abandon(&mut self, feed: &Feed) {
        self.under_way.remove(&feed.name);
    }
}
