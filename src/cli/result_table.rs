//! Shows the result of a query as an aligned table, for a terminal. The rows come from a CSV file,
//! which is read twice, so a result of any size needs little memory.

use std::fs::File;
use std::path::Path;

use csv::{StringRecord, StringRecordsIntoIter};
use joinflow::{Error, Result};

use super::exit::Exit;
use super::output::{print_lines, printable};
use super::table::plural;

#[derive(Clone, Default)]
struct Column {
    width: usize,
    /// A column of numbers is aligned on the right, and any other on the left.
    has_words: bool,
}

pub fn show(file: &Path) -> Result<Exit> {
    let failed =
        |error: csv::Error| Error::Io { action: "read", path: file.into(), source: error.into() };
    let (mut columns, mut rows) = (Vec::<Column>::new(), 0);
    for (index, record) in records(file).map_err(failed)?.enumerate() {
        let record = record.map_err(failed)?;
        columns.resize(record.len(), Column::default());
        for (column, cell) in columns.iter_mut().zip(&record) {
            column.width = column.width.max(shown(cell).chars().count());
            column.has_words |= index > 0 && !cell.is_empty() && cell.parse::<f64>().is_err();
        }
        rows = index as u64;
    }
    let rule = Vec::from_iter(columns.iter().map(|column| "-".repeat(column.width))).join("  ");
    let mut lines = records(file).map_err(failed)?.flatten().map(|record| line(&record, &columns));
    let header = lines.next().into_iter().chain([rule]);
    print_lines(header.chain(lines).chain([format!("({})", plural(rows, "row"))]))
}

fn records(file: &Path) -> csv::Result<StringRecordsIntoIter<File>> {
    Ok(csv::ReaderBuilder::new().has_headers(false).from_path(file)?.into_records())
}

/// A cell stays on one line.
fn shown(cell: &str) -> String {
    printable(cell).replace('\n', "\\n")
}

fn line(record: &StringRecord, columns: &[Column]) -> String {
    let aligned = |(cell, column): (&str, &Column)| {
        let cell = shown(cell);
        let gap = " ".repeat(column.width - cell.chars().count());
        if column.has_words { cell + &gap } else { gap + &cell }
    };
    Vec::from_iter(record.iter().zip(columns).map(aligned)).join("  ").trim_end().to_owned()
}
