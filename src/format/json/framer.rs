//! Proves JSON text, and collects the keys of all its records.
//!
//! The whole file is seen before any row is read, so a key that first appears in the last record is
//! a column too.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::object::{KeyPrefix, MemberVisitor, ObjectKeys, ObjectParser, Record, skip_commas};
use super::stops::StringStops;
use super::value::{Lexer, SyntaxError, SyntaxProblem, ValueKind};
use super::{Form, RowParser, wrapping};
use crate::format::framing::{Frame, first_line, line_ends};
use crate::format::window::View;
use crate::format::{Ambiguity, Fault, File, Format, Header, Limits};

#[derive(Serialize, Deserialize)]
pub(in crate::format) struct Framer {
    form: Form,
    keys: Arc<ObjectKeys>,
    limits: Limits,
    /// Whether an array's closing bracket is still to come.
    is_open: bool,
    /// This many line ends have been passed. They are counted only where records are not lines.
    line_ends: u64,
    /// Whether the last record so far is malformed, as one that was cut short would be.
    ends_badly: bool,
    usage: KeyUsage,
}

/// This much of a key's first value is kept, which fits any number or timestamp.
const SAMPLE_BYTES: usize = 64;
/// More is kept of an array or an object, so that the keys inside it can be seen.
const NESTED_SAMPLE_BYTES: usize = 8 << 10;

/// Which keys every object has, which tells a renamed key from a sparse one.
#[derive(Default, Serialize, Deserialize)]
struct KeyUsage {
    objects: u64,
    /// For each column, this counts the objects that have the key, and keeps the start of its first
    /// value.
    keys: Vec<(u64, String)>,
}

impl Framer {
    /// Goes by the top of the file, and gives the length of what comes before the first record.
    pub fn new(top: &[u8], limits: Limits) -> (Self, usize) {
        let rest = top.trim_ascii_start();
        let line = rest[..first_line(rest).unwrap_or(rest.len())].trim_ascii_end();
        let second_line = rest[line.len()..].trim_ascii_start();
        // An object that goes on below its first line, as against a line that was cut off.
        let is_pretty = line.starts_with(b"{")
            && matches!(line.last(), Some(b'{' | b'[' | b',' | b':'))
            && (line == b"{"
                || !second_line.is_empty() && !second_line.starts_with(b"{")
                || line.ends_with(b"["));
        let (form, start) = match rest.first() {
            Some(b'[') => (Form::Array, top.len() - rest.len() + 1),
            _ if is_pretty => (Form::Objects, 0),
            _ => (Form::Lines, 0),
        };
        let (is_open, line_ends) = (form == Form::Array, line_ends(&top[..start]));
        (
            Self {
                form,
                keys: Arc::default(),
                limits,
                is_open,
                line_ends,
                ends_badly: false,
                usage: KeyUsage::default(),
            },
            start,
        )
    }

    /// An array means nothing until it is closed.
    pub fn can_follow(&self) -> bool {
        self.form != Form::Array
    }

    /// In any other form than lines, a record that was cut short fails the whole file.
    pub fn closes_last_record(&self) -> bool {
        self.form != Form::Lines || !self.ends_badly
    }

    /// Prepares for text that follows a whole file, whose array is therefore closed.
    pub fn resume(&mut self) {
        self.is_open = false;
    }

    /// Gives the line of the file on which the next record, number `record`, is looked for.
    pub fn line_of(&self, record: u64) -> u64 {
        if self.form == Form::Lines { record } else { self.line_ends + 1 }
    }

    pub fn header(&self) -> Result<Header, Fault> {
        let KeyUsage { objects, keys } = &self.usage;
        let sample = |column: usize| {
            keys.get(column)
                .filter(|(count, _)| count >= objects)
                .map(|(_, first)| first.chars().take(SAMPLE_BYTES).collect())
        };
        let samples = (0..self.keys.names.len()).map(sample).collect();
        Ok(Header {
            open: true,
            records: *objects,
            samples,
            ..Header::new(&self.keys.names, &self.limits)?
        })
    }

    /// Fails if the records so far seem to be wrappers around the real rows.
    pub fn check_wrapping(&self, file: &File) -> Result<(), Ambiguity> {
        let values = self.usage.keys.iter().map(|(_, first)| first.as_str());
        let keys = Vec::from_iter(self.keys.names.iter().map(String::as_str).zip(values));
        let is_named_lines = Format::from_packed_path(file.name) == Some(Format::Jsonl);
        let is_document = self.usage.objects == 1 && self.form != Form::Array && !is_named_lines;
        wrapping::check(&keys, &file.options.expected, is_document)
    }

    pub fn parser(&self, columns: &[usize]) -> RowParser {
        RowParser::new(self.form, Arc::clone(&self.keys), columns, self.limits.nesting)
    }

    /// Finds the whole records, the first of which is number `record`.
    pub fn frame(&mut self, view: View, record: u64) -> Result<Frame, Fault> {
        let text = if self.form == Form::Lines { view.whole_lines() } else { view.text };
        let line = self.line_of(record);
        match self.check_records(View { text, ..view }) {
            Ok(frame) => {
                if self.form != Form::Lines {
                    self.line_ends += line_ends(&text[..frame.bytes]);
                }
                Ok(frame)
            }
            Err(SyntaxError { at, problem }) => {
                let line = line + line_ends(&text[..at]);
                Err(match problem {
                    SyntaxProblem::TooDeep => Fault::TooDeep { line, limit: self.limits.nesting },
                    SyntaxProblem::TooManyKeys => {
                        Fault::TooManyColumns { limit: self.limits.columns }
                    }
                    _ if at == text.len() => {
                        Fault::Json { line, problem: "the file ends early".into() }
                    }
                    SyntaxProblem::Expected(_) => {
                        Fault::Json { line, problem: problem.to_string() }
                    }
                })
            }
        }
    }

    fn check_records(&mut self, view: View) -> Result<Frame, SyntaxError> {
        let Self { form, keys, limits, is_open, ends_badly, usage, .. } = self;
        let (form, end, mut stops) = (*form, view.text.len(), StringStops::default());
        let mut lexer = Lexer::new(view.text, &mut stops, form != Form::Lines, limits.nesting);
        let mut collector = KeyCollector { keys: Arc::make_mut(keys), most: limits.columns, usage };
        let (mut objects, mut frame) = (ObjectParser::default(), Frame::default());
        loop {
            if form != Form::Lines {
                skip_commas(&mut lexer);
                *is_open = *is_open && !lexer.take(b']');
                lexer.skip_spaces();
            }
            frame.bytes = lexer.at;
            if lexer.at == end {
                return if *is_open && view.is_last { Err(lexer.error("`]`")) } else { Ok(frame) };
            } else if form == Form::Array && !*is_open {
                return Err(lexer.error("nothing after the array"));
            }
            match objects.record(&mut lexer, form, &mut collector) {
                Record::Bad(_, error) if !matches!(error.problem, SyntaxProblem::Expected(_)) => {
                    return Err(error);
                }
                // A number may go on in the text to come.
                Record::Bad(..) if form != Form::Lines && lexer.at == end && !view.is_last => {
                    return Ok(frame);
                }
                Record::Broken(error) if error.at == end && !view.is_last => return Ok(frame),
                Record::Broken(error) => return Err(error),
                record @ (Record::Object(_) | Record::Blank | Record::Bad(..)) => {
                    *ends_badly = matches!(record, Record::Bad(..));
                    collector.usage.objects += u64::from(matches!(record, Record::Object(_)));
                    frame.lines += 1;
                }
            }
        }
    }
}

struct KeyCollector<'a> {
    keys: &'a mut ObjectKeys,
    most: usize,
    usage: &'a mut KeyUsage,
}

impl MemberVisitor for KeyCollector<'_> {
    fn slot(&mut self, key: &str, earlier: &[KeyPrefix]) -> Result<usize, SyntaxProblem> {
        let column = self.keys.add(key, earlier, self.most).ok_or(SyntaxProblem::TooManyKeys)?;
        self.usage.keys.resize(self.keys.names.len(), Default::default());
        Ok(column)
    }

    #[inline(always)]
    fn value(
        &mut self,
        slot: usize,
        _: ValueKind,
        text: &[u8],
        at: Range<usize>,
    ) -> Result<(), SyntaxError> {
        let (count, first) = &mut self.usage.keys[slot];
        if *count == 0 {
            *first = sample_of(&text[at]);
        }
        *count += 1;
        Ok(())
    }
}

#[cold]
fn sample_of(value: &[u8]) -> String {
    let most = if matches!(value, [b'[' | b'{', ..]) { NESTED_SAMPLE_BYTES } else { SAMPLE_BYTES };
    String::from_utf8_lossy(&value[..value.len().min(most)]).trim_matches('"').to_owned()
}
