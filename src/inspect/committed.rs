//! Opens the last commit of a job, without its lock. The manifest and the ledger that this gives
//! are always of one commit.

use crate::data::Micros;
use crate::error::Result;
use crate::job::{Job, Purpose, Settings, Topology};
use crate::protocol::manifest::Manifest;
use crate::protocol::outputs::Token;
use crate::storage::ledger::LedgerFiles;

pub fn well_formed(topology: &Topology, settings: &Settings) -> Result<Job> {
    let job = Job::open(topology, settings, Purpose::Inspect)?;
    job.refuse(job.graph.problems.clone()).map(|()| job)
}

/// Gives an empty manifest before the first commit.
pub fn manifest(job: &Job) -> Result<Manifest> {
    Ok(job.state()?.manifest()?.unwrap_or_else(|| Manifest::new(Token::new(true, 0))))
}

/// Opens the last commit's manifest and ledger. It tries again if a running `watch` replaces the
/// ledger's logs between the two reads.
pub fn committed(job: &Job) -> Result<(Manifest, LedgerFiles)> {
    loop {
        let seen = manifest(job)?;
        match LedgerFiles::open(job.state()?, &seen.receipts) {
            Err(_) if manifest(job)?.receipts != seen.receipts => {}
            files => return Ok((seen, files?)),
        }
    }
}

/// Gives the time by the clock of `watch`, which may be ahead of the system's.
pub fn now(manifest: &Manifest) -> Micros {
    (jiff::Timestamp::now().as_microsecond() + manifest.clock_offset).max(manifest.now)
}

/// Writes a time of the clock of `watch` as the system's clock has it, in UTC.
pub fn time_text(manifest: &Manifest, time: Micros) -> String {
    let time = jiff::Timestamp::from_microsecond(time.saturating_sub(manifest.clock_offset));
    format!("{:.3}", time.unwrap_or_default())
}
