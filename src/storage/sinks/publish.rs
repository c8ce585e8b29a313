//! Makes the output that a manifest lists visible and durable. `run` and `watch` both publish here, and
//! every step may be repeated after a crash.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::interface::Sink;
use super::registry::Sinks;
use crate::error::{Error, Result};
use crate::protocol::manifest::Manifest;
use crate::protocol::outputs::{Action, Publication};
use crate::storage::disk;

/// A reader may take a file, or remove an empty partition, between two of a sink's steps.
const TRIES: usize = 4;

impl Sinks {
    /// Publishes a commit that has just been made, so a staged file that is missing is an error. When
    /// this returns, the publications are durable, and the next manifest may forget them.
    pub fn publish(&self, manifest: &Manifest) -> Result<()> {
        self.carry_out(manifest, manifest.publications.iter().collect())
    }

    /// Publishes what an earlier process has left of its last commit.
    pub fn complete(&self, manifest: &Manifest) -> Result<()> {
        self.carry_out(manifest, self.unpublished(manifest)?)
    }

    pub fn unpublished<'a>(&self, manifest: &'a Manifest) -> Result<Vec<&'a Publication>> {
        let mut waiting = Vec::new();
        for publication in &manifest.publications {
            if self.of(publication)?.is_unpublished(publication)? {
                waiting.push(publication);
            }
        }
        Ok(waiting)
    }

    fn of(&self, publication: &Publication) -> Result<Arc<dyn Sink>> {
        self.find(&publication.sink.0, &publication.sink.1)
    }

    fn carry_out(&self, manifest: &Manifest, mut waiting: Vec<&Publication>) -> Result<()> {
        let Manifest { token, commit, .. } = *manifest;
        // A pipe or a callback may block, or fail. In `watch` that must not hold up the files, which are
        // committed. In `run` it is to leave the earlier files as they are.
        waiting.sort_by_key(|publication| publication.sink.1.keeps_output() != token.of_watch);
        for publication in &waiting {
            let attempt = || self.of(publication)?.publish(publication, token, commit);
            let is_final = |outcome: &Result<()>| !outcome.as_ref().is_err_and(disk::is_not_found);
            match std::iter::repeat_with(attempt)
                .take(TRIES - 1)
                .find(is_final)
                .unwrap_or_else(attempt)
            {
                // The other sinks of a `run` still want their rows when a reader has had enough.
                Err(Error::OutputClosed) if !token.of_watch => {}
                outcome => outcome?,
            }
        }
        // An earlier process may have published a file and died before the sync, so all of them count.
        // The claim of a `run` leaves nothing to sync.
        let lasts =
            |it: &&Publication| token.of_watch || !matches!(it.action, Action::TakeOver { .. });
        let mut changed = BTreeSet::new();
        for publication in manifest.publications.iter().filter(lasts) {
            let folder = self.of(publication)?.changed_folder(&publication.action);
            changed.extend(folder.on_disk().map(PathBuf::from));
        }
        disk::sync_folders(changed)?;
        for claim in waiting.iter().filter(|it| matches!(it.action, Action::TakeOver { .. })) {
            let is_unused =
                |name: &str, author| token.supersedes(author) || name.contains("retired");
            self.of(claim)?.destination().staging.sweep(is_unused)?;
        }
        let marked =
            waiting.iter().map(|it| &it.sink).filter(|it| token.of_watch && it.1.keeps_output());
        for (name, kind) in BTreeSet::from_iter(marked) {
            self.find(name, kind)?.destination().staging.advance_mark(token, commit)?;
        }
        Ok(())
    }
}
