//! Settles from a file's own cells its decimal mark, and its order of day and month.

use super::table::{DecimalCommas, RawRows, RowStream};
use super::{Fault, ReadOptions};
use crate::data::{Cell, Column, Date, Decimal, Style, Text, Type, parse_float};

/// One mistyped cell must not decide, so up to this many in a batch vote.
const VOTES: usize = 15;

const GLANCED_ROWS: usize = 1000;

/// A column that is read as numbers or dates.
pub(super) struct StyleDetector {
    name: String,
    ty: Type,
    pub settled: Option<Style>,
    /// The first cell with two readings is kept with its line, for the message if no cell settles
    /// the style.
    ambiguous_cell: Option<(u64, String)>,
}

impl StyleDetector {
    /// Gives `None` if no cell of this type has two readings.
    pub fn new(name: &str, ty: Type, options: &ReadOptions, commas: DecimalCommas) -> Option<Self> {
        let settled = match options.decimal_mark {
            _ if ty.is_time() => None,
            _ if !ty.is_number() => return None,
            Some(b',') => Some(Style::DecimalComma),
            None if commas != DecimalCommas::Impossible => None,
            _ => Some(Style::Plain),
        };
        Some(Self { name: name.to_owned(), ty, settled, ambiguous_cell: None })
    }

    pub fn is_ambiguous(&self) -> bool {
        self.settled.is_none() && self.ambiguous_cell.is_some()
    }

    fn styles(&self) -> [Style; 2] {
        if self.ty.is_time() {
            [Style::DayFirst, Style::MonthFirst]
        } else {
            [Style::Plain, Style::DecimalComma]
        }
    }

    fn read(&self, cell: Cell) -> Option<u64> {
        if self.ty.is_time() {
            Date::parse(cell).map(|date| date.0 as u64)
        } else {
            parse_float(cell).map(f64::to_bits)
        }
    }

    /// Gives the style that the cells show, if they show one.
    fn examine(&mut self, text: &Text, lines: &[u64], commas: DecimalCommas) -> Option<Style> {
        let (styles, mut votes, mut readable) = (self.styles(), [0; 2], false);
        for (row, &line) in lines.iter().enumerate() {
            let Some(Cell { bytes, style }) = text.cell(row) else { continue };
            let has_mark = || bytes.iter().any(|byte| matches!(byte, b'.' | b','));
            if style == Style::Json || self.ty.is_number() && !has_mark() {
                continue;
            }
            let readings = |bytes| styles.map(|style| self.read(Cell { bytes, style }));
            let readings = match readings(bytes) {
                [None, None] if self.ty.is_number() => readings(without_unit(bytes)),
                readings => readings,
            };
            match readings {
                [Some(_), None] => votes[0] += 1,
                [None, Some(_)] => votes[1] += 1,
                [first, second] if first == second => readable |= first.is_some(),
                _ if self.ty.is_number()
                    && commas != DecimalCommas::Usual
                    && !bytes.contains(&b',') => {}
                _ if self.ambiguous_cell.is_some() => {}
                _ => {
                    self.ambiguous_cell = Some((line, String::from_utf8_lossy(bytes).into_owned()))
                }
            }
            if votes[0] + votes[1] == VOTES {
                break;
            }
        }
        let shown = (votes != [0; 2]).then(|| styles[usize::from(votes[1] > votes[0])]);
        // With no style, a later date that has two readings is rejected and never misread.
        let needs_none = self.ty.is_time() && readable && self.ambiguous_cell.is_none() && {
            text.iter().flatten().all(|bytes| bytes.iter().take(4).all(u8::is_ascii_digit))
        };
        // A program that writes its format's own numbers does not go on to write them as text.
        let cells = || text.spans().iter().filter(|span| !span.is_null());
        let is_typed = commas != DecimalCommas::Usual
            && self.ambiguous_cell.is_none()
            && cells().next().is_some()
            && cells().all(|span| span.style() == Style::Json);
        self.settled = shown.or((needs_none || is_typed).then_some(Style::Plain));
        shown
    }

    pub fn fault(&self) -> Option<Fault> {
        let (line, cell) = self.ambiguous_cell.clone().filter(|_| self.settled.is_none())?;
        let column = self.name.clone();
        if self.ty.is_number() {
            return Some(Fault::AmbiguousNumber { line, column, cell });
        }
        let mark = if cell.contains('/') { '/' } else { '-' };
        let time = ["", " %H:%M", " %H:%M:%S"][cell.matches(':').count().min(2)];
        let setting = format!("{} %d{mark}%m{mark}%Y{time}", self.ty.name());
        Some(Fault::AmbiguousDate { line, column, cell, setting })
    }
}

/// Finds the number in `1,50 EUR` or `$1.50`, which an expression may cut out.
fn without_unit(cell: &[u8]) -> &[u8] {
    let is_numeral = |byte: &u8| byte.is_ascii_digit() || matches!(byte, b'.' | b',');
    let end = cell.iter().rposition(u8::is_ascii_digit).map_or(0, |last| last + 1);
    &cell[cell[..end].iter().position(is_numeral).unwrap_or(end)..end]
}

/// Finds, from their first rows, the decimal marks of columns that nothing reads as numbers yet.
/// Such columns may be sorted, or be stored and read after an edit.
pub(super) fn glance(
    columns: usize,
    mut rows: Box<dyn RowStream>,
    options: &ReadOptions,
) -> Result<Vec<Style>, Fault> {
    let detector = |_| StyleDetector::new("", Type::Decimal, options, DecimalCommas::Usual);
    let mut detectors: Vec<_> = (0..columns).filter_map(detector).collect();
    if let Some(mut rows) = rows.next_rows()? {
        rows.lines.truncate(GLANCED_ROWS);
        learn(&mut detectors, &rows, DecimalCommas::Usual);
    }
    Ok(detectors.iter().map(|detector| detector.settled.unwrap_or(Style::EitherMark)).collect())
}

/// Gives the type of the first cells, if reading them needs a style: they are dates that do not start
/// with the year, or numbers with a comma or a currency.
pub(super) fn styled_type(column: &Column) -> Option<Type> {
    let Column::Text(text) = column else { return None };
    text.iter().flatten().take(GLANCED_ROWS).find_map(|bytes| {
        let styled = |style| Cell { bytes, style };
        let is_number = |style| Decimal::parse(styled(style)).is_some();
        let is_date = |style| Date::parse(styled(style)).is_some();
        if bytes.contains(&b',') || Cell::plain(bytes).currency_sign().is_some() {
            [Style::Money, Style::MoneyComma].into_iter().any(is_number).then_some(Type::Decimal)
        } else if bytes.iter().take(4).all(u8::is_ascii_digit) {
            None
        } else {
            [Style::DayFirst, Style::MonthFirst].into_iter().any(is_date).then_some(Type::Date)
        }
    })
}

/// Whether a point or a comma stands between two digits.
#[inline]
pub(super) fn has_inner_mark(cell: &[u8]) -> bool {
    cell.windows(3).any(|three| {
        matches!(three[1], b'.' | b',') && three[0].is_ascii_digit() && three[2].is_ascii_digit()
    })
}

/// Reads `rows`, which has a column for each detector, until each has settled its style.
pub(super) fn settle(
    detectors: &mut [StyleDetector],
    mut rows: Box<dyn RowStream>,
    commas: DecimalCommas,
) -> Result<(), Fault> {
    while detectors.iter().any(|detector| detector.settled.is_none())
        && let Some(rows) = rows.next_rows()?
    {
        learn(detectors, &rows, commas);
    }
    Ok(())
}

/// What one column shows goes for those of its kind that have shown nothing so far.
fn learn(detectors: &mut [StyleDetector], rows: &RawRows, commas: DecimalCommas) {
    let mut shown = Vec::new();
    for (detector, column) in detectors.iter_mut().zip(&rows.columns) {
        if let (None, Column::Text(text)) = (detector.settled, column) {
            shown.extend(detector.examine(text, &rows.lines, commas));
        }
    }
    for detector in detectors.iter_mut().filter(|detector| detector.settled.is_none()) {
        detector.settled = shown.iter().copied().find(|style| detector.styles().contains(style));
    }
}
