//! Every access to a file.

pub mod after;
pub mod disk;
pub mod input;
pub mod ledger;
pub mod log;
pub mod memory;
pub mod notify;
pub mod output;
pub mod scan;
pub mod state;
pub mod temp;
