//! Turns a function of one row into an expression that runs over whole columns.

mod ranked;
mod text_writer;

use std::sync::Arc;

pub use ranked::Ranked;
pub use text_writer::TextWriter;

use super::Expr;
pub use super::args::{Args, OVERFLOW, Problem, Row};
pub use super::node::InheritedStyle;
use super::node::{Kernel, Op};
pub use super::operand::{Operand, PrefixedText};
use crate::data::{Column, Failures, Scalar, Span, Specials, Style, Type};

pub fn columnwise(
    name: impl Into<String>,
    args: Vec<Expr>,
    ty: Type,
    run: impl Fn(&Args<'_>, &mut Failures) -> Column + Send + Sync + 'static,
) -> Expr {
    let kernel = Kernel {
        name: name.into(),
        keeps: InheritedStyle::Nothing,
        list: Vec::new(),
        run: Arc::new(run),
    };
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

/// Builds a function that yields any type but text.
pub fn rowwise<R: Scalar>(
    name: impl Into<String>,
    args: Vec<Expr>,
    apply: impl Fn(Row<'_>) -> R + Send + Sync + 'static,
) -> Expr {
    columnwise(name, args, R::TYPE, move |args, _| {
        R::column(args.map_rows(|_, row| row.map(&apply)))
    })
}

/// Builds a function that writes new text.
pub fn writing(
    name: impl Into<String>,
    args: Vec<Expr>,
    keeps: InheritedStyle,
    write: impl Fn(Row<'_>, &mut TextWriter) -> Result<(), Problem> + Send + Sync + 'static,
) -> Expr {
    let run = move |args: &Args<'_>, failures: &mut Failures| {
        let style =
            |row: Row<'_>| if keeps == InheritedStyle::Nothing { Style::Plain } else { row.mark() };
        let mut out = TextWriter::default();
        args.map_rows(|index, row| {
            let written = row.and_then(|row| args.settle(index, write(row, &mut out), failures));
            out.end_cell(written.and(row).map(style));
        });
        out.finish(Specials::NONE)
    };
    let kernel = Kernel { name: name.into(), keeps, list: Vec::new(), run: Arc::new(run) };
    Expr::new(Op::Kernel(kernel), args, Type::Text)
}

/// Builds a function that yields a part of its first argument, without copying it.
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
    let kernel = Kernel {
        name: name.into(),
        keeps: InheritedStyle::Style,
        list: Vec::new(),
        run: Arc::new(run),
    };
    Expr::new(Op::Kernel(kernel), args, Type::Text)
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
