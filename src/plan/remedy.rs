//! Works out the edit of a topology that would make a join's near misses match, such as a cast or
//! `lower`. The edit is valid TOML that can be pasted in.

use serde::Serialize;
use toml_writer::ToTomlKey;

use super::Plan;
use super::bind::BoundColumn;
use super::topology::write::{identifier, quoted, setting};
use super::topology::{Join, NodeKind};
use crate::data::fold_name;
use crate::ops::shared::near_miss::{Difference, Misses};

/// An edit of the topology that would make the near misses of a join match.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Remedy {
    /// The table to edit, such as `source.users`.
    pub table: String,
    /// Lines of TOML, which take the place of those that have the same keys.
    pub lines: Vec<String>,
    /// What else the edit changes.
    pub side_effect: Option<String>,
    /// The same edit as the values of `--on`, for `joinflow join`.
    #[serde(skip)]
    pub on: Vec<String>,
}

impl Remedy {
    pub(crate) fn new(plan: &Plan, node: usize, misses: &Misses) -> Option<Self> {
        let NodeKind::Join(join) = &plan.graph.nodes[node].kind else { return None };
        let as_integers = matches!(misses.differences[..], [only] if !only.letter_case && !only.composition)
            && !misses.has_words;
        let rewritten = [0, 1].map(|side| {
            let keys = join.keys[side].iter().zip(&misses.differences);
            let rewrite = |(key, &difference): (&super::topology::Located<String>, &Difference)| {
                let column = plan.column_names[node].column(side, key);
                let operand = column.map_or(key.value.clone(), |col| as_written(plan, node, col));
                match difference == Difference::default() {
                    true if plan.graph.query_of(&plan.graph.nodes[node]).is_some() => operand,
                    true => key.value.clone(),
                    false if as_integers => format!("CAST({operand} AS INTEGER)"),
                    false => difference.erase(&operand),
                }
            };
            keys.map(rewrite).collect::<Vec<_>>()
        });
        let pair = |(left, right): (&String, &String)| match left == right {
            true => left.clone(),
            false => format!("{left}={right}"),
        };
        let on = rewritten[0].iter().zip(&rewritten[1]).map(pair).collect();
        if let Some((table, line)) = typed_source(plan, node, join).filter(|_| as_integers) {
            return Some(Self { table, lines: vec![line], side_effect: None, on });
        }
        let written = &plan.graph.nodes[node];
        let lines = match written.given.contains_key("on") {
            true => vec![setting("on", &rewritten[0])],
            false => vec![setting("left_on", &rewritten[0]), setting("right_on", &rewritten[1])],
        };
        let side_effect = duplicated_key(plan, node, join, misses);
        Some(Self { table: written.title.clone(), lines, side_effect, on })
    }
}

/// A compiled query has names of its own for columns, so its author gets the table's and the column's.
fn as_written(plan: &Plan, node: usize, column: &BoundColumn) -> String {
    match (&column.read_from, plan.graph.query_of(&plan.graph.nodes[node])) {
        (Some((source, name)), Some(_)) => {
            format!("{}.{}", identifier(&plan.graph.nodes[*source].name), identifier(name))
        }
        _ => identifier(&column.name),
    }
}

/// Gives `types` for the source of the right key. The left key is then read as that type too, while
/// its cells pass on unchanged, and the key still appears once in the output.
fn typed_source(plan: &Plan, node: usize, join: &Join) -> Option<(String, String)> {
    let column = plan.column_names[node].column(1, join.keys[1].first()?)?;
    let (source, name) = column.read_from.as_ref()?;
    let (_, written, source) = plan.graph.sources().find(|(index, ..)| index == source)?;
    let others = source.read.types.iter().filter(|old| fold_name(&old.column) != fold_name(name));
    let others = others.map(|old| {
        let pattern = old.pattern.as_ref().map(|pattern| format!(" {pattern}"));
        (old.column.as_str(), format!("{}{}", old.ty.name(), pattern.unwrap_or_default()))
    });
    let entry =
        |(column, ty): (&str, String)| format!("{} = {}", column.to_toml_key(), quoted(&ty));
    let entries: Vec<_> = others.chain([(name.as_str(), "integer".into())]).map(entry).collect();
    Some((written.title.clone(), format!("types = {{ {} }}", entries.join(", "))))
}

/// Warns that a key with one name on both sides appears twice in the output once it is an
/// expression.
fn duplicated_key(plan: &Plan, node: usize, join: &Join, misses: &Misses) -> Option<String> {
    let name = |side: usize, at: usize| {
        plan.column_names[node].column(side, &join.keys[side][at]).map(|col| col.name.as_str())
    };
    let changed = (0..misses.differences.len())
        .filter(|&at| misses.differences[at] != Difference::default() && join.kind.emits_pairs());
    let mut names = changed.filter_map(|at| name(0, at).zip(name(1, at)));
    let (name, _) = names.find(|(left, right)| fold_name(left) == fold_name(right))?;
    let [left, right] =
        [0, 1].map(|side| &plan.graph.nodes[plan.graph.nodes[node].inputs[side].node].name);
    Some(format!("the output then has both spellings, as `{left}_{name}` and `{right}_{name}`"))
}
