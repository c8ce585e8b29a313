//! Binds a call. An aggregate, a window function, `grouping` and `unnest` each become a column, which
//! the frame has to compute.

use sqlparser::ast::{
    self, Expr, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments,
    NamedWindowExpr, Spanned, WindowFrameBound,
};

use super::{Binder, WindowCall};
use crate::data::{Type, fold_name};
use crate::ops::expr::{AGGREGATES, WINDOW_FUNCTIONS};
use crate::plan::sql::error::{Failure, Outcome, Place};
use crate::plan::sql::scalar::{ColumnId, Scalar, SortKey, TemplateWriter};

/// Without an order of their own, these take the rows in the order of their subquery.
const ORDERED_AGGREGATES: [&str; 5] = ["first", "last", "string_agg", "group_concat", "listagg"];
const COUNTING_WINDOWS: [&str; 4] = ["row_number", "rank", "dense_rank", "ntile"];
const FRACTION_WINDOWS: [&str; 2] = ["percent_rank", "cume_dist"];

/// A call without its `OVER`.
struct Call {
    name: String,
    place: Place,
    args: Vec<Scalar>,
    is_distinct: bool,
    order: Vec<SortKey>,
    within_group: Vec<SortKey>,
    filter: Option<Scalar>,
    ignores_nulls: bool,
}

impl Call {
    fn write(&self) -> TemplateWriter {
        let mut call = TemplateWriter::new(&self.name);
        call.sql(if self.is_distinct { "(DISTINCT " } else { "(" }).list(self.args.clone());
        call.sql(if self.name == "count" && self.args.is_empty() { "*" } else { "" });
        call.order_by(" ORDER BY ", &self.order).sql(")");
        if !self.within_group.is_empty() {
            call.order_by(" WITHIN GROUP (ORDER BY ", &self.within_group).sql(")");
        }
        if let Some(filter) = &self.filter {
            call.sql(" FILTER (WHERE ").arg(filter.clone()).sql(")");
        }
        call.sql(if self.ignores_nulls { " IGNORE NULLS" } else { "" });
        call
    }

    fn to_scalar(&self) -> Scalar {
        self.write().finish(false).at(self.place)
    }

    fn has_clauses(&self) -> bool {
        let is_ordered = !self.order.is_empty() || !self.within_group.is_empty();
        self.is_distinct || is_ordered || self.filter.is_some() || self.ignores_nulls
    }
}

impl Binder<'_> {
    pub(super) fn call(&mut self, written: &ast::Function) -> Outcome<Scalar> {
        let call = self.call_parts(written)?;
        let (place, is_plain) = (call.place, !call.has_clauses());
        let id = match (&written.over, &*call.name) {
            (Some(window), _) => return self.window_call(call, window),
            (None, name) if AGGREGATES.contains(&name) => return self.aggregate_call(call),
            (None, "grouping" | "grouping_id") if is_plain => {
                let id = self.context.add_typed(&self.describe(&call.to_scalar()), Type::Integer);
                self.frame().groupings.push((id, call.args));
                id
            }
            (None, "unnest") if is_plain && call.args.len() == 1 => {
                let name = self.describe(&call.to_scalar());
                let array = self.context.define(&name, call.args[0].clone())?;
                self.frame().arrays.push(array.clone());
                array.0
            }
            (None, name) if WINDOW_FUNCTIONS.contains(&name) => {
                return Err(Failure::at(place, format!("`{name}` needs OVER (...)")));
            }
            (None, _) => return Ok(call.to_scalar()),
        };
        Ok(Scalar::from(id).at(place))
    }

    fn call_parts(&mut self, call: &ast::Function) -> Outcome<Call> {
        let place = Place::from(call.name.span());
        let name = match &call.name.0[..] {
            [ast::ObjectNamePart::Identifier(name)] if is_word(&name.value) => {
                fold_name(&name.value)
            }
            _ => return Err(Failure::at(place, format!("unknown function `{}`", call.name))),
        };
        let unsupported = || Failure::at(place, format!("`{name}` cannot be called in this way"));
        let list = match &call.args {
            _ if call.parameters != FunctionArguments::None => return Err(unsupported()),
            FunctionArguments::List(list) => list,
            FunctionArguments::None => &ast::FunctionArgumentList {
                duplicate_treatment: None,
                args: Vec::new(),
                clauses: Vec::new(),
            },
            FunctionArguments::Subquery(_) => return Err(unsupported()),
        };
        let (mut args, mut order, mut nulls) = (Vec::new(), Vec::new(), call.null_treatment);
        for arg in &list.args {
            match arg {
                // `count(DISTINCT (a, b))` counts rows.
                FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Tuple(parts)))
                    if name == "count" =>
                {
                    args.push(
                        TemplateWriter::new("(").list(self.scalars(parts)?).sql(")").finish(false),
                    )
                }
                FunctionArg::Unnamed(FunctionArgExpr::Expr(arg)) => args.push(self.scalar(arg)?),
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard)
                    if name == "count" && list.args.len() == 1 => {}
                _ => return Err(unsupported()),
            }
        }
        for clause in &list.clauses {
            match clause {
                FunctionArgumentClause::OrderBy(keys) => order = self.sort_keys(keys)?,
                FunctionArgumentClause::IgnoreOrRespectNulls(treatment) => nulls = Some(*treatment),
                _ => return Err(unsupported()),
            }
        }
        let is_distinct = list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct);
        if is_distinct && name == "count" {
            args = args.into_iter().map(|arg| self.context.grouping_key(arg)).collect();
        }
        Ok(Call {
            is_distinct,
            within_group: self.sort_keys(&call.within_group)?,
            filter: call.filter.as_deref().map(|filter| self.scalar(filter)).transpose()?,
            ignores_nulls: nulls == Some(ast::NullTreatment::IgnoreNulls),
            name: if name == "count_star" { "count".into() } else { name },
            place,
            args,
            order,
        })
    }

    fn aggregate_call(&mut self, mut call: Call) -> Outcome<Scalar> {
        let written = call.to_scalar();
        self.frame().forbid_calls(&written.args, "an aggregate")?;
        let (read, inner) = (written.columns(), self.frames.len() - 1);
        let is_read =
            |frame: &super::Frame| frame.scope.columns.iter().any(|it| read.contains(&it.id));
        if !is_read(&self.frames[inner]) && self.frames[..inner].iter().any(is_read) {
            let what = "in a subquery, an aggregate of the outer query's columns alone";
            return Err(Failure::unsupported(written.place, what));
        }
        if ORDERED_AGGREGATES.contains(&&*call.name)
            && call.order.is_empty()
            && call.within_group.is_empty()
            && !call.is_distinct
        {
            call.order = self.frame().input_order.clone();
        }
        let value = call.to_scalar();
        let id = match self.frame().aggregates.iter().find(|(_, known)| *known == value) {
            Some((id, _)) => *id,
            None => {
                let name = self.describe(&written).replace("count(*)", "count_star()");
                let (id, value) = self.context.define_call(&name, value)?;
                self.frame().aggregates.push((id, value));
                id
            }
        };
        Ok(Scalar::from(id).at(written.place))
    }

    fn window_call(&mut self, call: Call, window: &ast::WindowType) -> Outcome<Scalar> {
        let mut window = match window {
            ast::WindowType::WindowSpec(window) => self.inherited(window.clone(), usize::MAX)?,
            ast::WindowType::NamedWindow(name) => self.named_window(name, usize::MAX)?,
        };
        let partition = self.scalars(&window.partition_by)?;
        let mut order = self.sort_keys(&window.order_by)?;
        if order.is_empty() && takes_input_order(&call.name, &mut window.window_frame) {
            order = self.frame().input_order.clone();
        }
        let mut over = call.write();
        over.sql(" OVER (").order_by("ORDER BY ", &order);
        if let Some(frame) = &window.window_frame {
            over.sql(&format!(
                "{}{} BETWEEN ",
                if order.is_empty() { "" } else { " " },
                frame.units
            ));
            self.frame_bound(&frame.start_bound, over.sql(""))?;
            self.frame_bound(
                frame.end_bound.as_ref().unwrap_or(&WindowFrameBound::CurrentRow),
                over.sql(" AND "),
            )?;
        }
        let value = over.sql(")").finish(false).at(call.place);
        self.frame().forbid_windows(value.args.iter().chain(&partition), "a window function")?;
        for key in partition.iter().chain(order.iter().map(|key| &key.value)) {
            self.context.check(key)?;
        }
        let is_same = |known: &&WindowCall| known.call == value && known.partition == partition;
        let id = match self.frame().windows.iter().find(is_same) {
            Some(known) => known.id,
            None => {
                let id = self.window_column(&call)?;
                self.frame().windows.push(WindowCall { id, partition, call: value });
                id
            }
        };
        Ok(Scalar::from(id).at(call.place))
    }

    /// Adds a column of the call's type.
    fn window_column(&mut self, call: &Call) -> Outcome<ColumnId> {
        let name = self.describe(&call.to_scalar());
        Ok(match (&*call.name, &call.args[..]) {
            (own, _) if COUNTING_WINDOWS.contains(&own) => {
                self.context.add_typed(&name, Type::Integer)
            }
            (own, _) if FRACTION_WINDOWS.contains(&own) => {
                self.context.add_typed(&name, Type::Float)
            }
            ("lag" | "lead", [value, _, default]) => {
                let either = Scalar::template("coalesce({}, {})", [value.clone(), default.clone()]);
                self.context.define(&name, either)?.0
            }
            (own, [value, ..]) if WINDOW_FUNCTIONS.contains(&own) => {
                self.context.define(&name, value.clone())?.0
            }
            (own, _) if AGGREGATES.contains(&own) => {
                self.context.define_call(&name, call.to_scalar())?.0
            }
            (own, _) => {
                let message = format!("`{own}` is no window function, or lacks its argument");
                return Err(Failure::at(call.place, message));
            }
        })
    }

    fn frame_bound(&mut self, bound: &WindowFrameBound, call: &mut TemplateWriter) -> Outcome<()> {
        let (offset, word): (&Expr, _) = match bound {
            WindowFrameBound::Preceding(Some(offset)) => (offset, " PRECEDING"),
            WindowFrameBound::Following(Some(offset)) => (offset, " FOLLOWING"),
            _ => {
                call.sql(&bound.to_string());
                return Ok(());
            }
        };
        let offset = self.scalar(offset)?;
        if !offset.columns().is_empty() {
            return Err(Failure::unsupported(offset.place, "a frame whose size is not constant"));
        }
        call.arg(offset).sql(word);
        Ok(())
    }

    /// Looks among the first `before` entries of `WINDOW`, so that no window is defined by itself.
    fn named_window(&mut self, name: &ast::Ident, before: usize) -> Outcome<ast::WindowSpec> {
        let mut windows = self.frame().named_windows.iter().take(before).enumerate();
        let found = windows.find(|(_, it)| fold_name(&it.0.value) == fold_name(&name.value));
        match found.map(|(index, it)| (index, it.1.clone())) {
            Some((index, NamedWindowExpr::WindowSpec(window))) => self.inherited(window, index),
            Some((index, NamedWindowExpr::NamedWindow(other))) => self.named_window(&other, index),
            None => Err(Failure::at(name.span, format!("there is no window `{name}`"))),
        }
    }

    /// Fills in what a window takes from the one that it names.
    fn inherited(&mut self, own: ast::WindowSpec, before: usize) -> Outcome<ast::WindowSpec> {
        let Some(name) = &own.window_name else { return Ok(own) };
        let base = self.named_window(name, before)?;
        if !own.partition_by.is_empty() && !base.partition_by.is_empty()
            || !own.order_by.is_empty() && !base.order_by.is_empty()
            || base.window_frame.is_some()
        {
            return Err(Failure::at(
                name.span,
                format!("a clause of the window `{name}` is replaced here"),
            ));
        }
        Ok(ast::WindowSpec {
            window_name: None,
            partition_by: [base.partition_by, own.partition_by].concat(),
            order_by: [base.order_by, own.order_by].concat(),
            window_frame: own.window_frame,
        })
    }
}

/// Whether a window without an order takes its subquery's. The frame is then given in rows, since an
/// order would otherwise shrink it from the whole partition.
fn takes_input_order(function: &str, frame: &mut Option<ast::WindowFrame>) -> bool {
    let is_framed = ORDERED_AGGREGATES.contains(&function) || function.ends_with("_value");
    if is_framed && frame.is_none() {
        *frame = Some(ast::WindowFrame {
            units: ast::WindowFrameUnits::Rows,
            start_bound: WindowFrameBound::Preceding(None),
            end_bound: Some(WindowFrameBound::Following(None)),
        });
    }
    let counts_rows = frame.as_ref().is_some_and(|it| it.units == ast::WindowFrameUnits::Rows);
    ["row_number", "ntile", "lag", "lead"].contains(&function)
        || counts_rows && (is_framed || AGGREGATES.contains(&function))
}

fn is_word(name: &str) -> bool {
    name.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
}
