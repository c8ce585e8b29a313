//! Proves JSON text, and gathers the keys of all its records.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::object::{Keys, Lead, Members, Record, Walker, skip_commas};
use super::value::{Flaw, Kind, Lexer, Problem};
use super::{Form, RowParser};
use crate::data::simd::{self, Kernel, Lanes};
use crate::format::text::{Frame, View, first_line, line_ends};
use crate::format::{Fault, Header, Limits};

#[derive(Serialize, Deserialize)]
pub(in crate::format) struct Framer {
    form: Form,
    keys: Arc<Keys>,
    limits: Limits,
    /// Whether an array's closing bracket is still to come.
    is_open: bool,
    /// The line ends so far, where records are not lines.
    line_ends: u64,
    /// Whether the last record so far is malformed, as one that was cut short would be.
    ends_badly: bool,
    usage: Usage,
}

/// How much of a key's first value is kept. Any number or timestamp fits.
const SAMPLE_BYTES: usize = 64;

/// Which keys every object has, which tells a renamed key from a sparse one.
#[derive(Default, Serialize, Deserialize)]
struct Usage {
    objects: u64,
    /// By column: how many objects have the key, and the start of its first value.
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
                usage: Usage::default(),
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

    /// For text that follows a whole file.
    pub fn resume(&mut self) {
        self.is_open = false;
    }

    /// The line of the file on which the next record, number `record`, is looked for.
    pub fn line_of(&self, record: u64) -> u64 {
        if self.form == Form::Lines { record } else { self.line_ends + 1 }
    }

    pub fn header(&self) -> Result<Header, Fault> {
        let Usage { objects, keys } = &self.usage;
        let sample = |column: usize| {
            keys.get(column).filter(|(count, _)| count >= objects).map(|(_, first)| first.clone())
        };
        let samples = (0..self.keys.names.len()).map(sample).collect();
        Ok(Header {
            open: true,
            records: *objects,
            samples,
            ..Header::new(&self.keys.names, &self.limits)?
        })
    }

    pub fn parser(&self, columns: &[usize]) -> RowParser {
        RowParser::new(self.form, Arc::clone(&self.keys), columns, self.limits.nesting)
    }

    /// Finds the whole records, the first of which is number `record`.
    pub fn frame(&mut self, view: View, record: u64) -> Result<Frame, Fault> {
        let text = if self.form == Form::Lines { view.whole_lines() } else { view.text };
        let line = self.line_of(record);
        match simd::run(Pass { framer: self, view: View { text, ..view } }) {
            Ok(frame) => {
                if self.form != Form::Lines {
                    self.line_ends += line_ends(&text[..frame.bytes]);
                }
                Ok(frame)
            }
            Err(Flaw { at, problem }) => {
                let line = line + line_ends(&text[..at]);
                Err(match problem {
                    Problem::TooDeep => Fault::TooDeep { line, limit: self.limits.nesting },
                    Problem::TooManyKeys => Fault::TooManyColumns { limit: self.limits.columns },
                    _ if at == text.len() => {
                        Fault::Json { line, problem: "the file ends early".into() }
                    }
                    Problem::Expected(_) => Fault::Json { line, problem: problem.to_string() },
                })
            }
        }
    }
}

struct Gatherer<'a> {
    keys: &'a mut Keys,
    most: usize,
    usage: &'a mut Usage,
}

impl Members for Gatherer<'_> {
    fn slot(&mut self, key: &str, earlier: &[Lead]) -> Result<usize, Problem> {
        let column = self.keys.add(key, earlier, self.most).ok_or(Problem::TooManyKeys)?;
        self.usage.keys.resize(self.keys.names.len(), Default::default());
        Ok(column)
    }

    #[inline(always)]
    fn value(&mut self, slot: usize, _: Kind, text: &[u8], at: Range<usize>) -> Result<(), Flaw> {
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
    String::from_utf8_lossy(&value[..value.len().min(SAMPLE_BYTES)]).trim_matches('"').to_owned()
}

struct Pass<'a> {
    framer: &'a mut Framer,
    view: View<'a>,
}

impl Kernel for Pass<'_> {
    type Output = Result<Frame, Flaw>;

    #[inline(always)]
    fn run<L: Lanes>(self, lanes: L) -> Self::Output {
        let (Framer { form, keys, limits, is_open, ends_badly, usage, .. }, view) =
            (self.framer, self.view);
        let (form, end) = (*form, view.text.len());
        let mut lexer = Lexer::new(lanes, view.text, form != Form::Lines, limits.nesting);
        let mut gatherer = Gatherer { keys: Arc::make_mut(keys), most: limits.columns, usage };
        let (mut walker, mut frame) = (Walker::default(), Frame::default());
        loop {
            if form != Form::Lines {
                skip_commas(&mut lexer);
                *is_open = *is_open && !lexer.take(b']');
                lexer.skip_spaces();
            }
            frame.bytes = lexer.at;
            if lexer.at == end {
                return if *is_open && view.is_last { Err(lexer.flaw("`]`")) } else { Ok(frame) };
            } else if form == Form::Array && !*is_open {
                return Err(lexer.flaw("nothing after the array"));
            }
            match walker.record(&mut lexer, form, &mut gatherer) {
                Record::Bad(_, flaw) if !matches!(flaw.problem, Problem::Expected(_)) => {
                    return Err(flaw);
                }
                // A number may go on in the text to come.
                Record::Bad(..) if form != Form::Lines && lexer.at == end && !view.is_last => {
                    return Ok(frame);
                }
                Record::Broken(flaw) if flaw.at == end && !view.is_last => return Ok(frame),
                Record::Broken(flaw) => return Err(flaw),
                record @ (Record::Object(_) | Record::Blank | Record::Bad(..)) => {
                    *ends_badly = matches!(record, Record::Bad(..));
                    gatherer.usage.objects += u64::from(matches!(record, Record::Object(_)));
                    frame.lines += 1;
                }
            }
        }
    }
}
