//! Binds a window node and a top node. In `watch` the output of either is a table, since a new row
//! can change what the other rows of its partition give.

use super::schema::Schema;
use super::{Binder, Bound, BoundWindow};
use crate::ops::expr;
use crate::ops::window::{self, PartitionFunction, WindowBinder};
use crate::plan::Mode;
use crate::plan::topology::{Node, Top, Window};

impl Binder<'_> {
    pub(super) fn window(&mut self, node: &Node, window: &Window) -> Option<(Bound, Schema)> {
        let input = *node.inputs[0];
        let names = self.input_names(input).before_select(&window.select);
        let keys = self.exprs(&window.partitioning.keys, &names).unwrap_or_default();
        let mut binder = WindowBinder::new(&names, self.schema(input).columns.len());
        let (select, schema) =
            self.select_with(node, &window.select, &names, &mut |text| binder.bind_item(text))?;
        window.qualify.iter().for_each(|text| _ = self.check(text, binder.bind_qualify(text)));
        let function = PartitionFunction::Windows(binder.finish());
        Some((Bound::Window(BoundWindow { keys, function, select }), self.as_table(node, schema)))
    }

    pub(super) fn top(&mut self, node: &Node, top: &Top) -> Option<(Bound, Schema)> {
        let input = *node.inputs[0];
        let names = self.input_names(input);
        let keys = self.exprs(&top.partitioning.keys, &names).unwrap_or_default();
        self.refuse_ordinals(&top.order_by, input, &names);
        let dates = expr::AmbiguousDates::Rejected;
        let order =
            top.order_by.iter().map(|text| self.check(text, expr::bind_order(text, &names, dates)));
        let (order, width) = (order.flatten().collect(), names.entries.len());
        let function =
            PartitionFunction::Top(window::Top::new(width, order, top.offset, top.limit));
        let (select, schema) = self.select(node, &[], &names)?;
        Some((Bound::Window(BoundWindow { keys, function, select }), self.as_table(node, schema)))
    }

    /// Each row keeps the position that it had in the node's input.
    fn as_table(&self, node: &Node, schema: Schema) -> Schema {
        let position_words = self.schema(*node.inputs[0]).position_words;
        Schema { position_words, changes: self.mode == Mode::Watch, ..schema }
    }
}
