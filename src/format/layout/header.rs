//! Finds the header among a table's first rows.
//!
//! The row with the most expected names is the header. Where names do not decide, the first row is,
//! unless the rows above a later one cannot be part of its table. Rows that could be a table of
//! their own are never taken for titles on their shape alone.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::HashSet;

use super::Row;
use super::row::CellKind;
use crate::format::{Ambiguity, ReadOptions};

/// This many rows below a header show what its columns hold.
const BODY_ROWS: usize = 12;

#[derive(Default)]
pub(in crate::format) struct Heading {
    /// The header has this index among the rows, which is also the number of titles.
    pub at: usize,
    /// This many of the header's names were expected.
    pub known_names: usize,
    pub ambiguity: Option<Ambiguity>,
}

/// Finds the header among `rows`, which are the first rows that are not blank, after those that
/// `skip` leaves out.
pub(in crate::format) fn find_header(rows: &[Row], options: &ReadOptions) -> Heading {
    if rows.is_empty() || !options.header {
        return Heading::default();
    }
    let table = FirstRows(rows);
    let known = |at: usize| match options.expected.is_empty() {
        true => 0,
        false => rows[at].names().filter(|name| options.expected.contains(name)).count(),
    };
    if options.skip.is_some() {
        return Heading { at: 0, known_names: known(0), ambiguity: None };
    }
    let (by_shape, rival) = table.by_shape();
    let openers = (0..rows.len()).filter(|&at| at == by_shape || table.may_open(at));
    let (known_names, _, Reverse(at)) =
        openers.map(|at| (known(at), at == by_shape, Reverse(at))).max().unwrap_or_default();
    let rival = rival.filter(|&rival| at == by_shape && known(rival) == known_names);

    let lines = |a: usize, b: usize| ((&rows[a.min(b)]).into(), (&rows[a.max(b)]).into());
    let ambiguity = if let Some(other) = table.other_table(at) {
        let (first, second) = lines(at, other);
        Some(Ambiguity::TwoTables(first, second))
    } else if let Some(rival) = rival {
        let (first, second) = lines(at, rival);
        Some(Ambiguity::TwoHeaders(first, second))
    } else if !options.header_is_stated && names_only_positions(&rows[at], options) {
        table.first_of_headless(at).map(|first| Ambiguity::NoHeader((&rows[first]).into()))
    } else {
        None
    };
    Heading { at, known_names, ambiguity }
}

/// Whether a row has no expected names but the numbers of columns. The columns of a file without a
/// header have such names, so they are no sign of a header.
fn names_only_positions(row: &Row, options: &ReadOptions) -> bool {
    let is_position =
        |name: String| name.parse::<usize>().is_ok_and(|at| (1..=row.width()).contains(&at));
    row.names().filter(|name| options.expected.contains(name)).all(is_position)
}

/// Words the log's note that the lines from `title` up to the header were left out.
pub(in crate::format) fn describe_titles(title: &Row, header_line: u64) -> String {
    let (first, last, text) = (title.line, header_line - 1, title.show());
    let lines =
        if first == last { format!("line {first}") } else { format!("lines {first} to {last}") };
    format!(
        "skipped {lines} as titles, starting with {text}; the header is on line {header_line} (see `skip`)"
    )
}

/// The first rows of a table. The methods take rows by their indexes.
struct FirstRows<'a>(&'a [Row]);

impl FirstRows<'_> {
    /// Gives the rows below `at`, up to the next blank line after the first of them.
    fn block(&self, at: usize) -> &[Row] {
        let below = &self.0[at + 1..];
        let gap = below.iter().skip(1).position(|row| row.after_blank);
        &below[..gap.map_or(below.len(), |gap| gap + 1)]
    }

    /// Whether at least half of the rows in the block below `at` have its width.
    fn heads_body(&self, at: usize) -> bool {
        let body = self.block(at);
        2 * body.iter().filter(|row| row.fits(self.0[at].width())).count() >= body.len()
    }

    /// Gives the cells of one column below `at` that are not empty.
    fn below(&self, at: usize, column: usize) -> impl Iterator<Item = (&[u8], CellKind)> {
        let header = &self.0[at];
        let rows = self.block(at).iter().take(BODY_ROWS).filter(|row| row.fits(header.width()));
        let cells = rows.map(move |row| (row.cell(column), row.kind(column)));
        cells.filter(|(_, kind)| *kind != CellKind::Empty)
    }

    /// Whether at least half of a column's cells below `at` pass, and at least one.
    fn mostly(&self, at: usize, column: usize, test: impl Fn(&[u8], CellKind) -> bool) -> bool {
        let count = |(passed, all), (cell, kind)| (passed + usize::from(test(cell, kind)), all + 1);
        let (passed, all) = self.below(at, column).fold((0, 0), count);
        passed > 0 && 2 * passed >= all
    }

    /// Gives the columns in which the row has a name above values, or a period above numbers.
    fn contrasts(&self, at: usize) -> impl Iterator<Item = usize> {
        let row = &self.0[at];
        (0..row.used()).filter(move |&column| match row.kind(column) {
            CellKind::Word | CellKind::Code => self.mostly(at, column, |_, kind| kind.is_value()),
            CellKind::Date => self.mostly(at, column, |_, kind| kind == CellKind::Number),
            CellKind::Empty | CellKind::Number => false,
        })
    }

    fn has_contrast(&self, at: usize) -> bool {
        self.contrasts(at).next().is_some()
    }

    /// Whether the row is like those below it, and nowhere unlike them.
    fn reads_as_data(&self, at: usize) -> bool {
        let row = &self.0[at];
        let periods = Periods::of(row);
        let is_like_the_rest = |(column, cell): (usize, &[u8])| {
            let is_alone = || self.below(at, column).next().is_none();
            match CellKind::of(cell) {
                CellKind::Empty | CellKind::Word => false,
                CellKind::Code => self.mostly(at, column, |other, _| have_one_pattern(cell, other)),
                CellKind::Number if periods == Periods::Series => false,
                CellKind::Number if periods == Periods::OneYear => {
                    self.mostly(at, column, |other, _| year(other).is_some())
                }
                CellKind::Date if is_alone() => {
                    row.cells().any(|it| CellKind::of(it.1) == CellKind::Number)
                }
                _ => is_alone() || self.mostly(at, column, |_, kind| kind.is_value()),
            }
        };
        !self.has_contrast(at) && row.cells().any(is_like_the_rest)
    }

    /// Whether a row below the first could be a header, by its own cells.
    fn reads_as_names(&self, at: usize) -> bool {
        let row = &self.0[at];
        let periods = LazyCell::new(|| Periods::of(row));
        let is_name = |(_, cell)| match CellKind::of(cell) {
            CellKind::Word | CellKind::Code => true,
            CellKind::Empty => false,
            CellKind::Number => *periods != Periods::None,
            CellKind::Date => !CellKind::of(row.first()).is_value(),
        };
        row.filled() > 0 && row.cells().all(is_name) && !self.reads_as_data(at)
    }

    /// Whether a row is all names, and could be nothing else.
    fn is_plain_header(&self, at: usize) -> bool {
        let row = &self.0[at];
        row.filled() > 1
            && !row.first().ends_with(b":")
            && !self.is_comment(at)
            && row.cells().all(|(_, cell)| CellKind::of(cell) == CellKind::Word)
    }

    /// Whether a row breaks with the one above, so that expected names in it are no accident.
    fn may_open(&self, at: usize) -> bool {
        let (row, above) = (&self.0[at], &self.0[at.saturating_sub(1)]);
        // A header seldom stands far below its titles without any sign.
        at < 8 && !row.has_values()
            || at == 0
            || (row.after_blank || row.filled() > above.filled() || row.width() != above.width())
                && self.reads_as_names(at)
    }

    fn is_comment(&self, at: usize) -> bool {
        let is_marked = |row: &Row| row.first().starts_with(b"#");
        let near = [at.checked_sub(1), Some(at + 1)].into_iter().flatten();
        is_marked(&self.0[at])
            && (self.0[at].first().contains(&b':')
                || near.filter_map(|at| self.0.get(at)).any(is_marked))
    }

    /// Whether the row `title` is a line of text, where the row `header` has several cells.
    fn is_caption(&self, title: usize, header: usize) -> bool {
        let (own, row) = (&self.0[title], &self.0[header]);
        let is_set_off = row.after_blank && (row.filled() > 1 || !could_be_a_name(own.first()));
        own.filled() <= 1 && (own.used() < row.used() || is_set_off)
            || self.is_comment(title) && !self.is_comment(header)
    }

    /// Finds the header by the rows' shapes alone, and any earlier row that could be the header
    /// too.
    fn by_shape(&self) -> (usize, Option<usize>) {
        (1..self.0.len()).fold((0, None), |found, at| match self.stands_below_titles(at) {
            Titles::No => found,
            Titles::Surely => (at, None),
            Titles::OrTable(rival) => (at, Some(rival)),
        })
    }

    fn stands_below_titles(&self, at: usize) -> Titles {
        let (rows, row) = (self.0, &self.0[at]);
        let others = || (0..at).filter(|&title| !self.is_caption(title, at));
        let starts_afresh = LazyCell::new(|| row.after_blank && self.has_contrast(at));
        let is_outside = |title: usize| {
            let used = rows[title].used();
            let is_preamble = used > row.used() || rows[title].first().ends_with(b":");
            used < row.used() || used > row.width() || is_preamble && *starts_afresh
        };
        // A row that names groups of columns has gaps between the groups' names.
        let names_groups = |title: usize| {
            title + 1 == at && row.filled() > 2 && 3 * rows[title].filled() <= 2 * row.filled()
        };
        let all_outside = others().all(|title| is_outside(title) || names_groups(title));
        if !all_outside && !row.after_blank || !self.reads_as_names(at) {
            return Titles::No;
        }
        let body = self.block(at);
        let contrast = self.has_contrast(at) || Periods::of(row) == Periods::Series;
        let heads_body = self.heads_body(at);
        let Some(first) = others().next() else {
            // Without rows below it, a line may as well be a note that ends a list.
            let is_bare_header = row.after_blank && at <= 2 && row.filled() > 1 && !row.is_spaced;
            return match heads_body && (is_bare_header || !body.is_empty()) {
                false => Titles::No,
                true if !contrast && self.may_be_one_column(at) => Titles::OrTable(0),
                true => Titles::Surely,
            };
        };
        let is_new_kind = |column| others().all(|title| !rows[title].kind(column).is_value());
        let breaks_off = match all_outside {
            true => contrast || row.after_blank,
            false => self.contrasts(at).any(is_new_kind),
        };
        if body.is_empty() || !heads_body || !breaks_off {
            return Titles::No;
        }
        let is_clear = all_outside && contrast && row.after_blank;
        let could_head = |&title: &usize| {
            let own = &self.block(title)[..self.block(title).len().min(at - title - 1)];
            let is_prose = rows[title].is_spaced && !row.is_spaced;
            match self.is_plain_header(title) || title == first && self.has_contrast(title) {
                false => false,
                true if own.is_empty() => !all_outside && !is_prose,
                true => !is_clear || self.is_table(title, own),
            }
        };
        let is_label = |&title: &usize| rows[title].first().ends_with(b":");
        let opens_block = |&title: &usize| title == first || rows[title].after_blank;
        let rival =
            others().filter(|title| opens_block(title) && !is_label(title)).find(could_head);
        rival.map_or(Titles::Surely, Titles::OrTable)
    }

    /// Whether `own` rows under `header` are a table, and not a list of keys with their values.
    fn is_table(&self, header: usize, own: &[Row]) -> bool {
        let names = &self.0[header];
        let is_values = |column| own.iter().all(|row| row.kind(column).is_value());
        self.is_plain_header(header)
            && (0..names.used()).any(is_values)
            && (own.len() > 1 || is_values(0))
    }

    /// Whether the first row could name a single column, with delimiters in the cells from `at` on.
    fn may_be_one_column(&self, at: usize) -> bool {
        let (name, row) = (self.0[0].first(), &self.0[at]);
        let is_one_word = could_be_a_name(name) && !name.contains(&b' ');
        !self.is_comment(0)
            && match row.after_blank {
                true => row.is_spaced && is_one_word,
                false => row.is_spaced || is_one_word,
            }
    }

    /// Finds the header of a second table, above or below the one at `at`. An exact repeat does not
    /// count.
    fn other_table(&self, at: usize) -> Option<usize> {
        let (rows, header) = (self.0, &self.0[at]);
        let names = LazyCell::new(|| header.names().collect::<HashSet<_>>());
        let is_other = |&other: &usize| {
            let row = &rows[other];
            let starts_alike = || header.cells().any(|it| it.1.eq_ignore_ascii_case(row.first()));
            let has_rows = other + 1 < rows.len() && other + 1 != at;
            let stands_out = row.after_blank || row.width() != header.width() || other < at;
            if !has_rows
                || !(stands_out || header.used() < 100 && starts_alike())
                || !self.is_plain_header(other)
                || row.repeats(header)
            {
                return false;
            }
            let is_set_off =
                rows[other.min(at) + 1..=other.max(at)].iter().any(|it| it.after_blank);
            let shared = row.names().collect::<HashSet<_>>().intersection(&names).count();
            let is_same_kind = 2 * shared >= row.filled().max(names.len()) && starts_alike();
            let is_unrelated_table = || match other < at {
                true => !is_set_off && self.is_table(other, &rows[other + 1..at]),
                false => row.after_blank && self.has_contrast(at),
            };
            shared > 1 && shared == row.filled().min(names.len())
                || self.has_contrast(other)
                    && (is_same_kind && (other > at || !is_set_off || row.used() == header.used())
                        || is_unrelated_table())
        };
        (0..rows.len()).filter(|&other| other != at).find(is_other)
    }

    /// Finds the first row of a table that has no header. That row is either `at`, or a later row
    /// for which `at` is a title.
    fn first_of_headless(&self, at: usize) -> Option<usize> {
        let (rows, header) = (self.0, &self.0[at]);
        let is_below_captions = |first: usize| {
            let is_prose = header.first().contains(&b' ');
            let is_title = rows[first].filled() > 2 || is_prose || header.width() == 1;
            (rows[first].after_blank || is_title && first <= at + 3 && self.heads_body(first))
                && (at..first).all(|title| self.is_caption(title, first))
        };
        let is_below_preamble = |first: usize| {
            let is_new_kind = |column| {
                let mut above = rows[at + 1..first].iter();
                rows[first].kind(column).is_value() && above.all(|it| !it.kind(column).is_value())
            };
            rows[first].after_blank
                && (header.used() < rows[first].used()
                    && [1, rows[first].width()].contains(&header.width())
                    || header.first().ends_with(b":") && header.kind(1) != CellKind::Word
                    || first > at + 1
                        && !self.is_plain_header(at)
                        && (0..rows[first].used()).any(is_new_kind))
        };
        let later =
            (at + 1..rows.len().min(at + BODY_ROWS)).filter(|&first| rows[first].used() > 1);
        let later = later.filter(|&first| is_below_captions(first) || is_below_preamble(first));
        later.rev().chain([at]).find(|&first| self.reads_as_data(first))
    }
}

/// Whether the rows above some row are titles.
enum Titles {
    No,
    Surely,
    /// The rows above may also be a table of their own, whose header is at this index.
    OrTable(usize),
}

/// Numbers can be the names of columns if they stand for periods.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Periods {
    None,
    OneYear,
    /// The numbers are years in order, or a count such as that of months or hours.
    Series,
}

impl Periods {
    fn of(row: &Row) -> Self {
        let cells =
            || row.cells().map(|it| it.1).filter(|cell| CellKind::of(cell) == CellKind::Number);
        let Some(numbers) = cells().map(whole).collect::<Option<Vec<_>>>() else {
            return Self::None;
        };
        let steps = || numbers.windows(2).map(|pair| i64::from(pair[1]) - i64::from(pair[0]));
        let are_years = cells().all(|cell| year(cell).is_some());
        let is_ordered = steps().all(|step| step > 0) || steps().all(|step| step < 0);
        let counts = steps().all(|step| step == 1);
        match numbers[..] {
            [_] if are_years && row.filled() > 1 => Self::OneYear,
            [_, _, ..] if are_years && is_ordered => Self::Series,
            // pandas numbers the columns that have no names from 0.
            [0, ..] if counts && (numbers.len() > 2 || row.cell(0).is_empty()) => Self::Series,
            [1, _, _, _, ..] if counts && row.kind(0) != CellKind::Number => Self::Series,
            _ => Self::None,
        }
    }
}

fn whole(cell: &[u8]) -> Option<u32> {
    str::from_utf8(cell).ok()?.parse().ok()
}

fn year(cell: &[u8]) -> Option<u32> {
    whole(cell).filter(|number| (1900..=2100).contains(number))
}

/// Whether two codes differ only in their digits, or are both mail addresses.
fn have_one_pattern(one: &[u8], other: &[u8]) -> bool {
    let letters = |cell| <[u8]>::split(cell, u8::is_ascii_digit).filter(|part| !part.is_empty());
    one.contains(&b'@') && other.contains(&b'@')
        || other.iter().any(u8::is_ascii_digit) && letters(one).eq(letters(other))
}

pub(super) fn could_be_a_name(cell: &[u8]) -> bool {
    cell.split(|&byte| byte == b' ').count() <= 3 && !cell.contains(&b':')
}
