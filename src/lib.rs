//! Watches folders, joins and aggregates the files that arrive, and writes the results exactly once.

pub mod data;
pub mod format;
pub mod ops;
