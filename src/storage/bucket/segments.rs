//! A log in a bucket is a row of *segments*, objects that never change. A commit uploads only the
//! log's new end, and merges small segments into it so that a log stays a few objects.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::store::{PIECE_BYTES, pieces};

/// A shorter segment is always written again with what follows it.
const SMALL_BYTES: u64 = 64 << 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Segment {
    pub bytes: Range<u64>,
    /// Each upload draws its own number, so that a stale process cannot write over a segment.
    pub nonce: u64,
}

/// The segments of each of some logs, by the log's name.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Uploads(pub(super) BTreeMap<String, Vec<Segment>>);

impl Uploads {
    pub(super) fn all(&self) -> impl Iterator<Item = (&str, &Segment)> {
        self.0.iter().flat_map(|(log, row)| row.iter().map(move |segment| (log.as_str(), segment)))
    }
}

/// The segments of a log that has grown to `len`. The new end takes in the last ones unless they are
/// full or over twice its size, so there are few, and each byte is uploaded only a few times.
pub(super) fn grow(mut segments: Vec<Segment>, len: u64, nonce: u64) -> Vec<Segment> {
    let mut start = segments.last().map_or(0, |last| last.bytes.end);
    let is_taken_in = |last: &mut Segment| {
        let size = last.bytes.end - last.bytes.start;
        size < PIECE_BYTES && size <= SMALL_BYTES.max(2 * (len - last.bytes.end))
    };
    if start < len {
        while let Some(last) = segments.pop_if(is_taken_in) {
            start = last.bytes.start;
        }
        segments.extend(pieces(start..len, PIECE_BYTES).map(|bytes| Segment { bytes, nonce }));
    }
    segments
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn segments_cover_a_log_stay_few_and_are_seldom_uploaded_again() {
        let (mut random, mut segments) = (fastrand::Rng::with_seed(1), Vec::new());
        let (mut len, mut uploaded) = (0, 0);
        for nonce in 0..5000 {
            len += random.u64(..100_000);
            segments = grow(segments, len, nonce);
            let new = segments.iter().filter(|segment| segment.nonce == nonce);
            uploaded += new.map(|segment| segment.bytes.end - segment.bytes.start).sum::<u64>();
            let follows = |end, it: &Segment| (it.bytes.start == end).then_some(it.bytes.end);
            assert_eq!(segments.iter().try_fold(0, follows), Some(len));
            assert!(segments.len() as u64 <= len / PIECE_BYTES + 10);
        }
        assert!(uploaded < 10 * len);
    }
}
