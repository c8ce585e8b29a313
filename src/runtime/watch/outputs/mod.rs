//! What `watch` asks of its sinks from one commit to the next.
//!
//! The sinks themselves stage and publish. This module decides which of them a commit claims for this
//! state, whether its rows replace or follow the earlier ones (`staging`), when a large table is written
//! (`tables`), and when a part that has been growing is published (`rolling`). It also keeps the rows of
//! the tables that no aggregate can repeat (`stored`), and tells which commit each database has (`mirrors`).

mod mirrors;
mod rolling;
mod staging;
mod stored;
mod tables;

pub use rolling::Rolling;
pub use staging::Outputs;
