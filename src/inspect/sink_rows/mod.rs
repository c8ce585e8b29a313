//! Shows what a sink of a `watch` holds: its current table, or its latest rows.
//!
//! Rows are read back from the published files, so they are what a reader sees. A small aggregate whose
//! sink gets only changes, or keeps nothing, is read from the state instead. A page takes bounded time and
//! memory, and the only files that are opened are those of a sink that the topology names.

mod files;
mod text;

use std::cmp::Ordering;

use serde::Serialize;

use self::files::SinkFiles;
use self::text::Cells;
use super::committed::well_formed;
use super::group_rows::GroupRows;
use super::page::{Page, PageCollector};
use super::snapshot::Snapshot;
use super::status::Status;
use crate::data::Column;
use crate::error::{Error, Result};
use crate::job::{Settings, Topology};
use crate::plan::{Op, OutputMode};

/// A page takes time in proportion to the rows before it, so only this many can be reached.
const MOST_ROWS: u64 = 100_000;
/// An aggregate is read from the state while it has at most this many groups, in logs of this size.
const MOST_GROUPS: u64 = 20_000;
const MOST_LOG_BYTES: u64 = 32 << 20;

/// Says which rows of a sink are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SinkView {
    /// The rows are the current table, from its top.
    Table,
    /// The rows are the latest that were added, the newest first.
    Latest,
    /// The rows are the latest changes to a table, the newest first.
    Changes,
}

/// One page of a sink's rows.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SinkRows {
    /// The page is as of this commit.
    pub commit: u64,
    /// Whether the rows include that commit. They lag while it is published, or while `roll` holds a part back.
    pub is_current: bool,
    pub view: SinkView,
    /// The table has this many rows, or this many have been written.
    pub total: u64,
    pub columns: Vec<String>,
    /// Each row has a cell for each column, as text.
    pub rows: Vec<Vec<Option<String>>>,
    /// The next page starts here.
    pub next: Option<u64>,
    /// This sentence says why rows that were written cannot be shown.
    pub note: Option<String>,
}

/// A page of the rows in the sink of this name, as of the last commit of a `watch`, running or not.
pub fn sink_rows(
    topology: &Topology,
    settings: &Settings,
    sink: &str,
    page: Page,
) -> Result<SinkRows> {
    let job = well_formed(topology, settings)?;
    let Some((node, ..)) = job.graph.sinks().find(|(_, written, _)| written.name == sink) else {
        return Err(Error::Usage(format!("the topology has no sink `{sink}`")));
    };
    if page.from > MOST_ROWS {
        return Err(Error::Usage(format!(
            "only the first {MOST_ROWS} rows of a sink can be listed"
        )));
    }
    Snapshot::read(&job, |snapshot| {
        let (plan, manifest) = (snapshot.plan.sink(node), &snapshot.manifest);
        let names = plan.fields.iter().map(|field| &field.name).chain(&plan.partitions);
        let mut shown = SinkRows {
            commit: manifest.commit,
            is_current: true,
            view: match plan.output_mode {
                OutputMode::Complete | OutputMode::Parts => SinkView::Table,
                OutputMode::Append => SinkView::Latest,
                OutputMode::Update | OutputMode::RowChanges => SinkView::Changes,
            },
            total: Status::of_job(&job, manifest, false)?.sinks[sink].rows,
            columns: names.cloned().collect(),
            rows: Vec::new(),
            next: None,
            note: None,
        };
        let mut rows = PageCollector::new(page);
        if shown.view == SinkView::Changes && is_small_aggregate(snapshot, node) {
            list_groups(snapshot, node, &mut shown, &mut rows)?;
        } else {
            let name = &job.sinks.by_node[&node].destination().name;
            let state = manifest.sinks.get(name);
            shown.is_current = job.sinks.unpublished(manifest)?.is_empty()
                && state.is_none_or(|it| it.table.is_none_or(|it| it.behind_since.is_none()));
            let files =
                SinkFiles { snapshot, node, is_newest_first: shown.view != SinkView::Table };
            shown.note = files.list(&mut rows)?;
            if manifest.has_open_parts(name) {
                let note = "The newest rows are in a part that `roll` has not published yet.";
                shown.note.get_or_insert_with(|| note.into());
            } else if rows.items.is_empty() && page.from == 0 && shown.total > 0 && shown.is_current
            {
                let note = "The files that were written have been moved or deleted.";
                shown.note.get_or_insert_with(|| note.into());
            }
        }
        (shown.next, shown.rows) = (rows.next().filter(|&next| next <= MOST_ROWS), rows.items);
        Ok(shown)
    })
}

fn is_small_aggregate(snapshot: &Snapshot, sink: usize) -> bool {
    let plan = &snapshot.plan;
    let (mut groups, mut bytes, mut open) = (0, 0, vec![sink]);
    while let Some(node) = open.pop().filter(|_| plan.sink(sink).is_grouped) {
        if let Op::Aggregate { .. } = plan.ops[node] {
            let state = snapshot.node(node);
            (groups, bytes) = (groups + state.levels.stored, bytes + state.log_bytes());
        } else {
            open.extend(plan.graph.nodes[node].inputs.iter().map(|input| input.node));
        }
    }
    plan.sink(sink).is_grouped && groups <= MOST_GROUPS && bytes <= MOST_LOG_BYTES
}

/// Lists the table that a sink's changes add up to. Groups have no order of their own, so they are sorted.
fn list_groups(
    snapshot: &Snapshot,
    sink: usize,
    shown: &mut SinkRows,
    rows: &mut PageCollector<Cells>,
) -> Result<()> {
    let (state, plan, mut table) = (snapshot.job.state()?, snapshot.plan.sink(sink), Vec::new());
    // A sink of changes has `_commit`, `_deleted` and perhaps `_row` as its last fields.
    let added = if plan.output_mode == OutputMode::RowChanges { 3 } else { 2 };
    let of_changes = plan.fields.len().saturating_sub(added)..plan.fields.len();
    let groups = GroupRows {
        plan: &snapshot.plan,
        manifest: &snapshot.manifest,
        folder_of: &|log| state.fetch(log),
        is_wanted: &|_| true,
    };
    groups.scan(sink, &mut |mut batch| {
        batch.columns.extend(vec![Column::Null; added]);
        let mut written = plan.select.apply(&batch, &mut Vec::new()).unwrap_or_default();
        if written.rows > 0 {
            written.columns.drain(of_changes.clone());
            table.extend(files::rows_of(&written));
        }
        Ok(())
    })?;
    table.sort_by(|a, b| {
        a.iter().zip(b).map(|(a, b)| compare(a, b)).find(|it| it.is_ne()).unwrap_or(Ordering::Equal)
    });
    shown.columns.drain(of_changes);
    (shown.view, shown.total) = (SinkView::Table, table.len() as u64);
    table.into_iter().for_each(|row| rows.offer(files::weight(&row), || row));
    Ok(())
}

/// Numbers come first, by value, then other text, and then nulls.
fn compare(a: &Option<String>, b: &Option<String>) -> Ordering {
    let number =
        |cell: &Option<String>| cell.as_ref()?.parse().ok().filter(|it: &f64| it.is_finite());
    let rank = |cell| number(cell).unwrap_or(f64::INFINITY);
    rank(a).total_cmp(&rank(b)).then_with(|| (a.is_none(), a).cmp(&(b.is_none(), b)))
}
