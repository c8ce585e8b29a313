//! Guesses how many rows a relation has, from the sizes of its files alone. A wrong guess makes a
//! query slower, and never changes its result.
//!
//! A join is taken to follow a foreign key, so its key has as many values as the smaller table has
//! rows.

use std::collections::HashMap;

use crate::plan::sql::predicate::key;
use crate::plan::sql::relation::{JoinKind, Operator, Relation};
use crate::plan::sql::scalar::{ColumnId, Op, Scalar};

/// A group is taken to have this many rows.
const GROUP_ROWS: f64 = 8.0;

#[derive(Default)]
pub struct Estimates {
    /// Each column has the rows of the table that it comes from, which bound its distinct values.
    table_rows: HashMap<ColumnId, f64>,
    /// The rows of each shared relation.
    pub shared: Vec<f64>,
}

/// The rows of the tables behind the two sides of a key, and the key's distinct values.
pub struct KeySize {
    pub tables: [f64; 2],
    pub values: f64,
}

impl Estimates {
    pub fn rows(&mut self, relation: &Relation) -> f64 {
        let inputs = Vec::from_iter(relation.inputs.iter().map(|input| self.rows(input)));
        let rows = match &relation.op {
            Operator::Table { rows, .. } => *rows,
            Operator::Shared { index, .. } => self.shared[*index],
            Operator::Values { rows, .. } => rows.len() as f64,
            Operator::Filter(conditions) => inputs[0] * selectivity_of_all(conditions),
            Operator::Compute(_) | Operator::Window { .. } => inputs[0],
            Operator::Unnest(_) => inputs[0] * GROUP_ROWS,
            Operator::Join { kind, on } => {
                self.join_rows(relation, *kind, on, [inputs[0], inputs[1]])
            }
            Operator::Aggregate { groups, .. } => {
                let combinations: f64 = groups.iter().map(|(_, it)| self.table_rows(it)).product();
                combinations.min(inputs[0] / GROUP_ROWS)
            }
            Operator::Top { partition, limit: Some(limit), .. } => {
                let groups = if partition.is_empty() { 1.0 } else { inputs[0] / GROUP_ROWS };
                inputs[0].min(groups * *limit as f64)
            }
            Operator::Top { .. } | Operator::Union { .. } => inputs.iter().sum(),
        };
        let rows = rows.max(1.0);
        self.note_columns(&relation.op, rows);
        rows
    }

    fn note_columns(&mut self, op: &Operator, rows: f64) {
        let copied = match op {
            Operator::Compute(columns) | Operator::Aggregate { groups: columns, .. } => {
                Vec::from_iter(columns.iter().filter_map(|(id, it)| Some((*id, it.as_column()?))))
            }
            Operator::Shared { columns, .. } => columns.clone(),
            _ => Vec::new(),
        };
        for (own, original) in copied {
            let known = self.table_rows.get(&original).copied();
            self.table_rows.entry(own).or_insert(known.unwrap_or(rows));
        }
        op.defines().into_iter().for_each(|id| _ = self.table_rows.entry(id).or_insert(rows));
    }

    /// The relation that makes the value's columns must have been estimated.
    pub fn table_rows(&self, value: &Scalar) -> f64 {
        let known = value.columns().into_iter().filter_map(|id| self.table_rows.get(&id).copied());
        known.fold(1.0, f64::max)
    }

    pub fn key_size(&self, sides: &[Scalar; 2]) -> KeySize {
        let tables = sides.each_ref().map(|side| self.table_rows(side));
        KeySize { tables, values: tables[0].min(tables[1]) }
    }

    fn join_rows(&self, join: &Relation, kind: JoinKind, on: &[Scalar], rows: [f64; 2]) -> f64 {
        let (left, mut keys, mut share) = (join.inputs[0].columns(), Vec::new(), 1.0);
        for condition in on {
            match key(condition, &left) {
                Some(sides) => keys.push(self.key_size(&sides)),
                None => share *= selectivity(condition),
            }
        }
        let pairs = pairs(rows, &keys) * share;
        match kind {
            JoinKind::Inner => pairs,
            JoinKind::Left => pairs.max(rows[0]),
            JoinKind::Full => pairs.max(rows[0]).max(rows[1]),
            JoinKind::Semi => pairs.min(rows[0]),
            JoinKind::Anti => rows[0] / 2.0,
        }
    }
}

/// Guesses how many pairs have equal keys. Several keys together have no more values than the
/// smaller table has rows.
pub fn pairs([left, right]: [f64; 2], keys: &[KeySize]) -> f64 {
    let largest = |side: usize| keys.iter().map(|key| key.tables[side]).fold(1.0, f64::max);
    let values: f64 = keys.iter().map(|key| key.values).product();
    left * right / values.min(largest(0).min(largest(1)))
}

fn selectivity_of_all(conditions: &[Scalar]) -> f64 {
    conditions.iter().map(selectivity).product()
}

/// Guesses the share of rows that pass a condition.
pub fn selectivity(condition: &Scalar) -> f64 {
    match &condition.op {
        Op::And => selectivity_of_all(&condition.args),
        Op::Or => condition.args.iter().map(selectivity).sum::<f64>().min(0.9),
        Op::Not => 1.0 - selectivity(&condition.args[0]),
        Op::Infix("=") | Op::NotDistinct | Op::IsNull => 0.1,
        Op::Infix("<>") => 0.9,
        Op::Template(template) if template.is_open => 0.2,
        _ => 0.4,
    }
}
