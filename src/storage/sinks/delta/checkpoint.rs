//! Checkpoints: a snapshot's actions as one Parquet file, which spares readers the versions before it.
//!
//! A row has the same shape as an action's JSON, so both directions go through that.

use std::io::Write;
use std::sync::Arc;

use arrow_array::builder::{
    ArrayBuilder, BooleanBuilder, Int32Builder, Int64Builder, ListBuilder, MapBuilder,
    StringBuilder, StructBuilder,
};
use arrow_array::{RecordBatch, StructArray};
use arrow_schema::{DataType, Field, Fields, Schema};
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::{Field as Cell, Row};
use serde_json::{Value, json};

use super::actions::Entry;

const BATCH_ROWS: usize = 4096;
/// A row group is cut at this size, which bounds the writer's memory.
const GROUP_BYTES: usize = 8 << 20;

type AnyBuilder = Box<dyn ArrayBuilder>;

fn fields() -> Fields {
    use DataType::{Boolean, Int32, Int64, Utf8};
    let record = |fields: &[(&str, DataType)]| -> Fields {
        fields.iter().map(|(name, ty)| Field::new(*name, ty.clone(), true)).collect()
    };
    let nested = |fields: &[(&str, DataType)]| DataType::Struct(record(fields));
    let list = || DataType::List(Arc::new(Field::new("element", Utf8, true)));
    let map = || {
        let (key, value) = (Field::new("key", Utf8, false), Field::new("value", Utf8, true));
        Field::new_map("", "key_value", key, value, false, true).data_type().clone()
    };
    let protocol = [
        ("minReaderVersion", Int32),
        ("minWriterVersion", Int32),
        ("readerFeatures", list()),
        ("writerFeatures", list()),
    ];
    let metadata = [
        ("id", Utf8),
        ("name", Utf8),
        ("description", Utf8),
        ("format", nested(&[("provider", Utf8), ("options", map())])),
        ("schemaString", Utf8),
        ("partitionColumns", list()),
        ("createdTime", Int64),
        ("configuration", map()),
    ];
    let file =
        [("path", Utf8), ("partitionValues", map()), ("size", Int64), ("dataChange", Boolean)];
    let add = [("modificationTime", Int64), ("stats", Utf8), ("tags", map())];
    let remove = [("deletionTimestamp", Int64), ("extendedFileMetadata", Boolean)];
    record(&[
        ("txn", nested(&[("appId", Utf8), ("version", Int64), ("lastUpdated", Int64)])),
        ("add", nested(&[&file[..], &add].concat())),
        ("remove", nested(&[&file[..], &remove].concat())),
        ("metaData", nested(&metadata)),
        ("protocol", nested(&protocol)),
    ])
}

pub fn write(entries: impl Iterator<Item = Entry>, out: &mut (dyn Write + Send)) -> Result<()> {
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let options =
        ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(out, Schema::new(fields()).into(), options)?;
    let (mut entries, row) = (entries.peekable(), DataType::Struct(fields()));
    while entries.peek().is_some() {
        let mut rows = StructBuilder::from_fields(fields(), 0);
        for entry in entries.by_ref().take(BATCH_ROWS) {
            append(&mut rows, &row, &json!(entry))?;
        }
        let rows: StructArray = rows.finish();
        writer.write(&RecordBatch::from(rows))?;
        if writer.memory_size() > GROUP_BYTES {
            writer.flush()?;
        }
    }
    writer.close().map(drop)
}

fn append(builder: &mut dyn ArrayBuilder, ty: &DataType, value: &Value) -> Result<()> {
    fn typed<T: ArrayBuilder>(builder: &mut dyn ArrayBuilder) -> &mut T {
        builder.as_any_mut().downcast_mut().expect("the builder was made for this type")
    }
    match ty {
        DataType::Boolean => typed::<BooleanBuilder>(builder).append_option(value.as_bool()),
        DataType::Int64 => typed::<Int64Builder>(builder).append_option(value.as_i64()),
        DataType::Int32 => {
            typed::<Int32Builder>(builder).append_option(value.as_i64().map(|it| it as i32));
        }
        DataType::List(_) => {
            let list = typed::<ListBuilder<AnyBuilder>>(builder);
            for item in value.as_array().into_iter().flatten() {
                append(list.values().as_mut(), &DataType::Utf8, item)?;
            }
            list.append(value.is_array());
        }
        DataType::Map(..) => {
            let map = typed::<MapBuilder<AnyBuilder, AnyBuilder>>(builder);
            for (key, item) in value.as_object().into_iter().flatten() {
                typed::<StringBuilder>(map.keys().as_mut()).append_value(key);
                append(map.values().as_mut(), &DataType::Utf8, item)?;
            }
            map.append(value.is_object())?;
        }
        DataType::Struct(fields) => {
            let record = typed::<StructBuilder>(builder);
            for (field, builder) in fields.iter().zip(record.field_builders_mut()) {
                append(builder.as_mut(), field.data_type(), &value[field.name()])?;
            }
            record.append(value.is_object());
        }
        _ => typed::<StringBuilder>(builder).append_option(value.as_str()),
    }
    Ok(())
}

/// Reads a checkpoint, which another writer may have made.
pub fn read(file: Bytes, mut take: impl FnMut(Entry)) -> Result<()> {
    for row in SerializedFileReader::new(file)?.get_row_iter(None)? {
        let entry = serde_json::from_value(object(&row?));
        take(entry.map_err(|cause| ParquetError::General(cause.to_string()))?);
    }
    Ok(())
}

fn object(row: &Row) -> Value {
    row.get_column_iter().map(|(name, cell)| (name.clone(), json_of(cell))).collect()
}

fn json_of(cell: &Cell) -> Value {
    match cell {
        Cell::Bool(flag) => (*flag).into(),
        Cell::Int(number) => (*number).into(),
        Cell::Long(number) => (*number).into(),
        Cell::Str(text) => text.as_str().into(),
        Cell::Group(row) => object(row),
        Cell::ListInternal(list) => list.elements().iter().map(json_of).collect(),
        Cell::MapInternal(map) => (map.entries().iter())
            .filter_map(|(key, item)| Some((json_of(key).as_str()?.to_owned(), json_of(item))))
            .collect(),
        _ => Value::Null,
    }
}
