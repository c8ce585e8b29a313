//! Decides whether the state that one topology left is still right for another.
//!
//! The manifest records *definitions*: by name, what each piece of state depends on. An edit is
//! accepted only if the state is provably right for it. Most edits are settled by comparing keys.
//! Others are right only if something holds of every file read so far; for those, this module states a
//! [`Precondition`], which `inspect` tests against the files.
//!
//! A state of format 1 has only the definitions of [`keys`]. The others are then taken from the
//! topology that first resumes it.

mod changes;
mod keys;
mod precondition;
mod reading;
mod retained;
mod revisions;
mod stored;
mod types;

use std::collections::BTreeMap;

pub use changes::{lacks_table, table_name};
pub use keys::HELP;
pub use precondition::{FileTest, Precondition};
pub use types::keep_stored_types;

use super::Plan;
use super::problem::{Problem, Problems};
use crate::protocol::manifest::Manifest;

/// Drops the state that an edit has outdated, or refuses the edit. Columns play no part in this, so
/// the plan may be made without any.
pub fn fit(plan: &Plan, manifest: &mut Manifest) -> Result<(), Problems> {
    // This one edit changes every node behind the source, so their problems would only hide it.
    let switched = retained::switched(plan, manifest);
    if !switched.is_empty() {
        return Err(plan.graph.report(switched));
    }
    let (outdated, mut problems) = keys::compare(plan, manifest);
    problems.extend(changes::compare(plan, manifest));
    problems.extend(retained::compare(plan, manifest));
    if !problems.is_empty() {
        return Err(plan.graph.report(problems));
    }
    for node in outdated {
        manifest.nodes.remove(&plan.graph.nodes[node].title);
    }
    revisions::record(plan, manifest);
    Ok(())
}

/// Refuses an edit that needs what the stored rows lack: a column, or their order. The plan must be
/// the one for the columns that are known.
pub fn conflicts_with_stored_rows(plan: &Plan, manifest: &Manifest) -> Vec<Problem> {
    [changes::missing_columns(plan, manifest), retained::order_conflicts(plan, manifest)].concat()
}

/// Lists what remains to be proven of an edit that [`fit`] has accepted.
pub fn preconditions(plan: &Plan, manifest: &Manifest) -> Vec<Precondition> {
    let mut preconditions = reading::preconditions(plan, manifest);
    preconditions.extend(stored::preconditions(plan, manifest));
    preconditions
}

/// Makes an accepted topology the state's own.
pub fn accept(plan: &Plan, manifest: &mut Manifest) {
    changes::accept(plan, manifest, reading::is_recorded(&manifest.definitions));
    keys::accept(plan, manifest);
    reading::accept(plan, &mut manifest.definitions);
    retained::accept(plan, &mut manifest.definitions);
    stored::record(plan, manifest);
}

/// Records what an epoch has stored and written, which depends on the files and not only on the
/// keys.
pub fn record_epoch(plan: &Plan, manifest: &mut Manifest) {
    stored::record(plan, manifest);
    changes::record(plan, &mut manifest.definitions);
}

/// Gives the paths of each source that has had rows, by title, even if the topology no longer has
/// that source.
pub fn former_paths(manifest: &Manifest) -> BTreeMap<&str, Vec<&str>> {
    let sources = manifest
        .definitions
        .iter()
        .filter(|(title, _)| title.starts_with("source.") && keys::has_had_rows(manifest, title));
    sources.map(|(title, paths)| (&**title, paths.keys().map(String::as_str).collect())).collect()
}
