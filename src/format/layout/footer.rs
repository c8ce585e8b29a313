//! Tells totals from data, by adding up the other rows.
//!
//! The first and last rows say whether a file could have totals, and most cannot. Only then does a
//! [`TotalsCheck`] see every row. A row is skipped only if its figures are its columns' sums, and
//! it is labelled as a total or set apart from the other rows.

use serde::{Deserialize, Serialize};

use super::row::{CellKind, Row, list_lines};
use crate::data::{Cell, Column, Decimal, Rounding, Style};
use crate::format::bad_row::{BadRow, as_line};
use crate::format::table::RawRows;

/// This many last rows may be totals, or notes below them.
pub(in crate::format) const CLOSING_ROWS: usize = 12;

/// Only this much of a cell is read as a label.
const LABEL_BYTES: usize = 80;

/// Below fewer rows than this, a row that only lacks its name may well equal their sum by chance.
const ROWS_ABOVE_BARE_TOTAL: usize = 4;

#[rustfmt::skip]
const TOTALS: &[&str] = &[
    "total", "totals", "subtotal", "sum", "summe", "gesamt", "gesamtsumme", "gesamtergebnis",
    "insgesamt", "zwischensumme", "totale", "totales", "totaal", "eindtotaal", "totalt", "totaux",
    "somme", "suma", "soma", "summa", "razem", "celkem", "toplam", "yhteensä", "összesen", "итого",
    "всего", "合计", "总计", "合計", "総計", "總計", "합계",
];
/// These words may stand beside one of [`TOTALS`] in a label that can mean nothing else.
const QUALIFIERS: &[&str] = &["grand", "sub", "overall", "general", "général", "geral"];
/// These words label the rows that may follow a total.
const STATISTICS: &[&str] =
    &["average", "avg", "mean", "median", "min", "max", "count", "rows", "records", "page"];

/// The lines of a table that are not data, though they stand below its header.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(in crate::format) struct Footer {
    /// The skipped records start on these lines, which are in order.
    pub skipped: Vec<u64>,
    /// The rejected records start on these lines, which are in order. Each has its reason.
    pub rejected: Vec<(u64, String)>,
    /// All records from this line to the end are skipped.
    pub start: Option<u64>,
    /// Whether those records would be totals even if rows came to follow them.
    pub is_labelled: bool,
    is_stated: bool,
}

impl Footer {
    /// Makes the footer of `footer = N`, whose records start on the `skipped` lines.
    pub fn stated(skipped: Vec<u64>) -> Self {
        Self { start: skipped.first().copied(), skipped, is_stated: true, ..Self::default() }
    }

    /// Words the log's note about the skipped lines.
    pub fn describe(&self) -> Option<String> {
        let why = if self.is_stated {
            "as its footer"
        } else {
            "as totals (`footer = 0` keeps every row)"
        };
        (!self.skipped.is_empty()).then(|| format!("skipped {} {why}", list_lines(&self.skipped)))
    }

    /// Takes the footer's records out of a batch.
    pub fn apply(&self, rows: &mut RawRows) {
        let first = [self.skipped.first(), self.rejected.first().map(|(line, _)| line)];
        let last = rows.lines.last().max(rows.bad.last().map(|bad| &bad.position));
        if first.into_iter().flatten().min().is_none_or(|first| Some(first) > last) {
            return;
        }
        let is_skipped = |line: &u64| self.skipped.binary_search(line).is_ok();
        let records = rows.lines.len() + rows.bad.len();
        rows.bad.retain(|bad| !is_skipped(&bad.position));
        let mut kept = Vec::new();
        for (row, line) in rows.lines.iter().enumerate() {
            if let Ok(at) = self.rejected.binary_search_by_key(line, |(own, _)| *own) {
                let (position, reason) = self.rejected[at].clone();
                rows.bad.push(match &rows.raw {
                    Some(raw) => BadRow::new(position, reason, raw.get(row).unwrap_or_default()),
                    None => {
                        let cells = rows.columns.iter().map(|it| it.to_text(rows.lines.len()));
                        BadRow { position, reason, raw: as_line(&cells.collect::<Vec<_>>(), row) }
                    }
                });
            } else if !is_skipped(line) {
                kept.push(row as u32);
            }
        }
        rows.bad.sort_by_key(|bad| bad.position);
        rows.lines = kept.iter().map(|&row| rows.lines[row as usize]).collect();
        rows.raw = rows.raw.as_ref().map(|raw| raw.take(&kept));
        for column in &mut rows.columns {
            if let Column::Text(text) = column {
                *text = text.take(&kept);
            }
        }
        rows.skipped_lines += (records - rows.lines.len() - rows.bad.len()) as u64;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Label {
    None,
    Statistic,
    /// The label has other words too, as `Total sales` does, so it might be a firm's name.
    Loose,
    Total,
}

impl Label {
    /// Goes by the row's first cell that has letters in it.
    fn of(row: &Row) -> Self {
        let mut cells = row.cells().map(|(_, cell)| (cell, CellKind::of(cell)));
        let mut follows_number = false;
        let Some((cell, _)) = cells.find(|(_, kind)| {
            follows_number |= *kind == CellKind::Number;
            matches!(kind, CellKind::Word | CellKind::Code)
        }) else {
            return Self::None;
        };
        let text = String::from_utf8_lossy(&cell[..cell.len().min(LABEL_BYTES)]).to_lowercase();
        let words = || text.split(|it: char| !it.is_alphanumeric()).filter(|it| !it.is_empty());
        // pandas labels a table's margin with this word, which is also an ordinary category.
        if text == "all" && !follows_number {
            return Self::Loose;
        }
        if !words().any(|word| TOTALS.contains(&word)) {
            let is_statistic = words().any(|word| STATISTICS.contains(&word));
            return if is_statistic { Self::Statistic } else { Self::None };
        }
        let is_bare = words().all(|word| TOTALS.contains(&word) || QUALIFIERS.contains(&word));
        match (is_bare, follows_number) {
            (true, false) => Self::Total,
            (false, true) => Self::None,
            _ => Self::Loose,
        }
    }

    fn says_total(self) -> bool {
        matches!(self, Self::Loose | Self::Total)
    }
}

/// Whether a row's label says that it is a total, and can mean nothing else.
pub(in crate::format) fn is_labelled_total(row: &Row) -> bool {
    // Such a label has no digits, which spares most rows of codes and figures a closer look.
    let lacks_digits =
        |(_, cell): (_, &[u8])| !cell.iter().take(LABEL_BYTES).any(u8::is_ascii_digit);
    row.cells().any(lacks_digits) && Label::of(row) == Label::Total
}

/// Whether a row is labelled with the one word for a total that is also a well-known firm's name.
fn may_name_a_firm(row: &Row) -> bool {
    row.cells().any(|(_, cell)| cell.eq_ignore_ascii_case(b"total"))
}

/// Reads a cell as an amount with a decimal point, and as one with a decimal comma.
fn readings(cell: &[u8]) -> [Option<Decimal>; 2] {
    [Style::Money, Style::MoneyComma].map(|style| Decimal::parse(Cell { bytes: cell, style }))
}

/// Gives the row's first cell, if that mixes letters and digits as an id does.
fn code(row: &Row) -> Option<&[u8]> {
    (row.kind(0) == CellKind::Code).then(|| row.cell(0))
}

/// Gives the columns in which a row has numbers.
fn figures(row: &Row) -> impl Iterator<Item = usize> {
    row.cells().filter(|(_, cell)| readings(cell) != [None, None]).map(|(column, _)| column)
}

/// Gives the columns before a row's first figure that hold no number or date.
fn gaps(row: &Row) -> impl Iterator<Item = usize> {
    (0..figures(row).next().unwrap_or(0)).filter(|&column| !row.kind(column).is_value())
}

/// Gives the empty columns of a row that has nothing but figures, and none for any other row.
fn blanks(row: &Row) -> impl Iterator<Item = usize> {
    let width = if figures(row).count() == row.filled() { row.width() } else { 0 };
    (0..width).filter(|&column| row.cell(column).is_empty())
}

/// What one reading of a column's cells adds up to.
#[derive(Clone, Copy)]
struct Sum {
    /// A sum is `None` once it has overflowed.
    all: Option<Decimal>,
    /// This sum covers the rows since the last subtotal or repeated header.
    section: Option<Decimal>,
    least: f64,
    most: f64,
}

impl Sum {
    const ZERO: Option<Decimal> = Some(Decimal::ZERO);
    const NONE: Self =
        Self { all: Self::ZERO, section: Self::ZERO, least: f64::MAX, most: f64::MIN };

    fn add(&mut self, number: Decimal) {
        self.all = self.all.and_then(|sum| sum.checked_add(number));
        self.section = self.section.and_then(|sum| sum.checked_add(number));
        let number = number.to_float();
        (self.least, self.most) = (self.least.min(number), self.most.max(number));
    }

    /// A total may be rounded to its own decimals, or carry the error of binary fractions.
    fn equals(&self, figure: Decimal) -> bool {
        let is_near = |sum: Decimal| {
            let rounded = sum.round(figure.scale().into(), Rounding::HalfAwayFromZero);
            let sums = [Some(sum), rounded.filter(|_| figure.scale() > 0)];
            let mut errors = sums.into_iter().filter_map(|sum| sum?.checked_sub(figure));
            errors.any(|error| error.to_float().abs() <= 1e-13 * figure.to_float().abs())
        };
        [self.all, self.section].into_iter().flatten().any(is_near)
    }
}

/// Adds up a table's rows, to judge its last ones.
pub(in crate::format) struct TotalsCheck {
    header: Option<Row>,
    width: usize,
    /// No row from this line on is plainly data.
    closing: u64,
    /// The last row with a figure is on this line.
    last_figure: u64,
    has_label: bool,
    sums: Vec<(usize, [Sum; 2])>,
    /// The columns that could set a closing row apart, while every row so far has a value in them.
    full_columns: Vec<usize>,
    /// The columns that a last row of figures leaves empty, while every row so far fills them.
    filled_columns: Vec<usize>,
    /// The last row of data starts with this code, such as `INV-7`.
    last_code: Option<Vec<u8>>,
    rows: u64,
    has_blank_lines: bool,
    /// Whether a row of data is labelled as a total, which makes that word an ordinary value.
    label_is_data: bool,
    /// A first row that is labelled as a total waits here until the rows below it are added up.
    leading: Option<Row>,
    /// The totals on these lines are skipped even if the table does not close with one.
    inner_totals: Vec<u64>,
    footer: Footer,
    is_closed: bool,
}

impl TotalsCheck {
    /// Gives `None` if neither the `first` nor the `last` rows of a table can be totals.
    pub fn new(header: Option<&Row>, width: usize, first: &[Row], last: &[Row]) -> Option<Self> {
        let is_full = |column: usize, line: u64| {
            let above = first.iter().take_while(|row| row.line < line);
            let mut above = above.filter(|row| row.fits(width) && !Label::of(row).says_total());
            above.all(|row| row.kind(column).is_value() || header.is_some_and(|it| row.repeats(it)))
        };
        let last = &last[last.len().saturating_sub(CLOSING_ROWS)..];
        let has_figure = |row: &Row| figures(row).next().is_some();
        let last_figure = last.iter().rfind(|row| row.fits(width) && has_figure(row));
        let last_figure = last_figure.map_or(0, |row| row.line);
        let bare = last.iter().find(|row| row.line == last_figure);
        let above = &first[..first.partition_point(|row| row.line < last_figure)];
        let is_filled = |&column: &usize| {
            above.len() >= ROWS_ABOVE_BARE_TOTAL
                && above.iter().all(|it| !it.cell(column).is_empty())
        };
        let filled_columns = Vec::from_iter(bare.into_iter().flat_map(blanks).filter(is_filled));
        // Rows that are themselves in doubt do not show what a column holds.
        let is_apart = |row: &Row| {
            row.line == last_figure && (row.after_blank || !filled_columns.is_empty())
                || gaps(row).any(|column| is_full(column, row.line.min(last[0].line + 1)))
        };
        let is_data = |row: &Row| {
            row.fits(width) && has_figure(row) && Label::of(row) == Label::None && !is_apart(row)
        };
        let closing = &last[last.iter().rposition(is_data).map_or(0, |at| at + 1)..];
        let is_labelled = |row: &Row| Label::of(row).says_total() && has_figure(row);
        let could_be_total =
            |row: &&Row| is_labelled(row) || row.line == last_figure && is_apart(row);
        let mut totals: Vec<_> = closing.iter().filter(could_be_total).collect();
        let closing = totals.first().map_or(u64::MAX, |row| row.line);
        let is_inner_total = |row: &&Row| {
            is_labelled_total(row)
                && has_figure(row)
                && (first.first().is_some_and(|it| it.line == row.line)
                    || !may_name_a_firm(row)
                    || gaps(row).any(|column| is_full(column, u64::MAX)))
        };
        totals.extend(first.iter().chain(last).filter(is_inner_total));
        let all = |mut columns: Vec<usize>| {
            columns.sort_unstable();
            columns.dedup();
            columns
        };
        let summed = all(totals.iter().flat_map(|row| figures(row)).collect());
        (!totals.is_empty()).then(|| Self {
            closing,
            header: header.cloned(),
            width,
            last_figure,
            has_label: totals.iter().any(|row| is_labelled(row)),
            sums: summed.into_iter().map(|column| (column, [Sum::NONE; 2])).collect(),
            full_columns: all(totals.iter().flat_map(|row| gaps(row)).collect()),
            filled_columns,
            last_code: None,
            rows: 0,
            has_blank_lines: false,
            label_is_data: false,
            leading: None,
            inner_totals: Vec::new(),
            footer: Footer::default(),
            is_closed: false,
        })
    }

    /// Takes each row below the header, in order. Returns false once the table can have no totals.
    pub fn add(&mut self, row: &Row) -> bool {
        if self.header.as_ref().is_some_and(|header| row.repeats(header)) {
            self.end_section();
            return true;
        }
        let label = if self.has_label { Label::of(row) } else { Label::None };
        let is_first = self.rows == 0 && self.leading.is_none();
        if is_first && label == Label::Total && row.line < self.last_figure {
            self.leading = Some(row.clone());
            self.label_is_data = may_name_a_firm(row);
            return true;
        }
        let is_closing = row.line >= self.closing;
        let is_surely_total = label == Label::Total && self.rows > 0 && self.has_gap(row);
        let is_apart = is_closing
            && self.rows > 0
            && (row.after_blank && !self.has_blank_lines
                || self.has_gap(row)
                || row.line == self.last_figure && !self.filled_columns.is_empty());
        // A row with an id of its own is a record, however sparse its other cells are.
        let has_own_code =
            code(row).zip(self.last_code.as_deref()).is_some_and(|(own, last)| own != last);
        let may_be_total =
            label.says_total() || is_apart && row.line == self.last_figure && !has_own_code;
        if may_be_total && self.adds_up(row, label) {
            self.footer.skipped.push(row.line);
            if is_surely_total || label == Label::Total && !may_name_a_firm(row) {
                self.inner_totals.push(row.line);
            }
            self.end_section();
            if is_closing {
                self.footer.start.get_or_insert(row.line);
                self.footer.is_labelled |= label.says_total();
                self.is_closed = true;
            }
        } else if (is_closing || is_surely_total)
            && let Some(reason) = self.objection(row, label, is_apart || is_surely_total)
        {
            self.footer.rejected.push((row.line, reason));
        } else if self.is_closed {
            self.footer.skipped.push(row.line);
        } else if row.fits(self.width) {
            self.add_data(row, label);
        }
        self.has_label
            || !self.has_blank_lines
            || !self.full_columns.is_empty()
            || !self.filled_columns.is_empty()
    }

    pub fn finish(mut self) -> Footer {
        if !self.is_closed {
            self.footer.skipped = std::mem::take(&mut self.inner_totals);
        }
        let is_last_rejected = self.footer.rejected.last().is_some_and(|it| it.0 >= self.closing);
        self.footer.start = self.footer.start.filter(|_| !is_last_rejected);
        if let Some(row) = self.leading.take().filter(|_| self.rows > 0) {
            let is_apart = self.has_gap(&row);
            if (is_apart || self.rows > 1) && self.adds_up(&row, Label::Total) {
                self.footer.skipped.insert(0, row.line);
            } else if is_apart && let Some(reason) = self.objection(&row, Label::Total, true) {
                self.footer.rejected.insert(0, (row.line, reason));
            }
        }
        self.footer
    }

    fn add_data(&mut self, row: &Row, label: Label) {
        for (column, sums) in &mut self.sums {
            for (sum, number) in sums.iter_mut().zip(readings(row.cell(*column))) {
                number.into_iter().for_each(|number| sum.add(number));
            }
        }
        self.full_columns.retain(|&column| row.kind(column).is_value());
        self.filled_columns.retain(|&column| !row.cell(column).is_empty());
        self.has_blank_lines |= row.after_blank && self.rows > 0;
        self.label_is_data |= label == Label::Total;
        self.last_code = code(row).map(<[u8]>::to_vec);
        self.rows += 1;
    }

    fn end_section(&mut self) {
        self.sums.iter_mut().flat_map(|(_, sums)| sums).for_each(|sum| sum.section = Sum::ZERO);
    }

    /// Whether the row has a word or a blank where all rows above have values.
    fn has_gap(&self, row: &Row) -> bool {
        gaps(row).any(|column| self.full_columns.binary_search(&column).is_ok())
    }

    /// Beside its sums, a total may give the number of rows, or repeat what all rows have. One with
    /// a clear label may also give averages.
    fn adds_up(&self, row: &Row, label: Label) -> bool {
        let is_clear = label == Label::Total;
        let (mut any_sum, mut last_is_sum) = (false, false);
        for (column, sums) in &self.sums {
            let pairs = || {
                let pairs = readings(row.cell(*column)).into_iter().zip(sums);
                pairs.filter_map(|(figure, sum)| Some((figure?, sum)))
            };
            if pairs().next().is_none() {
                continue;
            }
            let is_excused = |(figure, sum): (Decimal, &Sum)| {
                let figure = figure.to_float();
                figure == self.rows as f64 && (label.says_total() || self.has_gap(row))
                    || (sum.least..=sum.most).contains(&figure)
                        && (is_clear || sum.least == sum.most)
            };
            last_is_sum = pairs().any(|(figure, sum)| sum.equals(figure));
            if !last_is_sum && !pairs().any(is_excused) {
                return false;
            }
            // Zeros add up by themselves, so they prove nothing.
            any_sum |= last_is_sum && (is_clear || pairs().any(|it| it.0.mantissa() != 0));
        }
        any_sum && (is_clear || last_is_sum)
    }

    /// Says why a row that is no total cannot be data either.
    fn objection(&self, row: &Row, label: Label, is_apart: bool) -> Option<String> {
        const FIX: &str = "set `footer` to the number of last lines that are not data, or to 0 if \
                           all are";
        figures(row).next()?;
        let claims_total = match label {
            Label::Total => is_apart || !self.label_is_data,
            Label::Loose => is_apart,
            Label::None | Label::Statistic => false,
        };
        if claims_total {
            Some(format!("it is labelled as a total, but is not the sum of the other rows; {FIX}"))
        } else {
            self.is_closed.then(|| format!("it stands below the row of totals; {FIX}"))
        }
    }
}
