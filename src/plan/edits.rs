//! Whether the state that one topology left is still right for another.

use std::collections::BTreeMap;

use super::bind::{FILE_COLUMN, LINE_COLUMN};
use super::problem::{Place, Problem, Problems};
use super::topology::{Node, NodeKind, Source};
use super::{Op, Plan};
use crate::data::fold_name;
use crate::protocol::manifest::{Definitions, Manifest};

const HELP: &str = "undo the edit, or recompute everything with `watch --rebuild`";

type Keys = BTreeMap<String, (String, Place)>;

/// The keys that decide what a join, aggregate or distinct stores.
const STORING_KEYS: [&str; 18] = [
    "input",
    "left",
    "right",
    "on",
    "left_on",
    "right_on",
    "kind",
    "match",
    "left_time",
    "right_time",
    "condition",
    "group_by",
    "having",
    "where",
    "mapper",
    "reducer",
    "combiner",
    "partitioner",
];

/// Keys that only help to read a file, such as `encoding`, are not among a source's: a file that they
/// did not fit was held, and added no rows.
fn keys_of(node: &Node, with_output: bool) -> Keys {
    let mut counted = STORING_KEYS.to_vec();
    let mut keys = Keys::new();
    match &node.kind {
        NodeKind::Source(source) => {
            counted.extend(["nulls", "header", "timezone"]);
            counted.extend((!source.read.header).then_some("columns"));
            for (declared, name) in source.read.types.iter().zip(&source.typed) {
                let key = format!("{}.types.{}", node.title, fold_name(name));
                keys.insert(key, (declared.ty.name().to_owned(), name.place.clone()));
            }
        }
        NodeKind::Join(_) if !with_output => {}
        _ => counted.extend(["select", "tolerance"]),
    }
    for (key, value) in node.given.iter().filter(|(key, _)| counted.contains(&key.as_str())) {
        let is_default =
            matches!((key.as_str(), value.as_str()), ("kind", "\"inner\"") | ("header", "true"));
        if !is_default {
            keys.insert(
                format!("{}.{key}", node.title),
                (value.value.clone(), value.place.clone()),
            );
        }
    }
    keys
}

/// Each piece of state, by name: its node, and every key that its content depends on.
fn states(plan: &Plan) -> Vec<(String, usize, Keys)> {
    let mut states = Vec::new();
    for (index, node) in plan.graph.nodes.iter().enumerate().filter(|(_, node)| !node.is_sink()) {
        if !plan.ops[index].is_reducer() {
            continue;
        }
        let feeding = plan.graph.nodes.iter().enumerate().zip(plan.graph.upstream(index));
        let feeding = feeding.filter(|(_, feeds)| *feeds);
        let keys = feeding.flat_map(|((other, node), _)| keys_of(node, other != index)).collect();
        states.push((node.title.clone(), index, keys));
        // Rows are stored with their file and line only while something reads those.
        let stored = match &plan.ops[index] {
            Op::Join { spec, .. } => [&spec.left, &spec.right].map(|side| &side.layout.columns[..]),
            _ => Default::default(),
        };
        let is_place = |id: &&str| {
            [FILE_COLUMN, LINE_COLUMN].iter().any(|name| id.rsplit('.').next() == Some(name))
        };
        for id in stored.into_iter().flatten().map(|column| column.id.as_str()).filter(is_place) {
            states.push((format!("{id} in {}", node.title), index, Keys::new()));
        }
        // Right rows are marked only while something shows the unmatched ones.
        if matches!(&plan.ops[index], Op::Join { spec, .. } if spec.tracks_right()) {
            states.push((format!("{}.unmatched_right", node.title), index, Keys::new()));
        }
    }
    states
}

pub fn definitions(plan: &Plan) -> Definitions {
    let values = |keys: Keys| keys.into_iter().map(|(key, (value, _))| (key, value)).collect();
    let sources = plan.graph.sources().map(|(_, node, source)| (node.title.clone(), paths(source)));
    states(plan).into_iter().map(|(name, _, keys)| (name, values(keys))).chain(sources).collect()
}

fn paths(source: &Source) -> BTreeMap<String, String> {
    source.paths.iter().map(|path| (path.value.clone(), String::new())).collect()
}

/// Files are known by their source's name, so under another they would all be read again.
fn renamed_sources(
    plan: &Plan,
    old: &Definitions,
    has_rows: impl Fn(&str) -> bool,
) -> Vec<Problem> {
    let is_gone = |title: &str| plan.graph.nodes.iter().all(|node| node.title != title);
    let renamed = |(_, node, source): (usize, &Node, &Source)| {
        let (former, _) = old.iter().find(|(title, paths)| {
            is_gone(title)
                && has_rows(title)
                && source.paths.iter().any(|path| paths.contains_key(&path.value))
        })?;
        let message = format!("`{}` would read the files of `{former}` a second time", node.title);
        Some(Problem::at(&node.place, message).help(HELP))
    };
    let new = plan.graph.sources().filter(|(_, node, _)| !old.contains_key(&node.title));
    new.filter_map(renamed).collect()
}

/// Drops the state that an edit has outdated, or refuses the edit.
pub fn fit(plan: &Plan, manifest: &mut Manifest) -> Result<(), Problems> {
    let has_rows =
        |title: &str| manifest.nodes.get(title).is_some_and(|state| state.counts.rows_in > 0);
    let outdated = compare(plan, &manifest.definitions, has_rows);
    for node in outdated.map_err(|problems| plan.graph.report(problems))? {
        manifest.nodes.remove(&plan.graph.nodes[node].title);
    }
    Ok(())
}

/// Returns the nodes that changed before any row had reached them, whose state is to be dropped.
/// `has_rows` is asked of sources, by title.
fn compare(
    plan: &Plan,
    old: &Definitions,
    has_rows: impl Fn(&str) -> bool,
) -> Result<Vec<usize>, Vec<Problem>> {
    let (mut outdated, mut problems) = (Vec::new(), renamed_sources(plan, old, &has_rows));
    for (name, index, keys) in states(plan) {
        let node = &plan.graph.nodes[index];
        let problem = match old.get(&name) {
            None => Some(Problem::at(
                &node.place,
                format!("`{name}` is new, so it has missed the rows that were read so far"),
            )),
            Some(old) => changed_key(old, &keys).map(|key| {
                let place = keys.get(key).map_or(&node.place, |(_, place)| place);
                let was = old.get(key).map_or("not set", String::as_str);
                Problem::at(
                    place,
                    format!("`{key}` has changed (it was {was}), and the state depends on it"),
                )
            }),
        };
        let Some(problem) = problem else { continue };
        let upstream = plan.graph.upstream(index);
        if plan.graph.sources().any(|(index, node, _)| upstream[index] && has_rows(&node.title)) {
            problems.push(problem.help(HELP));
        } else {
            outdated.push(index);
        }
    }
    if problems.is_empty() { Ok(outdated) } else { Err(problems) }
}

fn changed_key<'a>(old: &'a BTreeMap<String, String>, new: &'a Keys) -> Option<&'a String> {
    new.keys().chain(old.keys()).find(|key| old.get(*key) != new.get(*key).map(|(value, _)| value))
}
