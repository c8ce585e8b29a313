//! A source's columns are the union of the headers that it first finds.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::examine::{Candidate, Examined};
use super::{Cause, Intake, Planner, Proven};
use crate::error::{Error, Result};
use crate::format::Header;
use crate::plan::{Columns, Mode, Plan, edits};
use crate::protocol::manifest::SourceColumns;
use crate::protocol::renames::Renames;

impl Intake {
    /// Plans again if the files bring a source's first columns. Files whose columns leave the topology
    /// without a plan, or in which a key seems renamed, are held and taken out of `proven`.
    pub(super) fn settle_columns(
        &mut self,
        proven: &mut Proven,
        plan: &mut Option<Arc<Plan>>,
        planner: Planner,
        is_strict: bool,
    ) -> Result<Arc<Plan>> {
        for (file, examined) in proven.iter_mut() {
            if self.columns.get(&file.key.source).is_some_and(|known| known.ignores_partitions) {
                examined.survey.hide_partitions();
            }
        }
        let plan = self.plan_for(proven, plan, planner, is_strict)?;
        self.hold_renamed(proven, &plan)?;
        Ok(plan)
    }

    fn hold_renamed(&mut self, proven: &mut Proven, plan: &Plan) -> Result<()> {
        let headers = proven.iter().map(|(file, it)| (&*file.key.source, it.survey.header()));
        let (renames, mut reasons) = (Renames::among(&self.columns, headers), Vec::new());
        let is_renamed = |(file, examined): &mut (Candidate, Examined)| {
            let reason = self.feed(file).renamed_key(&renames, plan, examined.survey.header());
            reason.map(|reason| reasons.push(reason)).is_some()
        };
        let renamed: Proven = proven.extract_if(.., is_renamed).collect();
        (renamed.into_iter().zip(reasons))
            .try_for_each(|((file, _), reason)| self.hold(&file, reason, Cause::Content))
    }

    fn plan_for(
        &mut self,
        proven: &mut Proven,
        plan: &mut Option<Arc<Plan>>,
        planner: Planner,
        is_strict: bool,
    ) -> Result<Arc<Plan>> {
        let is_first = |source: &String| !self.columns.contains_key(source);
        let with_header =
            proven.iter().filter(|(_, examined)| !examined.survey.header().columns.is_empty());
        let sources: BTreeSet<String> =
            with_header.map(|(file, _)| file.key.source.clone()).filter(is_first).collect();
        if let Some(plan) = plan.as_ref().filter(|_| sources.is_empty()) {
            return Ok(plan.clone());
        }
        match (self.widen(&sources, proven, planner), plan.clone()) {
            (Ok(widened), _) => Ok(plan.insert(widened).clone()),
            (Err(Error::Topology(_)), Some(mut current)) if !is_strict => {
                for source in sources {
                    current = self.widen_or_hold(source, proven, planner)?.unwrap_or(current);
                }
                Ok(plan.insert(current).clone())
            }
            (Err(error), _) => Err(error),
        }
    }

    fn widen_or_hold(
        &mut self,
        source: String,
        proven: &mut Proven,
        planner: Planner,
    ) -> Result<Option<Arc<Plan>>> {
        let problems = match self.widen(&BTreeSet::from([source.clone()]), proven, planner) {
            Err(Error::Topology(problems)) => problems,
            widened => return widened.map(Some),
        };
        let reason = format!("its columns do not fit the topology: {}", problems.in_one_line());
        for (file, _) in proven.extract_if(.., |(file, _)| file.key.source == source) {
            self.hold(&file, reason.clone(), Cause::Content)?;
        }
        Ok(None)
    }

    /// A file that will be held for lacking a column adds none of its own.
    fn widen(
        &mut self,
        sources: &BTreeSet<String>,
        proven: &mut Proven,
        planner: Planner,
    ) -> Result<Arc<Plan>> {
        let all = self.union(sources, proven, |_, _| true);
        let mut plan = planner(&all)?;
        self.hold_renamed(proven, &plan)?;
        let fitting =
            self.union(sources, proven, |node, header| plan.source(node).misfit(header).is_none());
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
        for (source, column) in &as_text {
            tracing::warn!(
                "column `{column}` of source `{source}` is read as text, since rows that were stored \
                 before its first file depend on that; to give it its type, use `watch --rebuild`"
            );
        }
        if !as_text.is_empty() {
            *plan = planner(&columns)?;
        }
        Ok(columns)
    }

    fn union(
        &self,
        sources: &BTreeSet<String>,
        proven: &Proven,
        counts: impl Fn(usize, &Header) -> bool,
    ) -> Columns {
        let mut columns = self.columns.clone();
        for (file, examined) in proven.iter().filter(|(file, _)| sources.contains(&file.key.source))
        {
            let header = examined.survey.header();
            if !header.columns.is_empty() && counts(self.feed(file).node, header) {
                let known: &mut SourceColumns = columns.entry(file.key.source.clone()).or_default();
                known.add_file(&header.columns, &header.types);
                known.open |= header.open;
            }
        }
        columns
    }
}
