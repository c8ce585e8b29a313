//! Lists the files in which a source's rows can still be found, each with what the ledger says of it.
//!
//! No content is read here. Every receipt with rows is listed too, so that the caller can tell which
//! of them no file has accounted for.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::inquiry::{Inquiry, some_of};
use crate::error::Result;
use crate::job::JobSource;
use crate::plan::topology::After;
use crate::protocol::ReceiptId;
use crate::protocol::ledger::{Disposition, Receipt};
use crate::protocol::pattern::{Pattern, Selection};
use crate::storage::archive_names;
use crate::storage::location::Location;
use crate::storage::sources::Scanner;

/// Says why the rows of a file do not count, if no receipt covers them.
pub enum Standing {
    Held(String),
    /// The file is new, or has changed since it was examined.
    Unread,
    /// The file has been examined as it is.
    Examined,
    /// The file lies in the archive, and no receipt says so.
    Stray,
}

pub struct InputFile {
    /// The source knows the file by this name.
    pub name: PathBuf,
    pub location: Location,
    /// The file has this name in the archive.
    pub archived: Option<PathBuf>,
    /// The file was read under this receipt, but may have changed since.
    pub receipt: Option<ReceiptId>,
    pub standing: Standing,
}

pub struct InputFiles {
    /// The files that are not read yet come first, and then the latest.
    pub files: Vec<InputFile>,
    pub receipts: BTreeMap<ReceiptId, Receipt>,
    /// The source's files cannot be listed or opened from here, for this reason.
    pub out_of_reach: Option<&'static str>,
}

impl InputFiles {
    pub fn of(
        inquiry: &Inquiry,
        source: &JobSource,
        receipts: BTreeMap<ReceiptId, Receipt>,
    ) -> Result<Self> {
        let is_in_bucket = |it: &Pattern| source.scanner.locate(it.root()).in_bucket().is_some();
        // A scan of a database would take a snapshot, and a search of a bucket would download it all.
        let out_of_reach = match source.config.database {
            Some(_) => Some("in PostgreSQL"),
            None => {
                source.scanner.selection.patterns.iter().any(is_in_bucket).then_some("in a bucket")
            }
        };
        let mut listed = Self { files: Vec::new(), receipts, out_of_reach };
        if out_of_reach.is_none() {
            listed.add_present(inquiry, source)?;
        }
        listed.add_archived(inquiry, source);
        let is_alias = |file: &InputFile| {
            let receipt = file.receipt.and_then(|id| listed.receipts.get(&id));
            receipt.is_some_and(|it| it.key.name != file.name.as_os_str())
        };
        let mut files = std::mem::take(&mut listed.files);
        files.sort_by_cached_key(|file| (file.receipt.map(std::cmp::Reverse), is_alias(file)));
        // A file that is known under several names has been read once.
        let is_examined = |file: &InputFile| matches!(file.standing, Standing::Examined);
        files.dedup_by(|a, b| {
            a.receipt.is_some() && a.receipt == b.receipt && is_examined(a) && is_examined(b)
        });
        Ok(Self { files, ..listed })
    }

    fn add_present(&mut self, inquiry: &Inquiry, source: &JobSource) -> Result<()> {
        let mut scanner = source.scanner.clone();
        scanner.pruner = None;
        let (scan, snapshot) = (scanner.scan(None), inquiry.snapshot);
        let unreadable =
            scan.unreadable.iter().map(|(name, cause)| format!("{}: {cause}", name.display()));
        for cause in scan.failure.map(|it| it.to_string()).into_iter().chain(unreadable) {
            inquiry.note_unsearched(Some(source.node), cause);
        }
        let has_content = |name: &&PathBuf| {
            let location = scanner.locate(name);
            let metadata = location.on_disk().and_then(|path| path.metadata().ok());
            metadata.is_some_and(|it| it.is_file() && it.len() > 0)
        };
        let names = scan.passed_over.iter().filter(has_content);
        let names = Vec::from_iter(names.map(|it| it.to_string_lossy().into_owned()));
        if !names.is_empty() {
            let (own, names) = (&source.name, some_of(&names));
            let text = format!("source {own}: files that it passes over for their names ({names})");
            inquiry.note_unsearched(Some(source.node), text);
        }
        for (name, stamp) in scan.files {
            let key = source.key(&name);
            let link = snapshot.ledger.link(&key)?;
            let standing = match snapshot.manifest.held.get(&key) {
                Some(held) if held.stamp == stamp => Standing::Held(held.reason.clone()),
                _ if link.is_some_and(|link| link.stamp == stamp) => Standing::Examined,
                _ => Standing::Unread,
            };
            let (location, receipt) = (scanner.locate(&name), link.map(|link| link.receipt));
            self.files.push(InputFile { name, location, archived: None, receipt, standing });
        }
        Ok(())
    }

    fn add_archived(&mut self, inquiry: &Inquiry, source: &JobSource) {
        let base = &inquiry.snapshot.job.base;
        let archived = |name: &OsString, archived: &Path, receipt, standing| {
            let location = Location::new(base, archived);
            location.on_disk()?;
            let (name, archived) = (name.into(), Some(archived.to_owned()));
            Some(InputFile { name, location, archived, receipt, standing })
        };
        for (&id, receipt) in &self.receipts {
            if let Disposition::Archived(name) = &receipt.disposition {
                let file = archived(&receipt.key.name, name.as_ref(), Some(id), Standing::Examined);
                self.files.extend(file);
            }
        }
        // A receipt forgets its name in the archive when it is replaced, and learns it only a commit late.
        let placed = HashSet::<_>::from_iter(
            self.files
                .iter()
                .filter(|it| matches!(it.standing, Standing::Examined))
                .filter_map(|it| it.receipt),
        );
        let lost =
            self.receipts.iter().filter(|(id, _)| !placed.contains(id)).map(|(_, it)| &it.key.name);
        let lost =
            BTreeMap::from_iter(lost.filter_map(|name| Some((Path::new(name).file_name()?, name))));
        let After::Archive(folder) = &source.config.after else { return };
        if lost.is_empty() || Location::new(base, folder).on_disk().is_none() {
            return;
        }
        let known =
            HashSet::<PathBuf>::from_iter(self.files.iter().filter_map(|it| it.archived.clone()));
        let scanner = Scanner::new(base, Selection::of(Pattern::literal(folder)), Vec::new());
        for (path, _) in scanner.scan(None).files.iter().filter(|(path, _)| !known.contains(path)) {
            let unnumbered = archive_names::unnumbered(path).0;
            let name = unnumbered.file_name().and_then(|name| lost.get(name));
            self.files.extend(name.and_then(|name| archived(name, path, None, Standing::Stray)));
        }
    }
}
