//! The columns that a plan wants, how a reader picks them from one file, and how each is converted
//! to its type.
//!
//! A column is picked once, however often and in whatever letter case it is named, so it is parsed
//! and converted once.

use std::collections::HashMap;

use jiff::tz::TimeZone;

use super::ReadOptions;
use super::currencies::Currency;
use super::styles::has_inner_mark;
use crate::data::{
    Column, Failures, FileType, Span, StorageType, Style, Text, TimeFormat, Type, fold_name,
};

const INHERITED_TYPE: &str = "; the source's first files gave the column its type, so choose \
                              another in the source's `types`, or use `watch --rebuild`";

/// One column of the batches to come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WantedColumn {
    Nothing,
    /// `read_as` is the type that some expression will read its text as. It is text if the
    /// cells are only ordered, and may be numbers, times or words.
    Column {
        name: String,
        read_as: Option<Type>,
    },
    /// The column has this type because the source's first files gave it.
    Typed {
        name: String,
        ty: Type,
    },
    /// The column is `_file`, with this value.
    File(String),
    /// The column is `_line`.
    Line,
}

impl WantedColumn {
    /// Combines two uses of a column. The first that names a type other than text counts.
    pub fn read_as_both(first: Option<Type>, second: Option<Type>) -> Option<Type> {
        first.filter(|ty| *ty != Type::Text).or(second).or(first)
    }
}

/// A column of the file that is wanted or declared.
pub(super) struct PickedColumn {
    pub name: String,
    /// The column has this index in the header.
    pub index: usize,
    pub declared: Option<(Type, Option<TimeFormat>)>,
    /// The source's first files gave the declared type, and nobody chose it.
    pub is_inherited: bool,
    pub read_as: Option<Type>,
    /// `read_as` is only what the first cells suggest, so an ambiguous style is no fault.
    pub is_guessed: bool,
    pub style: Style,
    pub currency: Currency,
    /// The file gives the column in its own type, with no trip through text.
    pub is_typed: bool,
}

impl PickedColumn {
    /// Whether the file's values serve as they are, or after a cast that cannot fail.
    pub fn can_keep(&self, found: FileType, options: &ReadOptions) -> bool {
        use Type::{Decimal, Float, Integer, Text};
        let (from, to) = match self.declared {
            // A binary column's text is spelled in a way that a Parquet sink can turn back into the
            // same bytes.
            None => return found.storage == StorageType::Binary,
            Some((to, None)) => (found.ty(), to),
            Some((_, Some(_))) => return false,
        };
        // A null's spelling, such as `-1`, is compared with the values as text.
        let nulls = Column::Text(options.nulls.iter().flatten().map(Some).collect());
        let nulls = nulls.cast(from, &options.zone, &mut Failures::default());
        let count = options.nulls.as_ref().map_or(0, Vec::len);
        let widens = matches!((from, to), (Integer, Decimal) | (Integer | Decimal, Float));
        (from == to && to != Text || widens) && (0..count).all(|row| nulls.is_null(row))
    }

    /// Gives the type that the column's text will be read as, unless a format or the file's own
    /// type decides how.
    pub fn styled_as(&self) -> Option<Type> {
        match self.declared {
            Some(_) if self.is_typed => None,
            None | Some((Type::Text, _)) => self.read_as,
            Some((ty, None)) => Some(ty),
            Some((_, Some(_))) => None,
        }
    }

    pub fn convert(&self, mut text: Text, zone: &TimeZone, failed: &mut Failures) -> Column {
        if self.style != Style::Plain {
            let restyle = |span: Span| match span.style() {
                // Plain cells are quicker as keys, and most have only one reading.
                _ if self.style == Style::EitherMark && !has_inner_mark(text.bytes(span)) => span,
                Style::Plain => span.styled(self.style),
                _ => span,
            };
            text = text.map_spans(restyle);
        }
        let (text, mut failures) = (self.currency.mark(text), Failures::default());
        // Read together, the files would keep `007` apart from `7`, so it must not pass for that.
        if self.is_inherited && self.declared.as_ref().is_some_and(|(ty, _)| ty.is_number()) {
            for (row, cell) in text.iter().enumerate() {
                if let Some(cell @ [b'0', b'0'..=b'9', ..]) = cell.map(<[u8]>::trim_ascii) {
                    let cell = String::from_utf8_lossy(cell);
                    failures.push(row, format!("{cell:?} would lose its leading zeros"));
                }
            }
        }
        let column = match &self.declared {
            None => return Column::Text(text),
            Some((ty, None)) => Column::Text(text).cast(*ty, zone, &mut failures),
            Some((ty, Some(format))) => format.read(&text, *ty, zone, &mut failures),
        };
        let fix = if self.is_inherited { INHERITED_TYPE } else { "" };
        for (row, reason) in failures.into_rows() {
            failed.push(row as usize, format!("column `{}`: {reason}{fix}", self.name));
        }
        column
    }
}

/// Finds columns by name, and picks each once.
pub(super) struct ColumnPicker<'a> {
    names: &'a [String],
    /// Each folded name maps to its index in the header, and to its index among the picked columns.
    places: HashMap<String, (usize, Option<usize>)>,
    pub picks: Vec<PickedColumn>,
}

impl<'a> ColumnPicker<'a> {
    pub fn new(names: &'a [String]) -> Self {
        let places = names.iter().enumerate().map(|(index, name)| (fold_name(name), (index, None)));
        Self { names, places: places.collect(), picks: Vec::new() }
    }

    pub fn pick(&mut self, name: &str, read_as: Option<Type>) -> Option<usize> {
        let (index, pick) = self.places.get_mut(&fold_name(name))?;
        let pick = *pick.get_or_insert_with(|| {
            let (name, index) = (self.names[*index].clone(), *index);
            self.picks.push(PickedColumn {
                name,
                index,
                declared: None,
                is_inherited: false,
                read_as,
                is_guessed: false,
                style: Style::Plain,
                currency: Currency::None,
                is_typed: false,
            });
            self.picks.len() - 1
        });
        self.picks[pick].read_as = WantedColumn::read_as_both(self.picks[pick].read_as, read_as);
        Some(pick)
    }
}
