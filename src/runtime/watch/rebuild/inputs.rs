//! Surveys the files that `listing` finds, and keeps the receipt that `matching` gives each.
//!
//! What is known of each file waits in a spool, so memory keeps only the matches.

use serde::{Deserialize, Serialize};

use super::history::History;
use super::listing::{KeySet, list};
use super::matching::{InputIdentity, Match, is_backup, match_up, scoped_hash};
use crate::error::Result;
use crate::format::{Extent, Fault, Header, Relation, without_packed_ending};
use crate::job::Job;
use crate::plan::Mode;
use crate::protocol::ReceiptId;
use crate::protocol::ledger::{Disposition, Receipt};
use crate::protocol::rotation::is_generation;
use crate::runtime::executor::Executor;
use crate::runtime::intake::{Candidate, Examined, Headers, Intake, NotReadable};
use crate::runtime::watch::stats::FaultyFile;
use crate::storage::spool::{Spool, Spooled};

/// This many files are surveyed in parallel, before more are listed.
const FILES_PER_PASS: usize = 1024;

#[derive(Serialize, Deserialize)]
pub struct Input {
    pub file: Candidate,
    /// This receipt was last read at the file's path, or was archived under its name.
    listed: Option<ReceiptId>,
    /// The error is the reason why the file would be held.
    pub content: Result<InputContent, String>,
}

#[derive(Serialize, Deserialize)]
pub struct InputContent {
    pub extent: Extent,
    pub header: Header,
    pub has_rows: bool,
    /// The file would be held for this reason if its last line were new.
    pub cut_short: Option<String>,
}

/// A file, with the latest receipt that it has been matched to, or that it continues.
type SpooledInput = (Spooled<Input>, Option<ReceiptId>);

pub struct Inputs {
    files: Vec<SpooledInput>,
    /// The matches are sorted by receipt, for a binary search.
    matches: Vec<(ReceiptId, Match)>,
}

impl Inputs {
    /// Surveys and matches all files. Also returns the headers that occur, from which the sources'
    /// columns are settled. `takes_corrections` tells of a source's node whether a changed file
    /// outranks a copy of its old content.
    pub fn find(
        executor: &Executor,
        history: &History,
        faulty: &[FaultyFile],
        takes_corrections: impl Fn(usize) -> bool,
    ) -> Result<(Self, Headers)> {
        let job = &executor.job;
        let old = Intake::new(executor, Mode::Watch, history.ledger.clone(), &history.manifest);
        old.require_room(history.ids().len())?;
        let (headers, spool) = (Headers::default(), Spool::new(job.budget(Mode::Watch).disk));
        let survey = |(index, (file, listed)): (usize, (Candidate, Option<ReceiptId>))| {
            let (continues, examined) = examine(job, &old, history, &file, listed)?;
            let fault = faulty
                .iter()
                .find(|(key, stamp, _)| key.source == file.key.source && *stamp == file.stamp);
            let examined = fault.map_or(examined, |(.., reason)| Err(reason.clone()));
            let content = examined.map(|examined| InputContent::of(&old, &file, &examined));
            let hash = content.as_ref().ok().map(|content| {
                headers.add(index, &file.key.source, &content.header, false);
                scoped_hash(job, &file.key, content.extent.hash)
            });
            let listed = listed.filter(|_| !history.is_answered(&file.key, &file.stamp));
            let input = spool.put(&Input { file, listed, content })?;
            Ok(((input, continues), InputIdentity { listed, continues, content: hash }))
        };
        let mut surveyed = (Vec::new(), Vec::new());
        let mut pass = Vec::new();
        let mut finish_pass = |pass: Vec<_>| {
            old.require_room(surveyed.0.len() + pass.len())?;
            let numbered = (surveyed.0.len()..).zip(pass).collect();
            let outcomes: Vec<Result<_>> = old.in_parallel(numbered, survey)?;
            outcomes.into_iter().try_for_each(|outcome| outcome.map(|it| surveyed.extend([it])))
        };
        list(job, history, |file, listed| {
            pass.push((file, listed));
            if pass.len() < FILES_PER_PASS {
                Ok(())
            } else {
                finish_pass(std::mem::take(&mut pass))
            }
        })?;
        finish_pass(pass)?;
        let (mut files, fingerprints): (Vec<SpooledInput>, Vec<InputIdentity>) = surveyed;
        let outranks = |changed: usize, copy: usize, id| {
            let (changed, copy) = (files[changed].0.get()?.file, files[copy].0.get()?.file);
            let source = &job.sources[&changed.key.source];
            Ok(takes_corrections(source.node)
                && history.receipt(id)?.key == changed.key
                && is_backup(history, source, &copy, &changed)?)
        };
        let mut matches = Vec::from_iter(match_up(job, history, fingerprints, outranks)?);
        matches.sort_unstable_by_key(|(id, _)| *id);
        for (id, found) in &matches {
            files[found.input].1 = files[found.input].1.max(Some(*id));
        }
        Ok((Self { files, matches }, headers))
    }

    /// Returns the file that a receipt has been matched to.
    pub fn of(&self, id: ReceiptId) -> Result<Option<(Input, Match)>> {
        let found = self.matches.binary_search_by_key(&id, |(id, _)| *id).ok();
        let read = |found: Match| Ok((self.files[found.input].0.get()?, found));
        found.map(|index| read(self.matches[index].1)).transpose()
    }

    /// Lists each file with the latest receipt that it has been matched to, or that it continues.
    pub fn all(&self) -> impl Iterator<Item = Result<(Input, Option<ReceiptId>)>> {
        self.files.iter().map(|(input, receipt)| Ok((input.get()?, *receipt)))
    }

    /// Lists the archived files that no receipt knows of, and the new `ready` files of sources that
    /// have read none or are restated. Any other new file is an ordinary arrival, once the rebuild
    /// is done.
    pub fn without_history(
        &self,
        (job, history): (&Job, &History),
        ready: &KeySet,
        is_restated: impl Fn(&Candidate) -> bool,
    ) -> Result<Vec<Candidate>> {
        let mut new = Vec::new();
        for (input, _) in self.files.iter().filter(|(_, receipt)| receipt.is_none()) {
            let Input { file, listed: None, content } = input.get()? else { continue };
            let is_wanted = match (&file.archived, content) {
                (Some(_), Ok(it)) => {
                    history.with_content(job, &file.key, it.extent.hash)?.is_none()
                }
                (Some(_), Err(_)) => true,
                (None, _) => {
                    ready.contains(&file.key)
                        && !history.is_answered(&file.key, &file.stamp)
                        && (history.old_name(&file.key.source).is_none() || is_restated(&file))
                }
            };
            new.extend(is_wanted.then_some(file));
        }
        Ok(new)
    }
}

impl InputContent {
    fn of(intake: &Intake, file: &Candidate, examined: &Examined) -> Self {
        let survey = &examined.survey;
        Self {
            extent: survey.extent().clone(),
            header: survey.header().clone(),
            has_rows: survey.has_rows(),
            cut_short: intake
                .cut_short(file, examined, Default::default())
                .map(|(reason, _)| reason),
        }
    }
}

/// Surveys all of a file under the present settings. Also gives the receipt that it continues.
fn examine(
    job: &Job,
    old: &Intake,
    history: &History,
    file: &Candidate,
    listed: Option<ReceiptId>,
) -> Result<(Option<ReceiptId>, Result<Examined, String>)> {
    let by_inode = match history.by_inode(&file.key, &file.stamp)? {
        // Hard links in two partitions share an inode, and each has a receipt of its own.
        Some(id) if listed.is_some() && old.is_in_other_partition(&file.key, id)? => None,
        own => own,
    };
    let ids = by_inode.into_iter().chain(listed).filter(|&id| history.node(id).is_some());
    let mut known: Vec<_> = ids.map(|id| Ok((id, history.receipt(id)?))).collect::<Result<_>>()?;
    // What was read of a file stays readable while a writer adds to it.
    let whole = match (old.examine(file, &[], None), known.first()) {
        (Err(NotReadable::Unfinished(_)), Some((_, receipt))) => {
            let part = old.examine(file, &[], Some(receipt.extent.bytes));
            part.and_then(|part| match part.survey.extent().hash == receipt.extent.hash {
                true => Ok(part),
                false => Err(Fault::Changed.into()),
            })
        }
        (whole, _) => whole,
    };
    let whole = match whole {
        Ok(whole) => whole,
        Err(NotReadable::Fault(fault)) => return Ok((None, Err(fault.to_string()))),
        Err(NotReadable::Unfinished(_)) => return Ok((None, Err("it is being written".into()))),
        Err(NotReadable::Ledger(cause)) => return Err(cause.into()),
    };
    if listed.is_none() && file.archived.is_none() {
        known.extend(rotated_logs(job, history, file, &whole)?);
    }
    let extent = whole.survey.extent();
    for (id, Receipt { extent: read, .. }) in known {
        let has_grown = || match old.examine(file, &[id], Some(extent.bytes)) {
            Ok(it) => Ok(matches!(it.survey.relation(), Relation::Grew | Relation::Same)),
            Err(NotReadable::Ledger(cause)) => Err(cause),
            Err(_) => Ok(false),
        };
        if read.hash == extent.hash || read.bytes < extent.bytes && has_grown()? {
            return Ok((Some(id), Ok(whole)));
        }
    }
    Ok((None, Ok(whole)))
}

/// Lists the logs that may have grown and been rotated into this file since the last commit.
fn rotated_logs(
    job: &Job,
    history: &History,
    file: &Candidate,
    whole: &Examined,
) -> Result<Vec<(ReceiptId, Receipt)>> {
    let (name, follows) = (&file.key.name, job.sources[&file.key.source].config.readiness.follow);
    let is_packed = without_packed_ending(&name.to_string_lossy()).is_some();
    let mut logs = Vec::new();
    if let Some((scope, ends)) = history.scope(job, &file.key).zip(whole.survey.ends()) {
        for id in history.ledger.with_opening(&scope, ends.opening, name)? {
            logs.push((id, history.receipt(id)?));
        }
    }
    logs.retain(|(_, it)| {
        it.disposition == Disposition::Kept
            && it.extent.bytes < whole.survey.extent().bytes
            && (is_packed || is_generation(name, &it.key.name, follows))
    });
    Ok(logs)
}
