//! Chooses among the readings that the usual delimiters give, and notices an unusual dialect.
//!
//! An unusual delimiter or quote is never adopted on its own. It becomes an ambiguity that names
//! the setting.

use std::cmp::Reverse;

use super::Row;
use crate::format::Ambiguity;

/// The delimiters that are tried are comma, tab, semicolon, bar, and Ctrl-A, which Hive writes.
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

/// Gives the index of the best candidate, and an ambiguity if another is as good.
pub(in crate::format) fn choose_delimiter(
    candidates: &[(u8, Candidate)],
) -> Option<(usize, Option<Ambiguity>)> {
    let ranked = candidates.iter().enumerate();
    let (at, &(delimiter, best)) = ranked.min_by_key(|(_, (_, rank))| Reverse(rank))?;
    let rival =
        candidates[at + 1..].iter().find(|(_, rank)| *rank == best && best.fitting_rows > 0);
    Some((at, rival.map(|&(rival, _)| Ambiguity::TwoDelimiters(delimiter, rival))))
}

/// Whether the commas in the `body` of a table with one name are those of prose, as in `Doe, Jane`.
pub(in crate::format) fn is_one_column(body: &[Row]) -> bool {
    let mut parted = body.iter().filter(|row| row.width() > 1).peekable();
    parted.peek().is_some() && parted.all(|row| row.is_spaced)
}

/// Looks for a run of marks that parts the first `lines` of a file alike, and so puts `delimiter` in
/// ambiguity. With that delimiter, they are `rows`, and the one at `header` is their header.
pub(in crate::format) fn other_dialect(
    rows: &[Row],
    lines: &[&str],
    header: usize,
    delimiter: u8,
) -> Option<Ambiguity> {
    let usual = char::from(delimiter);
    let found =
        parting_run(lines.get(header..)?, usual, rows.get(header)?.width()).or_else(|| {
            // The wrong delimiter may have taken a title for the header. Cells have marks of their own, so
            // only a run that looks made to be a delimiter counts further down.
            let (first, is_possible) = (lines[0], rows[header].width() == 1 || usual == '|');
            let is_title = !first.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
            let starts =
                (0..lines.len()).filter(|&at| is_possible && (is_title || rows[at].after_blank));
            let mut runs =
                starts.filter_map(|at| parting_run(&lines[at..], usual, rows[at].width()));
            runs.find(|run| is_symmetric(run) && run.contains(|letter| letter != usual))
        })?;
    Some(match found == format!("'{usual}'") {
        true => Ambiguity::OtherQuote,
        false => Ambiguity::OtherDelimiter { found: found.to_owned(), usual: usual.into() },
    })
}

/// Whether a run reads the same backwards, as `::` and `~|~` do and `://` does not.
fn is_symmetric(run: &str) -> bool {
    run.chars().count() > 1 && run.chars().eq(run.chars().rev())
}

/// Finds the shortest run of marks in the first line that most other `lines` have as often. The
/// `usual` delimiter gives that line `width` cells.
fn parting_run<'a>(lines: &[&'a str], usual: char, width: usize) -> Option<&'a str> {
    let (first, others) = lines.split_first()?;
    let is_mark = |letter: char| {
        letter.is_ascii_punctuation() && !"\"()_-.".contains(letter) || "\t¦§¬‖".contains(letter)
    };
    let runs = first.split(|letter| !is_mark(letter)).filter(|run| match width {
        1 => run.chars().count() > 1 || run.contains([':', '^', '~', '¦', '§', '¬', '‖']),
        _ => run.contains(usual),
    });
    let run = runs.take(20).min_by_key(|run| (!is_symmetric(run) && width == 1, run.len()))?;
    let is_plausible = width == 1
        || run.len() > 1 && run.chars().all(|letter| "~^|".contains(letter))
        || run.trim_matches(usual) == run;
    let count = || first.matches(run).count();
    let is_alike = |line: &&&str| line.matches(run).count() == count();
    let parts_alike = is_plausible
        && (width == 1 || count() * run.matches(usual).count() == width - 1)
        && first.split(run).filter(|cell| !cell.is_empty()).count() > 1
        && (!others.is_empty() || is_symmetric(run))
        && 2 * others.iter().filter(is_alike).count() >= others.len();
    parts_alike.then_some(run)
}
