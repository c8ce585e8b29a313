//! Reads one page of rows from the files that a sink has published, in any format. A file that a reader
//! takes away meanwhile is passed over.

use std::collections::VecDeque;
use std::sync::Arc;

use super::text::{Cells, TextFile};
use crate::data::{Batch, Field};
use crate::error::{Error, Result};
use crate::format::{
    self, Fault, File, Format, Input, ReadOptions, Resume, WantedColumn, WriteOptions, WrittenRows,
};
use crate::inspect::page::PageCollector;
use crate::inspect::snapshot::Snapshot;
use crate::plan::SinkPlan;
use crate::protocol::outputs::SinkKind;
use crate::storage::location::Location;
use crate::storage::{disk, sources};

/// A file that has to be read whole is read only up to this size.
const MOST_WHOLE_BYTES: u64 = 16 << 20;
/// An object is downloaded before it is read.
const MOST_OBJECT_BYTES: u64 = 64 << 20;

pub struct SinkFiles<'a> {
    pub snapshot: &'a Snapshot<'a>,
    pub node: usize,
    pub is_newest_first: bool,
}

impl SinkFiles<'_> {
    /// Fills the page. If the rows end early, it gives a sentence that says why.
    pub fn list(&self, rows: &mut PageCollector<Cells>) -> Result<Option<String>> {
        let Snapshot { job, plan, manifest, .. } = self.snapshot;
        let sink = &job.sinks.by_node[&self.node];
        let (destination, plan) = (sink.destination(), plan.sink(self.node));
        let Some(root) = destination.location.as_ref().filter(|_| destination.kind.keeps_output())
        else {
            let end = match &destination.kind {
                SinkKind::Keyed(key) => format!("its `{key}`"),
                SinkKind::Stdout => "standard output".into(),
                _ => "a pipe".into(),
            };
            return Ok(Some(format!(
                "This sink hands its rows to {end}, and keeps no files to show."
            )));
        };
        let mut files = vec![root.clone()];
        if destination.kind.has_parts() {
            let own = sink.parts()?.into_iter().filter(|(_, author)| *author == manifest.token);
            files = own.map(|(part, _)| part).collect();
            files.sort_by_cached_key(|part| {
                (part.name().file_name().map(ToOwned::to_owned), part.clone())
            });
        }
        if self.is_newest_first {
            files.reverse();
        }
        let folders = ReadOptions { roots: vec![root.name().into()], ..ReadOptions::default() };
        let options = &job.graph.sink(self.node).write;
        for file in &files {
            let Some(size) = file.len()? else { continue };
            let partitions = folders.partitions(file.name());
            let value = |key: &String| partitions.iter().find(|it| it.key == *key)?.value.clone();
            let partition = plan.partitions.iter().map(value).collect();
            let reading =
                Reading { plan, options, partition, is_newest_first: self.is_newest_first };
            if size > reading.most_bytes(file) {
                let name = file.name().file_name().unwrap_or_default().to_string_lossy();
                let size = bytesize::ByteSize(size);
                return Ok(Some(format!(
                    "{name} has {size}, and would have to be read whole to be shown."
                )));
            }
            let unreadable =
                |fault: Fault| Error::BadFile { file: file.to_string(), reason: fault.to_string() };
            reading.read(file, rows).map_err(unreadable)?;
            if rows.next().is_some() {
                break;
            }
        }
        Ok(None)
    }
}

/// The reading of one file.
struct Reading<'a> {
    plan: &'a SinkPlan,
    options: &'a WriteOptions,
    /// The file's folders give each of its rows these cells.
    partition: Cells,
    is_newest_first: bool,
}

impl Reading<'_> {
    fn most_bytes(&self, file: &Location) -> u64 {
        match self.options.format {
            Format::Xlsx => MOST_WHOLE_BYTES,
            Format::Parquet if file.on_disk().is_some() => u64::MAX,
            Format::Parquet => MOST_OBJECT_BYTES,
            _ if self.is_newest_first && self.options.compression.is_archive() => MOST_WHOLE_BYTES,
            _ if file.on_disk().is_some() => u64::MAX,
            _ => MOST_OBJECT_BYTES,
        }
    }

    fn read(&self, file: &Location, rows: &mut PageCollector<Cells>) -> Result<(), Fault> {
        let Some(opened) = disk::missing_is_none(sources::open(file)).map_err(Fault::Io)? else {
            return Ok(());
        };
        let (size, fields) = (opened.stamp().map_err(Fault::Io)?.size, &self.plan.fields);
        let input: Arc<dyn Input> = opened;
        match self.options.format {
            Format::Parquet => {
                let mut written = WrittenRows::open(input, size, fields)?;
                let batches = std::iter::from_fn(|| written.next_batch().transpose());
                // The rows of a part are all of one commit, so the top of a large one is as recent as its end.
                self.offer_batches(
                    batches,
                    self.is_newest_first && size <= MOST_WHOLE_BYTES / 16,
                    rows,
                )
            }
            Format::Xlsx => {
                let options = &ReadOptions {
                    header: self.options.header,
                    header_is_stated: true,
                    skip: Some(0),
                    footer: Some(0),
                    ..ReadOptions::default()
                };
                let file = File { input: &input, name: "sink.xlsx", size, options };
                let survey = format::survey(&file, Resume::default())?;
                let names = &survey.header().columns;
                let want = |(index, field): (usize, &Field)| {
                    let name = names.get(index).filter(|_| names.len() == fields.len());
                    WantedColumn::Column {
                        name: name.unwrap_or(&field.name).clone(),
                        read_as: None,
                    }
                };
                let wanted = Vec::from_iter(fields.iter().enumerate().map(want));
                let batches = survey.bind(&file, &wanted, 0)?.read_all(&input);
                self.offer_batches(
                    batches.map(|parsed| Ok(parsed?.batch)),
                    self.is_newest_first,
                    rows,
                )
            }
            _ => self.offer_text(&TextFile::open((input, size), self.options, fields)?, rows),
        }
    }

    fn offer_text(&self, file: &TextFile, rows: &mut PageCollector<Cells>) -> Result<(), Fault> {
        let records = match (self.is_newest_first, self.options.compression.is_archive()) {
            (false, _) => file.forwards()?,
            (true, false) => file.backwards(),
            (true, true) => {
                let mut last = VecDeque::new();
                for record in file.forwards()? {
                    last.push_front(record?);
                    last.truncate(rows.wanted());
                }
                Box::new(last.into_iter().map(Ok))
            }
        };
        for record in records {
            let record = record?;
            rows.offer(record.len(), || [file.cells(&record), self.partition.clone()].concat());
            if rows.next().is_some() {
                break;
            }
        }
        Ok(())
    }

    fn offer_batches(
        &self,
        batches: impl Iterator<Item = Result<Batch, Fault>>,
        is_reversed: bool,
        rows: &mut PageCollector<Cells>,
    ) -> Result<(), Fault> {
        let (mut last, mut kept, wanted) = (VecDeque::<Batch>::new(), 0, rows.wanted());
        let mut offer = |row: Cells| {
            rows.offer(weight(&row), || [row, self.partition.clone()].concat());
            rows.next().is_some()
        };
        for batch in batches {
            let batch = batch?;
            if is_reversed {
                kept += batch.rows;
                last.push_front(batch);
                while let Some(oldest) = last.pop_back_if(|oldest| kept - oldest.rows >= wanted) {
                    kept -= oldest.rows;
                }
            } else if rows_of(&batch).any(&mut offer) {
                break;
            }
        }
        last.iter().any(|batch| rows_of(batch).rev().any(&mut offer));
        Ok(())
    }
}

pub fn rows_of(batch: &Batch) -> impl DoubleEndedIterator<Item = Cells> + use<> {
    let columns = Vec::from_iter(batch.columns.iter().map(|column| column.to_text(batch.rows)));
    (0..batch.rows).map(move |row| {
        columns.iter().map(|text| Some(String::from_utf8_lossy(text.get(row)?).into())).collect()
    })
}

pub fn weight(row: &Cells) -> usize {
    row.iter().flatten().map(String::len).sum()
}
