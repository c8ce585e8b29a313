//! Turns the statistics of a column chunk into [`Bounds`], by which a `where` skips row groups. A
//! wrong bound would lose rows, so a bound is left out wherever the format or a known writer makes
//! it doubtful.

use jiff::tz::TimeZone;
use parquet::basic::{ColumnOrder, ConvertedType, Type as Physical};
use parquet::data_type::ByteArray;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::annotation::Annotation;
use super::values::{Conversion, Value};
use crate::data::{Bounds, Column};

/// The chunk must be of a flat column. The bounds have the column's own type if `is_typed`.
/// `writer` is the file's `created_by`.
pub(super) fn bounds(
    chunk: &ColumnChunkMetaData,
    order: ColumnOrder,
    writer: &str,
    is_typed: bool,
    zone: &TimeZone,
) -> Option<Bounds> {
    let (statistics, column) = (chunk.statistics()?, chunk.column_descr());
    let nulls = statistics.null_count_opt();
    let mut bounds = Bounds {
        has_nulls: nulls.map(|nulls| nulls > 0),
        has_values: nulls.map(|nulls| nulls != chunk.num_values() as u64),
        ..Bounds::default()
    };
    let annotation = Annotation::of(column, *zone == TimeZone::UTC);
    // Old writers compared everything as signed, which is right only for signed integers.
    let is_signed = matches!(chunk.column_type(), Physical::INT32 | Physical::INT64)
        && annotation != Annotation::Unsigned;
    let has_known_order = match order {
        ColumnOrder::UNKNOWN => false,
        ColumnOrder::UNDEFINED => is_signed,
        _ => is_signed || !statistics.is_min_max_deprecated(),
    };
    // Where clocks change, a later local time can be an earlier instant.
    let is_local = matches!(annotation, Annotation::Timestamp { needs_suffix: false, .. })
        && *zone != TimeZone::UTC;
    let conversion = Conversion { annotation, zone, levels: &[] };
    let min_max = match statistics {
        _ if !has_known_order || is_local => None,
        Statistics::ByteArray(it) if column.converted_type() == ConvertedType::UTF8 => {
            Some([it.min_opt(), it.max_opt()].map(text))
        }
        _ if !is_typed || annotation == Annotation::HalfFloat => None,
        Statistics::Boolean(it) => Some(typed(it, &conversion)),
        Statistics::Int32(it) => Some(typed(it, &conversion)),
        Statistics::Int64(it) => Some(typed(it, &conversion)),
        Statistics::Float(it) => floats(it, &conversion),
        Statistics::Double(it) => floats(it, &conversion),
        // INT96 has no order, and a writer may truncate a byte array, which changes a decimal's
        // value.
        Statistics::ByteArray(_) | Statistics::Int96(_) => None,
        // Before Arrow 4, its C++ writer compared each byte of a decimal as a signed number.
        Statistics::FixedLenByteArray(_) if writer.starts_with("parquet-cpp version") => None,
        Statistics::FixedLenByteArray(it) => {
            let min_max = [it.min_opt(), it.max_opt()].into_iter().flatten();
            let is_whole = min_max.map(|bound| bound.len()).eq([column.type_length() as usize; 2]);
            is_whole.then(|| typed(it, &conversion)).filter(|min_max| !is_inverted(min_max))
        }
    };
    if let Some([least, most]) = min_max {
        (bounds.least, bounds.most) = (least, most);
    }
    Some(bounds)
}

/// Some writers compare decimals as unsigned, which swaps the bounds of a chunk that has both signs.
fn is_inverted(min_max: &[Option<Column>; 2]) -> bool {
    let [Some(Column::Decimal(least)), Some(Column::Decimal(most))] = min_max else { return false };
    least.value(0) > most.value(0)
}

fn text(bound: Option<&ByteArray>) -> Option<Column> {
    Some(Column::Text([Some(bound?.as_utf8().ok()?)].into_iter().collect()))
}

fn typed<T: Value>(
    statistics: &ValueStatistics<T>,
    conversion: &Conversion,
) -> [Option<Column>; 2] {
    let min_max = [statistics.min_opt(), statistics.max_opt()];
    min_max.map(|bound| T::column(std::slice::from_ref(bound?), conversion))
}

/// Writers leave NaN out, while SQL ranks it above every number. So the maximum counts only where
/// the file says that there is no NaN.
fn floats<T: Value + Copy + Into<f64>>(
    statistics: &ValueStatistics<T>,
    conversion: &Conversion,
) -> Option<[Option<Column>; 2]> {
    let min_max = [statistics.min_opt()?, statistics.max_opt()?];
    let [least, most] = typed(statistics, conversion);
    let most = most.filter(|_| statistics.nan_count_opt() == Some(0));
    min_max.iter().all(|&&bound| !bound.into().is_nan()).then_some([least, most])
}
