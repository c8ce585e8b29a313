//! Binds a `select` list, and expands `*` in it. The output's names are unique, whatever their
//! letter case.

use std::collections::{HashMap, HashSet};

use super::Binder;
use super::schema::{Col, Entry, Schema, Visibility, Whole};
use super::scope::Names;
use crate::data::fold_name;
use crate::ops::expr::{self, Expr, Item};
use crate::plan::problem::Place;
use crate::plan::topology::{At, Node};

/// Each column has the span of the entry that made it, for messages.
pub type Items = Vec<(Entry, Place)>;

impl Binder<'_> {
    /// An empty list passes every column through.
    pub(super) fn select(
        &mut self,
        node: &Node,
        texts: &[At<String>],
        names: &Names,
    ) -> Option<(Vec<Expr>, Schema)> {
        let (entries, wholes) = if texts.is_empty() {
            (names.entries.clone(), names.wholes.clone())
        } else {
            let (items, wholes) = self.items(node, texts, names)?;
            (self.with_unique_names(items)?, wholes)
        };
        let (columns, exprs) = entries.into_iter().unzip();
        Some((exprs, Schema { columns, wholes, ..Schema::default() }))
    }

    pub(super) fn items(
        &mut self,
        node: &Node,
        texts: &[At<String>],
        names: &Names,
    ) -> Option<(Items, Vec<Whole>)> {
        let (mut items, mut wholes, mut is_whole) = (Vec::new(), Vec::new(), true);
        for text in texts {
            let entries = match self.check(text, expr::bind_item(text, names)) {
                Some(Item::One { expr, name }) => {
                    Some(vec![(output_column(node, &name, &expr, names), expr)])
                }
                Some(Item::Star(side)) => self.star(text, side.as_deref(), names, &mut wholes),
                None => None,
            };
            is_whole &= entries.is_some();
            items.extend(entries.into_iter().flatten().map(|entry| (entry, text.place.clone())));
        }
        is_whole.then_some((items, wholes))
    }

    fn star(
        &mut self,
        text: &At<String>,
        side: Option<&str>,
        names: &Names,
        wholes: &mut Vec<Whole>,
    ) -> Option<Vec<Entry>> {
        let Some(side) = side else {
            wholes.extend(names.wholes.clone());
            return Some(names.entries.iter().filter(|(col, _)| col.is_shown()).cloned().collect());
        };
        let wholes_before = wholes.len();
        wholes.extend(
            names
                .wholes
                .iter()
                .filter(|whole| whole.qualifiers.contains(&fold_name(side)))
                .cloned(),
        );
        let entries: Vec<Entry> = (names.entries.iter())
            .filter(|(col, _)| col.answers_to(side) && col.visibility != Visibility::Hidden)
            .map(|(col, expr)| (reused(col, col.own_name()), expr.clone()))
            .collect();
        if entries.is_empty() && wholes.len() == wholes_before {
            let message = format!("no input here is named `{side}`");
            self.report(&text.place, message, "write an input's name before `.*`, or `*` alone");
            return None;
        }
        Some(entries)
    }

    /// `orders.name` beside `users.name` gives `orders_name` and `users_name`. Any other repeated name
    /// is a mistake.
    pub(super) fn with_unique_names(&mut self, mut items: Items) -> Option<Vec<Entry>> {
        let mut uses: HashMap<String, usize> = HashMap::new();
        items.iter().for_each(|((col, _), _)| *uses.entry(fold_name(&col.name)).or_default() += 1);
        let (mut seen, problems_before) = (HashSet::new(), self.problems.len());
        for ((col, _), place) in &mut items {
            if uses[&fold_name(&col.name)] > 1
                && let Some(longer) = col.longer_name.take()
            {
                col.name = longer;
            }
            if !seen.insert(fold_name(&col.name)) {
                let message = format!("there are two columns named `{}`", col.name);
                self.report(place, message, "give one another name with `AS`");
            }
        }
        (self.problems.len() == problems_before)
            .then(|| items.into_iter().map(|(entry, _)| entry).collect())
    }
}

fn output_column(node: &Node, name: &str, expr: &Expr, names: &Names) -> Col {
    match names.column_of(expr) {
        Some(col) if [&col.name, col.own_name()].contains(&name) => reused(col, name),
        Some(col) => {
            Col { read_from: col.read_from.clone(), ..Col::computed(&node.name, name, expr) }
        }
        None => Col::computed(&node.name, name, expr),
    }
}

fn reused(col: &Col, name: &str) -> Col {
    let side = col.qualifiers.first().map(|side| format!("{side}_{name}"));
    Col {
        longer_name: if col.name == name {
            side.filter(|_| !col.is_shown())
        } else {
            Some(col.name.clone())
        },
        name: name.to_owned(),
        was: None,
        visibility: Visibility::Shown,
        ..col.clone()
    }
}
