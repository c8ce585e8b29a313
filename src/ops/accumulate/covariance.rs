//! Statistics of pairs of numbers: the covariance, the correlation and the line of best fit. They
//! are built on exact sums, so the order of rows does not change them.

use serde::{Deserialize, Serialize};

use super::binned::BinnedSum;
use super::float::{finite, scaled_comoment};
use super::states::{Aggregate, results};
use crate::data::{Column, Failures, Positions, Scalar};

/// The arguments are `y` and then `x`. A row counts if neither is null.
#[derive(Clone, Copy, Debug)]
pub enum PairStatistic {
    SampleCovariance,
    PopulationCovariance,
    Correlation,
    Slope,
    Intercept,
}

impl PairStatistic {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "covar_samp" => Self::SampleCovariance,
            "covar_pop" => Self::PopulationCovariance,
            "corr" => Self::Correlation,
            "regr_slope" => Self::Slope,
            "regr_intercept" => Self::Intercept,
            _ => return None,
        })
    }

    /// Returns `None` if the rows are too few, or too alike.
    fn of(self, sums: &PairSums) -> Option<f64> {
        let PairSums { count, y, x, yy, xx, xy } = sums;
        let comoment = |first, second, products| scaled_comoment(*count, [first, second], products);
        let over = |above: f64, below: f64| (below > 0.0 || below.is_nan()).then(|| above / below);
        let (rows, both) = (*count as f64, comoment(x, y, xy) + xy.special());
        match self {
            Self::SampleCovariance => over(both, rows * (rows - 1.0)),
            Self::PopulationCovariance => over(both, rows * rows),
            Self::Correlation => {
                let [x, y] = [comoment(x, x, xx), comoment(y, y, yy)].map(|it| it.max(0.0).sqrt());
                over(both, x * y).map(|it| it.clamp(-1.0, 1.0))
            }
            Self::Slope => over(both, comoment(x, x, xx)),
            Self::Intercept => over(y.total() - Self::Slope.of(sums)? * x.total(), rows),
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct PairSums {
    count: u64,
    y: BinnedSum,
    x: BinnedSum,
    yy: BinnedSum,
    xx: BinnedSum,
    xy: BinnedSum,
}

impl Aggregate for PairStatistic {
    type State = PairSums;

    fn adder(&self, args: &[Column], _: &[Positions]) -> impl FnMut(&mut PairSums, usize) {
        let [ys, xs] = [0, 1].map(|arg| f64::values(&args[arg]).unwrap_or_default());
        move |sums, row| {
            if let (Some(&Some(y)), Some(&Some(x))) = (ys.get(row), xs.get(row)) {
                sums.count += 1;
                sums.y.add(y);
                sums.x.add(x);
                sums.yy.add_product(y, y);
                sums.xx.add_product(x, x);
                sums.xy.add_product(x, y);
            }
        }
    }

    fn merge(&self, sums: &mut PairSums, other: &PairSums) {
        sums.count += other.count;
        sums.y.merge(&other.y);
        sums.x.merge(&other.x);
        sums.yy.merge(&other.yy);
        sums.xx.merge(&other.xx);
        sums.xy.merge(&other.xy);
    }

    fn finish<'a>(
        &self,
        states: impl Iterator<Item = &'a PairSums>,
        failures: &mut Failures,
    ) -> Column {
        results(states.map(|sums| self.of(sums).map_or(Ok(None), finite)), failures)
    }
}
