//! Near misses: keys that differ only in leading zeros, a fraction of zeros, letter case, or whether
//! their accents are composed.

use unicode_normalization::{UnicodeNormalization, is_nfc};

use super::{cells, keys};
use crate::data::Type;

const EXAMPLES: usize = 3;
/// An integer of this many digits always fits in 64 bits.
const INTEGER_DIGITS: usize = 18;

/// Returns a key's cells, with an empty one for null. They end early if the key is not of these
/// types.
pub fn parts<'a>(key: &'a [u8], types: &'a [Type]) -> impl Iterator<Item = &'a [u8]> {
    let mut rest = key;
    types.iter().map_while(move |&ty| {
        if types == [Type::Text] {
            return Some(key);
        }
        cells::checked_end(rest, 0, ty)?;
        let part;
        (part, rest) = cells::split(rest);
        Some(part)
    })
}

/// Prints a key for a message.
pub fn describe(key: &[u8], types: &[Type]) -> String {
    if parts(key, types).count() < types.len() {
        return String::from_utf8_lossy(key).into_owned();
    }
    keys::Keys::from_text([Some(key)].into_iter().collect()).describe(0, types)
}

#[inline]
fn without_leading_zeros(mut text: &[u8]) -> &[u8] {
    while let [b'0', next, ..] = text
        && next.is_ascii_alphanumeric()
    {
        text = &text[1..];
    }
    text
}

#[inline]
fn without_zero_fraction(text: &[u8]) -> &[u8] {
    let mut rest = text;
    while let [before @ .., b'0'] = rest {
        rest = before;
    }
    match rest {
        [whole @ .., b'.'] if rest.len() < text.len() && !whole.is_empty() => whole,
        _ => text,
    }
}

/// Strips leading zeros and a fraction of only zeros, so that `007.0` becomes `7`.
#[inline]
pub fn core(text: &[u8]) -> &[u8] {
    without_zero_fraction(without_leading_zeros(text))
}

fn composed(text: &[u8]) -> String {
    let text = String::from_utf8_lossy(text);
    if is_nfc(&text) { text.into_owned() } else { text.nfc().collect() }
}

fn lowercase(text: &[u8]) -> String {
    composed(text).to_lowercase()
}

/// Compares texts with one key, and accepts near misses as well as equal texts.
pub struct LooseKey {
    core: Vec<u8>,
    /// Only text that is not ASCII is copied in lower case, since ASCII is compared in place.
    folded: Option<String>,
}

impl LooseKey {
    pub fn new(text: &[u8]) -> Self {
        let core = core(text);
        Self { core: core.to_vec(), folded: (!core.is_ascii()).then(|| lowercase(core)) }
    }

    #[inline]
    pub fn fits(&self, text: &[u8]) -> bool {
        let text = core(text);
        match &self.folded {
            Some(folded) => !text.is_ascii() && lowercase(text) == *folded,
            // Keys tend to share their start, so the end tells them apart sooner.
            None => {
                text.len() == self.core.len()
                    && text.iter().zip(&self.core).rev().all(|(a, b)| a.eq_ignore_ascii_case(b))
            }
        }
    }
}

/// Keys that are equal, or near misses of each other, get the same hash.
#[inline]
pub fn loose_hash(key: &[u8], types: &[Type]) -> u64 {
    let of_text = |text: &[u8]| match core(text) {
        core if core.iter().fold(true, |all, byte| all & !matches!(byte, b'A'..=b'Z' | 128..)) => {
            keys::hash(core)
        }
        core => match [0; 64].get_mut(..core.len()).filter(|_| core.is_ascii()) {
            Some(folded) => {
                folded.copy_from_slice(core);
                folded.make_ascii_lowercase();
                keys::hash(folded)
            }
            None => keys::hash(lowercase(core).as_bytes()),
        },
    };
    if types == [Type::Text] {
        return of_text(key);
    }
    parts(key, types).zip(types).fold(0, |hash: u64, (part, &ty)| {
        hash.rotate_left(23) ^ if ty == Type::Text { of_text(part) } else { keys::hash(part) }
    })
}

/// Says whether the text could be declared an integer in `types`.
#[inline]
pub fn is_integer(text: &[u8]) -> bool {
    let digits = core(text);
    digits.len() <= INTEGER_DIGITS && digits.iter().all(u8::is_ascii_digit)
}

/// How the spellings of one key column differ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Difference {
    pub leading_zeros: bool,
    pub zero_fraction: bool,
    pub letter_case: bool,
    /// One text has `é` as one character, and the other as `e` and an accent.
    pub composition: bool,
}

impl Difference {
    /// `a` and `b` must be equal or near misses.
    pub fn between(a: &[u8], b: &[u8]) -> Self {
        let cut = |text: &[u8], trim: fn(&[u8]) -> &[u8]| text.len() - trim(text).len();
        let as_spelled = |text| String::from_utf8_lossy(core(text)).to_lowercase();
        Self {
            leading_zeros: cut(a, without_leading_zeros) != cut(b, without_leading_zeros),
            zero_fraction: cut(a, without_zero_fraction) != cut(b, without_zero_fraction),
            letter_case: core(a) != core(b) && composed(core(a)) != composed(core(b)),
            composition: core(a) != core(b) && as_spelled(a) != as_spelled(b),
        }
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        let all = [
            (self.leading_zeros, "leading zeros"),
            (self.zero_fraction, "a trailing .0"),
            (self.letter_case, "letter case"),
            (self.composition, "the Unicode composition of accents"),
        ];
        all.into_iter().filter_map(|(differs, name)| differs.then_some(name))
    }

    /// Returns an SQL expression that gives one value for all such spellings of `key`.
    pub fn erase(self, key: &str) -> String {
        let mut expression = key.to_owned();
        if self.composition {
            expression = format!("nfc_normalize({expression})");
        }
        if self.leading_zeros {
            expression = format!("regexp_replace({expression}, '^0+([0-9A-Za-z])', '\\1')");
        }
        if self.zero_fraction {
            expression = format!("regexp_replace({expression}, '(.)[.]0+$', '\\1')");
        }
        if self.letter_case { format!("lower({expression})") } else { expression }
    }
}

impl std::ops::BitOrAssign for Difference {
    fn bitor_assign(&mut self, other: Self) {
        self.leading_zeros |= other.leading_zeros;
        self.zero_fraction |= other.zero_fraction;
        self.letter_case |= other.letter_case;
        self.composition |= other.composition;
    }
}

/// What the keys without a partner have in common with those of the other side.
#[derive(Clone, Debug, Default)]
pub struct Misses {
    /// Of the `rows_seen` rows that were examined, `rows` have a near miss.
    pub rows_seen: u64,
    pub rows: u64,
    /// There is one entry for each key column.
    pub differences: Vec<Difference>,
    /// Each example pairs an unmatched key with its near miss. They are sorted by the unmatched
    /// row's position.
    pub examples: Vec<(u64, [Vec<u8>; 2])>,
    /// An unmatched key and an unrelated key of the other side show what each side looks like.
    pub strangers: Option<[Vec<u8>; 2]>,
    /// Some key, on either side, is not an integer.
    pub has_words: bool,
}

impl Misses {
    pub fn add(&mut self, pair: [&[u8]; 2], types: &[Type], rows: u64, position: u64) {
        self.rows += rows;
        self.differences.resize(types.len(), Difference::default());
        let columns = parts(pair[0], types).zip(parts(pair[1], types));
        for (known, (own, other)) in self.differences.iter_mut().zip(columns) {
            *known |= Difference::between(own, other);
        }
        if self.examples.get(EXAMPLES - 1).is_none_or(|(last, _)| position < *last) {
            self.add_examples([(position, pair.map(Vec::from))]);
        }
    }

    fn add_examples(&mut self, examples: impl IntoIterator<Item = (u64, [Vec<u8>; 2])>) {
        self.examples.extend(examples);
        self.examples.sort();
        self.examples.dedup_by(|a, b| a.1 == b.1);
        self.examples.truncate(EXAMPLES);
    }

    pub fn merge(&mut self, other: Self) {
        self.rows_seen += other.rows_seen;
        self.rows += other.rows;
        self.has_words |= other.has_words;
        self.strangers = self.strangers.take().or(other.strangers);
        let columns = self.differences.len().max(other.differences.len());
        self.differences.resize(columns, Difference::default());
        self.differences.iter_mut().zip(other.differences).for_each(|(own, other)| *own |= other);
        self.add_examples(other.examples);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_and_the_comparison_agree_on_what_is_alike() {
        let long = "x".repeat(70);
        let families: [&[&str]; 9] = [
            &["72", "0072", "72.0", "072.000"],
            &["720", "720.0"],
            &["0", "000", "0.0"],
            &["0.5", "00.5"],
            &["7.20"],
            &[".0"],
            &["ab-1", "AB-1", "0aB-1"],
            &["émile", "ÉMILE", "E\u{301}mile"],
            &[&long, &long.to_uppercase()],
        ];
        let all = || families.iter().enumerate().flat_map(|(n, of)| of.iter().map(move |k| (n, k)));
        let hash = |key: &str| loose_hash(key.as_bytes(), &[Type::Text]);
        for ((family, a), (other, b)) in all().flat_map(|a| all().map(move |b| (a, b))) {
            assert_eq!(LooseKey::new(a.as_bytes()).fits(b.as_bytes()), family == other, "{a} {b}");
            assert_eq!(hash(a) == hash(b), family == other, "{a} {b}");
        }
    }
}
