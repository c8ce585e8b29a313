//! Semi-join reduction: where a join would aggregate or store many rows of which few can find a
//! partner, those rows are first tested against the keys of the other side.
//!
//! The test drops only rows whose key the other side lacks, so the join's result stays the same.

use super::estimate::Estimates;
use crate::plan::sql::context::Context;
use crate::plan::sql::error::Outcome;
use crate::plan::sql::relation::{JoinKind, Operator, Relation};
use crate::plan::sql::scalar::{ColumnId, Op, Scalar};

/// A test is worth its cost if it is expected to pass no more than this share of the rows.
const MOST_PASSED: f64 = 0.25;
/// Rows have to wait for keys that come from their own table, so such keys must be this much fewer.
const WAITING_COST: f64 = 8.0;

/// Leads from a relation to one below it, by the index of an input at each step.
type Path = Vec<usize>;

pub struct Reduction<'a> {
    pub context: &'a mut Context,
    pub estimates: &'a mut Estimates,
}

/// A relation that has every value of a join's key, and the column that has them.
struct KeySource {
    path: Path,
    column: ColumnId,
    cost: f64,
}

fn at<'a>(relation: &'a Relation, path: &[usize]) -> &'a Relation {
    path.iter().fold(relation, |relation, &index| &relation.inputs[index])
}

fn at_mut<'a>(relation: &'a mut Relation, path: &[usize]) -> &'a mut Relation {
    path.iter().fold(relation, |relation, &index| &mut relation.inputs[index])
}

/// Gives the column of its input that `op` passes on as `column`, if `op` does not compute it.
fn copied(op: &Operator, column: ColumnId) -> Option<ColumnId> {
    match op {
        Operator::Compute(all) | Operator::Aggregate { groups: all, .. }
            if let Some((_, value)) = all.iter().find(|(id, _)| *id == column) =>
        {
            value.as_column()
        }
        _ => (!op.defines().contains(&column)).then_some(column),
    }
}

impl Reduction<'_> {
    pub fn reduce(&mut self, relation: &mut Relation) -> Outcome<()> {
        relation.inputs.iter_mut().try_for_each(|input| self.reduce(input))?;
        let sides: &[usize] = match relation.op {
            Operator::Join { kind: JoinKind::Inner, .. } => &[1, 0],
            Operator::Join { kind: JoinKind::Left | JoinKind::Semi | JoinKind::Anti, .. } => &[1],
            _ => &[],
        };
        for &side in sides {
            let columns = relation.inputs[side].columns();
            for [own, other] in self.equal_columns(&relation.op) {
                if columns.contains(&own)
                    && !columns.contains(&other)
                    && self.reduce_side(relation, side, [own, other])?
                {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Lists the columns of one type that a join compares with `=`, in both orders.
    fn equal_columns(&self, op: &Operator) -> Vec<[ColumnId; 2]> {
        let Operator::Join { on, .. } = op else { return Vec::new() };
        let equalities = on.iter().filter(|condition| condition.op == Op::Infix("="));
        let pairs = equalities.filter_map(|it| it.args[0].as_column().zip(it.args[1].as_column()));
        let ty = |id| self.context.column(id).sample.ty();
        pairs.filter(|&(a, b)| ty(a) == ty(b)).flat_map(|(a, b)| [[a, b], [b, a]]).collect()
    }

    /// Returns true if it has added a test to one side of `join`, whose key is `own`.
    fn reduce_side(
        &mut self,
        join: &mut Relation,
        side: usize,
        [own, other]: [ColumnId; 2],
    ) -> Outcome<bool> {
        let Some((target, column)) = Self::target(join, side, own) else { return Ok(false) };
        let (tested, mut sources) = (at(join, &target), Vec::new());
        let (rows, tables) = (self.estimates.rows(tested), self.context.tables_of(tested));
        for (path, column) in self.lineage(join, vec![1 - side], other) {
            let keys = self.estimates.rows(at(join, &path));
            let share = keys / self.estimates.table_rows(&column.into()).min(rows);
            let is_late = !self.context.tables_of(at(join, &path)).is_disjoint(&tables);
            let cost = if is_late { share * WAITING_COST } else { share };
            sources.extend((share <= MOST_PASSED).then_some(KeySource { path, column, cost }));
        }
        let best = sources.into_iter().min_by(|a, b| a.cost.total_cmp(&b.cost));
        let Some(source) = best else { return Ok(false) };
        let (keys, key) = self.shared_keys(at_mut(join, &source.path), source.column)?;
        let tested = at_mut(join, &target);
        *tested =
            tested.clone().join(JoinKind::Semi, keys, vec![Scalar::from(column).infix("=", key)]);
        Ok(true)
    }

    /// Finds the rows to test: those that an aggregate groups by the key, or else the right side of a
    /// semi or anti join, which cannot be swapped for the smaller left side.
    fn target(join: &Relation, side: usize, key: ColumnId) -> Option<(Path, ColumnId)> {
        let is_stored = matches!(join.op, Operator::Join { kind, .. } if !kind.shows_right());
        let (mut path, mut column) = (vec![side], key);
        let mut target = is_stored.then(|| (path.clone(), column));
        while let op @ (Operator::Filter(_) | Operator::Compute(_) | Operator::Aggregate { .. }) =
            &at(join, &path).op
            && let Some(inner) = copied(op, column)
        {
            column = inner;
            path.push(0);
            if let Operator::Aggregate { .. } = op {
                target = Some((path.clone(), column));
            }
        }
        target
    }

    /// Lists the relations at and below `path` that have all the values which `column` has there.
    fn lineage(&self, root: &Relation, path: Path, column: ColumnId) -> Vec<(Path, ColumnId)> {
        let (relation, mut found) = (at(root, &path), vec![(path.clone(), column)]);
        let Some(inner) = copied(&relation.op, column) else { return found };
        let mut columns = vec![inner];
        if let Operator::Join { kind: JoinKind::Inner | JoinKind::Semi, .. } = relation.op {
            columns.extend(
                self.equal_columns(&relation.op).iter().filter(|it| it[0] == inner).map(|it| it[1]),
            );
        }
        for (index, input) in relation.inputs.iter().enumerate() {
            let own = input.columns();
            if let Some(&column) = columns.iter().find(|id| own.contains(id)) {
                found.extend(self.lineage(root, [&path[..], &[index]].concat(), column));
            }
        }
        found
    }

    /// Shares `relation`, and gives a second reader of it, which has only a copy of `column`.
    fn shared_keys(
        &mut self,
        relation: &mut Relation,
        column: ColumnId,
    ) -> Outcome<(Relation, ColumnId)> {
        let rows = self.estimates.rows(relation);
        *relation = self.context.share(relation.clone())?;
        self.estimates.shared.resize(self.context.shared.len(), rows);
        let Operator::Shared { index, columns } = &relation.op else {
            unreachable!("a relation has no free columns once the query is bound")
        };
        let key = self.context.copy(column);
        let columns =
            columns.iter().filter(|(own, _)| *own == column).map(|(_, inner)| (key, *inner));
        Ok((Operator::Shared { index: *index, columns: columns.collect() }.over([]), key))
    }
}
