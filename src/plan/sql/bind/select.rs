//! Binds one `SELECT`. Its clauses apply in SQL's order: `FROM`, `WHERE`, `GROUP BY`, `HAVING`, window
//! functions, `QUALIFY`, the select list and `DISTINCT`.

use sqlparser::ast::{self, Spanned};

use super::from::Input;
use super::grouping::Grouping;
use super::outputs::Items;
use super::{Binder, BoundQuery};
use crate::plan::sql::error::{Failure, Outcome};
use crate::plan::sql::relation::{Definitions, Operator, Relation};
use crate::plan::sql::scalar::{ColumnId, Scalar, SortKey};

/// The expressions that apply after `WHERE`.
struct Clauses {
    items: Items,
    having: Vec<Scalar>,
    qualify: Vec<Scalar>,
    order: Vec<SortKey>,
    distinct_on: Vec<Scalar>,
}

impl Binder<'_> {
    pub(super) fn select(
        &mut self,
        select: &ast::Select,
        order: Option<&ast::OrderBy>,
        needs_columns: bool,
    ) -> Outcome<BoundQuery> {
        refuse_foreign_clauses(select)?;
        let Input { relation, scope, order: input_order } = self.from(&select.from)?;
        let is_distinct = matches!(select.distinct, Some(ast::Distinct::Distinct));
        self.within(scope, |binder| {
            let frame = binder.frame();
            (frame.named_windows, frame.input_order) = (select.named_window.clone(), input_order);
            let items = binder.items(select, needs_columns || is_distinct)?;
            let conditions = binder.optional_condition(&select.selection)?;
            binder.frame().forbid_calls(&conditions, "WHERE")?;
            let relation = binder.filter(relation, conditions)?;
            let grouping = binder.group_by(&select.group_by, &items)?;
            let mut clauses = binder.clauses(select, order, items)?;
            let is_grouped = grouping.is_some()
                || select.having.is_some()
                || !binder.frame().group_results().is_empty();
            let relation = match is_grouped {
                true => binder.grouped(relation, grouping, &mut clauses)?,
                false => relation,
            };
            if clauses.order.is_empty() && !is_grouped && !is_distinct {
                clauses.order = binder.frame().input_order.clone();
            }
            binder.project(relation, clauses, is_distinct)
        })
    }

    /// Orders the result of a set operation, or of a query in brackets.
    pub(super) fn ordered(
        &mut self,
        bound: BoundQuery,
        order: &ast::OrderBy,
    ) -> Outcome<BoundQuery> {
        let items =
            Items::from_iter(bound.outputs.iter().map(|(name, id)| (name.clone(), (*id).into())));
        self.within(super::scope::Scope::of(None, &bound.outputs), |binder| {
            let order = binder.order_by(order, &items)?;
            let values = Vec::from_iter(order.iter().map(|key| key.value.clone()));
            binder.frame().forbid_calls(&values, "this ORDER BY")?;
            let (having, qualify, distinct_on) = Default::default();
            binder.project(
                bound.relation,
                Clauses { items, having, qualify, order, distinct_on },
                false,
            )
        })
    }

    fn optional_condition(&mut self, expr: &Option<ast::Expr>) -> Outcome<Vec<Scalar>> {
        expr.as_ref().map_or(Ok(Vec::new()), |expr| self.condition(expr))
    }

    fn clauses(
        &mut self,
        select: &ast::Select,
        order: Option<&ast::OrderBy>,
        items: Items,
    ) -> Outcome<Clauses> {
        let having = self.optional_condition(&select.having)?;
        self.frame().forbid_windows(&having, "HAVING")?;
        let qualify = self.optional_condition(&select.qualify)?;
        let order = order.map_or(Ok(Vec::new()), |order| self.order_by(order, &items))?;
        let mut distinct_on = Vec::new();
        if let Some(ast::Distinct::On(keys)) = &select.distinct {
            distinct_on =
                keys.iter().map(|key| self.output_or_value(key, &items)).collect::<Outcome<_>>()?;
        }
        Ok(Clauses { items, having, qualify, order, distinct_on })
    }

    fn grouped(
        &mut self,
        relation: Relation,
        grouping: Option<Grouping>,
        clauses: &mut Clauses,
    ) -> Outcome<Relation> {
        let (relation, groups) = self.group(relation, grouping)?;
        let Clauses { items, having, qualify, order, distinct_on } = clauses;
        for index in 0..items.len() {
            let (earlier, rest) = items.split_at_mut(index);
            self.regroup(&mut rest[0].1, &groups, earlier)?;
        }
        let keys = order.iter_mut().map(|key| &mut key.value);
        for value in having.iter_mut().chain(qualify).chain(distinct_on).chain(keys) {
            self.regroup(value, &groups, items)?;
        }
        self.frame().forbid_windows(&*having, "HAVING")?;
        Ok(relation)
    }

    fn project(
        &mut self,
        relation: Relation,
        clauses: Clauses,
        is_distinct: bool,
    ) -> Outcome<BoundQuery> {
        let Clauses { items, having, qualify, mut order, distinct_on } = clauses;
        let relation = self.filter(relation, having)?;
        let relation = self.compute_windows(relation)?;
        let relation = self.filter(relation, qualify)?;
        let values = items.iter().map(|it| &it.1).chain(order.iter().map(|key| &key.value));
        let relation = self.provide_for(relation, values.chain(&distinct_on))?;

        let (present, mut computed) = (relation.columns(), Definitions::new());
        let mut column = |name: Option<&str>, value: &Scalar| -> Outcome<ColumnId> {
            let known = computed.iter().find(|(_, known)| known == value).map(|it| it.0);
            if let Some(id) = value.as_column().filter(|id| present.contains(id)).or(known) {
                return Ok(id);
            }
            let name = name.map_or_else(|| self.context.describe(value), str::to_owned);
            computed.push(self.context.define(&name, value.clone())?);
            Ok(computed[computed.len() - 1].0)
        };
        let output =
            |(name, value): &(String, Scalar)| Ok((name.clone(), column(Some(name), value)?));
        let outputs: Vec<_> = items.iter().map(output).collect::<Outcome<_>>()?;
        for key in &mut order {
            key.value = column(None, &key.value)?.into();
        }
        let mut partition = Vec::new();
        for key in &distinct_on {
            partition.push(Scalar::from(column(None, key)?));
        }
        let mut relation = relation.compute(computed);

        let ids = Vec::from_iter(outputs.iter().map(|(_, id)| *id));
        if is_distinct
            && order.iter().all(|key| ids.iter().any(|id| key.value.as_column() == Some(*id)))
        {
            relation = relation.distinct(&ids);
        } else if is_distinct || !partition.is_empty() {
            partition.extend(ids.iter().filter(|_| is_distinct).map(|&id| Scalar::from(id)));
            relation = Operator::Top { partition, order: order.clone(), limit: Some(1), offset: 0 }
                .over([relation]);
        }
        Ok(BoundQuery { relation, outputs, order })
    }
}

/// sqlparser accepts these clauses of other dialects anywhere.
fn refuse_foreign_clauses(select: &ast::Select) -> Outcome<()> {
    let clauses = [
        (select.top.is_some(), "TOP"),
        (select.into.is_some(), "INTO"),
        (select.exclude.is_some(), "EXCLUDE without `*`"),
        (!select.lateral_views.is_empty(), "LATERAL VIEW"),
        (select.prewhere.is_some(), "PREWHERE"),
        (!select.connect_by.is_empty(), "CONNECT BY"),
        (!select.cluster_by.is_empty(), "CLUSTER BY"),
        (!select.distribute_by.is_empty(), "DISTRIBUTE BY"),
        (!select.sort_by.is_empty(), "SORT BY"),
        (
            select.value_table_mode.is_some() || select.select_modifiers.is_some(),
            "this form of SELECT",
        ),
    ];
    match clauses.iter().find(|(is_there, _)| *is_there) {
        Some((_, name)) => Err(Failure::unsupported(select.span(), name)),
        None => Ok(()),
    }
}
