//! Matches the files that are there now to the receipts of the old ledger.
//!
//! A file is matched by its content wherever possible, so it may have been moved or compressed. Only
//! a file that matches no receipt counts as a correction of what was read at its path.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::Path;

use twox_hash::XxHash3_128;

use super::history::History;
use crate::data::codec;
use crate::error::Result;
use crate::job::{Job, JobSource};
use crate::protocol::ledger::Disposition;
use crate::protocol::rotation::{is_named_after, is_rotated};
use crate::protocol::{FileKey, ReceiptId};
use crate::runtime::intake::Candidate;

/// What matching needs to know of an input.
pub struct InputIdentity {
    /// This receipt was last read at the file's path, or was archived under its name.
    pub listed: Option<ReceiptId>,
    /// The file starts with all the content of this receipt.
    pub continues: Option<ReceiptId>,
    /// This hash covers the content and its scope. A file that would be held has none.
    pub content: Option<u128>,
}

#[derive(Clone, Copy)]
pub struct Match {
    /// The file has this index among the inputs.
    pub input: usize,
    /// The file stands where the receipt's did, with other content.
    pub has_changed: bool,
}

/// Equal content in another source or in another Hive partition gives another hash.
pub fn scoped_hash(job: &Job, key: &FileKey, hash: u128) -> u128 {
    let partitions = job.sources[&key.source].partitions(Path::new(&key.name));
    let partitions = Vec::from_iter(partitions.iter().map(|it| (&it.key, &it.value)));
    XxHash3_128::oneshot(&codec::encode(&(&key.source, partitions, hash)))
}

/// Whether a file with the old content of `changed` was copied before a correction. A file that was
/// renamed, archived or rotated is the original itself. With `corrections`, so is a copy that has a
/// name of its own.
pub fn is_backup(
    history: &History,
    source: &JobSource,
    copy: &Candidate,
    changed: &Candidate,
) -> Result<bool> {
    let Some(original) = history.link(&changed.key)?.map(|link| link.stamp.identity) else {
        return Ok(false);
    };
    let (name, follows) = (&changed.key.name, source.config.readiness.follow);
    Ok(copy.archived.is_none()
        && (source.config.corrections.is_none() || is_named_after(&copy.key.name, name))
        && changed.archived.is_none()
        && original != copy.stamp.identity
        && !is_rotated(&copy.key.name, name, follows, original != changed.stamp.identity))
}

/// `outranks` tells whether a changed input takes a receipt from an input that has its old content.
pub fn match_up(
    job: &Job,
    history: &History,
    files: Vec<InputIdentity>,
    outranks: impl Fn(usize, usize, ReceiptId) -> Result<bool>,
) -> Result<HashMap<ReceiptId, Match>> {
    let mut matches = HashMap::with_capacity(history.ids().len());
    for (input, file) in files.iter().enumerate().rev() {
        matches.extend(file.continues.map(|id| (id, Match { input, has_changed: false })));
    }
    let mut by_content = Vec::from_iter(0..files.len());
    by_content.sort_unstable_by_key(|&input| (files[input].content, input));
    let mut is_taken = vec![false; files.len()];
    matches.values().for_each(|found| is_taken[found.input] = true);
    for id in history.ids().rev() {
        let Entry::Vacant(unmatched) = matches.entry(id) else { continue };
        let receipt = history.receipt(id)?;
        let content = Some(scoped_hash(job, &receipt.key, receipt.extent.hash));
        let first = by_content.partition_point(|&input| files[input].content < content);
        let mut equal = by_content[first..].iter().take_while(|&&it| files[it].content == content);
        // A lookup may have had the same content twice, but any other file gives its rows only once.
        let is_free = |&&input: &&usize| {
            receipt.disposition == Disposition::Replaced
                || !std::mem::replace(&mut is_taken[input], true)
        };
        if let Some(&input) = equal.find(is_free) {
            unmatched.insert(Match { input, has_changed: false });
        }
    }
    for (input, file) in files.iter().enumerate().filter(|(input, _)| !is_taken[*input]) {
        let Some(id) = file.listed.filter(|_| file.continues.is_none()) else { continue };
        if history.receipt(id)?.disposition != Disposition::Replaced
            && matches.get(&id).map_or(Ok(true), |copy| outranks(input, copy.input, id))?
        {
            matches.insert(id, Match { input, has_changed: true });
        }
    }
    Ok(matches)
}
