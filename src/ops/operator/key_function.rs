//! The interface of an operator that is a plain function of each key's rows. One general operator
//! stores those rows, and keeps the function's result current.

use std::fmt::Debug;

use super::message::Emit;
use crate::ops::shared::error::OpError;
use crate::ops::shared::keys::Keyed;

/// Computes the output of some keys from all of their rows.
///
/// A key's output must depend on nothing but its rows, and no two rows of one outlet may have the
/// same position.
pub trait KeyFunction: Debug + Send + Sync {
    /// `inputs` has an entry for each port, with the same keys in the same order. Only
    /// [`Emit::Rows`] and [`Emit::Rejected`] count.
    fn apply(&self, inputs: &[KeyRows], out: &mut Vec<Emit>) -> Result<(), OpError>;

    /// Picks from any batch of the input the rows that may still matter, ahead of the exchange.
    /// `None` stands for all of them.
    fn candidates(&self, _rows: &Keyed) -> Option<Vec<u32>> {
        None
    }
}

/// The rows of some keys. A key's rows stand together, in the order of their positions.
pub struct KeyRows {
    pub rows: Keyed,
    /// Each key's rows end at this index, and start where those of the key before it end.
    pub ends: Vec<usize>,
}

impl KeyRows {
    pub fn ranges(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        std::iter::once(&0).chain(&self.ends).zip(&self.ends).map(|(&start, &end)| start..end)
    }
}
