//! The fields that a sink writes, and the rule by which column names match: letter case and outer
//! spaces never count.

use serde::{Deserialize, Serialize};

use super::{StorageType, Type};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub ty: Type,
    /// A typed file, such as Parquet, stores the column with this type.
    pub storage: StorageType,
}

impl Field {
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { name: name.into(), ty, storage: StorageType::of(ty) }
    }
}

/// Column names match when their folded forms are equal: letter case and outer spaces do not count.
pub fn fold_name(name: &str) -> String {
    name.trim().to_lowercase()
}
