//! The connection to PostgreSQL, on which its source and its sink both build.
//!
//! `address` reads a connection string as libpq does, `session` runs statements without an async runtime in
//! sight, and `failure` tells an outage from a refusal. No message from here holds a password.

mod address;
mod failure;
mod names;
mod passfile;
mod session;
mod tls;

pub use address::Address;
pub use failure::{describe, is_about_a_row};
pub use names::{TableName, check_name, quote};
pub use session::{Connection, Session};
