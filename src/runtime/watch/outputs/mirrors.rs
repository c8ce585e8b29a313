//! Decides whether a commit replaces the rows of a mirror or follows them, and notes that in the manifest.
//!
//! At the start, each mirror is asked which commit it has. One that is out of step with the state is written
//! again if its input is a table, whose rows the state has. The mirror of a stream then needs a rebuild.

use std::collections::{BTreeMap, BTreeSet};

use crate::error::Result;
use crate::inspect;
use crate::job::Job;
use crate::plan::{Plan, edits};
use crate::protocol::manifest::Manifest;
use crate::protocol::mirror::{MirrorCommit, MirrorStep};
use crate::stage::Work;
use crate::storage::sinks::{Published, StagedFile};

/// Says how the next commit with output for a mirror relates to what that holds.
#[derive(Clone, Copy)]
enum Next {
    Replace(Published),
    Follow(u64),
}

#[derive(Default)]
pub struct Mirrors {
    /// The key is a sink's node.
    next: BTreeMap<usize, Next>,
    /// These mirrors need the stored rows of earlier commits too.
    pub to_write_whole: BTreeSet<usize>,
}

impl Mirrors {
    /// Call this before the last commit is completed, since a mirror that is to be replaced does not need it.
    pub fn survey(job: &Job, plan: &Plan, manifest: &Manifest, is_rebuild: bool) -> Result<Self> {
        let mut mirrors = Self::default();
        for (node, _, sink) in plan.graph.sinks().filter(|(.., sink)| sink.is_mirror()) {
            let published = job.sinks.by_node[&node].last_published()?;
            let last = match is_rebuild {
                true => None,
                false => inspect::mirrored_commit(job, (plan, node), manifest, published)?,
            };
            if last.is_none()
                && !is_rebuild
                && manifest.tables.contains_key(&edits::table_name(plan, node))
            {
                tracing::warn!(
                    "{} is not as the state left it, so it is written again",
                    sink.path.value
                );
                mirrors.to_write_whole.insert(node);
            }
            mirrors.next.insert(node, last.map_or(Next::Replace(published), Next::Follow));
        }
        Ok(mirrors)
    }

    /// Lists the mirrors that the next commit replaces, each with what it holds.
    pub fn replaced(&self) -> impl Iterator<Item = (usize, Published)> {
        self.next.iter().filter_map(|(&node, next)| match next {
            Next::Replace(published) => Some((node, *published)),
            Next::Follow(_) => None,
        })
    }

    /// Completes a mirror's files. `former` is as in [`MirrorStep::Follow`]. A table is not made before its
    /// columns are known, unless it gets rows.
    pub fn finish(
        &mut self,
        (plan, node): (&Plan, usize),
        work: &Work,
        former: Option<Vec<Option<usize>>>,
        next: &mut Manifest,
    ) -> Result<Vec<StagedFile>> {
        let (sink, output) = (plan.sink(node), &work.outputs[&node]);
        let replace = |former_owner| MirrorStep::Replace { former_owner };
        let (is_due, step) = match self.next[&node] {
            Next::Replace(Published::ByWatch(mark)) => (true, replace(Some(mark.token))),
            Next::Replace(held) => (sink.is_known || held != Published::Nothing, replace(None)),
            // An aggregate has sent its whole table again, after an edit.
            Next::Follow(_) if work.epoch.refresh[node] => (true, replace(None)),
            Next::Follow(commit) => (former.is_some(), MirrorStep::Follow { commit, former }),
        };
        let files = output.finish(is_due)?;
        if !files.is_empty() {
            let commit = MirrorCommit::new(next.commit, step, &sink.fields, sink.stored.is_some());
            next.mirrors.insert(output.sink.destination().name.clone(), commit);
            self.next.insert(node, Next::Follow(next.commit));
        }
        // The sink has counted its changes, but it shows a table.
        if let Some(table) = next.tables.get(&edits::table_name(plan, node)) {
            next.nodes.entry(table.sink.clone()).or_default().counts.emitted = table.rows();
        }
        Ok(files)
    }
}
