//! Runs the periodic full scans, which find the files that notifications missed.
//!
//! Each scan has its own thread, so a large folder delays no arrival. Its result may therefore be
//! out of date, and the caller has to confirm it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, TryRecvError};

use super::deletions;
use crate::error::Result;
use crate::job::{Job, JobSource};
use crate::protocol::FileKey;
use crate::protocol::ledger::Ledger;
use crate::storage::folder_watcher::Hint;
use crate::storage::sources::Scan;

/// A scan of a whole source, and the paths whose files it has missed.
pub type ScanResult = (Scan, Vec<FileKey>);

pub fn scan_all(source: &JobSource, ledger: &Ledger) -> Result<ScanResult> {
    let scan = source.scanner.scan(None);
    deletions::missing(source, ledger, &scan).map(|missing| (scan, missing))
}

pub struct BackgroundScans {
    /// Sending `None` wakes discovery when a scan has finished.
    wake: Option<mpsc::Sender<Option<Hint>>>,
    /// Each source has at most one scan under way.
    under_way: BTreeMap<String, mpsc::Receiver<Result<ScanResult>>>,
}

impl BackgroundScans {
    pub fn new(wake: Option<mpsc::Sender<Option<Hint>>>) -> Self {
        Self { wake, under_way: BTreeMap::new() }
    }

    /// Returns false if no thread was started, in which case the caller has to scan.
    pub fn start(&mut self, job: &Arc<Job>, source: &JobSource, ledger: &Ledger) -> bool {
        let Some(wake) = self.wake.clone() else { return false };
        let (job, source_name, ledger) = (job.clone(), source.name.clone(), ledger.clone());
        let (send, found) = mpsc::channel();
        let run = move || {
            let source = &job.sources[&source_name];
            let mut found = scan_all(source, &ledger);
            if let Ok((scan, _)) = &mut found {
                // The caller checks each file that is left, and so meets any failure of the ledger itself.
                scan.files.retain(|(name, stamp)| {
                    !matches!(ledger.is_unchanged(&source.key(name), stamp), Ok(true))
                });
            }
            _ = send.send(found);
            _ = wake.send(None);
        };
        let has_started = std::thread::Builder::new().name("scan".into()).spawn(run).is_ok();
        self.under_way.extend(has_started.then(|| (source.name.clone(), found)));
        has_started
    }

    /// Takes the result of a finished scan, without the files that are unchanged since they were
    /// read.
    pub fn take(&mut self, source: &JobSource, ledger: &Ledger) -> Option<Result<ScanResult>> {
        let scan = match self.under_way.get(&source.name)?.try_recv() {
            Ok(scan) => scan,
            Err(TryRecvError::Empty) => return None,
            Err(TryRecvError::Disconnected) => scan_all(source, ledger),
        };
        self.abandon(source);
        Some(scan)
    }

    pub fn abandon(&mut self, source: &JobSource) {
        self.under_way.remove(&source.name);
    }
}
