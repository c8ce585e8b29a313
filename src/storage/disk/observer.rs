//! Lets a test observe, and fail, each step on the files under one folder. Tests that run at once
//! use different folders, and do not see each other's steps.

use std::io;
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::step::DiskStep;

/// A sync is known by the line that asked for it.
pub type CallSite = &'static Location<'static>;

/// Called before each step, which happens only if it returns `Ok`. Steps never overlap.
type Observer = Arc<Mutex<dyn FnMut(DiskStep, &Path, CallSite) -> io::Result<()> + Send>>;

static OBSERVERS: Mutex<Vec<(PathBuf, Observer)>> = Mutex::new(Vec::new());

/// Observes until it is dropped.
pub struct Observing(PathBuf);

impl Observing {
    pub fn new(
        root: &Path,
        observer: impl FnMut(DiskStep, &Path, CallSite) -> io::Result<()> + Send + 'static,
    ) -> Self {
        OBSERVERS.lock().unwrap().push((root.to_owned(), Arc::new(Mutex::new(observer))));
        Self(root.to_owned())
    }
}

impl Drop for Observing {
    fn drop(&mut self) {
        OBSERVERS.lock().unwrap().retain(|(root, _)| *root != self.0);
    }
}

#[track_caller]
pub(super) fn observe<T>(
    step: DiskStep,
    path: &Path,
    act: impl FnOnce() -> io::Result<T>,
) -> io::Result<T> {
    let found = OBSERVERS.lock().unwrap().iter().find(|(root, _)| path.starts_with(root)).cloned();
    let Some((_, observer)) = found else { return act() };
    let mut observer = observer.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
    observer(step, path, Location::caller())?;
    act()
}
