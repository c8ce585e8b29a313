//! Turns a function of one row into an expression that runs over whole columns.

use std::cmp::Ordering;
use std::sync::Arc;

use super::Expr;
use super::node::Op;
use crate::data::{
    Block, Cell, Column, Date, Decimal, Failures, Scalar, Span, Specials, Style, Text, Timestamp,
    Type,
};

/// Why a row failed. Its arguments are added to this.
pub type Problem = &'static str;

pub const OVERFLOW: Problem = "the result is out of range";

type Run = dyn Fn(&Args<'_>, &mut Failures) -> Column + Send + Sync;

#[derive(Clone)]
pub struct Kernel {
    /// With the types of its arguments, this decides what it computes.
    pub name: String,
    pub keeps: Keeps,
    pub run: Arc<Run>,
}

/// How far a function's text is read as numbers and dates in the way that its arguments' is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keeps {
    Nothing,
    /// Not the order of day and month, which new text may have changed.
    DecimalMark,
    Style,
}

/// A column, or one value that stands for every row.
#[derive(Clone)]
pub struct Operand {
    pub column: Column,
    /// Turns a row into an index.
    mask: usize,
}

impl Operand {
    pub fn varying(column: Column) -> Self {
        Self { mask: if matches!(column, Column::Null) { 0 } else { usize::MAX }, column }
    }

    pub fn constant(column: Column) -> Self {
        Self { column, mask: 0 }
    }

    pub fn take(&self, rows: &[u32]) -> Self {
        if self.mask == 0 { self.clone() } else { Self::varying(self.column.take(rows)) }
    }

    pub fn into_column(self, rows: usize) -> Column {
        match self.column {
            Column::Null => Column::Null,
            column if self.mask == 0 => column.take(&vec![0; rows]),
            column => column,
        }
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.column.is_null(row & self.mask)
    }

    fn may_have_nulls(&self) -> bool {
        match &self.column {
            Column::Text(text) => text.spans().iter().fold(false, |any, it| any | it.is_null()),
            Column::Integer(values) => values.contains(&None),
            _ => true,
        }
    }

    /// Each row's value.
    #[inline]
    pub fn scalars<T: Scalar>(&self) -> impl Fn(usize) -> Option<T> + Copy {
        let (values, mask) = (T::values(&self.column).unwrap_or_default(), self.mask);
        move |row| *values.get(row & mask)?
    }

    /// Each row's cell.
    #[inline]
    pub fn cells<'a>(&'a self) -> impl Fn(usize) -> Option<Cell<'a>> + Copy {
        let spans = self.spans();
        move |row| {
            spans(row)
                .map(|(span, bytes)| Cell { bytes: &bytes[..span.len()], style: span.style() })
        }
    }

    /// Each row's cell, ready to be tested for equality.
    #[inline]
    pub fn words<'a>(&'a self) -> impl Fn(usize) -> Option<Word<'a>> + Copy {
        let spans = self.spans();
        move |row| spans(row).map(|(span, bytes)| Word::new(bytes, span.len()))
    }

    /// Each row's span, and the padded block from its start on.
    #[inline]
    fn spans<'a>(&'a self) -> impl Fn(usize) -> Option<(Span, &'a [u8])> + Copy {
        let (spans, bytes) = match &self.column {
            Column::Text(text) => (text.spans(), text.block().padded()),
            _ => Default::default(),
        };
        let mask = self.mask;
        move |row| {
            let span = spans.get(row & mask).filter(|span| !span.is_null())?;
            Some((*span, &bytes[span.start()..]))
        }
    }
}

/// Text whose length and first bytes are one number, so that short cells compare without a branch.
#[derive(Clone, Copy)]
pub struct Word<'a> {
    head: u128,
    pub bytes: &'a [u8],
}

impl<'a> Word<'a> {
    const HEAD: usize = 15;

    #[inline]
    fn new(padded: &'a [u8], len: usize) -> Self {
        let wide = padded.first_chunk().map_or(0, |wide| u128::from_le_bytes(*wide));
        let head =
            wide & ((1 << (8 * len.min(Self::HEAD))) - 1) | (len as u128) << (8 * Self::HEAD);
        Self { head, bytes: &padded[..len] }
    }

    #[inline]
    pub fn equals(self, other: Self) -> bool {
        let same_head = self.head == other.head;
        if self.bytes.len().max(other.bytes.len()) > Self::HEAD {
            same_head && self.bytes == other.bytes
        } else {
            same_head
        }
    }
}

pub struct Args<'a> {
    pub rows: usize,
    pub operands: &'a [Operand],
}

impl Args<'_> {
    /// Visits each row with its number. One in which an argument is null is `None`.
    #[inline]
    fn map_rows<T>(&self, mut visit: impl FnMut(usize, Option<Row<'_>>) -> T) -> Vec<T> {
        let views: Vec<View> = self.operands.iter().map(View::new).collect();
        let nullable: Vec<_> = self.operands.iter().filter(|it| it.may_have_nulls()).collect();
        let row = |index: usize| {
            let is_null = nullable.iter().any(|operand| operand.is_null(index));
            visit(index, (!is_null).then_some(Row { views: &views, index }))
        };
        (0..self.rows).map(row).collect()
    }

    #[inline]
    pub fn pairwise<A: Scalar, B: Scalar, R: Scalar>(
        &self,
        apply: impl Fn(A, B) -> Result<R, Problem>,
        failures: &mut Failures,
    ) -> Column {
        let (left, right) = (self.operands[0].scalars(), self.operands[1].scalars());
        let result = |row| self.settle(row, apply(left(row)?, right(row)?), failures);
        (0..self.rows).map(result).collect()
    }

    #[inline]
    fn settle<T>(
        &self,
        row: usize,
        result: Result<T, Problem>,
        failures: &mut Failures,
    ) -> Option<T> {
        result.map_err(|problem| self.fail(row, problem, failures)).ok()
    }

    #[cold]
    pub fn fail(&self, row: usize, problem: Problem, failures: &mut Failures) {
        let describe = |operand: &Operand| operand.column.describe(row & operand.mask);
        let values: Vec<_> = self.operands.iter().map(describe).collect();
        failures.push(row, format!("{problem}, given {}", values.join(" and ")));
    }
}

/// An operand's text or integers, ready to be read a row at a time.
#[derive(Default)]
struct View<'a> {
    spans: &'a [Span],
    block: &'a [u8],
    /// The block, if it was worth checking as a whole and is all UTF-8.
    checked: &'a str,
    integers: &'a [Option<i64>],
    mask: usize,
}

impl<'a> View<'a> {
    /// Checking a cell on its own takes about as long as this much of a block.
    const CHECKED_PER_CELL: usize = 256;

    fn new(&Operand { ref column, mask }: &'a Operand) -> Self {
        let Column::Text(text) = column else {
            return Self {
                integers: i64::values(column).unwrap_or_default(),
                mask,
                ..Self::default()
            };
        };
        let (spans, block) = (text.spans(), text.block().padded());
        let is_dense = block.len() <= Self::CHECKED_PER_CELL * spans.len();
        let checked = is_dense.then(|| simdutf8::basic::from_utf8(block).ok()).flatten();
        Self { spans, block, checked: checked.unwrap_or_default(), integers: &[], mask }
    }
}

/// The arguments of one row, none of which is null.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    views: &'a [View<'a>],
    index: usize,
}

impl<'a> Row<'a> {
    #[inline]
    fn span(self, arg: usize) -> Span {
        let view = &self.views[arg];
        view.spans.get(self.index & view.mask).copied().unwrap_or_default()
    }

    #[inline(always)]
    pub fn text(self, arg: usize) -> &'a str {
        let span = self.span(arg);
        let checked = self.views[arg].checked.get(span.start()..span.start() + span.len());
        checked.unwrap_or_else(|| str::from_utf8(self.bytes(arg)).unwrap_or_default())
    }

    #[inline]
    pub fn bytes(self, arg: usize) -> &'a [u8] {
        let span = self.span(arg);
        &self.views[arg].block[span.start()..span.start() + span.len()]
    }

    /// The style of the first argument that has a decimal mark other than the point.
    #[inline]
    fn mark(self) -> Style {
        let mut styles = (0..self.views.len()).map(|arg| self.span(arg).style());
        styles
            .find(|style| matches!(style, Style::DecimalComma | Style::EitherMark))
            .unwrap_or_default()
    }

    /// `None` if the argument was left out.
    #[inline]
    pub fn integer(self, arg: usize) -> Option<i64> {
        let view = self.views.get(arg)?;
        *view.integers.get(self.index & view.mask)?
    }
}

pub fn columnwise(
    name: impl Into<String>,
    args: Vec<Expr>,
    ty: Type,
    run: impl Fn(&Args<'_>, &mut Failures) -> Column + Send + Sync + 'static,
) -> Expr {
    let kernel = Kernel { name: name.into(), keeps: Keeps::Nothing, run: Arc::new(run) };
    Expr::new(Op::Kernel(kernel), args, ty)
}

pub fn unary<A: Scalar, R: Scalar>(
    name: impl Into<String>,
    arg: Expr,
    apply: impl Fn(A) -> Result<R, Problem> + Send + Sync + 'static,
) -> Expr {
    columnwise(name, vec![arg], R::TYPE, move |args, failures| {
        let value = args.operands[0].scalars();
        (0..args.rows).map(|row| args.settle(row, apply(value(row)?), failures)).collect()
    })
}

pub fn binary<A: Scalar, B: Scalar, R: Scalar>(
    name: impl Into<String>,
    operands: [Expr; 2],
    apply: impl Fn(A, B) -> Result<R, Problem> + Send + Sync + 'static,
) -> Expr {
    columnwise(name, operands.into(), R::TYPE, move |args, failures| {
        args.pairwise(&apply, failures)
    })
}

/// A function that yields any type but text.
pub fn rowwise<R: Scalar>(
    name: impl Into<String>,
    args: Vec<Expr>,
    apply: impl Fn(Row<'_>) -> R + Send + Sync + 'static,
) -> Expr {
    columnwise(name, args, R::TYPE, move |args, _| {
        R::column(args.map_rows(|_, row| row.map(&apply)))
    })
}

/// A function that writes new text.
pub fn writing(
    name: impl Into<String>,
    args: Vec<Expr>,
    keeps: Keeps,
    write: impl Fn(Row<'_>, &mut TextWriter) -> Result<(), Problem> + Send + Sync + 'static,
) -> Expr {
    let run = move |args: &Args<'_>, failures: &mut Failures| {
        let style = |row: Row<'_>| if keeps == Keeps::Nothing { Style::Plain } else { row.mark() };
        let mut out = TextWriter::default();
        args.map_rows(|index, row| {
            let written = row.and_then(|row| args.settle(index, write(row, &mut out), failures));
            out.end_cell(written.and(row).map(style));
        });
        out.finish(Specials::NONE)
    };
    let kernel = Kernel { name: name.into(), keeps, run: Arc::new(run) };
    Expr::new(Op::Kernel(kernel), args, Type::Text)
}

/// A function that yields a part of its first argument, which is not copied.
pub fn slicing(
    name: impl Into<String>,
    args: Vec<Expr>,
    slice: impl for<'a> Fn(&'a str, Row<'_>) -> &'a str + Send + Sync + 'static,
) -> Expr {
    let run = move |args: &Args<'_>, _: &mut Failures| {
        let Column::Text(text) = &args.operands[0].column else {
            return Column::Null;
        };
        let part_of = |row: Row<'_>| {
            let (span, whole) = (row.span(0), row.text(0));
            let part = slice(whole, row);
            let offset = part.as_ptr().addr().wrapping_sub(whole.as_ptr().addr());
            let style = if span.style() == Style::Json { Style::Plain } else { span.style() };
            Span::new(span.start().wrapping_add(offset), part.len()).styled(style)
        };
        Column::Text(text.with_spans(args.map_rows(|_, row| row.map_or(Span::NULL, part_of))))
    };
    let kernel = Kernel { name: name.into(), keeps: Keeps::Style, run: Arc::new(run) };
    Expr::new(Op::Kernel(kernel), args, Type::Text)
}

/// Builds text, and refuses to let a cell or the column grow without bound.
#[derive(Default)]
pub struct TextWriter {
    bytes: Vec<u8>,
    spans: Vec<Span>,
    cell_start: usize,
}

impl TextWriter {
    const CELL_LIMIT: usize = 64 << 20;
    const COLUMN_LIMIT: usize = 2 << 30;

    #[inline]
    pub fn write(&mut self, bytes: impl AsRef<[u8]>) -> Result<(), Problem> {
        let bytes = bytes.as_ref();
        self.check_room(bytes.len())?;
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    #[inline]
    pub fn check_room(&self, more: usize) -> Result<(), Problem> {
        let end = self.bytes.len().saturating_add(more);
        if end - self.cell_start > Self::CELL_LIMIT || end > Self::COLUMN_LIMIT {
            return Err("the text would be longer than 64 MiB, or than 2 GiB with its batch");
        }
        Ok(())
    }

    /// Without a style the cell is null, and what was written of it is dropped.
    #[inline]
    pub fn end_cell(&mut self, style: Option<Style>) {
        let span = Span::new(self.cell_start, self.bytes.len() - self.cell_start);
        self.spans.push(style.map_or(Span::NULL, |style| span.styled(style)));
        match style {
            Some(_) => self.cell_start = self.bytes.len(),
            None => self.bytes.truncate(self.cell_start),
        }
    }

    /// Adds a whole cell, or fails its row.
    pub fn push(&mut self, cell: Option<Cell<'_>>, failures: &mut Failures) {
        let row = self.spans.len();
        let written = cell.filter(|cell| {
            self.write(cell.bytes).map_err(|problem| failures.push(row, problem.into())).is_ok()
        });
        self.end_cell(written.map(|cell| cell.style));
    }

    pub fn finish(self, lacks: Specials) -> Column {
        Column::Text(Text::new(Block::new(self.bytes), self.spans, lacks))
    }
}

/// The order of SQL, in which NaN equals itself and follows every number.
pub trait Ranked: Scalar {
    fn rank(self, other: Self) -> Ordering;

    /// Which of two equal values to show, so that the order of rows never decides.
    fn outranks_equal(self, _other: Self) -> bool {
        false
    }

    /// Whether this is further toward `end` than `other`.
    #[inline]
    fn beats(self, other: Self, end: Ordering) -> bool {
        let order = self.rank(other);
        order == end || (order.is_eq() && self.outranks_equal(other))
    }
}

macro_rules! ranked_by_ord {
    ($($ty:ty),*) => {$(
        impl Ranked for $ty {
            #[inline]
            fn rank(self, other: Self) -> Ordering {
                self.cmp(&other)
            }
        }
    )*};
}

ranked_by_ord!(i64, bool, Date, Timestamp);

impl Ranked for Decimal {
    #[inline]
    fn rank(self, other: Self) -> Ordering {
        self.cmp(&other)
    }

    fn outranks_equal(self, other: Self) -> bool {
        self.scale() > other.scale()
    }
}

impl Ranked for f64 {
    #[inline]
    fn rank(self, other: Self) -> Ordering {
        self.partial_cmp(&other).unwrap_or_else(|| self.is_nan().cmp(&other.is_nan()))
    }

    fn outranks_equal(self, other: Self) -> bool {
        self.total_cmp(&other).is_gt()
    }
}

/// Evaluates `$body` with `$T` as the Rust type of `$ty`, or `$text` if that is text.
macro_rules! with_scalar_type {
    ($ty:expr, text => $text:expr, $T:ident => $body:expr $(,)?) => {
        with_scalar_type!(@arms $ty, $text, $T, $body, Integer: i64, Float: f64, Boolean: bool,
            Decimal: $crate::data::Decimal, Date: $crate::data::Date, Timestamp: $crate::data::Timestamp)
    };
    (@arms $ty:expr, $text:expr, $T:ident, $body:expr, $($variant:ident: $scalar:ty),*) => {
        match $ty {
            $crate::data::Type::Text => $text,
            $($crate::data::Type::$variant => {
                type $T = $scalar;
                $body
            })*
        }
    };
}

pub(crate) use with_scalar_type;
