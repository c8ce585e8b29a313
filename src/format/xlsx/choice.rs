//! Finds the sheets to read: those that the source names, or else the one with the table.

use calamine::{Reader, SheetType, SheetVisible};

use super::package::MOST_BYTES;
use super::part::SheetSample;
use super::sheet::{Sheet, Workbook};
use crate::data::fold_name;
use crate::format::layout::{SAMPLE_ROWS, choose_sheet};
use crate::format::{Fault, ReadOptions};

/// Gives the names of the sheets, and whether they were chosen over an earlier one.
pub(super) fn choose(
    book: &mut Workbook,
    options: &ReadOptions,
) -> Result<(Vec<String>, bool), Fault> {
    let sheets = book.xlsx.sheets_metadata().iter();
    let sheets: Vec<_> =
        sheets.filter(|sheet| sheet.typ == SheetType::WorkSheet).cloned().collect();
    let missing = |wanted: &str| Fault::NoSheet {
        wanted: wanted.to_owned(),
        found: sheets.iter().map(|sheet| sheet.name.clone()).collect(),
    };
    if !options.sheets.is_empty() {
        let find = |wanted: &String| {
            let found = sheets.iter().find(|sheet| fold_name(&sheet.name) == fold_name(wanted));
            found.map(|sheet| sheet.name.clone()).ok_or_else(|| missing(wanted))
        };
        return Ok((options.sheets.iter().map(find).collect::<Result<_, _>>()?, false));
    }
    let visible = sheets.iter().filter(|sheet| sheet.visible == SheetVisible::Visible);
    let mut names: Vec<_> = visible.map(|sheet| sheet.name.clone()).collect();
    if names.len() < 2 {
        return if names.is_empty() { Err(missing("")) } else { Ok((names, false)) };
    }
    let (mut tops, mut room) = (Vec::new(), MOST_BYTES);
    for name in &names {
        let sheet = Sheet::load(book, name, SAMPLE_ROWS, room)?;
        room = room.saturating_sub(sheet.bytes());
        let SheetSample { mut rows, heading, .. } = SheetSample::of(&sheet, options);
        rows.truncate(heading.at + 3);
        tops.push((name.clone(), rows, heading));
    }
    let chosen = choose_sheet(&tops, options)?;
    Ok((vec![names.swap_remove(chosen)], chosen > 0))
}
