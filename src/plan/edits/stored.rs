//! The columns that a join's rows were stored with. A stored row is null in any other column, which
//! is right only if its file lacks that column too.

use std::collections::BTreeMap;

use super::keys::has_had_rows;
use super::precondition::{FileTest, Precondition};
use crate::data::fold_name;
use crate::format::WantedColumn;
use crate::ops::shared::state::StoredColumn;
use crate::ops::stateful::join::{JoinSpec, Maintenance, Match};
use crate::plan::problem::Problem;
use crate::plan::{Op, Plan};
use crate::protocol::manifest::Manifest;

/// A column has this value in the definition if rows were once stored with it, and no longer are.
const DROPPED: &str = "dropped";

/// One input of a join.
struct JoinInput<'a> {
    node: usize,
    spec: &'a JoinSpec,
    is_left: bool,
    columns: &'a [StoredColumn],
    /// The name of its definition.
    name: String,
}

fn sides(plan: &Plan) -> Vec<JoinInput<'_>> {
    let mut sides = Vec::new();
    for (node, op) in plan.ops.iter().enumerate() {
        let Op::Join { spec, .. } = op else { continue };
        for (word, side) in [("left", &spec.left), ("right", &spec.right)] {
            let name = format!("{word} columns of {}", plan.graph.nodes[node].title);
            let (is_left, columns) = (word == "left", &side.layout.columns[..]);
            sides.push(JoinInput { node, spec, is_left, columns, name });
        }
    }
    sides
}

impl JoinInput<'_> {
    fn may_have_rows(&self, plan: &Plan, manifest: &Manifest) -> bool {
        let state = manifest.nodes.get(&plan.graph.nodes[self.node].title);
        state.is_some_and(|state| match self.is_left {
            // Only `all` keeps the left rows that have found a partner.
            true if self.spec.matching == Match::All
                || self.spec.maintenance != Maintenance::Append =>
            {
                state.counts.rows_in > 0
            }
            true => state.levels.waiting > 0,
            false => state.levels.stored > 0,
        })
    }
}

/// Names the definition which records that a source has admitted files with columns that it did not
/// read.
fn unread_name(plan: &Plan, source: usize) -> String {
    format!("unread columns of {}", plan.graph.nodes[source].title)
}

pub fn record(plan: &Plan, manifest: &mut Manifest) {
    for side in sides(plan) {
        let known = manifest.definitions.entry(side.name).or_default();
        known.values_mut().for_each(|value| DROPPED.clone_into(value));
        known.extend(side.columns.iter().map(|column| (column.id.clone(), String::new())));
    }
    for (source, node, _) in plan.graph.sources() {
        if plan.source(source).allowed.is_none() && has_had_rows(manifest, &node.title) {
            manifest.definitions.entry(unread_name(plan, source)).or_default();
        }
    }
}

/// Maps the id of each source column to its source's node and its name.
fn source_columns(plan: &Plan) -> BTreeMap<String, (usize, &str)> {
    let mut columns = BTreeMap::new();
    for (source, node, _) in plan.graph.sources() {
        for wanted in &plan.source(source).wanted {
            if let WantedColumn::Column { name, .. } | WantedColumn::Typed { name, .. } = wanted {
                columns.insert(format!("{}.{}", node.name, fold_name(name)), (source, &**name));
            }
        }
    }
    columns
}

pub fn preconditions(plan: &Plan, manifest: &Manifest) -> Vec<Precondition> {
    let (origins, mut preconditions) = (source_columns(plan), Vec::new());
    for side in sides(plan).iter().filter(|side| side.may_have_rows(plan, manifest)) {
        let Some(known) = manifest.definitions.get(&side.name) else { continue };
        let join = &plan.graph.nodes[side.node].title;
        for column in side.columns {
            let was = known.get(&column.id).map(String::as_str);
            let Some(&(source, name)) = origins.get(&column.id).filter(|_| was != Some("")) else {
                continue;
            };
            let node = &plan.graph.nodes[source];
            let key = if node.given.contains_key("columns") { "columns" } else { "optional" };
            let message = format!("[{join}] has stored rows of `{}` without `{name}`", node.name);
            preconditions.push(Precondition {
                source,
                test: FileTest::LacksColumn(name.to_owned()),
                passes_if_gone: was.is_none()
                    && !manifest.definitions.contains_key(&unread_name(plan, source)),
                includes_replaced: false,
                problem: Problem::at(node.span_of(key), message),
            });
        }
    }
    preconditions
}
