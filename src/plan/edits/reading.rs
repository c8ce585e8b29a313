//! A source's keys that say how its files are read, such as `decimal_mark` or a date's format.
//!
//! A change to one is right if every file that has fed the state gives the same rows under both
//! settings. Any key of a source counts unless it is listed here, so a new key is covered by default.

use std::collections::BTreeMap;

use toml::{Table, Value};

use super::keys::{Keys, changed_key, has_had_rows, values};
use super::precondition::{FileTest, Precondition, outlasts_replacement, stateful_readers};
use crate::format::ReadOptions;
use crate::plan::Plan;
use crate::plan::problem::Document;
use crate::plan::topology::{Graph, Node};
use crate::protocol::manifest::{Definitions, Manifest};

const PREFIX: &str = "reading of ";

/// These keys choose files, columns or rows, and have no say in what a cell means.
const OTHER_KEYS: [&str; 19] = [
    "path",
    "postgres",
    "table",
    "query",
    "exclude",
    "marker",
    "settle",
    "follow",
    "poll",
    "expect",
    "after",
    "on_change",
    "corrections",
    "on_delete",
    "on_duplicate",
    "final_newline",
    "columns",
    "optional",
    "where",
];

/// While one of these keys is unset, a file that needs it is held. So the files that were read before
/// it was set were read rightly, even if they can no longer be looked at.
const KEYS_THAT_HOLD: [&str; 5] =
    ["encoding", "delimiter", "format", "members", "mixed_currencies"];

pub fn is_recorded(definitions: &Definitions) -> bool {
    definitions.keys().any(|name| name.starts_with(PREFIX))
}

/// Parses each source's keys anew, since [`Node::given`] trims text and cannot be parsed again.
fn source_tables(plan: &Plan) -> BTreeMap<String, Table> {
    let sources =
        plan.graph.document.text.parse::<Table>().ok().and_then(|mut all| all.remove("source"));
    sources.and_then(|sources| sources.try_into().ok()).unwrap_or_default()
}

fn reading_keys(node: &Node, table: &Table) -> Keys {
    let counted = table.iter().filter(|(key, _)| !OTHER_KEYS.contains(&key.as_str()));
    let entry = |(key, value): (&String, &Value)| {
        (format!("{}.{key}", node.title), (value.to_string(), node.span_of(key).clone()))
    };
    counted.map(entry).collect()
}

fn short_name(key: &str) -> &str {
    key.rsplit('.').next().unwrap_or(key)
}

pub fn accept(plan: &Plan, definitions: &mut Definitions) {
    let tables = source_tables(plan);
    for (_, node, _) in plan.graph.sources() {
        let keys = tables.get(&node.name).map(|table| reading_keys(node, table));
        definitions.insert(format!("{PREFIX}{}", node.title), values(keys.unwrap_or_default()));
    }
}

pub fn preconditions(plan: &Plan, manifest: &Manifest) -> Vec<Precondition> {
    let tables = source_tables(plan);
    let precondition = |(source, node, _): (usize, &Node, _)| {
        let old = manifest.definitions.get(&format!("{PREFIX}{}", node.title))?;
        let table = tables.get(&node.name).filter(|_| has_had_rows(manifest, &node.title))?;
        let new = reading_keys(node, table);
        let problem =
            changed_key(old, &new, node, "the state has rows that were read the old way")?;
        stateful_readers(plan, source).next()?;
        let (former, present) = (options(table, old)?, options(table, &values(new.clone()))?);
        // A key may only have been given the value that it had by default.
        if format!("{former:?}") == format!("{present:?}") {
            return None;
        }
        let keeps_old_keys =
            old.iter().all(|(key, was)| new.get(key).is_some_and(|it| it.0 == *was));
        let mut added = new.keys().filter(|key| !old.contains_key(*key));
        Some(Precondition {
            source,
            test: FileTest::SameRows(Box::new(former)),
            passes_if_gone: keeps_old_keys
                && added.all(|key| KEYS_THAT_HOLD.contains(&short_name(key))),
            includes_replaced: outlasts_replacement(plan, source),
            problem,
        })
    };
    plan.graph.sources().filter_map(precondition).collect()
}

/// The options of a source that has these reading keys, and the `columns` of `table`.
fn options(table: &Table, keys: &BTreeMap<String, String>) -> Option<ReadOptions> {
    let columns = table.get("columns").map(|columns| format!("columns = {columns}\n"));
    let mut text = format!("[source.s]\npath = 'in'\n{}", columns.unwrap_or_default());
    text.extend(keys.iter().map(|(key, value)| format!("{} = {value}\n", short_name(key))));
    let graph = Graph::parse(Document { name: String::new(), text }, &|_| None, &[]);
    graph.sources().next().map(|(.., source)| source.read.clone())
}
