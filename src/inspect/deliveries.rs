//! Lists the files that a `watch` has read, the newest first and a page at a time. A page costs the same
//! however many files there are, and a search takes one pass over their names.

use serde::Serialize;

use super::committed::{committed, well_formed};
use super::page::{Page, TextSearch};
use super::receipts::FileReceipt;
use crate::error::Result;
use crate::job::{Settings, Topology};
use crate::protocol::ReceiptId;

/// One page of the files that have been read.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Deliveries {
    /// The page is as of this commit.
    pub commit: u64,
    /// The file that was found last comes first.
    pub files: Vec<Delivery>,
    /// The next page starts here.
    pub next: Option<u64>,
}

/// One version of a file.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Delivery {
    #[serde(flatten)]
    pub receipt: FileReceipt,
    /// The file has had this many versions.
    pub versions: u64,
    /// The content was also found under these names, after a move or as a copy, and was not read again.
    pub other_names: Vec<String>,
    /// The user had the version ignored.
    pub is_skipped: bool,
}

/// A page of the files whose path or source contains `search`, in any letter case.
pub fn deliveries(
    topology: &Topology,
    settings: &Settings,
    search: &str,
    Page { from, limit }: Page,
) -> Result<Deliveries> {
    let (manifest, files) = committed(&well_formed(topology, settings)?)?;
    let ledger = &files.ledger;
    // A page starts below a receipt, so files that come meanwhile do not shift the later pages.
    let (end, count) = (if from == 0 { ReceiptId::MAX } else { from }, limit.saturating_add(1));
    let mut ids = match search {
        "" => ledger.newest_receipts(end, count)?,
        text => {
            let search = TextSearch::new(text)?;
            ledger.newest_receipts_named(end, count, |name| search.finds(name))?
        }
    };
    let has_more = ids.len() > limit;
    ids.truncate(limit);
    let describe = |&id: &ReceiptId| {
        let receipt = ledger.receipt(id)?;
        let mut names = ledger.names_of(id)?;
        names.retain(|name| *name != receipt.key.name);
        Ok(Delivery {
            other_names: names.iter().map(|name| name.to_string_lossy().into()).collect(),
            receipt: FileReceipt::of(ledger, id, &receipt, &manifest)?,
            versions: ledger.version(ledger.latest_version(id)?)?.number,
            is_skipped: receipt.line_counts.rows == 0 && !receipt.is_blank(),
        })
    };
    Ok(Deliveries {
        commit: manifest.commit,
        files: ids.iter().map(describe).collect::<Result<_>>()?,
        next: ids.last().copied().filter(|_| has_more),
    })
}
