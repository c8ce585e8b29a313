//! The sinks of a table in `watch`: a file, a folder of its parts, and its changes.

mod aggregates;
mod corrected;
mod jaffle_shop;
#[cfg(any(feature = "cluster", feature = "s3"))]
mod remote;

use std::collections::BTreeMap;
use std::fs;
use std::time::SystemTime;

use crate::support::{Project, files};

/// The path of each part in a folder, with its content and the time at which it was written.
fn parts(project: &Project, folder: &str) -> BTreeMap<String, (String, SystemTime)> {
    let root = project.path(folder);
    let describe = |part: std::path::PathBuf| {
        let name = part.strip_prefix(&root).unwrap().display().to_string();
        (name, (fs::read_to_string(&part).unwrap(), part.metadata().unwrap().modified().unwrap()))
    };
    files(&root).into_iter().map(describe).collect()
}

fn edit(project: &Project, from: &str, to: &str) {
    assert!(project.read("t.toml").contains(from));
    project.write("t.toml", project.read("t.toml").replace(from, to));
}
