//! One source of a job: its keys from the topology, the options with which its files are read, and
//! the scanner that finds them. Every command goes through this, so all agree on which files a
//! source has.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::format::{self, Fault, Header, Input, Partition, ReadOptions};
use crate::plan::Plan;
use crate::plan::topology::Source;
use crate::protocol::pattern::Reach;
use crate::protocol::renames::Renames;
use crate::protocol::{FileKey, Stamp};
use crate::storage::sources::{self, Scanner};

pub struct JobSource {
    pub node: usize,
    pub name: String,
    /// The keys of `[source.NAME]` in the topology.
    pub config: Source,
    pub options: Arc<ReadOptions>,
    pub scanner: Scanner,
}

impl JobSource {
    pub fn key(&self, name: &Path) -> FileKey {
        FileKey { name: name.into(), source: self.name.clone() }
    }

    /// Gives the partition values that a file takes from the Hive folders above it.
    pub fn partitions(&self, name: &Path) -> Vec<Partition> {
        self.options.partitions(name)
    }

    /// Whether `where` rules out a file at or below this name, by its Hive folders.
    pub fn is_pruned(&self, name: &Path) -> bool {
        self.scanner.pruner.is_some() && self.scanner.scan(Some(name)).pruned > 0
    }

    /// Says why a file is held if its header has another key in the place of one that the plan
    /// uses.
    pub fn renamed_key(&self, renames: &Renames, plan: &Plan, header: &Header) -> Option<String> {
        let planned = plan.source(self.node);
        renames.misfit((&self.name, &self.options), header, &planned.required, &planned.wanted)
    }

    /// Lists the paths that name a pipe or standard input, which a scan passes over.
    pub fn pipes(&self) -> impl Iterator<Item = PathBuf> {
        let plain = self.scanner.selection.patterns.iter().filter(|pattern| !pattern.is_glob());
        plain.map(|pattern| pattern.root().to_owned()).filter(|name| {
            let location = self.scanner.locate(name);
            sources::source_at(&location).is_stream(&location)
        })
    }

    /// Fails if one of the source's paths names nothing, which `run` does not allow. `files` is the
    /// result of a scan.
    pub fn require_input(&self, files: &[(PathBuf, Stamp)]) -> Result<()> {
        for (pattern, written) in self.scanner.selection.patterns.iter().zip(&self.config.paths) {
            let path = self.scanner.locate(pattern.root());
            let cause = if files.iter().any(|(name, _)| pattern.reach(name) == Reach::Inside) {
                None
            } else if pattern.is_glob() {
                (!self.is_pruned(pattern.root()))
                    .then(|| format!("no file matches {}", written.value))
            } else {
                let exists = sources::source_at(&path).exists(&path)?;
                (!exists).then(|| format!("{path} does not exist"))
            };
            if let Some(cause) = cause {
                return Err(Error::NoInput { source_name: self.name.clone(), cause });
            }
        }
        Ok(())
    }
}

/// Reads a file's header, from no more bytes than the scan saw.
pub fn read_header(
    scanner: &Scanner,
    options: &ReadOptions,
    name: &Path,
    stamp: &Stamp,
) -> Result<Header, Fault> {
    let input: Arc<dyn Input> = sources::peek(&scanner.locate(name)).map_err(Fault::Io)?;
    let name = &name.to_string_lossy();
    format::read_header(&format::File { input: &input, name, size: stamp.size, options })
}
