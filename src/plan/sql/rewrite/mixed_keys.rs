//! Groups a column by value where a `UNION ALL` has mixed numbers into its untyped text.
//!
//! SQL would give such a column a numeric type. Here each cell keeps its spelling, and a word is no
//! fault, so only the keys of groups and partitions are read as numbers.

use crate::plan::sql::context::Context;
use crate::plan::sql::relation::{Operator, Relation};
use crate::plan::sql::scalar::Scalar;

impl Context {
    pub(super) fn group_by_value(&mut self, relation: &mut Relation) {
        match &mut relation.op {
            Operator::Aggregate { groups, calls } => {
                for (id, key) in groups {
                    if self.has_numbers(key) {
                        // A group shows its key as its first row spells it.
                        calls.push((*id, Scalar::template("any_value({})", [key.clone()])));
                        (*id, *key) = (self.copy(*id), self.grouping_key(key.clone()));
                    }
                }
            }
            Operator::Window { partition, .. } | Operator::Top { partition, .. } => {
                partition.iter_mut().for_each(|key| *key = self.grouping_key(key.clone()));
            }
            _ => {}
        }
        relation.inputs.iter_mut().for_each(|input| self.group_by_value(input));
    }
}
