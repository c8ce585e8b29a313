//! Moves each condition as far towards the tables as it can go without changing the result, and puts
//! each run of inner joins in order on the way.
//!
//! A condition such as `CAST(v AS INT) > 5` must not reject a row that a join would drop. So it stays
//! above the join, and the copy that moves down passes the rows on which it fails.

use super::estimate::Estimates;
use super::join_order::JoinGraph;
use crate::plan::sql::context::Context;
use crate::plan::sql::error::{Failure, Outcome};
use crate::plan::sql::predicate::{
    conjuncts, implied, needs_guard, rejects_nulls, true_or_failing,
};
use crate::plan::sql::relation::{Definitions, JoinKind, Operator, Relation};
use crate::plan::sql::scalar::{ColumnId, ColumnSet, Scalar};

/// Ordering takes time that grows with the cube of the number of relations.
const MAX_JOINED: usize = 64;
/// A condition stays above computed columns if their definitions would make it grow by more.
const MAX_GROWTH: usize = 32;

pub struct Pushdown<'a> {
    pub context: &'a Context,
    pub estimates: &'a mut Estimates,
}

/// A tree of inner joins, taken apart.
#[derive(Default)]
struct InnerJoins {
    relations: Vec<Relation>,
    conditions: Vec<Scalar>,
    /// Semi and anti joins only filter, so they may come at any point. Each has its right side.
    tests: Vec<(JoinKind, Vec<Scalar>, Relation)>,
}

impl InnerJoins {
    fn add(&mut self, mut relation: Relation) {
        match narrowed(&mut relation, &self.conditions) {
            Operator::Filter(conditions)
            | Operator::Join { kind: JoinKind::Inner, on: conditions } => {
                self.conditions.append(conditions);
            }
            Operator::Join { kind, on } if !kind.shows_right() => {
                let (kind, on) = (*kind, std::mem::take(on));
                self.tests.push((kind, on, relation.take_input()));
            }
            _ => return self.relations.push(relation),
        }
        relation.inputs.into_iter().for_each(|input| self.add(input));
    }
}

/// An outer join need not make the rows with nulls that `conditions` would drop.
fn narrowed<'a>(relation: &'a mut Relation, conditions: &[Scalar]) -> &'a mut Operator {
    if let Operator::Join { kind: kind @ (JoinKind::Left | JoinKind::Full), .. } = &mut relation.op
    {
        let [needs_left, needs_right] = [0, 1].map(|side| {
            let columns = relation.inputs[side].columns();
            conditions.iter().any(|condition| rejects_nulls(condition, &columns))
        });
        *kind = match (needs_left || *kind == JoinKind::Left, needs_right) {
            (true, true) => JoinKind::Inner,
            (true, false) => JoinKind::Left,
            (false, true) => {
                relation.inputs.swap(0, 1);
                JoinKind::Left
            }
            (false, false) => JoinKind::Full,
        };
    }
    &mut relation.op
}

/// Takes the conditions that read no columns but these.
fn take_within(conditions: &mut Vec<Scalar>, columns: &ColumnSet) -> Vec<Scalar> {
    conditions.extract_if(.., |condition| condition.reads_only(columns)).collect()
}

impl Pushdown<'_> {
    /// Gives the rows of `relation` for which all `conditions` are true.
    pub fn push(
        &mut self,
        mut relation: Relation,
        mut conditions: Vec<Scalar>,
    ) -> Outcome<Relation> {
        let moved = match narrowed(&mut relation, &conditions) {
            Operator::Filter(own) => {
                let conditions = [std::mem::take(own), conditions].concat();
                return self.push(relation.take_input(), conditions);
            }
            Operator::Join { kind: JoinKind::Left, on } => {
                let on = std::mem::take(on);
                let (right, left) = (relation.take_input(), relation.take_input());
                let moved = take_within(&mut conditions, &left.columns());
                let moved = self.below_join(moved, &mut conditions);
                let (right, on) = self.push_right(right, on)?;
                let joined = self.push(left, moved)?.join(JoinKind::Left, right, on);
                return Ok(joined.filter(conditions));
            }
            Operator::Join { kind: JoinKind::Full, .. } => vec![Vec::new(); 2],
            Operator::Join { .. } => return self.inner_joins(relation, conditions),
            Operator::Compute(definitions) => vec![self.take_inlined(&mut conditions, definitions)],
            Operator::Unnest(_) => {
                vec![take_within(&mut conditions, &relation.inputs[0].columns())]
            }
            Operator::Aggregate { groups, .. } if !groups.is_empty() => {
                let mut on_keys =
                    take_within(&mut conditions, &groups.iter().map(|it| it.0).collect());
                let moved = self.take_inlined(&mut on_keys, groups);
                conditions.append(&mut on_keys);
                vec![moved]
            }
            Operator::Window { partition, .. } | Operator::Top { partition, .. } => {
                let keys = partition.iter().filter_map(Scalar::as_column).collect();
                vec![take_within(&mut conditions, &keys)]
            }
            Operator::Union { columns, branches } => {
                self.take_for_branches(&mut conditions, columns, branches)?
            }
            _ => vec![Vec::new()],
        };
        for (input, moved) in std::mem::take(&mut relation.inputs).into_iter().zip(moved) {
            relation.inputs.push(self.push(input, moved)?);
        }
        Ok(relation.filter(conditions))
    }

    /// Gives what an input of a join is tested for in place of `conditions`, and adds those that have
    /// to wait for the join to `later`.
    fn below_join(&self, conditions: Vec<Scalar>, later: &mut Vec<Scalar>) -> Vec<Scalar> {
        let (guarded, mut early): (Vec<_>, Vec<_>) = conditions.into_iter().partition(needs_guard);
        let copies = guarded.iter().cloned().map(true_or_failing);
        // A copy nests more deeply than its original, which the engine may refuse.
        early.extend(copies.filter(|copy| self.context.check_condition(copy).is_ok()));
        later.extend(guarded);
        early
    }

    /// Takes the conditions that can be written without the columns of `definitions`.
    fn take_inlined(&self, conditions: &mut Vec<Scalar>, definitions: &Definitions) -> Vec<Scalar> {
        let mut moved = Vec::new();
        conditions.retain(|condition| {
            let inlined = condition.clone().inlined(definitions);
            // The engine refuses some of the results, such as a division by a constant zero.
            let moves = inlined == *condition
                || inlined.size() <= condition.size() + MAX_GROWTH
                    && self.context.check_condition(&inlined).is_ok();
            moved.extend(moves.then_some(inlined).into_iter().flat_map(conjuncts));
            !moves
        });
        moved
    }

    /// A condition moves only if it reads columns that have the union's type in every branch.
    fn take_for_branches(
        &self,
        conditions: &mut Vec<Scalar>,
        columns: &[ColumnId],
        branches: &[Vec<Scalar>],
    ) -> Outcome<Vec<Vec<Scalar>>> {
        let mut alike = Scalar::all(conditions.clone()).columns();
        for (id, value) in branches.iter().flat_map(|branch| columns.iter().zip(branch)) {
            let (union, own) = (&self.context.column(*id).sample, self.context.check(value)?);
            if value.as_column().is_none()
                || union.ty() != own.ty()
                || union.origin().is_some() != own.origin().is_some()
            {
                alike.remove(id);
            }
        }
        let moved = take_within(conditions, &alike);
        let in_branch = |branch: &Vec<Scalar>| {
            let definitions = Vec::from_iter(columns.iter().copied().zip(branch.iter().cloned()));
            moved.iter().map(|condition| condition.clone().inlined(&definitions)).collect()
        };
        Ok(branches.iter().map(in_branch).collect())
    }

    /// Filters the right side of a join that never shows its unmatched rows. Gives the conditions
    /// that remain.
    fn push_right(
        &mut self,
        right: Relation,
        mut on: Vec<Scalar>,
    ) -> Outcome<(Relation, Vec<Scalar>)> {
        let moved = take_within(&mut on, &right.columns());
        let moved = self.below_join(moved, &mut on);
        Ok((self.push(right, moved)?, on))
    }

    fn inner_joins(&mut self, relation: Relation, conditions: Vec<Scalar>) -> Outcome<Relation> {
        let mut joins = InnerJoins { conditions, ..InnerJoins::default() };
        joins.add(relation);
        let InnerJoins { relations, mut conditions, tests } = joins;
        if relations.len() > MAX_JOINED {
            let what = format!("a SELECT joins over {MAX_JOINED} tables");
            return Err(Failure::past_limit(Scalar::all(conditions).place, what));
        }
        let columns = Vec::from_iter(relations.iter().map(Relation::columns));
        let mut own = Vec::from_iter(columns.iter().map(|it| take_within(&mut conditions, it)));
        let mut later = Vec::new();
        for (own, columns) in own.iter_mut().zip(&columns) {
            *own = self.below_join(std::mem::take(own), &mut later);
            let implied = conditions.iter().filter_map(|condition| implied(condition, columns));
            own.extend(self.below_join(implied.flat_map(conjuncts).collect(), &mut Vec::new()));
        }
        let (graph, mut filtered) = (JoinGraph::new(self.context, conditions), Vec::new());
        for ((relation, own), columns) in relations.into_iter().zip(own).zip(&columns) {
            filtered.push(self.push(relation, [own, graph.equalities_within(columns)].concat())?);
        }
        let mut last = Vec::new();
        for (kind, on, right) in tests.into_iter().rev() {
            let (right, on) = self.push_right(right, on)?;
            let read = &Scalar::all(on.clone()).columns() - &right.columns();
            // A test against many rows is cheaper once the joins have dropped what they can.
            let rows = self.estimates.rows(&right);
            let tested = (0..filtered.len()).find(|&at| {
                read.is_subset(&columns[at]) && rows < self.estimates.rows(&filtered[at])
            });
            match tested {
                Some(at) => {
                    let left = filtered.remove(at);
                    filtered.insert(at, left.join(kind, right, on));
                }
                None => last.push((kind, on, right)),
            }
        }
        let joined = graph.join(filtered, self.context, self.estimates);
        let tested =
            last.into_iter().fold(joined, |left, (kind, on, right)| left.join(kind, right, on));
        Ok(tested.filter(later))
    }
}
