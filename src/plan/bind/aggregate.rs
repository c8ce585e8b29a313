//! Binds an aggregate's `group_by`, `select` and `having`, and its custom reducer if it has one.
//! The group columns always come first in the output.

use super::schema::{BoundColumn, Schema};
use super::select::SelectItems;
use super::{Binder, Bound, BoundAggregate};
use crate::data::fold_name;
use crate::ops::accumulate::AggregateBinder;
use crate::ops::expr::Expr;
use crate::plan::Mode;
use crate::plan::topology::{Aggregate, Located, Node};

impl Binder<'_> {
    pub(super) fn aggregate(
        &mut self,
        node: &Node,
        aggregate: &Aggregate,
    ) -> Option<(Bound, Schema)> {
        let input = &node.inputs[0];
        let table = self.table_input(node);
        table.iter().for_each(|reason| self.refuse_expiry(node, reason));
        let names = self.input_names(**input);
        self.refuse_ordinals(&aggregate.group_by, **input, &names);
        let mut items = self.items(node, &aggregate.group_by, &names)?.0;
        let mut groups = Vec::new();
        for (index, ((col, expr), _)) in items.iter_mut().enumerate() {
            groups.push((col.name.clone(), std::mem::replace(expr, Expr::column(index, col.ty))));
        }
        let mut bound = BoundAggregate {
            groups: groups.iter().map(|(_, expr)| expr.clone()).collect(),
            placement: aggregate.partitioner.as_ref().and_then(|name| self.placement(name, &items)),
            ..BoundAggregate::default()
        };
        if let Some(name) = &aggregate.reducer {
            items.extend(self.reducer(node, (aggregate, name), (&names, &items), &mut bound)?);
        } else {
            let mut binder = AggregateBinder::new(&names, groups);
            items.extend(self.results(node, &aggregate.select, &items, &mut binder)?);
            let having = aggregate.having.as_ref();
            bound.having = having.and_then(|text| self.check(text, binder.bind_having(text)));
            bound.calls = binder.finish();
            bound.select = items.iter().map(|((_, expr), _)| expr.clone()).collect();
        }
        let columns = self.with_unique_names(items)?.into_iter().map(|(col, _)| col).collect();
        let schema = Schema {
            columns,
            wildcards: Vec::new(),
            position_words: self.schema(**input).position_words
                + usize::from(table.is_some())
                + usize::from(bound.around.is_some()),
            changes: self.mode == Mode::Watch,
            is_grouped: self.mode == Mode::Watch,
        };
        Some((Bound::Aggregate(bound), schema))
    }

    /// Binds `select`. An entry that only repeats a group column is dropped, since people write
    /// those out of SQL habit.
    fn results(
        &mut self,
        node: &Node,
        texts: &[Located<String>],
        groups: &SelectItems,
        binder: &mut AggregateBinder,
    ) -> Option<SelectItems> {
        let bound: Vec<_> =
            texts.iter().map(|text| self.check(text, binder.bind_item(text))).collect();
        let mut results = Vec::new();
        for (text, item) in texts.iter().zip(bound) {
            let (expr, name) = item?;
            let mut groups = groups.iter().map(|(entry, _)| entry);
            if !groups.any(|(col, own)| *own == expr && fold_name(&col.name) == fold_name(&name)) {
                results.push((
                    (BoundColumn::computed(&node.name, &name, &expr), expr),
                    text.span.clone(),
                ));
            }
        }
        Some(results)
    }
}
