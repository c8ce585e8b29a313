//! Reads a proven file as batches of the columns that a plan wants.
//!
//! Binding settles how the file writes its numbers, dates and currencies before any row is given
//! out, so all pieces of a file read a cell alike.

use std::ops::Range;
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::currencies::{self, Currency};
use super::layout::list_lines;
use super::picked_column::{ColumnPicker, PickedColumn, WantedColumn};
use super::styles::{StyleDetector, glance, settle, styled_type};
use super::table::{DecimalCommas, RawRows, RowStream, Table};
use super::{BadRow, Fault, File, Input, Survey};
use crate::data::{
    Batch, Bounds, Change, Column, Failures, Span, Specials, Style, Text, TimeFormat, Type,
    fold_name,
};

#[derive(Debug)]
pub struct Parsed {
    pub batch: Batch,
    /// The bad rows are in order of position.
    pub bad: Vec<BadRow>,
    /// This many lines are blank, repeat the header, or belong to a footer.
    pub skipped_lines: u64,
    /// This many lines continue a record that started on an earlier line.
    pub continued_lines: u64,
    /// This note for the log says which lines repeat the header.
    pub note: Option<String>,
}

enum Output {
    Null,
    Picked(usize),
    /// The column's one row stands for all rows. It is the file's name, or the value of a
    /// partition.
    Constant(Column),
    Line,
}

/// A reader holds no descriptor, so thousands can wait for their turn.
pub struct Reader {
    table: Box<dyn Table>,
    picks: Vec<PickedColumn>,
    outputs: Vec<Output>,
    nulls: Option<Vec<String>>,
    zone: TimeZone,
    /// A line plus this shift, with wrapping, is a position.
    shift: u64,
}

impl Survey {
    /// Matches `wanted` to this file's columns, and settles how its numbers and dates are written.
    /// The first line covered gets `first_position`.
    pub fn bind(
        self,
        file: &File,
        wanted: &[WantedColumn],
        first_position: u64,
    ) -> Result<Reader, Fault> {
        Reader::new(self, file, wanted, first_position)
    }
}

impl Reader {
    fn new(
        survey: Survey,
        file: &File,
        wanted: &[WantedColumn],
        first_position: u64,
    ) -> Result<Self, Fault> {
        let mut picker = ColumnPicker::new(survey.header.own_columns());
        for declared in &file.options.types {
            let format = declared.pattern.as_deref().map(TimeFormat::new).transpose();
            let format = format
                .map_err(|reason| Fault::Pattern { column: declared.column.clone(), reason })?;
            if let Some(pick) = picker.pick(&declared.column, None) {
                picker.picks[pick].declared = Some((declared.ty, format));
            }
        }
        let partitions = file.partitions();
        let partition =
            |name: &str| partitions.iter().find(|it| fold_name(&it.key) == fold_name(name));
        let output = |wanted: &WantedColumn| {
            Ok(match wanted {
                WantedColumn::Nothing => Output::Null,
                WantedColumn::Column { name, read_as } => match picker.pick(name, *read_as) {
                    Some(pick) => Output::Picked(pick),
                    None => match partition(name) {
                        Some(partition) => Output::Constant(partition.column(file.options)?),
                        None => Output::Null,
                    },
                },
                WantedColumn::Typed { name, ty } => match picker.pick(name, None) {
                    Some(pick) => {
                        picker.picks[pick].declared = Some((*ty, None));
                        picker.picks[pick].is_inherited = true;
                        Output::Picked(pick)
                    }
                    None => match partition(name) {
                        Some(partition) => Output::Constant(partition.typed(*ty, file.options)?),
                        None => Output::Null,
                    },
                },
                WantedColumn::File(name) => {
                    Output::Constant(Column::Text([Some(name)].into_iter().collect()))
                }
                WantedColumn::Line => Output::Line,
            })
        };
        let mut reader = Self {
            outputs: wanted.iter().map(output).collect::<Result<_, Fault>>()?,
            picks: picker.picks,
            table: survey.table,
            nulls: file.options.nulls.clone(),
            zone: file.options.zone.clone(),
            shift: first_position.wrapping_sub(survey.first_line),
        };
        let is_number = |pick: &PickedColumn| {
            pick.declared.is_none() && pick.read_as.is_some_and(Type::is_number)
        };
        let used: Vec<_> = reader.picks.iter().map(|pick| (pick.index, is_number(pick))).collect();
        reader.table.check(file.input, &used)?;
        for pick in &mut reader.picks {
            let found = survey.header.types.get(&fold_name(&pick.name));
            pick.is_typed = found.is_some_and(|&found| pick.can_keep(found, file.options));
        }
        let columns = Vec::from_iter(reader.picks.iter().map(|pick| pick.index));
        reader.table.check_limits(file.input, &columns)?;
        reader.guess_ordered_types(file)?;
        reader.settle_styles(file)?;
        reader.style_the_rest(file)?;
        reader.settle_currencies(file)?;
        Ok(reader)
    }

    /// Finds out which style each column needs that is only ordered. Most need none.
    fn guess_ordered_types(&mut self, file: &File) -> Result<(), Fault> {
        let is_ordered = |pick: &&mut PickedColumn| pick.read_as == Some(Type::Text);
        let picks: Vec<_> = self.picks.iter_mut().filter(is_ordered).collect();
        let columns = Vec::from_iter(picks.iter().map(|pick| pick.index));
        let top =
            if picks.is_empty() { None } else { self.table.open_top(file.input, &columns)? };
        let rows = top.map(|mut top| top.next_rows()).transpose()?.flatten();
        for (at, pick) in picks.into_iter().enumerate() {
            pick.read_as = rows.as_ref().and_then(|rows| styled_type(&rows.columns[at]));
            pick.is_guessed = pick.declared.is_none();
        }
        Ok(())
    }

    fn settle_styles(&mut self, file: &File) -> Result<(), Fault> {
        let (table, commas) = (&self.table, self.table.commas());
        let (mut picks, mut detectors): (Vec<_>, Vec<_>) = (self.picks.iter_mut())
            .filter_map(|pick| {
                let detector =
                    StyleDetector::new(&pick.name, pick.styled_as()?, file.options, commas)?;
                Some((pick, detector))
            })
            .unzip();
        let columns: Vec<_> = picks.iter().map(|pick| pick.index).collect();
        for piece in 0..table.pieces() {
            if detectors.iter().all(|detector| detector.settled.is_some()) {
                break;
            }
            settle(&mut detectors, table.open(piece, Some(file.input), &columns)?, commas)?;
        }
        if detectors.iter().any(StyleDetector::is_ambiguous)
            && let Some(earlier) = table.open_earlier(file.input, &columns)?
        {
            settle(&mut detectors, earlier, commas)?;
        }
        for (pick, detector) in picks.iter_mut().zip(&detectors) {
            pick.style = match detector.fault() {
                Some(fault) if !pick.is_guessed => return Err(fault),
                Some(Fault::AmbiguousNumber { .. }) => Style::EitherMark,
                _ => detector.settled.unwrap_or_default(),
            };
        }
        Ok(())
    }

    fn style_the_rest(&mut self, file: &File) -> Result<(), Fault> {
        let is_text =
            |pick: &&mut PickedColumn| matches!(pick.declared, None | Some((Type::Text, _)));
        let rest = self.picks.iter_mut().filter(is_text).filter(|pick| pick.read_as.is_none());
        let rest: Vec<_> = rest.collect();
        let styles = match file.options.decimal_mark {
            Some(b',') => vec![Style::DecimalComma; rest.len()],
            None if self.table.commas() == DecimalCommas::Usual
                && self.table.pieces() > 0
                && !rest.is_empty() =>
            {
                let columns: Vec<_> = rest.iter().map(|pick| pick.index).collect();
                glance(rest.len(), self.table.open(0, Some(file.input), &columns)?, file.options)?
            }
            _ => Vec::new(),
        };
        rest.into_iter().zip(styles).for_each(|(pick, style)| pick.style = style);
        Ok(())
    }

    fn settle_currencies(&mut self, file: &File) -> Result<(), Fault> {
        let is_number = |pick: &&mut PickedColumn| pick.styled_as().is_some_and(Type::is_number);
        let picks: Vec<_> = self.picks.iter_mut().filter(is_number).collect();
        let (names, columns): (Vec<_>, Vec<_>) =
            picks.iter().map(|it| (&*it.name, it.index)).unzip();
        let found = if file.options.mixed_currencies || picks.is_empty() {
            vec![Currency::Any; picks.len()]
        } else {
            let top = self.table.open_top(file.input, &columns)?;
            match top.map(|rows| currencies::settle(&names, rows)).transpose() {
                // Amounts in several currencies are sorted as text, and cannot be compared.
                Err(Fault::Currencies { .. }) if picks.iter().all(|it| it.is_guessed) => Vec::new(),
                found => found?.unwrap_or_default(),
            }
        };
        picks.into_iter().zip(found).for_each(|(pick, currency)| pick.currency = currency);
        Ok(())
    }

    /// Gives each column whose amounts are in one currency, with that currency.
    pub fn currencies(&self) -> impl Iterator<Item = (&str, &str)> {
        self.picks.iter().filter_map(|pick| match &pick.currency {
            Currency::Only(currency) => Some((pick.name.as_str(), currency.as_str())),
            _ => None,
        })
    }

    fn open_rows(
        &self,
        piece: usize,
        input: Option<&Arc<dyn Input>>,
    ) -> Result<Box<dyn RowStream>, Fault> {
        let (columns, are_typed): (Vec<_>, Vec<_>) =
            self.picks.iter().map(|pick| (pick.index, pick.is_typed)).unzip();
        self.table.open_typed(piece, input, &columns, &are_typed)
    }

    /// Counts the rows of a piece, if its file has statistics.
    pub fn piece_rows(&self, piece: usize) -> Option<u64> {
        self.table.piece_rows(piece)
    }

    /// Gives the bounds of one column of a piece's batches, from the file's statistics.
    pub fn bounds(&self, piece: usize, column: usize) -> Option<Bounds> {
        let Output::Picked(pick) = self.outputs[column] else { return None };
        let PickedColumn { index, declared, is_typed, .. } = &self.picks[pick];
        let ty = declared.as_ref().map_or(Type::Text, |(ty, _)| *ty);
        let bounds = self.table.bounds(piece, *index, *is_typed)?;
        let cast = |end: Option<Column>| {
            let end = end.filter(|_| *is_typed || ty == Type::Text)?;
            Some(end.cast(ty, &self.zone, &mut Failures::default()))
        };
        // Text can turn into null, by the source's `nulls` or as a blank that is given a type.
        let keeps_values =
            *is_typed && ty != Type::Text || ty == Type::Text && self.nulls.is_none();
        let has_nulls = bounds.has_nulls.filter(|_| keeps_values);
        Some(Bounds { least: cast(bounds.least), most: cast(bounds.most), has_nulls, ..bounds })
    }

    /// Words the log's notes about the lines that are left out as titles or totals.
    pub fn notes(&self) -> Vec<String> {
        self.table.notes()
    }

    /// Counts the lines that were skipped as a footer, and are covered again now that the file has
    /// grown.
    pub fn former_footer(&self) -> u64 {
        self.table.former_footer()
    }

    /// Counts the pieces, which workers can read at the same time.
    pub fn pieces(&self) -> usize {
        self.table.pieces()
    }

    /// Gives a piece's share of the file's stored size.
    pub fn piece_bytes(&self, piece: usize) -> u64 {
        self.table.piece_bytes(piece)
    }

    /// Gives a piece's offsets among the file's [`TextLines`](super::TextLines), if it has those.
    pub fn piece_text(&self, piece: usize) -> Option<Range<u64>> {
        self.table.piece_text(piece)
    }

    pub fn needs_input(&self) -> bool {
        self.table.kept_bytes() == 0 && self.pieces() > 0
    }

    /// `input` is the surveyed file, and may be `None` unless [`Reader::needs_input`].
    pub fn open(self: &Arc<Self>, piece: usize, input: Option<Arc<dyn Input>>) -> Cursor {
        Cursor { reader: Arc::clone(self), piece, input, rows: None }
    }

    /// Reads all pieces in order, on this thread. The caller must stop at the first fault.
    pub fn read_all(self, input: &Arc<dyn Input>) -> impl Iterator<Item = Result<Parsed, Fault>> {
        let reader = Arc::new(self);
        (0..reader.pieces()).flat_map(move |piece| {
            let mut cursor = reader.open(piece, Some(input.clone()));
            std::iter::from_fn(move || cursor.next_rows().transpose())
        })
    }

    fn finish(&self, rows: RawRows) -> Parsed {
        let RawRows { columns, lines: mut positions, raw, mut bad, .. } = rows;
        let mut failed = Failures::default();
        let convert = |(column, pick): (&Column, &PickedColumn)| match column {
            Column::Text(text) => {
                let mut text = self.with_nulls(text);
                if rows.may_have_escaped_nulls && self.nulls.as_deref() != Some(&[]) {
                    text = with_escaped_nulls(text);
                }
                pick.convert(text, &self.zone, &mut failed)
            }
            other => match pick.declared {
                Some((ty, _)) => other.cast(ty, &self.zone, &mut failed),
                None => other.clone(),
            },
        };
        let picked: Vec<_> = columns.iter().zip(&self.picks).map(convert).collect();
        let output = |output: &Output| match output {
            Output::Null => Column::Null,
            Output::Picked(pick) => picked[*pick].clone(),
            Output::Constant(value) => value.take(&vec![0; positions.len()]),
            Output::Line => positions.iter().map(|&line| Some(line as i64)).collect(),
        };
        let (as_read, columns) = (columns, self.outputs.iter().map(output).collect());
        // One loop over a chain of both would not be compiled to vector instructions.
        let shift = self.shift;
        positions.iter_mut().for_each(|line| *line = line.wrapping_add(shift));
        bad.iter_mut().for_each(|bad| bad.position = bad.position.wrapping_add(shift));
        let (count, positions) = (positions.len(), vec![Arc::new(positions)]);
        let mut batch = Batch { rows: count, columns, positions, raw, change: Change::Insert };
        if !failed.is_empty() {
            let good = batch.take(&failed.survivors(count));
            let mut as_read: Vec<_> = as_read.into_iter().zip(&self.picks).collect();
            as_read.sort_by_key(|(_, pick)| pick.index);
            let as_read = as_read.into_iter().map(|(column, _)| column).collect();
            bad.extend(BadRow::all(&batch.with_columns(as_read), failed));
            bad.sort_by_key(|bad| bad.position);
            batch = good;
        }
        Parsed {
            batch,
            bad,
            skipped_lines: rows.skipped_lines,
            continued_lines: rows.continued_lines,
            note: (!rows.headers.is_empty())
                .then(|| format!("skipped {} as the header again", list_lines(&rows.headers))),
        }
    }

    fn with_nulls(&self, text: &Text) -> Text {
        match self.nulls.as_deref() {
            Some([]) if self.table.empty_is_null() => {
                text.map_spans(|span| if span.is_null() { Span::EMPTY } else { span })
            }
            None | Some([]) => text.clone(),
            Some(nulls) => text.map_spans(|span| {
                let bytes = text.bytes(span);
                let is = |null: &String| [bytes, bytes.trim_ascii()].contains(&null.as_bytes());
                if nulls.iter().any(is) { Span::NULL } else { span }
            }),
        }
    }
}

/// Makes null of each `\N` that stands in its file without quotes.
fn with_escaped_nulls(text: Text) -> Text {
    let is_spelled = |span: Span| text.bytes(span) == b"\\N";
    if !text.spans().iter().any(|&span| is_spelled(span)) {
        return text;
    }
    let is_quoted = |span: Span| matches!(text.block().bytes()[..span.start()], [.., b'"' | b'\'']);
    let null = |&span: &Span| if is_spelled(span) && !is_quoted(span) { Span::NULL } else { span };
    let spans: Vec<Span> = text.spans().iter().map(null).collect();
    // A `\N` that stays text needs quotes again when it is written.
    let lacks = if spans.iter().any(|&it| is_spelled(it)) { Specials::NONE } else { text.lacks() };
    Text::new(text.block().clone(), spans, lacks)
}

/// Reads one piece.
pub struct Cursor {
    reader: Arc<Reader>,
    piece: usize,
    input: Option<Arc<dyn Input>>,
    rows: Option<Box<dyn RowStream>>,
}

impl Cursor {
    /// Reads the next few thousand rows. The batch may be empty where there are only bad or blank
    /// lines.
    pub fn next_rows(&mut self) -> Result<Option<Parsed>, Fault> {
        let reader = &self.reader;
        let rows = match &mut self.rows {
            Some(rows) => rows,
            none => none.insert(reader.open_rows(self.piece, self.input.as_ref())?),
        };
        Ok(rows.next_rows()?.map(|rows| reader.finish(rows)))
    }
}
