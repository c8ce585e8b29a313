//! Locks the sinks that keep their output, so that two processes never write to one. A `run` also
//! refuses a sink that a `watch` owns.

use std::path::PathBuf;

use super::interface::{Destination, Published};
use super::registry::Sinks;
use crate::error::{Error, Result};
use crate::protocol::outputs::SinkKind;
use crate::storage::disk;
use crate::storage::location::Location;
use crate::storage::lock::Lock;

/// Takes one lock, and gives the folders that had to be made.
fn lock(sink: &Destination, location: &Location) -> Result<(Lock, Vec<PathBuf>)> {
    if sink.kind == SinkKind::File && location.on_disk().is_some_and(|path| path.is_dir()) {
        let reason = "it is a folder, but its name is a file's; end the path in `/`".into();
        return Err(Error::Unwritable { place: sink.name.clone(), reason });
    }
    sink.staging.lock(location)
}

/// The locks of a `watch`, whose files stay when it ends.
pub fn lock_all(sinks: &Sinks) -> Result<Vec<Lock>> {
    let locks =
        sinks.destinations().filter_map(|(_, sink)| Some(lock(sink, sink.location.as_ref()?)));
    locks.map(|locked| Ok(locked?.0)).collect()
}

/// The locks of a `run`. However the run ends, it leaves nothing behind but its output.
pub struct RunLocks<'a> {
    /// The sinks to clear. The folder for rejects has no lock, since a `watch` may share it.
    sinks: Vec<(&'a Destination, Option<Lock>)>,
    /// A folder that was there before stays, even if it is empty: a service may depend on it.
    created: Vec<PathBuf>,
}

impl<'a> RunLocks<'a> {
    pub fn take(sinks: &'a Sinks) -> Result<Self> {
        let mut locks = Self { sinks: Vec::new(), created: Vec::new() };
        for sink in sinks.by_node.values() {
            let Destination { name, location, .. } = sink.destination();
            if let Published::ByWatch(_) = sink.last_published()? {
                let path = location.as_ref().map_or(name.into(), |it| it.name().to_owned());
                return Err(Error::Occupied { path });
            }
            let Some(location) = location else { continue };
            let (lock, created) = lock(sink.destination(), location)?;
            locks.sinks.push((sink.destination(), Some(lock)));
            locks.created.extend(created);
            sink.require_replaceable()?;
        }
        if let Some(rejects) = sinks.rejects.as_ref().map(|sink| sink.destination()) {
            let folder = rejects.location.as_ref().and_then(Location::on_disk);
            locks.created.extend(folder.filter(|folder| !folder.exists()).map(PathBuf::from));
            locks.sinks.push((rejects, None));
        }
        Ok(locks)
    }
}

impl Drop for RunLocks<'_> {
    fn drop(&mut self) {
        for (sink, lock) in &self.sinks {
            if let Err(error) = sink.staging.clear_after_run(lock.is_some()) {
                tracing::warn!("{error}");
            }
        }
        self.created.iter().rev().for_each(|folder| disk::remove_folder_if_empty(folder));
    }
}
