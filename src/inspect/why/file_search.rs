//! Searches one file of any format for the rows that hold a value.
//!
//! A text is sifted first, by its bytes alone. Only a file that may have the value is then proven, and
//! only its pieces that may have it are parsed, by the reader that the engine uses.

use std::ops::{ControlFlow, Range};
use std::path::Path;
use std::sync::Arc;

use super::inquiry::Inquiry;
use super::needle::Needle;
use super::report::Cells;
use super::shown::{shortened, shown};
use super::value::Sought;
use crate::data::{Batch, Column, TextBuilder};
use crate::error::Result;
use crate::format::{
    self, Fault, File, Input, Parsed, ReadOptions, Resume, Survey, TextLines, WantedColumn,
};
use crate::stage::parallel_survey;
use crate::storage::location::Location;
use crate::storage::sources;

/// A larger text is sifted on several threads.
pub const SHARD_BYTES: u64 = 64 << 20;

pub struct OpenFile<'a> {
    input: Arc<dyn Input>,
    /// The name gives the format and the Hive partitions.
    name: &'a str,
    size: u64,
    options: &'a ReadOptions,
}

/// The parts of a text that may hold the value.
pub struct Sifted {
    ranges: Vec<Range<u64>>,
    /// The text has this length, if it was read to its end.
    pub len: Option<u64>,
}

impl Sifted {
    pub fn everything() -> Self {
        Self { ranges: Vec::from_iter(Some(0..u64::MAX)), len: None }
    }

    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }

    fn reaches(&self, piece: Range<u64>) -> bool {
        let next = self.ranges.partition_point(|range| range.end <= piece.start);
        self.ranges.get(next).is_some_and(|range| range.start < piece.end)
    }
}

pub struct Hit {
    pub line: u64,
    pub cells: Cells,
    /// These columns hold the value.
    pub columns: Vec<String>,
    /// The row has the columns that were wanted. A bad row has the reason in its place.
    pub row: Result<Batch, String>,
}

impl Hit {
    pub fn of_record(line: u64, record: &[u8], reason: String) -> Self {
        let cells = vec![("raw".into(), Some(shortened(record)))];
        Self { line, cells, columns: Vec::new(), row: Err(reason) }
    }
}

impl<'a> OpenFile<'a> {
    pub fn open(
        location: &Location,
        name: &'a str,
        options: &'a ReadOptions,
    ) -> Result<Self, Fault> {
        let input = sources::open(location).map_err(Fault::Io)?;
        Ok(Self { size: input.stamp().map_err(Fault::Io)?.size, input, name, options })
    }

    pub fn in_memory(bytes: Vec<u8>, name: &'a str, options: &'a ReadOptions) -> Self {
        Self { size: bytes.len() as u64, input: Arc::new(bytes), name, options }
    }

    pub fn file(&self) -> File<'_> {
        File { input: &self.input, name: self.name, size: self.size, options: self.options }
    }

    /// Gives `None` if the bytes cannot tell whether a row holds the value, as when a folder's name has it.
    pub fn text(&self, sought: &Sought) -> Result<Option<(TextLines, Needle)>, Fault> {
        let partitions = self.options.partitions(Path::new(self.name));
        let values =
            partitions.iter().map(|it| Column::Text([it.value.as_ref()].into_iter().collect()));
        if values.into_iter().any(|value| sought.is_in(&value)) {
            return Ok(None);
        }
        let Some(text) = format::text_lines(&self.file())? else { return Ok(None) };
        Ok(sought.needle(&self.options_of(&text)?, text.is_json).map(|it| (text, it)))
    }

    /// Adds any delimiter that the text declares, since a needle has to know what ends a cell.
    fn options_of(&self, text: &TextLines) -> Result<ReadOptions, Fault> {
        let declared = text.declared_delimiter()?.map(|it| char::from(it).into());
        let options = self.options.clone();
        Ok(ReadOptions { delimiter: options.delimiter.or(declared), ..options })
    }

    pub fn sift(&self, inquiry: &Inquiry, sought: &Sought) -> Result<Result<Sifted, Fault>> {
        let opened = self.text(sought).and_then(|opened| {
            opened.map(|(text, needle)| Ok((text.shards(SHARD_BYTES)?, text, needle))).transpose()
        });
        let (shards, text, needle) = match opened {
            Ok(Some(opened)) => opened,
            other => return Ok(other.map(|_| Sifted::everything())),
        };
        let sift = |shard: &Range<u64>| {
            let mut ranges = Vec::new();
            let end = text.each_run(shard.clone(), |offset, run| {
                let has_value = needle.find(run).next().is_some();
                ranges.extend(has_value.then_some(offset..offset + run.len() as u64));
                // A packed text has to be unpacked whole to be parsed, so one hit settles it.
                match has_value && !text.is_plain() || inquiry.must_stop() {
                    true => ControlFlow::Break(()),
                    false => ControlFlow::Continue(()),
                }
            })?;
            ranges.extend(end.break_value().map(|offset| offset..shard.end));
            Ok(Sifted { ranges, len: end.continue_value() })
        };
        let shares = inquiry.each(&shards, || false, |shard| Ok(sift(shard)))?;
        let none = Sifted { ranges: Vec::new(), len: None };
        Ok(shares.into_iter().try_fold(none, |mut all, share: Result<Sifted, Fault>| {
            let Sifted { ranges, len } = share?;
            all.ranges.extend(ranges);
            Ok(Sifted { len, ..all })
        }))
    }

    pub fn survey(&self, inquiry: &Inquiry, resume: Resume) -> Result<Survey, Fault> {
        parallel_survey::survey(&self.file(), resume, inquiry.snapshot.job.settings.workers.get())
    }

    /// Hands each row that holds the value to `take`, in the order of the lines, until that breaks.
    pub fn rows(
        &self,
        (inquiry, sought): (&Inquiry, &Sought),
        (survey, sifted): (Survey, &Sifted),
        wanted: &[WantedColumn],
        mut take: impl FnMut(Hit) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, Fault> {
        let (names, first_line) = (survey.header().columns.clone(), survey.lines().start);
        let own =
            names.iter().map(|name| WantedColumn::Column { name: name.clone(), read_as: None });
        let all = Vec::from_iter(wanted.iter().cloned().chain(own));
        let reader = Arc::new(survey.bind(&self.file(), &all, first_line)?);
        let is_in_record = match format::text_lines(&self.file())? {
            Some(text) => sought.in_records(&self.options_of(&text)?),
            None => sought.in_records(self.options),
        };
        // A typed cell, or one that `nulls` lists, is no longer spelled as it is in the file.
        let is_respelled = !self.options.types.is_empty() || self.options.nulls.is_some();
        let pieces = 0..reader.pieces();
        for piece in pieces.filter(|&it| reader.piece_text(it).is_none_or(|it| sifted.reaches(it)))
        {
            let mut cursor = reader.open(piece, Some(self.input.clone()));
            while let Some(Parsed { batch, bad, .. }) = cursor.next_rows()? {
                let cells = &batch.columns[wanted.len()..];
                let mut rows = sought.rows(cells, batch.rows);
                if let Some(raw) = batch.raw.as_ref().filter(|_| is_respelled) {
                    let is_in_text = |row: usize| {
                        let texts = cells.iter().filter_map(|it| match it {
                            Column::Text(text) => text.get(row),
                            _ => None,
                        });
                        texts.into_iter().any(|text| sought.is_part_of(text))
                    };
                    let is_hit =
                        |&row: &usize| raw.get(row).is_some_and(&is_in_record) && !is_in_text(row);
                    rows.extend((0..batch.rows).filter(is_hit).map(|row| row as u32));
                    rows.sort_unstable();
                    rows.dedup();
                }
                let good = rows.into_iter().map(|row| hit(sought, detached(&batch, row), &names));
                let bad = bad.into_iter().filter(|it| is_in_record(it.raw.as_bytes()));
                let bad = bad.map(|it| Hit::of_record(it.position, it.raw.as_bytes(), it.reason));
                if bad.chain(good).try_for_each(&mut take).is_break() || inquiry.must_stop() {
                    return Ok(ControlFlow::Break(()));
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Finds up to `most` lines that hold the value in a text that cannot be parsed. Gives `None` for
    /// a file that is no text.
    pub fn lines(&self, inquiry: &Inquiry, most: usize, fault: &Fault) -> Option<Vec<Hit>> {
        let (text, needle) = self.text(&inquiry.sought).ok()??;
        let (mut hits, mut lines) = (Vec::new(), 1);
        let is_in_record = inquiry.sought.in_records(&self.options_of(&text).ok()?);
        let count = |text: &[u8]| memchr::memchr_iter(b'\n', text).count() as u64;
        let end = text.each_run(0..u64::MAX, |_, run| {
            let found = needle.lines(run).filter(|(_, line)| is_in_record(line));
            let hit =
                |(at, line)| Hit::of_record(lines + count(&run[..at]), line, fault.to_string());
            hits.extend(found.take(most - hits.len()).map(hit));
            lines += count(run);
            match hits.len() == most || inquiry.must_stop() {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        });
        (end.is_ok() || !hits.is_empty()).then_some(hits)
    }
}

/// The row has the wanted columns, and then those with these names.
fn hit(sought: &Sought, mut row: Batch, names: &[String]) -> Hit {
    let own = row.columns.split_off(row.columns.len() - names.len());
    let named = || names.iter().map(String::as_str).zip(&own);
    let columns = named().filter(|(_, it)| sought.is_in(it)).map(|(name, _)| name.into()).collect();
    Hit { line: row.positions[0][0], cells: shown(named()), columns, row: Ok(row) }
}

/// Copies one row, so that it does not keep the text of its whole batch in memory.
pub fn detached(batch: &Batch, row: u32) -> Batch {
    let mut row = Batch { raw: None, ..batch.take(&[row]) };
    for column in &mut row.columns {
        if let Column::Text(text) = column {
            let mut copy = TextBuilder::default();
            copy.push_cell(text.cell(0));
            *text = copy.finish(text.lacks());
        }
    }
    row
}
