//! Learns the columns and the sizes of a query's sources, from their files or from the state.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::purpose::Purpose;
use crate::error::{Error, Result};
use crate::format::Fault;
use crate::job::{Job, JobSource, read_header};
use crate::plan::Columns;
use crate::protocol::Stamp;
use crate::storage::sources;

/// The headers of this many files of a source are read at first.
const SAMPLE: usize = 16;
/// A cell in a compressed or binary file takes about this many bytes.
const PACKED_CELL_BYTES: f64 = 3.0;
/// This many bytes at the start of a file show how long its lines are.
const HEAD_BYTES: u64 = 1 << 14;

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
    bytes: u64,
    /// The mean length of the first lines, if the first file is plain text.
    line_bytes: Option<f64>,
    /// The headers of these files have not been read.
    unread: Vec<(PathBuf, Stamp)>,
    is_settling: bool,
    /// Says why a header could not be read.
    fault: Option<String>,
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
            let bytes = unread.iter().map(|(_, stamp)| stamp.size).sum();
            let line_bytes = unread.first().and_then(|(name, _)| line_bytes(&head(source, name)));
            let settled = self.settled.get(name);
            if settled.is_some() && self.purpose != Purpose::Rebuild {
                unread.clear();
            }
            self.sources.insert(
                name.clone(),
                SourceFiles { bytes, line_bytes, unread, ..Default::default() },
            );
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
            let files = &self.sources[name];
            files.bytes as f64 / files.line_bytes.unwrap_or(PACKED_CELL_BYTES * width as f64)
        };
        names.iter().map(rows).fold(1.0, f64::max)
    }

    pub fn is_settling(&self, names: &[String]) -> bool {
        names.iter().any(|name| self.sources[name].is_settling)
    }

    pub fn fault(&self, names: &[String]) -> Option<&String> {
        let unknown = names.iter().filter(|name| !self.columns.contains_key(*name));
        unknown.filter_map(|name| self.sources[name].fault.as_ref()).next()
    }

    fn list(&self, source: &JobSource) -> Result<Vec<(PathBuf, Stamp)>> {
        let mut scan = source.scanner.scan(None);
        if self.purpose == Purpose::Run {
            // A scan leaves out the job's own output, so that mistake has to be named first.
            let loops = scan.conflicts.iter().map(|&writer| self.job.loop_problem(source, writer));
            self.job.refuse(loops.collect())?;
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
                Err(fault) => known.fault = Some(bad_file(name, fault).to_string()),
            }
        }
        Ok(!files.is_empty())
    }
}

fn bad_file(name: &Path, fault: Fault) -> Error {
    Error::BadFile { file: name.display().to_string(), reason: fault.to_string() }
}

/// Gives the first bytes of a file, or none if it cannot be read.
fn head(source: &JobSource, name: &Path) -> Vec<u8> {
    let mut head = vec![0; HEAD_BYTES as usize];
    let read =
        sources::peek(&source.scanner.locate(name)).and_then(|file| file.read_at(&mut head, 0));
    head.truncate(read.unwrap_or(0));
    head
}

/// Plain text has no zero bytes, and every packed format does.
fn line_bytes(head: &[u8]) -> Option<f64> {
    let lines = head.iter().filter(|&&byte| byte == b'\n').count();
    (lines > 0 && !head.contains(&0)).then(|| head.len() as f64 / lines as f64)
}

/// Whether a file has just been written and has no line end yet, so that its header may still grow.
fn may_be_cut(source: &JobSource, name: &Path, stamp: &Stamp) -> bool {
    let settle = Duration::from_micros(source.config.readiness.settle.unsigned_abs());
    let written = SystemTime::UNIX_EPOCH + Duration::from_nanos(stamp.modified.unsigned_abs());
    let is_fresh = written.elapsed().is_ok_and(|age| age < settle);
    is_fresh && stamp.size <= HEAD_BYTES && !head(source, name).contains(&b'\n')
}
