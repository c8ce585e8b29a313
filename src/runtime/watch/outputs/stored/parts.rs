//! Stages the parts of a folder with `mode = "table"`. A part keeps its name for as long as it has rows,
//! so publishing its next version replaces it in one step.

use std::sync::Arc;

use super::delivery::RowWriter;
use super::segments::{Part, Store};
use crate::error::Result;
use crate::protocol::outputs::{Action, Staged, Token};
use crate::stage::table::rows::Unpacker;
use crate::storage::sinks::{Output, Sink, StagedFile, Staging, WriteMode};

/// Lists the parts that the state with this token has published, by their paths in the folder.
pub fn list(sink: &dyn Sink, token: Token) -> Result<Vec<String>> {
    let Some(root) = &sink.destination().location else { return Ok(Vec::new()) };
    let own = sink.parts()?.into_iter().filter(|(_, author)| *author == token);
    let paths = own.filter_map(|(part, _)| {
        Some(part.name().strip_prefix(root.name()).ok()?.to_str()?.to_owned())
    });
    Ok(paths.collect())
}

pub fn removal(path: String) -> StagedFile {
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
