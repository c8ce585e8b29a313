//! Brings the ledger of a format-1 state up to date, at the first start.
//!
//! Format 1 had no index by content and no history. Both are derived here from its receipts, in
//! commits of their own, so that memory stays small and a crash loses little.

use std::path::Path;

use super::checkpoints::Checkpoints;
use crate::data::Micros;
use crate::error::Result;
use crate::format::Format;
use crate::job::Job;
use crate::protocol::ReceiptId;
use crate::protocol::history::{Commit, Outcome, Reading};
use crate::protocol::ledger::{Disposition, Receipt, Scope};
use crate::protocol::manifest::Manifest;

const RECEIPTS_PER_COMMIT: usize = 10_000;

/// The last commit's output must have been published.
pub fn index_receipts(job: &Job, checkpoints: &mut Checkpoints) -> Result<()> {
    while let Some(first) = checkpoints.manifest.unindexed {
        let last = &checkpoints.manifest;
        let mut next =
            Manifest { commit: last.commit + 1, publications: Vec::new(), ..last.clone() };
        let mut ledger = checkpoints.receipts.ledger.clone();
        let mut receipts: Vec<_> =
            ledger.receipts_from(first).take(RECEIPTS_PER_COMMIT + 1).collect::<Result<_, _>>()?;
        next.unindexed =
            receipts.drain(RECEIPTS_PER_COMMIT.min(receipts.len())..).next().map(|it| it.0);
        for (id, Receipt { key, extent, line_counts, disposition, .. }) in &receipts {
            let Some(source) = job.sources.get(&key.source) else { continue };
            let scope =
                Scope { source: &key.source, partitions: source.partitions(Path::new(&key.name)) };
            if line_counts.rows > 0 {
                ledger.index_content(&scope, extent.hash, *id);
                if *disposition == Disposition::Kept {
                    ledger.index_name(&scope, &key.name, *id)?;
                }
            }
            let state = next.sources.entry(key.source.clone()).or_default();
            state.latest = Some(*id);
            let format = source.options.format.or(Format::from_path(&key.name.to_string_lossy()));
            if extent.lines > 0 && !matches!(format, Some(Format::Parquet | Format::Xlsx)) {
                state.line_ends.count(extent.has_final_newline());
            }
        }
        if !receipts.is_empty() {
            ledger.add_commit(next.commit, &approximate_history(receipts, next.now));
        }
        let written = checkpoints.receipts.record(&Default::default(), &mut next)?;
        checkpoints.commit(next, written)?;
    }
    Ok(())
}

/// All that is known of these receipts is that they had been read by `now`.
pub fn approximate_history(
    receipts: impl IntoIterator<Item = (ReceiptId, Receipt)>,
    now: Micros,
) -> Commit {
    let steps = |(receipt, Receipt { extent, line_counts, .. }): (ReceiptId, Receipt)| {
        let step =
            move |outcome| Reading { receipt, until: extent.bytes, outcome, replaces: Vec::new() };
        // Only ignoring a version gave a receipt other lines than it had counted.
        let was_ignored =
            line_counts.header + line_counts.rows + line_counts.continued + line_counts.skipped
                != extent.lines;
        [step(Outcome::Read)].into_iter().chain(was_ignored.then(|| step(Outcome::Overwritten)))
    };
    Commit {
        is_approximate: true,
        ..Commit::new(now, Micros::MIN, receipts.into_iter().flat_map(steps).collect())
    }
}
