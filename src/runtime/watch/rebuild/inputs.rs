//! Surveys the files that `listing` finds, and keeps the receipt that `matching` gives each.
//!
//! What is known of each file waits in a spool, so memory keeps only the matches.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use super::history::History;
use crate::data::codec;
use crate::error::Result;
use crate::format::{Extent, Fault, Format, Header, Relation, without_packed_ending};
use crate::job::{Feed, Job};
use crate::plan::Mode;
use crate::plan::topology::After;
use crate::protocol::ledger::{Disposition, Receipt};
use crate::protocol::pattern::{Pattern, Selection};
use crate::protocol::rotation::{is_generation, is_packed_name};
use crate::protocol::{FileKey, ReceiptId};
use crate::runtime::executor::Executor;
use crate::runtime::intake::{Candidate, Examined, Headers, Intake, Listed, NotReadable};
use crate::runtime::watch::stats::FaultyFile;
use crate::storage::archive_names;
use crate::storage::location::Location;
use crate::storage::sources::{self, Scanner};
use crate::storage::spool::{Spool, Spooled};

/// This many files are surveyed in parallel, before more are listed.
const FILES_PER_PASS: usize = 1024;

/// A set of keys that keeps only their hashes.
#[derive(Default)]
pub struct KeySet(HashSet<u128>);

impl KeySet {
    pub fn insert(&mut self, key: &FileKey) {
        self.0.insert(digest(key));
    }

    fn contains(&self, key: &FileKey) -> bool {
        self.0.contains(&digest(key))
    }
}

fn digest(value: &impl Serialize) -> u128 {
    XxHash3_128::oneshot(&codec::encode(value))
}

#[derive(Serialize, Deserialize)]
pub struct Input {
    pub file: Candidate,
    /// This receipt was last read at the file's path, or was archived under its name.
    listed: Option<ReceiptId>,
    /// The error is the reason why the file would be held.
    pub content: Result<Content, String>,
}

/// What matching needs to know of an input.
struct Fingerprint {
    listed: Option<ReceiptId>,
    /// The file starts with all the content of this receipt.
    continues: Option<ReceiptId>,
    /// This hash covers the content and its scope. A file that would be held has none.
    content: Option<u128>,
}

#[derive(Serialize, Deserialize)]
pub struct Content {
    pub extent: Extent,
    pub header: Header,
    pub has_rows: bool,
    /// The file would be held for this reason if its last line were new.
    pub cut_short: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Match {
    /// The file has this index among the inputs.
    pub input: usize,
    /// The file stands where the receipt's did, with other content.
    pub has_changed: bool,
}

pub struct Inputs {
    /// Each file has the latest receipt that it has been matched to, or that it continues.
    files: Vec<(Spooled<Input>, Option<ReceiptId>)>,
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
            let (continues, examined) = examine(job, &old, history, &file, listed);
            let fault = faulty
                .iter()
                .find(|(key, stamp, _)| key.source == file.key.source && *stamp == file.stamp);
            let examined = fault.map_or(examined, |(.., reason)| Err(reason.clone()));
            let content = examined.map(|examined| Content::of(&old, &file, &examined));
            let hash = content.as_ref().ok().map(|content| {
                headers.add(index, &file.key.source, &content.header, false);
                scoped(job, &file.key, content.extent.hash)
            });
            let listed = listed.filter(|_| !history.is_answered(&file.key, &file.stamp));
            let input = spool.put(&Input { file, listed, content })?;
            Ok(((input, continues), Fingerprint { listed, continues, content: hash }))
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
        let (mut files, fingerprints): (
            Vec<(Spooled<Input>, Option<ReceiptId>)>,
            Vec<Fingerprint>,
        ) = surveyed;
        let outranks = |changed: usize, copy: usize, id| {
            let (changed, copy) = (files[changed].0.get()?.file, files[copy].0.get()?.file);
            let feed = &job.feeds[&changed.key.source];
            Ok(takes_corrections(feed.node)
                && history.receipt(id)?.key == changed.key
                && is_backup(history, feed, &copy, &changed))
        };
        let mut matches = Vec::from_iter(match_up(job, history, fingerprints, outranks)?);
        matches.sort_unstable_by_key(|(id, _)| *id);
        for (id, found) in &matches {
            files[found.input].1 = files[found.input].1.max(Some(*id));
        }
        history.check().map(|()| (Self { files, matches }, headers))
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
        let is_known = |Input { file, content, .. }: &Input| {
            history.with_content(job, &file.key, content.as_ref().ok()?.extent.hash)
        };
        let is_wanted = |input @ Input { file, .. }: &Input| match file.archived {
            Some(_) => is_known(input).is_none(),
            None => {
                ready.contains(&file.key)
                    && !history.is_answered(&file.key, &file.stamp)
                    && (history.old_name(&file.key.source).is_none() || is_restated(file))
            }
        };
        let mut new = Vec::new();
        for (input, _) in self.files.iter().filter(|(_, receipt)| receipt.is_none()) {
            let input = Some(input.get()?).filter(|it| it.listed.is_none() && is_wanted(it));
            new.extend(input.map(|input| input.file));
        }
        Ok(new)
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
    job: &Job,
    old: &Intake,
    history: &History,
    file: &Candidate,
    listed: Option<ReceiptId>,
) -> (Option<ReceiptId>, Result<Examined, String>) {
    // Hard links in two partitions share an inode, and each has a receipt of its own.
    let is_own = |&id: &ReceiptId| listed.is_none() || !old.is_in_other_partition(&file.key, id);
    let by_inode = history.by_inode(&file.key, &file.stamp).filter(is_own);
    let ids = by_inode.into_iter().chain(listed).filter(|&id| history.node(id).is_some());
    let known = ids.map(|id| (id, history.ledger.receipt(id)));
    // What was read of a file stays readable while a writer adds to it.
    let whole = match (old.examine(file, &[], None), known.clone().next()) {
        (Err(NotReadable::Unfinished(_)), Some((_, receipt))) => {
            let part = old.examine(file, &[], Some(receipt.extent.bytes));
            part.and_then(|part| match part.survey.extent().hash == receipt.extent.hash {
                true => Ok(part),
                false => Err(Fault::Changed.into()),
            })
        }
        (whole, _) => whole,
    };
    let whole = whole.map_err(|not_readable| match not_readable {
        NotReadable::Fault(fault) => fault.to_string(),
        NotReadable::Unfinished(_) => "it is being written".into(),
    });
    let continued = whole.as_ref().ok().and_then(|whole| {
        let extent = whole.survey.extent();
        let has_grown = |id| {
            old.examine(file, &[id], Some(extent.bytes))
                .is_ok_and(|it| matches!(it.survey.relation(), Relation::Grew | Relation::Same))
        };
        // A log may have grown and been rotated since the last commit.
        let (name, follows) = (&file.key.name, job.feeds[&file.key.source].source.readiness.follow);
        let is_packed = without_packed_ending(&name.to_string_lossy()).is_some();
        let scope =
            history.scope(job, &file.key).filter(|_| listed.is_none() && file.archived.is_none());
        let alike = scope
            .zip(whole.survey.ends())
            .map(|(scope, ends)| history.ledger.with_opening(&scope, ends.opening, name));
        let rotated =
            alike.into_iter().flatten().map(|id| (id, history.ledger.receipt(id))).filter(
                |(_, it)| {
                    it.disposition == Disposition::Kept
                        && it.extent.bytes < extent.bytes
                        && (is_packed || is_generation(name, &it.key.name, follows))
                },
            );
        known.chain(rotated).find(|(id, it)| {
            it.extent.hash == extent.hash || it.extent.bytes < extent.bytes && has_grown(*id)
        })
    });
    (continued.map(|(id, _)| id), whole)
}

/// Equal content in another source or in another Hive partition gives another hash.
fn scoped(job: &Job, key: &FileKey, hash: u128) -> u128 {
    let partitions = job.feeds[&key.source].partitions(Path::new(&key.name));
    digest(&(&key.source, Vec::from_iter(partitions.iter().map(|it| (&it.key, &it.value))), hash))
}

/// Whether a file with the old content of `changed` was copied before a correction. A file that was
/// renamed, archived or rotated is the original itself.
fn is_backup(history: &History, feed: &Feed, copy: &Candidate, changed: &Candidate) -> bool {
    let Some(original) = history.link(&changed.key).map(|link| link.stamp.identity) else {
        return false;
    };
    let (name, follows) = (&changed.key.name, feed.source.readiness.follow);
    let is_packed_away =
        is_packed_name(&copy.key.name, name) && (follows || original != changed.stamp.identity);
    copy.archived.is_none()
        && changed.archived.is_none()
        && original != copy.stamp.identity
        && !is_generation(&copy.key.name, name, follows)
        && !is_packed_away
}

/// `outranks` tells whether a changed input takes a receipt from an input that has its old content.
fn match_up(
    job: &Job,
    history: &History,
    files: Vec<Fingerprint>,
    outranks: impl Fn(usize, usize, ReceiptId) -> Result<bool>,
) -> Result<HashMap<ReceiptId, Match>> {
    let mut matches = HashMap::with_capacity(history.ids().len());
    for (input, file) in files.iter().enumerate().rev() {
        matches.extend(file.continues.map(|id| (id, Match { input, has_changed: false })));
    }
    let mut by_content = Vec::from_iter(0..files.len());
    by_content.sort_unstable_by_key(|&input| (files[input].content, input));
    let mut is_taken = vec![false; files.len()];
    matches.values().for_each(|found| is_taken[found.input] = true);
    for id in history.ids().rev() {
        let Entry::Vacant(unmatched) = matches.entry(id) else { continue };
        let receipt = history.receipt(id)?;
        let content = Some(scoped(job, &receipt.key, receipt.extent.hash));
        let first = by_content.partition_point(|&input| files[input].content < content);
        let mut equal = by_content[first..].iter().take_while(|&&it| files[it].content == content);
        // A lookup may have had the same content twice, but any other file gives its rows only once.
        let is_free = |&&input: &&usize| {
            receipt.disposition == Disposition::Replaced
                || !std::mem::replace(&mut is_taken[input], true)
        };
        if let Some(&input) = equal.find(is_free) {
            unmatched.insert(Match { input, has_changed: false });
        }
    }
    for (input, file) in files.iter().enumerate().filter(|(input, _)| !is_taken[*input]) {
        let listed = file
            .listed
            .filter(|&id| history.ledger.receipt(id).disposition != Disposition::Replaced);
        let Some(id) = listed.filter(|_| file.continues.is_none()) else { continue };
        if matches.get(&id).map_or(Ok(true), |copy| outranks(input, copy.input, id))? {
            matches.insert(id, Match { input, has_changed: true });
        }
    }
    Ok(matches)
}

/// Visits the archived files and then the present ones, each with the receipt that is listed for it.
fn list(
    job: &Job,
    history: &History,
    mut visit: impl FnMut(Candidate, Option<ReceiptId>) -> Result<()>,
) -> Result<()> {
    let mut listed = KeySet::default();
    for id in history.ids() {
        let Receipt { key, disposition: Disposition::Archived(archived), .. } =
            history.receipt(id)?
        else {
            continue;
        };
        let feed = &job.feeds[&key.source];
        listed.insert(&archived_key(feed, Path::new(&archived)));
        let file = archived_candidate(job, feed, Path::new(&key.name), archived.into())?;
        file.map_or(Ok(()), |file| visit(file, Some(id)))?;
    }
    for feed in job.feeds.values() {
        for (name, _, archived) in scan_archive(job, feed, &listed)? {
            let file = archived_candidate(job, feed, &name, archived)?;
            file.map_or(Ok(()), |file| visit(file, None))?;
        }
    }
    Candidate::in_order(present(job)?).try_for_each(|file| {
        // Without a time of birth, an inode may be that of a deleted file.
        let renamed =
            || history.by_inode(&file.key, &file.stamp).filter(|_| file.stamp.identity.born != 0);
        let is_followed = job.feeds[&file.key.source].source.readiness.follow;
        let packed =
            || history.ledger.unpacked(&history.old_key(&file.key).filter(|_| !is_followed)?);
        let listed =
            history.link(&file.key).map(|link| link.receipt).or_else(renamed).or_else(packed);
        visit(file, listed.filter(|&id| history.node(id).is_some()))
    })
}

/// Paths that differ only in spelling get the same key.
fn archived_key(feed: &Feed, archived: &Path) -> FileKey {
    feed.key(&PathBuf::from_iter(archived.components()))
}

/// Lists the files that are in the sources now.
pub fn present(job: &Job) -> Result<Vec<Listed<'_>>> {
    let mut files = Vec::new();
    for feed in job.feeds.values() {
        let scan = feed.scanner.scan(None);
        scan.failure.map_or(Ok(()), Err)?;
        files.extend(scan.files.into_iter().map(|(name, stamp)| (feed, name, stamp)));
    }
    Ok(files)
}

fn archived_candidate(
    job: &Job,
    feed: &Feed,
    name: &Path,
    archived: PathBuf,
) -> Result<Option<Candidate>> {
    let location = Location::new(&job.base, &archived);
    let Some(stamp) = sources::stamp(&location)? else { return Ok(None) };
    Ok(Some(Candidate {
        location,
        archived: Some(archived.into()),
        ..Candidate::new(feed, name, stamp)
    }))
}

/// Lists the files in a source's archive that it would have read, except those that are `listed`.
/// Each has the name that it had, its number among those of that name, and its name in the archive.
fn scan_archive(job: &Job, feed: &Feed, listed: &KeySet) -> Result<Vec<(PathBuf, u64, PathBuf)>> {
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
    for (archived, _) in
        scan.files.into_iter().filter(|it| !listed.contains(&archived_key(feed, &it.0)))
    {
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
    Ok(found)
}
