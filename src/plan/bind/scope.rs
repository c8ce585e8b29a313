//! Name resolution for expressions. A name finds exactly one column, or else gives an error with a
//! suggestion. A name is assumed to exist only in a source whose columns are not all known.

use std::cell::RefCell;
use std::collections::HashMap;

use super::schema::{BoundColumn, ColumnExpr, Completeness, Visibility, Wildcard};
use crate::data::{Type, fold_name};
use crate::ops::expr::{self, Expr, ExprError, ResolvedColumn, Scope};
use crate::plan::problem::{closest, suggest};
use crate::plan::topology::Located;

/// The source columns that binding has met, each with its source's node.
#[derive(Default)]
pub struct ColumnUses {
    pub named: Vec<(usize, String)>,
    /// The topology names these fields of JSON sources, but no file has had them so far.
    pub assumed: Vec<(usize, String)>,
}

pub struct NameScope<'a> {
    /// Messages give this as the owner of the columns.
    owner: String,
    pub entries: Vec<ColumnExpr>,
    pub wildcards: Vec<Wildcard>,
    by_name: HashMap<String, Vec<usize>>,
    /// The node's own `select` makes these folded names, so the node cannot read them.
    made_later: Vec<String>,
    uses: &'a RefCell<ColumnUses>,
}

impl<'a> NameScope<'a> {
    pub fn new(
        owner: String,
        entries: Vec<ColumnExpr>,
        wildcards: Vec<Wildcard>,
        uses: &'a RefCell<ColumnUses>,
    ) -> Self {
        let mut by_name: HashMap<String, Vec<usize>> = HashMap::new();
        for (index, (col, _)) in entries.iter().enumerate() {
            for name in [&col.name].into_iter().chain(&col.former_name) {
                by_name.entry(fold_name(name)).or_default().push(index);
            }
        }
        Self { owner, entries, wildcards, by_name, made_later: Vec::new(), uses }
    }

    /// Marks the names that `select` makes, so that a use of one is a mistake and not an absent
    /// JSON field.
    pub fn before_select(mut self, select: &[Located<String>]) -> Self {
        for (expression, alias) in select.iter().map(|text| expr::split_alias(text)) {
            let alias = alias.map(|alias| fold_name(&alias));
            self.made_later.extend(alias.filter(|alias| !fold_name(expression).contains(alias)));
        }
        self
    }

    /// The column that `expr` is, if it is just a column.
    pub fn column_of(&self, expr: &Expr) -> Option<&BoundColumn> {
        self.entries.iter().find(|(_, own)| own == expr).map(|(col, _)| col)
    }

    fn matches(&self, qualifier: Option<&str>, name: &str) -> Vec<&ColumnExpr> {
        let name = fold_name(name);
        let mut found: Vec<&ColumnExpr> = self
            .by_name
            .get(&name)
            .into_iter()
            .flatten()
            .map(|&index| &self.entries[index])
            .collect();
        found.retain(|(col, _)| match qualifier {
            Some(qualifier) => col.answers_to(qualifier),
            None => col.visibility != Visibility::Qualified,
        });
        if found.iter().any(|(col, _)| fold_name(&col.name) == name) {
            found.retain(|(col, _)| fold_name(&col.name) == name);
        }
        let best = found.iter().map(|(col, _)| col.visibility).min();
        found.retain(|(col, _)| Some(col.visibility) == best);
        found
    }

    fn find(
        &self,
        qualifier: Option<&str>,
        name: &str,
    ) -> Result<Option<ResolvedColumn>, ExprError> {
        let (col, expr) = match self.matches(qualifier, name)[..] {
            [] => return Ok(None),
            [only] => only,
            ref several => return Err(ambiguous(name, several)),
        };
        self.uses.borrow_mut().named.extend(col.read_from.clone());
        let by_own_name = fold_name(col.own_name()) == fold_name(name);
        Ok(Some(ResolvedColumn {
            expr: expr.clone(),
            name: if by_own_name { col.own_name() } else { &col.name }.to_owned(),
            origin: col.untyped.clone(),
            zone: col.zone.clone(),
        }))
    }

    fn has_qualifier(&self, qualifier: &str) -> bool {
        self.entries.iter().any(|(col, _)| col.answers_to(qualifier))
            || self
                .wildcards
                .iter()
                .any(|wildcard| wildcard.qualifiers.contains(&fold_name(qualifier)))
    }

    /// A name that no known column has may belong to a source whose columns are not all known.
    fn not_found(&self, qualifier: Option<&str>, name: &str) -> Result<ResolvedColumn, ExprError> {
        let is_meant = |qualifiers: &[String]| {
            qualifier.is_none_or(|meant| qualifiers.contains(&fold_name(meant)))
        };
        let wildcard = |completeness| {
            self.wildcards.iter().find(|wildcard| {
                wildcard.completeness == completeness && is_meant(&wildcard.qualifiers)
            })
        };
        let choices: Vec<&str> = (self.entries.iter().map(|(col, _)| col))
            .filter(|col| {
                is_meant(&col.qualifiers)
                    && (col.is_shown()
                        || qualifier.is_some() && col.visibility == Visibility::Qualified)
            })
            .map(|col| if qualifier.is_some() { col.own_name() } else { &col.name })
            .collect();
        let null = Expr::null(Type::Text);
        let absent = ResolvedColumn::like(null.clone(), name.to_owned(), &null);
        if wildcard(Completeness::Unknown).is_some() {
            return Ok(absent);
        }
        let mut help = suggest(name, &choices, "columns");
        if self.made_later.contains(&fold_name(name)) {
            help = "this node's `select` makes it, so only a later node can use it".into();
        } else if let Some(open) = wildcard(Completeness::Open) {
            if closest(name, choices.iter().copied()).is_none() {
                self.uses.borrow_mut().assumed.push((open.source, name.to_owned()));
                return Ok(absent);
            }
            help.push_str(" If only some records have it, list it in the source's `optional`");
        }
        let owner = qualifier.map_or(self.owner.clone(), |qualifier| format!("`{qualifier}`"));
        Err(ExprError {
            message: format!("there is no column `{name}` in {owner}"),
            help: Some(help),
            span: None,
        })
    }
}

fn ambiguous(name: &str, several: &[&ColumnExpr]) -> ExprError {
    let choice = |(col, _): &&ColumnExpr| match col.qualifiers.first() {
        Some(side) if several.iter().filter(|(other, _)| other.answers_to(side)).count() == 1 => {
            format!("`{}` (or `{side}.{}`)", col.name, col.own_name())
        }
        _ => format!("`{}`", col.name),
    };
    ExprError {
        message: format!("`{name}` is on both sides of the join"),
        help: Some(format!(
            "write {}",
            several.iter().map(choice).collect::<Vec<_>>().join(" or ")
        )),
        span: None,
    }
}

impl Scope for NameScope<'_> {
    fn resolve(&self, parts: &[String]) -> Result<(ResolvedColumn, usize), ExprError> {
        let qualifier =
            (parts.len() > 1 && self.has_qualifier(&parts[0])).then(|| parts[0].as_str());
        for (qualifier, start) in
            qualifier.map(|name| (Some(name), 1)).into_iter().chain([(None, 0)])
        {
            // A header may hold dots itself, so the longest name goes first.
            for end in (start + 1..=parts.len()).rev() {
                if let Some(named) = self.find(qualifier, &parts[start..end].join("."))? {
                    return Ok((named, end));
                }
            }
        }
        let start = usize::from(qualifier.is_some());
        let is_closed =
            self.wildcards.iter().all(|wildcard| wildcard.completeness == Completeness::Closed);
        let end = if is_closed { parts.len() } else { start + 1 };
        Ok((self.not_found(qualifier, &parts[start..end].join("."))?, end))
    }

    fn exact(&self, text: &str) -> Option<ResolvedColumn> {
        self.find(None, text).ok().flatten()
    }
}
