//! Binds `VALUES` and the set operations.
//!
//! `INTERSECT` and `EXCEPT` group the rows of both sides together, and count each side's. Nulls are
//! thus equal, as SQL asks. With `ALL`, equal rows are numbered first, which tells them apart.

use sqlparser::ast::{self, SetExpr, SetOperator, SetQuantifier, Spanned};

use super::scope::Scope;
use super::{Binder, BoundQuery};
use crate::data::{Type, fold_name};
use crate::ops::expr::{Expr, wider};
use crate::plan::sql::error::{Failure, Outcome, Place};
use crate::plan::sql::relation::{Operator, Relation};
use crate::plan::sql::scalar::{ColumnId, Scalar};

/// An input of a union, with its value for each column.
type Branch = (Relation, Vec<Scalar>);

impl BoundQuery {
    fn into_branch(self) -> Branch {
        (self.relation, self.outputs.iter().map(|(_, id)| (*id).into()).collect())
    }

    fn names(&self) -> Vec<String> {
        self.outputs.iter().map(|(name, _)| name.clone()).collect()
    }

    fn ids(&self) -> Vec<ColumnId> {
        self.outputs.iter().map(|(_, id)| *id).collect()
    }
}

impl Binder<'_> {
    pub(super) fn body(&mut self, body: &SetExpr) -> Outcome<BoundQuery> {
        match body {
            SetExpr::Select(select) => self.select(select, None, true),
            SetExpr::Query(query) => self.query(query),
            SetExpr::Values(values) => {
                self.within(Scope::default(), |binder| binder.values(values))
            }
            SetExpr::SetOperation { op: SetOperator::Union, set_quantifier, .. } => {
                self.union_of(body, *set_quantifier)
            }
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                let sides = [self.body(left)?, self.body(right)?];
                same_width(&sides[0], &sides[1], right)?;
                let keeps_repeats = match set_quantifier {
                    SetQuantifier::All => true,
                    SetQuantifier::Distinct | SetQuantifier::None => false,
                    _ => return Err(Failure::unsupported(right.span(), &format!("{op} BY NAME"))),
                };
                self.compare_sets(sides, *op == SetOperator::Intersect, keeps_repeats)
            }
            _ => Err(Failure::at(body.span(), "only SELECT is supported")),
        }
    }

    /// A run of unions of one kind becomes one union.
    fn union_of(&mut self, mut body: &SetExpr, quantifier: SetQuantifier) -> Outcome<BoundQuery> {
        let mut operands = Vec::new();
        while let SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right } =
            body
            && *set_quantifier == quantifier
        {
            operands.push(&**right);
            body = left;
        }
        let is_by_name = quantifier.to_string().ends_with("BY NAME");
        let mut bounds = vec![self.body(body)?];
        for operand in operands.into_iter().rev() {
            bounds.push(self.body(operand)?);
            if !is_by_name {
                same_width(&bounds[0], &bounds[bounds.len() - 1], operand)?;
            }
        }
        let (names, branches) = match is_by_name {
            true => aligned_by_name(bounds),
            false => (bounds[0].names(), bounds.into_iter().map(BoundQuery::into_branch).collect()),
        };
        let is_distinct = !matches!(quantifier, SetQuantifier::All | SetQuantifier::AllByName);
        let branches = if is_distinct { self.comparable(branches)? } else { branches };
        let mut union = self.union(names, branches)?;
        if is_distinct {
            let ids = union.ids();
            union.relation = union.relation.distinct(&ids);
        }
        Ok(union)
    }

    /// Where rows are compared, untyped text is read as the type of the other sides, as `=` reads it.
    fn comparable(&self, mut branches: Vec<Branch>) -> Outcome<Vec<Branch>> {
        for index in 0..branches[0].1.len() {
            let (mut untyped, mut typed) = (Vec::new(), Vec::new());
            for value in branches.iter_mut().map(|branch| &mut branch.1[index]) {
                let sample = self.context.check(value)?;
                match sample.origin() {
                    Some(_) => untyped.push(value),
                    None if self.context.is_null(value) => {}
                    None => typed.push((sample.ty(), value.clone())),
                }
            }
            if !typed.is_empty() && typed.iter().all(|(ty, _)| *ty != Type::Text) {
                for value in untyped {
                    [*value, _] = self.context.in_one_type([value.clone(), typed[0].1.clone()])?;
                }
            }
        }
        Ok(branches)
    }

    /// Differing types are widened, as the engine's union does, and are text where none holds both.
    fn union(&mut self, names: Vec<String>, branches: Vec<Branch>) -> Outcome<BoundQuery> {
        let (inputs, mut branches): (Vec<_>, Vec<Vec<Scalar>>) = branches.into_iter().unzip();
        let mut outputs = Vec::new();
        for (index, name) in names.into_iter().enumerate() {
            let (mut samples, mut has_numbers) = (Vec::new(), false);
            for value in branches.iter_mut().map(|branch| &mut branch[index]) {
                has_numbers |= self.context.has_numbers(value);
                match self.context.is_null(value) {
                    true => *value = Scalar::null(),
                    false => samples.push(self.context.check(value)?),
                }
            }
            let ty = samples.iter().map(Expr::ty).reduce(|a, b| wider(a, b).unwrap_or(Type::Text));
            let id = match samples.iter().find(|sample| sample.origin().is_some()) {
                Some(untyped) => self.context.add(&name, untyped.clone()),
                None => self.context.add_typed(&name, ty.unwrap_or(Type::Text)),
            };
            self.context.columns[id.0].is_null = samples.is_empty();
            has_numbers |= samples.iter().any(|sample| sample.ty().is_number());
            self.context.columns[id.0].has_numbers =
                has_numbers && self.context.column(id).sample.origin().is_some();
            outputs.push((name, id));
        }
        let columns = outputs.iter().map(|(_, id)| *id).collect();
        Ok(BoundQuery {
            relation: Operator::Union { columns, branches }.over(inputs),
            outputs,
            order: Vec::new(),
        })
    }

    fn compare_sets(
        &mut self,
        sides: [BoundQuery; 2],
        is_intersection: bool,
        keeps_repeats: bool,
    ) -> Outcome<BoundQuery> {
        let (mut names, width) = (sides[0].names(), sides[0].outputs.len());
        names.push("side".into());
        let mut branches = Vec::from(sides.map(BoundQuery::into_branch));
        branches
            .iter_mut()
            .enumerate()
            .for_each(|(side, branch)| branch.1.push(Scalar::literal(side)));
        let branches = self.comparable(branches)?;
        let mut both = self.union(names, branches)?;
        let mut keys = both.ids();
        if keeps_repeats {
            let number = self.context.add_typed("repeat", Type::Integer);
            let partition = keys.iter().map(|&id| id.into()).collect();
            both.relation = both
                .relation
                .window(partition, vec![(number, Scalar::template("row_number() OVER ()", []))]);
            keys.push(number);
        }
        let side = Scalar::from(keys.remove(width));
        let first =
            self.context.define_call("first_side", Scalar::template("min({})", [side.clone()]))?;
        let last = self.context.define_call("last_side", Scalar::template("max({})", [side]))?;
        let wanted = [(first.0, 0), (last.0, u8::from(is_intersection))];
        let groups = keys.into_iter().map(|id| (id, id.into())).collect();
        both.relation = (both.relation.aggregate(groups, vec![first, last]))
            .filter(wanted.map(|(id, side)| Scalar::from(id).infix("=", Scalar::literal(side))));
        both.outputs.truncate(width);
        Ok(both)
    }

    fn values(&mut self, values: &ast::Values) -> Outcome<BoundQuery> {
        let width = values.rows.first().map_or(0, |row| row.content.len());
        let mut rows = Vec::new();
        for row in &values.rows {
            if row.content.len() != width || width == 0 {
                let place = Place::from(row.opening_token.0.span);
                return Err(Failure::at(
                    place,
                    "all rows of VALUES must have the same number of values",
                ));
            }
            rows.push(self.scalars(&row.content)?);
            self.frame().forbid_calls(&rows[rows.len() - 1], "VALUES")?;
        }
        let names = Vec::from_iter((0..width).map(|index| format!("col{index}")));
        if rows.iter().flatten().any(|value| !value.columns().is_empty()) {
            let branch = |row: Vec<Scalar>| {
                let one = self.context.single_row();
                Ok((self.provide_for(one, &row)?, row))
            };
            let branches = rows.into_iter().map(branch).collect::<Outcome<_>>()?;
            return self.union(names, branches);
        }
        let mut outputs = Vec::new();
        for (index, name) in names.into_iter().enumerate() {
            let id = self.values_column(&name, rows.iter().map(|row| &row[index]))?;
            outputs.push((name, id));
        }
        let columns = outputs.iter().map(|(_, id)| *id).collect();
        Ok(BoundQuery {
            relation: Operator::Values { columns, rows }.over([]),
            outputs,
            order: Vec::new(),
        })
    }

    /// The values of a column get one type, as the results of a `CASE` do.
    fn values_column<'a>(
        &mut self,
        name: &str,
        values: impl Iterator<Item = &'a Scalar>,
    ) -> Outcome<ColumnId> {
        let mut kinds: Vec<(Type, &Scalar)> = Vec::new();
        for value in values.filter(|value| !value.is_literal("NULL")) {
            let ty = self.context.check(value)?.ty();
            kinds.extend(kinds.iter().all(|(known, _)| *known != ty).then_some((ty, value)));
        }
        let either = |all, (_, value): (Type, &Scalar)| {
            Scalar::template("coalesce({}, {})", [all, value.clone()])
        };
        let sample = kinds.into_iter().fold(Scalar::null(), either);
        Ok(self.context.define(name, sample)?.0)
    }
}

fn same_width(first: &BoundQuery, other: &BoundQuery, written: &SetExpr) -> Outcome<()> {
    let (expected, own) = (first.outputs.len(), other.outputs.len());
    let message = format!("this side has {own} columns, but the first has {expected}");
    if own == expected { Ok(()) } else { Err(Failure::at(written.span(), message)) }
}

fn aligned_by_name(bounds: Vec<BoundQuery>) -> (Vec<String>, Vec<Branch>) {
    let mut names: Vec<String> = Vec::new();
    for (name, _) in bounds.iter().flat_map(|bound| &bound.outputs) {
        names.extend(
            names.iter().all(|known| fold_name(known) != fold_name(name)).then(|| name.clone()),
        );
    }
    let branch = |BoundQuery { relation, outputs, .. }| {
        let find =
            |name: &String| outputs.iter().find(|(own, _)| fold_name(own) == fold_name(name));
        let values =
            names.iter().map(|name| find(name).map_or_else(Scalar::null, |(_, id)| (*id).into()));
        (relation, values.collect())
    };
    let branches = bounds.into_iter().map(branch).collect();
    (names, branches)
}
