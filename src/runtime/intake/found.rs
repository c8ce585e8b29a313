//! Proves the files that were found together, and keeps their proofs until they are judged.
//!
//! All are proven before the first is judged, since each has a say in its source's columns and in
//! how its files end. The proofs that memory has no room for wait in a spool, and come back in the
//! same order, so no decision depends on the budget.

use std::sync::Arc;

use foldhash::HashMap;

use super::candidate::{Candidate, Examined, NotReadable, Unfinished};
use super::headers::{HeaderGroup, Headers};
use super::{AdmissionBudget, Intake};
use crate::error::Result;
use crate::format::{self, Fault, Input, Proof};
use crate::protocol::newline::LineEnds;
use crate::protocol::{FileKey, ReceiptId};
use crate::storage::sources;
use crate::storage::spool::Spooled;

/// This many files are proven in parallel, before more are taken from the list.
const FILES_PER_PASS: usize = 4096;

/// The fields of an [`Examined`] that outlast its survey: proof, baseline and `may_be_open`.
type Record = (Candidate, Proof, Option<ReceiptId>, bool);

pub enum Proven {
    Kept(Box<(Candidate, Examined)>),
    /// The file will take this much memory when it comes back.
    Spooled(Spooled<Record>, usize),
}

#[derive(Default)]
pub struct Found {
    pub(super) files: Vec<Proven>,
    pub(super) samples: Vec<HeaderGroup>,
    /// Counts how the new text files end, for each source's node.
    pub(super) line_ends: HashMap<usize, LineEnds>,
    pub unfinished: Vec<(FileKey, Unfinished)>,
}

impl Intake {
    /// Proves files, and holds those that have a fault.
    pub fn prove(&mut self, files: impl ExactSizeIterator<Item = Candidate>) -> Result<Found> {
        self.require_room(files.len())?;
        self.budget = AdmissionBudget::new(&self.executor.job, self.mode);
        let mut found = Found { files: Vec::with_capacity(files.len()), ..Found::default() };
        let (mut files, headers) = (files.enumerate().peekable(), Headers::default());
        while files.peek().is_some() {
            let note = |index, file: Candidate, examined: Result<Examined, NotReadable>| {
                let examined = match examined {
                    Ok(examined) => examined,
                    Err(not_readable) => return Err(Box::new((index, file, not_readable))),
                };
                let survey = &examined.survey;
                let is_in_doubt = self.is_in_doubt(&file, survey);
                headers.add(index, &file.key.source, survey.header(), is_in_doubt);
                let is_new_text = survey.ends().is_some()
                    && survey.lines().start == 1
                    && survey.extent().lines > 0;
                let end = is_new_text
                    .then(|| (self.source(&file).node, survey.extent().has_final_newline()));
                Ok((self.set_aside(Candidate { stamp: examined.stamp, ..file }, examined), end))
            };
            let prove = |(index, file): (usize, Candidate)| {
                let examined = self.examine_anew(&file);
                note(index, file, examined)
            };
            // A source's first files can settle each other's doubts only once all have been seen.
            let retry = |failure: Box<(usize, Candidate, NotReadable)>| match *failure {
                (index, file, NotReadable::Fault(fault))
                    if fault.is_doubt_about_header()
                        && !self.columns.contains_key(&file.key.source) =>
                {
                    let names = headers.usual_columns(&file.key.source);
                    let examined = match names.is_empty() {
                        true => Err(fault.into()),
                        false => (self.baselines(&file).map_err(NotReadable::from))
                            .and_then(|known| self.examine_beside(&file, &known, None, &names)),
                    };
                    note(index, file, examined)
                }
                other => Err(Box::new(other)),
            };
            let outcomes =
                self.in_parallel(files.by_ref().take(FILES_PER_PASS).collect(), prove)?;
            for outcome in Vec::from_iter(outcomes.into_iter().map(|it| it.or_else(retry))) {
                match outcome.map_err(|failure| *failure) {
                    Ok((proven, end)) => {
                        found.files.push(proven?);
                        if let Some((node, has_newline)) = end {
                            found.line_ends.entry(node).or_default().count(has_newline);
                        }
                    }
                    Err((_, file, not_readable)) => {
                        self.defer_or_hold(&file, not_readable, &mut found.unfinished)?
                    }
                }
            }
        }
        Ok(Found { samples: headers.into_samples(), ..found })
    }

    /// An open file stays in memory, since a pipe cannot be opened again.
    pub(super) fn set_aside(&self, file: Candidate, mut examined: Examined) -> Result<Proven> {
        let bytes = examined.bytes();
        if self.budget.proven.take(bytes) || examined.input.is_some() {
            return Ok(Proven::Kept(Box::new((file, examined))));
        }
        let record = (file, examined.survey.proof(), examined.baseline, examined.may_be_open);
        Ok(Proven::Spooled(self.budget.spool.put(&record)?, bytes))
    }

    /// Brings back as many of the next files as memory has room for.
    pub(super) fn next_files(
        &self,
        files: &mut impl Iterator<Item = Proven>,
    ) -> Result<Vec<(Candidate, Result<Examined, NotReadable>)>> {
        let (mut next, mut bytes) = (Vec::new(), 0);
        while bytes <= self.budget.share / 4
            && let Some(file) = files.next()
        {
            if let Proven::Spooled(_, more) = file {
                bytes += more;
            }
            next.push(file);
        }
        let bring_back = |file| match file {
            Proven::Kept(kept) => Ok((kept.0, Ok(kept.1))),
            Proven::Spooled(spooled, _) => spooled.get().map(|record| self.reopen(record)),
        };
        match bytes {
            0 => next.into_iter().map(bring_back).collect(),
            _ => self.in_parallel(next, bring_back)?.into_iter().collect(),
        }
    }

    /// A file that is no longer as it was proven is examined anew.
    fn reopen(
        &self,
        (file, proof, baseline, may_be_open): Record,
    ) -> (Candidate, Result<Examined, NotReadable>) {
        let reopen = || {
            let (input, stamp) = (sources::open(&file.location).map_err(Fault::Io)?, file.stamp);
            if input.stamp().map_err(Fault::Io)? != stamp {
                return self.examine_anew(&file);
            }
            let (input, name) = (input as Arc<dyn Input>, file.key.name.to_string_lossy());
            let options = &self.source(&file).options;
            let described = format::File { input: &input, name: &name, size: stamp.size, options };
            let mut survey = proof.into_survey(&described)?;
            survey.release();
            Ok(Examined { stamp, input: None, survey, baseline, may_be_open })
        };
        let examined = reopen();
        (file, examined)
    }
}
