//! Parses the members of one record.
//!
//! Most records have the keys of the one before, so each key is first compared as bytes with the
//! key that stood in its place. Only a key that differs is parsed.

use std::ops::Range;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::Form;
use super::value::{Lexer, SyntaxError, SyntaxProblem, ValueKind, unescape};
use crate::data::fold_name;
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

/// This many bytes of a prefix are compared at once.
const HEAD: usize = 32;

/// The bytes before a value, such as `, "id": `, and the slot of their key.
#[derive(Default)]
pub(super) struct KeyPrefix {
    /// The head has the first bytes, with zeros after the last. The mask has ones in their places.
    head: [u128; 2],
    mask: [u128; 2],
    bytes: Vec<u8>,
    slot: usize,
}

impl KeyPrefix {
    fn set(&mut self, bytes: &[u8], slot: usize) {
        let len = bytes.len().min(HEAD);
        let (mut head, mut mask) = ([0; HEAD], [0; HEAD]);
        head[..len].copy_from_slice(&bytes[..len]);
        mask[..len].fill(u8::MAX);
        (self.head, self.mask, self.slot) = (halves(&head), halves(&mask), slot);
        bytes.clone_into(&mut self.bytes);
    }

    #[inline(always)]
    fn stands_at(&self, text: &[u8], at: usize) -> bool {
        match text[at..].first_chunk().map(halves) {
            Some([first, second]) if self.bytes.len() <= HEAD => {
                (first ^ self.head[0]) & self.mask[0] | (second ^ self.head[1]) & self.mask[1] == 0
            }
            _ => {
                std::hint::cold_path();
                text[at..].starts_with(&self.bytes)
            }
        }
    }
}

/// The bytes are compared as numbers, since the compiler may mask an array one byte at a time.
#[inline(always)]
fn halves(bytes: &[u8; HEAD]) -> [u128; 2] {
    let (halves, _) = bytes.as_chunks();
    [u128::from_ne_bytes(halves[0]), u128::from_ne_bytes(halves[1])]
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
    pub fn record(
        &mut self,
        lexer: &mut Lexer,
        form: Form,
        members: &mut impl MemberVisitor,
    ) -> Record {
        let start = lexer.at;
        lexer.skip_spaces();
        if form != Form::Lines && lexer.peek() != Some(b'{') {
            let error = lexer.error("an object");
            return lexer
                .aside(Lexer::value)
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
    fn object(
        &mut self,
        lexer: &mut Lexer,
        members: &mut impl MemberVisitor,
    ) -> Result<(), SyntaxError> {
        lexer.expect(b'{', "an object")?;
        for index in 0.. {
            let slot = match self.prefixes.get(index) {
                Some(prefix) if prefix.stands_at(lexer.text, lexer.at) => {
                    lexer.at += prefix.bytes.len();
                    prefix.slot
                }
                _ if lexer.take(b'}') => break,
                _ => match lexer.aside(|lexer| self.learn(lexer, index, members))? {
                    Some(slot) => slot,
                    None => break,
                },
            };
            let (kind, start) = lexer.value()?;
            members.value(slot, kind, lexer.text, start..lexer.at)?;
        }
        Ok(())
    }

    /// Parses the key of the member at `index`, and gives its slot. Gives `None` if the object ends.
    fn learn(
        &mut self,
        lexer: &mut Lexer,
        index: usize,
        members: &mut impl MemberVisitor,
    ) -> Result<Option<usize>, SyntaxError> {
        let start = lexer.at;
        lexer.skip_spaces();
        if lexer.take(b'}') {
            return Ok(None);
        }
        let key = key(lexer, index)?;
        let name = unescape(&lexer.text[key.clone()], key.start)?;
        let slot = members.slot(&name, &self.prefixes[..index]);
        let slot = slot.map_err(|problem| SyntaxError { at: key.start, problem })?;
        if index == self.prefixes.len() {
            self.prefixes.push(KeyPrefix::default());
        }
        self.prefixes[index].set(&lexer.text[start..lexer.at], slot);
        Ok(Some(slot))
    }
}

/// Moves to the value of the member at `index`, and gives its key with the quotes.
#[inline(always)]
fn key(lexer: &mut Lexer, index: usize) -> Result<Range<usize>, SyntaxError> {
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
pub(super) fn skip_commas(lexer: &mut Lexer) {
    while lexer.skip_spaces() || lexer.take(b',') {}
}
