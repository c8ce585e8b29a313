//! How a text divides into records and cells, as settled from its top.
//!
//! This module is where the survey and the readers choose between delimited text and JSON.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::content::TextStorage;
use crate::format::delimited::{self, Rules, Splitter};
use crate::format::dialect::TableLayout;
use crate::format::framing::{BYTE_ORDER_MARK, Frame, Parser};
use crate::format::layout::Row;
use crate::format::table::DecimalCommas;
use crate::format::window::{View, Window, view_lengths};
use crate::format::{Fault, File, Format, Header, Limits, json};

/// The first look for the header takes this many bytes.
const SAMPLE: usize = 8 << 10;
/// The top of a file may be this much longer than the longest record.
const TITLE_ROOM: usize = 256 << 10;

#[derive(Serialize, Deserialize)]
pub(super) enum Syntax {
    Delimited {
        header: Header,
        rules: Rules,
        /// Whether any cell may be quoted.
        quotes: bool,
        /// Whether any line may repeat the header.
        repeats: bool,
    },
    Json(json::Framer),
}

/// The titles and the header of a text, and the syntax that they show.
pub(super) struct Preamble {
    pub syntax: Syntax,
    pub bytes: u64,
    pub header_lines: Range<u64>,
    pub first_rows: Vec<Row>,
    /// Of the titles that were detected above the header, only the first is kept.
    pub title: Option<Row>,
}

impl Preamble {
    /// Looks at ever more of the file until its header is clear, and consumes nothing.
    pub fn read(
        file: &File,
        storage: &TextStorage,
        window: &mut Window,
        known: Option<TableLayout>,
        follow: bool,
    ) -> Result<Self, Fault> {
        let limits = file.options.limits;
        let room =
            Limits { record_bytes: limits.record_bytes.saturating_add(TITLE_ROOM), ..limits };
        let mut lengths = view_lengths(SAMPLE, &room).peekable();
        loop {
            let view = window.view(lengths.next().unwrap_or(SAMPLE))?;
            let is_all = view.is_last || lengths.peek().is_none();
            let text = view.text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(view.text);
            let mark = (view.text.len() - text.len()) as u64;
            let sample = View { text, is_last: view.is_last && !follow };
            storage.check(sample.whole_lines(), 1)?;
            if matches!(file.format(), Format::Jsonl | Format::Json) {
                if is_all || !text.trim_ascii().is_empty() {
                    let (framer, start) = json::Framer::new(text, limits);
                    let syntax = Syntax::Json(framer);
                    return Ok(Self {
                        syntax,
                        bytes: mark + start as u64,
                        header_lines: 1..1,
                        first_rows: Vec::new(),
                        title: None,
                    });
                }
                continue;
            }
            let lines = View { text: sample.whole_lines(), ..sample };
            let Some(head) = delimited::read_head(lines, is_all, file, known)? else { continue };
            if head.header.columns.is_empty() && !view.is_last {
                let rest = View { text: &text[head.bytes..], is_last: false };
                let in_quotes = delimited::frame(rest, &head.rules).0.in_quotes;
                let (line, limit) = (head.lines.end, limits.record_bytes);
                return Err(Fault::RecordTooLong { line, limit, in_quotes });
            }
            let syntax = Syntax::Delimited {
                header: head.header,
                rules: head.rules,
                quotes: false,
                repeats: false,
            };
            return Ok(Self {
                syntax,
                bytes: mark + head.bytes as u64,
                header_lines: head.lines,
                first_rows: head.first_rows,
                title: head.title,
            });
        }
    }
}

impl Syntax {
    /// Prepares to frame text that follows content which was proven earlier. Nothing is known of
    /// that content's quotes and headers.
    pub fn resume(&mut self) {
        match self {
            Self::Delimited { quotes, repeats, .. } => (*quotes, *repeats) = (true, true),
            Self::Json(framer) => framer.resume(),
        }
    }

    /// Makes the syntax for one shard. JSON has no shards, because its keys must be collected in
    /// order.
    pub fn for_shard(&self) -> Option<Self> {
        Some(Self::Delimited {
            header: Header::default(),
            rules: self.rules()?.clone(),
            quotes: false,
            repeats: false,
        })
    }

    pub fn append(&mut self, shard: &Self) {
        if let Self::Delimited { quotes, repeats, .. } = self
            && let Self::Delimited { quotes: more_quotes, repeats: more_repeats, .. } = shard
        {
            *quotes |= more_quotes;
            *repeats |= more_repeats;
        }
    }

    /// Fails if a JSON text wraps its rows in a list that the topology does not know of.
    pub fn check_wrapping(&self, file: &File) -> Result<(), Fault> {
        match self {
            Self::Delimited { .. } => Ok(()),
            Self::Json(framer) => Ok(framer.check_wrapping(file)?),
        }
    }

    /// Whether the last record shows by its own form that none of it is missing.
    pub fn closes_last_record(&self) -> bool {
        matches!(self, Self::Json(framer) if framer.closes_last_record())
    }

    pub fn can_follow(&self) -> bool {
        !matches!(self, Self::Json(framer) if !framer.can_follow())
    }

    /// Gives the line to name in a fault, since outside JSON Lines `line` counts JSON records.
    pub fn line_of(&self, line: u64) -> u64 {
        match self {
            Self::Delimited { .. } => line,
            Self::Json(framer) => framer.line_of(line),
        }
    }

    /// Finds the whole records at the front of `view`, the first of which is on `line`.
    pub fn frame(&mut self, view: View, line: u64) -> Result<Frame, Fault> {
        match self {
            Self::Delimited { rules, quotes, repeats, .. } => {
                let (frame, has_quotes) = delimited::frame(view, rules);
                *quotes |= has_quotes;
                *repeats |= rules.check_headers(&view.text[..frame.bytes], line)?;
                Ok(frame)
            }
            Self::Json(framer) => framer.frame(view, line),
        }
    }

    /// Gives the header, which for JSON has the keys of the records framed so far.
    pub fn header(&self) -> Result<Header, Fault> {
        match self {
            Self::Delimited { header, .. } => Ok(header.clone()),
            Self::Json(framer) => framer.header(),
        }
    }

    pub fn rules(&self) -> Option<&Rules> {
        match self {
            Self::Delimited { rules, .. } => Some(rules),
            Self::Json(_) => None,
        }
    }

    pub fn parser(&self, columns: &[usize]) -> Box<dyn Parser> {
        match self {
            Self::Delimited { rules, repeats, .. } => {
                Box::new(Splitter::new(rules, columns, *repeats))
            }
            Self::Json(framer) => Box::new(framer.parser(columns)),
        }
    }

    pub fn commas(&self) -> DecimalCommas {
        match self {
            Self::Delimited { rules, .. } if rules.layout.dialect.delimiter != b',' => {
                DecimalCommas::Usual
            }
            Self::Delimited { quotes: false, .. } => DecimalCommas::Impossible,
            Self::Delimited { .. } | Self::Json(_) => DecimalCommas::Unusual,
        }
    }
}
