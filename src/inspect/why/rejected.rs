//! Finds the lines of the rejects whose records hold the value.
//!
//! Only the parts of this state count, up to its last commit. If they have fewer rows than the state
//! has rejected, the others have been moved away, and that is noted.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use memchr::memmem;

use super::file_search::OpenFile;
use super::inquiry::Inquiry;
use super::shown::shortened;
use crate::error::Result;
use crate::format::{self, Fault, Limits, ReadOptions};
use crate::inspect::rejects::RejectedRow;
use crate::inspect::status::Status;
use crate::storage::location::Location;

pub struct Reject {
    /// The record is cut short if it is long.
    pub row: RejectedRow,
    /// This commit rejected the row.
    pub commit: u64,
}

#[derive(Default)]
pub struct Rejects {
    /// The latest part comes first.
    pub found: Vec<Reject>,
    /// Every rejected row has been looked at.
    pub is_complete: bool,
}

impl Rejects {
    /// Keeps the rejects of these files and lines, and one more than the limit of the others.
    pub fn search(
        inquiry: &Inquiry,
        places: &HashSet<(String, u64)>,
        has_more: bool,
    ) -> Result<Self> {
        let (job, manifest) = (inquiry.snapshot.job, &inquiry.snapshot.manifest);
        let parts = job.sinks.rejects.as_ref().map_or(Ok(Vec::new()), |sink| sink.parts())?;
        let own = parts.into_iter().filter(|(_, token)| *token == manifest.token);
        let mut parts = Vec::from_iter(own.filter_map(|(part, _)| Some((commit_of(&part)?, part))));
        parts.retain(|(commit, _)| *commit <= manifest.commit);
        parts.sort_by(|(_, a), (_, b)| b.name().cmp(a.name()));
        let (lines, others) = (AtomicU64::new(0), AtomicUsize::new(0));
        // A value in a great many rejected rows must not have them all parsed.
        let most_others = inquiry.limit.saturating_add(if has_more { 100_000 } else { 1_000_000 });
        let is_done = || others.load(Relaxed) > most_others;
        let limits = Limits { record_bytes: Limits::MOST_RECORD_BYTES, ..Limits::default() };
        let options = ReadOptions { limits, ..ReadOptions::default() };
        let needle = inquiry.sought.needle(&options, true);
        let finder = memmem::Finder::new(needle.as_ref().map_or(&b"{"[..], |it| it.bytes()));
        let tests = job.sources.values().map(|source| inquiry.sought.in_records(&source.options));
        let tests = Vec::from_iter(tests);
        let search = |(commit, part): &(u64, Location)| -> Result<Vec<Reject>, Fault> {
            let (open, mut found) = (OpenFile::open(part, "part.jsonl", &options)?, Vec::new());
            let Some(text) = format::text_lines(&open.file())? else { return Ok(found) };
            _ = text.each_run(0..u64::MAX, |_, run| {
                lines.fetch_add(count_rows(run), Relaxed);
                let all =
                    finder.find(run).into_iter().flat_map(|_| run.split(|&byte| byte == b'\n'));
                let rows = all.filter(|line| finder.find(line).is_some());
                for row in rows.filter_map(|line| serde_json::from_slice::<RejectedRow>(line).ok())
                {
                    if places.contains(&(row.file.clone(), row.line))
                        || tests.iter().any(|holds| holds(row.raw.as_bytes()))
                            && others.fetch_add(1, Relaxed) <= inquiry.limit
                    {
                        let row = RejectedRow { raw: shortened(row.raw.as_bytes()), ..row };
                        found.push(Reject { row, commit: *commit });
                    }
                }
                if is_done() || inquiry.must_stop() {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                }
            })?;
            Ok(found)
        };
        // A part that cannot be read shows in the count of the lines.
        let found = inquiry.each(&parts, is_done, |part| Ok(search(part).unwrap_or_default()))?;
        let rejected = Status::of_job(job, manifest, false)?.rejected;
        let missing = rejected.saturating_sub(lines.load(Relaxed));
        if missing > 0 && !is_done() && !inquiry.was_stopped() {
            let folder =
                job.sinks.rejects.as_ref().map_or("the rejects", |it| &it.destination().name);
            let text = format!(
                "the rejected rows that are no longer in {folder} ({missing} of {rejected})"
            );
            inquiry.note_unsearched(None, text);
        }
        Ok(Self { found: found.into_iter().flatten().collect(), is_complete: missing == 0 })
    }
}

/// Counts whole lines, but for the notes. Only a line without a record has to be parsed for that.
fn count_rows(lines: &[u8]) -> u64 {
    let no_record = memmem::Finder::new(br#""raw":"""#);
    let all = no_record.find(lines).into_iter().flat_map(|_| lines.split(|&byte| byte == b'\n'));
    let is_note = |line: &&[u8]| {
        no_record.find(line).is_some()
            && serde_json::from_slice(line).is_ok_and(|row: RejectedRow| row.is_note())
    };
    (memchr::memchr_iter(b'\n', lines).count().saturating_sub(all.filter(is_note).count())) as u64
}

pub fn commit_of(part: &Location) -> Option<u64> {
    part.name().file_name()?.to_str()?.strip_prefix("part-")?.split('-').next()?.parse().ok()
}
