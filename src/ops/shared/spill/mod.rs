//! The memory budget, and the temporary files that take what does not fit in it.

mod budget;
mod runs;
mod temp_file;

pub use budget::{Budget, Reservation};
pub use runs::{SpillReader, SpillWriter, SpilledRuns};
pub use temp_file::{Disk, ReadAhead, TempFile};
