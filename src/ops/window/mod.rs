//! Window functions and top-N, as pure functions of whole partitions. They keep no state. Each takes
//! a batch in which a partition's rows lie together, in the order of their positions. Rows that tie
//! stay in that order, so a result never depends on the number of workers.

mod bind;
mod frame;
mod function;
mod sorted;
#[cfg(test)]
mod tests;
mod top;
mod windows;

pub use bind::WindowBinder;
pub use top::Top;
pub use windows::{Operands, Windows};

use crate::ops::operator::{Emit, KeyFunction, KeyRows, OpError, Outlet};
use crate::ops::shared::keys::Keyed;

#[derive(Clone, Debug)]
pub enum PartitionFunction {
    Windows(Windows),
    Top(Top),
}

impl PartitionFunction {
    pub fn operands(&self) -> &Operands {
        match self {
            Self::Windows(windows) => &windows.operands,
            Self::Top(top) => &top.operands,
        }
    }

    /// Whether a row that is left out stays out, whatever happens to the input.
    pub fn picks_best_rows(&self) -> bool {
        matches!(self, Self::Top(top) if top.offset == 0 && top.reads_stream)
    }
}

impl KeyFunction for PartitionFunction {
    fn apply(&self, inputs: &[KeyRows], out: &mut Vec<Emit>) -> Result<(), OpError> {
        let (KeyRows { rows, ends }, mut rejected) = (&inputs[0], Vec::new());
        let output = match self {
            Self::Windows(windows) => windows.apply(&rows.batch, ends, &mut rejected),
            Self::Top(top) => top.apply(&rows.batch, ends),
        };
        out.extend(rejected.into_iter().map(Emit::Rejected));
        out.push(Emit::Rows(Outlet::Main, output));
        Ok(())
    }

    fn candidates(&self, rows: &Keyed) -> Option<Vec<u32>> {
        if let Self::Top(top) = self { top.candidates(rows) } else { None }
    }
}
