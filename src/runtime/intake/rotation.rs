//! Recognises the copies that log rotation, compression and backups make of a file that was read.
//!
//! Such a copy gives no rows a second time. Content alone cannot tell it from a file that was sent
//! twice, so these checks also use its name and what has become of the original.

use std::ffi::OsString;
use std::path::Path;

use super::{Candidate, Examined, Intake};
use crate::format::{Extent, Relation, without_packed_ending};
use crate::plan::Mode;
use crate::protocol::ReceiptId;
use crate::protocol::ledger::{Link, Receipt, Result};
use crate::protocol::rotation::{is_generation, is_rotated, log_of};

impl Intake {
    /// Whether the file and a receipt are a followed log and its rotated copy. Either of the two may
    /// have been seen first.
    pub(super) fn is_rotation(&self, file: &Candidate, receipt: &Receipt) -> Result<bool> {
        let (name, first) = (&file.key.name, &receipt.key.name);
        let is_sibling = |log: OsString| name != first && is_generation(first, &log, true);
        Ok(self.mode == Mode::Watch
            && self.source(file).config.readiness.follow
            && (is_rotated(name, first, true, false)
                || is_rotated(first, name, true, false)
                || self.log_of(file)?.is_some_and(is_sibling)))
    }

    /// Finds the log that the file is named like a generation of, if the source has or had that log.
    fn log_of(&self, file: &Candidate) -> Result<Option<OsString>> {
        let follows = self.source(file).config.readiness.follow;
        let Some(log) = log_of(&file.key.name, follows) else { return Ok(None) };
        let is_known = self.ledger.link_beside(&file.key, log.clone())?.is_some();
        Ok((is_known || self.stamp_beside(file, &log).is_some()).then_some(log))
    }

    /// Whether a file that is shorter than a receipt's content is the start of it. `copytruncate`
    /// copies a log while both it and the copy are being read. So the copy may end anywhere in the
    /// log, and by now the log may have been emptied.
    pub(super) fn is_partial_copy(
        &self,
        file: &Candidate,
        extent: &Extent,
        id: ReceiptId,
    ) -> Result<bool> {
        let Receipt { key, extent: whole, .. } = self.ledger.receipt(id)?;
        let was_emptied = |link: Link| {
            self.stamp_beside(file, &key.name)
                .is_some_and(|now| now.identity == link.stamp.identity)
                && !self.starts_with(file, &key.name, &whole)
        };
        Ok(extent.bytes < whole.bytes
            && (self.starts_with(file, &key.name, extent)
                || self.link_of(file, &key.name, id)?.is_some_and(was_emptied)))
    }

    /// Whether the receipt's content was rotated away by copying or compressing it, so that this
    /// file is a new one. A backup that was made before a correction looks the same, so the copy
    /// must be named like a rotation, and the file must begin anew.
    pub(super) fn was_copied_away(
        &self,
        file: &Candidate,
        examined: &Examined,
        id: ReceiptId,
    ) -> Result<bool> {
        if examined.baseline == Some(id) && examined.survey.relation() != Relation::Different {
            return Ok(false);
        }
        let (source, first) = (self.source(file), self.ledger.receipt(id)?.key);
        let (follows, link) = (source.config.readiness.follow, self.ledger.link(&file.key)?);
        let is_other = |link: Link| link.stamp.identity != file.stamp.identity;
        let alike = match examined.survey.ends().filter(|_| !follows) {
            Some(ends) => {
                self.ledger.with_opening(&self.scope(&file.key), ends.opening, &first.name)?
            }
            None => Vec::new(),
        };
        let may_rotate =
            !alike.contains(&id) && !self.executor.job.graph.feeds_only_lookups(source.node);
        // Each generation takes the name of the one before it, wherever that one has gone.
        if may_rotate && link.is_some_and(is_other) && self.log_of(file)?.is_some() {
            return Ok(true);
        }
        for name in self.ledger.names_of(id)?.iter().filter(|name| **name != file.key.name) {
            let is_rotation =
                may_rotate && is_rotated(name, &first.name, follows, link.is_none_or(is_other));
            if (first != file.key || is_rotation)
                && self.link_of(file, name, id)?.is_some_and(is_other)
                && self.stamp_beside(file, name).is_some()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Finds the receipt of `a.csv`, if that has vanished and this file is `a.csv.gz`. The names of
    /// a log's generations do not count, since each is used again and again.
    pub(super) fn packed_away(&self, file: &Candidate) -> Result<Option<ReceiptId>> {
        let Some(id) = self.ledger.unpacked(&file.key)? else { return Ok(None) };
        let is_log = self.source(file).config.readiness.follow || self.log_of(file)?.is_some();
        let is_gone =
            |name: &OsString| *name == file.key.name || self.stamp_beside(file, name).is_none();
        Ok((!is_log && self.ledger.names_of(id)?.iter().all(is_gone)).then_some(id))
    }

    /// Whether a lookup file with a receipt's content is a backup of that file, and not a new
    /// version.
    pub(super) fn is_backup(&self, file: &Candidate, id: ReceiptId) -> Result<bool> {
        let receipt = self.ledger.receipt(id)?;
        let (key, link) = (&receipt.key, self.link_of(file, &receipt.key.name, id)?);
        let by_original = match (self.stamp_beside(file, &key.name), link) {
            _ if self.mode == Mode::Run || *key == file.key => false,
            // A move keeps the time of the last write.
            (None, link) => link.is_some_and(|it| it.stamp.modified == file.stamp.modified),
            // A copy of the latest file, and named after it, can change no row.
            (Some(now), Some(link)) if now.is_same_version(&link.stamp) => {
                let stem = Path::new(&key.name).file_prefix().unwrap_or_default().to_string_lossy();
                self.sources.get(&key.source).is_some_and(|source| source.latest == Some(id))
                    && Path::new(&file.key.name)
                        .file_name()
                        .is_some_and(|name| name.to_string_lossy().contains(&*stem))
            }
            // The copy was made before the original got its new version.
            (Some(now), _) => file.stamp.changed <= now.changed,
        };
        Ok(by_original
            || is_repacked(file, &receipt)
            || self.link_of(file, &file.key.name, id)?.is_some())
    }
}

/// Whether just one of the file and the receipt's first file is compressed.
pub(super) fn is_repacked(file: &Candidate, receipt: &Receipt) -> bool {
    without_packed_ending(&receipt.key.name.to_string_lossy()).is_some() != file.is_packed()
}
