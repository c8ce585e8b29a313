//! Binds a select list, expands `*` in it, and names its columns as DuckDB does.

use std::collections::{HashMap, HashSet};

use sqlparser::ast::{self, SelectItem, SelectItemQualifiedWildcardKind, Spanned};

use super::Binder;
use super::scope::ScopeColumn;
use crate::data::fold_name;
use crate::plan::problem::suggest;
use crate::plan::sql::error::{Failure, Outcome, Place};
use crate::plan::sql::scalar::{ColumnId, Op, Scalar};

/// Entries are compared with each other, to compute each only once.
const MAX_ENTRIES: usize = 2000;

pub type Items = Vec<(String, Scalar)>;

/// Numbers the second and later columns of one name, as in `id` and `id_1`.
pub fn unique_names(mut outputs: Vec<(String, ColumnId)>) -> Vec<(String, ColumnId)> {
    let (mut taken, mut repeats) = (HashSet::new(), HashMap::<String, usize>::new());
    for (name, _) in &mut outputs {
        let wanted = name.clone();
        while !taken.insert(fold_name(name)) {
            let number = repeats.entry(fold_name(&wanted)).or_default();
            *number += 1;
            *name = format!("{wanted}_{number}");
        }
    }
    outputs
}

impl Binder<'_> {
    /// Unless `needs_columns`, a bare `*` may stand for columns that are not known yet.
    pub(super) fn items(&mut self, select: &ast::Select, needs_columns: bool) -> Outcome<Items> {
        let (mut items, place) = (Items::new(), Place::from(select.select_token.0.span));
        if select.projection.len() > MAX_ENTRIES {
            return Err(Failure::past_limit(place, "a SELECT has over 2,000 entries"));
        }
        for item in &select.projection {
            match item {
                SelectItem::UnnamedExpr(expr) => {
                    let value = self.checked(expr)?;
                    items.push((self.default_name(expr, &value), value));
                }
                SelectItem::ExprWithAlias { expr, alias } => {
                    let value = self.checked(expr)?;
                    if alias.value.trim().is_empty() {
                        return Err(Failure::at(alias.span, "a column's name cannot be blank"));
                    }
                    self.frame().aliases.push((fold_name(&alias.value), value.clone()));
                    items.push((alias.value.clone(), value));
                }
                SelectItem::Wildcard(options) => {
                    items.extend(self.star(None, options, needs_columns)?)
                }
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(name),
                    options,
                ) if name.0.len() == 1 => {
                    items.extend(self.star(name.0[0].as_ident(), options, needs_columns)?)
                }
                _ => return Err(Failure::unsupported(item.span(), "this entry of SELECT")),
            }
        }
        if items.is_empty() && needs_columns {
            return Err(Failure::at(place, "this SELECT has no columns"));
        }
        Ok(items)
    }

    pub(super) fn checked(&mut self, expr: &ast::Expr) -> Outcome<Scalar> {
        let value = self.scalar(expr)?;
        self.context.check(&value).map(|_| value)
    }

    /// A column keeps the spelling that its table has. The name of anything else does not depend on
    /// the query's spacing.
    fn default_name(&mut self, expr: &ast::Expr, value: &Scalar) -> String {
        let written = match expr {
            ast::Expr::Nested(inner) => return self.default_name(inner, value),
            ast::Expr::Identifier(name) => name,
            ast::Expr::CompoundIdentifier(names) => &names[names.len() - 1],
            _ if matches!(value.op, Op::Infix(_)) => {
                return format!("({})", self.describe(value));
            }
            _ => return self.describe(value),
        };
        let is_it = |column: &&ScopeColumn| {
            value.as_column() == Some(column.id)
                && fold_name(&column.name) == fold_name(&written.value)
        };
        self.frame().scope.columns.iter().find(is_it).map_or(&written.value, |it| &it.name).clone()
    }

    fn star(
        &mut self,
        table: Option<&ast::Ident>,
        options: &ast::WildcardAdditionalOptions,
        needs_columns: bool,
    ) -> Outcome<Items> {
        let place = Place::from(options.wildcard_token.0.span);
        if options.opt_ilike.is_some()
            || options.opt_except.is_some()
            || options.opt_alias.is_some()
        {
            return Err(Failure::unsupported(place, "this form of `*`"));
        }
        self.has_star |= needs_columns;
        let scope = &self.frame().scope;
        if let Some(table) = table.filter(|table| !scope.has_table(&table.value)) {
            let tables = Vec::from_iter(scope.tables.iter().map(|it| &*it.alias));
            let failure =
                Failure::at(table.span, format!("there is no table `{}` here", table.value));
            return Err(failure.help(suggest(&table.value, &tables, "tables")));
        }
        let table = table.map(|table| &*table.value);
        if needs_columns {
            scope.require_known(table)?;
        }
        let mut columns = Vec::from_iter(scope.star(table).into_iter().cloned());
        let excluded = match &options.opt_exclude {
            Some(ast::ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
            Some(ast::ExcludeSelectItem::Multiple(names)) => names,
            None => &[],
        };
        for name in excluded {
            let parts = Vec::from_iter(name.0.iter().filter_map(|part| part.as_ident()));
            for at in named(&columns, &parts)?.into_iter().rev() {
                columns.remove(at);
            }
        }
        let mut items = Items::from_iter(
            columns.iter().map(|it| (it.name.clone(), Scalar::from(it.id).at(place))),
        );
        for replacement in options.opt_replace.iter().flat_map(|it| &it.items) {
            let value = self.checked(&replacement.expr)?;
            named(&columns, &[&replacement.column_name])?
                .into_iter()
                .for_each(|at| items[at].1 = value.clone());
        }
        let renames = match &options.opt_rename {
            Some(ast::RenameSelectItem::Single(rename)) => std::slice::from_ref(rename),
            Some(ast::RenameSelectItem::Multiple(renames)) => renames,
            None => &[],
        };
        for ast::IdentWithAlias { ident, alias } in renames {
            named(&columns, &[ident])?.into_iter().for_each(|at| items[at].0 = alias.value.clone());
        }
        Ok(items)
    }
}

/// Finds all columns that `name` or `table.name` means. There is at least one.
fn named(columns: &[ScopeColumn], parts: &[&ast::Ident]) -> Outcome<Vec<usize>> {
    let (name, table) = (parts[parts.len() - 1], parts.iter().rev().nth(1));
    let is_meant = |at: &usize| {
        fold_name(&columns[*at].name) == fold_name(&name.value)
            && table.is_none_or(|table| columns[*at].table == Some(fold_name(&table.value)))
    };
    let found = Vec::from_iter((0..columns.len()).filter(is_meant));
    if found.is_empty() {
        let choices = Vec::from_iter(columns.iter().map(|it| &*it.name));
        let failure =
            Failure::at(name.span, format!("there is no column `{}` in this `*`", name.value));
        return Err(failure.help(suggest(&name.value, &choices, "columns")));
    }
    Ok(found)
}
