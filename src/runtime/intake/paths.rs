//! Checks what is now at the paths where the ledger last saw a receipt's content.
//!
//! The ledger says where a file was, and only storage can say whether it is still there. A path that
//! cannot be read counts as empty.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::sync::Arc;

use super::{Candidate, Intake, access};
use crate::format::{self, Extent, Input, Relation, Resume};
use crate::plan::Mode;
use crate::protocol::ledger::{Disposition, Link, Result};
use crate::protocol::{ReceiptId, Stamp};
use crate::storage::location::Location;

impl Intake {
    /// Finds the receipt that this file would be a new version of. A file that was renamed away, as
    /// by a log rotation, is still an input, so whatever takes its name is another file.
    pub(super) fn predecessor(&self, file: &Candidate) -> Result<Option<ReceiptId>> {
        let link = self.ledger.link(&file.key)?.filter(|_| file.archived.is_none());
        // A file that `on_delete` saw go keeps its path, and one that `after` removed does not.
        if link.is_none()
            && file.archived.is_none()
            && self.has_corrections(file)
            && let Some(id) = self.ledger.last_at(&file.key)?
        {
            return Ok((self.ledger.receipt(id)?.disposition == Disposition::Kept).then_some(id));
        }
        let Some(Link { receipt, stamp: Stamp { identity: old, .. }, .. }) = link else {
            return Ok(None);
        };
        let is_there =
            |name: &OsString| self.stamp_beside(file, name).is_some_and(|it| it.identity == old);
        let was_renamed = old != file.stamp.identity
            && self.ledger.names(&file.key.source, old)?.iter().any(is_there);
        let is_replaced = self.ledger.receipt(receipt)?.disposition == Disposition::Replaced;
        Ok((!was_renamed && !is_replaced).then_some(receipt))
    }

    /// Finds another name under which a receipt's content is still among the inputs.
    pub(super) fn present_name(&self, file: &Candidate, id: ReceiptId) -> Result<Option<OsString>> {
        let content = self.ledger.receipt(id)?.extent;
        for name in self.ledger.names_of(id)?.into_iter().filter(|name| *name != file.key.name) {
            let is_there = |link: Link| {
                self.stamp_beside(file, &name).is_some_and(|now| {
                    now.is_same_version(&link.stamp) || self.starts_with(file, &name, &content)
                })
            };
            if self.mode == Mode::Run || self.link_of(file, &name, id)?.is_some_and(is_there) {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    /// Lists the paths at which a receipt's content was last seen, each with its stamp now.
    pub(super) fn paths_of(&self, id: ReceiptId) -> Result<Vec<(Location, Option<Stamp>)>> {
        let scanner = &self.executor.job.sources[&self.ledger.receipt(id)?.key.source].scanner;
        let paths =
            self.ledger.names_of(id)?.into_iter().map(|name| scanner.locate(Path::new(&name)));
        Ok(paths.map(|path| (path.clone(), access::stamp(&path))).collect())
    }

    pub(super) fn link_of(
        &self,
        file: &Candidate,
        name: &OsStr,
        id: ReceiptId,
    ) -> Result<Option<Link>> {
        Ok(self.ledger.link_beside(&file.key, name.into())?.filter(|link| link.receipt == id))
    }

    /// Returns the stamp of the file at another name of the same source.
    pub(super) fn stamp_beside(&self, file: &Candidate, name: &OsStr) -> Option<Stamp> {
        access::stamp(&self.source(file).scanner.locate(Path::new(name)))
    }

    /// Whether the file at another name of the same source begins with this content.
    pub(super) fn starts_with(&self, file: &Candidate, name: &OsStr, content: &Extent) -> bool {
        let source = self.source(file);
        let compare = || {
            let input = access::open(&source.scanner.locate(Path::new(name))).ok()?;
            let (size, name) = (input.stamp().ok()?.size, &name.to_string_lossy());
            let input: &Arc<dyn Input> = &(input as _);
            let (known, until) = (Some(content), Some(content.bytes));
            let resume = Resume { known, until, ..Resume::default() };
            format::survey(&format::File { input, name, size, options: &source.options }, resume)
                .ok()
        };
        compare().is_some_and(|survey| survey.relation() == Relation::Same)
    }
}
