//! Stages the parts of a folder with `mode = "table"`. A part keeps its name for as long as it has rows,
//! so publishing its next version replaces it in one step.

use std::sync::Arc;

use super::delivery::RowWriter;
use super::segments::{Part, Store};
use crate::error::Result;
use crate::protocol::outputs::{Action, SinkKind, Staged, Token};
use crate::protocol::stored_table::StoredTable;
use crate::stage::table::rows::Unpacker;
use crate::storage::sinks::{Output, Published, Sink, StagedFile, Staging, WriteMode};

/// Lists the parts that the state with this token has published, by their paths in the folder.
fn list(sink: &dyn Sink, token: Token) -> Result<Vec<String>> {
    let Some(root) = &sink.destination().location else { return Ok(Vec::new()) };
    let own = sink.parts()?.into_iter().filter(|(_, author)| *author == token);
    let paths = own.filter_map(|(part, _)| {
        Some(part.name().strip_prefix(root.name()).ok()?.to_str()?.to_owned())
    });
    Ok(paths.collect())
}

/// Whether readers see all steps of a commit at once.
pub fn is_transactional(sink: &dyn Sink) -> bool {
    sink.destination().kind == SinkKind::Delta
}

/// Whether the sink still shows this table. A transactional sink leaves a commit out if someone else has
/// rewritten the parts that the commit changes.
pub fn are_current(sink: &dyn Sink, token: Token, table: &StoredTable) -> Result<bool> {
    let is_behind = is_transactional(sink)
        && matches!(sink.last_published()?, Published::ByWatch(mark) if mark.commit < table.revision);
    Ok(!is_behind && list(sink, token)?.len() as u64 == table.parts())
}

/// Gives the steps that remove all of a table's parts.
pub fn remove_all(sink: &dyn Sink, token: Token) -> Result<Vec<StagedFile>> {
    Ok(match is_transactional(sink) {
        true => vec![StagedFile { action: Action::RemoveAll, ..removal(String::new()) }],
        false => list(sink, token)?.into_iter().map(removal).collect(),
    })
}

fn removal(path: String) -> StagedFile {
    StagedFile { partition: String::new(), staged: Staged::default(), action: Action::Remove(path) }
}

/// Writes one part after another.
pub struct PartWriter<'a> {
    store: &'a Store<'a>,
    unpacker: Unpacker<'a>,
    open: Option<(Arc<dyn Staging>, RowWriter<'a>)>,
    files: Vec<StagedFile>,
}

impl<'a> PartWriter<'a> {
    pub fn new(store: &'a Store<'a>) -> Self {
        let plan = store.sink.stored();
        Self { store, unpacker: Unpacker::new(&plan.layout, plan), open: None, files: Vec::new() }
    }

    /// The rows that follow are all rows of `part`. Without one, they belong to a part that stays as it is.
    pub fn begin(&mut self, part: Option<&Part>) -> Result<()> {
        if let Some((staging, writer)) = self.open.take() {
            writer.finish()?;
            self.files.extend(staging.finish(false)?);
        }
        let Some(Part { partition, commit, number, rows }) = part else { return Ok(()) };
        let Store { plan, node, work, sink, .. } = *self.store;
        let (author, options) = (work.author, &plan.graph.sink(node).write);
        let name = author.token.part_name(*commit, *number, &options.extension());
        let path = if partition.is_empty() { name } else { format!("{partition}/{name}") };
        if *rows == 0 {
            self.files.push(removal(path));
            return Ok(());
        }
        let (pending, fields) = (&work.outputs[&node], &sink.fields);
        let mode = WriteMode::Part { path, nth: self.store.next_file() };
        let output = Output { author, fields, options, mode, is_owned: pending.is_owned };
        let staging = pending.sink.stage(&output)?;
        self.open = Some((staging.clone(), RowWriter::new(self.store, staging.writer(0))));
        Ok(())
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let Some((_, writer)) = &mut self.open else { return Ok(()) };
        writer.push(&self.unpacker.unpack(bytes).0)
    }

    pub fn finish(mut self) -> Result<Vec<StagedFile>> {
        self.begin(None).map(|()| self.files)
    }
}
