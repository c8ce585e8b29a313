//! Proves one large file on several threads.
//!
//! Each lane starts after a line end, on the guess that this lies outside quotes. The guess holds if
//! the lane before it ends outside them. From the first lane that fails, the survey goes on alone,
//! which also gives a fault its right line.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::pieces::Pieces;
use super::resume::Progress;
use super::survey::prove_more;
use crate::format::extent::{Fingerprint, SEGMENT};
use crate::format::{Fault, File};

/// How far a lane's start may lie from where it was wanted.
const REACH: usize = 16 << 10;

#[derive(Clone, Copy)]
pub struct Lanes<'a> {
    /// About how long a lane is.
    pub bytes: u64,
    /// Runs the work on each of some threads, and returns when all have finished.
    pub spread: &'a dyn Fn(&(dyn Fn() + Sync)),
}

struct Lane {
    fingerprint: Fingerprint,
    lines: u64,
    pieces: Pieces,
}

impl Lanes<'_> {
    /// Moves `progress` on, at most to the start of the file's last lane.
    pub(super) fn prove(
        self,
        file: &File,
        progress: &mut Progress,
        pieces: &mut Pieces,
    ) -> Result<(), Fault> {
        if pieces.for_lane(0).is_none() {
            return Ok(());
        }
        let starts = self.starts(file, progress.offset(), pieces)?;
        let lanes: Vec<OnceLock<Lane>> = starts[1..].iter().map(|_| OnceLock::new()).collect();
        if lanes.len() < 2 {
            return Ok(());
        }
        let (next, shared) = (AtomicUsize::new(0), &*pieces);
        (self.spread)(&|| {
            while let index = next.fetch_add(1, Relaxed)
                && index < lanes.len()
            {
                match prove_lane(file, shared, starts[index]..starts[index + 1]) {
                    Some(lane) => _ = lanes[index].set(lane),
                    None => next.store(lanes.len(), Relaxed),
                }
            }
        });
        for lane in lanes.into_iter().map_while(OnceLock::into_inner) {
            progress.fingerprint.append(lane.fingerprint);
            progress.lines += lane.lines;
            pieces.append(lane.pieces);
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

fn prove_lane(file: &File, whole: &Pieces, range: Range<u64>) -> Option<Lane> {
    let mut pieces = whole.for_lane(range.start)?;
    let window = pieces.storage.open(file.input, range.clone()).ok()?;
    let mut progress =
        Progress { window, fingerprint: Fingerprint::detached(range.start), lines: 0 };
    while prove_more(&mut progress, &mut pieces, &file.options.limits, false).ok()? {}
    let is_whole = progress.offset() == range.end;
    is_whole.then_some(Lane { fingerprint: progress.fingerprint, lines: progress.lines, pieces })
}
