//! Parquet files that the `parquet` crate writes and reads, so that joinflow is not its own witness.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use parquet::basic::Compression;
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use parquet::schema::printer::print_schema;

use super::files;

/// `columns` are as in a schema, such as `int32 day (DATE); double x`. Each row group has rows of
/// cells between bars, as they are stored: a decimal is its mantissa. An empty cell is null.
pub fn write(columns: &str, groups: &[&[&str]]) -> Vec<u8> {
    write_with(columns, groups, WriterProperties::builder())
}

pub fn write_with(columns: &str, groups: &[&[&str]], options: WriterPropertiesBuilder) -> Vec<u8> {
    let columns: String = columns.split(';').map(|column| format!("optional {column};")).collect();
    let mut writer = writer(&columns, options);
    let schema = writer.schema_descr().clone();
    for rows in groups {
        let mut group = writer.next_row_group().unwrap();
        for (index, described) in schema.columns().iter().enumerate() {
            let cells = Vec::from_iter(rows.iter().map(|row| row.split('|').nth(index).unwrap()));
            let mut column = group.next_column().unwrap().unwrap();
            write_cells(column.untyped(), &cells, described.type_length() as usize);
            column.close().unwrap();
        }
        group.close().unwrap();
    }
    writer.into_inner().unwrap()
}

pub fn writer(fields: &str, options: WriterPropertiesBuilder) -> SerializedFileWriter<Vec<u8>> {
    let schema = parse_message_type(&format!("message m {{ {fields} }}")).unwrap();
    let options = options.set_compression(Compression::ZSTD(Default::default())).build();
    SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(options)).unwrap()
}

fn write_cells(column: &mut ColumnWriter, cells: &[&str], width: usize) {
    let levels = Vec::from_iter(cells.iter().map(|cell| i16::from(!cell.is_empty())));
    let cells = cells.iter().filter(|cell| !cell.is_empty());
    macro_rules! write_all {
        ($writer:expr, $parse:expr) => {
            $writer.write_batch(&Vec::from_iter(cells.map($parse)), Some(&levels), None).unwrap()
        };
    }
    match column {
        ColumnWriter::BoolColumnWriter(it) => write_all!(it, |cell| cell.parse().unwrap()),
        ColumnWriter::Int32ColumnWriter(it) => write_all!(it, |cell| cell.parse().unwrap()),
        ColumnWriter::Int64ColumnWriter(it) => write_all!(it, |cell| cell.parse().unwrap()),
        ColumnWriter::FloatColumnWriter(it) => write_all!(it, |cell| cell.parse().unwrap()),
        ColumnWriter::DoubleColumnWriter(it) => write_all!(it, |cell| cell.parse().unwrap()),
        // An exclamation mark stands for a byte that is not UTF-8.
        ColumnWriter::ByteArrayColumnWriter(it) => write_all!(it, |cell| {
            Vec::from_iter(cell.bytes().map(|byte| if byte == b'!' { 0xff } else { byte })).into()
        }),
        ColumnWriter::FixedLenByteArrayColumnWriter(it) => write_all!(it, |cell| {
            ByteArray::from(&cell.parse::<i128>().unwrap().to_be_bytes()[16 - width..]).into()
        }),
        ColumnWriter::Int96ColumnWriter(_) => panic!("the public files cover INT96"),
    };
}

pub fn open(path: &Path) -> SerializedFileReader<File> {
    SerializedFileReader::new(File::open(path).unwrap()).unwrap()
}

/// The one schema of a file, or of all parts below a folder, with a line for each column.
#[track_caller]
pub fn schema(path: &Path) -> Vec<String> {
    let of_file = |file: &std::path::PathBuf| {
        let mut text = Vec::new();
        print_schema(&mut text, open(file).metadata().file_metadata().schema());
        let text = String::from_utf8(text).unwrap();
        let column = |line: &str| Some(line.trim().strip_prefix("OPTIONAL ")?.replace(';', ""));
        Vec::from_iter(text.lines().filter_map(column))
    };
    let mut schemas = Vec::from_iter(files(path).iter().map(of_file));
    schemas.dedup();
    assert_eq!(schemas.len(), 1, "{schemas:?}");
    schemas.remove(0)
}

/// The rows of a file, or of all parts below a folder, sorted and with cells between bars.
pub fn rows(path: &Path) -> Vec<String> {
    let line = |row: parquet::errors::Result<parquet::record::Row>| {
        Vec::from_iter(row.unwrap().get_column_iter().map(|(_, cell)| cell.to_string())).join("|")
    };
    let mut rows = Vec::from_iter(files(path).iter().flat_map(|file| open(file)).map(line));
    rows.sort();
    rows
}
