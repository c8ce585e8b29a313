//! Reads the sinks of a table, as their users would. `watch` may be writing meanwhile, so whatever is wrong
//! is returned, for the caller to try again.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::graph::Table;
use crate::model::Row;
use crate::support::{Project, files};

type Record = BTreeMap<String, String>;

/// The reader of changes remembers every part, since a rebuild removes the earlier ones.
#[derive(Default)]
pub struct Reader {
    /// The flag says that a rebuild wrote the part, and so may repeat rows.
    parts: BTreeMap<PathBuf, (Vec<Record>, bool)>,
}

impl Reader {
    pub fn check(
        &mut self,
        project: &Project,
        table: &Table,
        is_rebuilt: bool,
    ) -> Result<(), String> {
        for place in [table.path.clone(), table.path.clone() + ".csv"] {
            let mut lines = Vec::new();
            for file in files(&project.path(&place)) {
                lines.extend(records(&file)?.iter().map(line));
            }
            compare(&place, lines, &table.rows)?;
        }
        let place = table.path.clone() + "-changes";
        let folder = project.path(&place);
        for part in files(&folder) {
            if !self.parts.contains_key(&part) {
                self.parts.insert(part.clone(), (records(&part)?, is_rebuilt));
            }
        }
        if table.has_changes {
            let sum = self.add_up(&folder).map_err(|fault| format!("{place} {fault}"))?;
            compare(&place, sum, &table.rows)?;
        }
        Ok(())
    }

    /// Each change must be one: a commit names a row once, deletes only what is there, and repeats nothing.
    fn add_up(&self, folder: &Path) -> Result<Vec<String>, String> {
        let parts = self.parts.iter().filter(|(part, _)| part.starts_with(folder));
        let mut changes = Vec::new();
        for (_, (records, is_rebuilt)) in parts {
            changes.extend(records.iter().map(|record| (record, *is_rebuilt)));
        }
        changes.sort_by_key(|(record, _)| record["_commit"].parse::<u64>().unwrap());
        let (mut rows, mut named, mut signs) = (BTreeMap::new(), BTreeSet::new(), BTreeMap::new());
        for (record, is_rebuilt) in changes {
            let group = || format!("{},{}", record["a"], record["b"]);
            let (key, new) = (record.get("_row").cloned().unwrap_or_else(group), line(record));
            let is_change = match &*record["_deleted"] {
                "true" => rows.remove(&key) == Some(new),
                _ => rows.insert(key.clone(), new.clone()) != Some(new) || is_rebuilt,
            };
            // Rows without a key are no change either if one commit deletes one and inserts its equal.
            let (commit, is_deleted) = (&record["_commit"], record["_deleted"] == "true");
            let cells = Vec::from_iter(Row::HEADER.split(',').map(|name| &record[name]));
            let is_undone = signs.insert((commit, cells), is_deleted) == Some(!is_deleted);
            if is_undone && !is_rebuilt || !is_change || !named.insert((commit, key)) {
                return Err(format!("has {record:?}, which is no change to what came before it"));
            }
        }
        Ok(rows.into_values().collect())
    }
}

fn records(file: &Path) -> Result<Vec<Record>, String> {
    let read = csv::Reader::from_path(file).and_then(|mut file| file.deserialize().collect());
    read.map_err(|error| format!("{}: {error}", file.display()))
}

fn line(record: &Record) -> String {
    Vec::from_iter(Row::HEADER.split(',').map(|name| record[name].trim())).join(",")
}

fn compare(place: &str, found: Vec<String>, expected: &[String]) -> Result<(), String> {
    let mut surplus: BTreeMap<&String, i64> = BTreeMap::new();
    found.iter().for_each(|row| *surplus.entry(row).or_default() += 1);
    expected.iter().for_each(|row| *surplus.entry(row).or_default() -= 1);
    let wrong = Vec::from_iter(surplus.into_iter().filter(|(_, count)| *count != 0).take(8));
    if wrong.is_empty() { Ok(()) } else { Err(format!("{place} has too many of {wrong:?}")) }
}
