//! The names of a file's columns.
//!
//! Names are trimmed and made unique, so each names exactly one column. The keys of Hive folders
//! follow the file's own columns.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{Fault, File, Limits, Partition};
use crate::data::{FileTypes, fold_name};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    /// The names are trimmed, and unique after [`fold_name`]. An empty file has none.
    pub columns: Vec<String>,
    /// In an open header, such as that of JSON, any other name is a column of nulls.
    pub open: bool,
    /// Only Parquet gives its columns types.
    pub types: FileTypes,
    /// This many of the last columns come from the names of the file's folders.
    pub partitions: usize,
    /// A JSON file has this many objects.
    pub records: u64,
    /// Each JSON key that every object has gets the start of its first value here.
    pub samples: Vec<Option<String>>,
    /// An archive of several JSON files keeps the header of each.
    pub members: Vec<Header>,
}

impl Header {
    /// Gives the headers of an archive's JSON members, or else this one.
    pub fn parts(&self) -> &[Self] {
        if self.members.is_empty() { std::slice::from_ref(self) } else { &self.members }
    }

    /// An empty name becomes `column_N`, and a repeated one `name_2`, `name_3` and so on.
    pub(super) fn new(names: &[impl AsRef<str>], limits: &Limits) -> Result<Self, Fault> {
        if names.len() > limits.columns {
            return Err(Fault::TooManyColumns { limit: limits.columns });
        }
        let mut taken: HashSet<_> = names.iter().map(|name| fold_name(name.as_ref())).collect();
        let mut uses = HashMap::new();
        let unique = |(index, name): (usize, &str)| {
            let stem = if name.is_empty() { format!("column_{}", index + 1) } else { name.into() };
            let count = uses.entry(fold_name(name)).or_insert(0);
            *count += 1;
            if if name.is_empty() { taken.insert(stem.clone()) } else { *count == 1 } {
                return stem;
            }
            *count = (*count).max(2);
            while !taken.insert(fold_name(&format!("{stem}_{count}"))) {
                *count += 1;
            }
            format!("{stem}_{count}")
        };
        let names = names.iter().map(|name| name.as_ref().trim());
        Ok(Self { columns: names.enumerate().map(unique).collect(), ..Self::default() })
    }

    /// Names the columns of a file that has no header line.
    pub(super) fn unnamed(width: usize, file: &File) -> Result<Self, Fault> {
        let limits = &file.options.limits;
        match &file.options.columns {
            Some(names) => Self::new(names, limits),
            None => {
                let numbers = (1..=width).take(limits.columns.saturating_add(1));
                Self::new(&numbers.map(|number| number.to_string()).collect::<Vec<_>>(), limits)
            }
        }
    }

    /// Gives the columns that the file itself has.
    pub fn own_columns(&self) -> &[String] {
        &self.columns[..self.columns.len() - self.partitions]
    }

    pub fn hide_partitions(&mut self) {
        self.columns.truncate(self.own_columns().len());
        self.partitions = 0;
    }

    /// Adds the keys that the file has no column for. An empty file stays without columns.
    pub(super) fn add_partitions(&mut self, partitions: Vec<Partition>) {
        for Partition { key, .. } in partitions {
            let folded = fold_name(&key);
            if !self.columns.is_empty() && self.columns.iter().all(|own| fold_name(own) != folded) {
                self.columns.push(key);
                self.partitions += 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_and_empty_names_become_unique() {
        let names = [" id", "ID", "", "id_2", "column_3", "id", ""];
        let header = Header::new(&names, &Limits::default()).unwrap();
        assert_eq!(
            header.columns,
            ["id", "ID_3", "column_3_2", "id_2", "column_3", "id_4", "column_7"]
        );
    }
}
