//! A Delta Lake table, on a disk or in a bucket, with one version for each commit that changes it.
//!
//! Rows are staged as a folder's Parquet parts are. All steps of a commit are then staged as one
//! [`Transaction`], which is published by moving its files into place, where no reader looks for them yet,
//! and writing the next version of the log. That version records the state's token and the commit, so a
//! repeat after a crash adds nothing. A version is never written over: if another writer has taken its
//! number, the transaction follows that writer's.

mod actions;
mod checkpoint;
mod log;
mod merging;
mod names;
mod retention;
mod schema;
mod snapshot;
mod statistics;
mod transaction;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};

use self::actions::Entry;
use self::log::Log;
use self::schema::Definition;
use self::transaction::Transaction;
use super::encoded::{EncodedFiles, Framing};
use super::interface::{Destination, Output, Published, Sink, Staging};
use super::parts;
use super::staging_folder::{Mark, StagingFolder};
use crate::error::{Error, Result};
use crate::plan::{OutputMode, Plan};
use crate::protocol::outputs::{Action, Author, Publication, SinkKind, Staged, Token};
use crate::storage::disk::{self, Writer};
use crate::storage::location::Location;
use crate::storage::{locked, log as records};

/// A transaction gives up when other writers have taken this many versions from it in a row.
const TRIES: usize = 100;

pub struct Delta {
    destination: Destination,
    root: Location,
    log: Mutex<Log>,
}

impl Delta {
    pub fn new(name: &str, root: Location) -> Self {
        let staging = StagingFolder::beside_output(root.join(".joinflow"));
        let (log, location) = (Mutex::new(Log::new(&root, &staging)), Some(root.clone()));
        let destination =
            Destination { name: name.into(), kind: SinkKind::Delta, location, staging };
        Self { destination, root, log }
    }

    fn current_log(&self) -> Result<MutexGuard<'_, Log>> {
        let mut log = locked(&self.log);
        log.refresh().map(|()| log)
    }

    fn refusal(&self, reason: String) -> Error {
        Error::Unwritable { place: self.destination.name.clone(), reason }
    }

    fn require_own_rows(&self, log: &Log) -> Result<()> {
        match transaction::has_foreign_rows(log)? {
            true => Err(self.refusal(
                "the table holds rows that joinflow did not write; choose another path, or replace \
                 them with `watch --rebuild`"
                    .into(),
            )),
            false => Ok(()),
        }
    }

    /// Moves the files that are still staged into the table's folder, durably.
    fn move_files(&self, transaction: &Transaction) -> Result<()> {
        let (staging, mut folders) = (&self.destination.staging, BTreeSet::new());
        for (staged, path) in &transaction.added {
            let target = self.root.join(path);
            if staging.contains(staged)? {
                target.parent().create_folders()?;
                staging.move_to(staged, &target)?;
            }
            folders.extend(target.parent().on_disk().map(Into::into));
        }
        disk::sync_folders(folders)
    }

    /// Makes sure that the table has this commit. Gives false if the commit no longer fits the table.
    fn write_version(&self, log: &mut Log, change: &Transaction, by: (Token, u64)) -> Result<bool> {
        let ((token, commit), now) = (by, actions::now());
        if log.table.last_commit(token) >= Some(commit) {
            return Ok(true);
        }
        self.move_files(change)?;
        let additions = change.additions(&self.root, now)?;
        for _ in 0..TRIES {
            if change.has_lost_its_base(&log.table, token) {
                return Ok(false);
            }
            if !token.of_watch {
                self.require_own_rows(log)?;
            }
            let mut entries = change.signature(by, now);
            entries.extend(change.redefinition(&log.table, now).map_err(|it| self.refusal(it))?);
            entries.extend(change.removals(&log.table, now));
            entries.extend(change.merges(log, &self.root, by, now)?);
            entries.extend(additions.iter().cloned().map(Entry::from));
            if log.append(entries, token)? {
                return Ok(true);
            }
            log.refresh()?;
            if log.table.last_commit(token) >= Some(commit) {
                return Ok(true);
            }
        }
        Err(self.refusal(format!("other writers took its next version {TRIES} times in a row")))
    }

    fn tidy(&self, log: &mut Log, change: &Transaction, token: Token) -> Result<()> {
        if change.replaces {
            let parts = parts::below(&self.root)?;
            self.destination.staging.confirm_lock()?;
            retention::delete_orphans(&log.table, &self.root, &parts)?;
            retention::delete_expired_files(&mut log.table, &self.root)?;
        }
        retention::tidy(log, &self.root, token)
    }
}

impl Sink for Delta {
    fn destination(&self) -> &Destination {
        &self.destination
    }

    fn stage(&self, output: &Output) -> Result<Arc<dyn Staging>> {
        let (framing, Author { token, commit, .. }) =
            (Framing::of_parts(&output.mode), output.author);
        let is_tracked = framing.only_part.is_some();
        Ok(EncodedFiles::start(&self.destination, output, framing, move |part| {
            Action::Rename(Some(if is_tracked {
                names::revision(part, token, commit)
            } else {
                part
            }))
        }))
    }

    /// What the table cannot take is refused here, before anything is committed.
    fn bundle(
        &self,
        steps: Vec<Publication>,
        (plan, node): (&Plan, usize),
        Author { token, commit, attempt, .. }: Author,
    ) -> Result<Vec<Publication>> {
        let (sink, keys) = (plan.sink(node), plan.graph.sink(node));
        let columns = if sink.fields.is_empty() { Vec::new() } else { sink.delta_columns.clone() };
        let mut change = Transaction {
            definition: Definition {
                columns,
                partitions: sink.partitions.clone(),
                history: keys.history,
            },
            compression: keys.write.compression,
            replaces: false,
            tracks_parts: sink.output_mode == OutputMode::Parts,
            added: Vec::new(),
            removed: Vec::new(),
        };
        let now = actions::now();
        let is_defined =
            || change.redefinition(&locked(&self.log).table, now).is_ok_and(|it| it.is_empty());
        if steps.is_empty() && is_defined() {
            return Ok(steps);
        }
        let had_commits = locked(&self.log).table.last_commit(token).is_some();
        let (log, mut listed) = (self.current_log()?, Vec::new());
        // New rows alone would look like the whole table. The next start sees what it lacks.
        if had_commits && log.table.last_commit(token).is_none() {
            return Err(Error::Disrupted(format!("{} has been removed", self.destination.name)));
        }
        for step in steps {
            match step.action {
                Action::Rename(Some(path)) => change.added.push((step.staged, path)),
                Action::Remove(path) => change.removed.push(path),
                Action::RemoveAll => change.replaces = true,
                // A state that has only lost its mark keeps its rows.
                _ => {
                    change.replaces |= log.table.last_commit(token).is_none();
                    listed.push(step);
                }
            }
        }
        let unused = change.drop_merged_files((token, commit));
        if !unused.is_empty() {
            self.destination.staging.sweep(|name, _| unused.contains(name))?;
        }
        let redefinition = change.redefinition(&log.table, now).map_err(|it| self.refusal(it))?;
        let has_files = !change.added.is_empty() || !change.removed.is_empty();
        if has_files || !redefinition.is_empty() || change.replaces && log.table.version.is_some() {
            let (staging, bytes) = (&self.destination.staging, records::single_value(&change));
            let name = format!("{token}-{commit}-transaction-{attempt:08x}");
            let staged = Staged { name, len: bytes.len() as u64 };
            staging.prepare(token, false)?;
            let mut writer = Writer::at(&staging.draft(&staged)?, 0)?;
            writer.append(&bytes)?;
            staging.seal(writer, &staged, None)?;
            staging.location().sync_folder()?;
            listed.push(self.destination.publication(staged, Action::Transact));
        }
        Ok(listed)
    }

    fn publish(&self, publication: &Publication, token: Token, commit: u64) -> Result<()> {
        let staging = &self.destination.staging;
        if !matches!(publication.action, Action::Transact) {
            return staging.publish_mark(&publication.staged, token);
        }
        let file = staging.file(&publication.staged);
        let Some(change) = file.read_value::<Transaction>()? else {
            staging.confirm_lock()?;
            return Err(self.refusal(format!("someone has removed {file}; use `watch --rebuild`")));
        };
        let mut log = self.current_log()?;
        let is_written = self.write_version(&mut log, &change, (token, commit))?;
        log.sync()?;
        file.remove()?;
        if !is_written {
            // The next start sees that the table lacks this commit, and writes all rows again.
            let name = &self.destination.name;
            return Err(Error::Disrupted(format!(
                "another writer has changed the files of {name}"
            )));
        }
        // The rows are published, and the next version tries again.
        if let Err(error) = self.tidy(&mut log, &change, token) {
            tracing::warn!("{error}");
        }
        Ok(())
    }

    fn last_published(&self) -> Result<Published> {
        let (log, mark) = (self.current_log()?, self.destination.staging.mark()?);
        let unmarked = |token| Mark { token, commit: 0, needs_claim: true };
        Ok(match mark.or(log.table.last_writer().map(unmarked)) {
            Some(mark) => Published::ByWatch(Mark {
                commit: log.table.last_commit(mark.token).unwrap_or(0),
                ..mark
            }),
            None if log.table.files.is_empty() => Published::Nothing,
            None => Published::Unmarked,
        })
    }

    fn require_replaceable(&self) -> Result<()> {
        self.require_own_rows(&*self.current_log()?)
    }

    fn parts(&self) -> Result<Vec<(Location, Token)>> {
        let log = self.current_log()?;
        let own = |path: &String| Some((self.root.join(path), names::author(path)?));
        Ok(log.table.files.keys().filter_map(own).collect())
    }
}
