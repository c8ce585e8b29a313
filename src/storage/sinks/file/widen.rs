//! Gives the rows of an appended file more columns.
//!
//! An outer join can write rows before one of its sides has had a file, and so before that side's
//! columns are known. When they come, the file is written again, and is empty in them.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use csv::ByteRecord;

use crate::data::{Batch, Column, Field, Type};
use crate::error::{IoContext, Result};
use crate::format::{Assembler, Compression, Encoder, WriteOptions};
use crate::protocol::outputs::{Author, Staged};
use crate::storage::disk::Writer;
use crate::storage::sinks::interface::{Destination, Output, write_error};

/// About how much of the file is in memory at a time.
const BATCH_BYTES: usize = 1 << 20;

/// Stages a copy of the file, for an epoch to add to. `former` has, for each of the output's fields, the column
/// that it is in the file.
pub fn stage(
    sink: &Destination,
    path: &Path,
    output: &Output,
    former: &[Option<usize>],
) -> Result<Staged> {
    let Output { author: Author { token, .. }, options, fields, .. } = *output;
    let fields: Vec<Field> =
        fields.iter().map(|field| Field { ty: Type::Text, ..field.clone() }).collect();
    let (mut encoder, mut assembler) =
        (Encoder::new(options, &fields), Assembler::new(options, &fields));
    let mut staged = Staged { name: format!("{token}-widened"), len: 0 };
    sink.staging.prepare(token, true)?;
    let mut writer = Writer::at(&sink.staging.draft(&staged)?, 0)?;
    writer.copy_access(path)?;
    let mut records = open(path, options).context("read", path)?.into_byte_records();
    loop {
        let (mut rows, mut bytes) = (Vec::<ByteRecord>::new(), 0);
        while bytes < BATCH_BYTES
            && let Some(record) = records.next()
        {
            let record = record.map_err(io::Error::from).context("read", path)?;
            bytes += record.as_slice().len() + 16 * fields.len();
            rows.push(record);
        }
        if rows.is_empty() {
            break;
        }
        let column = |former: &Option<usize>| {
            Column::Text(rows.iter().map(|row| row.get((*former)?)).collect())
        };
        let batch = Batch {
            rows: rows.len(),
            columns: former.iter().map(column).collect(),
            ..Batch::default()
        };
        let chunk = encoder.push(&batch).and_then(|()| encoder.take());
        let added = chunk
            .and_then(|mut it| it.iter_mut().try_for_each(|it| assembler.add(it, &mut writer)));
        added.map_err(|fault| write_error(&sink.name, fault))?;
    }
    assembler.finish(&mut writer).map_err(|fault| write_error(&sink.name, fault))?;
    tracing::info!("{} gains columns, so it is written again", sink.name);
    staged.len = writer.offset();
    Ok(staged)
}

/// joinflow wrote the file, so nothing about it has to be guessed, as it does for an input.
fn open(path: &Path, options: &WriteOptions) -> io::Result<csv::Reader<Box<dyn Read>>> {
    let file = File::open(path)?;
    let text: Box<dyn Read> = match options.compression {
        Compression::Gzip => Box::new(flate2::read::MultiGzDecoder::new(file)),
        Compression::Zstd => Box::new(zstd::Decoder::new(file)?),
        _ => Box::new(file),
    };
    Ok(csv::ReaderBuilder::new()
        .delimiter(options.separator())
        .has_headers(options.header)
        .flexible(true)
        .from_reader(text))
}
