//! The steps of an operator chain. Each works on the batch in hand, and keeps nothing past an epoch.

pub mod changelog;
pub mod partition;
pub mod pick;
pub mod project;
pub mod shuffle;
pub mod unnest;
