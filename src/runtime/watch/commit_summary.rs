//! Logs what a commit changed, which it finds by comparing the manifests before and after.

use crate::error::Result;
use crate::protocol::FileKey;
use crate::protocol::ledger::Ledger;
use crate::protocol::manifest::{Manifest, NodeState};
use crate::runtime::intake::TakenBack;
use crate::stage::{InputSplit, RejectCause, Work};

pub struct CommitSummary {
    waiting: u64,
    /// Each entry has a node's title, and the number of its rows that found no partner in this
    /// commit.
    unmatched: Vec<(String, u64)>,
    released: Vec<FileKey>,
}

impl CommitSummary {
    pub fn between(old: &Manifest, new: &Manifest) -> Self {
        let unmatched = |node: &NodeState| node.counts.unmatched + node.counts.unmatched_right;
        let newly_unmatched = new.nodes.iter().filter_map(|(title, node)| {
            let rows = unmatched(node).saturating_sub(old.nodes.get(title).map_or(0, unmatched));
            (rows > 0).then(|| (title.clone(), rows))
        });
        Self {
            waiting: new.nodes.values().map(|it| it.levels.waiting + it.levels.waiting_right).sum(),
            unmatched: newly_unmatched.collect(),
            released: old.held.keys().filter(|key| !new.held.contains_key(key)).cloned().collect(),
        }
    }

    pub fn log(&self, work: &Work, rejected: u64) {
        let (commit, waiting) = (work.epoch.number, self.waiting);
        for FileKey { name, source } in &self.released {
            tracing::info!(commit, source, "no longer holding {}", name.display());
        }
        if let Some(Ok((last, _))) = work.files().last().map(InputSplit::version) {
            let rows: u64 = work.files().map(|file| file.line_counts().rows).sum();
            let (files, last) = (work.files().count(), last.name.display());
            tracing::info!(commit, files, rows, rejected, waiting, "committed {last}");
        }
        for (node, rows) in &self.unmatched {
            tracing::info!(commit, node, rows, "rows found no partner");
        }
        if let Some(RejectCause { file, line, reason, .. }) = work.rejects.causes().first() {
            tracing::warn!(
                commit,
                "rejected {rejected} row(s), such as {file}, line {line}: {reason}"
            );
        }
    }
}

pub fn log_taken_back(ledger: &Ledger, taken_back: &[TakenBack]) -> Result<()> {
    for old in taken_back {
        let (receipt, version) = (ledger.receipt(old.receipt)?, ledger.version(old.receipt)?);
        let verb = if version.withdrawal.is_some() { "withdrew" } else { "replaced" };
        let (commit, rows) = (version.taken_back_in, receipt.line_counts.rows);
        tracing::info!(
            commit,
            version = version.number,
            rows,
            "{verb} {}",
            receipt.key.name.display()
        );
    }
    Ok(())
}
