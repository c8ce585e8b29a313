//! What one pass over a join's left rows has to know of the passes before and after it.

use foldhash::HashSet;

use crate::ops::shared::state::Ref;
use crate::ops::stateful::join::spec::{JoinSpec, Match};

/// A pass probes the left rows against one part of the right side. Only a bucket too large for
/// memory takes several.
#[derive(Default)]
pub struct ProbePass {
    /// The epoch's left rows were put in the store, instead of being probed as they came.
    pub stores_first: bool,
    /// The left rows will meet more of the right side in this epoch.
    pub has_next: bool,
    /// The condition failed on these rows in an earlier pass.
    pub failed: HashSet<Ref>,
}

impl ProbePass {
    /// Says whether a key's waiting rows can be released in order, and only as far as needed.
    pub(super) fn may_sort(&self, spec: &JoinSpec) -> bool {
        let is_ordered =
            matches!(spec.matching, Match::Once | Match::Asof) && spec.prefer.is_empty();
        is_ordered && !self.has_next && self.failed.is_empty()
    }
}
