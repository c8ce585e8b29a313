//! Chooses the order of inner joins. It keeps joining the two relations whose result is expected to be
//! the smallest, and makes a cross join only when no condition connects any two.

use super::estimate::{Estimates, KeySize, pairs, selectivity};
use crate::plan::sql::context::Context;
use crate::plan::sql::predicate::key;
use crate::plan::sql::relation::{JoinKind, Relation};
use crate::plan::sql::scalar::{ColumnId, ColumnSet, Op, Scalar};

/// The conditions that connect some relations.
pub struct JoinGraph {
    /// The columns of a class are all equal, so any two of them make a key.
    classes: Vec<Vec<ColumnId>>,
    others: Vec<(Scalar, ColumnSet)>,
}

struct Part {
    relation: Relation,
    columns: ColumnSet,
    rows: f64,
}

impl JoinGraph {
    pub fn new(context: &Context, conditions: Vec<Scalar>) -> Self {
        let mut graph = Self { classes: Vec::new(), others: Vec::new() };
        for condition in conditions {
            let ty = |id: ColumnId| context.column(id).sample.ty();
            match condition.args.iter().map(Scalar::as_column).collect::<Vec<_>>()[..] {
                // Across types, equality is not transitive: both `7` and `007` equal the number 7.
                [Some(a), Some(b)] if condition.op == Op::Infix("=") && ty(a) == ty(b) => {
                    let is_joined = |class: &mut Vec<_>| class.contains(&a) || class.contains(&b);
                    let joined = graph.classes.extract_if(.., is_joined).flatten().chain([a, b]);
                    let class = Vec::from_iter(ColumnSet::from_iter(joined));
                    graph.classes.push(class);
                }
                _ => graph.others.push((condition.clone(), condition.columns())),
            }
        }
        graph
    }

    /// Gives the equalities that the classes imply among the columns of one relation.
    pub fn equalities_within(&self, columns: &ColumnSet) -> Vec<Scalar> {
        let mut equalities = Vec::new();
        for class in &self.classes {
            let own = Vec::from_iter(class.iter().filter(|id| columns.contains(id)));
            equalities
                .extend(own.windows(2).map(|pair| Scalar::from(*pair[0]).infix("=", *pair[1])));
        }
        equalities
    }

    pub fn join(self, relations: Vec<Relation>, estimates: &mut Estimates) -> Relation {
        let part = |relation: Relation| Part {
            columns: relation.columns(),
            rows: estimates.rows(&relation),
            relation,
        };
        let mut parts = Vec::from_iter(relations.into_iter().map(part));
        while parts.len() > 1 {
            let candidates = (1..parts.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
            let costed =
                candidates.map(|(a, b)| (a, b, self.connect(&parts[a], &parts[b], estimates)));
            let (a, b, (on, rows)) = costed
                .min_by(|(.., (on, rows)), (.., (other_on, other_rows))| {
                    on.is_empty().cmp(&other_on.is_empty()).then(rows.total_cmp(other_rows))
                })
                .expect("two parts make a pair");
            let (right, left) = (parts.remove(b), parts.remove(a));
            let relation = left.relation.join(JoinKind::Inner, right.relation, on);
            parts.insert(a, Part { relation, columns: &left.columns | &right.columns, rows });
        }
        parts.remove(0).relation
    }

    /// Gives the conditions of a join of two parts, and its rows.
    fn connect(&self, left: &Part, right: &Part, estimates: &Estimates) -> (Vec<Scalar>, f64) {
        let (mut on, mut keys, mut share) = (Vec::new(), Vec::new(), 1.0);
        for class in &self.classes {
            let member = |part: &Part| class.iter().find(|id| part.columns.contains(id)).copied();
            let Some(pair) = member(left).zip(member(right)) else { continue };
            let tables = class.iter().map(|&id| estimates.table_rows(&id.into()));
            let sides = <[_; 2]>::from(pair).map(Scalar::from);
            keys.push(KeySize {
                values: tables.fold(f64::MAX, f64::min),
                ..estimates.key_size(&sides)
            });
            on.push(Scalar::from(pair.0).infix("=", pair.1));
        }
        for (condition, columns) in &self.others {
            let is_here = |id| left.columns.contains(id) || right.columns.contains(id);
            if columns.iter().all(is_here)
                && !columns.is_subset(&left.columns)
                && !columns.is_subset(&right.columns)
            {
                match key(condition, &left.columns) {
                    Some(sides) => keys.push(estimates.key_size(&sides)),
                    None => share *= selectivity(condition),
                }
                on.push(condition.clone());
            }
        }
        // Without a key, every pair is tested, however few pass.
        let share = if keys.is_empty() { 1.0 } else { share };
        (on, (pairs([left.rows, right.rows], &keys) * share).max(1.0))
    }
}
