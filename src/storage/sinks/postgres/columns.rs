//! Gives the table the columns of the sink's input. The table itself is never dropped, so its views, grants
//! and indexes stay. A column that the user has made keeps its type, and the server converts the values.

use serde::{Deserialize, Serialize};

use crate::data::{Field, StorageType, Type, fold_name};
use crate::error::Result;
use crate::protocol::mirror::{MirrorCommit, MirrorStep};
use crate::storage::postgres::{Session, check_name, quote};

/// The rows of a table are deleted by this column.
pub const KEY: &str = "_row";
const MOST_COLUMNS: usize = 1600;
const SYSTEM_COLUMNS: [&str; 6] = ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];

/// One column that the sink writes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Written {
    /// The input has this name for the column.
    field: String,
    /// The table has this name for it, which may differ in letter case.
    pub name: String,
    /// The sink would make the column with this type.
    ty: String,
    /// The sink has made the column, and so may change or drop it.
    is_own: bool,
}

/// Says why no table could have these columns.
pub fn check(fields: &[Field]) -> Result<(), String> {
    if fields.len() > MOST_COLUMNS {
        return Err(format!("a table in PostgreSQL has at most {MOST_COLUMNS} columns"));
    }
    fields.iter().try_for_each(|Field { name, .. }| {
        let checked = match SYSTEM_COLUMNS.contains(&name.as_str()) {
            true => Err("PostgreSQL has a system column of that name".into()),
            false => check_name(name),
        };
        checked.map_err(|reason| format!("the column `{name}` cannot be written: {reason}"))
    })
}

fn sql_type(storage: StorageType) -> String {
    let name = match storage {
        StorageType::Integer { bits, is_signed } => match bits + u8::from(!is_signed) {
            ..=16 => "smallint",
            17..=32 => "integer",
            33..=64 => "bigint",
            _ => "numeric(20,0)",
        },
        // A decimal of no known size keeps each value's own scale.
        _ if storage == StorageType::of(Type::Decimal) => "numeric",
        StorageType::Decimal { precision, scale } => {
            return format!("numeric({precision},{scale})");
        }
        StorageType::Float { bits: 32 } => "real",
        StorageType::Float { .. } => "double precision",
        StorageType::Boolean => "boolean",
        StorageType::Date => "date",
        StorageType::Timestamp { is_utc: true, .. } => "timestamptz",
        StorageType::Timestamp { .. } => "timestamp",
        StorageType::Time { .. } => "time",
        StorageType::Uuid => "uuid",
        StorageType::Json => "jsonb",
        StorageType::Text | StorageType::Binary | StorageType::Null => "text",
    };
    name.into()
}

/// Lists the columns of a commit's rows, as a new table gets them.
pub fn wanted(commit: &MirrorCommit) -> Vec<Written> {
    let fields = commit.fields.iter().map(|field| (field.name.as_str(), field.storage));
    let column = |(name, storage): (&str, _)| Written {
        field: name.into(),
        name: name.into(),
        ty: sql_type(storage),
        is_own: true,
    };
    fields.chain(commit.is_keyed.then_some((KEY, StorageType::Uuid))).map(column).collect()
}

pub fn create_table(session: &mut Session, table: &str, columns: &[Written]) -> Result<()> {
    let columns = Vec::from_iter(columns.iter().map(|it| format!("{} {}", quote(&it.name), it.ty)));
    session.execute(&format!("CREATE TABLE {table} ({})", columns.join(", ")))
}

pub fn are_alike(one: &[Written], other: &[Written]) -> bool {
    one.iter().map(|it| (&it.field, &it.ty)).eq(other.iter().map(|it| (&it.field, &it.ty)))
}

/// Alters a table whose last commit wrote `before`, and gives the columns to write now.
pub fn fit(
    session: &mut Session,
    table: &str,
    mut before: Vec<Written>,
    commit: &MirrorCommit,
) -> Result<Vec<Written>> {
    let mut columns = wanted(commit);
    if let MirrorStep::Follow { former: Some(former), .. } = &commit.step {
        rename(session, table, &mut before, commit.fields.iter().zip(former))?;
    }
    let statement = "SELECT attname::text, attnotnull AND NOT atthasdef AND attidentity = '' \
        FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped";
    let mut others: Vec<(String, bool)> =
        session.query(statement, &[table])?.iter().map(|row| (row.get(0), row.get(1))).collect();
    let own = |name: &str| before.iter().find(|old| old.name == name && old.is_own);
    for column in &mut columns {
        let exact = others.iter().position(|(name, _)| *name == column.field);
        let folded = fold_name(&column.field);
        let Some(at) = exact.or_else(|| others.iter().position(|it| fold_name(&it.0) == folded))
        else {
            session.execute(&format!(
                "ALTER TABLE {table} ADD {} {}",
                quote(&column.name),
                column.ty
            ))?;
            continue;
        };
        column.name = others.remove(at).0;
        column.is_own = own(&column.name).is_some();
        if own(&column.name).is_some_and(|old| old.ty != column.ty) {
            let (name, ty) = (quote(&column.name), &column.ty);
            session.execute(&format!(
                "ALTER TABLE {table} ALTER {name} TYPE {ty} USING {name}::text::{ty}"
            ))?;
        }
    }
    for (name, is_required) in others {
        let is_outdated = own(&name).is_some() && matches!(commit.step, MirrorStep::Replace { .. });
        if !(is_outdated && drop_if_unused(session, table, &name)?) && is_required {
            return Err(session.refusal(format!(
                "its column `{name}` is NOT NULL, and the sink's input lacks it; give the column a default"
            )));
        }
    }
    Ok(columns)
}

/// A source's first file may swap two names, so every column takes a name of its own in between.
fn rename<'a>(
    session: &mut Session,
    table: &str,
    before: &mut [Written],
    fields: impl Iterator<Item = (&'a Field, &'a Option<usize>)>,
) -> Result<()> {
    let (mut first, mut second) = (String::new(), String::new());
    for (field, at) in fields.filter_map(|(field, at)| Some((field, (*at)?))) {
        if let Some(old) = before.get_mut(at).filter(|old| old.is_own && old.field != field.name) {
            first += &format!("ALTER TABLE {table} RENAME {} TO _joinflow_{at};", quote(&old.name));
            second +=
                &format!("ALTER TABLE {table} RENAME _joinflow_{at} TO {};", quote(&field.name));
            old.name.clone_from(&field.name);
        }
    }
    session.execute(&(first + &second))
}

/// A column that a view reads stays, and is null from now on.
fn drop_if_unused(session: &mut Session, table: &str, name: &str) -> Result<bool> {
    session.attempt(&format!("ALTER TABLE {table} DROP {}", quote(name)))
}

/// A unique index tells the planner that each key finds one row, but a partitioned table cannot have it.
pub fn index_key(session: &mut Session, table: &str, is_partitioned: bool) -> Result<()> {
    let statement = "SELECT FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0] \
        WHERE indrelid = to_regclass($1) AND attname = $2 AND indisvalid AND indpred IS NULL";
    if !session.query(statement, &[table, KEY])?.is_empty() {
        return Ok(());
    }
    session.execute(&format!(
        "CREATE {} INDEX ON {table} ({KEY})",
        if is_partitioned { "" } else { "UNIQUE" }
    ))
}
