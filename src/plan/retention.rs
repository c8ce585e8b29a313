//! What a source with `corrections` retains in `watch`.

use crate::data::Micros;
use crate::ops::shared::state::StoredColumn;

#[derive(Debug)]
pub struct RetentionPlan {
    /// Rows are retained for this long, which is [`Micros::MAX`] for ever.
    pub keep: Micros,
    /// Only the columns that are read downstream are retained, and so only those are compared.
    pub columns: Vec<StoredColumn>,
    /// A result can depend on the order of the rows, so a replacement must reproduce it exactly.
    pub is_ordered: bool,
}
