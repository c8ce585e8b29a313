//! Finds the ends of JSON strings ahead of the parser, with vector instructions.
//!
//! A search that starts at each string would have to wait for the string before it. One pass over
//! the whole text waits for nothing, and leaves the parser a few cheap steps for each string.

use crate::data::simd::{self, Kernel, Lanes, block_at};

/// A bit for each byte of a text, which is set for a quote, a backslash and a control character.
/// The bits past the end of the text are set too, so every search ends.
#[derive(Default)]
pub(super) struct StringStops(Vec<[u8; 8]>);

impl StringStops {
    pub fn mark(&mut self, text: &[u8]) -> &[u8] {
        self.0.resize(text.len() / 64 + 2, [0; 8]);
        simd::run(Marker { text, masks: &mut self.0 });
        self.0.as_flattened()
    }
}

/// Gives the first offset from `at` on whose bit is set. `at` must not lie past the end of the text.
#[inline(always)]
pub(super) fn next_stop(stops: &[u8], mut at: usize) -> usize {
    loop {
        let word = stops[at / 8..at / 8 + 8].try_into().expect("the range has eight bytes");
        match u64::from_le_bytes(word) >> (at % 8) {
            0 => at = at / 8 * 8 + 64,
            bits => return at + bits.trailing_zeros() as usize,
        }
    }
}

struct Marker<'a> {
    text: &'a [u8],
    masks: &'a mut [[u8; 8]],
}

impl Kernel for Marker<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) {
        let (blocks, rest) = self.text.as_chunks();
        for (mask, block) in self.masks.iter_mut().zip(blocks) {
            *mask = stops_of(lanes, block);
        }
        let last = stops_of(lanes, block_at(rest, 0, &mut None));
        self.masks[blocks.len()..].fill([u8::MAX; 8]);
        self.masks[blocks.len()] = last;
    }
}

#[inline(always)]
fn stops_of(lanes: impl Lanes, block: &[u8; 64]) -> [u8; 8] {
    (lanes.equal(block, b'"') | lanes.equal(block, b'\\') | lanes.controls(block)).to_le_bytes()
}

/// Gives false only if no string of these records holds a comma.
pub(super) fn may_quote_commas(records: &[u8]) -> bool {
    simd::run(QuotedCommas(records))
}

struct QuotedCommas<'a>(&'a [u8]);

impl Kernel for QuotedCommas<'_> {
    type Output = bool;

    /// Quotes open and close in turn, unless one is escaped or a line ends inside a string. Both
    /// cases count as a comma.
    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) -> bool {
        let (mut inside, mut after_backslash, mut found) = (0, 0, 0);
        for base in (0..self.0.len()).step_by(64) {
            let mut spare = None;
            let block = block_at(self.0, base, &mut spare);
            let (quotes, backslashes) = (lanes.equal(block, b'"'), lanes.equal(block, b'\\'));
            let quoted = lanes.prefix_parity(quotes) ^ inside;
            found |= quoted & (lanes.equal(block, b',') | lanes.controls(block))
                | quotes & (backslashes << 1 | after_backslash);
            (inside, after_backslash) = (0u64.wrapping_sub(quoted >> 63), backslashes >> 63);
        }
        found != 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_search_ends_at_the_next_stop_or_with_the_text() {
        let (mut rng, mut stops) = (fastrand::Rng::with_seed(1), StringStops::default());
        for _ in 0..500 {
            let rarity = rng.usize(4..400);
            let byte = |_| *b"\"\\\n\0".get(rng.usize(..rarity)).unwrap_or(&0xc3);
            let text = Vec::from_iter((0..rarity % 9 * 32 + rarity % 2).map(byte));
            let marked = stops.mark(&text);
            for at in 0..=text.len() {
                let plain = text[at..].iter().take_while(|&&byte| byte == 0xc3).count();
                assert_eq!(next_stop(marked, at), at + plain);
            }
        }
    }

    #[test]
    fn a_comma_in_a_string_is_never_missed() {
        for padding in 0..70 {
            let says = |text: &str| may_quote_commas((" ".repeat(padding) + text).as_bytes());
            assert!(!says("{\"a\":\"\\u00e9\",\"b\":1}\n{\"a\":2,\"b\":3}"));
            assert!(says(r#"{"a":"x,y"}"#) && says(r#"{"a":"\",\""}"#));
            assert!(says("{\"cut\n{\"a\":\"x,y\"}\n\"\n"));
        }
    }
}
