//! Tells what a file is by its unpacked content, wherever it turns up and whatever it is called.
//!
//! Content that was read before is the same file if the earlier one has vanished, and a duplicate if
//! that one is still there or was removed by `after`. This one rule covers moves, compression and
//! log rotation. A lookup may repeat itself on purpose, so there only backups are passed over.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::sync::Arc;

use super::Intake;
use super::examine::{Candidate, Examined, NotReadable};
use crate::format::{self, Extent, Input, Relation, Resume, without_packed_ending};
use crate::plan::Mode;
use crate::protocol::arrival::{OnChange, OnDuplicate};
use crate::protocol::decision::{Finding, Resolution};
use crate::protocol::ledger::{Disposition, Link, Scope};
use crate::protocol::rotation::{is_generation, is_packed_name};
use crate::protocol::{FileKey, ReceiptId, Stamp};
use crate::storage::location::Location;
use crate::storage::sources;

/// A finding, and the receipt that it is about.
pub type Identified = (Finding, Option<ReceiptId>);

impl Intake {
    pub fn scope<'a>(&self, key: &'a FileKey) -> Scope<'a> {
        let partitions = self.executor.job.feeds[&key.source].partitions(Path::new(&key.name));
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
        let former = self.former(file, examined);
        // An upload that broke off was ignored as that one version, so its successor is read whole.
        if let Some(id) = examined.baseline.filter(|_| examined.survey.relation() != Relation::Same)
            && !self.ledger.was_read(id)
            && !self.ledger.receipt(id).extent.has_final_newline()
            && !self.ledger.receipt(id).is_blank()
        {
            *examined = self.examine(file, &[], None)?;
            return Ok(self.by_content(file, examined, None)?.unwrap_or((Finding::New, None)));
        }
        let is_new_version = former.is_some() && on_change == OnChange::Replace;
        let mut continued = continuation(examined);
        // The rows that were read have the old partition's values, so a move there is a change.
        if let Some((_, own @ Some(id))) = continued
            && self.is_in_other_partition(&file.key, id)
        {
            if self.present_name(file, id).is_none() {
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
            Some(found @ (_, Some(id))) if !self.ledger.receipt(id).is_blank() => {
                let is_longer = found.0 == Finding::Grew;
                return Ok(is_longer
                    .then(|| self.completed_copy(file, examined, id))
                    .flatten()
                    .unwrap_or(found));
            }
            _ => {}
        }
        if examined.survey.has_rows()
            && !is_new_version
            && let Some(found) = self.by_content(file, examined, former)?
        {
            return Ok(found);
        }
        let former = former.or_else(|| self.packed_away(file));
        Ok(continued.unwrap_or(match former.filter(|&id| !self.ledger.receipt(id).is_blank()) {
            Some(_) => (Finding::Changed { cut_line: None }, former),
            None => (Finding::New, None),
        }))
    }

    /// Finds the receipt that the file is a new version of, unless it turns out to continue that
    /// receipt.
    fn former(&self, file: &Candidate, examined: &Examined) -> Option<ReceiptId> {
        // Without a time of birth, an inode may be that of a deleted file.
        let is_changed =
            examined.survey.relation() == Relation::Different && file.stamp.identity.born != 0;
        let renamed = examined.baseline.filter(|_| is_changed);
        self.predecessor(file).or(renamed).filter(|&id| !self.was_copied_away(file, examined, id))
    }

    /// Finds the receipt of `a.csv`, if that has vanished and this file is `a.csv.gz`.
    fn packed_away(&self, file: &Candidate) -> Option<ReceiptId> {
        let id =
            self.ledger.unpacked(&file.key).filter(|_| !self.feed(file).source.readiness.follow)?;
        let is_gone =
            |name: &OsString| *name == file.key.name || self.stamp_beside(file, name).is_none();
        self.ledger.names_of(id).iter().all(is_gone).then_some(id)
    }

    /// Whether a receipt was read in another Hive partition than that of `key`. A name that the
    /// source no longer reads, as after an edit of its `path`, does not count.
    pub fn is_in_other_partition(&self, key: &FileKey, id: ReceiptId) -> bool {
        let (feed, first) = (&self.executor.job.feeds[&key.source], self.ledger.receipt(id).key);
        first.name != key.name
            && feed.partitions(Path::new(&first.name)) != feed.partitions(Path::new(&key.name))
            && feed.scanner.selection.pattern_of(Path::new(&first.name)).is_some()
    }

    /// Detects a copy that stalled, was read as a file of its own, and has now grown into a
    /// duplicate.
    fn completed_copy(
        &self,
        file: &Candidate,
        examined: &Examined,
        own: ReceiptId,
    ) -> Option<Identified> {
        let feed = self.feed(file);
        let is_wanted = feed.source.on_duplicate == OnDuplicate::Read
            || self.executor.job.graph.feeds_only_lookups(feed.node)
            || self.holds.resolution(&file.key, &file.stamp) == Some(Resolution::AsNew);
        let other = self.ledger.with_content(&self.scope(&file.key), examined.survey.extent().hash);
        let other = other.filter(|&other| other != own && !is_wanted)?;
        Some((self.copy_of(file, other), Some(other)))
    }

    fn by_content(
        &self,
        file: &Candidate,
        examined: &mut Examined,
        former: Option<ReceiptId>,
    ) -> Result<Option<Identified>, NotReadable> {
        let (scope, extent) = (self.scope(&file.key), examined.survey.extent().clone());
        let is_lookup = self.executor.job.graph.feeds_only_lookups(self.feed(file).node);
        // A file that goes back to an earlier content of its own has changed.
        let is_own_past =
            |&id: &ReceiptId| former.is_some() && self.ledger.receipt(id).key == file.key;
        let copied = self.ledger.with_content(&scope, extent.hash).filter(|id| !is_own_past(id));
        if let Some(id) = copied {
            let finding = match is_lookup {
                true => self.is_backup(file, id).then_some(Finding::Same),
                false => Some(self.copy_of(file, id)),
            };
            return Ok(finding.map(|finding| (finding, copied)));
        }
        let Some(ends) = examined.survey.ends().filter(|_| self.mode == Mode::Watch) else {
            return Ok(None);
        };
        let related = self.ledger.with_opening(&scope, ends.opening, &file.key.name);
        for id in related.into_iter().filter(|id| !is_own_past(id)) {
            let receipt = self.ledger.receipt(id);
            if self.is_rotation(file, id) && self.is_partial_copy(file, &extent, id) {
                return Ok(Some((Finding::Same, Some(id))));
            }
            if receipt.extent.bytes >= extent.bytes
                || !self.ledger.was_read(id)
                || is_lookup && !self.is_repacked(file, id)
            {
                continue;
            }
            // A broken upload that `after` has removed is sent again under the same name.
            let is_resent =
                receipt.key == file.key && self.feed(file).source.on_duplicate != OnDuplicate::Read;
            match self.present_name(file, id) {
                // The other file has grown too, and its new end is about to be read.
                Some(name) if self.starts_with(file, &name, &extent) => {
                    return Ok(Some((Finding::Duplicate(name.display().to_string()), Some(id))));
                }
                None if receipt.disposition == Disposition::Kept
                    || is_resent && receipt.disposition != Disposition::Replaced =>
                {
                    let longer = self.examine(file, &[id], None)?;
                    if let Some(found) = continuation(&longer) {
                        *examined = longer;
                        return Ok(Some(found));
                    }
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// Classifies a file that has exactly the content of a receipt.
    fn copy_of(&self, file: &Candidate, id: ReceiptId) -> Finding {
        let receipt = self.ledger.receipt(id);
        let first = receipt.key.name.display();
        match (self.present_name(file, id), receipt.disposition) {
            _ if self.is_rotation(file, id) => Finding::Same,
            (Some(name), _) => Finding::Duplicate(name.display().to_string()),
            (None, Disposition::Archived(name)) => {
                Finding::Duplicate(format!("{first}, which was archived as {}", name.display()))
            }
            (None, Disposition::Deleted) => {
                Finding::Duplicate(format!("{first}, which was read and deleted"))
            }
            (None, Disposition::Kept | Disposition::Replaced) => Finding::Same,
        }
    }

    /// Whether a lookup file with a receipt's content is a backup of that file, and not a new
    /// version.
    fn is_backup(&self, file: &Candidate, id: ReceiptId) -> bool {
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

    fn is_repacked(&self, file: &Candidate, id: ReceiptId) -> bool {
        let first = self.ledger.receipt(id).key.name;
        without_packed_ending(&first.to_string_lossy()).is_some() != file.is_packed()
    }

    /// Whether the file is named like an older generation of a log that is followed.
    fn is_rotation(&self, file: &Candidate, id: ReceiptId) -> bool {
        let (name, log) = (&file.key.name, &self.ledger.receipt(id).key.name);
        self.mode == Mode::Watch
            && self.feed(file).source.readiness.follow
            && (is_generation(name, log, true) || is_packed_name(name, log))
    }

    /// `copytruncate` copies a log while both it and the copy are being read. So the copy may end
    /// anywhere in the log, and by now the log may have been emptied.
    fn is_partial_copy(&self, file: &Candidate, extent: &Extent, id: ReceiptId) -> bool {
        let receipt = self.ledger.receipt(id);
        let was_emptied = || {
            let inode = self.stamp_beside(file, &receipt.key.name).map(|stamp| stamp.identity);
            inode.is_some_and(|inode| {
                self.link_of(file, &receipt.key.name, id)
                    .is_some_and(|it| it.stamp.identity == inode)
            }) && !self.starts_with(file, &receipt.key.name, &receipt.extent)
        };
        self.starts_with(file, &receipt.key.name, extent)
            || extent.bytes < receipt.extent.bytes && was_emptied()
    }

    /// Finds the receipt that this file would be a new version of. A file that was renamed away, as
    /// by a log rotation, is still an input, so whatever takes its name is another file.
    pub(super) fn predecessor(&self, file: &Candidate) -> Option<ReceiptId> {
        let link = self.ledger.link(&file.key).filter(|_| file.archived.is_none())?;
        let old = link.stamp.identity;
        let is_there =
            |name: &OsString| self.stamp_beside(file, name).is_some_and(|it| it.identity == old);
        let was_renamed = old != file.stamp.identity
            && self.ledger.names(&file.key.source, old).iter().any(is_there);
        let is_replaced = self.ledger.receipt(link.receipt).disposition == Disposition::Replaced;
        (!was_renamed && !is_replaced).then_some(link.receipt)
    }

    /// Whether the receipt's content was rotated away by copying or compressing it, so that this
    /// file is a new one. A backup that was made before a correction looks the same, so the copy
    /// must be named like a rotation, and the file must begin anew.
    fn was_copied_away(&self, file: &Candidate, examined: &Examined, id: ReceiptId) -> bool {
        if examined.survey.relation() != Relation::Different {
            return false;
        }
        let (feed, first) = (self.feed(file), self.ledger.receipt(id).key);
        let follows = feed.source.readiness.follow;
        // `gzip` removes the original, and `gzip -k` leaves it to be edited.
        let is_new_inode =
            self.ledger.link(&file.key).is_none_or(|it| it.stamp.identity != file.stamp.identity);
        let begins_anew = follows
            || examined.survey.ends().is_none_or(|ends| {
                !self
                    .ledger
                    .with_opening(&self.scope(&file.key), ends.opening, &first.name)
                    .contains(&id)
            });
        let is_lookup = self.executor.job.graph.feeds_only_lookups(feed.node);
        self.ledger.names_of(id).iter().any(|name| {
            let is_other = |link: Link| link.stamp.identity != file.stamp.identity;
            let is_rotated = !is_lookup
                && begins_anew
                && (is_generation(name, &first.name, follows)
                    || is_packed_name(name, &first.name) && (follows || is_new_inode));
            *name != file.key.name
                && (first != file.key || is_rotated)
                && self.link_of(file, name, id).is_some_and(is_other)
                && self.stamp_beside(file, name).is_some()
        })
    }

    /// Finds another name under which a receipt's content is still among the inputs.
    fn present_name(&self, file: &Candidate, id: ReceiptId) -> Option<OsString> {
        let is_there = |name: &OsString| {
            let stamps = self.link_of(file, name, id).zip(self.stamp_beside(file, name));
            stamps.is_some_and(|(link, now)| {
                now.is_same_version(&link.stamp)
                    || self.starts_with(file, name, &self.ledger.receipt(id).extent)
            })
        };
        let mut others = self.ledger.names_of(id).into_iter().filter(|name| *name != file.key.name);
        others.find(|name| self.mode == Mode::Run || is_there(name))
    }

    /// Lists the paths at which a receipt's content was last seen, each with its stamp now.
    pub(super) fn paths_of(&self, id: ReceiptId) -> Vec<(Location, Option<Stamp>)> {
        let scanner = &self.executor.job.feeds[&self.ledger.receipt(id).key.source].scanner;
        let paths =
            self.ledger.names_of(id).into_iter().map(|name| scanner.locate(Path::new(&name)));
        paths.map(|path| (path.clone(), sources::stamp(&path).ok().flatten())).collect()
    }

    fn link_of(&self, file: &Candidate, name: &OsStr, id: ReceiptId) -> Option<Link> {
        let key = FileKey { name: name.to_owned(), source: file.key.source.clone() };
        self.ledger.link(&key).filter(|link| link.receipt == id)
    }

    /// Returns the stamp of the file at another name of the same source.
    fn stamp_beside(&self, file: &Candidate, name: &OsStr) -> Option<Stamp> {
        sources::stamp(&self.feed(file).scanner.locate(Path::new(name))).ok()?
    }

    /// Whether the file at another name of the same source begins with this content.
    fn starts_with(&self, file: &Candidate, name: &OsStr, content: &Extent) -> bool {
        let feed = self.feed(file);
        let compare = || {
            let input = sources::open(&feed.scanner.locate(Path::new(name))).ok()?;
            let (size, name) = (input.stamp().ok()?.size, &name.to_string_lossy());
            let input: &Arc<dyn Input> = &(input as _);
            let (known, until) = (Some(content), Some(content.bytes));
            let resume = Resume { known, until, ..Resume::default() };
            format::survey(&format::File { input, name, size, options: &feed.options }, resume).ok()
        };
        compare().is_some_and(|survey| survey.relation() == Relation::Same)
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
