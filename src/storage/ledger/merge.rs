//! Merges several sorted runs into one, a slice at a time, so that no arrival waits for long. The
//! old runs stay in use until a commit names the new one.

use std::ops::Range;

use super::run::RunWriter;
use crate::error::Result;
use crate::protocol::manifest::RunRef;
use crate::protocol::sorted::Merged;

pub struct Merge {
    /// The runs that the merged one takes the place of.
    pub inputs: Range<usize>,
    pub entries: Merged,
    pub output: RunWriter,
    pub is_done: bool,
}

impl Merge {
    /// Picks the newest runs, back to one that is over twice the size of those after it. So their number,
    /// and how often an entry is rewritten, grow with the logarithm of the history.
    pub fn choose(runs: &[RunRef]) -> Option<Range<usize>> {
        let (mut first, mut bytes) = (runs.len().checked_sub(1)?, runs.last()?.log.len);
        while first > 0 && runs[first - 1].log.len <= 2 * bytes {
            first -= 1;
            bytes += runs[first].log.len;
        }
        Some(first..runs.len()).filter(|inputs| inputs.len() > 1)
    }

    pub fn advance(&mut self, mut bytes: usize) -> Result<()> {
        while bytes > 0 && !self.is_done {
            let Some((key, value)) = self.entries.next_entry()? else {
                self.is_done = true;
                break;
            };
            bytes = bytes.saturating_sub(key.len() + value.len());
            // A removal is kept as long as an older run may have its key.
            if !value.is_empty() || self.inputs.start > 0 {
                self.output.push(&key, &value)?;
            }
        }
        Ok(())
    }
}
