//! Checks the keys that joins have stored against a type that a source's first Parquet file brings.
//!
//! Stored text keys cannot be rewritten, so a join goes on comparing text, in canonical form. A key that
//! was stored in another form would never match, and this check finds such a key before that happens.

use super::snapshot::{Snapshot, Visitor};
use crate::data::{CanonicalText, Column, Text};
use crate::error::Result;
use crate::job::Job;
use crate::ops::shared::keys::Keys;
use crate::ops::shared::state::search::StoredRow;
use crate::ops::stateful::join::JoinSpec;
use crate::plan::problem::Problem;
use crate::plan::{Op, Plan};

/// Fails if the last commit has a stored key that `plan` could not match.
pub fn require_canonical_keys(job: &Job, plan: &Plan) -> Result<()> {
    for (index, (node, op)) in plan.graph.nodes.iter().zip(&plan.ops).enumerate() {
        let Op::Join { spec, .. } = op else { continue };
        if spec.canonical_keys.iter().flatten().all(Option::is_none) {
            continue;
        }
        let layouts = [&spec.left.layout, &spec.right.layout];
        let finders = Snapshot::read(job, |snapshot| {
            snapshot.scan(index, &layouts, || NonCanonicalFinder { spec, found: None })
        })?;
        if let Some((key, canonical)) = finders.into_iter().find_map(|finder| finder.found) {
            let (title, storage) = (&node.title, canonical.storage);
            let message = format!(
                "[{title}] stored the key {key} as text before its type was known to be {storage}, \
                 and would not match it"
            );
            let help = "recompute everything with `watch --rebuild`; naming the key in the \
                        `types` of either source avoids this";
            return job.refuse(vec![Problem::at(&node.span, message).help(help)]);
        }
    }
    Ok(())
}

/// Finds the first key of a log that is not in canonical form.
struct NonCanonicalFinder<'a> {
    spec: &'a JoinSpec,
    found: Option<(String, &'a CanonicalText)>,
}

impl Visitor for NonCanonicalFinder<'_> {
    fn wants(&mut self, _: usize, _: StoredRow) -> bool {
        self.found.is_none()
    }

    fn visit(&mut self, side: usize, row: StoredRow) {
        let spec = self.spec;
        let columns = Keys::columns_of(&Text::from_iter([Some(row.key)]), &spec.key_types);
        for (column, canonical) in columns.iter().zip(&spec.canonical_keys[side]) {
            if let (Column::Text(text), Some(canonical)) = (column, canonical)
                && text.get(0).is_some_and(|key| !canonical.accepts(key))
            {
                self.found.get_or_insert_with(|| (column.describe(0), canonical));
            }
        }
    }
}
