//! Hive partitions: the columns that folders named `key=value` give to the files below them.
//!
//! Only folders below a source's path count. A file's own column of the same name takes precedence,
//! so a folder never changes a value that a file holds.

use std::path::Path;

use percent_encoding::percent_decode_str;

use super::{DeclaredType, Fault, ReadOptions};
use crate::data::{Column, Failures, Text, TimeFormat, Type, fold_name};

/// Hive, Spark and DuckDB read this value as null.
pub const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// One folder named `key=value`, decoded.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Partition {
    pub key: String,
    pub value: Option<String>,
}

impl Partition {
    fn parse(folder: &str) -> Option<Self> {
        let (key, value) = folder.split_once('=')?;
        let decode = |text: &str| {
            percent_decode_str(text).decode_utf8().map_or_else(|_| text.to_owned(), String::from)
        };
        let key = decode(key).trim().to_owned();
        let value = (value != NULL_PARTITION).then(|| decode(value));
        (!key.is_empty()).then_some(Self { key, value })
    }

    /// Gives the value as a column of one row, in the type that the source's other files have given
    /// the key.
    pub(super) fn typed(&self, ty: Type, options: &ReadOptions) -> Result<Column, Fault> {
        let declared = DeclaredType { column: self.key.clone(), ty, pattern: None };
        self.column(&ReadOptions { types: vec![declared], ..options.clone() })
    }

    /// Gives the value as a column of one row, read by the source's `nulls` and `types`.
    pub fn column(&self, options: &ReadOptions) -> Result<Column, Fault> {
        let is_null = |value: &&str| options.nulls.iter().flatten().any(|null| null == value);
        let text: Text =
            [self.value.as_deref().filter(|value| !is_null(value))].into_iter().collect();
        let key = fold_name(&self.key);
        let Some(declared) = options.types.iter().find(|it| fold_name(&it.column) == key) else {
            return Ok(Column::Text(text));
        };
        let mut failures = Failures::default();
        let column = match &declared.pattern {
            None => Column::Text(text).cast(declared.ty, &options.zone, &mut failures),
            Some(pattern) => TimeFormat::new(pattern)
                .map_err(|reason| Fault::Pattern { column: self.key.clone(), reason })?
                .read(&text, declared.ty, &options.zone, &mut failures),
        };
        match failures.into_rows().pop() {
            Some((_, reason)) => Err(Fault::Partition { column: self.key.clone(), reason }),
            None => Ok(column),
        }
    }
}

impl ReadOptions {
    /// Gives the partitions of the file of this name, outermost first.
    pub fn partitions(&self, file: &Path) -> Vec<Partition> {
        file.parent().map_or_else(Vec::new, |folder| self.partitions_in(folder))
    }

    /// Gives the partitions that all files in this folder have.
    pub fn partitions_in(&self, folder: &Path) -> Vec<Partition> {
        if !self.hive || !folder.as_os_str().as_encoded_bytes().contains(&b'=') {
            return Vec::new();
        }
        let below = self.roots.iter().filter_map(|root| folder.strip_prefix(root).ok());
        below.max_by_key(|rest| rest.as_os_str().len()).map_or_else(Vec::new, partitions_of)
    }
}

/// Gives the partitions among all of these folders. If a key is repeated, the innermost folder
/// counts.
pub(super) fn partitions_of(folders: &Path) -> Vec<Partition> {
    let mut partitions: Vec<Partition> = Vec::new();
    for partition in folders.iter().filter_map(|name| Partition::parse(&name.to_string_lossy())) {
        partitions.retain(|outer| fold_name(&outer.key) != fold_name(&partition.key));
        partitions.push(partition);
    }
    partitions
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_folders_below_a_root_are_partitions() {
        let options = ReadOptions { roots: vec!["env=prod/in".into()], ..ReadOptions::default() };
        let name =
            "env=prod/in/a=0/x/%5Fb=__HIVE_DEFAULT_PARTITION__/=1/A=S%C3%A3o+%2F=%FF/c=1.csv";
        let found = |name: &str| {
            Vec::from_iter(
                options.partitions(Path::new(name)).into_iter().map(|it| (it.key, it.value)),
            )
        };
        assert_eq!(
            found(name),
            [("_b".into(), None), ("A".into(), Some("S%C3%A3o+%2F=%FF".into()))]
        );
        assert_eq!(found("env=prod/in/a=S%C3%A3o+%2F/f"), [("a".into(), Some("São+/".into()))]);
        assert_eq!(found("other/a=1/f"), []);
    }
}
