//! What the footer says of a column's values in one row group.

use jiff::tz::TimeZone;
use parquet::basic::{ColumnOrder, ConvertedType, Type as Physical};
use parquet::data_type::ByteArray;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::spelling::Spelling;
use super::values::{Layout, Value};
use crate::data::{Bounds, Column};

/// The chunk must be of a flat column. Its bounds are of the column's own type, if `is_typed`.
pub(super) fn bounds(
    chunk: &ColumnChunkMetaData,
    (order, writer): (ColumnOrder, &str),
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
    let spelling = Spelling::of(column, *zone == TimeZone::UTC);
    // Old writers compared everything as signed, which is right only for signed integers.
    let is_signed = matches!(chunk.column_type(), Physical::INT32 | Physical::INT64)
        && spelling != Spelling::Unsigned;
    let is_ordered = match order {
        ColumnOrder::UNKNOWN => false,
        ColumnOrder::UNDEFINED => is_signed,
        _ => is_signed || !statistics.is_min_max_deprecated(),
    };
    // Where clocks change, a later local time can be an earlier instant.
    let is_local =
        matches!(spelling, Spelling::Timestamp { marked: false, .. }) && *zone != TimeZone::UTC;
    let layout = Layout { spelling, zone, levels: &[] };
    let ends = match statistics {
        _ if !is_ordered || is_local => None,
        Statistics::ByteArray(it) if column.converted_type() == ConvertedType::UTF8 => {
            Some([it.min_opt(), it.max_opt()].map(text))
        }
        _ if !is_typed || spelling == Spelling::HalfFloat => None,
        Statistics::Boolean(it) => Some(typed(it, &layout)),
        Statistics::Int32(it) => Some(typed(it, &layout)),
        Statistics::Int64(it) => Some(typed(it, &layout)),
        Statistics::Float(it) => floats(it, &layout),
        Statistics::Double(it) => floats(it, &layout),
        // A writer may have cut these short, which makes another number of them.
        Statistics::ByteArray(_) | Statistics::Int96(_) => None,
        // Before Arrow 4, its C++ writer compared each byte of a decimal as a signed number.
        Statistics::FixedLenByteArray(_) if writer.starts_with("parquet-cpp version") => None,
        Statistics::FixedLenByteArray(it) => {
            let ends = [it.min_opt(), it.max_opt()].into_iter().flatten();
            let is_whole = ends.map(|end| end.len()).eq([column.type_length() as usize; 2]);
            is_whole.then(|| typed(it, &layout)).filter(|ends| !is_inverted(ends))
        }
    };
    if let Some([least, most]) = ends {
        (bounds.least, bounds.most) = (least, most);
    }
    Some(bounds)
}

/// Some writers compare decimals as unsigned, which swaps the bounds of a chunk that has both signs.
fn is_inverted(ends: &[Option<Column>; 2]) -> bool {
    let [Some(Column::Decimal(least)), Some(Column::Decimal(most))] = ends else { return false };
    least.value(0) > most.value(0)
}

fn text(end: Option<&ByteArray>) -> Option<Column> {
    Some(Column::Text([Some(end?.as_utf8().ok()?)].into_iter().collect()))
}

fn typed<T: Value>(statistics: &ValueStatistics<T>, layout: &Layout) -> [Option<Column>; 2] {
    let ends = [statistics.min_opt(), statistics.max_opt()];
    ends.map(|end| T::column(std::slice::from_ref(end?), layout))
}

/// Writers leave NaN out, while SQL ranks it above every number. So the maximum counts only where
/// the file says that there is no NaN.
fn floats<T: Value + Copy + Into<f64>>(
    statistics: &ValueStatistics<T>,
    layout: &Layout,
) -> Option<[Option<Column>; 2]> {
    let ends = [statistics.min_opt()?, statistics.max_opt()?];
    let [least, most] = typed(statistics, layout);
    let most = most.filter(|_| statistics.nan_count_opt() == Some(0));
    ends.iter().all(|&&end| !end.into().is_nan()).then_some([least, most])
}
