//! Tells what a file is by its unpacked content, wherever it turns up and whatever it is called.
//!
//! Content that was read before is the same file if the earlier one has vanished, and a duplicate if
//! that one is still there or was removed by `after`. This one rule covers moves, compression and
//! log rotation. A lookup may repeat itself on purpose, so there only backups are passed over.

use std::path::Path;

use super::rotation::is_repacked;
use super::{Candidate, Examined, Intake, NotReadable, Unfinished};
use crate::format::Relation;
use crate::plan::Mode;
use crate::protocol::arrival::{OnChange, OnDuplicate};
use crate::protocol::decision::{Finding, Resolution};
use crate::protocol::ledger::{Disposition, Receipt, Result, Scope};
use crate::protocol::{FileKey, ReceiptId};

/// A finding, and the receipt that it is about.
pub type Identified = (Finding, Option<ReceiptId>);

impl Intake {
    pub fn scope<'a>(&self, key: &'a FileKey) -> Scope<'a> {
        let partitions = self.executor.job.sources[&key.source].partitions(Path::new(&key.name));
        Scope { source: &key.source, partitions }
    }

    /// Finds how a file relates to what was read before. The file is examined again if it has to be
    /// read from another offset than `examined` covers.
    pub(super) fn identify(
        &self,
        file: &Candidate,
        examined: &mut Examined,
        on_change: OnChange,
    ) -> Result<Identified, NotReadable> {
        let former = self.former(file, examined)?;
        // An upload that broke off was ignored as that one version, so its successor is read whole.
        if let Some(id) = examined.baseline.filter(|_| examined.survey.relation() != Relation::Same)
            && let receipt = self.ledger.receipt(id)?
            && !receipt.extent.has_final_newline()
            && !receipt.is_blank()
            && !self.ledger.was_read(id)?
        {
            *examined = self.examine(file, &[], None)?;
            return Ok(self.by_content(file, examined, None)?.unwrap_or((Finding::New, None)));
        }
        let is_new_version = former.is_some() && on_change == OnChange::Replace;
        let mut continued = continuation(examined);
        // The rows that were read have the old partition's values, so a move there is a change.
        if let Some((_, own @ Some(id))) = continued
            && self.is_in_other_partition(&file.key, id)?
        {
            if self.present_name(file, id)?.is_none() {
                return Ok((Finding::Changed { cut_line: None }, own));
            }
            continued = None;
        }
        match continued.clone() {
            // The rows of a lookup that is moved back over its successor have been overwritten.
            Some((_, own)) if is_new_version && own != former => {
                *examined = Examined { baseline: own, ..self.examine(file, &[], None)? };
                return Ok((Finding::Changed { cut_line: None }, former));
            }
            // A copy starts out as an empty file, and so may have a blank receipt of its own.
            Some(found @ (_, Some(id))) if !self.ledger.receipt(id)?.is_blank() => {
                return Ok(match found.0 {
                    Finding::Grew => self.completed_copy(file, examined, id)?.unwrap_or(found),
                    _ => found,
                });
            }
            _ => {}
        }
        if examined.survey.has_rows()
            && !is_new_version
            && let Some(found) = self.by_content(file, examined, former)?
        {
            return Ok(found);
        }
        if let Some(found) = continued {
            return Ok(found);
        }
        Ok(match former.or(self.packed_away(file)?) {
            Some(id) if !self.ledger.receipt(id)?.is_blank() => {
                (Finding::Changed { cut_line: None }, Some(id))
            }
            _ => (Finding::New, None),
        })
    }

    /// Finds the receipt that the file is a new version of, unless it turns out to continue that
    /// receipt.
    fn former(&self, file: &Candidate, examined: &Examined) -> Result<Option<ReceiptId>> {
        // Without a time of birth, an inode may be that of a deleted file.
        let is_changed =
            examined.survey.relation() == Relation::Different && file.stamp.identity.born != 0;
        let renamed = examined.baseline.filter(|_| is_changed);
        Ok(match self.predecessor(file)?.or(renamed) {
            Some(id) if self.was_copied_away(file, examined, id)? => None,
            former => former,
        })
    }

    /// Whether a receipt was read in another Hive partition than that of `key`. A name that the
    /// source no longer reads, as after an edit of its `path`, does not count.
    pub fn is_in_other_partition(&self, key: &FileKey, id: ReceiptId) -> Result<bool> {
        let (source, first) =
            (&self.executor.job.sources[&key.source], self.ledger.receipt(id)?.key);
        Ok(first.name != key.name
            && source.partitions(Path::new(&first.name)) != source.partitions(Path::new(&key.name))
            && source.scanner.selection.pattern_of(Path::new(&first.name)).is_some())
    }

    /// Detects a copy that stalled, was read as a file of its own, and has now grown into a
    /// duplicate.
    fn completed_copy(
        &self,
        file: &Candidate,
        examined: &Examined,
        own: ReceiptId,
    ) -> Result<Option<Identified>> {
        let source = self.source(file);
        let is_wanted = source.config.on_duplicate == OnDuplicate::Read
            || self.executor.job.graph.feeds_only_lookups(source.node)
            || self.holds.resolution(&file.key, &file.stamp) == Some(Resolution::AsNew);
        let other =
            self.ledger.with_content(&self.scope(&file.key), examined.survey.extent().hash)?;
        let other = other.filter(|&other| other != own && !is_wanted);
        other.map(|other| Ok((self.copy_of(file, other)?, Some(other)))).transpose()
    }

    fn by_content(
        &self,
        file: &Candidate,
        examined: &mut Examined,
        former: Option<ReceiptId>,
    ) -> Result<Option<Identified>, NotReadable> {
        let (scope, extent) = (self.scope(&file.key), examined.survey.extent().clone());
        let is_lookup = self.executor.job.graph.feeds_only_lookups(self.source(file).node);
        // A file that goes back to an earlier content of its own has changed.
        let is_own_past = |receipt: &Receipt| former.is_some() && receipt.key == file.key;
        if let copied @ Some(id) = self.ledger.with_content(&scope, extent.hash)?
            && !is_own_past(&self.ledger.receipt(id)?)
        {
            if self.outlives(file, examined, id)? {
                return Ok(None);
            }
            let finding = match is_lookup {
                true => self.is_backup(file, id)?.then_some(Finding::Same),
                false => Some(self.copy_of(file, id)?),
            };
            return Ok(finding.map(|finding| (finding, copied)));
        }
        let Some(ends) = examined.survey.ends().filter(|_| self.mode == Mode::Watch) else {
            return Ok(None);
        };
        for id in self.ledger.with_opening(&scope, ends.opening, &file.key.name)? {
            let receipt = self.ledger.receipt(id)?;
            if is_own_past(&receipt) {
                continue;
            }
            let is_rotation = self.is_rotation(file, &receipt)?;
            if is_rotation && self.is_partial_copy(file, &extent, id)? {
                return Ok(Some((Finding::Same, Some(id))));
            }
            if receipt.extent.bytes >= extent.bytes
                || !self.ledger.was_read(id)?
                || is_lookup && !is_repacked(file, &receipt)
                || self.outlives(file, examined, id)?
            {
                continue;
            }
            // A broken upload that `after` has removed is sent again under the same name.
            let is_resent = receipt.key == file.key
                && self.source(file).config.on_duplicate != OnDuplicate::Read;
            // A log may be emptied before its new end is read, so that end is read from its copy.
            if !is_rotation && let Some(name) = self.present_name(file, id)? {
                // The other file has grown too, and its new end is about to be read.
                if self.starts_with(file, &name, &extent) {
                    return Ok(Some((Finding::Duplicate(name.display().to_string()), Some(id))));
                }
                // The comparison proves nothing if the other file went away meanwhile.
                if self.present_name(file, id)? == Some(name) {
                    continue;
                }
                return Err(NotReadable::Unfinished(Unfinished::Changed));
            }
            if receipt.disposition == Disposition::Kept
                || is_resent && receipt.disposition != Disposition::Replaced
            {
                let longer = self.examine(file, &[id], None)?;
                if let Some(found) = continuation(&longer) {
                    *examined = longer;
                    return Ok(Some(found));
                }
                // The comparison proves nothing if the file was emptied or replaced meanwhile.
                if longer.survey.ends().is_none_or(|now| now.opening != ends.opening) {
                    return Err(NotReadable::Unfinished(Unfinished::Changed));
                }
            }
        }
        Ok(None)
    }

    /// Classifies a file that has exactly the content of a receipt.
    fn copy_of(&self, file: &Candidate, id: ReceiptId) -> Result<Finding> {
        let receipt = self.ledger.receipt(id)?;
        let first = receipt.key.name.display();
        Ok(match (self.present_name(file, id)?, &receipt.disposition) {
            _ if self.is_rotation(file, &receipt)? => Finding::Same,
            (Some(name), _) => Finding::Duplicate(name.display().to_string()),
            (None, Disposition::Archived(name)) => {
                Finding::Duplicate(format!("{first}, which was archived as {}", name.display()))
            }
            (None, Disposition::Deleted) => {
                Finding::Duplicate(format!("{first}, which was read and deleted"))
            }
            (None, _) if self.is_ambiguous_copy(file, id)? => {
                Finding::Duplicate(format!("an earlier version of {first}"))
            }
            (None, Disposition::Kept | Disposition::Replaced) => Finding::Same,
        })
    }
}

/// Returns the finding for a file that starts with its baseline.
fn continuation(examined: &Examined) -> Option<Identified> {
    let finding = match examined.survey.relation() {
        Relation::Same => Finding::Same,
        Relation::Grew => Finding::Grew,
        Relation::CutShort { line } => Finding::Changed { cut_line: Some(line) },
        Relation::New | Relation::Different => return None,
    };
    Some((finding, examined.baseline))
}
