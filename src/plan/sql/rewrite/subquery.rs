//! Turns a subquery in an expression into joins.
//!
//! A test that a row simply has to pass becomes a semi or an anti join. Anywhere else the subquery is
//! reduced to aggregates, which have exactly one row, and those are joined to the outer rows. The
//! result is then a column, which is null exactly where SQL says so.

use crate::plan::sql::context::Context;
use crate::plan::sql::error::{Outcome, Place};
use crate::plan::sql::relation::{Definitions, JoinKind, Operator, Relation};
use crate::plan::sql::scalar::{ColumnId, ColumnSet, Scalar};

#[derive(Clone)]
pub struct Subquery {
    /// Expressions name the result by this column.
    pub id: ColumnId,
    pub relation: Relation,
    pub outputs: Vec<ColumnId>,
    pub kind: SubqueryKind,
    pub place: Place,
}

#[derive(Clone)]
pub enum SubqueryKind {
    Value,
    Exists,
    /// `operands operator ANY (subquery)`. Only `=`, which is `IN`, takes several operands.
    Any {
        operator: &'static str,
        operands: Vec<Scalar>,
    },
}

impl Subquery {
    /// Gives the columns of the outer query that the result depends on.
    pub fn reads(&self) -> ColumnSet {
        let mut columns = self.relation.free_columns();
        if let SubqueryKind::Any { operands, .. } = &self.kind {
            operands.iter().for_each(|operand| operand.add_columns(&mut columns));
        }
        columns
    }

    pub fn each_scalar(&mut self, visit: &mut impl FnMut(&mut Scalar)) {
        self.relation.each_scalar(visit);
        if let SubqueryKind::Any { operands, .. } = &mut self.kind {
            operands.iter_mut().for_each(visit);
        }
    }

    /// Gives the join that keeps the rows for which the result is `wanted`, if there is one.
    pub fn as_join(&self, wanted: bool) -> Option<(JoinKind, Vec<Scalar>)> {
        match (&self.kind, wanted) {
            (SubqueryKind::Exists, true) => Some((JoinKind::Semi, Vec::new())),
            (SubqueryKind::Exists, false) => Some((JoinKind::Anti, Vec::new())),
            (SubqueryKind::Any { operator: "=", operands }, true) => {
                Some((JoinKind::Semi, equalities(operands, &self.outputs)))
            }
            _ => None,
        }
    }
}

/// Removes the operators at the top of a relation that cannot change whether it has a row.
pub fn for_existence(mut relation: Relation) -> Relation {
    loop {
        match &relation.op {
            Operator::Compute(_)
            | Operator::Window { .. }
            | Operator::Top { limit: None | Some(1..), offset: 0, .. } => {}
            Operator::Aggregate { groups, .. } if !groups.is_empty() => {}
            _ => return relation,
        }
        relation = relation.take_input();
    }
}

fn equalities(operands: &[Scalar], outputs: &[ColumnId]) -> Vec<Scalar> {
    operands.iter().zip(outputs).map(|(operand, id)| operand.clone().infix("=", *id)).collect()
}

fn any_null(values: impl IntoIterator<Item = Scalar>) -> Scalar {
    Scalar::any(values.into_iter().map(Scalar::test_null))
}

impl Context {
    /// Adds the subquery's result to `outer`, as the column `subquery.id`.
    pub fn attach(&mut self, outer: Relation, subquery: Subquery) -> Outcome<Relation> {
        let Subquery { id, relation, outputs, kind, .. } = subquery;
        let mut joined = Attachment { context: self, one_row: Vec::new() };
        let value = match kind {
            SubqueryKind::Value if relation.has_one_row() => {
                joined.one_row.push(relation);
                outputs[0].into()
            }
            // Several rows are a fault only for an outer row that asks for them.
            SubqueryKind::Value if !relation.free_columns().is_empty() => {
                let [rows, value] =
                    joined.aggregate(relation, ["count(*)", "any_value({})"], outputs[0])?;
                let template =
                    "CASE WHEN assert({} <= 1, 'a subquery has more than one row') THEN {} END";
                Scalar::template(template, [rows, value])
            }
            SubqueryKind::Value => {
                let [only] = joined.aggregate(relation, ["single({})"], outputs[0])?;
                only
            }
            SubqueryKind::Exists => joined.exists(relation)?,
            SubqueryKind::Any { operator, operands } => {
                let relation = joined.context.share(relation)?;
                let [found, unknown] = match &operands[..] {
                    [operand] => joined.compare(relation, operand, operator, outputs[0])?,
                    _ => joined.compare_rows(relation, &operands, &outputs)?,
                };
                let template = "CASE WHEN {} THEN TRUE WHEN {} THEN NULL ELSE FALSE END";
                Scalar::template(template, [found, unknown])
            }
        };
        let mut relation = outer;
        for right in joined.one_row {
            relation = self.join(JoinKind::Inner, [relation, right], Vec::new())?;
        }
        Ok(relation.compute(vec![(id, value)]))
    }
}

/// Collects the relations of one row from which a subquery's result is computed.
struct Attachment<'a> {
    context: &'a mut Context,
    one_row: Vec<Relation>,
}

impl Attachment<'_> {
    /// Each template is a call of `column`, or `count(*)`.
    fn aggregate<const N: usize>(
        &mut self,
        relation: Relation,
        templates: [&str; N],
        column: ColumnId,
    ) -> Outcome<[Scalar; N]> {
        let mut calls = Definitions::new();
        for template in templates {
            let args = Vec::from_iter(template.contains("{}").then(|| column.into()));
            let call = Scalar::template(template, args);
            calls.push(self.context.define_call(&self.context.describe(&call), call)?);
        }
        let results = std::array::from_fn(|index| calls[index].0.into());
        self.one_row.push(relation.aggregate(Vec::new(), calls));
        Ok(results)
    }

    fn exists(&mut self, relation: Relation) -> Outcome<Scalar> {
        let call = self.context.define_call("matches", Scalar::template("count(*)", []))?;
        let test = Scalar::from(call.0).infix(">", Scalar::literal(0));
        self.one_row.push(relation.aggregate(Vec::new(), vec![call]));
        Ok(test)
    }

    /// Gives a test of whether the comparison is true for some row, and a test of whether it is
    /// otherwise null for some row.
    fn compare(
        &mut self,
        relation: Relation,
        operand: &Scalar,
        operator: &'static str,
        column: ColumnId,
    ) -> Outcome<[Scalar; 2]> {
        let against = |value: Scalar| operand.clone().infix(operator, value);
        let found = match operator {
            "=" => self.exists(relation.clone().filter([against(column.into())]))?,
            "<>" => {
                let calls = ["count(DISTINCT {})", "any_value({})"];
                let [count, any] = self.aggregate(relation.clone(), calls, column)?;
                let has_several = count.infix(">", Scalar::literal(1));
                Scalar::any([
                    Scalar::all([has_several, !operand.clone().test_null()]),
                    against(any),
                ])
            }
            _ => {
                let call = if operator.starts_with('<') { "max({})" } else { "min({})" };
                let [extreme] = self.aggregate(relation.clone(), [call], column)?;
                against(extreme)
            }
        };
        let [rows, values] = self.aggregate(relation, ["count(*)", "count({})"], column)?;
        let has_rows = rows.clone().infix(">", Scalar::literal(0));
        let is_null = Scalar::all([has_rows, operand.clone().test_null()]);
        Ok([found, Scalar::any([values.infix("<", rows), is_null])])
    }

    /// Works like [`Self::compare`] for `(a, b) IN (subquery)`. Only rows with a null are compared
    /// without a key.
    fn compare_rows(
        &mut self,
        relation: Relation,
        operands: &[Scalar],
        outputs: &[ColumnId],
    ) -> Outcome<[Scalar; 2]> {
        let equal = Scalar::all(equalities(operands, outputs));
        let found = self.exists(relation.clone().filter([equal.clone()]))?;
        let mut unknown = Vec::new();
        for side in [any_null(operands.to_vec()), any_null(outputs.iter().map(|&id| id.into()))] {
            unknown.push(self.exists(relation.clone().filter([side, equal.clone().test_null()]))?);
        }
        Ok([found, Scalar::any(unknown)])
    }
}
