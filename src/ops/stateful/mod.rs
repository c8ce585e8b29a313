//! The operators that sit behind an exchange. Each implements [`Operator`](super::operator::Operator),
//! and none imports another.

pub mod aggregate;
pub mod distinct;
pub mod gather;
pub mod join;
pub mod recompute;
pub mod sort;
pub mod values;
