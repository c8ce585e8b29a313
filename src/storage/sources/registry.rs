//! Finds the source for a location. [`SOURCES`] is the one place that names every kind of source.

use std::io;
use std::sync::{Arc, OnceLock};

use super::bucket::Buckets;
use super::files::Files;
use super::interface::{InputFile, Source};
use super::pipe::StandardInput;
use crate::error::Result;
use crate::format::Input;
use crate::protocol::Stamp;
use crate::storage::location::Location;

/// The first that accepts a location is its source. `Files` accepts any, so it stays last.
const SOURCES: &[&dyn Source] = &[&Buckets, &StandardInput, &Files];

pub fn source_at(location: &Location) -> &'static dyn Source {
    *SOURCES.iter().find(|source| source.accepts(location)).expect("the last source accepts all")
}

pub fn stamp(location: &Location) -> Result<Option<Stamp>> {
    source_at(location).stamp(location)
}

pub fn open(location: &Location) -> io::Result<Arc<dyn InputFile>> {
    source_at(location).open(location)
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
