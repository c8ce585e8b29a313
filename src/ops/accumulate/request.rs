//! An aggregate call as it was written, with its parts bound to the input and checked for form.

use sqlparser::ast;

use crate::ops::expr::{Binder, Expr, ExprError, Invocation, SortKey, check_arity};

pub struct Request {
    pub name: String,
    pub args: Vec<Expr>,
    pub is_distinct: bool,
    pub order: Vec<SortKey>,
    pub filter: Option<Expr>,
    /// A quantile counts from the greatest value.
    pub is_descending: bool,
}

impl Request {
    pub fn bind(call: &Invocation<'_>, binder: &mut Binder<'_>) -> Result<Self, ExprError> {
        let (mut args, mut order, mut is_descending) = (call.args.clone(), call.order, false);
        // `percentile_cont(0.5) WITHIN GROUP (ORDER BY x)` is `quantile_cont(x, 0.5)`.
        if let ("percentile_cont" | "percentile_disc", [_], [key]) | ("mode", [], [key]) =
            (&*call.name, &args[..], order)
        {
            args.insert(0, &key.expr);
            (order, is_descending) = (&[], key.options.sort == Some(ast::OrderBySort::Desc));
        }
        let mut argument = |arg: &ast::Expr| match arg {
            ast::Expr::Tuple(parts) if call.name == "count" && call.distinct => {
                Ok(Expr::row_identity(binder.bind_all(parts)?))
            }
            _ => binder.bind(arg),
        };
        let args = args.into_iter().map(&mut argument).collect::<Result<_, _>>()?;
        let request = Self {
            name: call.name.clone(),
            args,
            is_distinct: call.distinct,
            order: order.iter().map(|key| SortKey::bind(key, binder)).collect::<Result<_, _>>()?,
            filter: call.filter.map(|filter| binder.bind(filter)).transpose()?,
            is_descending,
        };
        request.check().map(|()| request)
    }

    pub fn joins_text(&self) -> bool {
        matches!(self.name.as_str(), "string_agg" | "group_concat" | "listagg")
    }

    fn check(&self) -> Result<(), ExprError> {
        let name = self.name.as_str();
        let has_prefix = |prefixes: &[&str]| prefixes.iter().any(|it| name.starts_with(it));
        let has_two = has_prefix(&["arg", "min_by", "max_by", "corr", "covar", "regr"]);
        let arity = match name {
            "count" if !self.is_distinct => 0..=1,
            _ if has_two || has_prefix(&["quantile", "percentile"]) => 2..=2,
            _ if self.joins_text() => 1..=2,
            _ => 1..=1,
        };
        check_arity(name, self.args.len(), arity)?;
        let picks_row = matches!(name, "first" | "last" | "any_value");
        let counts_rows = matches!(name, "single" | "mode" | "count_if");
        if self.is_distinct && (has_two || picks_row || counts_rows) {
            return Err(ExprError::new(format!("`{name}` does not take DISTINCT")));
        }
        // Where an order cannot change the result, it is accepted.
        let has_ties = has_prefix(&["mode", "arg", "min_by", "max_by", "quantile", "percentile"]);
        if !self.order.is_empty() && has_ties {
            return Err(ExprError::new(format!("`{name}` does not take ORDER BY"))
                .with_help("first(value ORDER BY key) picks a row by a key"));
        }
        Ok(())
    }
}
