//! Says whether a source can take the rows of one of its files back. `watch` and the commands that ask
//! it to do so share this one rule.

use super::{Job, JobSource};
use crate::data::Micros;
use crate::protocol::ReceiptId;
use crate::protocol::decision::Reversal;
use crate::protocol::ledger::{Ledger, Result};

impl JobSource {
    /// A receipt that is not in force has no rows left, so nothing stands in the way.
    pub fn reversal(
        &self,
        job: &Job,
        ledger: &Ledger,
        id: ReceiptId,
        now: Micros,
    ) -> Result<Reversal> {
        Ok(match self.config.corrections {
            _ if !ledger.is_in_force(id)? => Reversal::Possible,
            keep @ Some(_) if ledger.can_take_back(ledger.version(id)?.rank, now, keep)? => {
                Reversal::Possible
            }
            Some(_) => Reversal::Expired,
            None if job.graph.feeds_only_lookups(self.node) => Reversal::Possible,
            None => Reversal::NeedsCorrections,
        })
    }
}
