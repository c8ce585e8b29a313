//! Text columns. A column is a list of spans into one shared, immutable block of bytes, so reading,
//! filtering and reordering cells copies no text. Each span also carries a [`Style`], which says
//! how to read the cell as a number or a date. Null and the empty string are distinct.

use std::ops::{BitAnd, BitOr};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Immutable bytes followed by [`Block::PADDING`] spare ones, so that a short cell can be read or
/// copied at a fixed width.
#[derive(Clone, Debug)]
pub struct Block(Arc<Vec<u8>>);

impl Block {
    pub const PADDING: usize = 64;

    /// Reserve [`Block::PADDING`] spare bytes in `bytes` to save a copy.
    pub fn new(mut bytes: Vec<u8>) -> Self {
        bytes.reserve_exact(Self::PADDING);
        bytes.extend_from_slice(&[0; Self::PADDING]);
        Self(Arc::new(bytes))
    }

    /// Gives the bytes for writing, unless another handle shares them.
    pub fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        let padded = Arc::get_mut(&mut self.0)?;
        let len = padded.len() - Self::PADDING;
        Some(&mut padded[..len])
    }

    pub fn zeroed(len: usize) -> Self {
        Self(Arc::new(vec![0; len + Self::PADDING]))
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.0[..self.0.len() - Self::PADDING]
    }

    #[inline]
    pub fn padded(&self) -> &[u8] {
        &self.0
    }

    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// What a cell's file says about how to read it, should an expression use it as more than text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[repr(u8)]
pub enum Style {
    #[default]
    Plain = 0,
    /// A JSON number, boolean, array or object: JSON output writes it without quotes.
    Json = 1,
    /// `1.234,5` is a number.
    DecimalComma = 2,
    /// `01/02/2026` is in February.
    DayFirst = 3,
    /// `01/02/2026` is in January.
    MonthFirst = 4,
    /// The file does not show its decimal mark, so `1,234` is no number.
    EitherMark = 5,
    /// `1.234,5 €` is a number, since that is its column's currency.
    MoneyComma = 6,
    /// `$1,234.5` is a number, since that is its column's currency.
    Money = 7,
}

impl Style {
    #[inline]
    pub fn from_bits(bits: u8) -> Self {
        match bits {
            1 => Self::Json,
            2 => Self::DecimalComma,
            3 => Self::DayFirst,
            4 => Self::MonthFirst,
            5 => Self::EitherMark,
            6 => Self::MoneyComma,
            7 => Self::Money,
            _ => Self::Plain,
        }
    }

    #[inline]
    pub fn has_decimal_comma(self) -> bool {
        matches!(self, Self::DecimalComma | Self::MoneyComma)
    }

    #[inline]
    pub fn is_money(self) -> bool {
        matches!(self, Self::Money | Self::MoneyComma)
    }
}

/// Where a cell lies in its block. An empty span at offset 0 is null.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C, align(8))]
pub struct Span {
    start: u32,
    styled_len: u32,
}

impl Span {
    const LEN_BITS: u32 = 29;
    /// No cell is longer than this.
    pub const MAX_LEN: usize = (1 << Self::LEN_BITS) - 1;
    pub const NULL: Self = Self { start: 0, styled_len: 0 };
    /// This span is the empty string. Offset 1 exists in every block, thanks to the padding.
    pub const EMPTY: Self = Self { start: 1, styled_len: 0 };

    /// Makes a cell, which is the empty string if `len` is 0.
    #[inline]
    pub fn new(start: usize, len: usize) -> Self {
        if len == 0 { Self::EMPTY } else { Self::or_null(start, len) }
    }

    /// Makes a cell, which is null if `len` is 0.
    #[inline]
    pub fn or_null(start: usize, len: usize) -> Self {
        debug_assert!(len <= Self::MAX_LEN && u32::try_from(start).is_ok());
        Self { start: if len == 0 { 0 } else { start as u32 }, styled_len: len as u32 }
    }

    /// Null stays null.
    #[inline]
    pub fn styled(self, style: Style) -> Self {
        if self.is_null() {
            return self;
        }
        Self { styled_len: self.len() as u32 | (style as u32) << Self::LEN_BITS, ..self }
    }

    /// The two styles with a decimal comma differ in one bit, so a loop over this needs no branch.
    #[inline(always)]
    pub fn has_decimal_comma(self) -> bool {
        const MASK: u32 = 7 & !(Style::DecimalComma as u32 ^ Style::MoneyComma as u32);
        self.styled_len >> Self::LEN_BITS & MASK == Style::DecimalComma as u32
    }

    #[inline]
    pub fn is_null(self) -> bool {
        self == Self::NULL
    }

    #[inline]
    pub fn start(self) -> usize {
        self.start as usize
    }

    #[inline]
    pub fn len(self) -> usize {
        self.styled_len as usize & Self::MAX_LEN
    }

    /// Says whether the cell is null or the empty string.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn style(self) -> Style {
        Style::from_bits((self.styled_len >> Self::LEN_BITS) as u8)
    }

    #[inline(always)]
    pub fn has_style(self, style: Style) -> bool {
        self.styled_len >> Self::LEN_BITS == style as u32
    }

    /// Gives length and style in one word, for storage. The word equals the length for a plain
    /// cell.
    #[inline]
    pub fn styled_len(self) -> u32 {
        self.styled_len
    }

    /// Undoes [`Span::styled_len`], for a cell that is not null and whose `start` is not 0.
    #[inline]
    pub fn from_styled_len(start: usize, styled_len: u32) -> Self {
        Self { start: start as u32, styled_len }
    }
}

/// A set of the bytes that would make a CSV writer quote a cell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Specials(u8);

impl Specials {
    pub const NONE: Self = Self(0);
    /// This set has the double quote, CR and LF.
    pub const QUOTE_AND_LINE_ENDS: Self = Self(1);
    pub const ALL: Self = Self(0b1_1111);

    /// Only the four usual delimiters are tracked.
    pub fn delimiter(byte: u8) -> Option<Self> {
        b",\t;|".iter().position(|&known| known == byte).map(|bit| Self(2 << bit))
    }

    pub fn contains(self, other: Self) -> bool {
        self & other == other
    }
}

impl BitOr for Specials {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Specials {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

/// A cell that is not null.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell<'a> {
    pub bytes: &'a [u8],
    pub style: Style,
}

impl<'a> Cell<'a> {
    #[inline]
    pub fn plain(bytes: &'a [u8]) -> Self {
        Self { bytes, style: Style::Plain }
    }

    /// Gives the cell in quotes and cut short, for a message.
    pub fn quoted(self) -> String {
        const SHOWN: usize = 60;
        let text = String::from_utf8_lossy(&self.bytes[..self.bytes.len().min(4 * SHOWN + 4)]);
        match text.char_indices().nth(SHOWN) {
            Some((end, _)) => format!("{:?}...", &text[..end]),
            None => format!("{text:?}"),
        }
    }
}

/// A column of text. Readers prove that it is UTF-8, but memory safety never rests on that.
#[derive(Clone, Debug)]
pub struct Text {
    block: Block,
    spans: Arc<Vec<Span>>,
    lacks: Specials,
}

impl Text {
    /// `lacks` promises that no cell holds those bytes. [`Specials::NONE`] is always right.
    pub fn new(block: Block, spans: Vec<Span>, lacks: Specials) -> Self {
        Self { block, spans: Arc::new(spans), lacks }
    }

    /// Makes a column of other spans, each of which must lie within one of this column's cells.
    pub fn with_spans(&self, spans: Vec<Span>) -> Self {
        Self::new(self.block.clone(), spans, self.lacks)
    }

    #[inline]
    pub fn block(&self) -> &Block {
        &self.block
    }

    /// Whether both are the same cells of the same block, as a key is that is just a column.
    pub fn is_same(&self, other: &Self) -> bool {
        self.block.is_same(&other.block) && self.spans == other.spans
    }

    #[inline]
    pub fn spans(&self) -> &[Span] {
        &self.spans
    }

    pub fn lacks(&self) -> Specials {
        self.lacks
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// Gives the bytes of one of this column's spans. A null has none.
    #[inline]
    pub fn bytes(&self, span: Span) -> &[u8] {
        &self.block.padded()[span.start()..span.start() + span.len()]
    }

    #[inline]
    pub fn get(&self, row: usize) -> Option<&[u8]> {
        self.cell(row).map(|cell| cell.bytes)
    }

    #[inline]
    pub fn cell(&self, row: usize) -> Option<Cell<'_>> {
        let span = self.spans[row];
        (!span.is_null()).then(|| Cell { bytes: self.bytes(span), style: span.style() })
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Option<&[u8]>> {
        self.spans.iter().map(|&span| (!span.is_null()).then(|| self.bytes(span)))
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        let spans = self.spans();
        self.with_spans(rows.iter().map(|&row| spans[row as usize]).collect())
    }

    pub fn map_spans(&self, map: impl Fn(Span) -> Span) -> Self {
        self.with_spans(self.spans.iter().map(|&span| map(span)).collect())
    }

    /// Copies the cells into a block of their own, if they take less than half of this one.
    pub fn compacted(&self) -> Self {
        const SHORT: usize = 16;
        let (from, total) =
            (self.block.padded(), self.spans.iter().map(|it| it.len()).sum::<usize>());
        if total >= self.block.bytes().len() / 2 {
            return self.clone();
        }
        let mut bytes = Vec::with_capacity(total + Block::PADDING);
        let copy = |&span: &Span| {
            let start = bytes.len();
            // A copy of a fixed width needs no call, and the padding of both blocks allows for it.
            if span.len() <= SHORT {
                bytes.extend_from_slice(&from[span.start()..][..SHORT]);
                bytes.truncate(start + span.len());
            } else {
                bytes.extend_from_slice(self.bytes(span));
            }
            if span.is_null() { span } else { Span::new(start, span.len()).styled(span.style()) }
        };
        let spans = self.spans.iter().map(copy).collect();
        Self::new(Block::new(bytes), spans, self.lacks)
    }

    /// Makes a column of what `write` appends for each cell. Null stays null.
    pub fn rewrite(&self, lacks: Specials, write: impl Fn(&[u8], &mut Vec<u8>)) -> Self {
        let mut builder = TextBuilder::default();
        for cell in self.iter() {
            match cell {
                Some(cell) => builder.push_with(Style::Plain, |out| write(cell, out)),
                None => builder.push(None),
            }
        }
        builder.finish(lacks)
    }
}

impl<T: AsRef<[u8]>> FromIterator<Option<T>> for Text {
    fn from_iter<I: IntoIterator<Item = Option<T>>>(cells: I) -> Self {
        let mut builder = TextBuilder::default();
        for cell in cells {
            builder.push(cell.as_ref().map(AsRef::as_ref));
        }
        builder.finish(Specials::NONE)
    }
}

/// Copies cells into a new block. A block addresses 4 GiB, so callers bound their batches.
#[derive(Debug, Default)]
pub struct TextBuilder {
    bytes: Vec<u8>,
    spans: Vec<Span>,
}

impl TextBuilder {
    pub fn with_capacity(rows: usize, bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes + Block::PADDING), spans: Vec::with_capacity(rows) }
    }

    #[inline]
    pub fn push(&mut self, cell: Option<&[u8]>) {
        self.push_cell(cell.map(|bytes| Cell { bytes, style: Style::Plain }));
    }

    #[inline]
    pub fn push_cell(&mut self, cell: Option<Cell<'_>>) {
        match cell {
            Some(cell) => self.push_with(cell.style, |out| out.extend_from_slice(cell.bytes)),
            None => self.spans.push(Span::NULL),
        }
    }

    /// Adds the cell that `write` appends.
    #[inline]
    pub fn push_with(&mut self, style: Style, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        write(&mut self.bytes);
        self.spans.push(Span::new(start, self.bytes.len() - start).styled(style));
    }

    #[inline]
    pub fn byte_len(&self) -> usize {
        self.bytes.len()
    }

    pub fn finish(self, lacks: Specials) -> Text {
        assert!(u32::try_from(self.bytes.len()).is_ok(), "a text column outgrew its block");
        Text::new(Block::new(self.bytes), self.spans, lacks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn null_and_the_empty_string_stay_apart() {
        let text: Text = [Some(""), None, Some("a")].into_iter().collect();
        let cells: Vec<_> = text.iter().collect();
        assert_eq!(cells, [Some(&b""[..]), None, Some(b"a")]);
    }

    #[test]
    fn a_style_changes_neither_length_nor_null() {
        let span = Span::new(3, Span::MAX_LEN).styled(Style::MonthFirst);
        assert_eq!((span.len(), span.style()), (Span::MAX_LEN, Style::MonthFirst));
        assert!(Span::NULL.styled(Style::Json).is_null());
    }
}
