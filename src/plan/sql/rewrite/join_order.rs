//! Chooses the order of inner joins. It keeps joining the two relations whose result is expected to be
//! the smallest, and makes a cross join only when no condition connects any two.

use super::estimate::{Estimates, KeySize, pairs, selectivity};
use crate::plan::sql::context::Context;
use crate::plan::sql::predicate::key;
use crate::plan::sql::relation::{JoinKind, Operator, Relation};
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
    /// The part aggregates a table that a larger part reads too. A table is read only once, so those
    /// rows have to wait for this part, and the other joins go first to leave fewer of them.
    is_late: bool,
}

/// What connects two parts, from the best to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Link {
    /// A comparison with a single row is as good as a key.
    Key,
    /// Every pair has to be tested.
    Condition,
    None,
}

/// A join of two parts.
struct Candidate {
    on: Vec<Scalar>,
    link: Link,
    is_late: bool,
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

    pub fn join(
        self,
        relations: Vec<Relation>,
        context: &Context,
        estimates: &mut Estimates,
    ) -> Relation {
        let tables = Vec::from_iter(relations.iter().map(|relation| context.tables_of(relation)));
        let rows = Vec::from_iter(relations.iter().map(|relation| estimates.rows(relation)));
        let part = |(at, relation): (usize, Relation)| {
            let holds_up =
                |other: usize| rows[other] > rows[at] && !tables[other].is_disjoint(&tables[at]);
            let is_late = has_aggregate(&relation) && (0..rows.len()).any(holds_up);
            Part { columns: relation.columns(), rows: rows[at], is_late, relation }
        };
        let mut parts = Vec::from_iter(relations.into_iter().enumerate().map(part));
        while parts.len() > 1 {
            let pairs = (1..parts.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
            let candidates =
                pairs.map(|(a, b)| (a, b, self.connect(&parts[a], &parts[b], estimates)));
            let best = candidates.min_by(|(.., x), (.., y)| {
                (x.link, x.is_late).cmp(&(y.link, y.is_late)).then(x.rows.total_cmp(&y.rows))
            });
            let (a, b, Candidate { on, is_late, rows, .. }) = best.expect("two parts make a pair");
            let (right, left) = (parts.remove(b), parts.remove(a));
            let relation = left.relation.join(JoinKind::Inner, right.relation, on);
            parts.insert(
                a,
                Part { relation, columns: &left.columns | &right.columns, rows, is_late },
            );
        }
        parts.remove(0).relation
    }

    fn connect(&self, left: &Part, right: &Part, estimates: &Estimates) -> Candidate {
        let (mut on, mut keys, mut share) = (Vec::new(), Vec::new(), 1.0);
        let table_rows = |id: &ColumnId| estimates.table_rows(&(*id).into());
        for class in &self.classes {
            let members =
                |part: &Part| Vec::from_iter(class.iter().filter(|id| part.columns.contains(id)));
            let sides = [members(left), members(right)];
            let Some((&&own, &&other)) = sides[0].first().zip(sides[1].first()) else { continue };
            let tables = sides.map(|side| side.into_iter().map(table_rows).fold(1.0, f64::max));
            keys.push(KeySize {
                tables,
                values: class.iter().map(table_rows).fold(f64::MAX, f64::min),
            });
            on.push(Scalar::from(own).infix("=", other));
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
        let link = match () {
            () if on.is_empty() => Link::None,
            () if keys.is_empty() && left.rows.min(right.rows) > 1.0 => Link::Condition,
            () => Link::Key,
        };
        let rows = (pairs([left.rows, right.rows], &keys) * share).max(1.0);
        Candidate { on, link, is_late: left.is_late || right.is_late, rows }
    }
}

fn has_aggregate(relation: &Relation) -> bool {
    matches!(relation.op, Operator::Aggregate { .. }) || relation.inputs.iter().any(has_aggregate)
}
