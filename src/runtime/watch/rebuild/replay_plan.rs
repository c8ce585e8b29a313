//! Turns the history into the commits that a rebuild replays, or says what stands in its way.
//!
//! Each receipt is repeated, skipped, corrected or dropped. Where rows that were published cannot
//! be reproduced, that is an obstacle, which the user must accept with `--force` or `--restate`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use super::history::History;
use super::inputs::{Input, Inputs};
use super::matching::Match;
use crate::data::Micros;
use crate::error::{Error, Result};
use crate::job::Job;
use crate::ops::stateful::join::Match as Matching;
use crate::plan::Plan;
use crate::plan::topology::{After, Join, NodeKind};
use crate::protocol::ReceiptId;
use crate::protocol::arrival::OnChange;
use crate::protocol::decision::Resolution;
use crate::protocol::history::{self, Commit, Outcome, Reading};
use crate::protocol::ledger::{Disposition, Receipt, Withdrawal};
use crate::runtime::WatchOptions;

const LEFT: usize = 0;
const RIGHT: usize = 1;

/// Why a rebuild cannot reproduce what was published, by the flag that accepts the difference.
#[derive(Default)]
pub struct Obstacles {
    pub force: Vec<String>,
    restate: Vec<String>,
}

impl Obstacles {
    pub fn check(&mut self, options: WatchOptions) -> Result<()> {
        let Self { force, restate } = std::mem::take(self);
        let (missing, restated) =
            (Some(force).filter(|_| !options.force), Some(restate).filter(|_| !options.restate));
        match (missing.unwrap_or_default(), restated.unwrap_or_default()) {
            (missing, restated) if missing.is_empty() && restated.is_empty() => Ok(()),
            (missing, restated) => Err(Error::Unreproducible { missing, restated }),
        }
    }
}

/// What becomes of one receipt's readings.
#[derive(Clone, Copy, PartialEq)]
enum Treatment {
    Repeat,
    /// The file is known again, and gives no rows.
    Skip,
    /// The file's present content, of this length, is read in the place of the first reading.
    Correct(u64),
    /// The version was taken back, so only its receipt is kept.
    Carry(Option<Withdrawal>),
    Drop,
}

pub struct ReplayPlan {
    /// With `--restate`, this epoch reads the lookups ahead of all other rows. Otherwise it is empty.
    pub lookups: Commit,
    /// These commits are the rest of the new state's history.
    pub commits: Vec<Commit>,
    /// Replaying these gives the same rows, in fewer epochs.
    pub epochs: Vec<Commit>,
    /// Marks the nodes whose rows reach the right side of a join.
    pub is_right: Vec<bool>,
    /// Marks the nodes whose rows reach the right side of a `latest` or an `asof` join.
    pub is_lookup: Vec<bool>,
    /// These receipts are carried over without being read. Those without a withdrawal were replaced.
    pub carried: HashMap<ReceiptId, Option<Withdrawal>>,
}

impl ReplayPlan {
    pub fn new(
        (job, plan): (&Job, &Plan),
        history: &History,
        inputs: &Inputs,
        restate: bool,
        obstacles: &mut Obstacles,
    ) -> Result<Self> {
        let node_of =
            |reading: &Reading| history.node(reading.receipt).expect("its source is still there");
        let looks_up =
            |join: &Join| matches!(join.matching, Some(Matching::Latest | Matching::Asof));
        let is_lookup = feeds(plan, RIGHT, looks_up);
        let mut commits = history.commits()?;
        let has_deadlines = plan
            .graph
            .nodes
            .iter()
            .any(|node| ["wait", "keep"].iter().any(|key| node.given.contains_key(*key)));
        let has_order = has_deadlines
            || feeds(plan, RIGHT, |join| join.matching.is_some_and(|it| it != Matching::All))
                .contains(&true);
        if has_order && commits.iter().any(|it| it.is_approximate && !it.readings.is_empty()) {
            obstacles.restate.push(
                "the state was begun by a version that did not record when each file was read"
                    .into(),
            );
        }

        let deleters =
            job.sources.values().filter(|it| it.config.after == After::Delete && history.is_lost());
        obstacles.force.extend(deleters.map(|source| {
            format!(
                "no state says which files of source `{}` were read and then deleted by `after`",
                source.name
            )
        }));

        let first_rows =
            commits.iter().position(|it| it.readings.iter().any(|it| !is_lookup[node_of(it)]));
        let before_rows = commits.iter().take(first_rows.map_or(usize::MAX, |first| first + 1));
        let unseen: HashSet<_> =
            before_rows.flat_map(|it| &it.readings).flat_map(|it| &it.replaces).collect();
        let mut treatments = HashMap::new();
        for id in history.ids() {
            let was_seen = first_rows.is_some() && !unseen.contains(&id);
            let receipt = &history.receipt(id)?;
            let answer = history.answers.get(&receipt.key).map(|it| it.resolution);
            let (found, mut withdrawal) = (inputs.of(id)?, history.withdrawal(id)?);
            let mut is_pending = history.to_withdraw.contains_key(&id);
            if found.is_none() && withdrawal.is_none() && history.is_deleted(job, id)? {
                (withdrawal, is_pending) = (Some(Withdrawal::Removed), true);
            }
            let is_lookup = is_lookup[job.sources[&receipt.key.source].node];
            let was_seen = was_seen && is_lookup && !is_pending;
            let context =
                ReceiptContext { job, plan, receipt, answer, restate, was_seen, withdrawal };
            let treatment = context.treatment(found.as_ref().map(|it| (&it.0, it.1)), obstacles);
            treatments.extend((treatment != Treatment::Repeat).then_some((id, treatment)));
        }
        let carried = treatments.iter().filter_map(|(id, treatment)| match treatment {
            Treatment::Carry(withdrawal) => Some((*id, *withdrawal)),
            _ => None,
        });
        let carried: HashMap<_, _> = carried.collect();
        if !restate {
            let is_left = feeds(plan, LEFT, looks_up);
            for id in corrected_across_lookups(&commits, |it| is_lookup[node_of(it)]) {
                if history.node(id).is_some_and(|node| is_left[node]) && !carried.contains_key(&id)
                {
                    obstacles.restate.push(format!(
                        "{} has kept rows of an earlier version, which were joined with earlier lookups",
                        history.receipt(id)?.key.name.display()
                    ));
                }
            }
        }
        apply(&mut commits, treatments, history, obstacles)?;

        let mut lookups =
            history::take_lookups(&mut commits, |it| restate && is_lookup[node_of(it)]);
        // A lookup that is restated counts with all that it has gained since it was read.
        let mut seen = HashSet::new();
        let last = lookups
            .readings
            .iter()
            .rev()
            .filter(|it| seen.insert(it.receipt) && it.outcome == Outcome::Read);
        let mut rests = Vec::new();
        for last in last {
            let Some((Input { content: Ok(whole), .. }, _)) = inputs.of(last.receipt)? else {
                continue;
            };
            let rest = Reading { until: whole.extent.bytes, replaces: Vec::new(), ..*last };
            rests.extend((rest.until > last.until && whole.cut_short.is_none()).then_some(rest));
        }
        lookups.readings.extend(rests.into_iter().rev());
        commits.iter_mut().for_each(|commit| commit.is_approximate &= !restate);
        let is_right = feeds(plan, RIGHT, |_| true);
        // A file's age counts from the commit that read it.
        let expires =
            job.sources.values().any(|it| it.config.corrections.is_some_and(|it| it < Micros::MAX));
        let epochs = match has_deadlines || expires {
            true => commits.clone(),
            false => history::coalesce(&commits, |reading| is_right[node_of(reading)]),
        };
        Ok(Self { lookups, commits, epochs, is_right, is_lookup, carried })
    }
}

/// Marks the nodes whose rows reach one side of a join for which `is_such` is true.
fn feeds(plan: &Plan, side: usize, is_such: impl Fn(&Join) -> bool) -> Vec<bool> {
    let mut sources = vec![false; plan.graph.nodes.len()];
    for node in plan
        .graph
        .nodes
        .iter()
        .filter(|it| matches!(&it.kind, NodeKind::Join(join) if is_such(join)))
    {
        let upstream = plan.graph.upstream(node.inputs[side].node);
        sources.iter_mut().zip(upstream).for_each(|(sources, also)| *sources |= also);
    }
    sources
}

/// Lists the versions that replaced an earlier one after a lookup had changed. The rows that both have
/// were joined with the earlier lookup, and nothing says any more which those are.
fn corrected_across_lookups(
    commits: &[Commit],
    is_lookup: impl Fn(&Reading) -> bool,
) -> Vec<ReceiptId> {
    let (mut changes, mut first_read_at, mut found) = (0, HashMap::new(), Vec::new());
    for commit in commits {
        changes += usize::from(commit.readings.iter().any(&is_lookup));
        for reading in commit.readings.iter().filter(|it| !is_lookup(it)) {
            if reading.outcome == Outcome::Withdrawn {
                first_read_at.remove(&reading.receipt);
                continue;
            }
            let earlier = reading.replaces.first().and_then(|old| first_read_at.remove(old));
            found.extend(earlier.filter(|&at| at != changes).map(|_| reading.receipt));
            first_read_at.entry(reading.receipt).or_insert(earlier.unwrap_or(changes));
        }
    }
    found
}

struct ReceiptContext<'a> {
    job: &'a Job,
    plan: &'a Plan,
    receipt: &'a Receipt,
    /// `joinflow resolve` has said this of the file that is now at the receipt's path.
    answer: Option<Resolution>,
    restate: bool,
    /// The receipt is a lookup's, and some row may have been joined while it was in force.
    was_seen: bool,
    withdrawal: Option<Withdrawal>,
}

impl ReceiptContext<'_> {
    fn treatment(&self, found: Option<(&Input, Match)>, obstacles: &mut Obstacles) -> Treatment {
        let Receipt { key, line_counts, disposition, .. } = self.receipt;
        let (source, name) = (&self.job.sources[&key.source], key.name.display());
        let planned = self.plan.source(source.node);
        let has_corrections = source.config.corrections.is_some();
        let has_versions = has_corrections
            || self.job.graph.feeds_only_lookups(source.node)
                && (planned.on_change == OnChange::Replace
                    || *disposition == Disposition::Replaced);
        let mut lose_version = || {
            if has_versions && self.was_seen && line_counts.rows > 0 {
                obstacles.restate.push(format!(
                    "rows were joined with an earlier version of {name}, which is gone"
                ));
            }
        };
        let is_taken_back =
            self.withdrawal.is_some() || has_corrections && *disposition == Disposition::Replaced;
        // Nothing but a rebuild looks into the archive, so a withdrawn file that changed there is read now.
        let is_corrected =
            found.is_some_and(|(input, it)| it.has_changed && input.file.archived.is_some());
        let is_there = found.is_some_and(|(input, it)| !it.has_changed && input.content.is_ok());
        // A version of a lookup is repeated, for the rows that were joined with it.
        let is_needed = has_versions && self.was_seen && line_counts.rows > 0 && !self.restate;
        if is_taken_back && !is_corrected && !(is_needed && is_there) {
            lose_version();
            return Treatment::Carry(self.withdrawal);
        }
        let loss = match found {
            None if *disposition == Disposition::Replaced => {
                lose_version();
                return Treatment::Drop;
            }
            // An edit of the source's `path` or `exclude` leaves the file out.
            None if source.scanner.selection.pattern_of(Path::new(&key.name)).is_none()
                && source
                    .scanner
                    .locate(Path::new(&key.name))
                    .len()
                    .is_ok_and(|len| len.is_some()) =>
            {
                return Treatment::Drop;
            }
            None if source.is_pruned(Path::new(&key.name)) => return Treatment::Drop,
            None => match self.answer {
                None => "is gone",
                Some(Resolution::Ignore) => "has been overwritten by a version that is ignored",
                Some(_) => "has been overwritten by another file",
            }
            .into(),
            Some((Input { content: Err(reason), .. }, _)) => format!("would be held: {reason}"),
            Some((Input { content: Ok(content), file, .. }, Match { has_changed, .. })) => {
                let cut_short = content.cut_short.clone().filter(|_| has_changed);
                let is_new_version = has_changed && file.archived.is_none();
                match planned.incompatibility(&content.header).or(cut_short) {
                    _ if *disposition == Disposition::Replaced
                        && (self.restate || !has_versions) =>
                    {
                        return Treatment::Skip;
                    }
                    _ if has_changed && !content.has_rows => "is now empty".into(),
                    Some(reason) => format!("would be held: {reason}"),
                    None if !has_changed => return Treatment::Repeat,
                    None if is_new_version && planned.on_change == OnChange::New => {
                        "has been overwritten by another file".into()
                    }
                    None => {
                        if is_new_version {
                            lose_version();
                        }
                        return Treatment::Correct(content.extent.bytes);
                    }
                }
            }
        };
        if line_counts.rows > 0 {
            obstacles.force.push(format!("{name} {loss}"));
        }
        Treatment::Drop
    }
}

/// A receipt without a treatment is repeated.
fn apply(
    commits: &mut [Commit],
    mut treatments: HashMap<ReceiptId, Treatment>,
    history: &History,
    obstacles: &mut Obstacles,
) -> Result<()> {
    let mut overwritten = BTreeMap::new();
    // An ignored version has taken the place of the content that the readings before it read.
    for commit in commits.iter_mut().rev() {
        commit.readings.reverse();
        commit.readings.retain(|reading| match overwritten.get_mut(&reading.receipt) {
            Some(has_lost_rows) => {
                *has_lost_rows |= reading.outcome == Outcome::Read;
                false
            }
            None => {
                if reading.outcome == Outcome::Overwritten
                    && !treatments.contains_key(&reading.receipt)
                {
                    overwritten.insert(reading.receipt, false);
                }
                true
            }
        });
        commit.readings.reverse();
    }
    for (id, has_lost_rows) in overwritten {
        let receipt = history.receipt(id)?;
        if !has_lost_rows || receipt.line_counts.rows == 0 {
            continue;
        }
        let name = receipt.key.name.display();
        obstacles.force.push(format!(
            "the version of {name} that was read is gone, and its successor was ignored"
        ));
    }
    for commit in commits {
        commit.readings.retain_mut(|reading| {
            if reading.outcome == Outcome::Withdrawn {
                return !treatments.contains_key(&reading.receipt);
            }
            match treatments.get(&reading.receipt).copied().unwrap_or(Treatment::Repeat) {
                Treatment::Drop => return false,
                Treatment::Repeat => {}
                Treatment::Skip => reading.outcome = Outcome::Skipped,
                Treatment::Carry(_) => {
                    reading.outcome = Outcome::Skipped;
                    treatments.insert(reading.receipt, Treatment::Drop);
                }
                Treatment::Correct(bytes) => {
                    (reading.until, reading.outcome) = (bytes, Outcome::Read);
                    treatments.insert(reading.receipt, Treatment::Drop);
                }
            }
            true
        });
    }
    Ok(())
}
