//! Checks a file's header against those of its source's other files.
//!
//! A first line of words may be a header or a row, and only the source's other files can tell
//! which.

use std::collections::{BTreeMap, HashSet};

use super::Intake;
use super::candidate::{Candidate, NotReadable};
use super::headers::HeaderGroup;
use crate::data::{Cell, fold_name};
use crate::format::{Ambiguity, Fault, Header, Survey};

/// Maps each source to the folded names of its usual header.
pub type UsualNames = BTreeMap<String, HashSet<String>>;

impl Intake {
    pub(super) fn usual_names(&self, samples: &[HeaderGroup]) -> UsualNames {
        let mut counts = BTreeMap::<_, BTreeMap<_, (usize, usize)>>::new();
        for (at, sample) in samples.iter().enumerate().rev().filter(|(_, it)| it.is_in_doubt) {
            let names = sample.header.own_columns();
            let count = counts.entry(&sample.source).or_default().entry(names).or_default();
            // Of equally usual headers, that of the earliest file counts.
            *count = (count.0 + sample.files, samples.len() - at);
        }
        let usual = |(source, counts): (&String, BTreeMap<&[String], _>)| {
            let found = counts.into_iter().max_by_key(|(_, count)| *count).map(|it| it.0);
            let names = self.columns.get(source).map(|known| &known.names[..]).or(found)?;
            Some((source.clone(), HashSet::from_iter(names.iter().map(|name| fold_name(name)))))
        };
        counts.into_iter().filter_map(usual).collect()
    }

    /// Whether a header is as wide as its source's usual one, and shares no name with it.
    pub(super) fn is_unusual(&self, usual: &UsualNames, source: &str, header: &Header) -> bool {
        let Some(usual) = usual.get(source) else { return false };
        let (names, expected) =
            (header.own_columns(), &self.executor.job.sources[source].options.expected);
        let is_known = |name: String| usual.contains(&name) || expected.contains(&name);
        // One column may well be named anew in each file.
        names.len() > 1
            && names.len() == usual.len()
            && !names.iter().map(|it| fold_name(it)).any(is_known)
    }

    pub(super) fn doubt_unusual_header(
        &self,
        usual: &UsualNames,
        file: &Candidate,
        survey: &Survey,
    ) -> Result<(), NotReadable> {
        if self.is_in_doubt(file, survey)
            && self.is_unusual(usual, &file.key.source, survey.header())
        {
            let text = Cell::plain(survey.header().own_columns().join(", ").as_bytes()).quoted();
            let line = survey.title_lines() + 1;
            return Err(Fault::Layout(Ambiguity::OtherNames { line, text }).into());
        }
        Ok(())
    }

    /// Whether a header is read for the first time, and the source does not state that it is one.
    pub(super) fn is_in_doubt(&self, file: &Candidate, survey: &Survey) -> bool {
        let options = &self.source(file).options;
        let is_stated = options.header_is_stated || options.skip.is_some();
        survey.header_lines() > 0 && !is_stated && file.archived.is_none()
    }
}
