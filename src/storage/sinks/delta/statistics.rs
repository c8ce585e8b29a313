//! The statistics by which readers skip a data file, taken from its footer.
//!
//! A wrong bound would hide rows. So a bound is left out if any row group lacks it, or if JSON cannot
//! carry it exactly.

use std::io;

use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::statistics::Statistics;
use serde_json::{Map, Value, json};

use crate::data::{Date, Field, StorageType};
use crate::error::{IoContext, Result};
use crate::storage::location::Location;
use crate::storage::{disk, sources};

/// Delta keeps statistics for this many columns by default.
const COLUMNS: usize = 32;
/// Readers may take a JSON number as a float, which keeps no more than 15 digits.
const EXACT_MANTISSA: u128 = 10u128.pow(15);

#[derive(PartialEq, PartialOrd)]
enum Bound<'a> {
    Integer(i128),
    Float(f64),
    Bytes(&'a [u8]),
}

/// `file` has `len` bytes, and was written with these fields.
pub fn of_file(file: &Location, len: u64, fields: &[Field]) -> Result<String> {
    let footer = footer(file, len).context("read", file.name())?;
    let (mut least, mut greatest, mut nulls) = (Map::new(), Map::new(), Map::new());
    for (column, Field { name, storage, .. }) in fields.iter().enumerate().take(COLUMNS) {
        let chunks = footer.row_groups().iter().filter_map(|group| group.columns().get(column));
        let null_counts = chunks.clone().map(|chunk| chunk.statistics()?.null_count_opt());
        nulls.extend(null_counts.sum::<Option<u64>>().map(|count| (name.clone(), count.into())));
        let filled = chunks.map(|chunk| (chunk.statistics(), chunk.num_values() as u64));
        let filled =
            filled.filter(|(it, rows)| it.and_then(|it| it.null_count_opt()) != Some(*rows));
        let all: Option<Vec<_>> = filled.map(|(statistics, _)| bounds(statistics?)).collect();
        let widen = |[min, max]: [_; 2], [low, high]: [_; 2]| {
            [if low < min { low } else { min }, if high > max { high } else { max }]
        };
        if let Some([min, max]) = all.into_iter().flatten().reduce(widen)
            && let Some((min, max)) = value(min, *storage, false).zip(value(max, *storage, true))
        {
            least.insert(name.clone(), min);
            greatest.insert(name.clone(), max);
        }
    }
    let rows = footer.file_metadata().num_rows();
    let all = json!({ "numRecords": rows, "minValues": least, "maxValues": greatest, "nullCount": nulls });
    Ok(all.to_string())
}

pub fn row_count(statistics: &str) -> Option<u64> {
    #[derive(serde::Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Count {
        num_records: u64,
    }
    serde_json::from_str::<Count>(statistics).ok().map(|count| count.num_records)
}

/// A Parquet file ends in its footer, the footer's length, and four letters.
fn footer(file: &Location, len: u64) -> io::Result<ParquetMetaData> {
    let input = sources::open(file)?;
    let before = |end: u64, count: u64| end.checked_sub(count).ok_or(io::ErrorKind::UnexpectedEof);
    let (end, mut length) = (before(len, 8)?, [0; 4]);
    disk::read_at(&*input, &mut length, end)?;
    let start = before(end, u32::from_le_bytes(length).into())?;
    let mut bytes = vec![0; (end - start) as usize];
    disk::read_at(&*input, &mut bytes, start)?;
    ParquetMetaDataReader::decode_metadata(&bytes).map_err(io::Error::other)
}

fn bounds(statistics: &Statistics) -> Option<[Bound<'_>; 2]> {
    Some(match statistics {
        Statistics::Int32(it) => {
            [it.min_opt()?, it.max_opt()?].map(|&it| Bound::Integer(it.into()))
        }
        Statistics::Int64(it) => {
            [it.min_opt()?, it.max_opt()?].map(|&it| Bound::Integer(it.into()))
        }
        Statistics::Float(it) => [it.min_opt()?, it.max_opt()?].map(|&it| Bound::Float(it.into())),
        Statistics::Double(it) => [it.min_opt()?, it.max_opt()?].map(|&it| Bound::Float(it)),
        Statistics::ByteArray(it) => [it.min_bytes_opt()?, it.max_bytes_opt()?].map(Bound::Bytes),
        Statistics::FixedLenByteArray(it) => {
            [it.min_bytes_opt()?.try_into().ok()?, it.max_bytes_opt()?.try_into().ok()?]
                .map(|bytes| Bound::Integer(i128::from_be_bytes(bytes)))
        }
        Statistics::Boolean(it) => {
            [it.min_opt()?, it.max_opt()?].map(|&it| Bound::Integer(it.into()))
        }
        Statistics::Int96(_) => return None,
    })
}

fn value(bound: Bound, storage: StorageType, is_upper: bool) -> Option<Value> {
    Some(match (bound, storage) {
        (Bound::Bytes(text), StorageType::Text) => str::from_utf8(text).ok()?.into(),
        (Bound::Float(number), _) if number.is_finite() => number.into(),
        (Bound::Integer(flag), StorageType::Boolean) => (flag != 0).into(),
        (Bound::Integer(number), StorageType::Integer { .. }) => (number as i64).into(),
        (Bound::Integer(mut mantissa), StorageType::Decimal { mut scale, .. }) => {
            while scale > 0 && mantissa % 10 == 0 {
                (mantissa, scale) = (mantissa / 10, scale - 1);
            }
            let number: f64 = format!("{mantissa}e-{scale}").parse().ok()?;
            (mantissa.unsigned_abs() < EXACT_MANTISSA).then_some(number)?.into()
        }
        (Bound::Integer(days), StorageType::Date) => {
            Date(days as i32).to_civil().filter(|date| date.year() > 0)?.to_string().into()
        }
        // The protocol has milliseconds, so each bound is rounded outwards.
        (Bound::Integer(micros), StorageType::Timestamp { is_utc, .. }) => {
            let millis = (micros + if is_upper { 999 } else { 0 }).div_euclid(1000);
            let time = crate::data::Timestamp(i64::try_from(millis * 1000).ok()?).to_civil()?;
            let zone = if is_utc { "Z" } else { "" };
            (time.year() > 0).then(|| format!("{time:.3}{zone}"))?.into()
        }
        _ => return None,
    })
}
