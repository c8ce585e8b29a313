//! Hive-style partitions: the folder that each row belongs in.

use std::ffi::OsStr;

use foldhash::HashMap;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use crate::data::{Column, Failures, Text};
use crate::format::NULL_PARTITION;

/// Common file systems allow no longer name.
const MAX_NAME: usize = 255;
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Returns each partition's path, with its rows. A row whose folder's name would be too long fails.
/// `is_skipped` says whether a source would pass over a folder of some name.
pub fn split(
    names: &[String],
    values: &[Column],
    rows: usize,
    is_skipped: fn(&OsStr) -> bool,
    failures: &mut Failures,
) -> Vec<(String, Vec<u32>)> {
    let texts: Vec<Text> = values.iter().map(|column| column.to_text(rows)).collect();
    let mut groups: HashMap<Vec<Option<&[u8]>>, Vec<u32>> = HashMap::default();
    let mut cells = Vec::new();
    for row in 0..rows {
        cells.clear();
        cells.extend(texts.iter().map(|text| text.get(row)));
        match groups.get_mut(&cells) {
            Some(group) => group.push(row as u32),
            None => _ = groups.insert(cells.clone(), vec![row as u32]),
        }
    }
    let mut partitions = Vec::new();
    for (cells, rows) in groups {
        let folders: Vec<String> = names
            .iter()
            .zip(cells)
            .map(|(name, cell)| visible(folder(name, cell), is_skipped))
            .collect();
        match folders.iter().position(|folder| folder.len() > MAX_NAME) {
            Some(long) => {
                let reason =
                    format!("`{}` is too long for the name of a partition's folder", names[long]);
                rows.iter().for_each(|&row| failures.push(row as usize, reason.clone()));
            }
            None => partitions.push((folders.join("/"), rows)),
        }
    }
    partitions
}

fn folder(name: &str, cell: Option<&[u8]>) -> String {
    let value = percent_encode(cell.unwrap_or(NULL_PARTITION.as_bytes()), ENCODED);
    let name = percent_encode(name.as_bytes(), ENCODED).to_string();
    // Readers skip a name that starts with a dot or an underscore.
    match name.as_bytes() {
        [hiding @ (b'.' | b'_'), ..] => format!("%{hiding:X}{}={value}", &name[1..]),
        _ => format!("{name}={value}"),
    }
}

/// A value such as `a.tmp` would make its folder look unfinished, so its dots are encoded too.
fn visible(folder: String, is_skipped: fn(&OsStr) -> bool) -> String {
    if is_skipped(folder.as_ref()) { folder.replace('.', "%2E") } else { folder }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_value_escapes_its_folder() {
        assert_eq!(folder("city", Some(b"../a b")), "city=..%2Fa%20b");
        assert_eq!(folder("_file", None), "%5Ffile=__HIVE_DEFAULT_PARTITION__");
    }
}
