//! Gives each scalar type a total order, for comparisons and for `min` and `max`.

use std::cmp::Ordering;

use crate::data::{Date, Decimal, Scalar, Timestamp};

/// Values rank as in SQL, where NaN equals itself and follows every number.
pub trait Ranked: Scalar {
    fn rank(self, other: Self) -> Ordering;

    /// Chooses between equal values such as `1.5` and `1.50`, so that the order of rows never does.
    fn outranks_equal(self, _other: Self) -> bool {
        false
    }

    /// Whether this is further toward `end` than `other`.
    #[inline]
    fn beats(self, other: Self, end: Ordering) -> bool {
        let order = self.rank(other);
        order == end || (order.is_eq() && self.outranks_equal(other))
    }
}

macro_rules! ranked_by_ord {
    ($($ty:ty),*) => {$(
        impl Ranked for $ty {
            #[inline]
            fn rank(self, other: Self) -> Ordering {
                self.cmp(&other)
            }
        }
    )*};
}

ranked_by_ord!(i64, bool, Date, Timestamp);

impl Ranked for Decimal {
    #[inline]
    fn rank(self, other: Self) -> Ordering {
        self.cmp(&other)
    }

    fn outranks_equal(self, other: Self) -> bool {
        self.scale() > other.scale()
    }
}

impl Ranked for f64 {
    #[inline]
    fn rank(self, other: Self) -> Ordering {
        if self.is_nan() | other.is_nan() {
            std::hint::cold_path();
            return self.is_nan().cmp(&other.is_nan());
        }
        // `partial_cmp` branches on the outcome, which is often hard to predict.
        (self > other).cmp(&(self < other))
    }

    fn outranks_equal(self, other: Self) -> bool {
        self.total_cmp(&other).is_gt()
    }
}
