//! How a text divides into records and cells, as settled from its top.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::content::Storage;
use super::{BYTE_ORDER_MARK, Frame, View, Window, view_lengths};
use crate::data::Block;
use crate::format::delimited::{self, Layout, Rules, Splitter};
use crate::format::layout::Row;
use crate::format::table::{Commas, Rows};
use crate::format::{Fault, File, Format, Header, Limits, json};

/// The first try at seeing the header and some rows.
const SAMPLE: usize = 8 << 10;
/// How much more than one record the top of a file may be.
const TITLE_ROOM: usize = 256 << 10;

pub(in crate::format) trait Parser: Send {
    /// Reads whole records at the front of `view`, the first of which is on `line`.
    /// A `block` starts with the same text, and saves a copy of it.
    fn parse(&mut self, view: View, block: Option<&Block>, line: u64) -> (Frame, Rows);
}

#[derive(Serialize, Deserialize)]
pub(super) enum Syntax {
    /// `quotes`: whether any cell may be quoted.
    Delimited {
        header: Header,
        rules: Rules,
        quotes: bool,
    },
    Json(json::Framer),
}

/// What comes before the rows.
pub(super) struct Top {
    pub syntax: Syntax,
    pub bytes: u64,
    pub header_lines: Range<u64>,
    pub first_rows: Vec<Row>,
    /// The first of the titles that were found.
    pub title: Option<Row>,
}

impl Top {
    /// Looks at ever more of the file until its header is clear, and consumes nothing.
    pub fn read(
        file: &File,
        storage: &Storage,
        window: &mut Window,
        known: Option<Layout>,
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
            let syntax =
                Syntax::Delimited { header: head.header, rules: head.rules, quotes: false };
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
    /// Framing will start after content that was proven earlier.
    pub fn resume(&mut self) {
        match self {
            Self::Delimited { quotes, .. } => *quotes = true,
            Self::Json(framer) => framer.resume(),
        }
    }

    /// For a part of the file that is framed on its own. JSON has none: its keys have an order.
    pub fn for_lane(&self) -> Option<Self> {
        Some(Self::Delimited {
            header: Header::default(),
            rules: self.rules()?.clone(),
            quotes: false,
        })
    }

    pub fn append(&mut self, lane: &Self) {
        if let (Self::Delimited { quotes, .. }, Self::Delimited { quotes: true, .. }) = (self, lane)
        {
            *quotes = true;
        }
    }

    /// Whether the last record shows by its own form that none of it is missing.
    pub fn closes_last_record(&self) -> bool {
        matches!(self, Self::Json(framer) if framer.closes_last_record())
    }

    pub fn can_follow(&self) -> bool {
        !matches!(self, Self::Json(framer) if !framer.can_follow())
    }

    /// The line to name in a fault, as `line` may only count records.
    pub fn line_of(&self, line: u64) -> u64 {
        match self {
            Self::Delimited { .. } => line,
            Self::Json(framer) => framer.line_of(line),
        }
    }

    /// Finds the whole records at the front of `view`, the first of which is on `line`.
    pub fn frame(&mut self, view: View, line: u64) -> Result<Frame, Fault> {
        match self {
            Self::Delimited { rules, quotes, .. } => {
                let (frame, has_quotes) = delimited::frame(view, rules);
                *quotes |= has_quotes;
                Ok(frame)
            }
            Self::Json(framer) => framer.frame(view, line),
        }
    }

    /// For JSON, it has the keys of the records framed so far.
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
            Self::Delimited { rules, .. } => Box::new(Splitter::new(rules, columns)),
            Self::Json(framer) => Box::new(framer.parser(columns)),
        }
    }

    pub fn commas(&self) -> Commas {
        match self {
            Self::Delimited { rules, .. } if rules.layout.dialect.delimiter != b',' => {
                Commas::Usual
            }
            Self::Delimited { quotes: false, .. } => Commas::Impossible,
            Self::Delimited { .. } | Self::Json(_) => Commas::Unusual,
        }
    }
}
