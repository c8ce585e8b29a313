//! The commands that only look: `init`, `check`, `status`, `pending`, `why` and `wait`. They read
//! input headers and committed state, take no lock, and see one whole commit whether or not a
//! `watch` is running. Only `resolve` writes, and it leaves just a request.

mod activity;
mod asked;
mod check;
mod edits;
mod files;
mod hints;
mod init;
mod parts;
mod pending;
mod rejects;
pub mod report;
mod reread;
mod rows;
mod snapshot;
mod why;

pub(crate) use check::check_job;
pub use check::{Checked, check};
pub(crate) use edits::{fit_state, require_own_output};
pub(crate) use files::wait_in;
pub use files::{resolve, wait};
pub(crate) use hints::mismatches;
pub use init::suggest;
pub use pending::{PendingOptions, pending};
pub use rejects::recent_rejects;
use report::{FileReceipt, Status};
pub use why::why;

use crate::error::Result;
use crate::job::{Job, Settings, Topology};
use crate::protocol::manifest::Manifest;
use crate::protocol::outputs::Token;
use crate::storage::ledger::LedgerFiles;

/// The counts and the held files, as of the last commit.
pub fn status(topology: &Topology, settings: &Settings) -> Result<Status> {
    status_of(&well_formed(topology, settings)?)
}

pub(crate) fn status_of(job: &Job) -> Result<Status> {
    let mut status = Status::new(&job.graph, &manifest(job)?, job.state()?.is_locked());
    let absent = if status.running { job.state()?.absent()? } else { Vec::new() };
    if !absent.is_empty() {
        status.cluster.get_or_insert_default().waiting_for = absent;
    }
    Ok(status)
}

/// Gives a receipt for each file that has been read, earliest first.
pub fn receipts(topology: &Topology, settings: &Settings) -> Result<Vec<FileReceipt>> {
    let (_, files) = committed(&well_formed(topology, settings)?)?;
    let all = files.ledger.receipts().map(|(_, receipt)| FileReceipt::new(&receipt)).collect();
    files.check().map(|()| all)
}

fn well_formed(topology: &Topology, settings: &Settings) -> Result<Job> {
    let job = Job::new(topology, settings);
    job.refuse(job.graph.problems.clone()).map(|()| job)
}

/// Gives an empty manifest before the first commit.
fn manifest(job: &Job) -> Result<Manifest> {
    Ok(job.state()?.manifest()?.unwrap_or_else(|| Manifest::new(Token::new(true, 0))))
}

/// Opens the last commit's manifest and ledger. It tries again if a running `watch` replaces the
/// ledger's logs between the two reads.
fn committed(job: &Job) -> Result<(Manifest, LedgerFiles)> {
    loop {
        let seen = manifest(job)?;
        match LedgerFiles::open(job.state()?, &seen.receipts) {
            Err(_) if manifest(job)?.receipts != seen.receipts => {}
            files => return Ok((seen, files?)),
        }
    }
}
