//! Finds the source for a location. [`SOURCES`] is the one place that names every kind of source.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use super::bucket::Buckets;
use super::files::Files;
use super::interface::{InputFile, Refresh, Source};
use super::pipe::StandardInput;
use crate::error::Result;
use crate::format::Input;
use crate::plan::topology;
use crate::protocol::Stamp;
use crate::storage::location::Location;
use crate::storage::locked;

/// The first that accepts a location is its source. `Files` accepts any, so it stays last.
const SOURCES: &[&dyn Source] = &[
    &Buckets,
    #[cfg(feature = "postgres")]
    &super::postgres::Snapshots,
    &StandardInput,
    &Files,
];

/// Gives what fetches the inputs of the topology's source with this title, if they need that.
#[cfg_attr(not(feature = "postgres"), allow(unused_variables))]
pub fn refresher(title: &str, source: &topology::Source) -> Option<Arc<dyn Refresh>> {
    #[cfg(feature = "postgres")]
    if let Some((database, poll)) = source.database.as_ref().zip(source.poll) {
        let poll = std::time::Duration::from_micros(poll as u64);
        return Some(super::postgres::Poller::start(title, database, poll));
    }
    None
}

pub fn source_at(location: &Location) -> &'static dyn Source {
    *SOURCES.iter().find(|source| source.accepts(location)).expect("the last source accepts all")
}

pub fn stamp(location: &Location) -> Result<Option<Stamp>> {
    source_at(location).stamp(location)
}

/// A pipe can be read only once, so each one that was read ahead waits here for [`open`].
static READ_AHEAD: Mutex<BTreeMap<PathBuf, Arc<dyn InputFile>>> = Mutex::new(BTreeMap::new());

pub fn open(location: &Location) -> io::Result<Arc<dyn InputFile>> {
    let copy = locked(&READ_AHEAD).remove(location.name());
    copy.map_or_else(|| source_at(location).open(location), Ok)
}

/// Copies a pipe before its job starts, so that its header can be read. Gives the copy's stamp.
pub fn read_ahead(location: &Location) -> io::Result<Stamp> {
    let copy = source_at(location).open(location)?;
    locked(&READ_AHEAD).insert(location.name().to_owned(), copy.clone());
    copy.stamp()
}

/// Works like [`open`], but leaves a pipe that was read ahead for the job.
pub fn peek(location: &Location) -> io::Result<Arc<dyn InputFile>> {
    let copy = locked(&READ_AHEAD).get(location.name()).cloned();
    copy.map_or_else(|| source_at(location).open(location), Ok)
}

/// An input that is opened on its first read, so that it takes no descriptor while it waits.
pub struct LazyInput(Location, OnceLock<Arc<dyn InputFile>>);

impl LazyInput {
    pub fn new(location: &Location) -> Self {
        Self(location.clone(), OnceLock::new())
    }
}

impl Input for LazyInput {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let file = match self.1.get() {
            Some(file) => file,
            None => open(&self.0).map(|file| self.1.get_or_init(|| file))?,
        };
        file.read_at(buffer, offset)
    }
}
