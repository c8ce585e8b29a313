//! Keeps what the intake has learnt about deliveries until an epoch records it, so that all of it is
//! committed together.

use std::collections::{BTreeMap, HashMap};

use crate::data::Micros;
use crate::protocol::ReceiptId;
use crate::protocol::deliveries::Deliveries;
use crate::stage::{EpochResult, SeenValues};

/// What the next commit has to record, apart from its own files.
#[derive(Default)]
pub struct PendingDeliveries {
    /// These records follow the topology as it is now. They are committed with their values.
    pub(super) started: BTreeMap<String, Deliveries>,
    /// These lookups were sent again unchanged.
    pub(super) repeated: Vec<ReceiptId>,
    /// A rebuild reads these files again, which were first read at these times.
    pub replayed: HashMap<ReceiptId, Option<Micros>>,
    /// Each mapper has seen these values, and is listed with its source's node.
    pub(super) values: Vec<(usize, SeenValues)>,
}

impl PendingDeliveries {
    pub fn take_values(&mut self, finished: &mut EpochResult) {
        let reports = finished.reports.iter_mut();
        self.values.extend(reports.map(|report| (report.node, std::mem::take(&mut report.values))));
    }
}
