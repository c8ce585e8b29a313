//! Picks the rows of each key that a `distinct` passes on, given all rows of that key.

use crate::data::Scalar;
use crate::ops::operator::{Emit, KeyFunction, KeyRows, OpError, Outlet};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pick {
    First,
    Last,
    /// All rows pass that came in the key's latest file. The rows' last column has each one's
    /// file, as a number that grows with the file's rank.
    LastFile,
}

impl KeyFunction for Pick {
    fn apply(&self, inputs: &[KeyRows], out: &mut Vec<Emit>) -> Result<(), OpError> {
        let (batch, mut picked) = (&inputs[0].rows.batch, Vec::new());
        let files = batch.columns.last().and_then(i64::values).unwrap_or_default();
        for key in inputs[0].ranges() {
            match self {
                Self::First => picked.push(key.start),
                Self::Last => picked.push(key.end - 1),
                Self::LastFile => {
                    let latest = files.get(key.clone()).and_then(|files| files.iter().max());
                    picked.extend(key.filter(|&row| files.get(row) == latest));
                }
            }
        }
        let mut rows = batch.take(&Vec::from_iter(picked.into_iter().map(|row| row as u32)));
        rows.columns.truncate(batch.columns.len() - usize::from(*self == Self::LastFile));
        out.push(Emit::Rows(Outlet::Main, rows));
        Ok(())
    }
}
