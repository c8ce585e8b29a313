//! A table in PostgreSQL, which is kept equal to the sink's input, exactly once.
//!
//! Workers stage each commit as the text of a `COPY` (`rows`). One transaction (`transaction`) then fits the
//! table's columns (`columns`), deletes and loads rows (`load`), and records the series and the commit beside
//! them (`marks`). So a commit that is delivered again is skipped, and any other writer is refused.

mod columns;
mod load;
mod marks;
mod rows;
mod transaction;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use self::transaction::Transaction;
use super::interface::{
    Delivery, Destination, Environment, KeyedKind, Output, Published, Sink, Staging,
};
use super::refusals::Refusals;
use crate::error::Result;
use crate::plan::topology::values::{self, Variables};
use crate::plan::topology::{KeyReader, Located, SinkOptions, SinkSyntax, SinkTarget};
use crate::storage::locked;
use crate::storage::postgres::{Address, Connection, Session, TableName};

const KEY: &str = "postgres";

pub const KIND: KeyedKind = KeyedKind {
    syntax: SinkSyntax {
        is_mirror: true,
        check_fields: columns::check,
        ..SinkSyntax::new(KEY, &[], read)
    },
    open,
};

struct Options {
    address: Address,
    table: TableName,
    /// The sink has this title in the topology.
    node: String,
}

/// The server is no part of the sink's name, so a database may move, and its password stays out of the state.
fn read(keys: &mut KeyReader, variables: Variables) -> Option<SinkTarget> {
    let address =
        keys.parsed(KEY, |text| Address::parse(&values::expand(text, variables)?, variables));
    let table = keys.parsed("table", |text| {
        let text = values::expand(text, variables)?;
        TableName::parse(&text).map(|table| (table, text))
    });
    keys.refuse_if(
        !keys.has("table"),
        KEY,
        "`postgres` needs `table`",
        r#"add `table = "reports.daily"`"#,
    );
    let (address, Located { value: (table, text), span }) = (address?.value, table?);
    let name = Located { value: format!("the table {text} of [{}]", keys.title), span };
    let options = Options { address, table, node: keys.title.into() };
    Some(SinkTarget { name, is_callback: false, options: Some(Arc::new(options)) })
}

fn open(name: &str, options: &SinkOptions, environment: &Environment) -> Arc<dyn Sink> {
    let options = options.clone().and_then(|options| options.downcast().ok());
    let destination = Destination::in_state(KEY, name, environment);
    Arc::new(Postgres { destination, options, idle: Mutex::default() })
}

struct Postgres {
    destination: Destination,
    /// A sink that has left the topology has `None`.
    options: Option<Arc<Options>>,
    idle: Mutex<Option<Connection>>,
}

impl Postgres {
    /// Commits if `work` succeeds, and then keeps the connection for the next commit.
    fn in_transaction<T>(
        &self,
        check: impl FnMut() -> Result<()>,
        work: impl FnOnce(&mut Transaction, &Options) -> Result<T>,
    ) -> Result<T> {
        let options = self.options.as_ref().ok_or_else(|| self.destination.abandoned())?;
        let idle = locked(&self.idle).take();
        let session = Session::open((&options.address, &self.destination.name), idle, check)?;
        let mut transaction = Transaction::begin(session, &options.table, &self.destination)?;
        let outcome = work(&mut transaction, options)?;
        *locked(&self.idle) = transaction.commit()?;
        Ok(outcome)
    }
}

impl Sink for Postgres {
    fn destination(&self) -> &Destination {
        &self.destination
    }

    fn stage(&self, output: &Output) -> Result<Arc<dyn Staging>> {
        Ok(rows::CopyFiles::start(&self.destination, output))
    }

    fn deliver(&self, delivery: &Delivery) -> Result<()> {
        let sink = &self.destination;
        let (tally, refused) =
            self.in_transaction(delivery.outages.stop_check(), |transaction, options| {
                let mut refusals = Refusals::new(delivery, sink, &options.node);
                let tally = transaction.apply(delivery, &mut refusals)?;
                refusals.publish().map(|()| (tally, refusals.count))
            })?;
        delivery.refused.fetch_add(refused, Relaxed);
        tally.write(sink)?;
        delivery.publications.iter().try_for_each(|it| sink.staging.file(&it.staged).remove())
    }

    fn last_published(&self) -> Result<Published> {
        self.in_transaction(|| Ok(()), |transaction, _| transaction.survey())
    }
}
