//! Comparisons, `IN`, `greatest` and `least`. The operands are first given one type, and untyped
//! text is ordered naturally.

use std::cmp::Ordering;

use foldhash::HashSet;

use super::define::{Bound, Function, MANY, exactly};
use super::logic::{case, connect, is_null};
use crate::data::{Column, Failures, Specials, Type};
use crate::ops::expr::kernel::{
    Args, Operand, PrefixedText, Ranked, TextWriter, binary, columnwise, with_scalar_type,
};
use crate::ops::expr::node::{Kernel, Op};
use crate::ops::expr::types::{unify, unify_pair};
use crate::ops::expr::{Expr, natural};

pub const ALL: &[Function] = &[
    Function(&["="], 2..=2, compare),
    Function(&["<>"], 2..=2, compare),
    Function(&["<"], 2..=2, compare),
    Function(&["<="], 2..=2, compare),
    Function(&[">"], 2..=2, compare),
    Function(&[">="], 2..=2, compare),
    Function(&["between"], 3..=3, |_, args| {
        let [value, low, high] = exactly(unify(args)?);
        connect(Op::And, vec![ordered(">=", [value.clone(), low])?, ordered("<=", [value, high])?])
    }),
    Function(&["is not distinct from"], 2..=2, |_, args| {
        let are_null = args.iter().map(|arg| is_null(arg.clone()));
        let both_null = connect(Op::And, are_null.collect())?;
        Ok(Expr::coalesce(vec![compare("=", args)?, both_null]))
    }),
    Function(&["nullif"], 2..=2, |_, args| {
        let value = args[0].clone();
        case(vec![compare("=", args)?], vec![Expr::null(value.ty()), value])
    }),
    Function(&["in"], 2..=MANY, is_in),
    Function(&["greatest"], 1..=MANY, |name, args| extreme(name, args, Ordering::Greater)),
    Function(&["least"], 1..=MANY, |name, args| extreme(name, args, Ordering::Less)),
];

fn compare(symbol: &'static str, args: Vec<Expr>) -> Bound {
    let pair = unify_pair(exactly(args))?;
    let wants_equal = symbol == "=";
    if (wants_equal || symbol == "<>") && pair[0].ty() == Type::Text {
        return Ok(columnwise(symbol, pair.into(), Type::Boolean, move |args, _| {
            let (left, right) = (args.operands[0].prefixed(), args.operands[1].prefixed());
            let verdict = |row, right| Some(left(row)?.equals(right) == wants_equal);
            match right(0).filter(|_| args.operands[1].is_constant()) {
                Some(constant) => (0..args.rows).map(|row| verdict(row, constant)).collect(),
                None => (0..args.rows).map(|row| verdict(row, right(row)?)).collect(),
            }
        }));
    }
    ordered(symbol, pair)
}

fn ordered(symbol: &'static str, pair: [Expr; 2]) -> Bound {
    let outcomes = ['<', '=', '>'].map(|outcome| symbol.contains(outcome));
    let holds = move |order: Ordering| outcomes[(order as i8 + 1) as usize];
    if natural::are_untyped(&pair) {
        return natural::comparison(symbol, pair, holds);
    }
    Ok(with_scalar_type!(pair[0].ty(),
        text => columnwise(symbol, pair.into(), Type::Boolean, move |args, _| {
            let (left, right) = (args.operands[0].cells(), args.operands[1].cells());
            (0..args.rows).map(|row| Some(holds(left(row)?.bytes.cmp(right(row)?.bytes)))).collect()
        }),
        T => binary(symbol, pair, move |left: T, right: T| Ok(holds(left.rank(right)))),
    ))
}

fn is_in(_: &str, args: Vec<Expr>) -> Bound {
    let mut list = unify(args)?;
    let value = list.remove(0);
    let constants = list.iter().map(|item| item.as_constant().cloned().map(Operand::constant));
    let Some(items) = constants.collect::<Option<Vec<_>>>() else {
        let tests = list.into_iter().map(|item| compare("=", vec![value.clone(), item]));
        return connect(Op::Or, tests.collect::<Result<_, _>>()?);
    };
    let name = format!("in {list:?}");
    // A value that is not found might be the null in the list.
    let is_complete = !items.iter().any(|item| item.is_null(0));
    let verdict = move |found: bool| (found | is_complete).then_some(found);
    let test = with_scalar_type!(value.ty(),
        text => text_in(name, value, items, verdict),
        T => {
            let mut sorted: Vec<T> = items.iter().filter_map(|item| item.scalars()(0)).collect();
            sorted.sort_by(|left, right| left.rank(*right));
            columnwise(name, vec![value], Type::Boolean, move |args, _| {
                let value = args.operands[0].scalars();
                let find = |value| sorted.binary_search_by(|item| item.rank(value)).is_ok();
                (0..args.rows).map(|row| verdict(find(value(row)?))).collect()
            })
        },
    );
    let Op::Kernel(kernel) = test.op().clone() else { return Ok(test) };
    Ok(Expr::new(Op::Kernel(Kernel { list, ..kernel }), test.args().to_vec(), Type::Boolean))
}

fn text_in(
    name: String,
    value: Expr,
    items: Vec<Operand>,
    verdict: impl Fn(bool) -> Option<bool> + Send + Sync + 'static,
) -> Expr {
    const FEW: usize = 8;
    let set: HashSet<_> =
        items.iter().filter_map(|item| Some(item.cells()(0)?.bytes.to_vec())).collect();
    columnwise(name, vec![value], Type::Boolean, move |args, _| {
        let cell = args.operands[0].prefixed();
        if items.len() > FEW {
            return (0..args.rows).map(|row| verdict(set.contains(cell(row)?.bytes))).collect();
        }
        let few: Vec<_> = items.iter().filter_map(|item| item.prefixed()(0)).collect();
        let find =
            |cell| few.iter().fold(false, |found, item| found | PrefixedText::equals(cell, *item));
        (0..args.rows).map(|row| verdict(find(cell(row)?))).collect()
    })
}

/// Nulls are skipped.
fn extreme(name: &str, args: Vec<Expr>, end: Ordering) -> Bound {
    let args = unify(args)?;
    if natural::are_untyped(&args) {
        return natural::extreme(name, args, end);
    }
    let ty = args[0].ty();
    Ok(columnwise(name, args, ty, move |args, failures| {
        with_scalar_type!(ty,
            text => extreme_text(args, end, failures),
            T => (0..args.rows).map(|row| {
                let values = args.operands.iter().filter_map(|operand| operand.scalars::<T>()(row));
                values.reduce(|best, next| if next.beats(best, end) { next } else { best })
            }).collect(),
        )
    }))
}

fn extreme_text(args: &Args<'_>, end: Ordering, failures: &mut Failures) -> Column {
    let mut out = TextWriter::default();
    for row in 0..args.rows {
        let cells = args.operands.iter().filter_map(|operand| operand.cells()(row));
        out.push(
            cells.reduce(|best, next| if next.bytes.cmp(best.bytes) == end { next } else { best }),
            failures,
        );
    }
    out.finish(Specials::NONE)
}
