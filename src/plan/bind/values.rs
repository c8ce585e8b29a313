//! Binds literal rows. Their expressions are evaluated here, and each column gets the one type that
//! holds all of its values.

use super::schema::{BoundColumn, Schema};
use super::{Binder, Bound};
use crate::data::Batch;
use crate::ops::expr::{self, ExprError};
use crate::plan::topology::{Node, Values};

impl Binder<'_> {
    pub(super) fn values(&mut self, node: &Node, values: &Values) -> Option<(Bound, Schema)> {
        let (names, width) = (self.names(&node.name, &Schema::default()), values.columns.len());
        let mut by_column = vec![Vec::new(); width];
        for text in &values.rows {
            let row = expr::bind_list(text, &names).and_then(|row| match row.len() {
                len if len == width => Ok(row),
                len => {
                    Err(ExprError::new(format!("this row has {len} values for {width} columns")))
                }
            });
            let row = self.check(text, row)?;
            by_column.iter_mut().zip(row).for_each(|(column, value)| column.push(value));
        }
        let (mut batch, mut items) =
            (Batch { rows: values.rows.len(), ..Batch::default() }, Vec::new());
        for (name, constants) in values.columns.iter().zip(by_column) {
            let (column, like) = self.check(name, expr::column_of_constants(constants))?;
            batch.columns.push(column);
            items.push(((BoundColumn::computed(&node.name, name, &like), like), name.span.clone()));
        }
        let columns = self.with_unique_names(items)?.into_iter().map(|(col, _)| col).collect();
        Some((Bound::Values(batch), Schema { columns, position_words: 1, ..Schema::default() }))
    }
}
