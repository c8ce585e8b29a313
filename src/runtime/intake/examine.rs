//! Proves one file, and compares it with what was read from its own path or inode.
//!
//! This step only reads the ledger, so many files can be examined in parallel.

use std::collections::HashSet;
use std::sync::Arc;

use super::candidate::{Candidate, Examined, NotReadable, Unfinished};
use super::{Intake, access};
use crate::data::fold_name;
use crate::format::{self, Fault, Input, Relation, Resume, Survey};
use crate::plan::Mode;
use crate::protocol::ledger::{self, Disposition};
use crate::protocol::{ReceiptId, Stamp};
use crate::stage::FileToProve;
use crate::storage::sources::InputFile;

impl Intake {
    /// An archive cannot be read while it grows, so it is never followed.
    pub(super) fn follows(&self, file: &Candidate) -> bool {
        self.mode == Mode::Watch && self.source(file).config.readiness.follow && !file.is_packed()
    }

    /// Compares the file with each baseline in turn, until it starts with one. With `until`, only
    /// that many bytes of its content count, and what follows them may be changing.
    pub fn examine(
        &self,
        file: &Candidate,
        baselines: &[ReceiptId],
        until: Option<u64>,
    ) -> Result<Examined, NotReadable> {
        let known = self.columns.get(&file.key.source);
        self.examine_beside(file, baselines, until, known.map_or(&[], |known| &known.names))
    }

    /// Compares the whole file with the receipts of its inode and of its path.
    pub(super) fn examine_anew(&self, file: &Candidate) -> Result<Examined, NotReadable> {
        self.examine(file, &self.baselines(file)?, None)
    }

    /// Does what [`Intake::examine`] does. `names` are the columns of the source's other files.
    pub(super) fn examine_beside(
        &self,
        file: &Candidate,
        baselines: &[ReceiptId],
        until: Option<u64>,
        names: &[String],
    ) -> Result<Examined, NotReadable> {
        let must_be_still = self.mode == Mode::Watch && !self.follows(file) && until.is_none();
        let input = access::open(&file.location).map_err(Fault::Io)?;
        let stamp = input.stamp().map_err(Fault::Io)?;
        // The baselines are those of the inode that was scanned, so a followed file must still have it.
        let is_other =
            self.follows(file) && until.is_none() && stamp.identity != file.stamp.identity;
        if is_other || must_be_still && !stamp.is_same_version(&file.stamp) {
            return Err(NotReadable::Unfinished(Unfinished::Changed));
        }
        let has_writer =
            if must_be_still { input.has_writer().or(file.has_writer) } else { Some(false) };
        if has_writer == Some(true) {
            return Err(NotReadable::Unfinished(Unfinished::HasWriter));
        }
        let surveyed = self.survey(file, (&input, &stamp), baselines, until, names);
        let after = input.stamp().map_err(Fault::Io)?;
        // Where a file may be read while it grows, only growth is allowed.
        if !after.is_same_version(&stamp) && (must_be_still || after.size <= stamp.size) {
            return Err(NotReadable::Unfinished(Unfinished::Changed));
        }
        let (mut survey, baseline) = surveyed?;
        let is_cheap =
            file.location.on_disk().is_some() && survey.kept_bytes() as u64 <= stamp.size;
        if !self.budget.keep_text(survey.kept_bytes(), is_cheap) {
            survey.release();
        }
        let is_pipe = stamp.identity != file.stamp.identity;
        let stays_open = is_pipe || survey.kept_bytes() == 0 && self.budget.descriptors.take(1);
        let (input, may_be_open) = (stays_open.then_some(input), has_writer.is_none());
        Ok(Examined { stamp, input, survey, baseline, may_be_open })
    }

    fn survey(
        &self,
        candidate: &Candidate,
        (input, stamp): (&Arc<dyn InputFile>, &Stamp),
        mut baselines: &[ReceiptId],
        until: Option<u64>,
        names: &[String],
    ) -> Result<(Survey, Option<ReceiptId>), NotReadable> {
        let Candidate { key, location, .. } = candidate;
        let (input, name) = (input.clone() as Arc<dyn Input>, key.name.to_string_lossy());
        let options = &self.source(candidate).options;
        let file = format::File { input: &input, name: &name, size: stamp.size, options };
        let follow = self.follows(candidate);
        let has_grown = |old: Stamp| old.identity == stamp.identity && old.size < stamp.size;
        let appended = until.is_some()
            || follow && self.ledger.link(key)?.is_some_and(|it| has_grown(it.stamp));
        loop {
            let baseline = baselines.split_off_first().copied();
            let known = baseline.map(|id| self.ledger.receipt(id)).transpose()?.map(|it| it.extent);
            let resume = Resume { known: known.as_ref(), follow, appended, until };
            let prove = |file: &format::File| {
                self.executor.prove(FileToProve { key, location, stamp, file, resume })
            };
            let survey = prove(&file).or_else(|fault| settle_doubt(fault, &file, names, prove))?;
            if survey.relation() != Relation::Different || baselines.is_empty() {
                return Ok((survey, baseline));
            }
        }
    }

    /// Lists the receipts of the file's inode and of its path. The longest comes first, so that the
    /// first match leaves nothing to be read twice.
    pub(super) fn baselines(&self, file: &Candidate) -> ledger::Result<Vec<ReceiptId>> {
        if file.archived.is_some() {
            return Ok(Vec::new());
        }
        let own = self.ledger.receipt_of(&file.key.source, file.stamp.identity)?;
        let mut receipts = Vec::new();
        for id in own.into_iter().chain(self.predecessor(file)?.filter(|&id| Some(id) != own)) {
            let receipt = self.ledger.receipt(id)?;
            if receipt.disposition != Disposition::Replaced {
                receipts.push((id, receipt.extent.bytes));
            }
        }
        receipts.sort_by_key(|&(_, bytes)| std::cmp::Reverse(bytes));
        Ok(receipts.into_iter().map(|(id, _)| id).collect())
    }
}

/// Settles a doubt about a text's header if one reading has only `names`, which are the columns of
/// the source's other files. A reading need not have them all, because a rebuild knows the columns
/// of later files too, and must decide as the first reading did.
fn settle_doubt(
    fault: Fault,
    file: &format::File,
    names: &[String],
    prove: impl Fn(&format::File) -> Result<Survey, Fault>,
) -> Result<Survey, Fault> {
    if names.is_empty() || !fault.is_doubt_about_header() {
        return Err(fault);
    }
    let names = HashSet::<_>::from_iter(names.iter().map(|name| fold_name(name)));
    let mut options = file.options.clone();
    options.expected.extend(names.iter().cloned());
    let fits = |survey: &Survey| {
        let own = survey.header().own_columns();
        // A workbook may be opened again from its proof, with the source's own options.
        let is_text = survey.ends().is_some();
        is_text
            && own.len() >= names.len().min(2)
            && own.iter().all(|it| names.contains(&fold_name(it)))
    };
    prove(&format::File { options: &options, ..*file }).ok().filter(fits).ok_or(fault)
}
