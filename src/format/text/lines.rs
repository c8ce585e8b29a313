//! Gives the text of a file in runs of whole lines, without proving or parsing it.
//!
//! A search can thus tell from the bytes alone which parts of a file are worth parsing. The offsets
//! are those of the unpacked and decoded text, as are those of a reader's pieces.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::content::TextStorage;
use crate::format::window::view_lengths;
use crate::format::{Fault, File, Input, Limits, delimited};

/// A run of this size stays in the processor's cache between its reading and its search.
const RUN_BYTES: usize = 128 << 10;
/// This much of a `sep=` line is enough to know it by.
const DECLARATION_BYTES: usize = 64;

pub struct TextLines {
    input: Arc<dyn Input>,
    storage: TextStorage,
    limits: Limits,
    /// The text is JSON, which may write any character as an escape.
    pub is_json: bool,
}

impl TextLines {
    pub(in crate::format) fn new(file: &File, is_json: bool) -> Result<Self, Fault> {
        let (input, limits) = (file.input.clone(), file.options.limits);
        Ok(Self { input, storage: TextStorage::of(file)?, limits, is_json })
    }

    /// Whether the text is the file's own bytes, so that reading a part of it costs only that part.
    pub fn is_plain(&self) -> bool {
        self.storage.is_plain()
    }

    /// Gives the delimiter of a first line such as `sep=;`.
    pub fn declared_delimiter(&self) -> Result<Option<u8>, Fault> {
        let mut window = self.storage.open(&self.input, 0..u64::MAX)?;
        Ok(delimited::declared_delimiter(window.peek(DECLARATION_BYTES)?))
    }

    /// Cuts the text at line ends into shards of about this size, which can be read at the same time.
    pub fn shards(&self, bytes: u64) -> Result<Vec<Range<u64>>, Fault> {
        let mut starts = vec![0];
        let size = if self.is_plain() { self.storage.size() } else { 0 };
        for offset in (bytes..size).step_by(bytes as usize) {
            let mut window = self.storage.open(&self.input, offset..size)?;
            let line_end = memchr::memchr(b'\n', window.peek(16 << 10)?);
            starts.extend(line_end.map(|at| offset + at as u64 + 1));
        }
        let ends = starts.iter().copied().skip(1).chain([u64::MAX]);
        Ok(starts.iter().zip(ends).map(|(&start, end)| start..end).collect())
    }

    /// Hands each run of a shard to `visit`, with its offset. Gives the offset at which the shard
    /// ends. Gives a break with the offset of the run at which `visit` stopped, or of a line that is
    /// longer than a record may be.
    pub fn each_run(
        &self,
        shard: Range<u64>,
        mut visit: impl FnMut(u64, &[u8]) -> ControlFlow<()>,
    ) -> Result<ControlFlow<u64, u64>, Fault> {
        let (mut offset, mut window) = (shard.start, self.storage.open(&self.input, shard)?);
        'runs: loop {
            for length in view_lengths(RUN_BYTES, &self.limits) {
                let view = window.view(length)?;
                let (run, is_last) = (view.whole_lines(), view.is_last);
                if run.is_empty() && !is_last {
                    continue;
                }
                if visit(offset, run).is_break() {
                    break;
                }
                let len = run.len();
                offset += len as u64;
                if is_last {
                    return Ok(ControlFlow::Continue(offset));
                }
                window.consume(len);
                continue 'runs;
            }
            return Ok(ControlFlow::Break(offset));
        }
    }
}
