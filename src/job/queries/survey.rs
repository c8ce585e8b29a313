//! Learns the columns and the sizes of a query's sources, from their files or from the state.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::Purpose;
use crate::error::{Error, Result};
use crate::format::Fault;
use crate::job::{Job, JobSource, read_header};
use crate::plan::Columns;
use crate::protocol::Stamp;
use crate::storage::sources;

/// The headers of this many files of a source are read at first.
const SAMPLE: usize = 16;
/// A cell of text takes about this many bytes, and a packed one a third of that.
const CELL_BYTES: f64 = 8.0;
const TEXT_EXTENSIONS: [&str; 6] = ["csv", "tsv", "txt", "tbl", "json", "jsonl"];
/// A header that is being written is looked for within this many bytes.
const HEAD_BYTES: u64 = 1 << 16;

pub struct Survey<'a> {
    job: &'a Job,
    purpose: Purpose,
    /// The state has settled these columns.
    settled: &'a Columns,
    pub columns: Columns,
    sources: BTreeMap<String, SourceFiles>,
}

#[derive(Default)]
struct SourceFiles {
    cells: f64,
    /// The headers of these files have not been read.
    unread: Vec<(PathBuf, Stamp)>,
    is_settling: bool,
}

impl<'a> Survey<'a> {
    pub fn new(job: &'a Job, purpose: Purpose, settled: &'a Columns) -> Self {
        Self { job, purpose, settled, columns: Columns::new(), sources: BTreeMap::new() }
    }

    /// Lists the files of some sources, and reads their first headers.
    pub fn sample(&mut self, names: &[String]) -> Result<()> {
        for name in names {
            if self.sources.contains_key(name) {
                continue;
            }
            let (source, mut unread) =
                (&self.job.sources[name], self.list(&self.job.sources[name])?);
            let cells = unread.iter().map(|(name, stamp)| cells(name, stamp)).sum();
            let settled = self.settled.get(name);
            if settled.is_some() && self.purpose != Purpose::Rebuild {
                unread.clear();
            }
            self.sources.insert(name.clone(), SourceFiles { cells, unread, is_settling: false });
            while self.read(source, SAMPLE)? && !self.columns.contains_key(name) {}
            if !self.columns.contains_key(name) {
                self.columns.extend(settled.map(|it| (name.clone(), it.clone())));
            }
        }
        Ok(())
    }

    /// Returns false if there was no further header to read.
    pub fn read_rest(&mut self, names: &[String]) -> Result<bool> {
        names
            .iter()
            .try_fold(false, |any, name| Ok(self.read(&self.job.sources[name], usize::MAX)? || any))
    }

    /// Guesses the rows of the largest of these sources.
    pub fn rows(&self, names: &[String]) -> f64 {
        let rows = |name: &String| {
            let width = self.columns.get(name).map_or(1, |it| it.names.len().max(1));
            self.sources[name].cells / width as f64
        };
        names.iter().map(rows).fold(1.0, f64::max)
    }

    pub fn is_settling(&self, names: &[String]) -> bool {
        names.iter().any(|name| self.sources[name].is_settling)
    }

    fn list(&self, source: &JobSource) -> Result<Vec<(PathBuf, Stamp)>> {
        let mut scan = source.scanner.scan(None);
        if self.purpose == Purpose::Run {
            scan.failure.map_or(Ok(()), Err)?;
            source.require_input(&scan.files)?;
            for name in source.pipes() {
                let stamp = sources::read_ahead(&source.scanner.locate(&name));
                let stamp = stamp.map_err(|error| bad_file(&name, Fault::Io(error)))?;
                scan.files.push((name, stamp));
            }
        }
        Ok(scan.files)
    }

    /// Reads up to `count` more headers. Returns false if there were none.
    fn read(&mut self, source: &JobSource, count: usize) -> Result<bool> {
        let known = self.sources.get_mut(&source.name).expect("the source has been listed");
        let files = Vec::from_iter(known.unread.drain(..count.min(known.unread.len())));
        for (name, stamp) in &files {
            if matches!(self.purpose, Purpose::Watch | Purpose::Rebuild)
                && may_be_cut(source, name, stamp)
            {
                known.is_settling = true;
                continue;
            }
            match read_header(&source.scanner, &source.options, name, stamp) {
                Ok(header) if header.columns.is_empty() => {}
                Ok(header) => {
                    let columns = self.columns.entry(source.name.clone()).or_default();
                    columns.add_file(&header.columns, &header.types);
                    columns.open |= header.open;
                }
                Err(fault) if self.purpose == Purpose::Run => return Err(bad_file(name, fault)),
                // `watch` will hold the file, and say why.
                Err(_) => {}
            }
        }
        Ok(!files.is_empty())
    }
}

fn bad_file(name: &Path, fault: Fault) -> Error {
    Error::BadFile { file: name.display().to_string(), reason: fault.to_string() }
}

fn cells(name: &Path, stamp: &Stamp) -> f64 {
    let extension = name.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_text = extension.is_empty() || TEXT_EXTENSIONS.contains(&&*extension);
    stamp.size as f64 / CELL_BYTES * if is_text { 1.0 } else { 3.0 }
}

/// Whether a file has just been written and has no line end yet, so that its header may still grow.
fn may_be_cut(source: &JobSource, name: &Path, stamp: &Stamp) -> bool {
    let settle = Duration::from_micros(source.config.readiness.settle.unsigned_abs());
    let written = SystemTime::UNIX_EPOCH + Duration::from_nanos(stamp.modified.unsigned_abs());
    if stamp.size > HEAD_BYTES || !written.elapsed().is_ok_and(|age| age < settle) {
        return false;
    }
    let mut head = vec![0; stamp.size as usize];
    let read =
        sources::open(&source.scanner.locate(name)).and_then(|file| file.read_at(&mut head, 0));
    read.is_ok() && !head.contains(&b'\n')
}
