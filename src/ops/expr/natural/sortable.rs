//! Prepares untyped text for a sort, which knows numbers and text but no times.

use jiff::tz::TimeZone;

use super::{
    CellClass, SHORTEST_TIME, TypeHint, has_iso_dashes, in_zones, is_ambiguous_date, time_of,
};
use crate::data::{Cell, Column, Failures, Print, Specials, Text, Type};
use crate::ops::expr::Expr;
use crate::ops::expr::kernel::TextWriter;

/// Says what a sort does with a date such as `01/02/2026`, which has two readings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AmbiguousDates {
    AsText,
    /// The row fails, since no place in the order is right for both readings.
    Rejected,
}

impl Expr {
    /// Rewrites each time in untyped text in ISO notation and in UTC, in which times sort as text
    /// does. Any other expression is returned unchanged.
    pub(in crate::ops::expr) fn with_sortable_times(self, dates: AmbiguousDates) -> Self {
        if self.origin().is_none() {
            return self;
        }
        // Text from several zones is sorted as it is written.
        let zone = self.cast_zone(Type::Timestamp).unwrap_or(TimeZone::UTC);
        let (label, origin) = (self.label.clone(), self.origin.clone());
        let hint =
            (dates == AmbiguousDates::Rejected).then(|| TypeHint::of(std::slice::from_ref(&self)));
        let name = if hint.is_some() { "strict key" } else { "key" };
        let key =
            in_zones(name, vec![zone], vec![self], Type::Text, move |args, zones, failures| {
                match args.operands[0].clone().into_column(args.rows) {
                    Column::Text(text) => rewrite_times(text, &zones[0], hint.as_ref(), failures),
                    other => other,
                }
            });
        Self { label, origin, ..key }
    }
}

/// With a `hint`, an ambiguous date fails its row.
fn rewrite_times(
    text: Text,
    zone: &TimeZone,
    hint: Option<&TypeHint>,
    failures: &mut Failures,
) -> Column {
    let is_utc = *zone == TimeZone::UTC;
    let unsortable = |row, failures: &mut Failures| {
        let cell = text.cell(row).filter(|cell| cell.bytes.len() >= SHORTEST_TIME)?;
        let is_sortable = match cell.bytes {
            bytes if !has_iso_dashes(bytes) => bytes.trim_ascii().iter().all(u8::is_ascii_digit),
            [.., b' ', _, _, b':', _, _, b':', _, _] if cell.bytes.len() == 19 => {
                is_utc && !cell.bytes.ends_with(b"00:00:00")
            }
            bytes => bytes.len() == 10,
        };
        if is_sortable {
            return None;
        }
        let time = time_of(cell, zone);
        if let Some(hint) = hint.filter(|_| time.is_none() && is_ambiguous_date(cell)) {
            failures.push(row, hint.reason([(CellClass::Uncertain, Some(cell)); 2]));
        }
        time
    };
    if (0..text.len()).all(|row| unsortable(row, failures).is_none()) {
        return Column::Text(text);
    }
    let (mut out, mut printed) = (TextWriter::default(), Vec::new());
    for row in 0..text.len() {
        printed.clear();
        let time = unsortable(row, failures).inspect(|time| match time.time_of_day() {
            0 => time.date().print(&mut printed),
            _ => time.print(&mut printed),
        });
        out.push(time.map(|_| Cell::plain(&printed)).or_else(|| text.cell(row)), failures);
    }
    out.finish(Specials::NONE)
}
