//! Rewrites of the relational tree, each of which keeps its rows.
//!
//! The binder calls `subquery` and `decorrelate` as it goes, so a bound query has only ordinary
//! joins. [`optimize`] then makes it cheap to run.

mod decorrelate;
mod estimate;
mod join_order;
mod mixed_keys;
mod prune;
mod pushdown;
mod reduction;
pub mod subquery;

pub use estimate::Estimates;
use pushdown::Pushdown;
use reduction::Reduction;

use super::context::Context;
use super::error::Outcome;
use super::relation::Relation;
use super::scalar::ColumnSet;

/// Optimizes `root`, of which only the `wanted` columns count, and the shared relations with it.
pub fn optimize(
    context: &mut Context,
    mut root: Relation,
    wanted: &ColumnSet,
) -> Outcome<(Relation, Estimates)> {
    let mut shared = std::mem::take(&mut context.shared);
    shared.iter_mut().chain([&mut root]).for_each(|relation| context.group_by_value(relation));
    context.shared = shared;
    context.inline_single_uses(&mut root);
    let (demands, mut estimates) = (context.prune(&mut root, wanted), Estimates::default());
    for (index, demand) in demands.iter().enumerate() {
        let relation = context.take_shared(index);
        if demand.is_some() {
            let optimized =
                Pushdown { context, estimates: &mut estimates }.push(relation, Vec::new())?;
            context.shared[index] = optimized;
        }
        let rows = estimates.rows(&context.shared[index]);
        estimates.shared.push(rows);
    }
    let mut root = Pushdown { context, estimates: &mut estimates }.push(root, Vec::new())?;
    Reduction { context, estimates: &mut estimates }.reduce(&mut root)?;
    Ok((root, estimates))
}
