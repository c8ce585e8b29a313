//! Stops a join whose keys would make more pairs than `--max-pairs`, before it writes them.

use super::probe::Pairs;
use super::shards::Shards;
use crate::ops::operator::OpError;
use crate::ops::shared::keys::Keys;
use crate::ops::shared::state::Hit;
use crate::ops::stateful::join::spec::JoinSpec;

/// A join that has a condition and no key may test this many pairs for each one that it may emit.
const TESTS_PER_PAIR: u64 = 100;

/// A key's pairs are not counted if it has so few right rows that it would stay within the limit even
/// with this many left rows. Its output then only grows as its input does.
const LEFT_ROWS: u64 = 5_000_000;
const FEW_ROWS: u64 = 20;

impl JoinSpec {
    pub fn limits_pairs(&self) -> bool {
        (self.streaming || self.key_types.is_empty())
            && self.meets_every_partner()
            && self.kind.emits_pairs()
    }

    /// The pairs of a key with no more right rows than this are not counted.
    pub fn uncounted_rows(&self) -> usize {
        (self.max_pairs / LEFT_ROWS).clamp(1, FEW_ROWS) as usize
    }

    pub fn tests_per_pair(&self) -> u64 {
        if self.key_types.is_empty() && self.condition.is_some() { TESTS_PER_PAIR } else { 1 }
    }
}

impl Shards {
    /// Counts the pairs that have passed the condition of a join without a key.
    pub fn check_passed_pairs(&self, spec: &JoinSpec, pairs: &Pairs) -> Result<(), OpError> {
        let Some(&hit) = pairs.right.first().filter(|_| spec.tests_per_pair() > 1) else {
            return Ok(());
        };
        let is_over =
            spec.limits_pairs() && self.count_passed(hit, pairs.left.len()) > spec.max_pairs;
        if is_over { Err(OpError::CrossJoin { limit: spec.max_pairs }) } else { Ok(()) }
    }

    /// Counts and returns the pairs that `left_rows` will make with the key of `row`.
    pub fn check_pair_limit(
        &mut self,
        spec: &JoinSpec,
        head: Hit,
        only_fresh: bool,
        left_rows: u64,
        keys: &Keys,
        row: usize,
    ) -> Result<u64, OpError> {
        let (pairs, total) = self.count_pairs(head, only_fresh, left_rows, spec.uncounted_rows());
        match spec.max_pairs.saturating_mul(spec.tests_per_pair()) {
            limit if total <= limit => Ok(pairs),
            limit if spec.key_types.is_empty() => Err(OpError::CrossJoin { limit }),
            limit => Err(OpError::TooManyPairs { key: keys.describe(row, &spec.key_types), limit }),
        }
    }
}
