//! One transaction on a sink's table. It starts by locking out other jobs and reading the table's mark, so
//! what it decides from the mark still holds when it commits.

use super::columns::{self, Written};
use super::load::{self, Loader};
use super::marks::{Mark, Marks};
use crate::error::{Error, Result};
use crate::protocol::mirror::{MirrorCommit, MirrorStep};
use crate::protocol::outputs::{Action, Token};
use crate::storage::postgres::{Connection, Session, TableName};
use crate::storage::sinks::interface::{Delivery, Destination, Published};
use crate::storage::sinks::refusals::{Refusals, Tally};
use crate::storage::sinks::staging_folder;

/// The staged files are removed after the commit, so it has to be durable whatever the server's default is.
/// A wait for a lock ends in an outage, so that `status` shows it. The session of a machine that has lost
/// its power gives its locks up in time.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SET CONSTRAINTS ALL IMMEDIATE; \
    SET LOCAL timezone = 'UTC'; SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = '10s'; \
    SET LOCAL tcp_keepalives_idle = 30; SET LOCAL tcp_keepalives_interval = 10; \
    SELECT set_config('synchronous_commit', 'local', true) WHERE current_setting('synchronous_commit') = 'off'";
/// Deleting rows lets readers go on, but a table of this size takes much longer that way.
const TRUNCATED_BYTES: u64 = 32 << 20;

pub struct Transaction<'a> {
    session: Session<'a>,
    sink: &'a Destination,
    /// The name is quoted, and has the schema.
    table: String,
    /// The server gives a `relkind` only for a table that exists.
    kind: Option<String>,
    marks: Marks,
    has_marks: bool,
    mark: Option<Mark>,
}

impl<'a> Transaction<'a> {
    pub fn begin(
        mut session: Session<'a>,
        name: &TableName,
        sink: &'a Destination,
    ) -> Result<Self> {
        session.execute(BEGIN)?;
        let statement = "SELECT coalesce((SELECT nspname FROM pg_namespace WHERE oid = \
            (SELECT relnamespace FROM pg_class WHERE oid = to_regclass($1)))::text, current_schema()::text)";
        let schema = match &name.schema {
            Some(schema) => Some(schema.clone()),
            None => session.query(statement, &[&name.to_string()])?[0].get(0),
        };
        let schema = schema
            .ok_or_else(|| session.refusal("`search_path` names no schema; write SCHEMA.TABLE"))?;
        let marks = Marks::in_schema(&schema);
        let table = TableName { schema: Some(schema), ..name.clone() }.to_string();
        let mut this =
            Self { session, sink, table, kind: None, marks, has_marks: false, mark: None };
        this.lock().map(|()| this)
    }

    fn lock(&mut self) -> Result<()> {
        let Self { session, table, marks, .. } = self;
        session.query("SELECT pg_advisory_xact_lock(hashtext($1))", &[table])?;
        let kind = session
            .query("SELECT relkind::text FROM pg_class WHERE oid = to_regclass($1)", &[table])?;
        self.kind = kind.first().map(|row| row.get(0));
        if self.kind.as_deref().is_some_and(|kind| !["r", "p"].contains(&kind)) {
            return Err(
                session.refusal("it is a view or the like, and no table; choose another `table`")
            );
        }
        self.has_marks = marks.exist(session)?;
        self.mark = if self.has_marks { marks.read(session, table)? } else { None };
        Ok(())
    }

    pub fn commit(mut self) -> Result<Option<Connection>> {
        self.session.execute("COMMIT").map(|()| self.session.finish())
    }

    /// Says whose rows the table holds. A table that has lost some of them needs to be claimed again.
    pub fn survey(&mut self) -> Result<Published> {
        let rows = self.count_own_rows()?;
        Ok(match &self.mark {
            Some(mark) if mark.token.of_watch => Published::ByWatch(staging_folder::Mark {
                token: mark.token,
                commit: mark.commit,
                needs_claim: rows < mark.rows,
            }),
            Some(_) => Published::Unmarked,
            None => Published::Nothing,
        })
    }

    /// Fails if the table has more rows than joinflow has left in it.
    fn count_own_rows(&mut self) -> Result<u64> {
        if self.kind.is_none() {
            return Ok(0);
        }
        let (table, own) = (&self.table, self.mark.as_ref().map_or(0, |mark| mark.rows));
        let limit = if own == 0 { "LIMIT 1" } else { "" };
        let statement = format!("SELECT count(*) FROM (SELECT FROM {table} {limit}) AS rows");
        match self.session.query(&statement, &[])?[0].get::<_, i64>(0) as u64 {
            rows if rows <= own => Ok(rows),
            _ => Err(self.session.refusal(
                "it holds rows that joinflow did not write; choose another `table`, or take those rows out",
            )),
        }
    }

    /// Carries a commit out, unless the table has had it.
    pub fn apply(&mut self, delivery: &Delivery, refusals: &mut Refusals) -> Result<Tally> {
        let (token, commit) =
            (delivery.manifest.token, &delivery.manifest.mirrors[&self.sink.name]);
        if !self.has_marks {
            // Other jobs in the schema need the marks too, and must not wait for all of this load.
            self.marks.create(&mut self.session)?;
            self.session.execute(&format!("COMMIT; {BEGIN}"))?;
            self.lock()?;
        }
        if let Some(mark) =
            self.mark.as_ref().filter(|it| (it.token, it.commit) == (token, commit.commit))
        {
            return match mark.sink == self.sink.name {
                true => Ok(Tally { token, rows: mark.rows, refused: mark.refused }),
                false => Err(self
                    .session
                    .refusal(format!("it is also {}; give each sink its own", mark.sink))),
            };
        }
        let mut mark = self.prepare(token, commit)?;
        let has_new_columns =
            self.mark.take().is_none_or(|old| !columns::are_alike(&old.columns, &mark.columns));
        let files = |is_wanted: fn(&Action) -> bool| {
            let wanted = delivery
                .publications
                .iter()
                .filter(move |it| is_wanted(&it.action) && it.staged.len > 0);
            wanted.map(|it| self.sink.staging.file(&it.staged))
        };
        let (session, table) = (&mut self.session, &self.table);
        let follows = matches!(commit.step, MirrorStep::Follow { .. });
        for keys in files(|action| matches!(action, Action::DeleteRows)).filter(|_| follows) {
            mark.rows = mark.rows.saturating_sub(load::delete(session, table, &keys)?);
        }
        for rows in files(|action| matches!(action, Action::InsertRows)) {
            mark.rows += Loader::new(session, (table, &mark.columns), refusals).insert(&rows)?;
        }
        if commit.is_keyed && (has_new_columns || !follows) {
            columns::index_key(session, table, self.kind.as_deref() == Some("p"))?;
        }
        mark.refused += refusals.count;
        self.marks.write(session, table, &mark)?;
        Ok(Tally { token, rows: mark.rows, refused: mark.refused })
    }

    /// Makes the table ready for a commit's rows, and gives its mark as of then.
    fn prepare(&mut self, token: Token, commit: &MirrorCommit) -> Result<Mark> {
        let former_owner = match commit.step {
            MirrorStep::Replace { former_owner } => former_owner,
            MirrorStep::Follow { .. } => None,
        };
        let owner = self.mark.as_ref().map(|mark| mark.token).filter(|owner| owner.of_watch);
        if owner.is_some_and(|owner| owner != token && Some(owner) != former_owner) {
            return Err(Error::Occupied { path: self.sink.name.clone().into() });
        }
        let (rows, refused, columns) = match (&commit.step, &self.mark) {
            (MirrorStep::Replace { .. }, _) => (0, 0, self.clear(commit)?),
            (MirrorStep::Follow { commit: last, .. }, Some(mark))
                if (mark.token, mark.commit) == (token, *last) =>
            {
                let columns = match columns::are_alike(&mark.columns, &columns::wanted(commit)) {
                    true => mark.columns.clone(),
                    false => {
                        columns::fit(&mut self.session, &self.table, mark.columns.clone(), commit)?
                    }
                };
                (mark.rows, mark.refused, columns)
            }
            (MirrorStep::Follow { commit: last, .. }, _) => {
                return Err(self.session.refusal(format!(
                    "it is no longer as commit {last} left it, so it was dropped or the database was \
                     restored; write it again with `watch --rebuild`"
                )));
            }
        };
        Ok(Mark {
            token,
            commit: commit.commit,
            sink: self.sink.name.clone(),
            rows,
            refused,
            columns,
        })
    }

    /// Leaves an empty table with the commit's columns.
    fn clear(&mut self, commit: &MirrorCommit) -> Result<Vec<Written>> {
        // Someone may have added rows since the job started.
        self.count_own_rows()?;
        let Self { session, table, marks, mark, .. } = self;
        marks.forget_dropped_tables(session)?;
        if self.kind.is_none() {
            let columns = columns::wanted(commit);
            return columns::create_table(session, table, &columns).map(|()| columns);
        }
        let statement =
            format!("SELECT WHERE pg_relation_size(to_regclass($1)) >= {TRUNCATED_BYTES}");
        let is_large = !session.query(&statement, &[table])?.is_empty();
        // A reader, a foreign key or a missing right may stand in the way of `TRUNCATE`.
        if !(is_large && session.attempt(&format!("LOCK {table} NOWAIT; TRUNCATE {table}"))?) {
            session.execute(&format!("DELETE FROM {table}"))?;
        }
        columns::fit(
            session,
            table,
            mark.as_ref().map(|it| it.columns.clone()).unwrap_or_default(),
            commit,
        )
    }
}
