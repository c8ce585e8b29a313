//! The faults that the parts of the Parquet reader share. A fault of ours that passes through the
//! library comes back unchanged, and any error of the library's own means that the file is damaged.

use parquet::errors::ParquetError;

use crate::data::Span;
use crate::format::{Fault, Format};

pub(super) fn damaged(reason: &str) -> Fault {
    Fault::damaged(Format::Parquet, reason)
}

impl From<ParquetError> for Fault {
    fn from(error: ParquetError) -> Self {
        let error = match error {
            ParquetError::External(inner) => match inner.downcast() {
                Ok(fault) => return *fault,
                Err(inner) => ParquetError::External(inner),
            },
            other => other,
        };
        damaged(error.to_string().trim_start_matches("Parquet error: "))
    }
}

/// Bounds the text of one column, since a small file can repeat a large value in every entry of a list.
pub(super) fn check_size(bytes: usize) -> Result<(), Fault> {
    if bytes > Span::MAX_LEN {
        Err(Fault::TooLarge { what: "one column of a batch of rows", limit: Span::MAX_LEN + 1 })
    } else {
        Ok(())
    }
}
