//! Tests `watch` against failing steps, power cuts and random file operations.

mod arrivals;
mod corrections;
mod failures;
mod power;
mod rotation;
mod scenario;
mod simulated_disk;

use std::num::NonZero;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::{Result, Settings, Summary, Topology, WatchOptions, watch};

const ONCE: WatchOptions =
    WatchOptions { once: true, rebuild: false, force: false, restate: false };

/// The folder is in memory where possible, since these tests sync thousands of times.
fn scratch() -> TempDir {
    tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap()
}

fn job(root: &Path, workers: usize) -> (Topology, Settings) {
    let settings = Settings { workers: NonZero::new(workers).unwrap(), ..Settings::default() };
    (Topology::from_path(root.join("t.toml")).unwrap(), settings)
}

fn run_watch(root: &Path, workers: usize, options: WatchOptions) -> Result<Summary> {
    let (topology, settings) = job(root, workers);
    watch(&topology, &settings, options)?.join()
}

/// Lists a folder's entries in order. A missing folder has none.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let listed = folder.read_dir().into_iter().flatten();
    let mut paths: Vec<PathBuf> = listed.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

/// Lists a file itself, or the files that a reader sees below a folder.
fn visible_files(path: &Path) -> Vec<PathBuf> {
    match path.file_name().unwrap().as_encoded_bytes() {
        [b'.', ..] => Vec::new(),
        _ if path.is_file() => vec![path.to_owned()],
        _ => entries(path).iter().flat_map(|entry| visible_files(entry)).collect(),
    }
}

/// Returns the sorted lines of the visible files, without their headers.
fn rows(paths: &[PathBuf], header: &str) -> Vec<String> {
    let mut rows = Vec::new();
    for file in paths.iter().flat_map(|path| visible_files(path)) {
        let text = String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned();
        // A file that lacks its header stays whole, and so matches no row.
        match text.strip_prefix(header) {
            Some(rest) => rows.extend(rest.lines().map(str::to_owned)),
            None => rows.push(text),
        }
    }
    rows.sort();
    rows
}
