//! `wait`, `resolve` and `withdraw`, the commands about one input file. They work only through the state, so
//! they can run beside a `watch`, in another process.

use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use super::committed::{committed, manifest, now, well_formed};
use super::receipts::FileReceipt;
use crate::error::{Error, Result};
use crate::job::{Job, Settings, Topology};
use crate::plan::topology::After;
use crate::protocol::arrival::OnDelete;
use crate::protocol::decision::{Resolution, Reversal};
use crate::protocol::ledger::{Disposition, Ledger};
use crate::protocol::manifest::Manifest;
use crate::protocol::{FileKey, ReceiptId, Stamp};
use crate::storage::location::Location;
use crate::storage::sources;
use crate::storage::state::{Request, StateFolder};
use crate::storage::withdrawals::WithdrawalRequest;

const RESOLVE_TIMEOUT: Duration = Duration::from_secs(5);
const WITHDRAW_TIMEOUT: Duration = Duration::from_secs(30);

/// A remote state is polled less often, since each look costs a request.
fn pause(state: &StateFolder) -> Duration {
    Duration::from_millis(if state.is_remote() { 100 } else { 2 })
}

/// Finds a file's key in each source that reads it. The path may be relative to the working folder
/// or to the topology's.
fn keys_of(job: &Job, file: &Path) -> Result<(Location, Vec<FileKey>)> {
    for path in [Location::given(file), Location::new(&job.base, file)] {
        let keys: Vec<FileKey> = job
            .sources
            .values()
            .filter_map(|source| Some(source.key(&source.scanner.name_of(&path)?)))
            .collect();
        if !keys.is_empty() {
            return Ok((path, keys));
        }
    }
    Err(Error::Usage(format!("no source of this topology reads {}", file.display())))
}

/// Returns when the file's rows are committed and their output is visible.
pub fn wait(
    topology: &Topology,
    settings: &Settings,
    file: &Path,
    timeout: Duration,
) -> Result<()> {
    wait_since(topology, settings, file, None, timeout).map(drop)
}

/// Works like [`wait`], but counts only a version of the file that was read at or after `since`. Gives
/// that version's receipt in each source that reads it.
pub fn wait_since(
    topology: &Topology,
    settings: &Settings,
    file: &Path,
    since: Option<SystemTime>,
    timeout: Duration,
) -> Result<Vec<FileReceipt>> {
    wait_in(&well_formed(topology, settings)?, (file, since), timeout, || false)
}

pub(crate) fn wait_in(
    job: &Job,
    (file, since): (&Path, Option<SystemTime>),
    timeout: Duration,
    has_ended: impl Fn() -> bool,
) -> Result<Vec<FileReceipt>> {
    let (start, (path, mut keys)) = (Instant::now(), keys_of(job, file)?);
    // A file in a Hive folder that a source's `where` rules out has no rows to wait for.
    keys.retain(|key| !job.sources[&key.source].is_pruned(Path::new(&key.name)));
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    let (mut seen, mut files) = committed(job)?;
    loop {
        let (is_last_look, stamp) = (has_ended(), sources::stamp(&path)?);
        let latest = manifest(job)?;
        (seen, files) =
            if latest.receipts == seen.receipts { (latest, files) } else { committed(job)? };
        let receipts = keys.iter().map(|key| last_receipt(job, &seen, &files.ledger, key, stamp));
        let receipts = receipts.collect::<Result<Option<Vec<_>>>>()?.unwrap_or_default();
        let stale = receipts.iter().find(|it| since.is_some_and(|since| !it.is_since(since)));
        let commit = receipts.iter().map(|it| it.commit.max(it.taken_back_in.unwrap_or(0))).max();
        if let Some(commit) = commit.filter(|_| stale.is_none())
            && is_visible(job, &seen, commit)?
        {
            return Ok(receipts);
        }
        if is_last_look || start.elapsed() >= timeout {
            let (file, running) = (file.display().to_string(), job.state()?.is_locked());
            return Err(match stale {
                Some(old) => Error::Stale { file, read_at: old.read_at.clone(), running },
                None => Error::Timeout { file, running },
            });
        }
        std::thread::sleep(pause(job.state()?));
    }
}

/// The receipt of this version of a file, if it is committed. With no stamp, the file was
/// removed, and `on_delete` may have yet to withdraw it.
fn last_receipt(
    job: &Job,
    manifest: &Manifest,
    ledger: &Ledger,
    key: &FileKey,
    stamp: Option<Stamp>,
) -> Result<Option<FileReceipt>> {
    // A file that cannot be looked at is held without a stamp.
    let held = manifest.held.get(key).filter(|held| held.stamp == stamp.unwrap_or_default());
    // Reading the manifest again rules out an answer that has just been acted on.
    if let Some(held) = held
        && !job.state()?.has_request(key)
        && super::committed::manifest(job)?.held.contains_key(key)
    {
        let file = key.name.to_string_lossy().into();
        return Err(Error::Held { file, reason: held.reason.clone() });
    }
    let is_done = match stamp {
        Some(stamp) => ledger.is_unchanged(key, &stamp)?,
        None => {
            job.sources[&key.source].config.on_delete == OnDelete::Keep
                || ledger.link(key)?.is_none()
        }
    };
    let Some(id) = ledger.last_at(key)?.filter(|_| is_done) else { return Ok(None) };
    FileReceipt::of(ledger, id, &ledger.receipt(id)?, manifest).map(Some)
}

fn is_visible(job: &Job, manifest: &Manifest, commit: u64) -> Result<bool> {
    Ok(job.sinks.unpublished(manifest)?.is_empty()
        && !manifest.is_rolling(commit)
        && !manifest.has_table_behind(commit))
}

/// Settles a file that is held because it changed, is a duplicate or seems cut short, or has a
/// withdrawn file read again. A running `watch` has acted on that when this
/// returns, unless it is busy for seconds. A stopped one does when it next starts.
pub fn resolve(
    topology: &Topology,
    settings: &Settings,
    file: &Path,
    resolution: Resolution,
) -> Result<()> {
    let job = well_formed(topology, settings)?;
    let ((manifest, files), (_, keys)) = (committed(&job)?, keys_of(&job, file)?);
    let changed = |key: FileKey| {
        let held = manifest.held.get(&key).filter(|held| held.can_resolve)?;
        Some(Request { stamp: held.stamp, key, resolution })
    };
    let requests: Vec<Request> = keys.iter().cloned().filter_map(changed).collect();
    if requests.is_empty() {
        if resolution != Resolution::Ignore && undo_withdrawal(&job, &files.ledger, keys)? {
            return Ok(());
        }
        return Err(Error::NotChanged { file: file.display().to_string() });
    }
    for Request { key, stamp, .. } in requests.iter().filter(|_| resolution == Resolution::Replace)
    {
        let ledger = &files.ledger;
        let Some(id) = earlier_version(ledger, key, stamp)? else {
            return Err(Error::Usage(format!(
                "{} has no earlier version to replace; use --as-new or --ignore",
                file.display()
            )));
        };
        require_reversal(
            file,
            job.sources[&key.source].reversal(&job, ledger, id, now(&manifest))?,
        )?;
    }
    let (state, start) = (job.state()?, Instant::now());
    requests.iter().try_for_each(|request| state.add_request(request))?;
    while requests.iter().any(|request| state.has_request(&request.key))
        && state.is_locked()
        && start.elapsed() < RESOLVE_TIMEOUT
    {
        std::thread::sleep(pause(job.state()?));
    }
    Ok(())
}

/// Asks for a withdrawn file to be read again. Returns false if no source with `corrections` has it
/// withdrawn at that path.
fn undo_withdrawal(job: &Job, ledger: &Ledger, keys: Vec<FileKey>) -> Result<bool> {
    let (state, start, mut requests) = (job.state()?, Instant::now(), Vec::new());
    for key in keys.into_iter().filter(|key| job.sources[&key.source].config.corrections.is_some())
    {
        if let Some(link) = ledger.link(&key)?
            && ledger.withdrawal(link.receipt)?.is_some()
        {
            let (receipt, hash) = (link.receipt, ledger.receipt(link.receipt)?.extent.hash);
            let request = WithdrawalRequest { key, receipt, hash, seen: None, is_undo: true };
            state.add_withdrawal(&request)?;
            requests.push(state.withdrawal_file(&request));
        }
    }
    while requests.iter().any(|request| matches!(request.len(), Ok(Some(_))))
        && state.is_locked()
        && start.elapsed() < RESOLVE_TIMEOUT
    {
        std::thread::sleep(pause(state));
    }
    Ok(!requests.is_empty())
}

/// Finds what was read from a held file's path or inode, or from its name without compression.
fn earlier_version(ledger: &Ledger, key: &FileKey, stamp: &Stamp) -> Result<Option<ReceiptId>> {
    let (at_path, by_inode) =
        (ledger.last_at(key)?, ledger.receipt_of(&key.source, stamp.identity)?);
    for id in [at_path, by_inode, ledger.unpacked(key)?].into_iter().flatten() {
        if ledger.receipt(id)?.disposition == Disposition::Kept {
            return Ok(Some(id));
        }
    }
    Ok(None)
}

fn require_reversal(file: &Path, reversal: Reversal) -> Result<()> {
    let cause = match reversal {
        Reversal::Possible => return Ok(()),
        Reversal::NeedsCorrections => "its source has no `corrections`",
        Reversal::Expired => "it is older than its source's `corrections`",
    };
    Err(Error::NeedsRebuild { file: file.display().to_string(), cause })
}

/// How far a withdrawal has come when [`withdraw`] returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Withdrawn {
    /// The rows have been taken back, and the output shows that.
    Done,
    /// The decision is recorded. `watch` is stopped or busy, and will act on it.
    Recorded,
}

/// Takes back the rows of a file, which is named by its path or by its name in the archive. The file
/// stays out, also in a rebuild, until its content changes.
///
/// If only a rebuild can take the rows back, the decision is recorded for that rebuild, and the result
/// is [`Error::NeedsRebuild`].
pub fn withdraw(topology: &Topology, settings: &Settings, file: &Path) -> Result<Withdrawn> {
    let job = well_formed(topology, settings)?;
    let ((seen, files), state) = (committed(&job)?, job.state()?);
    let (ledger, mut requests, mut outcome) = (&files.ledger, Vec::new(), Ok(()));
    for request in withdrawals_of(&job, ledger, file)? {
        if ledger.is_in_force(request.receipt)? {
            let source = &job.sources[&request.key.source];
            let reversal = match source.config.corrections {
                Some(_) => source.reversal(&job, ledger, request.receipt, now(&seen))?,
                None => Reversal::NeedsCorrections,
            };
            outcome = outcome.and(require_reversal(file, reversal));
            state.add_withdrawal(&request)?;
            requests.push(state.withdrawal_file(&request));
        }
    }
    outcome?;
    let (start, mut commit) = (Instant::now(), None);
    loop {
        let is_last_look = !state.is_locked() || start.elapsed() >= WITHDRAW_TIMEOUT;
        if requests.iter().all(|request| matches!(request.len(), Ok(None))) {
            let latest = manifest(&job)?;
            let commit = *commit.get_or_insert(latest.commit);
            // An open part has only rows that were added, so there is no need to wait for `roll`.
            if job.sinks.unpublished(&latest)?.is_empty() && !latest.has_table_behind(commit) {
                return Ok(Withdrawn::Done);
            }
        }
        if is_last_look {
            return Ok(Withdrawn::Recorded);
        }
        std::thread::sleep(pause(state));
    }
}

/// Makes a request for each source that has read a file.
fn withdrawals_of(job: &Job, ledger: &Ledger, file: &Path) -> Result<Vec<WithdrawalRequest>> {
    let mut requests = Vec::new();
    let mut add = |key, receipt, seen| {
        let hash = ledger.receipt(receipt)?.extent.hash;
        requests.push(WithdrawalRequest { key, receipt, hash, seen, is_undo: false });
        Ok::<_, Error>(())
    };
    let (archived, at_path) = (archived_as(job, ledger, file)?, keys_of(job, file));
    match at_path {
        Ok((path, keys)) if archived.is_empty() => {
            let stamp = sources::stamp(&path)?;
            for key in keys {
                // A file that has not been read is not the one that `after` removed from its path.
                let found = match &stamp {
                    Some(stamp) => match ledger.link(&key)? {
                        Some(link) => Some(link.receipt),
                        None => ledger.receipt_of(&key.source, stamp.identity)?,
                    },
                    None => ledger.last_at(&key)?,
                };
                found.map_or(Ok(()), |id| add(key, id, stamp))?;
            }
        }
        Err(unknown) if archived.is_empty() => return Err(unknown),
        _ => archived.into_iter().try_for_each(|(id, key)| add(key, id, None))?,
    }
    match requests.is_empty() {
        true => Err(Error::NotRead { file: file.display().to_string() }),
        false => Ok(requests),
    }
}

/// Finds the receipts that were archived under a name, which may be relative to the working folder, to
/// the topology's, or to the archive.
fn archived_as(job: &Job, ledger: &Ledger, file: &Path) -> Result<Vec<(ReceiptId, FileKey)>> {
    let archives = job.sources.values().filter_map(|source| match &source.config.after {
        After::Archive(folder) => Some(Location::new(&job.base, folder)),
        _ => None,
    });
    let mut paths = Vec::from_iter(archives.map(|archive| archive.join(file)));
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    paths.extend([Location::given(file), Location::new(&job.base, file)]);
    let paths = Vec::from_iter(paths.iter().map(Location::resolved));
    let mut found = Vec::new();
    for entry in ledger.receipts() {
        let (id, receipt) = entry?;
        if let Disposition::Archived(name) = &receipt.disposition
            && Path::new(name).file_name() == file.file_name()
            && paths.contains(&Location::new(&job.base, name).resolved())
            && job.sources.contains_key(&receipt.key.source)
        {
            // A name is used again if its file was taken out of the archive.
            found.retain(|(_, key): &(_, FileKey)| key.source != receipt.key.source);
            found.push((id, receipt.key));
        }
    }
    Ok(found)
}
