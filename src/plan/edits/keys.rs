//! The keys that the state of a join, an aggregate or a distinct depends on, whatever the files hold.
//! A change to one is refused once a row has reached the node.

use std::collections::BTreeMap;

use crate::data::fold_name;
use crate::ops::stateful::join::Maintenance;
use crate::plan::bind::{DELIVERY_COLUMN, FILE_COLUMN, LINE_COLUMN};
use crate::plan::problem::{Problem, Span};
use crate::plan::topology::{Node, NodeKind};
use crate::plan::{Op, Plan};
use crate::protocol::manifest::Manifest;

/// Every refusal of an edit offers this way out.
pub const HELP: &str = "undo the edit, or recompute everything with `watch --rebuild`";

/// Maps a key, such as `join.named.on`, to its value and its span in the topology.
pub type Keys = BTreeMap<String, (String, Span)>;

/// The keys that decide what a join, aggregate or distinct stores.
const STORING_KEYS: &[&str] = &[
    "input",
    "left",
    "right",
    "on",
    "left_on",
    "right_on",
    "null_safe",
    "trim_keys",
    "kind",
    "match",
    "pick",
    "left_time",
    "right_time",
    "condition",
    "prefer",
    "group_by",
    "having",
    "where",
    "mapper",
    "reducer",
    "combiner",
    "partitioner",
];

/// A source's other keys, such as `encoding`, can change without changing a row, so `reading` looks
/// at the files for those.
pub fn keys_of(node: &Node, with_output: bool) -> Keys {
    let mut counted = STORING_KEYS.to_vec();
    let mut keys = Keys::new();
    match &node.kind {
        NodeKind::Source(source) => {
            counted.extend(["nulls", "header", "timezone"]);
            counted.extend((!source.read.header).then_some("columns"));
            for (declared, name) in source.read.types.iter().zip(&source.typed) {
                let key = format!("{}.types.{}", node.title, fold_name(name));
                keys.insert(key, (declared.ty.name().to_owned(), name.span.clone()));
            }
        }
        NodeKind::Window(_) | NodeKind::Top(_) => {
            counted.extend(["partition_by", "select", "qualify", "order_by", "limit", "offset"]);
        }
        NodeKind::Values(_) => counted.extend(["columns", "rows"]),
        NodeKind::Join(_) if !with_output => {}
        _ => counted.extend(["select", "tolerance"]),
    }
    for (key, value) in node.given.iter().filter(|(key, _)| counted.contains(&key.as_str())) {
        let is_default = matches!(
            (key.as_str(), value.as_str()),
            ("kind", "\"inner\"") | ("header", "true") | ("pick", "\"first\"")
        );
        if !is_default {
            keys.insert(format!("{}.{key}", node.title), (value.value.clone(), value.span.clone()));
        }
    }
    keys
}

/// Lists each piece of state, with its name, its node, and every key that its content depends on.
fn states(plan: &Plan) -> Vec<(String, usize, Keys)> {
    let mut states = Vec::new();
    for (index, node) in plan.graph.nodes.iter().enumerate().filter(|(_, node)| !node.is_sink()) {
        if !plan.ops[index].is_reducer() {
            continue;
        }
        let feeding = plan.graph.nodes.iter().enumerate().zip(plan.graph.upstream(index));
        let feeding = feeding.filter(|(_, feeds)| *feeds);
        // A join of tables stores only the columns that its `select` reads.
        let is_table_join = matches!(&plan.ops[index], Op::Join { spec, .. } if spec.maintenance != Maintenance::Append);
        let mut keys: Keys = feeding
            .flat_map(|((other, node), _)| keys_of(node, other != index || is_table_join))
            .collect();
        // The operator that follows a table stores other things than the one that follows a stream.
        if is_table_join
            || node.inputs.iter().any(|input| plan.is_table(**input))
                && !matches!(plan.ops[index], Op::Join { .. })
        {
            keys.insert(
                format!("whether {} takes rows back", node.title),
                ("yes".into(), node.span.clone()),
            );
        }
        states.push((node.title.clone(), index, keys));
        // Rows are stored with their file and line only while something reads those.
        let stored = match &plan.ops[index] {
            Op::Join { spec, .. } => [&spec.left, &spec.right].map(|side| &side.layout.columns[..]),
            _ => Default::default(),
        };
        let is_file_or_line = |id: &&str| {
            [FILE_COLUMN, LINE_COLUMN, DELIVERY_COLUMN]
                .iter()
                .any(|name| id.rsplit('.').next() == Some(name))
        };
        for id in
            stored.into_iter().flatten().map(|column| column.id.as_str()).filter(is_file_or_line)
        {
            states.push((format!("{id} in {}", node.title), index, Keys::new()));
        }
        // Right rows are marked only while something shows the unmatched ones.
        if matches!(&plan.ops[index], Op::Join { spec, .. } if spec.tracks_right()) {
            states.push((format!("{}.unmatched_right", node.title), index, Keys::new()));
        }
    }
    states
}

pub fn values(keys: Keys) -> BTreeMap<String, String> {
    keys.into_iter().map(|(key, (value, _))| (key, value)).collect()
}

/// The counts of a source go when it leaves the topology, but the ledger still knows its files.
fn removal_name(title: &str) -> String {
    format!("removal of {title}")
}

pub fn has_had_rows(manifest: &Manifest, source: &str) -> bool {
    manifest.nodes.get(source).is_some_and(|state| state.counts.rows_in > 0)
        || manifest.definitions.contains_key(&removal_name(source))
}

pub fn accept(plan: &Plan, manifest: &mut Manifest) {
    let is_removed = |title: &&String| {
        title.starts_with("source.")
            && has_had_rows(manifest, title)
            && plan.graph.nodes.iter().all(|node| node.title != **title)
    };
    let removals: Vec<_> =
        manifest.nodes.keys().filter(is_removed).map(|it| removal_name(it)).collect();
    let definitions = &mut manifest.definitions;
    definitions.extend(removals.into_iter().map(|name| (name, BTreeMap::new())));
    let is_state = |name: &str| {
        let title = name.rsplit(" in ").next().unwrap_or(name);
        ["join.", "aggregate.", "distinct.", "window.", "top.", "values."]
            .iter()
            .any(|kind| name.starts_with(kind) || title.starts_with(kind))
    };
    definitions.retain(|name, _| !is_state(name));
    definitions.extend(states(plan).into_iter().map(|(name, _, keys)| (name, values(keys))));
    for (_, node, source) in plan.graph.sources() {
        let paths = source.paths.iter().map(|path| (path.value.clone(), String::new()));
        definitions.insert(node.title.clone(), paths.collect());
    }
}

/// Gives the nodes that changed before any row had reached them, whose state is to be dropped, and a
/// refusal for each of the others.
pub fn compare(plan: &Plan, manifest: &Manifest) -> (Vec<usize>, Vec<Problem>) {
    let (mut outdated, mut problems) = (Vec::new(), Vec::new());
    for (name, index, keys) in states(plan) {
        let node = &plan.graph.nodes[index];
        let problem = match manifest.definitions.get(&name) {
            None => Some(Problem::at(
                &node.span,
                format!("`{name}` is new, so it has missed the rows that were read so far"),
            )),
            Some(old) => changed_key(old, &keys, node, "the state depends on it"),
        };
        let Some(problem) = problem else { continue };
        let upstream = plan.graph.upstream(index);
        let feeding = plan.graph.nodes.iter().zip(upstream).filter(|(_, feeds)| *feeds);
        let mut sources = feeding.map(|(node, _)| node).filter(|node| node.inputs.is_empty());
        // A node whose input was changed may have rows from a source that no longer feeds it.
        let has_rows = manifest.nodes.get(&node.title).is_some_and(|state| {
            state.counts.rows_in > 0
                || state.levels.stored > 0 && matches!(node.kind, NodeKind::Join(_))
        });
        if has_rows || sources.any(|source| has_had_rows(manifest, &source.title)) {
            problems.push(problem.help(HELP));
        } else {
            outdated.push(index);
        }
    }
    (outdated, problems)
}

/// Names the first key that differs. A key that has been removed is shown at `node`.
pub fn changed_key(
    old: &BTreeMap<String, String>,
    new: &Keys,
    node: &Node,
    consequence: &str,
) -> Option<Problem> {
    let differs = |key: &&String| old.get(*key) != new.get(*key).map(|(value, _)| value);
    let key = new.keys().chain(old.keys()).find(differs)?;
    let span = new.get(key).map_or(&node.span, |(_, span)| span);
    let was = old.get(key).map_or("not set", String::as_str);
    Some(Problem::at(span, format!("`{key}` has changed (it was {was}), and {consequence}")))
}
