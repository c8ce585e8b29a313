//! Finds the files that there are now, in the sources and their archives, and which receipt each is of.
//!
//! A file is matched to a receipt by its content wherever possible, so it may have been moved or
//! compressed. Only a file that matches none counts as a correction of what was read at its path.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::history::History;
use crate::data::codec;
use crate::error::Result;
use crate::format::{Extent, Fault, Format, Header, Relation};
use crate::job::{Feed, Job};
use crate::plan::Mode;
use crate::plan::topology::After;
use crate::protocol::ledger::{Fate, Scope};
use crate::protocol::pattern::{Pattern, Selection};
use crate::protocol::{FileKey, ReceiptId};
use crate::runtime::intake::{Candidate, Examined, Intake, Proven, Setback};
use crate::runtime::site::Site;
use crate::runtime::watch::journal::Spoiled;
use crate::storage::input::look_at;
use crate::storage::location::Location;
use crate::storage::scan::Scanner;
use crate::storage::{archive_names, locked};

pub struct Input {
    pub file: Candidate,
    /// The receipt that was last read at this path, or archived under this name.
    listed: Option<ReceiptId>,
    /// The file starts with all the content of this receipt.
    continues: Option<ReceiptId>,
    /// The latest receipt that the file has been matched to, or that it continues.
    pub receipt: Option<ReceiptId>,
    /// The error is the reason why the file would be held.
    pub content: Result<Content, String>,
}

pub struct Content {
    pub extent: Extent,
    pub header: Header,
    pub has_rows: bool,
    /// Why the last line would not be trusted, if it were new.
    pub cut_short: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Match {
    /// An index into [`Inputs::files`].
    pub input: usize,
    /// The file stands where the receipt's did, with other content.
    pub has_changed: bool,
}

pub struct Inputs {
    pub files: Vec<Input>,
    pub matches: HashMap<ReceiptId, Match>,
    /// One file for each header that occurs in a source, from which its columns are settled.
    pub samples: Proven,
}

impl Inputs {
    pub fn find(site: &Site, history: &History, spoiled: &[Spoiled]) -> Result<Self> {
        let old = Intake::new(site, Mode::Watch, history.ledger.clone(), &history.manifest);
        let samples = Mutex::new(HashMap::new());
        let survey = |(index, (file, listed)): (usize, (Candidate, Option<ReceiptId>))| {
            let (continues, examined) = examine(&old, history, &file, listed);
            let fault = spoiled
                .iter()
                .find(|(key, stamp, _)| key.source == file.key.source && *stamp == file.stamp);
            let examined = fault.map_or(examined, |(.., reason)| Err(reason.clone()));
            let content = examined.map(|examined| {
                let content = Content::of(&old, &file, &examined);
                let header = codec::encode(&(&file.key.source, &content.header));
                let mut samples = locked(&samples);
                if samples.get(&header).is_none_or(|(first, _)| *first > index) {
                    samples.insert(header, (index, (file.clone(), examined)));
                }
                content
            });
            Input { file, listed, continues, receipt: continues, content }
        };
        let mut files =
            old.in_parallel(list(&site.job, history)?.into_iter().enumerate().collect(), survey)?;
        let mut samples = Vec::from_iter(std::mem::take(&mut *locked(&samples)).into_values());
        samples.sort_by_key(|(index, _)| *index);
        let samples = samples.into_iter().map(|(_, sample)| sample).collect();
        let matches = match_up(&site.job, history, &files);
        for (&id, found) in &matches {
            files[found.input].receipt = files[found.input].receipt.max(Some(id));
        }
        Ok(Self { files, matches, samples })
    }

    /// The archived files that no receipt knows of, and the new `ready` files of sources that have read
    /// none or are restated. Any other new file is an ordinary arrival, once the rebuild is done.
    pub fn without_history(
        &self,
        (job, history): (&Job, &History),
        ready: &HashSet<FileKey>,
        is_restated: impl Fn(&Candidate) -> bool,
    ) -> Vec<Candidate> {
        let is_known = |Input { file, content, .. }: &Input| {
            let partitions = job.feeds[&file.key.source].partitions(Path::new(&file.key.name));
            let (source, hash) =
                (history.old_name(&file.key.source)?, content.as_ref().ok()?.extent.hash);
            history.ledger.with_content(&Scope { source, partitions }, hash)
        };
        let is_wanted = |input @ Input { file, .. }: &Input| match file.archived {
            Some(_) => is_known(input).is_none(),
            None => {
                ready.contains(&file.key)
                    && (history.old_name(&file.key.source).is_none() || is_restated(file))
            }
        };
        let new = self.files.iter().filter(|input| input.receipt.or(input.listed).is_none());
        new.filter(|input| is_wanted(input)).map(|input| input.file.clone()).collect()
    }
}

impl Content {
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
    old: &Intake,
    history: &History,
    file: &Candidate,
    listed: Option<ReceiptId>,
) -> (Option<ReceiptId>, Result<Examined, String>) {
    let source = history.old_name(&file.key.source);
    let by_inode = source.and_then(|source| history.ledger.receipt_of(source, file.stamp.identity));
    let mut known =
        by_inode.into_iter().chain(listed).filter_map(|id| Some((id, history.receipts.get(&id)?)));
    // What was read of a file stays readable while a writer adds to it.
    let whole = match (old.examine(file, &[], None), known.clone().next()) {
        (Err(Setback::Unfinished(_)), Some((_, receipt))) => {
            let part = old.examine(file, &[], Some(receipt.extent.bytes));
            part.and_then(|part| match part.survey.extent().hash == receipt.extent.hash {
                true => Ok(part),
                false => Err(Fault::Changed.into()),
            })
        }
        (whole, _) => whole,
    };
    let whole = whole.map_err(|setback| match setback {
        Setback::Fault(fault) => fault.to_string(),
        Setback::Unfinished(_) => "it is being written".into(),
    });
    let continued = whole.as_ref().ok().and_then(|whole| {
        let extent = whole.survey.extent();
        let has_grown = |id| {
            old.examine(file, &[id], Some(extent.bytes))
                .is_ok_and(|it| matches!(it.survey.relation(), Relation::Grew | Relation::Same))
        };
        known.find(|(id, it)| {
            it.extent.hash == extent.hash || it.extent.bytes < extent.bytes && has_grown(*id)
        })
    });
    (continued.map(|(id, _)| id), whole)
}

fn match_up(job: &Job, history: &History, files: &[Input]) -> HashMap<ReceiptId, Match> {
    let scope = |key: &FileKey, hash: u128| {
        (key.source.clone(), job.feeds[&key.source].partitions(Path::new(&key.name)), hash)
    };
    let mut matches = HashMap::new();
    let mut by_content: HashMap<_, Vec<usize>> = HashMap::new();
    for (input, Input { file, continues, content, .. }) in files.iter().enumerate().rev() {
        matches.extend(continues.map(|id| (id, Match { input, has_changed: false })));
        if let Ok(content) = content {
            by_content.entry(scope(&file.key, content.extent.hash)).or_default().push(input);
        }
    }
    let mut taken: HashSet<usize> = matches.values().map(|found| found.input).collect();
    for (&id, receipt) in history.receipts.iter().rev() {
        let mut equal =
            by_content.get(&scope(&receipt.key, receipt.extent.hash)).into_iter().flatten().rev();
        // A lookup may have had the same content twice, but any other file gives its rows only once.
        if !matches.contains_key(&id)
            && let Some(&input) =
                equal.find(|&&input| receipt.fate == Fate::Replaced || taken.insert(input))
        {
            matches.insert(id, Match { input, has_changed: false });
        }
    }
    for (input, file) in files.iter().enumerate().filter(|(input, _)| !taken.contains(input)) {
        let listed = file.listed.filter(|id| history.receipts[id].fate != Fate::Replaced);
        listed.map(|id| matches.entry(id).or_insert(Match { input, has_changed: true }));
    }
    matches
}

/// The archived files and then the present ones, each with the receipt that is listed for it.
fn list(job: &Job, history: &History) -> Result<Vec<(Candidate, Option<ReceiptId>)>> {
    let (mut files, mut listed) = (Vec::new(), HashSet::new());
    for (&id, receipt) in &history.receipts {
        let Fate::Archived(archived) = &receipt.fate else { continue };
        let feed = &job.feeds[&receipt.key.source];
        listed.insert((&feed.name, PathBuf::from(archived)));
        let file = archived_candidate(job, feed, Path::new(&receipt.key.name), archived.into())?;
        files.extend(file.map(|file| (file, Some(id))));
    }
    for feed in job.feeds.values() {
        let is_unlisted = |file: &Candidate| {
            file.archived.clone().is_some_and(|name| !listed.contains(&(&feed.name, name)))
        };
        files.extend(
            scan_archive(job, feed)?.into_iter().filter(is_unlisted).map(|file| (file, None)),
        );
    }
    files.extend(present(job)?.into_iter().map(|file| {
        let listed = history.link(&file.key).map(|link| link.receipt);
        (file, listed.filter(|id| history.receipts.contains_key(id)))
    }));
    Ok(files)
}

/// The files in the sources, in order of name.
pub fn present(job: &Job) -> Result<Vec<Candidate>> {
    let mut files = Vec::new();
    for feed in job.feeds.values() {
        let scan = feed.scanner.scan(None);
        scan.failure.map_or(Ok(()), Err)?;
        files.extend(scan.files.iter().map(|(name, stamp)| Candidate::new(feed, name, *stamp)));
    }
    files.sort_by(|a, b| a.key.cmp(&b.key));
    Ok(files)
}

fn archived_candidate(
    job: &Job,
    feed: &Feed,
    name: &Path,
    archived: PathBuf,
) -> Result<Option<Candidate>> {
    let location = Location::new(&job.base, &archived);
    let Some(stamp) = look_at(&location)? else { return Ok(None) };
    Ok(Some(Candidate { location, archived: Some(archived), ..Candidate::new(feed, name, stamp) }))
}

/// The files in a source's archive that it would have read, under the names that they had.
fn scan_archive(job: &Job, feed: &Feed) -> Result<Vec<Candidate>> {
    let After::Archive(folder) = &feed.source.after else { return Ok(Vec::new()) };
    let archive = Pattern::literal(folder);
    let scan = Scanner::new(&job.base, Selection::of(archive.clone()), Vec::new()).scan(None);
    scan.failure.map_or(Ok(()), Err)?;
    let selection = &feed.scanner.selection;
    let mut roots = Vec::new();
    for root in selection.patterns.iter().map(Pattern::root) {
        let path = feed.scanner.locate(root);
        // A prefix that `after` has emptied is gone.
        let is_prefix =
            path.in_bucket().is_some() && Format::from_path(&path.to_string()).is_none();
        roots.push((root, is_prefix || path.is_folder()?));
    }
    let mut found: Vec<(PathBuf, u64, PathBuf)> = Vec::new();
    for (archived, _) in scan.files {
        let Ok(within) = archived.strip_prefix(archive.root()) else { continue };
        let (original, number) = archive_names::unnumbered(within);
        let mut names = roots.iter().flat_map(|&(root, is_folder)| {
            let as_file = (root.file_name() == Some(original.as_os_str())).then(|| root.to_owned());
            as_file.into_iter().chain(is_folder.then(|| root.join(&original)))
        });
        let name = names.find(|name| selection.pattern_of(name).is_some());
        found.extend(name.map(|name| (name, number, archived)));
    }
    found.sort();
    let candidate =
        |(name, _, archived): (PathBuf, _, _)| archived_candidate(job, feed, &name, archived);
    found.into_iter().map(candidate).filter_map(Result::transpose).collect()
}
