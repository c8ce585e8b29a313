//! Sinks that add up the changes of a table, or whose readers do. The changes must start with the whole
//! table, and all of them must come from one definition of it. An edited `where` would otherwise swallow
//! the deletions of rows that had passed it before.
//!
//! An aggregate can send its whole table again, so some of its sinks can start anew after an edit. Any
//! other table is sent only once, and then needs a rebuild.

use std::path::{Component, Path, PathBuf};

use super::keys::{self, Keys, changed_key, keys_of, values};
use crate::plan::problem::Problem;
use crate::plan::{Op, OutputMode, Plan};
use crate::protocol::manifest::{Definitions, Manifest};

const PREFIX: &str = "changes to ";
/// A sink that has left the topology keeps a definition with only this key.
const REMOVED: &str = "removed";
/// The definition of a sink that stores its rows has this key.
const MODE: &str = "mode";
const HELP: &str = "give the sink another path, where it starts with the whole table; undo the edit; \
                    or recompute everything with `watch --rebuild`";

fn sinks(plan: &Plan) -> impl Iterator<Item = usize> {
    plan.graph.sinks().map(|(node, ..)| node).filter(|&node| {
        plan.sink(node).output_mode == OutputMode::Update || plan.sink(node).stored.is_some()
    })
}

/// A sink is known by where it writes, in any spelling, so its name may change.
pub fn table_name(plan: &Plan, sink: usize) -> String {
    let parts = Path::new(&plan.graph.sink(sink).path.value).components();
    let path: PathBuf = parts.filter(|part| *part != Component::CurDir).collect();
    path.display().to_string()
}

fn name(plan: &Plan, sink: usize) -> String {
    format!("{PREFIX}{}", table_name(plan, sink))
}

/// A sink depends on its input, and on the keys of the maps between it and its aggregates. Behind any
/// other table, it depends on every node that feeds it.
fn keys(plan: &Plan, sink: usize) -> Keys {
    let (nodes, own) = (&plan.graph.nodes, plan.sink(sink));
    let input = &nodes[sink].inputs[0];
    let mut keys =
        Keys::from([("input".into(), (plan.graph.edge_name(**input), input.span.clone()))]);
    if own.stored.is_some() {
        let mode = if own.output_mode == OutputMode::RowChanges { "changes" } else { "table" };
        keys.insert(MODE.into(), (format!("{mode:?}"), nodes[sink].span_of(MODE).clone()));
    }
    let mut reaches = vec![false; sink];
    reaches[input.node] = true;
    for node in (0..sink).rev() {
        if reaches[node] && (!own.is_grouped || matches!(plan.ops[node], Op::Map(_))) {
            keys.extend(keys_of(&nodes[node], true));
            nodes[node].inputs.iter().for_each(|input| reaches[input.node] = true);
        }
    }
    keys
}

/// Whether a sink has had no commit of this table yet, and so must be sent every row of it.
pub fn lacks_table(plan: &Plan, sink: usize, definitions: &Definitions) -> bool {
    !definitions.contains_key(&name(plan, sink))
}

pub fn compare(plan: &Plan, manifest: &Manifest) -> Vec<Problem> {
    let problem = |sink| match plan.sink(sink).is_grouped {
        true => of_aggregate(plan, sink, manifest).map(|problem| problem.help(HELP)),
        false => of_other_table(plan, sink, manifest).map(|problem| problem.help(keys::HELP)),
    };
    let has_rows = |&sink: &usize| {
        let upstream = plan.graph.nodes.iter().zip(plan.graph.upstream(sink));
        let mut states =
            upstream.filter_map(|(node, feeds)| manifest.nodes.get(&node.title).filter(|_| feeds));
        let counts_groups = !plan.sink(sink).is_grouped;
        states.any(|state| state.counts.rows_in > 0 || counts_groups && state.levels.stored > 0)
            || manifest.tables.get(&table_name(plan, sink)).is_some_and(|table| table.rows() > 0)
    };
    sinks(plan).filter(has_rows).filter_map(problem).collect()
}

/// Standard output and callbacks keep no earlier changes for new ones to disagree with, and a folder
/// that holds a table can be replaced. Those sinks start again with the whole table instead.
fn of_aggregate(plan: &Plan, sink: usize, manifest: &Manifest) -> Option<Problem> {
    let (node, written) = (&plan.graph.nodes[sink], plan.graph.sink(sink));
    let (old, new) = (manifest.definitions.get(&name(plan, sink)), keys(plan, sink));
    if plan.sink(sink).output_mode == OutputMode::Parts {
        let has_parts =
            manifest.sinks.get(&written.path.value).is_some_and(|state| state.layout.is_some());
        let held_table = old.is_some_and(|old| old.get(MODE) == new.get(MODE).map(|it| &it.0));
        let message = format!("[{}] would replace the parts that its folder has", node.title);
        return (has_parts && !held_table).then(|| Problem::at(node.span_of(MODE), message));
    }
    let old = old.filter(|_| written.kind.keeps_output())?;
    if old.contains_key(REMOVED) {
        let message = format!("[{}] has missed the changes since it was removed", node.title);
        return Some(Problem::at(node.span_of("path"), message));
    }
    let consequence = format!("[{}] has been sent the changes of the old table", node.title);
    changed_key(old, &new, node, &consequence)
}

fn of_other_table(plan: &Plan, sink: usize, manifest: &Manifest) -> Option<Problem> {
    let node = &plan.graph.nodes[sink];
    let old = manifest.definitions.get(&name(plan, sink));
    let Some(old) = old.filter(|old| !old.contains_key(REMOVED)) else {
        let had_stream = manifest.sinks.contains_key(&plan.graph.sink(sink).path.value);
        let message = match had_stream && old.is_none() {
            true => {
                format!("[{}] now gets a table, and cannot take back its earlier rows", node.title)
            }
            false => format!("[{}] is new, so it has missed the rows of its table", node.title),
        };
        return Some(Problem::at(node.span_of("path"), message));
    };
    let consequence = format!("[{}] has the rows of the old table", node.title);
    changed_key(old, &keys(plan, sink), node, &consequence)
}

/// Reports each sink that would write a column which its stored rows lack. The plan must have the
/// state's columns.
pub fn missing_columns(plan: &Plan, manifest: &Manifest) -> Vec<Problem> {
    let problem = |sink: usize| {
        let table = manifest.tables.get(&table_name(plan, sink)).filter(|it| it.rows() > 0)?;
        let (node, stored) = (&plan.graph.nodes[sink], &table.layout.columns);
        let mut wanted = plan.sink(sink).stored().layout.columns.iter();
        let new =
            wanted.find(|new| !stored.iter().any(|it| (&it.id, it.ty) == (&new.id, new.ty)))?;
        let message = format!("the rows that [{}] has lack the column `{}`", node.title, new.name);
        Some(Problem::at(&node.span, message).help(keys::HELP))
    };
    plan.stored_sinks().filter(|&sink| !plan.sink(sink).is_grouped).filter_map(problem).collect()
}

/// A state of format 1 has not recorded its sinks, so any sink that it has counts for is taken to
/// be complete.
pub fn accept(plan: &Plan, manifest: &mut Manifest, is_recorded: bool) {
    let present: Definitions =
        sinks(plan).map(|it| (name(plan, it), values(keys(plan, it)))).collect();
    manifest.definitions.retain(|name, old| match present.get(name) {
        Some(keys) => keys == old,
        None if name.starts_with(PREFIX) => {
            old.retain(|key, _| key == MODE);
            old.insert(REMOVED.into(), String::new());
            true
        }
        None => true,
    });
    manifest.tables.retain(|table, _| {
        let name = format!("{PREFIX}{table}");
        present.contains_key(&name) && manifest.definitions.contains_key(&name)
    });
    for sink in sinks(plan).filter(|&sink| !is_recorded && plan.sink(sink).stored.is_none()) {
        let written = plan.graph.sink(sink);
        let is_known = match written.kind.keeps_output() {
            true => manifest.sinks.contains_key(&written.path.value),
            false => manifest.nodes.contains_key(&plan.graph.nodes[sink].title),
        };
        if is_known {
            manifest.definitions.insert(name(plan, sink), values(keys(plan, sink)));
        }
    }
}

pub fn record(plan: &Plan, definitions: &mut Definitions) {
    for sink in sinks(plan) {
        definitions.entry(name(plan, sink)).or_insert_with(|| values(keys(plan, sink)));
    }
}
