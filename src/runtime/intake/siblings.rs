//! What a source's files say about each other's headers.
//!
//! A first line of words may be a header or a row, and only the source's other files can tell which.

use std::collections::{BTreeMap, HashSet};

use super::Intake;
use super::examine::{Candidate, Examined, Setback};
use crate::data::{Cell, fold_name};
use crate::format::{Doubt, Fault};

type Outcome = (Result<Examined, Setback>, Candidate);

impl Intake {
    /// Doubts each header that is as wide as its source's usual one, and shares no name with it.
    pub(super) fn doubt_strangers(&self, outcomes: &mut [Outcome]) {
        let mut counts = BTreeMap::<_, BTreeMap<_, (usize, usize)>>::new();
        for (at, (outcome, file)) in outcomes.iter().enumerate().rev() {
            if let Some(names) = self.names_in_doubt(outcome, file) {
                let count = counts.entry(&file.key.source).or_default().entry(names).or_default();
                // Of equally usual headers, that of the earliest file counts.
                *count = (count.0 + 1, outcomes.len() - at);
            }
        }
        let usual = |(source, counts): (&String, BTreeMap<&[String], _>)| {
            let found = counts.into_iter().max_by_key(|(_, count)| *count).map(|it| it.0);
            let names = self.columns.get(source).map(|known| &known.names[..]).or(found)?;
            Some((source.clone(), HashSet::from_iter(names.iter().map(|name| fold_name(name)))))
        };
        let usual: BTreeMap<String, HashSet<String>> =
            counts.into_iter().filter_map(usual).collect();
        for (outcome, file) in outcomes {
            let Some(names) = self.names_in_doubt(outcome, file) else { continue };
            let (usual, expected) = (&usual[&file.key.source], &self.feed(file).options.expected);
            let is_known = |name: String| usual.contains(&name) || expected.contains(&name);
            // One column may well be named anew in each file.
            if names.len() > 1
                && names.len() == usual.len()
                && !names.iter().map(|it| fold_name(it)).any(is_known)
            {
                let text = Cell::plain(names.join(", ").as_bytes()).quoted();
                let line = outcome.as_ref().map_or(0, |it| it.survey.title_lines()) + 1;
                *outcome = Err(Fault::Layout(Doubt::OtherNames { line, text }).into());
            }
        }
    }

    /// The names of a header that is read for the first time, unless the source states that it is one.
    fn names_in_doubt<'a>(
        &self,
        outcome: &'a Result<Examined, Setback>,
        file: &Candidate,
    ) -> Option<&'a [String]> {
        let (survey, options) = (&outcome.as_ref().ok()?.survey, &self.feed(file).options);
        let is_stated = options.header_is_stated || options.skip.is_some();
        (survey.header_lines() > 0 && !is_stated && file.archived.is_none())
            .then(|| survey.header().own_columns())
    }
}
