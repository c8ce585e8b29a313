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
use crate::protocol::ledger::{Disposition, Link};
use crate::protocol::{FileKey, ReceiptId, Stamp};
use crate::storage::location::Location;

impl Intake {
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

    /// Finds another name under which a receipt's content is still among the inputs.
    pub(super) fn present_name(&self, file: &Candidate, id: ReceiptId) -> Option<OsString> {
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
        let scanner = &self.executor.job.sources[&self.ledger.receipt(id).key.source].scanner;
        let paths =
            self.ledger.names_of(id).into_iter().map(|name| scanner.locate(Path::new(&name)));
        paths.map(|path| (path.clone(), access::stamp(&path))).collect()
    }

    pub(super) fn link_of(&self, file: &Candidate, name: &OsStr, id: ReceiptId) -> Option<Link> {
        let key = FileKey { name: name.to_owned(), source: file.key.source.clone() };
        self.ledger.link(&key).filter(|link| link.receipt == id)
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
