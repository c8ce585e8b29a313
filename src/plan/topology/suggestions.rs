//! Suggests the key or the choice that was meant. Besides misspellings, it knows what people write
//! when they come from SQL, pandas or Spark.

use crate::plan::problem::{closest, suggest};

/// Each of joinflow's words is listed with its names in other tools.
const OTHER_NAMES: [(&str, &[&str]); 27] = [
    ("source", &["input", "inputs"]),
    ("sink", &["output", "outputs"]),
    ("map", &["filter", "select", "transform", "union"]),
    ("aggregate", &["group", "group_by", "agg"]),
    ("distinct", &["dedup", "dedupe", "unique"]),
    ("notify", &["alert", "alerts", "notification", "notifications"]),
    ("path", &["file", "files", "dir", "directory", "folder", "glob", "output", "to"]),
    ("input", &["from", "source"]),
    ("delimiter", &["sep", "separator", "delim"]),
    ("columns", &["names", "fields"]),
    ("types", &["dtype", "dtypes", "schema"]),
    ("nulls", &["na_values", "null_values", "nullstr"]),
    ("on", &["key", "keys", "by", "using"]),
    ("kind", &["how", "type", "join_type"]),
    ("wait", &["timeout"]),
    ("keep", &["ttl", "retention"]),
    ("where", &["filter", "condition"]),
    ("select", &["columns", "fields"]),
    ("group_by", &["by", "key", "keys", "on"]),
    ("sort_by", &["order_by", "sort", "order"]),
    ("full", &["outer", "full outer", "full_outer"]),
    ("left", &["left outer", "left_outer"]),
    ("integer", &["int", "int64", "bigint", "long"]),
    ("decimal", &["number", "numeric", "money"]),
    ("text", &["string", "str", "varchar"]),
    ("boolean", &["bool"]),
    ("timestamp", &["datetime", "time"]),
];

/// The one of `choices` that `typed` most likely stands for.
pub fn meant<'a>(typed: &str, choices: &[&'a str]) -> Option<&'a str> {
    let lower = typed.to_lowercase();
    let is_other_name = |choice: &&str| {
        OTHER_NAMES.iter().any(|(ours, others)| ours == choice && others.contains(&&*lower))
    };
    choices.iter().copied().find(is_other_name).or(closest(typed, choices.iter().copied()))
}

/// Like [`suggest`], for the words of a topology.
pub fn hint(typed: &str, choices: &[&str], what: &str) -> String {
    match meant(typed, choices) {
        Some(choice) => format!("did you mean `{choice}`?"),
        None => suggest(typed, choices, what),
    }
}

/// Gives a hint for a key that exists, but not in the section where it was written.
fn belongs_elsewhere(key: &str) -> Option<&'static str> {
    Some(match key {
        "where" => "filter rows in a [map.NAME]; a join has `condition`, and an aggregate `having`",
        "select" => "choose columns in a [map.NAME]",
        "sort_by" | "order_by" | "limit" => "`sort_by` and `limit` belong to a [sink.NAME]",
        "types" => "`types` belongs to a [source.NAME]; elsewhere, write CAST(... AS ...)",
        "workers" | "state" | "log_format" | "settings" => {
            "settings go on the command line, or in a file of their own for --config"
        }
        _ => return None,
    })
}

/// Gives a hint for a key that is not in `known`. `what` is their plural, such as "keys".
pub fn unknown_key(key: &str, known: &[&str], what: &str) -> String {
    let elsewhere = belongs_elsewhere(key).filter(|_| meant(key, known).is_none());
    elsewhere.map_or_else(|| hint(key, known, what), str::to_owned)
}
