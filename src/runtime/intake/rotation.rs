//! Recognises the copies that log rotation, compression and backups make of a file that was read.
//!
//! Such a copy gives no rows a second time. Content alone cannot tell it from a file that was sent
//! twice, so these checks also use its name and what has become of the original.

use std::ffi::OsString;
use std::path::Path;

use super::{Candidate, Examined, Intake};
use crate::format::{Extent, Relation, without_packed_ending};
use crate::plan::Mode;
use crate::protocol::ledger::Link;
use crate::protocol::rotation::{is_generation, is_rotated, log_of};
use crate::protocol::{FileKey, ReceiptId};

impl Intake {
    /// Whether the file and a receipt are a followed log and its rotated copy. Either of the two may
    /// have been seen first.
    pub(super) fn is_rotation(&self, file: &Candidate, id: ReceiptId) -> bool {
        let (name, first) = (&file.key.name, &self.ledger.receipt(id).key.name);
        self.mode == Mode::Watch
            && self.source(file).config.readiness.follow
            && (is_rotated(name, first, true, false)
                || is_rotated(first, name, true, false)
                || self
                    .log_of(file)
                    .is_some_and(|log| name != first && is_generation(first, &log, true)))
    }

    /// Finds the log that the file is named like a generation of, if the source has or had that log.
    fn log_of(&self, file: &Candidate) -> Option<OsString> {
        let name = log_of(&file.key.name, self.source(file).config.readiness.follow)?;
        let log = FileKey { name, source: file.key.source.clone() };
        (self.ledger.link(&log).is_some() || self.stamp_beside(file, &log.name).is_some())
            .then_some(log.name)
    }

    /// Whether a file that is shorter than a receipt's content is the start of it. `copytruncate` copies
    /// a log while both it and the copy are being read. So the copy may end anywhere in the log, and by
    /// now the log may have been emptied.
    pub(super) fn is_partial_copy(&self, file: &Candidate, extent: &Extent, id: ReceiptId) -> bool {
        let receipt = self.ledger.receipt(id);
        let was_emptied = || {
            let inode = self.stamp_beside(file, &receipt.key.name).map(|stamp| stamp.identity);
            inode.is_some_and(|inode| {
                self.link_of(file, &receipt.key.name, id)
                    .is_some_and(|it| it.stamp.identity == inode)
            }) && !self.starts_with(file, &receipt.key.name, &receipt.extent)
        };
        extent.bytes < receipt.extent.bytes
            && (self.starts_with(file, &receipt.key.name, extent) || was_emptied())
    }

    /// Whether the receipt's content was rotated away by copying or compressing it, so that this
    /// file is a new one. A backup that was made before a correction looks the same, so the copy
    /// must be named like a rotation, and the file must begin anew.
    pub(super) fn was_copied_away(
        &self,
        file: &Candidate,
        examined: &Examined,
        id: ReceiptId,
    ) -> bool {
        if examined.survey.relation() != Relation::Different {
            return false;
        }
        let (source, first) = (self.source(file), self.ledger.receipt(id).key);
        let follows = source.config.readiness.follow;
        let is_new_inode =
            self.ledger.link(&file.key).is_none_or(|it| it.stamp.identity != file.stamp.identity);
        let begins_anew = follows
            || examined.survey.ends().is_none_or(|ends| {
                !self
                    .ledger
                    .with_opening(&self.scope(&file.key), ends.opening, &first.name)
                    .contains(&id)
            });
        let is_lookup = self.executor.job.graph.feeds_only_lookups(source.node);
        let may_rotate = !is_lookup && begins_anew;
        // Each generation takes the name of the one before it, wherever that one has gone.
        if may_rotate
            && is_new_inode
            && self.ledger.link(&file.key).is_some()
            && self.log_of(file).is_some()
        {
            return true;
        }
        self.ledger.names_of(id).iter().any(|name| {
            let is_other = |link: Link| link.stamp.identity != file.stamp.identity;
            let is_rotation = may_rotate && is_rotated(name, &first.name, follows, is_new_inode);
            *name != file.key.name
                && (first != file.key || is_rotation)
                && self.link_of(file, name, id).is_some_and(is_other)
                && self.stamp_beside(file, name).is_some()
        })
    }

    /// Finds the receipt of `a.csv`, if that has vanished and this file is `a.csv.gz`. The names of
    /// a log's generations do not count, since each is used again and again.
    pub(super) fn packed_away(&self, file: &Candidate) -> Option<ReceiptId> {
        let id = self.ledger.unpacked(&file.key).filter(|_| {
            !self.source(file).config.readiness.follow && self.log_of(file).is_none()
        })?;
        let is_gone =
            |name: &OsString| *name == file.key.name || self.stamp_beside(file, name).is_none();
        self.ledger.names_of(id).iter().all(is_gone).then_some(id)
    }

    pub(super) fn is_repacked(&self, file: &Candidate, id: ReceiptId) -> bool {
        let first = self.ledger.receipt(id).key.name;
        without_packed_ending(&first.to_string_lossy()).is_some() != file.is_packed()
    }

    /// Whether a lookup file with a receipt's content is a backup of that file, and not a new
    /// version.
    pub(super) fn is_backup(&self, file: &Candidate, id: ReceiptId) -> bool {
        let key = self.ledger.receipt(id).key;
        let link = self.ledger.link(&key).filter(|link| link.receipt == id);
        let by_original = match (self.stamp_beside(file, &key.name), link) {
            _ if self.mode == Mode::Run || key == file.key => false,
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
        by_original
            || self.is_repacked(file, id)
            || self.ledger.link(&file.key).is_some_and(|link| link.receipt == id)
    }
}
