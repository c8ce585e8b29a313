//! Chooses the sheet of a workbook that holds the table.
//!
//! No sheet with the same kind of table is passed over in silence.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::header::could_be_a_name;
use super::{Heading, Row};
use crate::format::{Ambiguity, ReadOptions};

/// A sheet's name, its first rows, and its header among them.
type SheetOutline = (String, Vec<Row>, Heading);

/// Takes the first of the sheets with the most expected names, passing over a cover. Another sheet
/// with the same table is an ambiguity, since its rows would be lost.
pub(in crate::format) fn choose_sheet(
    sheets: &[SheetOutline],
    options: &ReadOptions,
) -> Result<usize, Ambiguity> {
    let table = |at: usize| &sheets[at].1[sheets[at].2.at..];
    let known = |at: usize| sheets[at].2.known_names;
    let is_cover = |at: usize| match table(at) {
        [] => true,
        [only] => only.filled() < 2,
        [first, second, ..] => {
            first.filled() < 2 && (second.after_blank || !could_be_a_name(first.first()))
        }
    };
    let rank = |&at: &usize| (known(at), !is_cover(at), Reverse(at));
    let chosen = (0..sheets.len()).max_by_key(rank).unwrap_or(0);
    let names = |at: usize| table(at).iter().take(1).flat_map(Row::names).collect::<HashSet<_>>();
    let width = |at: usize| table(at).iter().map(Row::used).max();
    let own = names(chosen);
    let is_alike = |&at: &usize| {
        if !options.header {
            return !is_cover(at) && width(at) == width(chosen);
        }
        let other = names(at);
        let basis =
            if known(at) > 0 { other.len().min(own.len()) } else { other.len().max(own.len()) };
        table(at).len() > 1
            && known(at) == known(chosen)
            && 2 * other.intersection(&own).count() > basis
    };
    let alike: Vec<_> = (0..sheets.len()).filter(is_alike).collect();
    match alike[..] {
        [] => Ok(chosen),
        [only] => Ok(if table(chosen).len() > 1 { chosen } else { only }),
        _ => Err(Ambiguity::SeveralSheets(alike.iter().map(|&at| sheets[at].0.clone()).collect())),
    }
}
