//! Where sinks write. Output is staged in a hidden folder on the sink's own file system, and is
//! published from there.

mod append;
mod backup;
mod callback;
mod place;
mod publish;
mod spool;
mod widen;

pub use backup::set_aside;
pub use callback::deliver;
pub use place::{Place, Tenant};
pub use publish::{Publisher, print, write_to_pipe};
pub use spool::{Framing, Part, Spool};
pub use widen::widen;

use crate::error::Error;
use crate::format::WriteFault;

/// `place` is a sink's path, or `-`.
pub fn write_error(place: &str, fault: WriteFault) -> Error {
    let place = if place == "-" { "standard output" } else { place };
    match fault {
        WriteFault::Io(error) if error.kind() == std::io::ErrorKind::BrokenPipe => {
            Error::OutputClosed
        }
        WriteFault::Io(source) => Error::Io { action: "write", path: place.into(), source },
        other => Error::Unwritable { place: place.to_owned(), reason: other.to_string() },
    }
}
