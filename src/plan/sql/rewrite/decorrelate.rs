//! Turns a *lateral* join, whose right side reads columns of its left side, into ordinary joins.
//!
//! Usually the right side reads those columns only in conditions, which are then *pulled* up into
//! the join. Otherwise the *domain*, which is the distinct values of those columns, is joined into the
//! right side where it needs them, and the result is joined back. That works for any query; see
//! Neumann and Kemper, "Unnesting Arbitrary Queries".

use crate::plan::sql::context::Context;
use crate::plan::sql::error::Outcome;
use crate::plan::sql::predicate::key;
use crate::plan::sql::predicate::may_fail;
use crate::plan::sql::relation::{Definitions, JoinKind, Operator, Relation};
use crate::plan::sql::scalar::{ColumnId, ColumnSet, Op, Scalar};

/// A count gives 0 for no rows, where any other aggregate gives null.
const COUNTS: [&str; 4] = ["count", "count_if", "approx_count_distinct", "regr_count"];

/// After this many domains, a new one may have values of rows that other subqueries have ruled out.
const EXACT_DOMAINS: usize = 3;

/// A relation, and the conditions that were taken out of it.
type Pulled = Option<(Relation, Vec<Scalar>)>;

impl Context {
    /// Joins two relations, of which the right may read the left's columns. A full join must not.
    pub fn join(
        &mut self,
        kind: JoinKind,
        [left, mut right]: [Relation; 2],
        mut on: Vec<Scalar>,
    ) -> Outcome<Relation> {
        let outer = &right.free_columns() & &left.columns();
        if outer.is_empty() {
            return Ok(left.join(kind, right, on));
        }
        match &right.op {
            Operator::Filter(_) | Operator::Compute(_) | Operator::Unnest(_)
                if kind == JoinKind::Inner =>
            {
                let joined = self.join(kind, [left, right.take_input()], Vec::new())?;
                return Ok(right.op.over([joined]).filter(on));
            }
            Operator::Aggregate { groups, .. } if groups.is_empty() && kind == JoinKind::Inner => {
                let (aggregate, zeros) = self.with_nullable_counts(right.clone());
                if let Some((grouped, keys)) = self.pull_by_keys(aggregate, &outer)? {
                    return Ok(left.join(JoinKind::Left, grouped, keys).compute(zeros).filter(on));
                }
            }
            _ => {}
        }
        if let Some((right, conditions)) = self.pull(right.clone(), &outer)? {
            return Ok(left.join(kind, right, [on, conditions].concat()));
        }
        let skips_tests = self.domains >= EXACT_DOMAINS && !can_fail(&right);
        let has_base = shared_base(&left, &outer, skips_tests).is_some();
        self.domains += usize::from(!has_base);
        let left = if has_base { left } else { self.share(left)? };
        let base = shared_base(&left, &outer, skips_tests).unwrap_or(&left);
        let (right, copies) = Domain { context: self, left: base, outer: &outer }.push(right)?;
        on.extend(
            outer.iter().zip(copies).map(|(own, copy)| Scalar::from(*own).not_distinct(copy)),
        );
        Ok(left.join(kind, right, on))
    }

    /// A left join gives null for a missing group, where a count has to give 0. The counts get new
    /// columns, and the result defines the old ones.
    fn with_nullable_counts(&mut self, mut aggregate: Relation) -> (Relation, Definitions) {
        let mut zeros = Vec::new();
        if let Operator::Aggregate { calls, .. } = &mut aggregate.op {
            for (id, call) in calls {
                if call.function().is_some_and(|name| COUNTS.contains(&name)) {
                    let old = std::mem::replace(id, self.copy(*id));
                    zeros.push((old, Scalar::template("coalesce({}, 0)", [Scalar::from(*id)])));
                }
            }
        }
        (aggregate, zeros)
    }

    /// Takes out the conditions that read `outer`. Gives `None` if anything else reads it, or if a
    /// condition cannot move.
    fn pull(&mut self, mut relation: Relation, outer: &ColumnSet) -> Outcome<Pulled> {
        if relation.free_columns().is_disjoint(outer) {
            return Ok(Some((relation, Vec::new())));
        }
        let mut pulled = Vec::new();
        match &mut relation.op {
            Operator::Filter(all) | Operator::Join { kind: JoinKind::Inner, on: all } => {
                pulled.extend(all.extract_if(.., |condition| condition.reads_any(outer)));
            }
            Operator::Compute(_) | Operator::Unnest(_) => {}
            Operator::Join { kind, .. }
                if *kind != JoinKind::Full
                    && relation.inputs[1].free_columns().is_disjoint(outer) => {}
            Operator::Aggregate { groups, .. } if groups.is_empty() => return Ok(None),
            Operator::Aggregate { .. } | Operator::Window { .. } | Operator::Top { .. } => {
                return self.pull_by_keys(relation, outer);
            }
            _ => return Ok(None),
        }
        if !relation.op.reads().is_disjoint(outer) {
            return Ok(None);
        }
        for input in std::mem::take(&mut relation.inputs) {
            let Some((input, conditions)) = self.pull(input, outer)? else { return Ok(None) };
            relation.inputs.push(input);
            pulled.extend(conditions);
        }
        Ok(Some((relation, pulled)))
    }

    /// An equality moves past an operator that works on groups of rows, if its inner side becomes a
    /// key of those groups.
    fn pull_by_keys(&mut self, mut relation: Relation, outer: &ColumnSet) -> Outcome<Pulled> {
        if !relation.op.reads().is_disjoint(outer) {
            return Ok(None);
        }
        let Some((input, mut conditions)) = self.pull(relation.take_input(), outer)? else {
            return Ok(None);
        };
        let (inner, mut keys) = (input.columns(), Vec::new());
        for condition in conditions.iter_mut().filter(|condition| condition.reads_any(&inner)) {
            let Some([own, other]) = key(condition, &inner) else { return Ok(None) };
            // The groups must be those of the comparison, in which `7` may equal `7.0`.
            let [value, _] = self.in_one_type([own.clone(), other.clone()])?;
            let (id, value) = self.define(&self.describe(&own), value)?;
            if let Some(like) = own.columns().first().map(|&like| self.column(like).clone()) {
                (self.columns[id.0].owner, self.columns[id.0].part) = (like.owner, like.part);
            }
            condition.args = vec![other, id.into()];
            keys.push((id, value));
        }
        add_keys(&mut relation.op, keys.iter().map(|(id, _)| *id));
        Ok(Some((relation.op.over([input.compute(keys)]), conditions)))
    }
}

/// Such a subquery must not see the values of rows that a condition has dropped.
fn can_fail(subquery: &Relation) -> bool {
    let mut can_fail = false;
    subquery.visit(&mut |op| {
        can_fail |= match op {
            Operator::Aggregate { groups, calls } => {
                let arguments = calls.iter().flat_map(|it| &it.1.args);
                groups.iter().map(|it| &it.1).chain(arguments).any(may_fail)
            }
            _ => op.scalars().into_iter().any(may_fail),
        }
    });
    can_fail
}

/// Finds the shared relation to whose rows earlier subqueries have only added columns, if it has all of
/// `outer`. A domain that included those subqueries would double the length of a position each time.
/// With `skips_tests`, the relation may also have rows that conditions have dropped since.
fn shared_base<'a>(
    relation: &'a Relation,
    outer: &ColumnSet,
    skips_tests: bool,
) -> Option<&'a Relation> {
    let is_skipped = match &relation.op {
        Operator::Shared { .. } => return outer.is_subset(&relation.columns()).then_some(relation),
        Operator::Compute(_) | Operator::Join { kind: JoinKind::Left, .. } => true,
        Operator::Join { kind: JoinKind::Inner, on } => {
            on.iter().all(|it| it.op == Op::NotDistinct)
        }
        Operator::Filter(_) | Operator::Join { kind: JoinKind::Semi | JoinKind::Anti, .. } => {
            skips_tests
        }
        _ => false,
    };
    is_skipped.then(|| shared_base(&relation.inputs[0], outer, skips_tests)).flatten()
}

fn add_keys(op: &mut Operator, keys: impl Iterator<Item = ColumnId>) {
    match op {
        Operator::Aggregate { groups, .. } => groups.extend(keys.map(|id| (id, id.into()))),
        Operator::Window { partition, .. } | Operator::Top { partition, .. } => {
            partition.extend(keys.map(Scalar::from))
        }
        _ => {}
    }
}

/// The distinct values that `left` has in the `outer` columns.
struct Domain<'a> {
    context: &'a mut Context,
    left: &'a Relation,
    outer: &'a ColumnSet,
}

/// A relation that has the rows for every value of the domain, and the columns that hold that value.
type Pushed = (Relation, Vec<ColumnId>);

impl Domain<'_> {
    fn copies(&mut self) -> Vec<ColumnId> {
        self.outer.iter().map(|&id| self.context.copy(id)).collect()
    }

    fn values(&mut self) -> Pushed {
        let copies = self.copies();
        let groups = copies.iter().zip(self.outer).map(|(copy, own)| (*copy, Scalar::from(*own)));
        (self.left.clone().aggregate(groups.collect(), Vec::new()), copies)
    }

    fn reads(&self, relation: &Relation) -> bool {
        !relation.free_columns().is_disjoint(self.outer)
    }

    fn rename<'a>(&self, scalars: impl IntoIterator<Item = &'a mut Scalar>, copies: &[ColumnId]) {
        let names =
            Vec::from_iter(self.outer.iter().copied().zip(copies.iter().map(|&id| id.into())));
        scalars.into_iter().for_each(|scalar| *scalar = scalar.clone().inlined(&names));
    }

    fn push(&mut self, mut relation: Relation) -> Outcome<Pushed> {
        if !self.reads(&relation) {
            let (values, copies) = self.values();
            return Ok((values.join(JoinKind::Inner, relation, Vec::new()), copies));
        }
        match &relation.op {
            Operator::Join { .. } => self.push_into_join(relation),
            Operator::Union { .. } => self.push_into_union(relation),
            Operator::Aggregate { groups, .. } if groups.is_empty() => {
                let (mut aggregate, zeros) = self.context.with_nullable_counts(relation);
                let inner = self.push_below(&mut aggregate)?;
                let (values, copies) = self.values();
                let joined = values.join(JoinKind::Left, aggregate, same(&copies, &inner));
                Ok((joined.compute(zeros), copies))
            }
            _ => self.push_below(&mut relation).map(|copies| (relation, copies)),
        }
    }

    fn push_below(&mut self, relation: &mut Relation) -> Outcome<Vec<ColumnId>> {
        let (input, copies) = self.push(relation.take_input())?;
        relation.inputs.push(input);
        self.rename(relation.op.scalars_mut(), &copies);
        add_keys(&mut relation.op, copies.iter().copied());
        Ok(copies)
    }

    fn push_into_join(&mut self, mut join: Relation) -> Outcome<Pushed> {
        let (mut right, mut left) = (join.take_input(), join.take_input());
        let Operator::Join { kind, mut on } = join.op else { unreachable!("this is a join") };
        if kind == JoinKind::Inner && !self.reads(&left) {
            std::mem::swap(&mut left, &mut right);
        }
        let (left, copies) = self.push(left)?;
        self.rename(&mut on, &copies);
        if kind != JoinKind::Full && !self.reads(&right) {
            return Ok((left.join(kind, right, on), copies));
        }
        let (right, others) = self.push(right)?;
        on.extend(same(&copies, &others));
        let joined = left.join(kind, right, on);
        if kind != JoinKind::Full {
            return Ok((joined, copies));
        }
        let merged = self.copies();
        let either = |(own, other): (&ColumnId, &ColumnId)| {
            Scalar::template("coalesce({}, {})", [*own, *other].map(Scalar::from))
        };
        let columns = merged.iter().copied().zip(copies.iter().zip(&others).map(either));
        Ok((joined.compute(columns.collect()), merged))
    }

    fn push_into_union(&mut self, mut union: Relation) -> Outcome<Pushed> {
        let Operator::Union { columns, branches } = &mut union.op else {
            unreachable!("this is a union")
        };
        for (input, branch) in std::mem::take(&mut union.inputs).into_iter().zip(branches) {
            let (input, copies) = self.push(input)?;
            self.rename(&mut *branch, &copies);
            branch.extend(copies.into_iter().map(Scalar::from));
            union.inputs.push(input);
        }
        let copies = self.copies();
        columns.extend(&copies);
        Ok((union, copies))
    }
}

fn same(own: &[ColumnId], others: &[ColumnId]) -> Vec<Scalar> {
    own.iter().zip(others).map(|(own, other)| Scalar::from(*own).not_distinct(*other)).collect()
}
