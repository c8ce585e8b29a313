//! Proves one file, and decides what it adds to what has been read.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::Intake;
use crate::format::{self, Fault, Input, Relation, Resume, Survey};
use crate::job::Feed;
use crate::plan::Mode;
use crate::protocol::arrival::OnChange;
use crate::protocol::decision::{Decision, Facts, decide};
use crate::protocol::ledger::Baseline;
use crate::protocol::{FileKey, Stamp};
use crate::stage::Proving;
use crate::storage::input::{InputFile, stamp_at};

/// How many files that are too large to keep stay open, so that a rename or a deletion cannot disturb them.
const OPEN_FILES: usize = 128;

/// A file that seems finished.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub key: FileKey,
    pub path: PathBuf,
    /// As a scan saw it.
    pub stamp: Stamp,
    /// A hint told of a write, and none of the writer's closing the file.
    pub may_have_writer: bool,
    /// It is being read again from the archive, at this name.
    pub archived: Option<PathBuf>,
}

impl Candidate {
    pub fn new(feed: &Feed, name: &Path, stamp: Stamp) -> Self {
        Self {
            key: feed.key(name),
            path: feed.scanner.path(name),
            stamp,
            may_have_writer: false,
            archived: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unfinished {
    /// It is no longer as the scan saw it, or is gone.
    Changed,
    HasWriter,
}

pub enum Setback {
    Unfinished(Unfinished),
    Fault(Fault),
}

impl From<Fault> for Setback {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Changed => Self::Unfinished(Unfinished::Changed),
            Fault::Io(error) if error.kind() == std::io::ErrorKind::NotFound => {
                Self::Unfinished(Unfinished::Changed)
            }
            fault => Self::Fault(fault),
        }
    }
}

pub struct Examined {
    pub stamp: Stamp,
    /// `None` if it was closed to spare descriptors.
    pub input: Option<Arc<InputFile>>,
    pub survey: Survey,
    pub baseline: Option<Baseline>,
    pub decision: Decision,
}

#[derive(Default)]
pub struct Budget {
    kept_bytes: AtomicUsize,
    open_files: AtomicUsize,
}

impl Intake {
    pub(super) fn examine(
        &self,
        candidate: &Candidate,
        on_change: OnChange,
        budget: &Budget,
    ) -> Result<Examined, Setback> {
        let feed = self.feed(candidate);
        let is_watching = self.mode == Mode::Watch;
        let follow = is_watching && feed.source.readiness.follow;
        let must_be_still = is_watching && !follow;
        let input = Arc::new(InputFile::open(&candidate.path).map_err(Fault::Io)?);
        let stamp = input.stamp().map_err(Fault::Io)?;
        if must_be_still && !stamp.is_same_version(&candidate.stamp) {
            return Err(Setback::Unfinished(Unfinished::Changed));
        }
        if must_be_still && input.has_writer().unwrap_or(candidate.may_have_writer) {
            return Err(Setback::Unfinished(Unfinished::HasWriter));
        }
        let surveyed = self.survey(candidate, feed, &input, &stamp, follow);
        let after = input.stamp().map_err(Fault::Io)?;
        // Where a file may be read while it grows, only growth is allowed.
        if !after.is_same_version(&stamp) && (must_be_still || after.size <= stamp.size) {
            return Err(Setback::Unfinished(Unfinished::Changed));
        }
        let (mut survey, baseline) = surveyed?;
        let decision = self.decide(candidate, &survey, baseline, on_change);
        let most = feed.options.limits.kept_text * self.site.job.settings.workers.get();
        if budget.kept_bytes.fetch_add(survey.kept_bytes(), Relaxed) > most {
            survey.release();
        }
        let is_pipe = stamp.identity != candidate.stamp.identity;
        let stays_open = is_pipe
            || (survey.kept_bytes() == 0 && budget.open_files.fetch_add(1, Relaxed) < OPEN_FILES);
        Ok(Examined { stamp, input: stays_open.then_some(input), survey, baseline, decision })
    }

    fn decide(
        &self,
        file: &Candidate,
        survey: &Survey,
        baseline: Option<Baseline>,
        on_change: OnChange,
    ) -> Decision {
        let (relation, lines) = (survey.relation(), survey.lines());
        let is_new_version = baseline.is_some_and(|baseline| match baseline.at_known_path {
            true => !self.has_moved_on(file),
            false => matches!(relation, Relation::CutShort { .. }),
        });
        decide(Facts {
            relation,
            is_new_version,
            has_rows: lines.end - lines.start > survey.title_lines() + survey.header_lines(),
            on_change,
            resolution: self.holds.resolution(&file.key, &file.stamp),
        })
    }

    /// Against each baseline in turn, until the file starts with one. If it starts with none, what
    /// counts is what was at its path.
    fn survey(
        &self,
        candidate: &Candidate,
        feed: &Feed,
        input: &Arc<InputFile>,
        stamp: &Stamp,
        follow: bool,
    ) -> Result<(Survey, Option<Baseline>), Fault> {
        let (input, name) = (input.clone() as Arc<dyn Input>, candidate.key.name.to_string_lossy());
        let file =
            format::File { input: &input, name: &name, size: stamp.size, options: &feed.options };
        let mut baselines = if candidate.archived.is_some() {
            Vec::new()
        } else {
            self.baselines(candidate, stamp)
        };
        if self.has_moved_on(candidate) {
            let own = self.ledger.receipt_of(&candidate.key.source, stamp.identity);
            baselines.retain(|baseline| !baseline.at_known_path || Some(baseline.receipt) == own);
        }
        let at_path = baselines.iter().copied().find(|baseline| baseline.at_known_path);
        baselines.reverse();
        let is_same_file = self.ledger.link(&candidate.key).is_some_and(|link| {
            link.stamp.identity == stamp.identity && link.stamp.size < stamp.size
        });
        loop {
            let baseline = baselines.pop();
            let known = baseline.map(|baseline| self.ledger.receipt(baseline.receipt).extent);
            let resume = Resume {
                known: known.as_ref(),
                follow,
                appended: follow && is_same_file,
                until: None,
            };
            let Candidate { key, path, .. } = candidate;
            let survey = self.site.prove(Proving { key, path, stamp, file: &file, resume })?;
            match survey.relation() {
                Relation::Different if baselines.is_empty() => return Ok((survey, at_path)),
                Relation::Different => {}
                _ => return Ok((survey, baseline)),
            }
        }
    }

    pub(super) fn baselines(&self, file: &Candidate, stamp: &Stamp) -> Vec<Baseline> {
        self.ledger.baselines(&file.key, stamp, |name| self.stamp_beside(file, name))
    }

    /// What lies at another name of the same source.
    fn stamp_beside(&self, file: &Candidate, name: &OsStr) -> Option<Stamp> {
        stamp_at(&self.feed(file).scanner.path(Path::new(name)))
    }

    /// The file that was read at this path is still an input, under another name, as after a log
    /// rotation. So what lies here now is another file.
    pub(super) fn has_moved_on(&self, file: &Candidate) -> bool {
        let Some(old) = self.ledger.link(&file.key).map(|link| link.stamp.identity) else {
            return false;
        };
        let is_there = |name: &OsString| {
            self.stamp_beside(file, name).is_some_and(|found| found.identity == old)
        };
        old != file.stamp.identity && self.ledger.names(&file.key.source, old).iter().any(is_there)
    }
}
