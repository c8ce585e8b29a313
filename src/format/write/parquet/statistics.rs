//! The least and the greatest value of a column chunk, by which readers skip it.

use crate::data::Text;

/// A longer text is cut, so that a footer stays small.
const LONGEST: usize = 64;

/// A value in plain encoding, which no value of the chunk lies beyond.
pub(super) struct Bound {
    pub bytes: Vec<u8>,
    pub is_exact: bool,
}

impl Bound {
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
    let pick = |(least, most): (T, T), value: T| {
        (if value < least { value } else { least }, if value > most { value } else { most })
    };
    *range = Some(values.fold(start, pick));
}

/// The range of some byte strings, each cut to one byte more than [`LONGEST`].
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
        let [mut least, mut most] = [(prefix(first), text.bytes(*first)); 2];
        for span in spans {
            let word = prefix(span);
            if word <= least.0 || word >= most.0 {
                let cell = (word, text.bytes(*span));
                if cell > most {
                    most = cell;
                } else if cell < least {
                    least = cell;
                }
            }
        }
        let [least, most] =
            [least.1, most.1].map(|cell| cell[..cell.len().min(LONGEST + 1)].to_vec());
        self.0 = Some(match self.0.take() {
            Some([low, high]) => [low.min(least), high.max(most)],
            None => [least, most],
        });
    }

    /// A bound of text is cut between characters, since readers decode it.
    pub fn take(&mut self, is_text: bool) -> Option<[Bound; 2]> {
        let [least, most] = self.0.take()?;
        let start = |bytes: &[u8]| {
            let chunk = bytes[..LONGEST].utf8_chunks().next();
            chunk.map_or("", |chunk| chunk.valid()).to_owned()
        };
        let least = match least.len() {
            ..=LONGEST => Bound::exact(&least),
            _ if is_text => Bound { bytes: start(&least).into(), is_exact: false },
            _ => Bound { bytes: least, is_exact: false },
        };
        let most = match most.len() {
            ..=LONGEST => Bound::exact(&most),
            _ if is_text => {
                let next = |letter: char| (letter..=char::MAX).nth(1);
                let letters = raised(start(&most).chars().collect(), next)?;
                Bound { bytes: String::from_iter(letters).into(), is_exact: false }
            }
            _ => Bound { bytes: raised(most, |byte| byte.checked_add(1))?, is_exact: false },
        };
        Some([least, most])
    }
}

/// A string that is greater than every string that starts with `prefix`, if there is one.
fn raised<T>(mut prefix: Vec<T>, next: impl Fn(T) -> Option<T>) -> Option<Vec<T>> {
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
            let [least, most] = range
                .take(true)
                .unwrap()
                .map(|bound| (String::from_utf8(bound.bytes).unwrap(), bound.is_exact));
            assert!(cells.iter().all(|cell| least.0 <= *cell && *cell <= most.0));
            assert!([least, most].iter().all(|(text, is_exact)| !is_exact || cells.contains(text)));
        }
    }
}
