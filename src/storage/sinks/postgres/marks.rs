//! The table `_joinflow_commits`, which lies in the schema of a sink's table and says whose rows that holds.
//!
//! A mark names its table as a `regclass`. So it follows a rename and survives a dump, but does not pass to
//! another table that takes the name.

use super::columns::Written;
use crate::error::Result;
use crate::protocol::outputs::Token;
use crate::storage::postgres::{Session, quote};

const NAME: &str = "_joinflow_commits";

pub struct Mark {
    pub token: Token,
    pub commit: u64,
    /// The sink had this name.
    pub sink: String,
    /// The table has this many rows, unless someone else has changed it.
    pub rows: u64,
    /// The server has refused this many rows of the series.
    pub refused: u64,
    pub columns: Vec<Written>,
}

pub struct Marks {
    schema: String,
    name: String,
}

impl Marks {
    pub fn in_schema(schema: &str) -> Self {
        Self { schema: schema.into(), name: format!("{}.{NAME}", quote(schema)) }
    }

    pub fn exist(&self, session: &mut Session) -> Result<bool> {
        Ok(!session.query("SELECT WHERE to_regclass($1) IS NOT NULL", &[&self.name])?.is_empty())
    }

    /// Makes the schema too. Jobs that start together take turns, since `IF NOT EXISTS` does not see
    /// another's uncommitted table.
    pub fn create(&self, session: &mut Session) -> Result<()> {
        session.query("SELECT pg_advisory_xact_lock(hashtext($1))", &[&self.name])?;
        // Even with `IF NOT EXISTS`, the statement needs a right that many users lack.
        if session.query("SELECT FROM pg_namespace WHERE nspname = $1", &[&self.schema])?.is_empty()
        {
            session.execute(&format!("CREATE SCHEMA {}", quote(&self.schema)))?;
        }
        session.execute(&format!(
            "CREATE TABLE IF NOT EXISTS {} (target regclass PRIMARY KEY, series text NOT NULL, \
             commit bigint NOT NULL, sink text NOT NULL, rows bigint NOT NULL, rejected bigint NOT NULL, \
             columns text NOT NULL)",
            self.name
        ))
    }

    /// `table` is a quoted name. The mark stays locked until the transaction ends.
    pub fn read(&self, session: &mut Session, table: &str) -> Result<Option<Mark>> {
        let statement = format!(
            "SELECT series, commit, sink, rows, rejected, columns FROM {} WHERE target = to_regclass($1) FOR UPDATE",
            self.name
        );
        let Some(row) = session.query(&statement, &[table])?.pop() else { return Ok(None) };
        let number = |at| u64::try_from(row.try_get::<_, i64>(at).ok()?).ok();
        let mark = || {
            Some(Mark {
                token: Token::parse(row.try_get(0).ok()?)?,
                commit: number(1)?,
                sink: row.try_get(2).ok()?,
                rows: number(3)?,
                refused: number(4)?,
                columns: serde_json::from_str(row.try_get(5).ok()?).ok()?,
            })
        };
        mark().map(Some).ok_or_else(|| {
            session.refusal(format!(
                "its row in {} was altered; delete that row, and empty the table",
                self.name
            ))
        })
    }

    pub fn write(&self, session: &mut Session, table: &str, mark: &Mark) -> Result<()> {
        let Mark { token, commit, sink, rows, refused, columns } = mark;
        let statement = format!(
            "INSERT INTO {} VALUES (to_regclass($1), '{token}', {commit}, $2, {rows}, {refused}, $3) \
             ON CONFLICT (target) DO UPDATE SET series = excluded.series, commit = excluded.commit, \
             sink = excluded.sink, rows = excluded.rows, rejected = excluded.rejected, columns = excluded.columns",
            self.name
        );
        let columns = serde_json::to_string(columns).expect("names and flags are JSON");
        session.query(&statement, &[table, sink, &columns]).map(drop)
    }

    pub fn forget_dropped_tables(&self, session: &mut Session) -> Result<()> {
        session.execute(&format!(
            "DELETE FROM {0} WHERE target IN (SELECT target FROM {0} \
             WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = target) FOR UPDATE SKIP LOCKED)",
            self.name
        ))
    }
}
