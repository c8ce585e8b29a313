//! Objects in S3 buckets, and what joinflow builds from them: inputs that are read twice but fetched
//! once (`download`), output that appears at a commit (`upload`), a lock (`lease`) and a state
//! (`mirror`).
//!
//! All of those use `objects`, which uses a `store`. Only `s3` knows the protocol, and only `s3` needs
//! the Cargo feature of that name.

pub mod download;
pub mod lease;
pub mod mirror;
pub mod objects;
#[cfg(feature = "s3")]
mod s3;
pub mod scratch;
pub mod segments;
pub mod store;
pub mod upload;
mod url;

pub use url::ObjectUrl;
