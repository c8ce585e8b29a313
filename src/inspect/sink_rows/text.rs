//! Reads back the text that a sink has written, a record at a time and from either end.
//!
//! A source's reader would prove the whole file first, and would look for titles and totals in it. A sink
//! quotes every cell that has a quote or a line end, so a record ends wherever the quotes are even.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use serde_json::value::RawValue;

use crate::data::Field;
use crate::format::{Compression, Input, Limits, Slice, WriteOptions};
use crate::inspect::backwards::LinesBackwards;

/// A row has a cell for each of the sink's fields.
pub type Cells = Vec<Option<String>>;

type Records = Box<dyn Iterator<Item = io::Result<Vec<u8>>>>;

pub struct TextFile<'a> {
    input: Arc<dyn Input>,
    size: u64,
    options: &'a WriteOptions,
    fields: &'a [Field],
    /// The header has these names. An older part may have fewer columns than the sink has now.
    header: Option<Vec<String>>,
}

impl<'a> TextFile<'a> {
    pub fn open(
        (input, size): (Arc<dyn Input>, u64),
        options: &'a WriteOptions,
        fields: &'a [Field],
    ) -> io::Result<Self> {
        let mut file = Self { input, size, options, fields, header: None };
        if options.format.is_delimited() && options.header {
            let first = file.forwards()?.next().transpose()?;
            file.header = first.map(|record| file.split(&record));
        }
        Ok(file)
    }

    /// Gives the records below the header, in order.
    pub fn forwards(&self) -> io::Result<Records> {
        let stored = Slice::new(&self.input, 0..self.size);
        let text: Box<dyn Read> = match self.options.compression {
            Compression::Gzip => Box::new(flate2::read::MultiGzDecoder::new(stored)),
            Compression::Zstd => Box::new(zstd::Decoder::new(stored)?),
            _ => Box::new(stored),
        };
        let mut text = BufReader::new(text);
        let lines = std::iter::from_fn(move || {
            let mut line = Vec::new();
            let read = text.read_until(b'\n', &mut line);
            read.map(|_| line.ends_with(b"\n").then_some(line)).transpose()
        });
        let records = self.records(lines, |_| {});
        Ok(Box::new(records.skip(usize::from(self.header.is_some()))))
    }

    /// Gives the same records from the last one back. The file must not be compressed.
    pub fn backwards(&self) -> Records {
        let lines = LinesBackwards::new(self.input.clone(), self.size);
        let (mut records, has_header) =
            (self.records(lines, <[_]>::reverse).peekable(), self.header.is_some());
        Box::new(std::iter::from_fn(move || {
            records
                .next()
                .filter(|record| record.is_err() || !has_header || records.peek().is_some())
        }))
    }

    /// `arrange` puts the lines of one record in the order of the file.
    fn records(
        &self,
        mut lines: impl Iterator<Item = io::Result<Vec<u8>>> + 'static,
        arrange: fn(&mut [Vec<u8>]),
    ) -> Records {
        if !self.options.format.is_delimited() {
            // A JSON array has its brackets around lines of one object each.
            return Box::new(
                lines.filter(|line| line.as_ref().map_or(true, |it| it.contains(&b'{'))),
            );
        }
        let mut next = move || {
            let (mut record, mut quotes, mut bytes) = (Vec::new(), 0, 0);
            for line in lines.by_ref() {
                let line = line?;
                (quotes, bytes) =
                    (quotes + memchr::memchr_iter(b'"', &line).count(), bytes + line.len());
                record.push(line);
                if quotes % 2 == 0 {
                    arrange(&mut record);
                    return Ok(Some(record.concat()));
                } else if bytes > Limits::MOST_RECORD_BYTES {
                    return Err(io::Error::other("a quote in it never closes"));
                }
            }
            Ok(None)
        };
        Box::new(std::iter::from_fn(move || next().transpose()))
    }

    pub fn cells(&self, record: &[u8]) -> Cells {
        if !self.options.format.is_delimited() {
            return self.members(record);
        }
        let cells = self.split(record);
        let cell = |(index, field): (usize, &Field)| {
            let at = match &self.header {
                Some(names) if names.len() != self.fields.len() => {
                    names.iter().position(|name| *name == field.name)?
                }
                _ => index,
            };
            cells.get(at).filter(|cell| !cell.is_empty()).cloned()
        };
        self.fields.iter().enumerate().map(cell).collect()
    }

    fn split(&self, record: &[u8]) -> Vec<String> {
        let mut builder = csv::ReaderBuilder::new();
        builder.has_headers(false).delimiter(self.options.separator());
        let cells = builder.from_reader(record).byte_records().flatten().next().unwrap_or_default();
        cells.iter().map(|cell| String::from_utf8_lossy(cell).into()).collect()
    }

    /// A number keeps its spelling, since parsing it would round a long decimal.
    fn members(&self, line: &[u8]) -> Cells {
        let object = &line[memchr::memchr(b'{', line).unwrap_or(0)..];
        let mut values = serde_json::Deserializer::from_slice(object).into_iter();
        let members: HashMap<String, &RawValue> =
            values.next().and_then(Result::ok).unwrap_or_default();
        let cell = |field: &Field| {
            let text = members.get(&field.name)?.get();
            serde_json::from_str(text).unwrap_or_else(|_| Some(text.into()))
        };
        self.fields.iter().map(cell).collect()
    }
}
