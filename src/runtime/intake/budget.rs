//! Limits what the files of one admission may keep in memory until their epoch, and how many there
//! may be.
//!
//! Proofs, bound files and the ledger's changes each get a share of the budget, and the rest of
//! them waits on disk. So only a file's name, its stamp and a few numbers grow with the files.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytesize::ByteSize;

use super::candidate::Examined;
use crate::error::{Error, Result};
use crate::job::Job;
use crate::ops::shared::spill::Disk;
use crate::plan::Mode;
use crate::runtime::executor::Executor;
use crate::storage::sources;
use crate::storage::spool::Spool;

/// A proven or a bound file takes about this much memory, and this much more for each column.
const FILE_BYTES: [usize; 2] = [3 << 10, 192];
/// A file whose proof is on disk takes at most this much, while it is listed, admitted or read.
const SPOOLED_FILE_BYTES: usize = 512;
/// A cluster keeps every file bound, and its proof beside it.
const SHARED_FILE_BYTES: usize = 6 << 10;
/// The program itself needs this part of the budget, so the files cannot use it.
const PROGRAM_BYTES: usize = 24 << 20;
/// Beyond this much, reading a file again costs less than the fresh memory in which to keep it.
const CHEAP_TEXT_BYTES: usize = 8 << 20;

/// Bytes that several threads draw on.
pub struct Quota(AtomicUsize);

impl Quota {
    pub fn take(&self, amount: usize) -> bool {
        self.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(amount)).is_ok()
    }
}

pub struct AdmissionBudget {
    /// Proofs, bound files and the ledger's changes may each take this many bytes.
    pub share: usize,
    /// The surveys may keep this much more text, of which `cheap_text` may be cheap to read again.
    text: Quota,
    cheap_text: Quota,
    /// A large file stays open while these last, so that a rename or a deletion cannot disturb it.
    pub descriptors: Quota,
    pub proven: Quota,
    pub bound: Quota,
    pub spool: Arc<Spool>,
    pub disk: Arc<dyn Disk>,
}

impl AdmissionBudget {
    pub fn new(job: &Job, mode: Mode) -> Self {
        let (share, budget) = (job.settings.total_memory() / 32, job.budget(mode));
        let (text, disk) = (budget.kept_bytes(), budget.disk);
        Self {
            share,
            text: Quota(text.into()),
            cheap_text: Quota(CHEAP_TEXT_BYTES.into()),
            descriptors: Quota(sources::files::spare_descriptors().into()),
            proven: Quota(share.into()),
            bound: Quota(share.into()),
            spool: Spool::new(disk.clone()),
            disk,
        }
    }

    /// Says whether a survey may keep this much text. Text `is_cheap` if it lies on a disk as it is.
    pub fn keep_text(&self, bytes: usize, is_cheap: bool) -> bool {
        (!is_cheap || self.cheap_text.take(bytes)) && self.text.take(bytes)
    }
}

impl Examined {
    /// Estimates the memory that the file takes, without the text that its survey keeps.
    pub(super) fn bytes(&self) -> usize {
        FILE_BYTES[0] + FILE_BYTES[1] * self.survey.header().columns.len()
    }
}

/// Refuses more files at once than the budget has room to list.
pub fn require_room(executor: &Executor, files: usize) -> Result<()> {
    let settings = &executor.job.settings;
    let budget = settings.total_memory().max(settings.least_memory());
    let (each, who) = match executor.is_cluster() {
        true => (SHARED_FILE_BYTES, "a cluster"),
        false => (SPOOLED_FILE_BYTES, "a job"),
    };
    let most = (budget - PROGRAM_BYTES) / each;
    if files <= most {
        return Ok(());
    }
    let needed = (PROGRAM_BYTES + files * each).div_ceil(1 << 20);
    Err(Error::Usage(format!(
        "{files} files were found together, and with {} of memory {who} can take {most} at once; \
         give it `--memory {needed}MiB` or more",
        ByteSize(settings.total_memory() as u64)
    )))
}
