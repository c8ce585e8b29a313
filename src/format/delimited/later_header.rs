//! Finds the lines below the header that are headers too, without parsing every record.
//!
//! A header that comes again, in any order, has every one of its names. So the text is searched for
//! one name, the probe, and only a stretch that has it as a whole cell is parsed.

use serde::{Deserialize, Serialize};

use super::records::{Grammar, Records};
use crate::data::simd::{self, Kernel, Lanes};
use crate::format::layout::{HeaderCheck, Row};
use crate::format::window::View;
use crate::format::{Ambiguity, ReadOptions};

/// A longer name is known by its start, which bounds the cost of each comparison.
const PROBE_BYTES: usize = 32;
/// The probe is one of this many first names, and is tried on as many rows.
const CANDIDATES: usize = 8;
/// The search compares this many positions at a time.
const BLOCK: usize = 256;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct HeaderFinder {
    check: HeaderCheck,
    /// The probe is empty if no name has text to search for, and every stretch is then parsed.
    probe: Vec<u8>,
}

impl HeaderFinder {
    /// Takes as the probe the first of the names that the first rows resemble least.
    pub fn new(header: &Row, first_rows: &[Row], grammar: &Grammar, options: &ReadOptions) -> Self {
        // The file spells these bytes in another way than the cell does.
        let is_escaped = |byte: &u8| {
            [grammar.quote, grammar.escape].contains(&Some(*byte))
                || grammar.delimiter.contains(byte)
        };
        let parts = header.cells().flat_map(|(_, name)| name.split(is_escaped));
        let probes = parts.map(<[u8]>::trim_ascii).filter(|part| !part.is_empty());
        let probes = probes.map(|part| &part[..part.len().min(PROBE_BYTES)]).take(CANDIDATES);
        let near_misses = |probe: &&[u8]| {
            let texts = first_rows.iter().take(CANDIDATES).map(Row::text);
            let windows = texts.flat_map(|text| text.windows(probe.len()));
            let (first, last) = ends(probe);
            windows.filter(|window| ends(window) == (first, last)).count()
        };
        let probe = probes.min_by_key(near_misses).unwrap_or_default().to_vec();
        Self { check: HeaderCheck::new(header, first_rows, options), probe }
    }

    pub fn header(&self) -> &Row {
        self.check.header()
    }

    /// Says whether any record of `text` repeats the header, and fails if one is another header.
    /// `text` is whole records, of which the first is on `line`.
    pub fn check(&self, text: &[u8], line: u64, grammar: &Grammar) -> Result<bool, Ambiguity> {
        if !self.may_be_in(text, grammar) {
            return Ok(false);
        }
        let mut records = Records::new(View { text, is_last: true }, grammar, line);
        let (mut row, mut has_repeat) = (Row::default(), false);
        while let Some(record) = records.next_row(&mut row) {
            has_repeat |=
                self.may_be_in(&text[record.span], grammar) && self.check.is_repeat(&row)?;
        }
        Ok(has_repeat)
    }

    /// Whether `text` has the probe, in any letter case, where it could be a whole cell.
    pub fn may_be_in(&self, text: &[u8], grammar: &Grammar) -> bool {
        let (probe, delimiter) = (&self.probe[..], &grammar.delimiter[..]);
        let is_text = |byte: &&u8| **byte != b' ' || delimiter.contains(byte);
        let is_edge = |next: Option<&u8>| {
            next.is_none_or(|byte| !byte.is_ascii_alphanumeric() || delimiter.contains(byte))
        };
        let is_cell = |at: usize| {
            let (before, (own, after)) = (&text[..at], text[at..].split_at(probe.len()));
            own.eq_ignore_ascii_case(probe)
                && is_edge(before.iter().rfind(is_text))
                && (probe.len() == PROBE_BYTES || is_edge(after.iter().find(is_text)))
        };
        probe.is_empty() || simd::run(ProbeSearch { text, probe, is_cell })
    }
}

/// Gives the first and last bytes, with the bit set that tells a letter's cases apart.
#[inline(always)]
fn ends(text: &[u8]) -> (u8, u8) {
    (text[0] | 0x20, text[text.len() - 1] | 0x20)
}

/// Asks `is_cell` about each position at which the first and last bytes of `probe` match.
struct ProbeSearch<'a, F> {
    text: &'a [u8],
    probe: &'a [u8],
    is_cell: F,
}

impl<F: Fn(usize) -> bool> Kernel for ProbeSearch<'_, F> {
    type Output = bool;

    #[inline(always)]
    fn run<L: Lanes>(self, _: L) -> bool {
        let Self { text, probe, is_cell } = self;
        let Some(lasts) = text.get(probe.len() - 1..) else { return false };
        let (firsts, (first, last)) = (&text[..lasts.len()], ends(probe));
        let miss = |at: usize| ((firsts[at] | 0x20) ^ first) | ((lasts[at] | 0x20) ^ last);
        let is_match = |at: usize| miss(at) == 0 && is_cell(at);
        let blocks = firsts.as_chunks::<BLOCK>().0.iter().zip(lasts.as_chunks::<BLOCK>().0);
        for (block, (firsts, lasts)) in blocks.enumerate() {
            // This loop has no branch, so it is compiled to vector instructions.
            let mut least = u8::MAX;
            for at in 0..BLOCK {
                least = least.min(((firsts[at] | 0x20) ^ first) | ((lasts[at] | 0x20) ^ last));
            }
            if least == 0 && (block * BLOCK..(block + 1) * BLOCK).any(is_match) {
                return true;
            }
        }
        (firsts.len() / BLOCK * BLOCK..firsts.len()).any(is_match)
    }
}
