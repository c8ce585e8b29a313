//! The columns that a topology names, as far as they can be told without any file.

use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;

use super::{Binder, Findings};
use crate::data::fold_name;
use crate::plan::Mode;
use crate::plan::topology::Graph;
use crate::protocol::manifest::SourceColumns;

impl Graph {
    /// By node: the folded names that the topology expects of a source, before any file is seen.
    pub fn expected_columns(self: &Arc<Self>) -> Vec<HashSet<String>> {
        // A name that is not found is assumed of a source whose files may have any column.
        let open = SourceColumns { open: true, ..SourceColumns::default() };
        let columns =
            self.sources().map(|(_, node, _)| (node.name.clone(), open.clone())).collect();
        let findings = RefCell::default();
        Binder::bind_all(self, &columns, Mode::Run, &findings);
        let Findings { named, assumed, .. } = findings.take();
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
