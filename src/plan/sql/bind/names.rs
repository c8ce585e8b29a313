//! Resolves a name in an expression. A column of the innermost query comes first, then an alias of
//! its select list, and then a column of a query further out.
//!
//! A table may have columns that are not known: fields of JSON, or all of them before its first file.
//! A name that can only belong to one such table is assumed to be its column.

use sqlparser::ast::{self, AccessExpr, Expr, Ident};

use super::Binder;
use super::scope::Scope;
use crate::data::fold_name;
use crate::plan::bind::Completeness;
use crate::plan::problem::{closest, suggest};
use crate::plan::sql::error::{Failure, Outcome, Place};
use crate::plan::sql::scalar::{Op, Scalar};
use crate::plan::topology::write::identifier;

/// Aliases that use aliases can double an expression with each step.
const MAX_ALIAS_SIZE: usize = 4000;

impl Binder<'_> {
    /// Binds a name such as `o.items[0].sku`.
    pub(super) fn path(&mut self, expr: &Expr) -> Outcome<Option<Scalar>> {
        let (mut names, mut rest) = (Vec::new(), String::new());
        if !split_path(expr, &mut names, &mut rest) {
            return Ok(None);
        }
        let place = names.iter().fold(Place::NONE, |all, name| all.and(name.span.into()));
        let (value, used) = self.name(&names, place)?;
        let fields = names[used..].iter().map(|name| format!(".{}", identifier(&name.value)));
        let steps = fields.collect::<String>() + &rest;
        let value = Scalar { place, ..value };
        Ok(Some(match value.op {
            _ if steps.is_empty() => value,
            Op::Column(_) => Scalar::new(Op::Path(steps.into()), vec![value]),
            Op::Path(start) => Scalar::new(Op::Path(format!("{start}{steps}").into()), value.args),
            _ => return Err(Failure::unsupported(place, "a path into a computed value")),
        }))
    }

    /// Gives the value, and how many of the names it took.
    fn name(&self, names: &[&Ident], place: Place) -> Outcome<(Scalar, usize)> {
        let first = &*names[0].value;
        let mut frames = self.frames.iter().rev();
        let qualified = names.get(1).and_then(|name| {
            Some((&frames.find(|frame| frame.scope.has_table(first))?.scope, &*name.value))
        });
        if let Some((scope, name)) = qualified {
            if let Some(index) = scope.find(Some(first), name, place)? {
                return Ok((scope.columns[index].id.into(), 2));
            }
            if scope.find(None, first, place)?.is_none() {
                return Err(missing(&[scope], Some(first), name, place));
            }
        }
        let mut unknown = Vec::new();
        for (distance, frame) in self.frames.iter().rev().enumerate() {
            let column = frame.scope.find(None, first, place)?;
            let column = column.map(|index| Scalar::from(frame.scope.columns[index].id));
            if column.is_none() {
                unknown.extend(frame.scope.incomplete(None, Completeness::Unknown));
            }
            let alias = || frame.aliases.iter().rev().find(|(alias, _)| *alias == fold_name(first));
            let alias = || alias().filter(|_| distance == 0).map(|(_, value)| value.clone());
            match (column.or_else(alias), unknown.first()) {
                // A table that is nearer may yet turn out to have the name.
                (Some(_), Some(&table)) => return Err(Failure::Undecided { table: table.into() }),
                (Some(value), None) if value.size() > MAX_ALIAS_SIZE => {
                    return Err(Failure::past_limit(
                        place,
                        "this alias stands for over 4,000 words",
                    ));
                }
                (Some(value), None) => return Ok((value, 1)),
                (None, _) => {}
            }
        }
        let scopes = Vec::from_iter(self.frames.iter().rev().map(|frame| &frame.scope));
        match missing(&scopes, None, first, place) {
            Failure::Mistake(_) if names.len() > 1 => {
                let tables = scopes.iter().flat_map(|scope| &scope.tables);
                let tables = Vec::from_iter(tables.map(|table| &*table.alias));
                let failure =
                    Failure::at(names[0].span, format!("there is no table `{first}` here"));
                Err(failure.help(suggest(first, &tables, "tables")))
            }
            failure @ Failure::Mistake(_) if names[0].quote_style == Some('"') => {
                let hint = "double quotes name a column, and text stands in 'single quotes'";
                Err(failure.also(hint))
            }
            failure => Err(failure),
        }
    }
}

/// Says what it means that no known column of `scopes` has this name.
pub fn missing(scopes: &[&Scope], table: Option<&str>, name: &str, place: Place) -> Failure {
    let incomplete =
        |wanted| Vec::from_iter(scopes.iter().flat_map(|it| it.incomplete(table, wanted)));
    let (unknown, open) = (incomplete(Completeness::Unknown), incomplete(Completeness::Open));
    let choices = Vec::from_iter(scopes.iter().flat_map(|it| it.star(table)).map(|it| &*it.name));
    let assumed = |table: &str| Failure::Assumed { table: table.into(), column: name.into() };
    match (&unknown[..], &open[..]) {
        ([table], []) => assumed(table),
        ([table, ..], _) => Failure::Undecided { table: (*table).into() },
        ([], [table]) if closest(name, choices.iter().copied()).is_none() => assumed(table),
        _ => {
            let owner = table.map(|table| format!(" in `{table}`")).unwrap_or_default();
            Failure::at(place, format!("there is no column `{name}`{owner}"))
                .help(suggest(name, &choices, "columns"))
        }
    }
}

/// Collects the names that a path starts with, and writes the steps after them to `rest`.
fn split_path<'a>(expr: &'a Expr, names: &mut Vec<&'a Ident>, rest: &mut String) -> bool {
    let parts = match expr {
        Expr::Identifier(name) => std::slice::from_ref(name),
        Expr::CompoundIdentifier(parts) => parts,
        Expr::CompoundFieldAccess { root, access_chain } => {
            return split_path(root, names, rest)
                && access_chain.iter().all(|access| match access {
                    AccessExpr::Dot(inner) => split_path(inner, names, rest),
                    AccessExpr::Subscript(ast::Subscript::Index { index: Expr::Value(index) }) => {
                        rest.push_str(&format!("[{index}]"));
                        true
                    }
                    AccessExpr::Subscript(_) => false,
                });
        }
        _ => return false,
    };
    match rest.is_empty() {
        true => names.extend(parts),
        false => rest.extend(parts.iter().map(|name| format!(".{}", identifier(&name.value)))),
    }
    true
}
