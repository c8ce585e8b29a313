//! Binds a union, which aligns its inputs by column name. A column that an input lacks is null
//! there, and differing types are widened.

use std::collections::HashMap;

use jiff::tz::TimeZone;

use super::Binder;
use super::schema::{BoundColumn, Schema, Visibility, Wildcard};
use crate::data::{Type, fold_name};
use crate::ops::expr::{Expr, Zone, wider};
use crate::plan::topology::Node;

impl Binder<'_> {
    /// Gives each input's expression for each column, and the union's schema.
    pub(super) fn union(&self, node: &Node) -> (Vec<Vec<Option<Expr>>>, Schema) {
        let inputs = || node.inputs.iter().map(|input| self.schema(**input));
        let (changes, is_grouped) =
            (inputs().any(|it| it.changes), inputs().all(|it| it.is_grouped));
        let mut union = Schema { changes, is_grouped, ..Schema::default() };
        let mut index_of: HashMap<String, usize> = HashMap::new();
        let mut branches: Vec<Vec<Option<Expr>>> = Vec::new();
        for input in inputs() {
            branches.push(align(&node.name, input, &mut union.columns, &mut index_of));
            for wildcard in &input.wildcards {
                if union.wildcards.iter().all(|own| own.source != wildcard.source) {
                    union.wildcards.push(Wildcard { qualifiers: Vec::new(), ..*wildcard });
                }
            }
            // The last word is the branch, so that a row which comes by two of them stays two rows.
            union.position_words = union.position_words.max(input.position_words + 1);
        }
        for branch in &mut branches {
            branch.resize(union.columns.len(), None);
            for (expr, col) in branch.iter_mut().zip(&union.columns) {
                *expr = expr.take().map(|expr| expr.cast(col.ty, TimeZone::UTC));
            }
        }
        (branches, union)
    }
}

/// Finds each of the union's `columns` in `input`. New columns are added, and the types of the
/// others are widened.
fn align(
    node: &str,
    input: &Schema,
    columns: &mut Vec<BoundColumn>,
    index_of: &mut HashMap<String, usize>,
) -> Vec<Option<Expr>> {
    let mut branch = vec![None; columns.len()];
    let entries = input.entries(0).into_iter();
    for (col, expr) in entries.filter(|(col, _)| col.visibility != Visibility::Qualified) {
        let index = *index_of.entry(fold_name(&col.name)).or_insert_with(|| {
            let id = BoundColumn::new(node, &col.name, col.ty).id;
            columns.push(BoundColumn {
                id,
                qualifiers: Vec::new(),
                zone: Zone::Unset,
                ..col.clone()
            });
            branch.push(None);
            branch.len() - 1
        });
        let shared = &mut columns[index];
        shared.ty = wider(shared.ty, col.ty).unwrap_or(Type::Text);
        shared.storage = shared.storage.or(col.storage);
        shared.untyped = shared.untyped.take().or(col.untyped);
        shared.zone = std::mem::take(&mut shared.zone).or(match col.ty {
            Type::Text => col.zone,
            // A timestamp prints in UTC if the union turns it into text.
            Type::Timestamp => Zone::Of(TimeZone::UTC),
            _ => Zone::Unset,
        });
        shared.visibility = shared.visibility.min(col.visibility);
        branch[index] = Some(expr);
    }
    branch
}
