//! The keys that a source's retained rows depend on. A row must be taken back exactly as it was
//! emitted, so none of them can change once the source has had rows, and neither can the use of
//! `corrections` itself. Only its duration is free.
//!
//! While no result depends on the order of a source's rows, a replacement leaves moved rows where they
//! were. No later edit may then make a result depend on it.

use super::keys::{HELP, changed_key, has_had_rows, keys_of, values};
use crate::plan::Plan;
use crate::plan::problem::Problem;
use crate::plan::topology::Node;
use crate::protocol::manifest::{Definitions, Manifest};

const PREFIX: &str = "retained rows of ";

/// The definition has this key if the order of the rows may be that of an earlier version.
const UNORDERED: &str = "unordered";

fn name(node: &Node) -> String {
    format!("{PREFIX}{}", node.title)
}

/// Reports each source that has had rows, and has since gained or lost `corrections`.
pub fn switched(plan: &Plan, manifest: &Manifest) -> Vec<Problem> {
    let problem = |(source, node, _): (usize, &Node, _)| {
        let at = |message| Some(Problem::at(node.span_of("corrections"), message));
        match (manifest.definitions.get(&name(node)), &plan.source(source).retention) {
            _ if !has_had_rows(manifest, &node.title) => None,
            (None, Some(_)) => at(format!(
                "`{}` has been read without `corrections`, so the rows so far cannot be taken back",
                node.name
            )),
            (Some(_), None) => at(format!(
                "`{}` has been read with `corrections`, and the state depends on it",
                node.name
            )),
            _ => None,
        }
    };
    plan.graph.sources().filter_map(problem).map(|problem| problem.help(HELP)).collect()
}

pub fn compare(plan: &Plan, manifest: &Manifest) -> Vec<Problem> {
    let problem = |(_, node, _): (usize, &Node, _)| {
        let old = manifest.definitions.get(&name(node));
        let mut old = old.filter(|_| has_had_rows(manifest, &node.title))?.clone();
        old.remove(UNORDERED);
        changed_key(&old, &keys_of(node, true), node, "the retained rows depend on it")
    };
    plan.graph.sources().filter_map(problem).map(|problem| problem.help(HELP)).collect()
}

/// Unlike [`compare`], this needs the plan for the columns that are known.
pub fn order_conflicts(plan: &Plan, manifest: &Manifest) -> Vec<Problem> {
    let conflict = |(source, node, _): (usize, &Node, _)| {
        let is_ordered = plan.source(source).retention.as_ref()?.is_ordered;
        let was_unordered = manifest.definitions.get(&name(node))?.contains_key(UNORDERED);
        let message = format!(
            "a result now depends on the order of the rows of `{}`, which its corrections have not kept",
            node.name
        );
        (is_ordered && was_unordered && has_had_rows(manifest, &node.title))
            .then(|| Problem::at(&node.span, message).help(HELP))
    };
    plan.graph.sources().filter_map(conflict).collect()
}

pub fn accept(plan: &Plan, definitions: &mut Definitions) {
    definitions.retain(|name, _| !name.starts_with(PREFIX));
    for (source, node, _) in plan.graph.sources() {
        if let Some(retention) = &plan.source(source).retention {
            let mut keys = values(keys_of(node, true));
            keys.extend((!retention.is_ordered).then(|| (UNORDERED.to_owned(), String::new())));
            definitions.insert(name(node), keys);
        }
    }
}
