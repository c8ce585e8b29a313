//! The commands that only look: `init`, `check`, `status`, `pending`, `why` and `wait`. They read
//! input headers and committed state, take no lock, and see one whole commit whether or not a
//! `watch` is running. Only `resolve` writes, and it leaves just a request.

mod activity;
mod backwards;
mod check;
mod committed;
mod deliveries;
mod edits;
mod files;
mod group_rows;
mod hints;
mod init;
mod key_query;
mod mirrors;
mod missing;
mod overdue;
mod page;
mod parts;
mod past_values;
mod pending;
mod receipts;
mod rejects;
pub mod report;
mod reread;
mod rows;
mod sink_rows;
mod snapshot;
mod status;
mod stored_keys;
mod why;

pub(crate) use check::check_job;
pub use check::{Checked, check};
pub use deliveries::deliveries;
pub(crate) use edits::{fit_state, require_own_output};
pub(crate) use files::wait_in;
pub use files::{Withdrawn, resolve, wait, wait_since, withdraw};
pub(crate) use group_rows::GroupRows;
pub(crate) use hints::mismatches;
pub use init::suggest;
pub(crate) use mirrors::mirrored_commit;
pub use missing::missing_paths;
pub(crate) use overdue::Lateness;
pub use page::Page;
pub(crate) use parts::columns_of_parts;
pub(crate) use past_values::{folder_value, past_values};
pub use pending::{PendingOptions, pending};
pub use receipts::receipts;
pub use rejects::{recent_rejects, rejects};
pub use sink_rows::sink_rows;
pub use status::status;
pub(crate) use status::status_of;
pub(crate) use stored_keys::require_canonical_keys;
pub use why::{WhyOptions, why, why_with};
