//! Compares the commit that a mirror has with the state. `watch` and `check --watch` both come here, so they
//! give one verdict.

use crate::error::{Error, Result};
use crate::job::Job;
use crate::plan::Plan;
use crate::protocol::manifest::Manifest;
use crate::protocol::mirror::MirrorStep;
use crate::storage::sinks::Published;

/// Gives the commit that the mirror has once the last one is completed, or `None` if all of its rows are to
/// be replaced. The state has the rows of a table for that, but not those of a stream.
pub fn mirrored_commit(
    job: &Job,
    (plan, node): (&Plan, usize),
    manifest: &Manifest,
    published: Published,
) -> Result<Option<u64>> {
    let name = &job.sinks.by_node[&node].destination().name;
    let (last, is_table) = (manifest.mirrors.get(name), plan.sink(node).stored.is_some());
    let is_waiting = job.sinks.unpublished(manifest)?.iter().any(|it| it.sink.0 == *name);
    let waiting = last.filter(|_| is_waiting).map(|last| &last.step);
    let held = match published {
        _ if matches!(waiting, Some(MirrorStep::Replace { .. })) => {
            return Ok(last.map(|it| it.commit));
        }
        Published::ByWatch(mark) if mark.token != manifest.token => {
            return Err(Error::Occupied { path: name.into() });
        }
        Published::ByWatch(mark) if !(is_table && mark.needs_claim) => Some(mark.commit),
        _ => None,
    };
    let counts =
        |node: usize| manifest.nodes.get(&plan.graph.nodes[node].title).map(|it| it.counts);
    let mut feeding = plan.graph.upstream(node).into_iter().enumerate().filter(|(_, feeds)| *feeds);
    let was_absent = counts(node).is_none()
        && feeding.any(|(at, _)| counts(at).is_some_and(|it| it.rows_in > 0));
    let precedes =
        matches!(waiting, Some(MirrorStep::Follow { commit, .. }) if Some(*commit) == held);
    let cause = match last {
        Some(last) if !was_absent && (held == Some(last.commit) || precedes) => {
            return Ok(Some(last.commit));
        }
        _ if is_table => return Ok(None),
        Some(last) if !was_absent => format!(
            "it is not as commit {} left it, so it was dropped, or it or the state was restored",
            last.commit
        ),
        // The sink has been renamed.
        None if held.is_some_and(|commit| commit <= manifest.commit) => return Ok(held),
        None if !was_absent && counts(node).is_none_or(|it| it.emitted == 0) => return Ok(None),
        _ => "it has missed the rows that came while it was not in the topology".into(),
    };
    let reason = format!("{cause}; write all rows again with `watch --rebuild`");
    Err(Error::Refused { place: name.clone(), reason })
}
