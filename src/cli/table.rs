//! Lays out text in aligned columns for a terminal. A cell stays on one line, and is quoted where
//! it could be misread.

use indicatif::HumanCount;

/// A longer cell is cut short.
const WIDEST: usize = 60;

/// Shows a key or a cell on one line, in quotes if it could otherwise be misread.
pub fn cell(text: &str) -> String {
    let is_plain = |letter: char| !letter.is_control() && letter != '"';
    let shown = match text.char_indices().nth(WIDEST) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    };
    if text.is_empty() || text.trim() != text || !text.chars().all(is_plain) {
        format!("{shown:?}")
    } else {
        shown
    }
}

pub fn plural(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

/// Formats a duration, such as `45s` or `3h 20m`.
pub fn format_seconds(seconds: f64) -> String {
    match seconds as u64 {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        seconds @ ..86_400 => format!("{}h {}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d {}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

/// Aligns and indents the columns. A column in which every row is empty is left out.
pub fn lines<const N: usize>(heading: Option<[&str; N]>, rows: &[[String; N]]) -> Vec<String> {
    let heading = heading.map(|names| names.map(String::from));
    let all = || heading.iter().chain(rows);
    let used = (0..N).filter(|&at| rows.iter().any(|row| !row[at].is_empty()));
    let widths: Vec<(usize, usize)> =
        used.map(|at| (at, all().map(|row| row[at].chars().count()).max().unwrap_or(0))).collect();
    let line = |row: &[String; N]| {
        let cells = widths.iter().map(|&(at, width)| {
            let gap = width - row[at].chars().count();
            format!("  {}{}", row[at].replace('\n', "\\n"), " ".repeat(gap))
        });
        cells.collect::<String>().trim_end().to_owned()
    };
    all().filter(|_| !rows.is_empty()).map(line).collect()
}
