//! Names the columns of a join's output, in which both sides share one row. A key with one name on
//! both sides appears once, and any other clash gets its side's name as a prefix, so every output
//! name is unique.

use std::collections::HashSet;

use jiff::tz::TimeZone;

use super::Binder;
use super::schema::{BoundColumn, ColumnExpr, Visibility};
use super::scope::NameScope;
use crate::data::{Type, fold_name};
use crate::ops::expr::{Expr, wider};
use crate::ops::stateful::join::JoinKind;
use crate::plan::topology::Node;

impl<'a> Binder<'a> {
    /// The scope has the left columns, followed by the right columns if `with_right` is set.
    pub(super) fn pair_names(
        &self,
        node: &Node,
        kind: JoinKind,
        keys: &[Vec<Expr>; 2],
        with_right: bool,
    ) -> NameScope<'a> {
        let mut labels = [0, 1].map(|side| self.graph.edge_name(*node.inputs[side]));
        let owner = format!("`{}`", labels[..=usize::from(with_right)].join("` or `"));
        if labels[0] == labels[1] {
            labels = ["left", "right"].map(String::from);
        }
        let inputs = [0, 1].map(|side| &self.graph.nodes[node.inputs[side].node].name);
        let [left, right] = [(0, "left"), (1, "right")].map(|(side, word)| {
            let schema = self.schema(*node.inputs[side]).clone().qualified(inputs[side]);
            let names_the_other = fold_name(inputs[1 - side]) == word && inputs[0] != inputs[1];
            if names_the_other { schema } else { schema.qualified(word) }
        });
        let mut entries = [left.entries(0), right.entries(left.columns.len())];
        let mut wildcards = left.wildcards;
        if with_right {
            wildcards.extend(right.wildcards);
            entries[1].iter_mut().for_each(|(col, _)| col.id = format!("{}/{}", node.name, col.id));
            merge_keys(&mut entries, kind, keys);
            rename_clashes(&mut entries, &labels);
        } else {
            entries[1].clear();
        }
        NameScope::new(owner, entries.concat(), wildcards, self.uses)
    }
}

/// A key with one name on both sides appears once, at the position of the left column.
fn merge_keys([left, right]: &mut [Vec<ColumnExpr>; 2], kind: JoinKind, keys: &[Vec<Expr>; 2]) {
    let columns = keys[0]
        .iter()
        .zip(&keys[1])
        .filter_map(|(left, right)| left.as_column().zip(right.as_column()));
    for (at_left, at_right) in columns {
        let ((own, own_expr), (other, other_expr)) =
            (left[at_left].clone(), right[at_right].clone());
        if !own.is_shown() || !other.is_shown() || fold_name(&own.name) != fold_name(&other.name) {
            continue;
        }
        right[at_right].0.visibility = Visibility::Qualified;
        if kind.emits_unmatched_right() {
            let ty = wider(own.ty, other.ty).unwrap_or(Type::Text);
            let either = [&own_expr, &other_expr].map(|expr| expr.clone().cast(ty, TimeZone::UTC));
            let either = Expr::coalesce(either.into());
            let storage = either.storage();
            left[at_left] =
                (BoundColumn { ty, storage, qualifiers: Vec::new(), ..own.clone() }, either);
            left.push((
                BoundColumn {
                    visibility: Visibility::Qualified,
                    id: format!("{}/left", other.id),
                    ..own
                },
                own_expr,
            ));
        }
    }
}

/// Any other name on both sides gets its side's label in front.
fn rename_clashes(entries: &mut [Vec<ColumnExpr>; 2], labels: &[String; 2]) {
    let is_bare = |col: &BoundColumn| col.visibility != Visibility::Qualified;
    let names_of = |side: &Vec<ColumnExpr>| -> HashSet<String> {
        side.iter().filter(|(col, _)| is_bare(col)).map(|(col, _)| fold_name(&col.name)).collect()
    };
    let names = entries.each_ref().map(names_of);
    let mut taken: HashSet<String> = names[0].union(&names[1]).cloned().collect();
    for (side, entries) in entries.iter_mut().enumerate() {
        let clashes =
            |col: &BoundColumn| is_bare(col) && names[1 - side].contains(&fold_name(&col.name));
        for (col, _) in entries.iter_mut().filter(|(col, _)| clashes(col)) {
            let wanted = format!("{}_{}", labels[side].replace('.', "_"), col.name);
            let numbered = (2..).map(|number| format!("{wanted}_{number}"));
            let free = [wanted.clone()]
                .into_iter()
                .chain(numbered)
                .find(|name| taken.insert(fold_name(name)));
            let old = std::mem::replace(&mut col.name, free.unwrap_or(wanted));
            col.former_name.get_or_insert(old);
        }
    }
}
