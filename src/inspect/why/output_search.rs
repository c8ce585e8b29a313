//! Searches the files that a sink has published for the rows that hold a value.
//!
//! joinflow has written these files, so a text has no titles or totals, and a line is nearly always a
//! record. Only the lines that hit are therefore parsed. Any other file is read as an input is.

use std::ops::{ControlFlow, Range};

use super::file_search::{Hit, OpenFile, SHARD_BYTES, Sifted};
use super::inquiry::Inquiry;
use super::rejected::commit_of;
use super::report::Cells;
use super::value::Sought;
use crate::error::Result;
use crate::format::{self, Fault, Format, Limits, ReadOptions, Resume};
use crate::protocol::outputs::SinkKind;
use crate::storage::location::Location;

pub struct OutputFile {
    /// The file is named as the topology would write it.
    pub name: String,
    location: Location,
    pub size: u64,
    /// This commit wrote the part.
    pub commit: Option<u64>,
}

pub struct OutputFiles<'a> {
    inquiry: &'a Inquiry<'a>,
    node: usize,
    /// The latest part comes first.
    pub files: Vec<OutputFile>,
    options: ReadOptions,
}

/// Takes the rows that a search finds, on any thread. A file is named by its index.
pub trait Hits: Sync {
    fn add(&self, file: usize, cells: Cells);
    /// Drops the rows of a file that is about to be searched again.
    fn forget(&self, file: usize);
    fn is_done(&self) -> bool;
}

impl<'a> OutputFiles<'a> {
    /// Gives `None` unless the sink keeps its output on a disk.
    pub fn of(inquiry: &'a Inquiry<'a>, node: usize) -> Result<Option<Self>> {
        let (snapshot, written) = (inquiry.snapshot, inquiry.snapshot.plan.graph.sink(node));
        let sink = &snapshot.job.sinks.by_node[&node];
        let Some(root) = sink.destination().location.as_ref().filter(|it| it.on_disk().is_some())
        else {
            return Ok(None);
        };
        let mut locations = Vec::from_iter((written.kind == SinkKind::File).then(|| root.clone()));
        let own = sink.parts()?.into_iter().filter(|(_, token)| *token == snapshot.manifest.token);
        locations.extend(own.map(|(part, _)| part));
        let mut files = Vec::new();
        for location in locations {
            let (commit, path) =
                (commit_of(&location).filter(|_| written.kind.has_parts()), written.path.as_str());
            let name = match location.name().strip_prefix(root.name()) {
                Ok(part) if written.kind.has_parts() => {
                    format!("{}/{}", path.trim_end_matches('/'), part.display())
                }
                _ => path.to_owned(),
            };
            let size = location.len()?.filter(|_| commit.unwrap_or(0) <= snapshot.manifest.commit);
            files.extend(size.map(|size| OutputFile { name, location, size, commit }));
        }
        files.sort_by(|a, b| (b.commit, &a.name).cmp(&(a.commit, &b.name)));
        let (write, fields) = (&written.write, &snapshot.plan.sink(node).fields);
        let has_header =
            write.header || !(write.format.is_delimited() || write.format == Format::Xlsx);
        let options = ReadOptions {
            format: Some(write.format),
            header: has_header,
            header_is_stated: true,
            columns: (!has_header).then(|| fields.iter().map(|it| it.name.clone()).collect()),
            delimiter: write.format.is_delimited().then(|| char::from(write.separator()).into()),
            quote: write.format.is_delimited().then_some(Some(b'"')),
            skip: Some(0),
            footer: Some(0),
            roots: vec![written.path.as_str().into()],
            limits: Limits {
                record_bytes: Limits::MOST_RECORD_BYTES,
                columns: usize::MAX,
                ..Limits::default()
            },
            ..ReadOptions::default()
        };
        Ok(Some(Self { inquiry, node, files, options }))
    }

    /// Searches the files with these indexes, in that order. Returns true if it has seen all their rows.
    pub fn search(&self, sought: &Sought, indexes: &[usize], hits: &dyn Hits) -> Result<bool> {
        let (inquiry, is_done) = (self.inquiry, || hits.is_done());
        let shards =
            |&index: &usize| self.shards(sought, index).into_iter().map(move |it| (index, it));
        let by_lines = |(index, shard): &(usize, Range<u64>)| {
            let is_searched = self.search_lines(sought, (*index, shard.clone()), hits);
            Ok((!is_searched.unwrap_or(false)).then_some(*index))
        };
        let rest =
            inquiry.each(&Vec::from_iter(indexes.iter().flat_map(shards)), is_done, by_lines)?;
        let mut rest = Vec::from_iter(rest.into_iter().flatten());
        rest.dedup();
        let whole = |&index: &usize| {
            hits.forget(index);
            let fault = self.search_whole(sought, index, hits)?.err();
            let cause = fault.map(|fault| format!("{}: {fault}", self.files[index].name));
            Ok(cause.map(|cause| inquiry.note_unsearched(Some(self.node), cause)).is_none())
        };
        let is_whole = inquiry.each(&rest, is_done, whole)?.into_iter().all(|is_read| is_read);
        Ok(is_whole && !is_done() && !inquiry.was_stopped())
    }

    fn open(&self, index: usize) -> Result<OpenFile<'_>, Fault> {
        OpenFile::open(&self.files[index].location, &self.files[index].name, &self.options)
    }

    fn shards(&self, sought: &Sought, index: usize) -> Vec<Range<u64>> {
        let shards = || self.open(index).ok()?.text(sought).ok()??.0.shards(SHARD_BYTES / 4).ok();
        let large = (self.files[index].size > SHARD_BYTES).then(shards).flatten();
        large.unwrap_or_else(|| Vec::from_iter(Some(0..u64::MAX)))
    }

    /// Returns false if the file has to be read in the ordinary way.
    fn search_lines(
        &self,
        sought: &Sought,
        (index, shard): (usize, Range<u64>),
        hits: &dyn Hits,
    ) -> Result<bool, Fault> {
        let (open, format) = (self.open(index)?, self.options.format.unwrap_or_default());
        let Some((text, needle)) = open.text(sought)?.filter(|_| format.is_text()) else {
            return Ok(false);
        };
        let has_header = format.is_delimited() && self.options.header;
        let (mut options, mut outcome) = (None, Ok(true));
        let end = text.each_run(shard, |offset, run| {
            let lines = needle.lines(run).filter(|(at, _)| !has_header || offset + *at as u64 > 0);
            let excerpt =
                Vec::from_iter(lines.flat_map(|(_, line)| line.iter().chain(b"\n")).copied());
            let is_open = |line: &[u8]| memchr::memchr_iter(b'"', line).count() % 2 == 1;
            let has_long_records = || {
                format.is_delimited()
                    && memchr::memchr(b'"', run).is_some()
                    && run.split(|&it| it == b'\n').any(is_open)
            };
            if !excerpt.is_empty() {
                outcome = match has_long_records() {
                    true => Ok(false),
                    false => self
                        .parse((&open, index), sought, (excerpt, &mut options), hits)
                        .map(|()| true),
                };
            }
            match matches!(outcome, Ok(true)) && !hits.is_done() && !self.inquiry.must_stop() {
                true => ControlFlow::Continue(()),
                false => ControlFlow::Break(()),
            }
        })?;
        Ok(outcome? && (end.is_continue() || hits.is_done()))
    }

    /// Parses some lines of a file. The options for that are made for its first excerpt.
    fn parse(
        &self,
        (open, index): (&OpenFile, usize),
        sought: &Sought,
        (excerpt, options): (Vec<u8>, &mut Option<ReadOptions>),
        hits: &dyn Hits,
    ) -> Result<(), Fault> {
        let options = match options {
            Some(options) => options,
            none if self.options.delimiter.is_some() => {
                let columns = Some(format::read_header(&open.file())?.own_columns().to_vec());
                none.insert(ReadOptions { header: false, columns, ..self.options.clone() })
            }
            none => none.insert(self.options.clone()),
        };
        let excerpt = OpenFile::in_memory(excerpt, &self.files[index].name, options);
        self.read(&excerpt, (index, &Sifted::everything()), sought, hits)
    }

    fn search_whole(
        &self,
        sought: &Sought,
        index: usize,
        hits: &dyn Hits,
    ) -> Result<Result<(), Fault>> {
        let open = match self.open(index) {
            Ok(open) => open,
            Err(fault) => return Ok(Err(fault)),
        };
        Ok(open.sift(self.inquiry, sought)?.and_then(|sifted| match sifted.is_empty() {
            true => Ok(()),
            false => self.read(&open, (index, &sifted), sought, hits),
        }))
    }

    fn read(
        &self,
        open: &OpenFile,
        (index, sifted): (usize, &Sifted),
        sought: &Sought,
        hits: &dyn Hits,
    ) -> Result<(), Fault> {
        // A row may be on its way into a file that is appended to.
        let follow = self.options.format.is_some_and(Format::is_text);
        let survey = open.survey(self.inquiry, Resume { follow, ..Resume::default() })?;
        let take = |hit: Hit| {
            hits.add(index, hit.cells);
            if hits.is_done() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        open.rows((self.inquiry, sought), (survey, sifted), &[], take).map(drop)
    }
}
