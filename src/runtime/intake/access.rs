//! The intake stamps and opens inputs through these two functions, so that a test can change the
//! files between any two of its system calls.

use std::io;
use std::sync::Arc;

use crate::protocol::Stamp;
use crate::storage::location::Location;
use crate::storage::sources::{self, InputFile};

#[cfg(test)]
type Hook = Option<Box<dyn FnMut(&std::path::Path)>>;

#[cfg(test)]
thread_local! {
    pub static BEFORE_ACCESS: std::cell::RefCell<Hook> = const { std::cell::RefCell::new(None) };
}

fn announce(_location: &Location) {
    #[cfg(test)]
    BEFORE_ACCESS.with_borrow_mut(|hook| hook.as_mut().map(|hook| hook(_location.name())));
}

/// A path that cannot be read counts as empty.
pub fn stamp(location: &Location) -> Option<Stamp> {
    announce(location);
    sources::stamp(location).ok()?
}

pub fn open(location: &Location) -> io::Result<Arc<dyn InputFile>> {
    announce(location);
    sources::open(location)
}
