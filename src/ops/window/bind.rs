//! Binds the `select` and `qualify` of a window node. Each expression is split into window calls over
//! the input, and an expression over the input and the results of those calls.

use sqlparser::ast::{self, BinaryOperator, WindowFrameBound, WindowFrameUnits};

use super::frame::{Frame, FrameBound};
use super::function::{Function, OtherRow};
use super::sorted::SortOrder;
use super::windows::{Operands, Windows};
use crate::data::{Type, fold_name};
use crate::ops::accumulate::{Call, Request};
use crate::ops::expr::{
    AGGREGATES, BindHook, Binder, Expr, ExprError, ExprText, Invocation, Item, ResolvedColumn,
    Scope, SortKey, WINDOW_FUNCTIONS, call_function, check_arity, direction, unify,
    unknown_function,
};

/// The bound expressions read the input's columns, followed by one column for each call.
pub struct WindowBinder<'a> {
    calls: Calls<'a>,
    /// `qualify` may name these entries of `select`, which have been bound already.
    selected: Vec<ResolvedColumn>,
}

impl<'a> WindowBinder<'a> {
    /// The input has `width` columns.
    pub fn new(input: &'a dyn Scope, width: usize) -> Self {
        let windows = Windows {
            operands: Operands::new(width),
            orders: Vec::new(),
            calls: Vec::new(),
            passed_on: Vec::new(),
            qualify: None,
        };
        Self { calls: Calls { input, windows }, selected: Vec::new() }
    }

    pub fn bind_item(&mut self, text: &str) -> Result<Item, ExprError> {
        let item = Binder::new(text, self.calls.input).with_hook(&mut self.calls).item()?;
        if let Item::One { expr, name } = &item {
            self.selected.push(ResolvedColumn::like(expr.clone(), name.clone(), expr));
        }
        Ok(item)
    }

    pub fn bind_qualify(&mut self, text: &str) -> Result<(), ExprError> {
        let scope = WithSelected { input: self.calls.input, selected: &self.selected };
        let condition = Binder::new(text, &scope).with_hook(&mut self.calls).whole()?;
        self.calls.windows.qualify = Some(condition.into_condition()?);
        Ok(())
    }

    /// A call that was written several times is computed once.
    pub fn finish(self) -> Windows {
        self.calls.windows
    }
}

/// A name means an entry of `select` only if no column of the input has it.
struct WithSelected<'a> {
    input: &'a dyn Scope,
    selected: &'a [ResolvedColumn],
}

impl Scope for WithSelected<'_> {
    fn resolve(&self, parts: &[String]) -> Result<(ResolvedColumn, usize), ExprError> {
        let plain = if let [name] = parts { self.exact(name) } else { None };
        plain.map_or_else(|| self.input.resolve(parts), |column| Ok((column, 1)))
    }

    fn exact(&self, text: &str) -> Option<ResolvedColumn> {
        let is_meant = |column: &&ResolvedColumn| fold_name(&column.name) == fold_name(text);
        self.input.exact(text).or_else(|| self.selected.iter().find(is_meant).cloned())
    }
}

struct Calls<'a> {
    input: &'a dyn Scope,
    windows: Windows,
}

impl BindHook for Calls<'_> {
    fn bind(&mut self, tree: &ast::Expr, text: ExprText<'_>) -> Result<Option<Expr>, ExprError> {
        let ast::Expr::Function(call @ ast::Function { over: Some(over), .. }) = tree else {
            return Ok(None);
        };
        let window = match over {
            ast::WindowType::WindowSpec(window)
                if window.window_name.is_none() && window.partition_by.is_empty() =>
            {
                window
            }
            _ => {
                return Err(ExprError::new("here `OVER (...)` takes only an order and a frame")
                    .with_help("list the partition's keys in the node's `partition_by`"));
            }
        };
        let mut call_binder = CallBinder {
            binder: Binder::new(text.0, self.input),
            label: text.0.trim(),
            windows: &mut self.windows,
        };
        call_binder.bind(Invocation::over_window(call)?, window).map(Some)
    }
}

/// Binds one call.
struct CallBinder<'a> {
    binder: Binder<'a>,
    /// The reason for a rejected row uses this for an operand that has no name.
    label: &'a str,
    windows: &'a mut Windows,
}

impl CallBinder<'_> {
    fn bind(&mut self, call: Invocation<'_>, window: &ast::WindowSpec) -> Result<Expr, ExprError> {
        let (order, frame) = self.window(window)?;
        let name = call.name.as_str();
        let name = match name {
            "first" | "last" if call.ignores_nulls => &format!("{name}_value"),
            _ => name,
        };
        let gives_value = name.ends_with("_value") && name != "any_value" || name.starts_with('l');
        if call.ignores_nulls && !(gives_value && WINDOW_FUNCTIONS.contains(&name)) {
            return Err(ExprError::new(format!("`{name}` does not take IGNORE NULLS")));
        }
        if AGGREGATES.contains(&name) {
            let call = Call::new(Request::bind(&call, &mut self.binder)?)?;
            let (ty, storage, picked) = (call.ty(), call.storage(), call.picks_from().cloned());
            let args = call.args().iter().map(|arg| self.operand(arg.clone())).collect();
            let function = Function::Aggregate(call, args, frame);
            return Ok(self.add(function, order, ty, picked).stored_as(storage));
        }
        if !WINDOW_FUNCTIONS.contains(&name) {
            return Err(unknown_function(name));
        }
        call.refuse_aggregate_clauses()?;
        let args = self.binder.bind_all(call.args.iter().copied())?;
        if gives_value {
            return self.value(name, args, call.ignores_nulls, (order, frame));
        }
        let arity = usize::from(name == "ntile");
        check_arity(name, args.len(), arity..=arity)?;
        let (function, ty) = match name {
            "row_number" => (Function::RowNumber, Type::Integer),
            "rank" => (Function::Rank, Type::Integer),
            "dense_rank" => (Function::DenseRank, Type::Integer),
            "percent_rank" => (Function::PercentRank, Type::Float),
            "cume_dist" => (Function::CumeDist, Type::Float),
            _ => (
                Function::Ntile(count(&args[0], 1, "the number of tiles")? as usize),
                Type::Integer,
            ),
        };
        Ok(self.add(function, order, ty, None))
    }

    /// Binds a function that gives a value from another row.
    fn value(
        &mut self,
        name: &str,
        args: Vec<Expr>,
        ignores_nulls: bool,
        (order, frame): (SortOrder, Frame),
    ) -> Result<Expr, ExprError> {
        let arity = match name {
            "lag" | "lead" => 1..=3,
            "nth_value" => 2..=2,
            _ => 1..=1,
        };
        check_arity(name, args.len(), arity)?;
        let offset = || args.get(1).map_or(Ok(1), |it| count(it, -i64::MAX, "the offset"));
        let from = match name {
            "lag" => OtherRow::Offset(-offset()?),
            "lead" => OtherRow::Offset(offset()?),
            "first_value" => OtherRow::Nth(0, frame),
            "nth_value" => {
                OtherRow::Nth(count(&args[1], 1, "the row's number")? as usize - 1, frame)
            }
            _ => OtherRow::Last(frame),
        };
        let mut in_other_row = |value: Expr| {
            let function =
                Function::Value { column: self.operand(value.clone()), from, ignores_nulls };
            self.add(function, order.clone(), value.ty(), Some(value))
        };
        let value = in_other_row(args[0].clone());
        let Some(default) = args.get(2) else { return Ok(value) };
        // The default stands in for a missing row, and not for a null in a row that is there.
        let marker = if ignores_nulls { args[0].clone() } else { Expr::constant(true) };
        let is_missing = call_function("is null", vec![in_other_row(marker)])?;
        call_function("if", vec![is_missing, default.clone(), value])
    }

    fn window(&mut self, window: &ast::WindowSpec) -> Result<(SortOrder, Frame), ExprError> {
        let keys = window.order_by.iter().map(|key| SortKey::bind(key, &mut self.binder));
        let mut keys: Vec<SortKey> = keys.collect::<Result<_, _>>()?;
        let written = window.window_frame.clone().unwrap_or_default();
        let end = written.end_bound.unwrap_or(WindowFrameBound::CurrentRow);
        let (mut bounds, mut values) = ([FrameBound::Unbounded; 2], Vec::new());
        for (side, bound) in [written.start_bound, end].into_iter().enumerate() {
            let (sign, offset) = match (bound, side) {
                (WindowFrameBound::Preceding(None), 0) | (WindowFrameBound::Following(None), 1) => {
                    continue;
                }
                (WindowFrameBound::CurrentRow, _) => (0, None),
                (WindowFrameBound::Preceding(offset @ Some(_)), _) => (-1, offset),
                (WindowFrameBound::Following(offset @ Some(_)), _) => (1, offset),
                _ => return Err(ExprError::new("this frame ends before it starts")),
            };
            let distance = match offset {
                Some(offset) if written.units == WindowFrameUnits::Range => {
                    values.push((side, self.shifted_key(&window.order_by, sign, offset)?));
                    continue;
                }
                Some(offset) => sign * count(&self.binder.bind(&offset)?, 0, "a frame's offset")?,
                None => 0,
            };
            bounds[side] = match written.units {
                WindowFrameUnits::Rows => FrameBound::Rows(distance),
                _ => FrameBound::Groups(distance),
            };
        }
        if !values.is_empty() {
            // The key and the ends of its frame are compared, so they need one type.
            let (sides, mut parts): (Vec<_>, Vec<_>) = values.into_iter().unzip();
            parts.push(self.binder.bind(&window.order_by[0].expr)?);
            let (descending, nulls_first) = direction(&window.order_by[0])?;
            keys = Vec::from_iter(
                unify(parts)?.into_iter().map(|it| SortKey::new(it, descending, nulls_first)),
            );
            for (side, end) in sides.iter().zip(keys.drain(..sides.len())) {
                bounds[*side] = FrameBound::Value(self.operand(end.expr), end.order);
            }
        }
        let order = keys.into_iter().map(|key| (self.operand(key.expr), key.order)).collect();
        Ok((order, Frame(bounds)))
    }

    /// Binds the value of the sort key that lies `offset` before or after a row's own.
    fn shifted_key(
        &mut self,
        keys: &[ast::OrderByExpr],
        sign: i64,
        offset: Box<ast::Expr>,
    ) -> Result<Expr, ExprError> {
        let [key] = keys else {
            return Err(ExprError::new("a RANGE with an offset needs exactly one ORDER BY key"));
        };
        let adds = (sign > 0) != direction(key)?.0;
        let op = if adds { BinaryOperator::Plus } else { BinaryOperator::Minus };
        self.binder.bind(&ast::Expr::BinaryOp {
            left: Box::new(key.expr.clone()),
            op,
            right: offset,
        })
    }

    fn operand(&mut self, expr: Expr) -> usize {
        self.windows.operands.column_of(expr.or_labelled(self.label))
    }

    /// Gives the column of a call's result. If the call passes on values of `like`, they stay as
    /// untyped as those are.
    fn add(&mut self, function: Function, order: SortOrder, ty: Type, like: Option<Expr>) -> Expr {
        let Windows { operands, orders, calls, passed_on, .. } = self.windows;
        let call = (function, index_of(orders, order));
        let column = Expr::column(operands.width + index_of(calls, call), ty);
        let result = ResolvedColumn::like(
            column.clone(),
            self.label.to_owned(),
            like.as_ref().unwrap_or(&column),
        );
        passed_on.resize(calls.len(), like);
        result.into()
    }
}

/// Adds `item` unless it is there already.
fn index_of<T: PartialEq>(known: &mut Vec<T>, item: T) -> usize {
    known.iter().position(|it| *it == item).unwrap_or_else(|| {
        known.push(item);
        known.len() - 1
    })
}

fn count(arg: &Expr, least: i64, what: &str) -> Result<i64, ExprError> {
    arg.constant_as::<i64>().filter(|count| *count >= least).ok_or_else(|| {
        let floor = if least < 0 { String::new() } else { format!(" of at least {least}") };
        ExprError::new(format!("{what} must be a fixed whole number{floor}"))
    })
}
