//! Finds the places in a text where a cell with some value may stand.
//!
//! A [`Needle`] gives false alarms, which a parse then rules out, but misses no cell of text.

use memchr::memmem::Finder;

use crate::format::ReadOptions;

/// These bytes may stand next to a cell in any delimited text, or next to a value in JSON.
const MARKS: &[u8] = b",\t;|\x01\"'\\\r\n[]{}";

fn is_number(text: &[u8]) -> bool {
    let digits = text.iter().filter(|byte| byte.is_ascii_digit()).count();
    digits > 0 && digits + usize::from(text.contains(&b'.')) == text.len()
}

/// Strips the zeros that do not change a number, so that `07.50` becomes `7.5`. Other text stays.
pub fn without_padding(mut text: &[u8]) -> &[u8] {
    if !is_number(text.strip_prefix(b"-").unwrap_or(text)) {
        return text;
    }
    while let [b'0', b'0'..=b'9', ..] = text {
        text = &text[1..];
    }
    while let [rest @ .., b'0' | b'.'] = text
        && text.contains(&b'.')
    {
        text = rest;
    }
    text
}

/// The longest part of a value that every writer of a format spells alike.
pub struct Needle {
    finder: Finder<'static>,
    /// The part reaches to the value's start, and to its end.
    is_whole: [bool; 2],
    /// A typed cell may have further zeros around the part.
    is_number: bool,
    is_mark: [bool; 256],
}

impl Needle {
    pub fn new(value: &str, options: &ReadOptions, is_json: bool) -> Option<Self> {
        let mut is_mark = [false; 256];
        let delimiter = options.delimiter.iter().flat_map(|it| it.bytes());
        let stated = delimiter.chain(options.quote.flatten()).chain(options.escape);
        MARKS.iter().copied().chain(stated).for_each(|byte| is_mark[usize::from(byte)] = true);
        let is_number = is_number(value.as_bytes());
        let value = if is_number { without_padding(value.as_bytes()) } else { value.as_bytes() };
        let may_be_escaped = |byte: &u8| match is_json {
            true => !byte.is_ascii_alphanumeric() && !b" -_.:@#".contains(byte),
            false => is_mark[usize::from(*byte)],
        };
        let parts = Vec::from_iter(value.split(may_be_escaped));
        let (index, &part) = parts.iter().enumerate().max_by_key(|(_, it)| it.len())?;
        let is_whole = [index == 0, index + 1 == parts.len()];
        let finder = Finder::new(part).into_owned();
        (!part.is_empty()).then_some(Self { finder, is_whole, is_number, is_mark })
    }

    /// Makes a number count only as it is spelled, without further zeros.
    pub fn exact(self, value: &str) -> Self {
        match self.is_number {
            true => Self { finder: Finder::new(value).into_owned(), is_number: false, ..self },
            false => self,
        }
    }

    pub fn is_whole_value(&self) -> bool {
        self.is_whole == [true; 2]
    }

    pub fn bytes(&self) -> &[u8] {
        self.finder.needle()
    }

    /// Gives the offsets in some whole lines at which a cell may hold the value.
    pub fn find(&self, text: &[u8]) -> impl Iterator<Item = usize> {
        // Occurrences may overlap, as those of `11` do in `111`.
        let after = move |at: &usize| Some(at + 1 + self.finder.find(&text[at + 1..])?);
        std::iter::successors(self.finder.find(text), after).filter(move |&at| {
            let (before, after) = (&text[..at], &text[at + self.bytes().len()..]);
            (!self.is_whole[1] || self.ends_cell(after))
                && (!self.is_whole[0] || self.starts_cell(before))
        })
    }

    /// Gives each line that [`Needle::find`] points into, with its offset and without its line end.
    pub fn lines<'a>(&self, text: &'a [u8]) -> impl Iterator<Item = (usize, &'a [u8])> {
        let mut end = 0;
        self.find(text).filter_map(move |at| {
            let skipped = text.get(end..at)?;
            let start = end + memchr::memrchr2(b'\n', b'\r', skipped).map_or(0, |it| it + 1);
            end = memchr::memchr2(b'\n', b'\r', &text[at..]).map_or(text.len(), |it| at + it);
            Some((start, &text[start..end]))
        })
    }

    #[inline]
    fn starts_cell(&self, mut before: &[u8]) -> bool {
        loop {
            before = match before {
                [] | [0xef, 0xbb, 0xbf] => return true,
                [.., last] if self.is_mark[usize::from(*last)] => return true,
                // A colon parts a JSON key from its value, but also the hour from the minute.
                [rest @ .., b':'] => return !rest.last().is_some_and(u8::is_ascii_digit),
                [rest @ .., b' '] | [rest @ .., b'\\', b'n' | b'r' | b't' | b'f'] => rest,
                [rest @ .., b'0'] if self.is_number => rest,
                _ => return false,
            }
        }
    }

    #[inline]
    fn ends_cell(&self, mut after: &[u8]) -> bool {
        let mut is_in_fraction = self.is_number && self.bytes().contains(&b'.');
        loop {
            after = match after {
                [] => return true,
                [first, ..] if self.is_mark[usize::from(*first)] => return true,
                [b' ', rest @ ..] => rest,
                [b'0', rest @ ..] if is_in_fraction => rest,
                [b'.', rest @ ..] if self.is_number && !is_in_fraction => {
                    is_in_fraction = true;
                    rest
                }
                _ => return false,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_found(value: &str, text: &str, is_json: bool) -> bool {
        let needle = Needle::new(value.trim_ascii(), &ReadOptions::default(), is_json);
        needle.is_none_or(|needle| needle.find(text.as_bytes()).next().is_some())
    }

    #[test]
    fn a_needle_passes_over_the_parts_of_other_cells() {
        for text in ["915", "a,915,b", "\u{feff}915;", "x| 915 \r", "{\"a\":915}", "00915.00,"] {
            assert!(is_found("915", text, false), "{text}");
        }
        for text in ["1915,9150", "1.915,915.2", "10:915", "a-915,915-a,u915", "no 915"] {
            assert!(!is_found("915", text, false), "{text}");
        }
    }

    #[test]
    fn a_needle_misses_no_cell_however_that_is_quoted() {
        let mut random = fastrand::Rng::with_seed(3);
        let letters = Vec::from_iter("a0 .1\"',\né/:".chars());
        for _ in 0..20_000 {
            let value =
                String::from_iter((0..random.usize(..6)).map(|_| letters[random.usize(..12)]));
            let csv =
                format!("{0}x,\"{1}\",y\n", letters[random.usize(..5)], value.replace('"', "\"\""));
            let json = serde_json::json!({ "a": value }).to_string().replace('é', "\\u00e9");
            assert!(is_found(&value, &csv, false) && is_found(&value, &json, true), "{value:?}");
        }
    }
}
