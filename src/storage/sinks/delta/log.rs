//! A table's `_delta_log`, on a disk or in a bucket.
//!
//! The log is listed once, and then followed version by version, so a commit costs the same however long
//! the log is. A version is written only if its name is free, and appears whole. That is all the
//! coordination that Delta asks of its writers.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, ErrorKind};

use serde_json::json;

use super::actions::Entry;
use super::checkpoint;
use super::snapshot::Snapshot;
use crate::error::{Error, IoContext, Result};
use crate::protocol::outputs::{Staged, Token};
use crate::storage::bucket::{objects, upload};
use crate::storage::disk::{self, Writer};
use crate::storage::location::Location;
use crate::storage::sinks::parts::DELTA_LOG;
use crate::storage::sinks::staging_folder::StagingFolder;

const VERSION: &str = "json";
const CHECKPOINT: &str = "checkpoint.parquet";

pub struct Log {
    folder: Location,
    /// Files are written here first, since readers list the log's own folder.
    staging: StagingFolder,
    pub table: Snapshot,
    pub checkpoints: BTreeSet<u64>,
    /// The log has no files of earlier versions.
    oldest: u64,
}

impl Log {
    pub fn new(root: &Location, staging: &StagingFolder) -> Self {
        let (folder, staging) = (root.join(DELTA_LOG), staging.clone());
        Self {
            folder,
            staging,
            table: Snapshot::default(),
            checkpoints: BTreeSet::new(),
            oldest: 0,
        }
    }

    fn file(&self, version: u64, kind: &str) -> Location {
        self.folder.join(format!("{version:020}.{kind}"))
    }

    fn unreadable(&self, file: &Location, cause: impl std::fmt::Display) -> Error {
        let reason = format!(
            "the table's log is damaged at {file}: {cause}; restore it, or remove the table and use \
             `watch --rebuild`"
        );
        Error::Unwritable { place: self.folder.parent().to_string(), reason }
    }

    /// Catches up with what anyone has written.
    pub fn refresh(&mut self) -> Result<()> {
        // Someone may have removed the table, or the old versions of its log.
        if let Some(version) = self.table.version
            && self.file(version, VERSION).len()?.is_some()
        {
            return self.follow();
        }
        self.load().inspect_err(|_| self.table = Snapshot::default())
    }

    fn load(&mut self) -> Result<()> {
        (self.table, self.checkpoints, self.oldest) = (Snapshot::default(), [].into(), u64::MAX);
        let mut newest = None;
        for (name, _) in self.folder.list()? {
            let Some((number, kind)) = name.split_once('.') else { continue };
            let Ok(version) = number.parse::<u64>() else { continue };
            self.oldest = self.oldest.min(version);
            newest = newest.max(Some(version));
            self.checkpoints.extend((kind == CHECKPOINT).then_some(version));
        }
        let Some(newest) = newest else {
            self.oldest = 0;
            return Ok(());
        };
        if let Some(&version) = self.checkpoints.last() {
            let file = self.file(version, CHECKPOINT);
            let bytes = file.read()?.unwrap_or_default();
            let read = checkpoint::read(bytes.into(), |entry| self.table.apply(entry));
            read.map_err(|cause| self.unreadable(&file, cause))?;
            self.table.version = Some(version);
        }
        self.follow()?;
        // A version that filled the gap would be hidden by the later ones.
        match self.table.next_version() {
            next if next <= newest => {
                Err(self.unreadable(&self.file(next, VERSION), "it is missing"))
            }
            _ => Ok(()),
        }
    }

    fn follow(&mut self) -> Result<()> {
        while let Some(entries) = self.read(self.table.next_version())? {
            self.advance(entries);
        }
        Ok(())
    }

    fn advance(&mut self, entries: Vec<Entry>) {
        self.table.version = Some(self.table.next_version());
        entries.into_iter().for_each(|entry| self.table.apply(entry));
    }

    /// Gives a version's actions, if the log has that version.
    pub fn read(&self, version: u64) -> Result<Option<Vec<Entry>>> {
        let file = self.file(version, VERSION);
        let Some(bytes) = file.read()? else { return Ok(None) };
        let entries = serde_json::Deserializer::from_slice(&bytes).into_iter();
        entries.collect::<Result<_, _>>().map(Some).map_err(|cause| self.unreadable(&file, cause))
    }

    /// Writes the next version, unless another writer has taken its number. No other write may have the
    /// same entries.
    pub fn append(&mut self, entries: Vec<Entry>, token: Token) -> Result<bool> {
        let text: String = entries.iter().map(|entry| json!(entry).to_string() + "\n").collect();
        self.staging.confirm_lock()?;
        let is_written = match self.file(self.table.next_version(), VERSION) {
            Location::Bucket(url) => objects::put_if_absent(&url, text.into_bytes())?,
            Location::Disk(path) => {
                let draft = self.draft(token)?;
                self.folder.create_folders()?;
                disk::write_synced(&draft, text.as_bytes())?;
                match disk::rename_if_free(&draft, &path) {
                    Err(error) if error.kind() == ErrorKind::AlreadyExists => false,
                    renamed => renamed.map(|()| true).context("write", &path)?,
                }
            }
        };
        if is_written {
            self.advance(entries);
        }
        Ok(is_written)
    }

    pub fn sync(&self) -> Result<()> {
        disk::sync_folders(self.folder.on_disk().map(Into::into).into_iter().collect())
    }

    /// A crash may have left the draft as a second name of a version, so it is never written over.
    fn draft(&self, token: Token) -> Result<std::path::PathBuf> {
        let draft = self.staging.draft(&Staged { name: format!("{token}-draft"), len: 0 })?;
        if disk::len(&draft)?.is_some() {
            disk::remove(&draft)?;
        }
        Ok(draft)
    }

    /// Makes a file of the table appear whole, in the place of any other, and gives its length.
    pub fn place(
        &self,
        target: &Location,
        token: Token,
        fill: impl FnOnce(&mut Writer) -> Result<()>,
    ) -> Result<u64> {
        let draft = self.draft(token)?;
        let mut writer = Writer::at(&draft, 0)?;
        fill(&mut writer)?;
        match target {
            Location::Disk(path) => {
                writer.sync()?;
                disk::rename(&draft, path)?;
                disk::sync_folder(disk::parent(path))?;
            }
            Location::Bucket(url) => {
                upload::put(&File::open(&draft).context("read", &draft)?, writer.offset(), url)?;
                disk::remove(&draft)?;
            }
        }
        Ok(writer.offset())
    }

    pub fn write_checkpoint(&mut self, token: Token) -> Result<()> {
        let Some(version) = self.table.version else { return Ok(()) };
        let file = self.file(version, CHECKPOINT);
        self.place(&file, token, |out| {
            let written = checkpoint::write(self.table.entries(), out);
            written.map_err(io::Error::other).context("write", file.name())
        })?;
        self.checkpoints.insert(version);
        let pointer = json!({ "version": version, "size": self.table.entry_count() }).to_string();
        let last = self.folder.join("_last_checkpoint");
        self.place(&last, token, |out| out.append(pointer.as_bytes())).map(drop)
    }

    /// Deletes the versions before a checkpoint, oldest first, so that what is left has no gap.
    pub fn delete_before(&mut self, checkpoint: u64) -> Result<()> {
        const AT_ONCE: u64 = 500;
        while self.oldest < checkpoint {
            let versions = self.oldest..checkpoint.min(self.oldest + AT_ONCE);
            let files = versions.clone().flat_map(|version| {
                let kinds =
                    &[VERSION, CHECKPOINT][..1 + self.checkpoints.contains(&version) as usize];
                kinds.iter().map(move |kind| (version, *kind))
            });
            remove_all(files.map(|(version, kind)| self.file(version, kind)).collect())?;
            self.checkpoints = self.checkpoints.split_off(&versions.end);
            self.oldest = versions.end;
        }
        Ok(())
    }
}

/// A bucket takes many removals in one request.
pub fn remove_all(files: Vec<Location>) -> Result<()> {
    files.iter().filter_map(Location::on_disk).try_for_each(disk::remove)?;
    objects::remove(files.iter().filter_map(Location::in_bucket))
}
