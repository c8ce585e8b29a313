//! Chooses among the readings that the usual delimiters give, and notices an unusual dialect.

use std::cmp::Reverse;

use super::{Doubt, Row};

/// Comma, tab, semicolon, bar, and Ctrl-A, which Hive writes.
pub(in crate::format) const DELIMITERS: [u8; 5] = *b",\t;|\x01";

/// How well one delimiter reads the top of a file. The fields count in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::format) struct Candidate {
    pub known_names: usize,
    pub fitting_rows: usize,
    pub has_clean_quotes: bool,
    /// Cells often hold commas, and seldom a control character such as a tab.
    pub is_control: bool,
    pub parts_more_than_numbers: bool,
    /// Names seldom hold a delimiter, and hardly ever more than they are divided by.
    pub names: usize,
}

/// The place of the best of some delimiters, and a doubt if another is as good.
pub(in crate::format) fn choose_delimiter(
    candidates: &[(u8, Candidate)],
) -> Option<(usize, Option<Doubt>)> {
    let ranked = candidates.iter().enumerate();
    let (at, &(delimiter, best)) = ranked.min_by_key(|(_, (_, rank))| Reverse(rank))?;
    let rival =
        candidates[at + 1..].iter().find(|(_, rank)| *rank == best && best.fitting_rows > 0);
    Some((at, rival.map(|&(rival, _)| Doubt::TwoDelimiters(delimiter, rival))))
}

/// Whether the commas in the `body` of a table with one name are those of prose, as in `Doe, Jane`.
pub(in crate::format) fn is_one_column(body: &[Row]) -> bool {
    let mut parted = body.iter().filter(|row| row.width() > 1).peekable();
    parted.peek().is_some() && parted.all(|row| row.is_spaced)
}

/// Looks for a run of marks that parts all `lines` alike, and so puts `delimiter` in doubt. With
/// that delimiter, the first line has `width` cells.
pub(in crate::format) fn other_dialect(
    lines: &[&str],
    delimiter: u8,
    width: usize,
) -> Option<Doubt> {
    let ([first, _, ..], usual) = (lines, char::from(delimiter)) else { return None };
    let is_mark = |letter: char| {
        letter.is_ascii_punctuation() && !"\"()_-.".contains(letter) || "\t¦§¬‖".contains(letter)
    };
    let run = first.split(|letter| !is_mark(letter)).find(|run| match width {
        1 => run.chars().count() > 1 || run.contains([':', '^', '~', '¦', '§', '¬', '‖']),
        _ => run.contains(usual),
    })?;
    let inner = run.trim_start_matches(|letter| letter == usual).trim_end_matches(usual);
    let is_plausible = width == 1
        || run.len() > 1 && run.chars().all(|letter| "~^|".contains(letter))
        || inner == run;
    let count = first.matches(run).count();
    let is_all_delimiters = width == 1 || count * run.matches(usual).count() == width - 1;
    let is_inside = first.split(run).all(|name| !name.is_empty());
    if !is_plausible || !is_all_delimiters || !is_inside {
        return None;
    }
    if run == format!("'{usual}'") {
        return first.starts_with('\'').then_some(Doubt::OtherQuote);
    }
    let alike = lines[1..].iter().filter(|line| line.matches(run).count() == count).count();
    (2 * alike >= lines.len() - 1)
        .then(|| Doubt::OtherDelimiter { found: run.to_owned(), usual: usual.into() })
}
