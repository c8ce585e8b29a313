//! Converts batches to Arrow's, with one schema for all of them and without changing a value.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array, RecordBatch,
    RecordBatchOptions, StringArray, TimestampMicrosecondArray, new_null_array,
};
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef, TimeUnit};

use super::{Batch, Column, Decimal, Type};

/// A decimal column gets the greatest scale among its values. A column without a type gets Arrow's `Null`.
pub fn to_arrow(
    names: &[String],
    batches: Vec<Batch>,
) -> Result<(SchemaRef, Vec<RecordBatch>), ArrowError> {
    let field = |(at, name): (usize, &String)| {
        Field::new(name, data_type(batches.iter().map(|batch| &batch.columns[at])), true)
    };
    let schema = Arc::new(Schema::new(Vec::from_iter(names.iter().enumerate().map(field))));
    let convert = |Batch { columns, rows, .. }| {
        let arrays = columns.iter().zip(schema.fields()).map(|(it, field)| array(it, rows, field));
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(
            schema.clone(),
            arrays.collect::<Result<_, _>>()?,
            &options,
        )
    };
    let converted = batches.into_iter().map(convert).collect::<Result<_, _>>()?;
    Ok((schema, converted))
}

fn data_type<'a>(columns: impl Iterator<Item = &'a Column> + Clone) -> DataType {
    let scale = |column: &Column| match column {
        Column::Decimal(values) => values.iter().flatten().map(|value| value.scale()).max(),
        _ => None,
    };
    match columns.clone().find_map(Column::ty) {
        None => DataType::Null,
        Some(Type::Text) => DataType::Utf8,
        Some(Type::Integer) => DataType::Int64,
        Some(Type::Float) => DataType::Float64,
        Some(Type::Boolean) => DataType::Boolean,
        Some(Type::Date) => DataType::Date32,
        Some(Type::Timestamp) => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        Some(Type::Decimal) => DataType::Decimal128(
            Decimal::MAX_DIGITS,
            columns.filter_map(scale).max().unwrap_or(0) as i8,
        ),
    }
}

fn array(column: &Column, rows: usize, field: &Field) -> Result<ArrayRef, ArrowError> {
    Ok(match (column, field.data_type()) {
        (Column::Text(text), _) => Arc::new(StringArray::from_iter(
            text.iter().map(|cell| cell.map(String::from_utf8_lossy)),
        )),
        (Column::Integer(values), _) => Arc::new(Int64Array::from_iter(values.iter())),
        (Column::Float(values), _) => Arc::new(Float64Array::from_iter(values.iter())),
        (Column::Boolean(values), _) => Arc::new(BooleanArray::from_iter(values.iter())),
        (Column::Date(values), _) => {
            Arc::new(Date32Array::from_iter(values.iter().map(|date| date.map(|it| it.0))))
        }
        (Column::Timestamp(values), _) => {
            let micros = values.iter().map(|time| time.map(|it| it.0));
            Arc::new(TimestampMicrosecondArray::from_iter(micros).with_timezone("UTC"))
        }
        (Column::Decimal(values), &DataType::Decimal128(digits, scale)) => {
            let mantissa = |value: Decimal| {
                let fits = |it: &i128| it.unsigned_abs() < 10u128.pow(digits.into());
                value.mantissa_at(scale as u8).filter(fits).ok_or_else(|| {
                    let (name, fix) = (field.name(), "give it a size in the sink's `types`");
                    ArrowError::CastError(format!("`{name}` needs over {digits} digits; {fix}"))
                })
            };
            let mantissas = values.iter().map(|value| value.map(mantissa).transpose());
            let mantissas = mantissas.collect::<Result<Decimal128Array, _>>()?;
            Arc::new(mantissas.with_data_type(field.data_type().clone()))
        }
        (Column::Null | Column::Decimal(_), ty) => new_null_array(ty, rows),
    })
}
