//! A table's definition: its columns, its partitions, and the protocol that they need.
//!
//! A version that keeps the earlier rows may only add columns. Any other change is refused with the
//! reason, as is a table with a feature whose rules joinflow does not follow.

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::actions::{Metadata, Properties, Protocol};
use super::snapshot::Snapshot;
use crate::data::{Field, Micros, StorageType, TimeUnit, fold_name};
use crate::format::NULL_PARTITION;
use crate::storage::random;

pub const FILE_RETENTION: &str = "delta.deletedFileRetentionDuration";
pub const LOG_RETENTION: &str = "delta.logRetentionDuration";

const LOCAL_TIMES: &str = "timestampNtz";
/// The second version of the writer's protocol implies these features.
const BASIC_FEATURES: [&str; 2] = ["appendOnly", "invariants"];

/// What a sink's plan says of its table.
#[derive(Serialize, Deserialize)]
pub struct Definition {
    /// The partitions are among these. The list is empty until a source has had a file.
    pub columns: Vec<Field>,
    pub partitions: Vec<String>,
    pub history: Option<Micros>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Column {
    name: String,
    #[serde(rename = "type")]
    ty: Value,
    nullable: bool,
    metadata: Map<String, Value>,
}

#[derive(Deserialize)]
struct Schema {
    fields: Vec<Column>,
}

/// Delta has these types, and decimals. [`StorageType::in_delta`] gives no others.
const TYPES: [(&str, StorageType); 12] = [
    ("string", StorageType::Text),
    ("byte", StorageType::Integer { bits: 8, is_signed: true }),
    ("short", StorageType::Integer { bits: 16, is_signed: true }),
    ("integer", StorageType::Integer { bits: 32, is_signed: true }),
    ("long", StorageType::Integer { bits: 64, is_signed: true }),
    ("float", StorageType::Float { bits: 32 }),
    ("double", StorageType::Float { bits: 64 }),
    ("boolean", StorageType::Boolean),
    ("date", StorageType::Date),
    ("timestamp", StorageType::Timestamp { unit: TimeUnit::Micros, is_utc: true }),
    ("timestamp_ntz", StorageType::Timestamp { unit: TimeUnit::Micros, is_utc: false }),
    ("binary", StorageType::Binary),
];

fn type_name(storage: StorageType) -> String {
    match storage {
        StorageType::Decimal { precision, scale } => format!("decimal({precision},{scale})"),
        _ => TYPES.iter().find(|(_, it)| *it == storage).map_or("string", |it| it.0).into(),
    }
}

/// Gives the columns of the table's data files, unless another writer has added one that joinflow cannot
/// write.
pub fn written_fields(table: &Snapshot) -> Option<Vec<Field>> {
    let metadata = table.metadata.as_ref()?;
    let field = |Column { name, ty, .. }| {
        let plain = TYPES.iter().find(|(known, _)| ty == *known).map(|(_, storage)| *storage);
        let decimal = || ty.as_str().filter(|it| it.starts_with("decimal("));
        let storage = plain.or_else(|| StorageType::parse(decimal()?))?;
        Some(Field { name, ty: storage.ty(), storage })
    };
    let columns = columns_of(metadata).ok()?.into_iter();
    columns.filter(|column| !metadata.partition_columns.contains(&column.name)).map(field).collect()
}

fn columns_of(metadata: &Metadata) -> Result<Vec<Column>, String> {
    let schema = serde_json::from_str::<Schema>(&metadata.schema_string);
    schema.map(|it| it.fields).map_err(|cause| format!("its schema cannot be read: {cause}"))
}

/// Fails unless joinflow follows every rule that the table sets for its writers.
pub fn require_supported(table: &Snapshot) -> Result<(), String> {
    let (Some(protocol), Some(metadata)) = (&table.protocol, &table.metadata) else {
        return table
            .version
            .map_or(Ok(()), |_| Err("its log lacks the table's definition".into()));
    };
    let is_unknown = |it: &&String| *it != LOCAL_TIMES && !BASIC_FEATURES.contains(&it.as_str());
    let is_checked =
        |column: &Column| !column.nullable || column.metadata.contains_key("delta.invariants");
    let feature = match protocol.writer_features.iter().flatten().find(is_unknown) {
        Some(feature) => format!("the feature `{feature}`"),
        None if !matches!(protocol.min_writer_version, 1 | 2 | 7) => {
            format!("version {} of the writer's protocol", protocol.min_writer_version)
        }
        None => match columns_of(metadata)?.into_iter().find(is_checked) {
            Some(column) => format!("a constraint on `{}`", column.name),
            None => return Ok(()),
        },
    };
    Err(format!(
        "the table has {feature}, which joinflow does not support; remove that, or choose another path"
    ))
}

impl Definition {
    /// These columns are in the data files.
    pub fn written(&self) -> Vec<Field> {
        self.columns.iter().filter(|it| !self.partitions.contains(&it.name)).cloned().collect()
    }

    /// Reads the values from the folders of a data file's path, and spells them as the protocol does.
    pub fn partition_values(&self, path: &str) -> Properties {
        let entry = |(name, folder): (&String, &str)| {
            let encoded = folder.split_once('=').map_or("", |(_, value)| value);
            let mut value = percent_decode_str(encoded).decode_utf8_lossy().into_owned();
            if value.is_empty() || value == NULL_PARTITION {
                return (name.clone(), None);
            }
            let storage = self.columns.iter().find(|it| it.name == *name).map(|it| it.storage);
            // Readers want exactly as many digits after the point as the type has.
            if let Some(StorageType::Decimal { scale: scale @ 1.., .. }) = storage {
                let (whole, fraction) = value.split_once('.').unwrap_or((&value, ""));
                value = format!("{whole}.{fraction:0<0$.0$}", usize::from(scale));
            }
            (name.clone(), Some(value))
        };
        self.partitions.iter().zip(path.split('/')).map(entry).collect()
    }

    /// Gives the metadata that the table needs for these rows, unless it has that already.
    pub fn metadata(
        &self,
        table: &Snapshot,
        keeps_rows: bool,
        now: i64,
    ) -> Result<Option<Metadata>, String> {
        if self.columns.is_empty() {
            return Ok(None);
        }
        let mut metadata = table.metadata.clone().unwrap_or_else(|| new_metadata(now));
        let keeps_rows = keeps_rows && !table.files.is_empty();
        let old = columns_of(&metadata)?;
        if keeps_rows && metadata.partition_columns != self.partitions {
            let (old, new) = (&metadata.partition_columns, &self.partitions);
            return Err(conflict(format!("the partitions {old:?}"), format!("{new:?}")));
        }
        let mut columns = if keeps_rows { old.clone() } else { Vec::new() };
        for Field { name, storage, .. } in &self.columns {
            let (ty, folded) = (Value::from(type_name(*storage)), fold_name(name));
            match old.iter().find(|it| it.name == *name || fold_name(&it.name) == folded) {
                Some(same) if same.name == *name && same.ty == ty => {
                    columns.extend((!keeps_rows).then(|| same.clone()));
                }
                Some(Column { name: was, ty: had, .. }) if keeps_rows => {
                    return Err(conflict(format!("`{was}` as {had}"), format!("`{name}` as {ty}")));
                }
                _ => {
                    let (name, metadata) = (name.clone(), Map::new());
                    columns.push(Column { name, ty, nullable: true, metadata });
                }
            }
        }
        // Another writer may spell the same schema in another way.
        if json!(columns) != json!(old) {
            metadata.schema_string = json!({ "type": "struct", "fields": columns }).to_string();
        }
        metadata.partition_columns.clone_from(&self.partitions);
        if let Some(history) = self.history {
            metadata.configuration.extend(retention(&format!("{} seconds", history / 1_000_000)));
        }
        Ok(Some(metadata).filter(|it| table.metadata.as_ref() != Some(it)))
    }

    /// Gives the least protocol that allows these columns, unless the table's does.
    pub fn protocol(&self, table: &Snapshot) -> Option<Protocol> {
        let is_local =
            |it: &Field| matches!(it.storage, StorageType::Timestamp { is_utc: false, .. });
        let mut features = table.protocol.iter().flat_map(|it| it.reader_features.iter().flatten());
        if self.columns.iter().any(is_local) && !features.any(|it| it == LOCAL_TIMES) {
            let all = BASIC_FEATURES.into_iter().chain([LOCAL_TIMES]);
            return Some(Protocol {
                min_reader_version: 3,
                min_writer_version: 7,
                reader_features: Some(vec![LOCAL_TIMES.into()]),
                writer_features: Some(all.map(String::from).collect()),
            });
        }
        (table.protocol.is_none() && !self.columns.is_empty()).then_some(Protocol {
            min_reader_version: 1,
            min_writer_version: 2,
            reader_features: None,
            writer_features: None,
        })
    }
}

fn conflict(old: String, new: String) -> String {
    format!(
        "the table has {old}, and new rows would have {new}; undo the edit, choose another path, or \
         recompute everything with `watch --rebuild`"
    )
}

/// A version is of no use once its files are gone, so the log is kept as long as they are.
fn retention(interval: &str) -> [(String, Option<String>); 2] {
    [FILE_RETENTION, LOG_RETENTION].map(|name| (name.into(), Some(format!("interval {interval}"))))
}

fn new_metadata(now: i64) -> Metadata {
    Metadata {
        id: new_uuid(),
        name: None,
        description: None,
        format: json!({ "provider": "parquet", "options": {} }),
        schema_string: r#"{"type":"struct","fields":[]}"#.into(),
        partition_columns: Vec::new(),
        created_time: Some(now),
        configuration: retention("7 days").into(),
    }
}

pub fn new_uuid() -> String {
    let hex = format!("{:016x}{:016x}", random(), random());
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}
