//! Aggregates that pick the value of one row, even if that value is null: `first`, `last` and
//! `single`. Positions break ties, so the order of arrival never decides.

use std::cmp::Ordering;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::ordered::{Bytes, Ranking, Threshold, heap_size, overwrite};
use super::packed::{Unpacker, pack};
use super::states::{Aggregate, Retraction};
use crate::data::{Column, Failures, Positions, Type};

/// The arguments are the value, the keys of `ranking`, and a marker. A row counts unless its marker
/// is null.
#[derive(Clone)]
pub struct Pick {
    pub ranking: Ranking,
    pub ty: Type,
    /// The row that ranks furthest toward this end is picked.
    pub end: Ordering,
    /// A group with several rows fails.
    pub is_single: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Picked {
    rows: u64,
    key: Bytes,
    /// The value is a packed cell.
    value: Bytes,
    #[serde(skip)]
    threshold: Threshold,
}

impl Pick {
    fn prefers(&self, key: &[u8], picked: &Picked) -> bool {
        picked.rows == 0 || key.cmp(&picked.key) == self.end
    }
}

impl Aggregate for Pick {
    type State = Picked;
    const STARTS_AT_END: bool = true;

    fn retraction(&self) -> Retraction {
        let pick = self.clone();
        let rank = move |args: &[Column], positions: &[Positions], row, key: &mut Vec<u8>| {
            pick.ranking.write(args, positions, row, key);
            // No key is a prefix of another, so inverting the bytes reverses their order.
            key.iter_mut().filter(|_| pick.end.is_gt()).for_each(|byte| *byte = !*byte);
            key.insert(0, 0);
            !args[args.len() - 1].is_null(row)
        };
        if self.is_single { Retraction::Recompute } else { Retraction::Pick(Arc::new(rank)) }
    }

    fn adder(&self, args: &[Column], positions: &[Positions]) -> impl FnMut(&mut Picked, usize) {
        let (mut key, mut value) = (Vec::new(), Vec::new());
        let mut abbreviations = self.ranking.abbreviate(args, positions);
        if self.end.is_gt() {
            abbreviations.iter_mut().for_each(|short| short.0 = !short.0);
        }
        move |picked, row| {
            if args[args.len() - 1].is_null(row) {
                return;
            }
            let short = abbreviations[row];
            if !picked.threshold.rules_out(short) {
                self.ranking.write(args, positions, row, &mut key);
                if picked.threshold.is_beaten_by(short) || self.prefers(&key, picked) {
                    value.clear();
                    pack(&args[0], row, &mut value);
                    overwrite(&mut picked.key, &key);
                    overwrite(&mut picked.value, &value);
                    picked.threshold = Threshold(short);
                }
            }
            picked.rows += 1;
        }
    }

    fn merge(&self, picked: &mut Picked, other: &Picked) {
        if other.rows > 0 && self.prefers(&other.key, picked) {
            (picked.key, picked.value) = (other.key.clone(), other.value.clone());
            picked.threshold = other.threshold;
        }
        picked.rows += other.rows;
    }

    fn finish<'a>(
        &self,
        states: impl Iterator<Item = &'a Picked>,
        failures: &mut Failures,
    ) -> Column {
        let mut values = Unpacker::new(states.size_hint().0);
        for (row, picked) in states.enumerate() {
            if self.is_single && picked.rows > 1 {
                let rows = picked.rows;
                failures.push(row, format!("one value is needed, but there are {rows} rows"));
                values.push(&[]);
            } else {
                values.push_or_fail(&picked.value, failures);
            }
        }
        values.finish(self.ty)
    }

    #[inline]
    fn heap_bytes(picked: &Picked) -> usize {
        heap_size(&picked.key) + heap_size(&picked.value)
    }
}
