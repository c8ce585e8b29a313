//! Proves one large file on several threads.
//!
//! Each shard starts after a line end, on the guess that this lies outside quotes. The guess holds if
//! the shard before it ends outside them. From the first shard that fails, the survey goes on alone,
//! which also gives a fault its right line.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::pieces::Pieces;
use super::prove::prove_more;
use super::resume::TextPosition;
use crate::format::extent::{Fingerprint, SEGMENT};
use crate::format::{Fault, File};

/// A shard starts at the first line end within this many bytes of where it was wanted.
const REACH: usize = 16 << 10;

#[derive(Clone, Copy)]
pub struct Sharding<'a> {
    /// A shard is about this long.
    pub bytes: u64,
    /// Runs the work on each of some threads, and returns when all have finished.
    pub spread: &'a dyn Fn(&(dyn Fn() + Sync)),
}

struct ProvenShard {
    fingerprint: Fingerprint,
    lines: u64,
    pieces: Pieces,
}

impl Sharding<'_> {
    /// Moves `progress` on, at most to the start of the file's last shard.
    pub(super) fn prove(
        self,
        file: &File,
        progress: &mut TextPosition,
        pieces: &mut Pieces,
    ) -> Result<(), Fault> {
        if pieces.for_shard(0).is_none() {
            return Ok(());
        }
        let starts = self.starts(file, progress.offset(), pieces)?;
        let shards: Vec<OnceLock<ProvenShard>> =
            starts[1..].iter().map(|_| OnceLock::new()).collect();
        if shards.len() < 2 {
            return Ok(());
        }
        let (next, shared) = (AtomicUsize::new(0), &*pieces);
        (self.spread)(&|| {
            while let index = next.fetch_add(1, Relaxed)
                && index < shards.len()
            {
                match prove_shard(file, shared, starts[index]..starts[index + 1]) {
                    Some(shard) => _ = shards[index].set(shard),
                    None => next.store(shards.len(), Relaxed),
                }
            }
        });
        for shard in shards.into_iter().map_while(OnceLock::into_inner) {
            progress.fingerprint.append(shard.fingerprint);
            progress.lines += shard.lines;
            pieces.append(shard.pieces);
        }
        progress.window = pieces.storage.open(file.input, progress.offset()..u64::MAX)?;
        Ok(())
    }

    fn starts(self, file: &File, first: u64, pieces: &Pieces) -> Result<Vec<u64>, Fault> {
        let step = self.bytes.max(2 * SEGMENT);
        let mut starts = vec![first];
        for wanted in (first..file.size).step_by(step as usize).skip(1) {
            let mut window = pieces.storage.open(file.input, wanted..u64::MAX)?;
            starts.extend(
                memchr::memchr(b'\n', window.peek(REACH)?).map(|end| wanted + end as u64 + 1),
            );
        }
        Ok(starts)
    }
}

fn prove_shard(file: &File, whole: &Pieces, range: Range<u64>) -> Option<ProvenShard> {
    let mut pieces = whole.for_shard(range.start)?;
    let window = pieces.storage.open(file.input, range.clone()).ok()?;
    let mut progress =
        TextPosition { window, fingerprint: Fingerprint::detached(range.start), lines: 0 };
    while prove_more(&mut progress, &mut pieces, &file.options.limits, false).ok()? {}
    let is_whole = progress.offset() == range.end;
    is_whole.then_some(ProvenShard {
        fingerprint: progress.fingerprint,
        lines: progress.lines,
        pieces,
    })
}
