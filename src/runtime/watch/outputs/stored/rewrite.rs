//! Writes the segments that a commit changes: those that lose rows, without them, and new ones.
//!
//! Small segments are merged as they are rewritten, and a few new rows are appended to a segment with room.
//! So the number of segments follows the table's size, and not the number of commits.

use std::borrow::Cow;

use super::netting::Patches;
use super::parts::PartWriter;
use super::segments::{Part, SegmentWriter, Store};
use super::selection::RowSet;
use crate::error::Result;
use crate::protocol::stored_table::Segment;
use crate::stage::table::spool::Chunk;
use crate::storage::sinks::StagedFile;

/// A correction rewrites at least one segment and one part, so this size bounds its cost. Under a very
/// small budget it is less, since the patches of a whole segment have to fit in memory.
const SEGMENT_BYTES: u64 = 16 << 20;

/// A segment, with the rows that it loses and the heads that change.
pub type Outdated = (Segment, RowSet, Patches);

/// The content of one segment that is to be written. Each run comes with the rows that it loses.
#[derive(Default)]
struct Task<'a> {
    continued: Option<Segment>,
    old: Vec<Outdated>,
    new: Vec<(&'a Chunk<String>, RowSet)>,
    bytes: u64,
}

/// Gives the task that is to take this many more bytes.
fn with_room<'a, 'b>(tasks: &'b mut Vec<Task<'a>>, bytes: u64, most: u64) -> &'b mut Task<'a> {
    if tasks.last().is_none_or(|last| last.bytes + bytes > most) {
        tasks.push(Task::default());
    }
    let last = tasks.last_mut().expect("there is a task");
    last.bytes += bytes;
    last
}

/// Gives the table's segments after the commit. With `shows_parts`, it also stages each part that changes.
pub fn rewrite<'a>(
    store: &Store,
    old: impl Iterator<Item = Outdated>,
    new: impl Iterator<Item = (&'a Chunk<String>, RowSet)>,
    shows_parts: bool,
) -> Result<(Vec<Segment>, Vec<StagedFile>)> {
    let (mut segments, mut tasks) = (Vec::new(), Vec::new());
    let most = SEGMENT_BYTES.min(2 * store.working_bytes());
    for (segment, lost, patches) in old {
        if lost.len() == 0 && patches.is_empty() {
            segments.push(segment);
        } else {
            let bytes = segment.log.len * (segment.rows - lost.len()) / segment.rows;
            // A segment that loses all rows still takes time, so it counts for something.
            with_room(&mut tasks, bytes.max(segment.log.len / 8), most)
                .old
                .push((segment, lost, patches));
        }
    }
    // In this order a part has few partitions and close positions, so a correction reaches few parts.
    let mut new: Vec<_> = new.filter(|(chunk, lost)| lost.len() < chunk.rows).collect();
    new.sort_by(|(a, _), (b, _)| (&a.key, &a.bounds).cmp(&(&b.key, &b.bounds)));
    for (chunk, lost) in new {
        with_room(&mut tasks, chunk.bytes(), most).new.push((chunk, lost));
    }
    let smallest = (0..segments.len()).min_by_key(|&at| segments[at].log.len);
    if let Some((last, at)) = tasks.last_mut().zip(smallest)
        && segments[at].log.len + last.bytes <= most
    {
        last.continued = Some(segments.remove(at));
    }

    let mut files = Vec::new();
    let write = |(number, task)| write(store, number, task, shows_parts);
    for (segment, staged) in store.in_parallel(tasks.into_iter().enumerate(), write)? {
        segments.extend(segment);
        files.extend(staged);
    }
    Ok((segments, files))
}

/// The task's new parts get this `number`.
fn write(
    store: &Store,
    number: usize,
    Task { continued, old, new, .. }: Task,
    shows_parts: bool,
) -> Result<(Option<Segment>, Vec<StagedFile>)> {
    let head = store.sink.stored().layout.head;
    let parts = shows_parts.then(|| PartWriter::new(store));
    let mut out = Writers { segment: store.writer(continued)?, parts, part: None };
    for (segment, lost, patches) in old {
        let (patch, mut next, mut end_of_part) = (patches.load(store, head)?, 0, 0);
        store.scan(&segment, |part, bytes| {
            if next == end_of_part {
                end_of_part += part.rows;
                let lost = lost.count(next..end_of_part);
                out.begin(Part { rows: part.rows - lost, ..part }, lost > 0)?;
            }
            let mut bytes = Cow::Borrowed(bytes);
            if !patches.is_empty() {
                patch(bytes.to_mut(), next);
            }
            out.append(&lost.pick((&bytes, head), false, &mut next))
        })?;
        store.release(&segment)?;
    }
    for chunks in new.chunk_by(|(a, _), (b, _)| a.key == b.key) {
        let rows = chunks.iter().map(|(chunk, lost)| chunk.rows - lost.len()).sum();
        let (partition, commit) = (chunks[0].0.key.clone(), store.work.epoch.number);
        out.begin(Part { partition, commit, number, rows }, true)?;
        for (chunk, lost) in chunks {
            out.append(&lost.pick((&store.spool.read(chunk)?, head), false, &mut 0))?;
        }
    }
    let staged = out.parts.map(PartWriter::finish).transpose()?;
    Ok((out.segment.finish()?, staged.unwrap_or_default()))
}

/// Gives the same rows to a segment and to the parts that change.
struct Writers<'a> {
    segment: SegmentWriter<'a>,
    parts: Option<PartWriter<'a>>,
    part: Option<Part>,
}

impl Writers<'_> {
    fn begin(&mut self, part: Part, has_changed: bool) -> Result<()> {
        self.segment.parts += u64::from(part.rows > 0);
        let part = &*self.part.insert(part);
        self.parts.iter_mut().try_for_each(|parts| parts.begin(has_changed.then_some(part)))
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let Some(part) = self.part.as_ref().filter(|_| !bytes.is_empty()) else { return Ok(()) };
        self.segment.append(part, bytes)?;
        self.parts.iter_mut().try_for_each(|parts| parts.append(bytes))
    }
}
