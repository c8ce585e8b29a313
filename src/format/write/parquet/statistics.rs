//! Tracks the minimum and the maximum of a column chunk, by which readers skip it. A long string is
//! truncated in a way that keeps every value within the bounds, and that keeps a bound of text
//! UTF-8.

use crate::data::Text;

/// A longer text is cut, so that a footer stays small.
const MAX_BOUND_BYTES: usize = 64;

/// A bound is a value in plain encoding. It is exact if the chunk has that very value.
pub(super) struct ColumnBound {
    pub bytes: Vec<u8>,
    pub is_exact: bool,
}

impl ColumnBound {
    pub fn exact(bytes: &[u8]) -> Self {
        Self { bytes: bytes.to_vec(), is_exact: true }
    }
}

/// Widens `range` so that it holds `values`.
#[inline]
pub(super) fn widen<T: Copy + PartialOrd>(
    range: &mut Option<(T, T)>,
    mut values: impl Iterator<Item = T>,
) {
    let Some(start) = range.or_else(|| values.next().map(|first| (first, first))) else { return };
    let pick = |(min, max): (T, T), value: T| {
        (if value < min { value } else { min }, if value > max { value } else { max })
    };
    *range = Some(values.fold(start, pick));
}

/// The range of some byte strings, each cut to one byte more than [`MAX_BOUND_BYTES`].
#[derive(Default)]
pub(super) struct ByteRange(Option<[Vec<u8>; 2]>);

impl ByteRange {
    pub fn add(&mut self, text: &Text) {
        // The first eight bytes settle most comparisons, and compare as one integer.
        let padded = text.block().padded();
        let prefix = |span: &crate::data::Span| {
            let word = u64::from_be_bytes(*padded[span.start()..].first_chunk().unwrap_or(&[0; 8]));
            word & !u64::MAX.unbounded_shr(8 * span.len().min(8) as u32)
        };
        let mut spans = text.spans().iter().filter(|span| !span.is_null());
        let Some(first) = spans.next() else { return };
        let [mut min, mut max] = [(prefix(first), text.bytes(*first)); 2];
        for span in spans {
            let word = prefix(span);
            if word <= min.0 || word >= max.0 {
                let cell = (word, text.bytes(*span));
                if cell > max {
                    max = cell;
                } else if cell < min {
                    min = cell;
                }
            }
        }
        let [min, max] =
            [min.1, max.1].map(|cell| cell[..cell.len().min(MAX_BOUND_BYTES + 1)].to_vec());
        self.0 = Some(match self.0.take() {
            Some([low, high]) => [low.min(min), high.max(max)],
            None => [min, max],
        });
    }

    /// A bound of text is cut between characters, since readers decode it.
    pub fn take(&mut self, is_text: bool) -> Option<[ColumnBound; 2]> {
        let [min, max] = self.0.take()?;
        let start = |bytes: &[u8]| {
            let chunk = bytes[..MAX_BOUND_BYTES].utf8_chunks().next();
            chunk.map_or("", |chunk| chunk.valid()).to_owned()
        };
        let min = match min.len() {
            ..=MAX_BOUND_BYTES => ColumnBound::exact(&min),
            _ if is_text => ColumnBound { bytes: start(&min).into(), is_exact: false },
            _ => ColumnBound { bytes: min, is_exact: false },
        };
        let max = match max.len() {
            ..=MAX_BOUND_BYTES => ColumnBound::exact(&max),
            _ if is_text => {
                let next = |letter: char| (letter..=char::MAX).nth(1);
                let letters = successor(start(&max).chars().collect(), next)?;
                ColumnBound { bytes: String::from_iter(letters).into(), is_exact: false }
            }
            _ => {
                ColumnBound { bytes: successor(max, |byte| byte.checked_add(1))?, is_exact: false }
            }
        };
        Some([min, max])
    }
}

/// Gives a string that is greater than every string that starts with `prefix`, if there is one.
fn successor<T>(mut prefix: Vec<T>, next: impl Fn(T) -> Option<T>) -> Option<Vec<T>> {
    loop {
        if let Some(last) = next(prefix.pop()?) {
            prefix.push(last);
            return Some(prefix);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bounds_of_text_hold_every_cell_and_are_text() {
        let mut rng = fastrand::Rng::with_seed(1);
        let parts = ["a", "b", "\0", "é", "\u{d7ff}", "\u{10ffff}", &"é".repeat(31), "12345678"];
        for _ in 0..3000 {
            let mut cell = |_| (0..rng.usize(..5)).map(|_| parts[rng.usize(..8)]).collect();
            let cells: Vec<String> = (0..6).map(&mut cell).collect();
            let mut range = ByteRange::default();
            cells.chunks(3).for_each(|some| range.add(&some.iter().map(Some).collect()));
            let [min, max] = range
                .take(true)
                .unwrap()
                .map(|bound| (String::from_utf8(bound.bytes).unwrap(), bound.is_exact));
            assert!(cells.iter().all(|cell| min.0 <= *cell && *cell <= max.0));
            assert!([min, max].iter().all(|(text, is_exact)| !is_exact || cells.contains(text)));
        }
    }
}
