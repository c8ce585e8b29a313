//! Finds the tables that a query reads, before any of their columns are known.

use sqlparser::ast::{self, Expr, FunctionArg, FunctionArgExpr, SetExpr, TableFactor};

use super::error::Place;
use crate::data::fold_name;

/// DuckDB's functions that read a path. With the path alone, they mean the same as the quoted path.
const READERS: [&str; 7] = [
    "read_csv",
    "read_csv_auto",
    "read_json",
    "read_json_auto",
    "read_ndjson",
    "read_parquet",
    "read_xlsx",
];

#[derive(Clone, Debug)]
pub struct TableName {
    /// The name has no quotes, and its parts are joined by dots.
    pub name: String,
    /// The name stands in single quotes.
    pub is_path: bool,
    pub(super) place: Place,
}

impl TableName {
    /// Gives `None` for a table function that does not simply read a path.
    pub(super) fn of(
        name: &ast::ObjectName,
        args: Option<&ast::TableFunctionArgs>,
    ) -> Option<Self> {
        let parts: Vec<_> = name.0.iter().map(|part| part.as_ident()).collect::<Option<_>>()?;
        let place = parts.iter().fold(Place::NONE, |all, part| all.and(part.span.into()));
        let name = Vec::from_iter(parts.iter().map(|part| &*part.value)).join(".");
        match args.map(|args| &args.args[..]) {
            None => Some(Self { name, is_path: parts[0].quote_style == Some('\''), place }),
            Some([FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(path)))])
                if READERS.contains(&&*fold_name(&name)) =>
            {
                let name = path.value.clone().into_string()?;
                Some(Self { name, is_path: true, place: path.span.into() })
            }
            Some(_) => None,
        }
    }
}

/// Gives the array and the alias of `unnest(ARRAY)`, which the parser takes for a table function.
pub(super) fn unnested(factor: &TableFactor) -> Option<(&Expr, Option<&ast::TableAlias>)> {
    let TableFactor::Table {
        name,
        args: Some(args),
        alias,
        with_ordinality: false,
        sample: None,
        ..
    } = factor
    else {
        return None;
    };
    let [FunctionArg::Unnamed(FunctionArgExpr::Expr(array))] = &args.args[..] else { return None };
    name.to_string().eq_ignore_ascii_case("unnest").then_some((array, alias.as_ref()))
}

/// Lists each table once, in the order of the text. A `WITH` query is no table. Syntax that the
/// binder refuses is not searched.
pub fn tables(query: &ast::Query) -> Vec<TableName> {
    let mut search = Search::default();
    search.query(query);
    search.found
}

#[derive(Default)]
struct Search {
    found: Vec<TableName>,
    /// The folded names of the `WITH` queries that are in scope.
    defined: Vec<String>,
}

impl Search {
    fn query(&mut self, query: &ast::Query) {
        let outside = self.defined.len();
        if let Some(with) = &query.with {
            for cte in &with.cte_tables {
                let name = fold_name(&cte.alias.name.value);
                self.defined.extend(with.recursive.then(|| name.clone()));
                self.query(&cte.query);
                self.defined.push(name);
            }
        }
        self.body(&query.body);
        if let Some(ast::OrderBy { kind: ast::OrderByKind::Expressions(keys), .. }) =
            &query.order_by
        {
            self.exprs(keys.iter().map(|key| &key.expr));
        }
        self.defined.truncate(outside);
    }

    fn body(&mut self, body: &SetExpr) {
        match body {
            SetExpr::Select(select) => self.select(select),
            SetExpr::Query(query) => self.query(query),
            SetExpr::SetOperation { left, right, .. } => {
                self.body(left);
                self.body(right);
            }
            SetExpr::Values(values) => self.exprs(values.rows.iter().flat_map(|row| &row.content)),
            _ => {}
        }
    }

    fn select(&mut self, select: &ast::Select) {
        select.from.iter().for_each(|joined| self.joined(joined));
        for item in &select.projection {
            match item {
                ast::SelectItem::UnnamedExpr(expr)
                | ast::SelectItem::ExprWithAlias { expr, .. } => self.expr(expr),
                ast::SelectItem::Wildcard(star) | ast::SelectItem::QualifiedWildcard(_, star) => {
                    self.exprs(star.opt_replace.iter().flat_map(|it| &it.items).map(|it| &it.expr))
                }
                ast::SelectItem::ExprWithAliases { .. } => {}
            }
        }
        self.exprs([&select.selection, &select.having, &select.qualify].into_iter().flatten());
        if let ast::GroupByExpr::Expressions(keys, _) = &select.group_by {
            self.exprs(keys);
        }
        if let Some(ast::Distinct::On(keys)) = &select.distinct {
            self.exprs(keys);
        }
        for ast::NamedWindowDefinition(_, window) in &select.named_window {
            if let ast::NamedWindowExpr::WindowSpec(window) = window {
                self.window(window);
            }
        }
    }

    fn joined(&mut self, joined: &ast::TableWithJoins) {
        self.factor(&joined.relation);
        for join in &joined.joins {
            self.factor(&join.relation);
            if let Some((_, ast::JoinConstraint::On(condition))) = join_parts(&join.join_operator) {
                self.expr(condition);
            }
        }
    }

    fn factor(&mut self, factor: &TableFactor) {
        match factor {
            _ if let Some((array, _)) = unnested(factor) => self.expr(array),
            TableFactor::Table { name, args, .. } => {
                let is_new = |table: &TableName| {
                    (table.is_path || !self.defined.contains(&fold_name(&table.name)))
                        && self.found.iter().all(|known| known.name != table.name)
                };
                let table = TableName::of(name, args.as_ref()).filter(is_new);
                self.found.extend(table);
            }
            TableFactor::Derived { subquery, .. } => self.query(subquery),
            TableFactor::NestedJoin { table_with_joins, .. } => self.joined(table_with_joins),
            _ => {}
        }
    }

    fn window(&mut self, window: &ast::WindowSpec) {
        self.exprs(window.partition_by.iter().chain(window.order_by.iter().map(|key| &key.expr)));
    }

    fn exprs<'a>(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) {
        exprs.into_iter().for_each(|expr| self.expr(expr));
    }

    fn expr(&mut self, expr: &Expr) {
        match expr {
            Expr::Subquery(query) | Expr::Exists { subquery: query, .. } => self.query(query),
            Expr::In { expr, target, .. } => {
                self.expr(expr);
                match target {
                    ast::InTarget::List(list) => self.exprs(list),
                    ast::InTarget::Subquery(query) => self.query(query),
                    _ => {}
                }
            }
            Expr::Function(call) => self.call(call),
            Expr::Case { operand, conditions, else_result, .. } => {
                self.exprs(operand.as_deref().into_iter().chain(else_result.as_deref()));
                self.exprs(conditions.iter().flat_map(|arm| [&arm.condition, &arm.result]));
            }
            Expr::Between { expr, low, high, .. } => self.exprs([&**expr, low, high]),
            Expr::Substring { expr, substring_from: from, substring_for: length, .. } => self
                .exprs([Some(&**expr), from.as_deref(), length.as_deref()].into_iter().flatten()),
            Expr::Trim { expr, trim_what, trim_characters, .. } => {
                self.exprs([&**expr].into_iter().chain(trim_what.as_deref()));
                self.exprs(trim_characters.iter().flatten());
            }
            Expr::Tuple(parts) => self.exprs(parts),
            Expr::GroupingSets(sets) | Expr::Cube(sets) | Expr::Rollup(sets) => {
                self.exprs(sets.iter().flatten())
            }
            Expr::BinaryOp { left, right, .. }
            | Expr::AnyOp { left, right, .. }
            | Expr::AllOp { left, right, .. }
            | Expr::IsDistinctFrom(left, right)
            | Expr::IsNotDistinctFrom(left, right)
            | Expr::Like { expr: left, pattern: right, .. }
            | Expr::ILike { expr: left, pattern: right, .. }
            | Expr::Position { expr: left, r#in: right }
            | Expr::AtTimeZone { timestamp: left, time_zone: right } => {
                self.exprs([&**left, right])
            }
            Expr::Nested(inner)
            | Expr::IsNull(inner)
            | Expr::IsNotNull(inner)
            | Expr::IsUnknown(inner)
            | Expr::IsNotUnknown(inner)
            | Expr::IsTrue(inner)
            | Expr::IsNotTrue(inner)
            | Expr::IsFalse(inner)
            | Expr::IsNotFalse(inner)
            | Expr::UnaryOp { expr: inner, .. }
            | Expr::Cast { expr: inner, .. }
            | Expr::Extract { expr: inner, .. }
            | Expr::Ceil { expr: inner, .. }
            | Expr::Floor { expr: inner, .. }
            | Expr::Interval(ast::Interval { value: inner, .. }) => self.expr(inner),
            _ => {}
        }
    }

    fn call(&mut self, call: &ast::Function) {
        if let ast::FunctionArguments::List(list) = &call.args {
            for arg in &list.args {
                if let FunctionArg::Unnamed(FunctionArgExpr::Expr(arg)) = arg {
                    self.expr(arg);
                }
            }
            for clause in &list.clauses {
                if let ast::FunctionArgumentClause::OrderBy(keys) = clause {
                    self.exprs(keys.iter().map(|key| &key.expr));
                }
            }
        }
        self.exprs(call.within_group.iter().map(|key| &key.expr).chain(call.filter.as_deref()));
        if let Some(ast::WindowType::WindowSpec(window)) = &call.over {
            self.window(window);
        }
    }
}

/// A join as it is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WrittenJoin {
    Cross,
    Inner,
    Left,
    Right,
    Full,
    Semi,
    Anti,
}

/// Gives `None` for a join that DuckDB does not have.
pub(super) fn join_parts(join: &ast::JoinOperator) -> Option<(WrittenJoin, &ast::JoinConstraint)> {
    use ast::JoinOperator as Join;
    Some(match join {
        Join::CrossJoin(on) => (WrittenJoin::Cross, on),
        Join::Join(on) | Join::Inner(on) => (WrittenJoin::Inner, on),
        Join::Left(on) | Join::LeftOuter(on) => (WrittenJoin::Left, on),
        Join::Right(on) | Join::RightOuter(on) => (WrittenJoin::Right, on),
        Join::FullOuter(on) => (WrittenJoin::Full, on),
        Join::Semi(on) | Join::LeftSemi(on) => (WrittenJoin::Semi, on),
        Join::Anti(on) | Join::LeftAnti(on) => (WrittenJoin::Anti, on),
        _ => return None,
    })
}
