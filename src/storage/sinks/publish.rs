//! Makes the output that a manifest lists visible and durable. `run` and `watch` both publish here, and
//! every step may be repeated after a crash.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use super::interface::{Delivery, Sink};
use super::registry::Sinks;
use crate::error::{Error, Result};
use crate::protocol::manifest::Manifest;
use crate::protocol::outputs::{Action, Publication};
use crate::storage::disk;
use crate::storage::outages::Outages;

impl Sinks {
    /// Publishes a commit that has just been made, so a staged file that is missing is an error. When
    /// this returns, the publications are durable, and the next manifest may forget them.
    pub fn publish(&self, manifest: &Manifest, outages: &Outages) -> Result<()> {
        self.carry_out(manifest, manifest.publications.iter().collect(), outages)
    }

    /// Publishes what an earlier process has left of its last commit, but for the sinks at the nodes in `except`.
    pub fn complete(&self, manifest: &Manifest, except: &[usize], outages: &Outages) -> Result<()> {
        let mut waiting = self.unpublished(manifest)?;
        waiting.retain(|it| {
            except.iter().all(|node| self.by_node[node].destination().name != it.sink.0)
        });
        self.carry_out(manifest, waiting, outages)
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

    fn carry_out(
        &self,
        manifest: &Manifest,
        mut waiting: Vec<&Publication>,
        outages: &Outages,
    ) -> Result<()> {
        let Manifest { token, commit, .. } = *manifest;
        // A sink that is no file may block, or fail. In `watch` that must not hold up the files, which are
        // committed. In `run` it is to leave the earlier files as they are.
        waiting.sort_by_key(|publication| publication.sink.1.keeps_output() != token.of_watch);
        for publications in waiting.chunk_by(|a, b| a.sink == b.sink) {
            let (rejects, refused) = (self.rejects.as_deref(), &self.refused);
            let delivery = Delivery { manifest, publications, outages, rejects, refused };
            match deliver(&*self.of(publications[0])?, &delivery) {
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

/// Gives one sink its part of a commit, and waits while the sink is down.
fn deliver(sink: &dyn Sink, delivery: &Delivery) -> Result<()> {
    let mut is_first_try = true;
    delivery.outages.retrying(|| {
        let mut left = Vec::new();
        for &publication in delivery.publications {
            left.extend((is_first_try || sink.is_unpublished(publication)?).then_some(publication));
        }
        is_first_try = false;
        match left.is_empty() {
            true => Ok(()),
            false => sink.deliver(&Delivery { publications: &left, ..*delivery }),
        }
    })
}
