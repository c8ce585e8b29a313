//! Finds the columns that a topology expects of each source, before any file is seen. Readers use
//! them to tell a header from a title.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;

use super::{Binder, ColumnUses};
use crate::data::fold_name;
use crate::plan::Mode;
use crate::plan::topology::Graph;
use crate::protocol::manifest::SourceColumns;

impl Graph {
    /// Gives, for each node, the folded names that the topology expects of it as a source.
    pub fn expected_columns(self: &Arc<Self>) -> Vec<HashSet<String>> {
        // Every source is bound as open, so each name that is not found is recorded as one of its
        // columns.
        let open = SourceColumns { open: true, ..SourceColumns::default() };
        let columns =
            self.sources().map(|(_, node, _)| (node.name.clone(), open.clone())).collect();
        let uses = RefCell::default();
        Binder::bind_all(self, &columns, Mode::Run, &uses);
        let ColumnUses { named, assumed, .. } = uses.take();
        let mut expected = vec![HashSet::new(); self.nodes.len()];
        for (node, name) in named.into_iter().chain(assumed) {
            expected[node].insert(fold_name(&name));
        }
        for (node, _, source) in self.sources() {
            let listed = source.read.columns.iter().flatten().chain(&source.optional);
            expected[node].extend(listed.map(|name| fold_name(name)));
        }
        expected
    }
}
