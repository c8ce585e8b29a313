//! The reports that commands print as JSON, and that the library returns. Their field names are
//! released, so they stay as they are. Nodes are keyed by name.

pub use super::activity::{Activity, EdgeActivity, NodeActivity};
pub use super::deliveries::{Deliveries, Delivery};
pub use super::hints::{KeyPair, Mismatch, NearMisses};
pub use super::missing::MissingPath;
pub use super::overdue::Overdue;
pub use super::pending::{Pending, PendingJoin, Waiting, WaitingKey};
pub use super::receipts::FileReceipt;
pub use super::rejects::{RejectedRow, Rejects};
pub use super::rows::{Arrival, Row, RowState, Rows};
pub use super::sink_rows::{SinkRows, SinkView};
pub use super::status::{
    AggregateStatus, ClusterStatus, FilterStatus, HeldFile, JoinStatus, PendingWithdrawal,
    ProcessStatus, SinkStatus, SourceStatus, Status, Strategy, Undelivered,
};
pub use super::why::{
    Answer, Explanation, Fate, JoinAnswer, OutputRow, RowPath, SideAnswer, Step, TracedRow,
    Unsearched,
};
pub use crate::plan::remedy::Remedy;
pub use crate::storage::outages::Outage;
