//! Which rows of a join match, given every right row that a left row could meet. Nothing here knows
//! where those rows came from, so memory, disk and a cluster all use this one kernel.

mod limit;
mod misses;
mod order;
mod pass;
mod preference;
mod probe;
mod prober;
mod release;
mod shard;
mod shards;
mod state;
mod unmatched;

pub use order::{AsofTime, Orders, SortedRuns};
pub use pass::ProbePass;
pub use probe::{Probe, Verdict, pair_batch};
pub use prober::Prober;
pub use shard::Shard;
pub use shards::Shards;
pub use state::{JoinState, side_of};
pub use unmatched::{UnmatchedCause, padded, show_unmatched};
