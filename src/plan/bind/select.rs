//! Binds a `select` list, and expands `*` in it. The output's names are unique, whatever their
//! letter case.

use std::collections::{HashMap, HashSet};

use super::Binder;
use super::schema::{BoundColumn, ColumnExpr, Schema, Visibility, Wildcard};
use super::scope::NameScope;
use super::source::DELIVERY_COLUMN;
use crate::data::fold_name;
use crate::ops::expr::{self, Expr, ExprError, Item};
use crate::plan::problem::Span;
use crate::plan::topology::{Located, Node};

/// Each column has the span of the entry that made it, for messages.
pub type SelectItems = Vec<(ColumnExpr, Span)>;

type ItemBinder<'a> = &'a mut dyn FnMut(&str) -> Result<Item, ExprError>;

impl Binder<'_> {
    /// An empty list passes every column through.
    pub(super) fn select(
        &mut self,
        node: &Node,
        texts: &[Located<String>],
        names: &NameScope,
    ) -> Option<(Vec<Expr>, Schema)> {
        self.select_with(node, texts, names, &mut |text| expr::bind_item(text, names))
    }

    pub(super) fn select_with(
        &mut self,
        node: &Node,
        texts: &[Located<String>],
        names: &NameScope,
        bind: ItemBinder,
    ) -> Option<(Vec<Expr>, Schema)> {
        let (entries, wildcards) = if texts.is_empty() {
            (names.entries.clone(), names.wildcards.clone())
        } else {
            let (items, wildcards) = self.items_with(node, texts, names, bind)?;
            let mut entries = self.with_unique_names(items)?;
            // A distinct further on may need to know each row's file.
            let is_file =
                |(col, _): &&ColumnExpr| !col.is_shown() && col.own_name() == DELIVERY_COLUMN;
            entries.extend(names.entries.iter().find(is_file).cloned());
            (entries, wildcards)
        };
        let (columns, exprs) = entries.into_iter().unzip();
        Some((exprs, Schema { columns, wildcards, ..Schema::default() }))
    }

    pub(super) fn items(
        &mut self,
        node: &Node,
        texts: &[Located<String>],
        names: &NameScope,
    ) -> Option<(SelectItems, Vec<Wildcard>)> {
        self.items_with(node, texts, names, &mut |text| expr::bind_item(text, names))
    }

    fn items_with(
        &mut self,
        node: &Node,
        texts: &[Located<String>],
        names: &NameScope,
        bind: ItemBinder,
    ) -> Option<(SelectItems, Vec<Wildcard>)> {
        let (mut items, mut wildcards, mut is_valid) = (Vec::new(), Vec::new(), true);
        for text in texts {
            let entries = match self.check(text, bind(text)) {
                Some(Item::One { expr, name }) => {
                    Some(vec![(output_column(node, &name, &expr, names), expr)])
                }
                Some(Item::Star(side)) => self.star(text, side.as_deref(), names, &mut wildcards),
                None => None,
            };
            is_valid &= entries.is_some();
            items.extend(entries.into_iter().flatten().map(|entry| (entry, text.span.clone())));
        }
        is_valid.then_some((items, wildcards))
    }

    fn star(
        &mut self,
        text: &Located<String>,
        side: Option<&str>,
        names: &NameScope,
        wildcards: &mut Vec<Wildcard>,
    ) -> Option<Vec<ColumnExpr>> {
        let Some(side) = side else {
            wildcards.extend(names.wildcards.clone());
            return Some(names.entries.iter().filter(|(col, _)| col.is_shown()).cloned().collect());
        };
        let wildcards_before = wildcards.len();
        wildcards.extend(
            names
                .wildcards
                .iter()
                .filter(|wildcard| wildcard.qualifiers.contains(&fold_name(side)))
                .cloned(),
        );
        let entries: Vec<ColumnExpr> = (names.entries.iter())
            .filter(|(col, _)| col.answers_to(side) && col.visibility != Visibility::Hidden)
            .map(|(col, expr)| (reused(col, col.own_name()), expr.clone()))
            .collect();
        if entries.is_empty() && wildcards.len() == wildcards_before {
            let message = format!("no input here is named `{side}`");
            self.report(&text.span, message, "write an input's name before `.*`, or `*` alone");
            return None;
        }
        Some(entries)
    }

    /// `orders.name` beside `users.name` gives `orders_name` and `users_name`. Any other repeated name
    /// is a mistake.
    pub(super) fn with_unique_names(&mut self, mut items: SelectItems) -> Option<Vec<ColumnExpr>> {
        let mut counts: HashMap<String, usize> = HashMap::new();
        items
            .iter()
            .for_each(|((col, _), _)| *counts.entry(fold_name(&col.name)).or_default() += 1);
        let (mut seen, problems_before) = (HashSet::new(), self.problems.len());
        for ((col, _), span) in &mut items {
            if counts[&fold_name(&col.name)] > 1
                && let Some(longer) = col.longer_name.take()
            {
                col.name = longer;
            }
            if !seen.insert(fold_name(&col.name)) {
                let message = format!("there are two columns named `{}`", col.name);
                self.report(span, message, "give one another name with `AS`");
            }
        }
        (self.problems.len() == problems_before)
            .then(|| items.into_iter().map(|(entry, _)| entry).collect())
    }
}

fn output_column(node: &Node, name: &str, expr: &Expr, names: &NameScope) -> BoundColumn {
    match names.column_of(expr) {
        Some(col) if [&col.name, col.own_name()].contains(&name) => reused(col, name),
        Some(col) => BoundColumn {
            read_from: col.read_from.clone(),
            ..BoundColumn::computed(&node.name, name, expr)
        },
        None => BoundColumn::computed(&node.name, name, expr),
    }
}

fn reused(col: &BoundColumn, name: &str) -> BoundColumn {
    let side = col.qualifiers.first().map(|side| format!("{side}_{name}"));
    BoundColumn {
        longer_name: if col.name == name {
            side.filter(|_| !col.is_shown())
        } else {
            Some(col.name.clone())
        },
        name: name.to_owned(),
        former_name: None,
        visibility: Visibility::Shown,
        ..col.clone()
    }
}
