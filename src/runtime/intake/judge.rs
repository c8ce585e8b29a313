//! Approves or holds each proven file.
//!
//! Files are judged one after the other, since each may repeat the one before it. Approved files
//! enter the ledger in batches, and a batch ends before any file that depends on it, so the result
//! is the same as if they entered one by one.

use std::hash::BuildHasher;
use std::path::Path;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::candidate::{Candidate, Examined, NotReadable, Unfinished};
use super::columns::Screening;
use super::enter::Approved;
use super::found::{Found, Proven};
use super::siblings::UsualNames;
use super::versions::Lineage;
use super::{Admission, Cause, Intake, Planner};
use crate::data::Micros;
use crate::error::Result;
use crate::format::Relation;
use crate::plan::{Plan, SourcePlan};
use crate::protocol::arrival::FinalNewline;
use crate::protocol::decision::{Decision, Finding, Rules, decide};
use crate::protocol::newline::{self, LineEnds};
use crate::protocol::{Identity, ReceiptId};
use crate::runtime::clock::system_time;

/// A file that may have a writer must be this old before a last line without a line end is read.
const OPEN_LINE_PATIENCE: Micros = 300_000_000;

/// Something that the decision about one file changes for the others. The numbers are sources' nodes.
#[derive(PartialEq, Eq, Hash)]
enum Touched {
    Inode(usize, Identity),
    Receipt(ReceiptId),
    /// The rows of the file with this rank are read or taken back.
    Rank(ReceiptId),
    Content(usize, u128),
    Opening(usize, u64),
}

enum Verdict {
    /// The decision is about the first receipt, and takes the rows of those in the list back.
    Approved(Decision, Option<ReceiptId>, Vec<ReceiptId>),
    Held(String, Cause),
}

/// The files of one admission, as far as they have been judged.
#[derive(Default)]
struct Round {
    /// These files wait to be bound in parallel, so the ledger does not know of them yet.
    approved: Vec<Approved>,
    /// The set has the hashes of what is [`Touched`]. A collision costs only a second look at a
    /// file.
    touched: HashSet<u64>,
    /// Counts how the new text files of this admission end, for each source's node.
    line_ends: HashMap<usize, LineEnds>,
}

impl Round {
    fn hash(&self, touched: Touched) -> u64 {
        self.touched.hasher().hash_one(touched)
    }
}

impl Intake {
    /// Takes files in the order given. `plan` is made, or made again, if they bring a source's first
    /// columns. If `is_strict`, columns that do not fit the topology are its mistake, not the files'.
    pub fn admit(
        &mut self,
        Found { files, mut samples, line_ends, unfinished }: Found,
        plan: &mut Option<Arc<Plan>>,
        planner: Planner,
        is_strict: bool,
    ) -> Result<Admission> {
        let admitted = Vec::with_capacity(files.len());
        let mut admission = Admission { admitted, unfinished, ..Admission::default() };
        let usual = self.usual_names(&samples);
        samples.retain(|it| !(it.is_in_doubt && self.is_unusual(&usual, &it.source, &it.header)));
        let (current, screening) = self.settle_columns(samples, plan, planner, is_strict)?;
        self.judge_all((files, line_ends), (&current, &usual, &screening), &mut admission)?;
        Ok(admission)
    }

    fn judge_all(
        &mut self,
        (proven, line_ends): (Vec<Proven>, HashMap<usize, LineEnds>),
        (plan, usual, screening): (&Plan, &UsualNames, &Screening),
        admission: &mut Admission,
    ) -> Result<()> {
        let mut round = Round { line_ends, ..Round::default() };
        // A later file may turn out to be the old content of one that changed, rotated away.
        let (mut files, mut changed, mut is_last_pass) = (proven.into_iter(), Vec::new(), false);
        while files.len() > 0 {
            for (file, examined) in self.next_files(&mut files)? {
                let checked =
                    |it: Examined| self.doubt_unusual_header(usual, &file, &it.survey).map(|()| it);
                let mut examined = match examined.and_then(checked) {
                    Ok(examined) => examined,
                    Err(not_readable) => {
                        self.defer_or_hold(&file, not_readable, &mut admission.unfinished)?;
                        continue;
                    }
                };
                if let Some(reason) = self.screen(screening, &file, &mut examined) {
                    self.hold(&file, reason, Cause::Content);
                    continue;
                }
                let may_replace = self.has_corrections(&file)
                    && examined.survey.relation() == Relation::Different;
                if may_replace && !is_last_pass {
                    changed.push(self.set_aside(file, examined)?);
                    continue;
                }
                let source = plan.source(self.source(&file).node);
                let (depends, is_outdated) = self.dependence(&file, &examined, &round)?;
                if depends {
                    self.enter_all(std::mem::take(&mut round.approved), plan, admission)?;
                }
                match self.judge(&file, &mut examined, is_outdated, source, &round) {
                    Err(not_readable) => {
                        self.defer_or_hold(&file, not_readable, &mut admission.unfinished)?
                    }
                    Ok(Verdict::Held(_, Cause::Changed)) if !is_last_pass => {
                        changed.push(self.set_aside(file, examined)?)
                    }
                    Ok(Verdict::Held(reason, cause)) => self.hold(&file, reason, cause),
                    Ok(Verdict::Approved(decision, receipt, replaces)) => {
                        let approved = Approved { file, examined, decision, receipt, replaces };
                        let ranks = self.ranks_of(&approved)?;
                        // An epoch may take only one step through a file that it corrects.
                        if ranks
                            .iter()
                            .any(|&rank| round.touched.contains(&round.hash(Touched::Rank(rank))))
                        {
                            admission.unfinished.push((approved.file.key, Unfinished::Changed));
                            continue;
                        }
                        for touched in self
                            .touched_by(&approved)
                            .into_iter()
                            .chain(ranks.into_iter().map(Touched::Rank))
                        {
                            round.touched.insert(round.hash(touched));
                        }
                        round.approved.push(approved);
                    }
                }
            }
            self.enter_all(std::mem::take(&mut round.approved), plan, admission)?;
            if files.len() == 0 {
                (files, is_last_pass) = (std::mem::take(&mut changed).into_iter(), true);
            }
        }
        Ok(())
    }

    /// Lists the ranks whose retained rows a file adds to or takes back.
    fn ranks_of(&self, approved: &Approved) -> Result<Vec<ReceiptId>> {
        let grown = approved.receipt.filter(|_| approved.decision == Decision::ReadRest);
        let ids =
            approved.replaces.iter().chain(&grown).filter(|_| self.has_corrections(&approved.file));
        ids.map(|&id| Ok(self.ledger.version(id)?.rank)).collect()
    }

    fn touched_by(
        &self,
        Approved { file, examined, decision, receipt, replaces }: &Approved,
    ) -> Vec<Touched> {
        let (source, survey) = (self.source(file), &examined.survey);
        let may_have_copies = source.config.readiness.follow || *decision != Decision::ReadAsNew;
        let opening = survey.ends().filter(|_| may_have_copies).map(|ends| ends.opening);
        let own = [
            Touched::Inode(source.node, file.stamp.identity),
            Touched::Content(source.node, survey.extent().hash),
        ];
        (own.into_iter().chain(receipt.iter().chain(replaces).copied().map(Touched::Receipt)))
            .chain(opening.map(|opening| Touched::Opening(source.node, opening)))
            .collect()
    }

    /// Whether an earlier file of the round bears on this one, and whether it outdates its survey.
    fn dependence(
        &self,
        file: &Candidate,
        examined: &Examined,
        round: &Round,
    ) -> Result<(bool, bool)> {
        let (node, survey) = (self.source(file).node, &examined.survey);
        let is_touched = |touched| round.touched.contains(&round.hash(touched));
        let at_path = self.ledger.link(&file.key)?.map(|link| link.receipt);
        let is_outdated = is_touched(Touched::Inode(node, file.stamp.identity))
            || examined.baseline.into_iter().chain(at_path).map(Touched::Receipt).any(is_touched);
        let is_related = is_touched(Touched::Content(node, survey.extent().hash))
            || survey.ends().is_some_and(|ends| is_touched(Touched::Opening(node, ends.opening)));
        Ok((is_outdated || is_related, is_outdated))
    }

    fn judge(
        &self,
        file: &Candidate,
        examined: &mut Examined,
        is_outdated: bool,
        source: &SourcePlan,
        round: &Round,
    ) -> Result<Verdict, NotReadable> {
        if is_outdated {
            *examined = self.examine_anew(file)?;
        }
        let identified = self.identify(file, examined, source.on_change)?;
        let Lineage { finding, receipt, resolution, mut replaces, reversal } =
            self.lineage(file, examined, identified)?;
        let on_duplicate = self.source(file).config.on_duplicate;
        let rules = Rules { on_change: source.on_change, on_duplicate, resolution, reversal };
        // An empty file may be an export that failed, but an empty snapshot is the truth.
        let is_meant = examined.survey.has_rows() || self.source(file).config.database.is_some();
        let decision = match decide(&finding, is_meant, rules) {
            Decision::Hold(reason) if let Finding::ChangedToDuplicate(_) = finding => {
                let original = self
                    .ledger
                    .with_content(&self.scope(&file.key), examined.survey.extent().hash)?;
                let paths = original.map(|id| self.paths_of(id)).transpose()?;
                return Ok(Verdict::Held(reason, paths.map_or(Cause::Changed, Cause::Duplicate)));
            }
            Decision::Hold(reason) => {
                let is_duplicate = matches!(finding, Finding::Duplicate(_));
                let original =
                    receipt.filter(|_| is_duplicate).map(|id| self.paths_of(id)).transpose()?;
                // The hold lasts until these stamps change, so the finding must be no older than they are.
                if is_duplicate && self.identify(file, examined, source.on_change)?.0 != finding {
                    return Err(NotReadable::Unfinished(Unfinished::Changed));
                }
                return Ok(Verdict::Held(
                    reason,
                    original.map_or(Cause::Changed, Cause::Duplicate),
                ));
            }
            decision @ (Decision::Link | Decision::Ignore) => {
                return Ok(Verdict::Approved(decision, receipt, Vec::new()));
            }
            decision => decision,
        };
        replaces.retain(|_| decision == Decision::Replace);
        if decision != Decision::ReadRest && examined.survey.lines().start > 1 {
            *examined = self.examine(file, &[], None)?;
        }
        let beside = round.line_ends.get(&self.source(file).node).copied().unwrap_or_default();
        let cut = resolution.is_none().then(|| self.cut_short(file, examined, beside)).flatten();
        let misfit = || Some((source.incompatibility(examined.survey.header())?, Cause::Content));
        Ok(match cut.or_else(misfit) {
            Some((reason, cause @ Cause::CutShort(_))) if decision == Decision::Replace => {
                Verdict::Held(reason.replace("--as-new", "--replace"), cause)
            }
            Some((reason, cause)) => Verdict::Held(reason, cause),
            None => Verdict::Approved(decision, receipt, replaces),
        })
    }

    /// Returns the reason to hold a file whose last line may be incomplete. `beside` counts the
    /// files that were found together with this one, and this one too if it is new.
    pub fn cut_short(
        &self,
        file: &Candidate,
        examined: &Examined,
        mut beside: LineEnds,
    ) -> Option<(String, Cause)> {
        let (source, survey) = (self.source(file), &examined.survey);
        let rule = source.config.final_newline;
        survey.ends().filter(|ends| ends.may_be_cut && rule != FinalNewline::Optional)?;
        let marker = source.scanner.marker(Path::new(&file.key.name));
        if self.follows(file) || marker.is_ok_and(|marker| marker.covers(&file.stamp)) {
            return None;
        }
        let mut read =
            self.sources.get(&file.key.source).map(|it| it.line_ends).unwrap_or_default();
        match survey.lines().start {
            1 => beside.without = beside.without.saturating_sub(1),
            _ => read.with = read.with.saturating_sub(1),
        }
        let line = survey.extent().lines;
        if let Some(reason) = newline::objection(rule, line, read, beside) {
            return Some((reason, Cause::CutShort(None)));
        }
        let written = file.stamp.changed / 1000;
        let is_young = system_time().abs_diff(written) < OPEN_LINE_PATIENCE as u64;
        let reason = format!(
            "line {line}, its last, has no line end, and this process cannot tell whether the file is \
             still being written. It is read once it has been quiet for 5 minutes. To have it sooner, \
             run `joinflow resolve` with --as-new, give the process CAP_LEASE, or set a `marker` or \
             `final_newline = \"optional\"`"
        );
        (examined.may_be_open && is_young)
            .then_some((reason, Cause::CutShort(Some(written + OPEN_LINE_PATIENCE))))
    }
}
