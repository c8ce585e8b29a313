//! Parses the members of one record.
//!
//! Most records have the keys of the one before, so each key is first compared as bytes with the
//! key that stood in its place. Only a key that differs is parsed.

use std::collections::HashMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Form;
use super::value::{Lexer, SyntaxError, SyntaxProblem, ValueKind, unescape};
use crate::data::fold_name;
use crate::data::simd::Lanes;
use crate::format::framing::first_line;

/// A file's top-level keys. Those that differ only in letter case are one column, unless they are
/// first seen in one object.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct ObjectKeys {
    pub names: Vec<String>,
    exact: HashMap<String, usize>,
    folded: HashMap<String, usize>,
}

impl ObjectKeys {
    pub fn find(&self, key: &str) -> Option<usize> {
        self.exact.get(key).copied()
    }

    /// Gives a key's column, or `None` if there would be more than `most` keys. `earlier` are the
    /// members before it in its object.
    pub fn add(&mut self, key: &str, earlier: &[KeyPrefix], most: usize) -> Option<usize> {
        if let Some(column) = self.find(key) {
            return Some(column);
        }
        if self.exact.len() == most {
            return None;
        }
        let next = self.names.len();
        let mut column = *self.folded.entry(fold_name(key)).or_insert(next);
        if column == next || earlier.iter().any(|prefix| prefix.slot == column) {
            self.names.push(key.to_owned());
            column = next;
        }
        self.exact.insert(key.to_owned(), column);
        Some(column)
    }
}

/// The bytes before a value, such as `, "id": `, and the slot of their key.
pub(super) struct KeyPrefix {
    bytes: Vec<u8>,
    /// A prefix of up to 16 bytes is also kept as one word, with its mask.
    word: Option<(u128, u128)>,
    slot: usize,
}

impl KeyPrefix {
    fn new(bytes: &[u8], slot: usize) -> Self {
        let word = (bytes.len() <= 16).then(|| {
            let word = bytes.iter().rev().fold(0, |word, &byte| word << 8 | u128::from(byte));
            (word, u128::MAX >> (128 - 8 * bytes.len()))
        });
        Self { bytes: bytes.to_vec(), word, slot }
    }

    #[inline(always)]
    fn starts(&self, text: &[u8]) -> bool {
        match (self.word, text.first_chunk()) {
            (Some((word, mask)), Some(&next)) => u128::from_le_bytes(next) & mask == word,
            _ => text.starts_with(&self.bytes),
        }
    }
}

pub(super) trait MemberVisitor {
    /// Gives the number by which [`MemberVisitor::value`] will know the key.
    fn slot(&mut self, key: &str, earlier: &[KeyPrefix]) -> Result<usize, SyntaxProblem>;
    fn value(
        &mut self,
        slot: usize,
        kind: ValueKind,
        text: &[u8],
        at: Range<usize>,
    ) -> Result<(), SyntaxError>;
}

/// What stands at the front of some text.
pub(super) enum Record {
    Object(Range<usize>),
    Blank,
    /// The record is a bad row, and the records after it can be read.
    Bad(Range<usize>, SyntaxError),
    /// No record after it can be found, at least without more text.
    Broken(SyntaxError),
}

#[derive(Default)]
pub(super) struct ObjectParser {
    prefixes: Vec<KeyPrefix>,
}

impl ObjectParser {
    /// Reads one record, and in JSON Lines its line end.
    #[inline(always)]
    pub fn record<L: Lanes>(
        &mut self,
        lexer: &mut Lexer<L>,
        form: Form,
        members: &mut impl MemberVisitor,
    ) -> Record {
        let start = lexer.at;
        lexer.skip_spaces();
        if form != Form::Lines && lexer.peek() != Some(b'{') {
            let error = lexer.error("an object");
            return lexer
                .value()
                .map_or_else(Record::Broken, |_| Record::Bad(start..lexer.at, error));
        }
        let parsed = self.object(lexer, members);
        let end = lexer.at;
        if form != Form::Lines {
            return parsed.map_or_else(Record::Broken, |()| Record::Object(start..end));
        } else if parsed.is_ok() && lexer.take(b'\n') {
            return Record::Object(start..end);
        }
        let rest = &lexer.text[end..];
        lexer.at += first_line(rest).unwrap_or(rest.len());
        let last = lexer.text[start..lexer.at].iter().rposition(|byte| !b" \t\r\n".contains(byte));
        let line = start..last.map_or(start, |last| start + last + 1);
        match parsed {
            _ if line.is_empty() => Record::Blank,
            Ok(()) if line.end == end => Record::Object(line),
            Ok(()) => Record::Bad(
                line,
                SyntaxError { at: end, problem: SyntaxProblem::Expected("the line to end") },
            ),
            Err(error) => Record::Bad(line, error),
        }
    }

    #[inline(always)]
    fn object<L: Lanes>(
        &mut self,
        lexer: &mut Lexer<L>,
        members: &mut impl MemberVisitor,
    ) -> Result<(), SyntaxError> {
        lexer.expect(b'{', "an object")?;
        for index in 0.. {
            let slot = match self.prefixes.get(index) {
                Some(prefix) if prefix.starts(&lexer.text[lexer.at..]) => {
                    lexer.at += prefix.bytes.len();
                    prefix.slot
                }
                _ => {
                    let start = lexer.at;
                    lexer.skip_spaces();
                    if lexer.take(b'}') {
                        break;
                    }
                    let key = key(lexer, index)?;
                    self.learn(index, lexer.text, start..lexer.at, key, members)?
                }
            };
            lexer.skip_spaces();
            let start = lexer.at;
            let kind = lexer.value()?;
            members.value(slot, kind, lexer.text, start..lexer.at)?;
        }
        Ok(())
    }

    #[cold]
    fn learn(
        &mut self,
        index: usize,
        text: &[u8],
        prefix: Range<usize>,
        key: Range<usize>,
        members: &mut impl MemberVisitor,
    ) -> Result<usize, SyntaxError> {
        let slot = members.slot(&unescape(&text[key.clone()], key.start)?, &self.prefixes[..index]);
        let slot = slot.map_err(|problem| SyntaxError { at: key.start, problem })?;
        let prefix = KeyPrefix::new(&text[prefix], slot);
        match self.prefixes.get_mut(index) {
            Some(old) => *old = prefix,
            None => self.prefixes.push(prefix),
        }
        Ok(slot)
    }
}

/// Moves to the value of the member at `index`, and gives its key with the quotes.
#[inline(always)]
fn key<L: Lanes>(lexer: &mut Lexer<L>, index: usize) -> Result<Range<usize>, SyntaxError> {
    if index > 0 {
        lexer.expect(b',', "a comma or a closing brace")?;
        lexer.skip_spaces();
    }
    let start = lexer.at;
    lexer.string()?;
    let key = start..lexer.at;
    lexer.skip_spaces();
    lexer.expect(b':', "a colon")?;
    lexer.skip_spaces();
    Ok(key)
}

/// Moves past what may stand between two records that are not lines.
#[inline(always)]
pub(super) fn skip_commas<L: Lanes>(lexer: &mut Lexer<L>) {
    while lexer.skip_spaces() || lexer.take(b',') {}
}
