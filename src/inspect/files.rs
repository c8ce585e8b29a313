//! `wait` and `resolve`, the commands about one input file. Both work only through the state, so
//! they can run beside a `watch`, in another process.

use std::path::Path;
use std::time::{Duration, Instant};

use super::committed::{committed, manifest, well_formed};
use crate::error::{Error, Result};
use crate::job::{Job, Settings, Topology};
use crate::protocol::decision::Resolution;
use crate::protocol::ledger::Ledger;
use crate::protocol::manifest::Manifest;
use crate::protocol::{FileKey, Stamp};
use crate::storage::location::Location;
use crate::storage::sources;
use crate::storage::state::{Request, StateFolder};

const RESOLVE_TIMEOUT: Duration = Duration::from_secs(5);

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
    wait_in(&well_formed(topology, settings)?, file, timeout, || false)
}

pub(crate) fn wait_in(
    job: &Job,
    file: &Path,
    timeout: Duration,
    has_ended: impl Fn() -> bool,
) -> Result<()> {
    let (start, (path, mut keys)) = (Instant::now(), keys_of(job, file)?);
    // A file in a Hive folder that a source's `where` rules out has no rows to wait for.
    keys.retain(|key| !job.sources[&key.source].is_pruned(Path::new(&key.name)));
    if keys.is_empty() {
        return Ok(());
    }
    let (mut seen, mut files) = committed(job)?;
    loop {
        let (is_last_look, stamp) = (has_ended(), sources::stamp(&path)?);
        let latest = manifest(job)?;
        (seen, files) =
            if latest.receipts == seen.receipts { (latest, files) } else { committed(job)? };
        let commits = keys
            .iter()
            .map(|key| last_commit(job, &seen, &files.ledger, key, stamp))
            .collect::<Result<Option<Vec<u64>>>>()?;
        if let Some(commit) = commits.and_then(|commits| commits.into_iter().max())
            && is_visible(job, &seen, commit)?
        {
            return Ok(());
        }
        if is_last_look || start.elapsed() >= timeout {
            return Err(Error::Timeout {
                file: file.display().to_string(),
                running: job.state()?.is_locked(),
            });
        }
        std::thread::sleep(pause(job.state()?));
    }
}

/// The commit that holds this version of a file, if one does. With no stamp, `after` may have removed it.
fn last_commit(
    job: &Job,
    manifest: &Manifest,
    ledger: &Ledger,
    key: &FileKey,
    stamp: Option<Stamp>,
) -> Result<Option<u64>> {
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
    let is_read = stamp.map_or(Ok(true), |stamp| ledger.is_unchanged(key, &stamp))?;
    ledger.last_at(key)?.filter(|_| is_read).map(|id| Ok(ledger.receipt(id)?.commit)).transpose()
}

fn is_visible(job: &Job, manifest: &Manifest, commit: u64) -> Result<bool> {
    Ok(job.sinks.unpublished(manifest)?.is_empty()
        && !manifest.is_rolling(commit)
        && !manifest.has_table_behind(commit))
}

/// Settles a file that is held because it changed, is a duplicate or seems cut short. A running `watch` has acted on that when this
/// returns, unless it is busy for seconds. A stopped one does when it next starts.
pub fn resolve(
    topology: &Topology,
    settings: &Settings,
    file: &Path,
    resolution: Resolution,
) -> Result<()> {
    let job = well_formed(topology, settings)?;
    let (manifest, (_, keys)) = (manifest(&job)?, keys_of(&job, file)?);
    let changed = |key: FileKey| {
        let held = manifest.held.get(&key).filter(|held| held.can_resolve)?;
        Some(Request { stamp: held.stamp, key, resolution })
    };
    let requests: Vec<Request> = keys.into_iter().filter_map(changed).collect();
    if requests.is_empty() {
        return Err(Error::NotChanged { file: file.display().to_string() });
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
