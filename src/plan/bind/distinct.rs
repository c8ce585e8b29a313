//! Binds a distinct's keys. Its output is a table if its input is, or if a later row can take the place
//! of an earlier one.

use super::schema::Schema;
use super::source::DELIVERY_COLUMN;
use super::{Binder, Bound};
use crate::ops::expr::Expr;
use crate::ops::stateless::pick::Pick;
use crate::plan::Mode;
use crate::plan::topology::{Distinct, Node};

impl Binder<'_> {
    pub(super) fn distinct(&mut self, node: &Node, distinct: &Distinct) -> Option<(Bound, Schema)> {
        let input = *node.inputs[0];
        let keys = self.exprs(&distinct.on, &self.input_names(input)).unwrap_or_default();
        let replaces = self.mode == Mode::Watch && distinct.pick != Pick::First;
        let reason = self.table_input(node).or(replaces.then(|| "`pick` makes it a table".into()));
        reason.iter().for_each(|reason| self.refuse_expiry(node, reason));
        let schema =
            Schema { changes: reason.is_some(), is_grouped: false, ..self.schema(input).clone() };
        let is_file = |index: &usize| {
            !schema.columns[*index].is_shown()
                && schema.columns[*index].own_name() == DELIVERY_COLUMN
        };
        let file =
            (0..schema.columns.len()).find(is_file).filter(|_| distinct.pick == Pick::LastFile);
        if distinct.pick == Pick::LastFile && file.is_none() {
            let message = format!(
                "the rows of `{}` do not each come from one file",
                self.graph.edge_name(input)
            );
            self.report(
                node.span_of("pick"),
                message,
                "put the distinct before the aggregate or the mapper",
            );
        }
        let file = file.map(|index| Expr::column(index, schema.columns[index].ty));
        Some((Bound::Distinct { keys, file }, schema))
    }
}
