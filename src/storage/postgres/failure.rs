//! Sorts the driver's errors by what can be done about them. The codes are those of the appendix
//! "PostgreSQL Error Codes" in the server's manual.

use std::error::Error as _;
use std::io;

use crate::error::Error;

type Failure = tokio_postgres::Error;

/// These codes start those of a lost connection, a standby, an idle session's timeout, a deadlock, a full
/// disk, a lock that is taken, a shutdown, and a fault of the server's system.
const PASSING: [&str; 8] = ["08", "25006", "25P03", "40", "53", "55P03", "57", "58"];
/// These start those of a bad value, a broken constraint, a row past a limit, and a trigger's exception.
const OF_A_ROW: [&str; 4] = ["22", "23", "54", "P0001"];

fn has_code(failure: &Failure, starts: &[&str]) -> bool {
    failure.code().is_some_and(|state| starts.iter().any(|start| state.code().starts_with(start)))
}

/// Whether the server would take a statement's rows, but for some of them.
pub fn is_about_a_row(failure: &Failure) -> bool {
    has_code(failure, &OF_A_ROW)
}

pub fn is_about_tls(failure: &Failure) -> bool {
    io_cause(failure).and_then(io::Error::get_ref).is_some_and(|it| it.is::<rustls::Error>())
}

fn io_cause(failure: &Failure) -> Option<&io::Error> {
    failure.source()?.downcast_ref()
}

pub fn describe(failure: &Failure) -> String {
    let text = match (failure.as_db_error(), failure.source()) {
        (Some(said), _) => [Some(said.message()), said.detail()]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(": "),
        (None, Some(cause)) => format!("{failure}: {cause}"),
        (None, None) => failure.to_string(),
    };
    text.replace(char::is_control, " ")
}

/// `place` names the source or the sink, and `server` its host.
pub fn to_error(failure: &Failure, place: &str, server: &str) -> Error {
    let (place, text) = (place.to_owned(), format!("{server}: {}", describe(failure)));
    // PgBouncer reports a wrong password as a fault of the connection.
    let may_pass = has_code(failure, &PASSING) && !text.contains("authentication failed")
        || failure.is_closed()
        || io_cause(failure).is_some() && !is_about_tls(failure);
    if may_pass {
        Error::Unavailable { place, cause: text }
    } else {
        Error::Refused { place, reason: text }
    }
}
