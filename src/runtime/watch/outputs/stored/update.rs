//! The steps that one commit can take with one stored table.

use super::delivery::{self, Delivery};
use super::netting::{self, PairedBy, Pairs, Takes};
use super::segments::{Run, Store};
use super::selection::{RowSet, Selection};
use super::{merging, parts, rewrite};
use crate::data::Batch;
use crate::error::Result;
use crate::ops::shared::batching;
use crate::plan::{OutputMode, edits};
use crate::protocol::manifest::Manifest;
use crate::protocol::outputs::Action;
use crate::protocol::stored_table::StoredTable;
use crate::stage::table::rows::{self, Identity, Unpacker};
use crate::stage::table::spool::Chunker;
use crate::stage::table::{Changes, screen};
use crate::storage::sinks::StagedFile;

pub struct Update<'a> {
    store: &'a Store<'a>,
    pub table: StoredTable,
    /// These steps publish a folder's parts.
    files: Vec<StagedFile>,
    /// A sink of changes has been given this many.
    delivered: u64,
}

impl<'a> Update<'a> {
    /// Takes the table out of the manifest, and gives the epoch's changes to it. If a source's first file has
    /// changed the columns, every row gets the new ones.
    pub fn start(store: &'a Store<'a>, next: &mut Manifest) -> Result<(Self, Changes)> {
        let table = next.tables.remove(&edits::table_name(store.plan, store.node));
        let mut this =
            Self { store, table: table.unwrap_or_default(), files: Vec::new(), delivered: 0 };
        let changes = store.work.tables[&store.node].take();
        if changes.is_whole {
            std::mem::take(&mut this.table).segments.iter().try_for_each(|it| store.release(it))?;
        }
        if this.table.layout != store.sink.stored().layout {
            let all = this.take_rows()?;
            this.apply(all, false)?;
        }
        Ok((this, changes))
    }

    /// With `is_shown`, the sink's parts or its changes are staged too.
    ///
    /// A row that goes while an equal one comes is no change. The stored row stays in its part, with its
    /// identity, and only takes the new row's position.
    pub fn apply(&mut self, changes: Changes, is_shown: bool) -> Result<()> {
        let (store, Changes { inserted, retracted, .. }) = (self.store, changes);
        let (old, layout) = (std::mem::take(&mut self.table.segments), &self.table.layout);
        let (head, old_runs, new_runs) =
            (layout.head, Run::of_segments(&old), Run::of_chunks(&inserted));
        let retracted = Selection::all(head.without_identity(), &Run::of_chunks(&retracted));
        let stored = Selection::all(head, &old_runs);
        let mut lost = netting::pair(store, &retracted, &stored, PairedBy::Position)?.partners;
        let (going, coming) =
            (Selection::only(head, &old_runs, &lost), Selection::all(head, &new_runs));
        let Pairs { wanted: kept, partners: unchanged, patches } =
            netting::pair(store, &going, &coming, PairedBy::Cells(Takes::Position))?;
        lost.iter_mut().zip(&kept).for_each(|(lost, kept)| lost.remove_all(kept));

        let net = [
            (Selection::only(head, &old_runs, &lost), true),
            (Selection::without(head, &new_runs, &unchanged), false),
        ];
        let count: u64 = net.iter().map(|(rows, _)| rows.rows()).sum();
        if is_shown && store.sink.output_mode == OutputMode::RowChanges {
            let net = net.map(|(rows, deleted)| Delivery { rows, layout, deleted: Some(deleted) });
            delivery::deliver(store, &net)?;
            self.delivered += count;
        }
        // Positions break the ties of an order, and so decide which rows are within a limit.
        let has_moved = patches.iter().any(|patches| !patches.is_empty());
        if count > 0 || has_moved && store.sink.stored().order.is_some() {
            self.table.revision = store.work.epoch.number;
        }
        let shows_parts = is_shown && store.sink.output_mode == OutputMode::Parts;
        let old = old.into_iter().zip(lost).zip(patches).map(|((old, lost), it)| (old, lost, it));
        let new = inserted.iter().zip(unchanged);
        let (segments, files) = rewrite::rewrite(store, old, new, shows_parts)?;
        self.table.segments = segments;
        self.files.extend(files);
        Ok(())
    }

    /// Applies the changes, and stages the parts that they reach.
    pub fn change_parts(&mut self, changes: Changes) -> Result<()> {
        let Store { work, node, .. } = *self.store;
        let before =
            parts::is_transactional(&*work.outputs[&node].sink).then(|| self.table.clone());
        self.apply(changes, true)?;
        if let Some(before) = before {
            self.files.extend(merging::merge(self.store, &before, &mut self.table)?);
        }
        Ok(())
    }

    /// Applies the changes, and stages new parts for all rows in the place of the folder's present ones.
    pub fn replace_parts(&mut self, mut changes: Changes) -> Result<()> {
        if !self.table.segments.is_empty() {
            self.apply(changes, false)?;
            changes = self.take_rows()?;
        }
        let Store { work, node, .. } = *self.store;
        self.files.extend(parts::remove_all(&*work.outputs[&node].sink, work.author.token)?);
        self.apply(changes, true)
    }

    /// Empties the table, and gives its rows as insertions, with the plan's columns and partitions.
    fn take_rows(&mut self) -> Result<Changes> {
        let (store, plan) = (self.store, self.store.sink.stored());
        let former = std::mem::replace(&mut self.table.layout, plan.layout.clone());
        let unpacker = Unpacker::new(&former, plan);
        let chunks = store.in_parallel(std::mem::take(&mut self.table.segments), |segment| {
            let mut chunker = Chunker::new(store.spool, plan.layout.head);
            store.scan(&segment, |_, bytes| {
                let (batch, identities) = unpacker.unpack(bytes);
                repack(store, &batch, &identities, &mut chunker)
            })?;
            store.release(&segment).and_then(|()| chunker.finish())
        })?;
        Ok(Changes { inserted: chunks.into_iter().flatten().collect(), ..Changes::default() })
    }

    /// Gives each row the identity of an equal row of `old`, and stages deletions for the other old rows.
    pub fn succeed(&mut self, old: &StoredTable) -> Result<()> {
        let (store, layout, old_runs) = (self.store, &old.layout, Run::of_segments(&old.segments));
        let own = Selection::all(self.table.layout.head, &Run::of_segments(&self.table.segments));
        let all_old = Selection::all(layout.head, &old_runs);
        let Pairs { partners: kept, patches, .. } =
            netting::pair(store, &own, &all_old, PairedBy::Cells(Takes::Identity))?;
        let rows = Selection::without(layout.head, &old_runs, &kept);
        self.delivered += rows.rows();
        delivery::deliver(store, &[Delivery { rows, layout, deleted: Some(true) }])?;
        let own = self.table.segments.iter().zip(patches);
        let own = own.map(|(segment, patches)| (segment.clone(), RowSet::default(), patches));
        (self.table.segments, _) = rewrite::rewrite(store, own, std::iter::empty(), false)?;
        Ok(())
    }

    pub fn insert_all(&mut self) -> Result<()> {
        self.delivered += self.table.rows();
        delivery::write_table(self.store, &self.table)
    }

    /// Puts the table back in the manifest, and gives the steps that publish its parts. Parts lose their
    /// rows before others gain them, so a reader never sees two versions of one row.
    pub fn finish(mut self, next: &mut Manifest) -> Vec<StagedFile> {
        let Store { plan, node, sink, work, .. } = *self.store;
        self.table.sink.clone_from(&plan.graph.nodes[node].title);
        let emitted = &mut next.nodes.entry(self.table.sink.clone()).or_default().counts.emitted;
        let limit = sink.stored().order.as_ref().and_then(|(_, limit)| *limit);
        *emitted = match sink.output_mode {
            OutputMode::RowChanges => *emitted + self.delivered,
            _ => self.table.rows().min(limit.map_or(u64::MAX, |limit| limit as u64)),
        };
        next.tables.insert(edits::table_name(plan, node), self.table);
        let newest = work.author.token.part_prefix(work.epoch.number);
        self.files.sort_by_key(
            |file| matches!(&file.action, Action::Rename(Some(path)) if path.contains(&newest)),
        );
        self.files
    }
}

fn repack(
    store: &Store,
    input: &Batch,
    identities: &[Identity],
    out: &mut Chunker<String>,
) -> Result<()> {
    let mut rejected = Vec::new();
    let Ok((batch, partitions)) = screen(store.sink, input, store.work.epoch.number, &mut rejected)
    else {
        let [first, second] = batching::halves(input);
        repack(store, &first, identities, out)?;
        return repack(store, &second, identities.get(first.rows..).unwrap_or_default(), out);
    };
    delivery::refuse_failed(store, rejected)?;
    let pack = |out: &mut Vec<u8>, row: u32| {
        rows::pack(out, (&batch, row as usize), |_| identities.get(row as usize).copied())
    };
    partitions.into_iter().try_for_each(|(partition, rows)| out.add(partition, rows, pack))
}
