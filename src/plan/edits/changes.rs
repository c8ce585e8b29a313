//! Sinks that get the changes of a table. A reader adds those up, so they must start with the whole
//! table, and all of them must come from one definition of it.

use std::path::{Component, Path, PathBuf};

use super::keys::{Keys, changed_key, keys_of, values};
use crate::plan::problem::Problem;
use crate::plan::{Op, OutputMode, Plan};
use crate::protocol::manifest::{Definitions, Manifest};

const PREFIX: &str = "changes to ";
/// A sink that has left the topology keeps a definition with only this key.
const REMOVED: &str = "removed";
const HELP: &str = "give the sink another path, where it starts with the whole table; undo the edit; \
                    or recompute everything with `watch --rebuild`";

fn sinks(plan: &Plan) -> impl Iterator<Item = usize> {
    let nodes = plan.graph.sinks().map(|(node, ..)| node);
    nodes.filter(|&node| plan.sink(node).output_mode == OutputMode::Update)
}

/// A sink is known by where it writes, in any spelling, so its name may change.
fn name(plan: &Plan, sink: usize) -> String {
    let parts = Path::new(&plan.graph.sink(sink).path.value).components();
    let path: PathBuf = parts.filter(|part| *part != Component::CurDir).collect();
    format!("{PREFIX}{}", path.display())
}

/// A sink of changes depends on its input, and on the keys of the maps between it and the
/// aggregates.
fn keys(plan: &Plan, sink: usize) -> Keys {
    let nodes = &plan.graph.nodes;
    let input = &nodes[sink].inputs[0];
    let mut keys =
        Keys::from([("input".into(), (plan.graph.edge_name(**input), input.span.clone()))]);
    let mut open = vec![input.node];
    while let Some(node) = open.pop() {
        let known = keys.len();
        if let Op::Map(_) = plan.ops[node] {
            keys.extend(keys_of(&nodes[node], true));
        }
        if keys.len() > known {
            open.extend(nodes[node].inputs.iter().map(|input| input.node));
        }
    }
    keys
}

/// Whether a sink of changes has had no commit yet, and so must be sent every row of its table.
pub fn lacks_table(plan: &Plan, sink: usize, definitions: &Definitions) -> bool {
    !definitions.contains_key(&name(plan, sink))
}

/// Standard output and callbacks keep no earlier changes for new ones to disagree with. They start
/// again with the whole table instead.
pub fn compare(plan: &Plan, manifest: &Manifest) -> Vec<Problem> {
    let has_rows = |sink: &usize| {
        let upstream = plan.graph.nodes.iter().zip(plan.graph.upstream(*sink));
        let mut states =
            upstream.filter_map(|(node, feeds)| manifest.nodes.get(&node.title).filter(|_| feeds));
        plan.graph.sink(*sink).kind.keeps_output() && states.any(|state| state.counts.rows_in > 0)
    };
    let problem = |sink: usize| {
        let (old, node) = (manifest.definitions.get(&name(plan, sink))?, &plan.graph.nodes[sink]);
        if old.contains_key(REMOVED) {
            let message = format!("[{}] has missed the changes since it was removed", node.title);
            return Some(Problem::at(node.span_of("path"), message));
        }
        let consequence = format!("[{}] has been sent the changes of the old table", node.title);
        changed_key(old, &keys(plan, sink), node, &consequence)
    };
    sinks(plan).filter(has_rows).filter_map(problem).map(|problem| problem.help(HELP)).collect()
}

/// A state of format 1 has not recorded its sinks, so any sink that it has counts for is taken to
/// be complete.
pub fn accept(plan: &Plan, manifest: &mut Manifest, is_recorded: bool) {
    let present: Definitions =
        sinks(plan).map(|it| (name(plan, it), values(keys(plan, it)))).collect();
    manifest.definitions.retain(|name, old| match present.get(name) {
        Some(keys) => keys == old,
        None if name.starts_with(PREFIX) => {
            *old = [(REMOVED.into(), String::new())].into();
            true
        }
        None => true,
    });
    for sink in sinks(plan).filter(|_| !is_recorded) {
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
