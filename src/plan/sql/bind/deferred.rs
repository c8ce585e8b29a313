//! Computes what a frame's expressions have left for later: subqueries, window functions and `unnest`.
//! Each is added to the relation just before the first expression that reads it.

use super::{Binder, Frame};
use crate::plan::sql::error::{Failure, Outcome};
use crate::plan::sql::predicate::conjuncts;
use crate::plan::sql::relation::{Definitions, Operator, Relation};
use crate::plan::sql::scalar::{ColumnId, ColumnSet, Op, Scalar};

impl Frame {
    pub fn forbid_windows<'a>(
        &self,
        values: impl IntoIterator<Item = &'a Scalar>,
        user: &str,
    ) -> Outcome<()> {
        let windows = self.windows.iter().map(|window| window.id).collect();
        let arrays = self.arrays.iter().map(|it| it.0).collect();
        values.into_iter().try_for_each(|value| {
            self.forbid(value, &windows, &format!("a window function cannot stand in {user}"))
                .map_err(|failure| failure.help("use QUALIFY, or compute it in a subquery"))?;
            self.forbid(value, &arrays, &format!("`unnest` cannot stand in {user}"))
                .map_err(|failure| failure.help("write it in FROM, or in a subquery"))
        })
    }

    /// Forbids aggregates as well as window functions.
    pub fn forbid_calls(&self, values: &[Scalar], user: &str) -> Outcome<()> {
        self.forbid_windows(values, user)?;
        let (calls, message) =
            (self.group_results(), format!("an aggregate cannot stand in {user}"));
        let checked = values.iter().try_for_each(|value| self.forbid(value, &calls, &message));
        checked.map_err(|failure| failure.help("use HAVING, or compute it in a subquery"))
    }

    pub fn group_results(&self) -> ColumnSet {
        self.aggregates.iter().map(|it| it.0).chain(self.groupings.iter().map(|it| it.0)).collect()
    }

    fn forbid(&self, value: &Scalar, columns: &ColumnSet, message: &str) -> Outcome<()> {
        match self.find_use(value, columns) {
            Some(part) => Err(Failure::at(part.place, message)),
            None => Ok(()),
        }
    }

    /// Finds a part of `value` that is one of `columns`, or a subquery that reads one.
    pub fn find_use<'a>(&self, value: &'a Scalar, columns: &ColumnSet) -> Option<&'a Scalar> {
        let mut columns = columns.clone();
        for subquery in &self.subqueries {
            if !subquery.reads().is_disjoint(&columns) {
                columns.insert(subquery.id);
            }
        }
        value.find(&|part| part.as_column().is_some_and(|id| columns.contains(&id)))
    }
}

impl Binder<'_> {
    /// Adds to `relation` the subqueries, window functions and `unnest`s among `wanted`.
    pub(super) fn provide(
        &mut self,
        mut relation: Relation,
        wanted: &ColumnSet,
    ) -> Outcome<Relation> {
        let mut present = relation.columns();
        for id in wanted {
            if !present.contains(id) {
                relation = self.provide_one(relation, *id)?;
                present = relation.columns();
            }
        }
        Ok(relation)
    }

    pub(super) fn provide_for<'a>(
        &mut self,
        relation: Relation,
        values: impl IntoIterator<Item = &'a Scalar>,
    ) -> Outcome<Relation> {
        self.provide(relation, &values.into_iter().flat_map(Scalar::columns).collect())
    }

    fn provide_one(&mut self, relation: Relation, id: ColumnId) -> Outcome<Relation> {
        let frame = self.frame();
        if let Some(subquery) = frame.subqueries.iter().find(|it| it.id == id).cloned() {
            let relation = self.provide(relation, &subquery.reads())?;
            let place = subquery.place;
            return self.context.attach(relation, subquery).map_err(|failure| failure.or_at(place));
        }
        // All arrays run side by side, so they are unnested together.
        if frame.arrays.iter().any(|it| it.0 == id) {
            let arrays = frame.arrays.clone();
            frame.forbid_windows(arrays.iter().map(|it| &it.1), "`unnest`")?;
            let relation = self.provide_for(relation, arrays.iter().map(|it| &it.1))?;
            return Ok(Operator::Unnest(arrays).over([relation]));
        }
        Ok(relation)
    }

    /// Computes all window functions. Those with one partitioning share an operator.
    pub(super) fn compute_windows(&mut self, mut relation: Relation) -> Outcome<Relation> {
        let mut windows = self.frame().windows.clone();
        while let Some(partition) = windows.first().map(|window| window.partition.clone()) {
            let together = windows.extract_if(.., |window| window.partition == partition);
            let calls: Definitions = together.map(|window| (window.id, window.call)).collect();
            relation =
                self.provide_for(relation, calls.iter().map(|it| &it.1).chain(&partition))?;
            relation = relation.window(partition, calls);
        }
        Ok(relation)
    }

    /// Keeps the rows that pass all conditions. Those without subqueries go first, so that a
    /// correlated subquery is computed for no more values than it must be.
    pub(super) fn filter(
        &mut self,
        relation: Relation,
        conditions: Vec<Scalar>,
    ) -> Outcome<Relation> {
        let subqueries: ColumnSet = self.frame().subqueries.iter().map(|it| it.id).collect();
        let (later, plain): (Vec<_>, Vec<_>) =
            conditions.into_iter().flat_map(conjuncts).partition(|it| it.reads_any(&subqueries));
        let mut relation = self.provide_for(relation, &plain)?.filter(plain);
        for condition in later {
            let wanted = condition.op != Op::Not;
            let tested = if wanted { &condition } else { &condition.args[0] }.as_column();
            let subquery = self.frame().subqueries.iter().find(|it| Some(it.id) == tested).cloned();
            relation = match subquery.and_then(|it| Some((it.as_join(wanted)?, it))) {
                Some(((kind, on), subquery)) => {
                    let left = self.provide(relation, &subquery.reads())?;
                    let joined = self.context.join(kind, [left, subquery.relation], on);
                    joined.map_err(|failure| failure.or_at(subquery.place))?
                }
                None => self.provide_for(relation, [&condition])?.filter([condition]),
            };
        }
        Ok(relation)
    }
}
