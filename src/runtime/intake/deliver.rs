//! Gives the rows of proven files their positions, and enters the files in the ledger.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::examine::{Examined, Setback};
use super::{Admission, Candidate, Cause, Intake, Proven};
use crate::error::Result;
use crate::format::{self, Input};
use crate::plan::{Mode, Plan};
use crate::protocol::arrival::OnChange;
use crate::protocol::decision::Decision;
use crate::protocol::ledger::{Fate, Receipt, ReceiptId, Stretch, Tally};
use crate::protocol::{FileKey, Stamp};
use crate::stage::{Delivery, Progress};
use crate::storage::input::Reopening;

/// A file with rows to read, which the ledger does not know of yet.
struct Bound {
    delivery: Delivery,
    first_position: u64,
    lines: Range<u64>,
    replaces: Option<ReceiptId>,
}

impl Intake {
    pub(super) fn take(
        &mut self,
        proven: Proven,
        plan: &Plan,
        admission: &mut Admission,
    ) -> Result<()> {
        let mut readable = Vec::new();
        for (file, examined) in proven {
            let source = plan.source(self.feed(&file).node);
            match &examined.decision {
                Decision::Hold(reason) => self.hold(&file, reason.clone(), Cause::Changed)?,
                Decision::Accept => self.accept(&file, &examined, source.on_change, admission),
                _ if let Some(reason) = source.misfit(examined.survey.header()) => {
                    self.hold(&file, reason, Cause::Content)?
                }
                _ => {
                    if examined.survey.ends_with_totals() && source.filter.is_none() {
                        tracing::warn!(
                            "the last row of {} seems to hold totals, and is read like any other; to leave \
                             it out, give source `{}` a `where`",
                            file.key.name.display(),
                            file.key.source
                        );
                    }
                    let (first, lines) = (self.next_position, examined.survey.lines());
                    // Even an empty file takes a position, which names its receipt.
                    self.next_position += (lines.end - lines.start).max(1);
                    readable.push((file, examined, first));
                }
            }
        }
        let bound = self.in_parallel(readable, |(file, examined, first)| {
            let bound = self.bind(&file, examined, first, plan);
            (file, bound)
        })?;
        for (file, outcome) in bound {
            match outcome {
                Ok(bound) => self.deliver(file, bound, admission),
                Err(setback) => self.set_back(&file, setback, admission)?,
            }
        }
        Ok(())
    }

    /// Notes a file that has nothing to read.
    fn accept(
        &mut self,
        file: &Candidate,
        examined: &Examined,
        on_change: OnChange,
        admission: &mut Admission,
    ) {
        let receipt = examined.baseline.expect("only known content is accepted").receipt;
        if self.ledger.receipt(receipt).extent != *examined.survey.extent() {
            self.ledger.update(receipt, |known| known.extent = examined.survey.extent().clone());
        }
        let (node, displaced) = (self.feed(file).node, self.displace(file, receipt, on_change));
        admission.withdrawn.extend(displaced.into_iter().map(|positions| (node, positions)));
        self.link(&file.key, receipt, examined.stamp, admission);
    }

    /// Takes back the rows of a lookup file that another known file was moved over.
    fn displace(&mut self, file: &Candidate, by: ReceiptId, rule: OnChange) -> Vec<Range<u64>> {
        match self.ledger.link(&file.key).map(|link| link.receipt) {
            Some(old) if old != by && rule == OnChange::Replace && !self.has_moved_on(file) => {
                self.ledger.withdraw(old)
            }
            _ => Vec::new(),
        }
    }

    fn link(&mut self, key: &FileKey, receipt: ReceiptId, stamp: Stamp, admission: &mut Admission) {
        self.ledger.set_link(key, receipt, stamp);
        self.holds.release(key);
        admission.linked.push(key.clone());
    }

    fn bind(
        &self,
        file: &Candidate,
        examined: Examined,
        first_position: u64,
        plan: &Plan,
    ) -> Result<Bound, Setback> {
        let Examined { stamp, input, mut survey, baseline, decision } = examined;
        let (feed, name) = (self.feed(file), file.key.name.to_string_lossy());
        let wanted = plan.source(feed.node).wanted_of(&name);
        let open: Arc<dyn Input> = match &input {
            Some(input) => input.clone(),
            None => Arc::new(Reopening::new(&file.path)),
        };
        let (extent, lines) = (survey.extent().clone(), survey.lines());
        let (header, skipped) = (survey.header_lines(), survey.title_lines());
        let (size, options) = (stamp.size, &feed.options);
        let described = format::File { input: &open, name: &name, size, options };
        let receipt_if = |wanted| baseline.filter(|_| decision == wanted).map(|old| old.receipt);
        let continues = receipt_if(Decision::ReadRest);
        let proof = self.site.is_cluster().then(|| (survey.proof(), first_position));
        let reader = Arc::new(survey.bind(&described, &wanted, first_position)?);
        let tally = Tally { header, skipped, ..Tally::default() };
        let progress = Progress { input, pieces: 0..reader.pieces(), in_hand: 0, tally };
        let delivery = Delivery {
            node: feed.node,
            key: file.key.clone(),
            path: file.path.clone(),
            receipt: continues.unwrap_or(first_position),
            is_new_file: continues.is_none(),
            replaces: Vec::new(),
            reader,
            stamp,
            extent,
            options: options.clone(),
            follow: self.mode == Mode::Watch && feed.source.readiness.follow,
            proof,
            progress: Mutex::new(progress),
        };
        Ok(Bound { delivery, first_position, lines, replaces: receipt_if(Decision::Replace) })
    }

    fn deliver(&mut self, file: Candidate, bound: Bound, admission: &mut Admission) {
        let Bound { mut delivery, first_position, lines, replaces } = bound;
        let (receipt, extent) = (delivery.receipt, delivery.extent.clone());
        if delivery.is_new_file {
            let fate = file.archived.clone().map_or(Fate::Kept, |name| Fate::Archived(name.into()));
            let (key, tally) = (file.key.clone(), Tally::default());
            let last_stretch = first_position;
            self.ledger.set_receipt(
                receipt,
                &Receipt { key, extent, tally, commit: 0, fate, last_stretch },
            );
        } else {
            self.ledger.update(receipt, |known| known.extent = extent);
        }
        if !lines.is_empty() {
            self.ledger.add_stretch(first_position, Stretch { receipt, lines });
        }
        match file.archived {
            None => self.link(&file.key, receipt, delivery.stamp, admission),
            Some(_) => self.ledger.set_cleared(&file.key, receipt),
        }
        delivery.replaces = replaces.map(|old| self.ledger.withdraw(old)).unwrap_or_default();
        admission.deliveries.push(delivery);
    }
}
