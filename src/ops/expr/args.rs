//! Gives a function its arguments, as whole columns or a row at a time. A row with a null argument
//! is not passed to the function, and a row that fails is reported with its arguments.

use super::operand::Operand;
use crate::data::{Column, Failures, Scalar, Span, Style};

/// A problem says why a row failed. The row's arguments are appended to it.
pub type Problem = &'static str;

pub const OVERFLOW: Problem = "the result is out of range";

pub struct Args<'a> {
    pub rows: usize,
    pub operands: &'a [Operand],
}

impl Args<'_> {
    /// Visits each row with its number. A row is `None` if any of its arguments is null.
    #[inline]
    pub(super) fn map_rows<T>(&self, mut visit: impl FnMut(usize, Option<Row<'_>>) -> T) -> Vec<T> {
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
    pub(super) fn settle<T>(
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
    /// A block that was found to be valid UTF-8 as a whole spares checking each cell. The text is
    /// empty if the block is not valid, or was not worth checking.
    checked: &'a str,
    integers: &'a [Option<i64>],
    mask: usize,
}

impl<'a> View<'a> {
    /// Checking one cell for UTF-8 takes about as long as checking this many bytes of a block.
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
    pub(super) fn span(self, arg: usize) -> Span {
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

    /// The style of the first argument that is an amount, or has a decimal mark other than the point.
    #[inline]
    pub(super) fn mark(self) -> Style {
        let mut styles = (0..self.views.len()).map(|arg| self.span(arg).style());
        styles
            .find(|style| {
                matches!(style, Style::DecimalComma | Style::EitherMark) || style.is_money()
            })
            .unwrap_or_default()
    }

    /// Returns `None` if the argument was left out.
    #[inline]
    pub fn integer(self, arg: usize) -> Option<i64> {
        let view = self.views.get(arg)?;
        *view.integers.get(self.index & view.mask)?
    }
}
