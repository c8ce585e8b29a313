//! Reads the rows of one row group in batches that are bounded by bytes as well as by rows. Columns
//! whose cells can be large are decoded in small steps, and a batch that still grows too large is
//! split. A cell past the limit of a record is an error.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::leaf::Leaf;
use super::nested::SchemaField;
use super::strings::StringReader;
use crate::data::{Column, Text};
use crate::format::binary::guarded;
use crate::format::table::{RawRows, RowStream, most_rows};
use crate::format::{Fault, Format};

/// A batch ends with the row that takes it past this many bytes.
const BATCH_BYTES: usize = 1 << 20;

pub(super) enum Decoder {
    Strings(Box<StringReader>),
    Typed(Box<dyn Leaf>),
    /// The values become text, and those of a list, a map or a struct become JSON.
    AsText(Arc<SchemaField>, Vec<Box<dyn Leaf>>),
}

impl Decoder {
    fn leaves(&mut self) -> &mut [Box<dyn Leaf>] {
        match self {
            Self::Strings(_) => &mut [],
            Self::Typed(leaf) => std::slice::from_mut(leaf),
            Self::AsText(_, leaves) => leaves,
        }
    }

    /// The decoder's leaves must have decoded exactly `rows` rows.
    fn take(&mut self, rows: usize, zone: &TimeZone) -> Result<Column, Fault> {
        Ok(Column::Text(match self {
            Self::Strings(strings) => strings.read(rows)?,
            Self::Typed(leaf) => return leaf.take_typed(zone),
            Self::AsText(field, leaves) if field.is_flat() => leaves[0].take_text()?.cells,
            Self::AsText(field, leaves) => {
                let entries = leaves.iter_mut().map(|leaf| leaf.take_text());
                field.assemble(&entries.collect::<Result<Vec<_>, _>>()?, rows)?
            }
        }))
    }
}

pub(super) struct GroupRows {
    /// Each decoder comes with the number of rows that it can take at once without growing large.
    pub decoders: Vec<(Decoder, usize)>,
    pub lines: Range<u64>,
    pub record_bytes: usize,
    pub zone: TimeZone,
    /// These batches have been decoded and not yet returned. There are several after a split.
    pub pending: VecDeque<RawRows>,
}

impl GroupRows {
    /// Decodes the leaves of the next batch, and returns its number of rows.
    fn decode(&mut self) -> Result<usize, Fault> {
        let left = (self.lines.end - self.lines.start) as usize;
        let mut most = most_rows(self.decoders.len()).min(left);
        for (decoder, _) in &mut self.decoders {
            if let Decoder::Strings(strings) = decoder {
                most = most.min(strings.available_rows()?);
            }
        }
        let step = self.decoders.iter().map(|(_, step)| *step).min().unwrap_or(most).min(most);
        let (stepped, whole): (Vec<_>, Vec<_>) =
            self.decoders.iter_mut().partition(|(_, step)| *step < most);
        let mut stepped = Vec::from_iter(stepped.into_iter().flat_map(|(it, _)| it.leaves()));
        let (mut rows, mut bytes) = (0, 0);
        while rows < most && bytes < BATCH_BYTES {
            let count = step.min(most - rows);
            for leaf in &mut stepped {
                bytes += leaf.decode(count)?;
            }
            rows += count;
        }
        for leaf in whole.into_iter().flat_map(|(decoder, _)| decoder.leaves()) {
            leaf.decode(rows)?;
        }
        Ok(rows)
    }

    fn read(&mut self) -> Result<(), Fault> {
        let rows = self.decode()?;
        let lines = self.lines.start..self.lines.start + rows as u64;
        self.lines.start = lines.end;
        let columns = self.decoders.iter_mut().map(|(decoder, _)| decoder.take(rows, &self.zone));
        let columns: Vec<Column> = columns.collect::<Result<_, _>>()?;
        let ends = self.split_points(&columns, lines.clone())?;
        if ends.is_empty() {
            self.pending.push_back(RawRows {
                columns,
                lines: lines.collect(),
                ..RawRows::default()
            });
            return Ok(());
        }
        let mut start = 0;
        for end in ends.into_iter().chain([rows as u32]) {
            let piece = Vec::from_iter(std::mem::replace(&mut start, end)..end);
            self.pending.push_back(RawRows {
                columns: columns.iter().map(|column| column.take(&piece)).collect(),
                lines: piece.iter().map(|&row| lines.start + u64::from(row)).collect(),
                ..RawRows::default()
            });
        }
        Ok(())
    }

    /// Finds the rows at which to split a batch whose cells are large. A dictionary can repeat one
    /// such cell in every row.
    fn split_points(&self, columns: &[Column], lines: Range<u64>) -> Result<Vec<u32>, Fault> {
        let texts = Vec::from_iter(columns.iter().filter_map(|column| match column {
            Column::Text(text) => Some(text),
            _ => None,
        }));
        let size = |text: &&Text| text.spans().iter().map(|span| span.len()).sum::<usize>();
        let (mut ends, mut bytes, limit) = (Vec::new(), 0, self.record_bytes);
        if texts.iter().map(size).sum::<usize>() <= limit.min(2 * BATCH_BYTES) {
            return Ok(ends);
        }
        for (row, line) in lines.enumerate() {
            if bytes >= BATCH_BYTES {
                ends.push(row as u32);
                bytes = 0;
            }
            for len in texts.iter().map(|text| text.spans()[row].len()) {
                if len > limit {
                    return Err(Fault::RecordTooLong { line, limit, in_quotes: false });
                }
                bytes += len;
            }
        }
        Ok(ends)
    }
}

impl RowStream for GroupRows {
    fn next_rows(&mut self) -> Result<Option<RawRows>, Fault> {
        if self.pending.is_empty() && !self.lines.is_empty() {
            guarded(Format::Parquet, || self.read())?;
        }
        Ok(self.pending.pop_front())
    }
}
