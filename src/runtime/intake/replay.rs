//! Takes files in again for a rebuild. Their history has decided about them, so nothing is judged.

use std::sync::Arc;

use super::candidate::{Candidate, NotReadable};
use super::enter::Approved;
use super::headers::Headers;
use super::{Admission, AdmissionBudget, Intake, Planner};
use crate::error::{Error, Result};
use crate::format::Relation;
use crate::plan::Plan;
use crate::protocol::ReceiptId;
use crate::protocol::decision::Decision;
use crate::protocol::history::Outcome;

/// One reading, with the receipts that the new ledger has for it.
pub struct ReplayStep {
    pub file: Candidate,
    pub continues: Option<ReceiptId>,
    pub replaces: Vec<ReceiptId>,
    pub until: u64,
    pub outcome: Outcome,
    /// The content up to `until` has this hash, if the hash is known.
    pub hash: Option<u128>,
}

impl Intake {
    /// A rebuild knows all of its files from the start, so a source's columns are those of them all.
    pub fn settle_all_columns(
        &mut self,
        headers: Headers,
        plan: Arc<Plan>,
        planner: Planner,
    ) -> Result<Arc<Plan>> {
        Ok(self.settle_columns(headers.into_samples(), &mut Some(plan), planner, true)?.0)
    }

    /// No step may depend on another of the list. Gives each one's receipt, unless its file is held.
    pub fn replay(
        &mut self,
        steps: Vec<ReplayStep>,
        plan: &Plan,
        admission: &mut Admission,
    ) -> Result<Vec<Option<ReceiptId>>> {
        if admission.admitted.is_empty() {
            self.budget = AdmissionBudget::new(&self.executor.job, self.mode);
        }
        let approve = |ReplayStep { file, continues, replaces, until, outcome, hash }| {
            let examined = self.examine(&file, continues.as_slice(), Some(until));
            if let Err(NotReadable::Ledger(cause)) = examined {
                return Err(cause.into());
            }
            let examined = examined.ok().filter(|it| {
                matches!(it.survey.relation(), Relation::New | Relation::Same | Relation::Grew)
                    && hash.is_none_or(|hash| hash == it.survey.extent().hash)
            });
            // The file passed a survey when the rebuild began, so any fault is a change since then.
            let examined = examined
                .ok_or_else(|| Error::Changed { file: file.key.name.to_string_lossy().into() })?;
            let decision = match (outcome, continues) {
                (Outcome::Read, Some(_)) => Decision::ReadRest,
                (Outcome::Read, None) => Decision::ReadAsNew,
                _ => Decision::Ignore,
            };
            Ok(Approved { file, examined, decision, receipt: continues, replaces })
        };
        let approved = self.in_parallel(steps, approve)?.into_iter().collect::<Result<_>>()?;
        self.enter_all(approved, plan, admission)
    }
}
