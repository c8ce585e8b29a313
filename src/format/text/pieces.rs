//! A proven text file, cut at record boundaries into pieces that can be parsed at the same time.
//!
//! Each piece knows its lines, so a file that changes after its survey gives a fault if their
//! number changes.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::content::TextStorage;
use super::footer::{LastLines, LineStart};
use super::syntax::Syntax;
use crate::data::codec;
use crate::format::framing::Parser;
use crate::format::input::Slice;
use crate::format::layout::Footer;
use crate::format::table::{DecimalCommas, RawRows, RowStream, Table};
use crate::format::window::{Window, view_lengths};
use crate::format::{Fault, Input, Limits};

/// A piece ends with the first stride that takes it past this.
const PIECE_BYTES: u64 = 900 << 10;
const BATCH_ROWS: u64 = 2048;
const BATCH_BYTES: Range<u64> = 4 << 10..192 << 10;

#[derive(Serialize, Deserialize)]
pub(super) struct Piece {
    pub bytes: Range<u64>,
    pub lines: Range<u64>,
    #[serde(skip)]
    kept: Option<Arc<Vec<u8>>>,
}

impl Piece {
    pub fn new(bytes: Range<u64>, lines: Range<u64>) -> Self {
        Self { bytes, lines, kept: None }
    }

    fn len(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }
}

#[derive(Serialize, Deserialize)]
pub(in crate::format) struct Pieces {
    pub(super) storage: TextStorage,
    pub(super) syntax: Syntax,
    limits: Limits,
    /// These rows were read before the file grew. The pieces follow them.
    earlier: Piece,
    pieces: Vec<Piece>,
    keeping: bool,
    pub(super) has_backslash: bool,
    #[serde(skip)]
    pub(super) last_lines: LastLines,
    pub(super) footer: Arc<Footer>,
    pub(super) former_footer: u64,
    pub(super) notes: Vec<String>,
}

impl Pieces {
    pub(super) fn new(
        storage: TextStorage,
        syntax: Syntax,
        limits: Limits,
        earlier: Piece,
    ) -> Self {
        // The text of a file that is itself past the limit would only be kept to be dropped again.
        let most = if storage.is_plain() { 0 } else { limits.kept_text as u64 };
        let keeping = storage.size().saturating_sub(earlier.bytes.end) <= PIECE_BYTES.max(most);
        Self {
            storage,
            syntax,
            limits,
            earlier,
            pieces: Vec::new(),
            keeping,
            has_backslash: false,
            last_lines: LastLines::default(),
            footer: Arc::default(),
            former_footer: 0,
            notes: Vec::new(),
        }
    }

    pub fn add(&mut self, text: &[u8], lines: u64) {
        if text.is_empty() {
            return;
        }
        if let Some(rules) = self.syntax.rules() {
            self.last_lines.add(text, self.end(), lines, rules.layout.dialect.delimiter);
        }
        let can_cut = self.keeping || self.storage.is_plain();
        if self.pieces.last().is_none_or(|last| can_cut && last.len() > PIECE_BYTES) {
            let last = self.pieces.last().unwrap_or(&self.earlier);
            let (offset, line) = (last.bytes.end, last.lines.end);
            // A piece that follows a full one will most likely be as long, and growing would copy it.
            let room =
                self.pieces.last().map_or(0, |full| full.len().min(2 * PIECE_BYTES) / 64 * 65);
            let kept = self.keeping.then(|| Arc::new(Vec::with_capacity(room as usize)));
            self.pieces.push(Piece { bytes: offset..offset, lines: line..line, kept });
        }
        let last = self.pieces.last_mut().expect("there is one by now");
        last.bytes.end += text.len() as u64;
        last.lines.end += lines;
        if let Some(kept) = &mut last.kept {
            Arc::make_mut(kept).extend_from_slice(text);
            if self.text_bytes() > PIECE_BYTES.max(self.limits.kept_text as u64) {
                self.release();
            }
        }
    }

    /// Starts the pieces of the shard at `offset`, if the file is large and plain. Their lines
    /// count from 0.
    pub fn for_shard(&self, offset: u64) -> Option<Self> {
        let syntax =
            self.syntax.for_shard().filter(|_| !self.keeping && self.storage.is_plain())?;
        let earlier = Piece::new(offset..offset, 0..0);
        let (last_lines, footer) = (self.last_lines.for_shard(), Arc::default());
        Some(Self {
            syntax,
            earlier,
            pieces: Vec::new(),
            last_lines,
            footer,
            notes: Vec::new(),
            ..*self
        })
    }

    /// Appends the pieces of the shard that starts where these end.
    pub fn append(&mut self, shard: Self) {
        let line = self.end().line;
        if let Some(rules) = self.syntax.rules() {
            self.last_lines.append(shard.last_lines, line, rules.layout.dialect.delimiter);
        }
        let moved =
            |Piece { bytes, lines, .. }| Piece::new(bytes, line + lines.start..line + lines.end);
        self.pieces.extend(shard.pieces.into_iter().map(moved));
        self.syntax.append(&shard.syntax);
        self.has_backslash |= shard.has_backslash;
    }

    /// Gives the position at which the next record would start.
    pub(super) fn end(&self) -> LineStart {
        let last = self.pieces.last().unwrap_or(&self.earlier);
        LineStart { offset: last.bytes.end, line: last.lines.end }
    }

    /// Forgets the rows, all of which have been read before.
    pub(super) fn clear(&mut self) {
        self.pieces.clear();
    }

    fn text_bytes(&self) -> u64 {
        self.pieces.last().map_or(0, |last| last.bytes.end - self.earlier.bytes.end)
    }

    fn stream(
        &self,
        piece: &Piece,
        input: Option<&Arc<dyn Input>>,
        columns: &[usize],
    ) -> Result<TextRows, Fault> {
        let window = match &piece.kept {
            Some(kept) => {
                let kept: Arc<dyn Input> = kept.clone();
                Window::new(Box::new(Slice::new(&kept, 0..piece.len())), piece.len())
            }
            None => self.storage.open(input.ok_or(Fault::Changed)?, piece.bytes.clone())?,
        };
        let line_bytes = piece.len().div_ceil((piece.lines.end - piece.lines.start).max(1));
        let batch_bytes = (line_bytes * BATCH_ROWS).clamp(BATCH_BYTES.start, BATCH_BYTES.end);
        Ok(TextRows {
            window,
            parser: self.syntax.parser(columns),
            lines: piece.lines.clone(),
            // The batches get one size, so that no short one is left over.
            batch_bytes: (piece.len() / piece.len().div_ceil(batch_bytes).max(1) + 2 * line_bytes)
                .min(2 * BATCH_BYTES.end) as usize,
            limits: self.limits,
            footer: self.footer.clone(),
            finds_nulls: self.has_backslash && self.empty_is_null(),
        })
    }
}

impl Table for Pieces {
    fn pieces(&self) -> usize {
        self.pieces.len()
    }

    fn piece_bytes(&self, piece: usize) -> u64 {
        let end = self.earlier.bytes.end + self.text_bytes();
        let stored =
            |offset: u64| u128::from(offset) * u128::from(self.storage.size()) / u128::from(end);
        let bytes = &self.pieces[piece].bytes;
        // The header counts towards the first piece.
        let start = if piece == 0 && self.earlier.len() == 0 { 0 } else { bytes.start };
        (stored(bytes.end) - stored(start)) as u64
    }

    fn piece_text(&self, piece: usize) -> Option<Range<u64>> {
        Some(self.pieces[piece].bytes.clone())
    }

    fn kept_bytes(&self) -> usize {
        if self.keeping { self.text_bytes() as usize } else { 0 }
    }

    fn release(&mut self) {
        self.keeping = false;
        self.pieces.iter_mut().for_each(|piece| piece.kept = None);
        if !self.storage.is_plain()
            && let [first, .., last] = &self.pieces[..]
        {
            let bytes = first.bytes.start..last.bytes.end;
            self.pieces = vec![Piece::new(bytes, first.lines.start..last.lines.end)];
        }
    }

    fn cuts(&self) -> Option<Vec<u8>> {
        Some(codec::encode(self))
    }

    fn open(
        &self,
        piece: usize,
        input: Option<&Arc<dyn Input>>,
        columns: &[usize],
    ) -> Result<Box<dyn RowStream>, Fault> {
        Ok(Box::new(self.stream(&self.pieces[piece], input, columns)?))
    }

    fn open_top(
        &self,
        input: &Arc<dyn Input>,
        columns: &[usize],
    ) -> Result<Option<Box<dyn RowStream>>, Fault> {
        let Some(first) = self.pieces.first() else { return Ok(None) };
        let batch_bytes = BATCH_BYTES.start as usize;
        Ok(Some(Box::new(TextRows { batch_bytes, ..self.stream(first, Some(input), columns)? })))
    }

    fn open_earlier(
        &self,
        input: &Arc<dyn Input>,
        columns: &[usize],
    ) -> Result<Option<Box<dyn RowStream>>, Fault> {
        Ok(Some(Box::new(self.stream(&self.earlier, Some(input), columns)?)))
    }

    fn notes(&self) -> Vec<String> {
        self.notes.clone()
    }

    fn former_footer(&self) -> u64 {
        self.former_footer
    }

    fn commas(&self) -> DecimalCommas {
        self.syntax.commas()
    }

    fn empty_is_null(&self) -> bool {
        matches!(self.syntax, Syntax::Delimited { .. })
    }
}

struct TextRows {
    window: Window,
    parser: Box<dyn Parser>,
    /// These lines are still to come. Any others mean that the file is not the one that was proven.
    lines: Range<u64>,
    batch_bytes: usize,
    limits: Limits,
    footer: Arc<Footer>,
    /// Whether a cell may be `\N`.
    finds_nulls: bool,
}

impl RowStream for TextRows {
    fn next_rows(&mut self) -> Result<Option<RawRows>, Fault> {
        for length in view_lengths(self.batch_bytes, &self.limits) {
            let (view, block) = self.window.view_in_block(length)?;
            if view.text.is_empty() && self.lines.is_empty() {
                return Ok(None);
            }
            let (frame, mut rows) = self.parser.parse(view, block, self.lines.start);
            if frame.lines > self.lines.end - self.lines.start || frame.bytes == 0 && view.is_last {
                break;
            }
            if frame.bytes > 0 {
                self.window.consume(frame.bytes);
                self.lines.start += frame.lines;
                rows.may_have_escaped_nulls = self.finds_nulls;
                self.footer.apply(&mut rows);
                return Ok(Some(rows));
            }
        }
        Err(Fault::Changed)
    }
}
