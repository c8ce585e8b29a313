//! Settles each source's columns, and makes the plan for them.
//!
//! A source's columns are the union of the headers of its first files. A file that will be held
//! adds none, so one bad file cannot change the schema.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::candidate::{Candidate, Examined};
use super::headers::HeaderGroup;
use super::{Intake, Planner};
use crate::error::{Error, Result};
use crate::format::Header;
use crate::inspect;
use crate::plan::{Columns, Mode, Plan, edits};
use crate::protocol::manifest::SourceColumns;
use crate::protocol::renames::Renames;

/// The headers of the files that were found together, with the reasons to hold some of those files.
#[derive(Default)]
pub struct Screening {
    /// No reason to hold has been found for these headers so far.
    samples: Vec<HeaderGroup>,
    /// Maps a source to the reason why the topology cannot be planned with its columns.
    unfit: BTreeMap<String, String>,
    /// Each entry pairs the files' JSON keys with a plan that says which keys are used.
    renames: Vec<(Renames, Arc<Plan>)>,
}

impl Intake {
    /// Plans again if the headers are a source's first.
    pub(super) fn settle_columns(
        &mut self,
        mut samples: Vec<HeaderGroup>,
        plan: &mut Option<Arc<Plan>>,
        planner: Planner,
        is_strict: bool,
    ) -> Result<(Arc<Plan>, Screening)> {
        for sample in samples.iter_mut().filter(|it| self.ignores_partitions(&it.source)) {
            sample.header.hide_partitions();
        }
        let mut screening = Screening { samples, ..Screening::default() };
        let plan = self.plan_for(&mut screening, plan, planner, is_strict)?;
        self.drop_renamed(&mut screening, &plan);
        Ok((plan, screening))
    }

    /// Returns the reason to hold a file, if its columns do not fit the topology or a key seems
    /// renamed.
    pub(super) fn screen(
        &self,
        screening: &Screening,
        file: &Candidate,
        examined: &mut Examined,
    ) -> Option<String> {
        if self.ignores_partitions(&file.key.source) {
            examined.survey.hide_partitions();
        }
        let renamed = |(renames, plan): &(Renames, Arc<Plan>)| {
            self.source(file).renamed_key(renames, plan, examined.survey.header())
        };
        let unfit = || screening.unfit.get(&file.key.source).cloned();
        screening.renames.iter().find_map(renamed).or_else(unfit)
    }

    fn ignores_partitions(&self, source: &str) -> bool {
        self.columns.get(source).is_some_and(|known| known.ignores_partitions)
    }

    fn drop_renamed(&self, screening: &mut Screening, plan: &Arc<Plan>) {
        let headers = screening.samples.iter().map(|it| (&*it.source, &it.header));
        let (renames, sources) =
            (Renames::among(&self.columns, headers), &self.executor.job.sources);
        (screening.samples)
            .retain(|it| sources[&it.source].renamed_key(&renames, plan, &it.header).is_none());
        screening.renames.push((renames, plan.clone()));
    }

    fn plan_for(
        &mut self,
        screening: &mut Screening,
        plan: &mut Option<Arc<Plan>>,
        planner: Planner,
        is_strict: bool,
    ) -> Result<Arc<Plan>> {
        let is_first = |source: &String| !self.columns.contains_key(source);
        let with_header = screening.samples.iter().filter(|it| !it.header.columns.is_empty());
        let sources: BTreeSet<String> =
            with_header.map(|it| it.source.clone()).filter(is_first).collect();
        if let Some(plan) = plan.as_ref().filter(|_| sources.is_empty()) {
            return Ok(plan.clone());
        }
        match (self.widen(&sources, screening, planner), plan.clone()) {
            (Ok(widened), _) => Ok(plan.insert(widened).clone()),
            (Err(Error::Topology(_)), Some(mut current)) if !is_strict => {
                for source in sources {
                    current = self.widen_or_hold(source, screening, planner)?.unwrap_or(current);
                }
                Ok(plan.insert(current).clone())
            }
            (Err(error), _) => Err(error),
        }
    }

    fn widen_or_hold(
        &mut self,
        source: String,
        screening: &mut Screening,
        planner: Planner,
    ) -> Result<Option<Arc<Plan>>> {
        let problems = match self.widen(&BTreeSet::from([source.clone()]), screening, planner) {
            Err(Error::Topology(problems)) => problems,
            widened => return widened.map(Some),
        };
        let reason = format!("its columns do not fit the topology: {}", problems.in_one_line());
        screening.samples.retain(|it| it.source != source);
        screening.unfit.insert(source, reason);
        Ok(None)
    }

    /// A file that will be held for lacking a column adds none of its own.
    fn widen(
        &mut self,
        sources: &BTreeSet<String>,
        screening: &mut Screening,
        planner: Planner,
    ) -> Result<Arc<Plan>> {
        let all = self.union(sources, &screening.samples, |_, _| true);
        let mut plan = planner(&all)?;
        self.drop_renamed(screening, &plan);
        let fitting = self.union(sources, &screening.samples, |node, header| {
            plan.source(node).incompatibility(header).is_none()
        });
        if fitting != all {
            plan = planner(&fitting)?;
        }
        let fitting = self.agreeing_with_state(fitting, planner, &mut plan)?;
        if fitting != self.columns {
            // What did not fit the old plan may fit this one.
            self.holds.retry_all();
        }
        self.columns = fitting;
        Ok(plan)
    }

    /// Rows of other sources may be stored already, under keys that a new type would change.
    fn agreeing_with_state(
        &self,
        mut columns: Columns,
        planner: Planner,
        plan: &mut Arc<Plan>,
    ) -> Result<Columns> {
        let is_new = |source: &String| !self.columns.contains_key(source);
        let brings_types = columns.iter().any(|(name, it)| is_new(name) && !it.types.is_empty());
        if self.mode == Mode::Run || self.columns.is_empty() || !brings_types {
            return Ok(columns);
        }
        let before = planner(&self.columns)?;
        let as_text =
            edits::keep_stored_types(&before, &mut columns, &|columns| planner(columns).ok())?;
        if !as_text.is_empty() {
            *plan = planner(&columns)?;
        }
        inspect::require_canonical_keys(&self.executor.job, plan)?;
        for (source, column) in &as_text {
            tracing::warn!(
                "column `{column}` of source `{source}` is read as text, since rows that were stored \
                 before its first file depend on that; to give it its type, use `watch --rebuild`"
            );
        }
        Ok(columns)
    }

    fn union(
        &self,
        sources: &BTreeSet<String>,
        samples: &[HeaderGroup],
        counts: impl Fn(usize, &Header) -> bool,
    ) -> Columns {
        let mut columns = self.columns.clone();
        for HeaderGroup { source, header, .. } in
            samples.iter().filter(|it| sources.contains(&it.source))
        {
            if !header.columns.is_empty() && counts(self.executor.job.sources[source].node, header)
            {
                let known: &mut SourceColumns = columns.entry(source.clone()).or_default();
                known.add_file(&header.columns, &header.types);
                known.open |= header.open;
            }
        }
        columns
    }
}
