//! Binds the `select` and `having` of an aggregate. Each expression is split into aggregate calls
//! over the input, and an expression over the results of those calls.

use sqlparser::ast;

use super::call::Call;
use super::request::Request;
use crate::data::fold_name;
use crate::ops::expr::{
    AGGREGATES, BindHook, Binder, Expr, ExprError, ExprText, Invocation, Item, ResolvedColumn,
    Scope,
};

/// The bound expressions read the group columns, followed by one column for each call.
pub struct AggregateBinder<'a> {
    calls: Calls<'a>,
    /// `having` may name these entries of `select`, which have been bound already.
    selected: Vec<ResolvedColumn>,
}

impl<'a> AggregateBinder<'a> {
    pub fn new(input: &'a dyn Scope, groups: Vec<(String, Expr)>) -> Self {
        let (mut keys, mut columns) = (Vec::new(), Vec::new());
        for (index, (name, key)) in groups.into_iter().enumerate() {
            columns.push(ResolvedColumn::like(Expr::column(index, key.ty()), name, &key));
            keys.push(key);
        }
        Self { calls: Calls { input, keys, columns, calls: Vec::new() }, selected: Vec::new() }
    }

    /// Binds an entry of `select`, which may name a group column by its alias or repeat its
    /// expression.
    pub fn bind_item(&mut self, text: &str) -> Result<(Expr, String), ExprError> {
        let scope = Grouped { input: self.calls.input, columns: self.calls.columns.clone() };
        let Item::One { expr, name } =
            Binder::new(text, &scope).with_hook(&mut self.calls).item()?
        else {
            return Err(ExprError::new("an aggregate cannot select `*`")
                .with_help("it outputs its `group_by` columns already"));
        };
        self.selected.push(ResolvedColumn::like(expr.clone(), name.clone(), &expr));
        Ok((expr, name))
    }

    /// The condition may also name the entries of `select` that have been bound.
    pub fn bind_having(&mut self, text: &str) -> Result<Expr, ExprError> {
        let columns = [&self.calls.columns[..], &self.selected].concat();
        let scope = Grouped { input: self.calls.input, columns };
        Binder::new(text, &scope).with_hook(&mut self.calls).whole()?.into_condition()
    }

    /// A call that was written several times is listed once.
    pub fn finish(self) -> Vec<Call> {
        self.calls.calls
    }
}

/// Outside an aggregate call, only these columns can be named.
struct Grouped<'a> {
    input: &'a dyn Scope,
    columns: Vec<ResolvedColumn>,
}

impl Scope for Grouped<'_> {
    fn resolve(&self, parts: &[String]) -> Result<(ResolvedColumn, usize), ExprError> {
        if let Some(column) = self.exact(&parts[0]) {
            return Ok((column, 1));
        }
        let name = self.input.resolve(parts)?.0.name;
        Err(ExprError::new(format!("`{name}` is neither in `group_by` nor inside an aggregate"))
            .with_help(format!("add it to `group_by`, or write any_value({})", parts.join("."))))
    }

    fn exact(&self, text: &str) -> Option<ResolvedColumn> {
        self.columns.iter().find(|column| fold_name(&column.name) == fold_name(text)).cloned()
    }
}

struct Calls<'a> {
    input: &'a dyn Scope,
    /// Each group expression has its value in the entry of `columns` with the same index.
    keys: Vec<Expr>,
    columns: Vec<ResolvedColumn>,
    calls: Vec<Call>,
}

impl Calls<'_> {
    fn add(&mut self, mut call: Call, label: &str) -> Expr {
        let index = self.calls.iter().position(|known| *known == call).unwrap_or(self.calls.len());
        let column = Expr::column(self.keys.len() + index, call.ty());
        let column = ResolvedColumn::like(
            column.clone(),
            label.to_owned(),
            call.picks_from().unwrap_or(&column),
        );
        let column = ResolvedColumn { expr: column.expr.stored_as(call.storage()), ..column };
        if index == self.calls.len() {
            call.shares = self.calls.iter().position(|known| call.has_states_of(known));
            self.calls.push(call.labelled(label));
        }
        column.into()
    }
}

impl BindHook for Calls<'_> {
    fn bind(&mut self, tree: &ast::Expr, source: ExprText<'_>) -> Result<Option<Expr>, ExprError> {
        if let ast::Expr::Function(function) = tree
            && let call = Invocation::new(function)?
            && AGGREGATES.contains(&call.name.as_str())
        {
            let call = Call::new(Request::bind(&call, &mut Binder::new(source.0, self.input))?)?;
            return Ok(Some(self.add(call, source.0.trim())));
        }
        let Ok(over_input) = Binder::new(source.0, self.input).bind(tree) else { return Ok(None) };
        let group = self.keys.iter().position(|key| *key == over_input);
        Ok(group.map(|index| self.columns[index].clone().into()))
    }
}
