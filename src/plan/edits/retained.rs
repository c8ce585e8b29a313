//! The keys that a source's retained rows depend on. A row must be taken back exactly as it was
//! emitted, so none of them can change once the source has had rows, and neither can the use of
//! `corrections` itself. Only its duration is free.

use super::keys::{HELP, changed_key, has_had_rows, keys_of, values};
use crate::plan::Plan;
use crate::plan::problem::Problem;
use crate::plan::topology::Node;
use crate::protocol::manifest::{Definitions, Manifest};

const PREFIX: &str = "retained rows of ";

fn name(node: &Node) -> String {
    format!("{PREFIX}{}", node.title)
}

pub fn compare(plan: &Plan, manifest: &Manifest) -> Vec<Problem> {
    let problem = |(source, node, _): (usize, &Node, _)| {
        let at = |message| Some(Problem::at(node.span_of("corrections"), message));
        match (manifest.definitions.get(&name(node)), &plan.source(source).retention) {
            _ if !has_had_rows(manifest, &node.title) => None,
            (None, None) => None,
            (None, Some(_)) => at(format!(
                "`{}` has been read without `corrections`, so the rows so far cannot be taken back",
                node.name
            )),
            (Some(_), None) => at(format!(
                "`{}` has been read with `corrections`, and the state depends on it",
                node.name
            )),
            (Some(old), Some(_)) => {
                changed_key(old, &keys_of(node, true), node, "the retained rows depend on it")
            }
        }
    };
    plan.graph.sources().filter_map(problem).map(|problem| problem.help(HELP)).collect()
}

pub fn accept(plan: &Plan, definitions: &mut Definitions) {
    definitions.retain(|name, _| !name.starts_with(PREFIX));
    for (source, node, _) in plan.graph.sources() {
        if plan.source(source).retention.is_some() {
            definitions.insert(name(node), values(keys_of(node, true)));
        }
    }
}
