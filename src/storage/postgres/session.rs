//! Runs statements on a connection from any thread, and blocks until they are done.
//!
//! All sockets are served by one thread of their own, so a caller may be inside another async runtime, and
//! can give a statement up. A session that is dropped ends its connection, which rolls its transaction back.

use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::Thread;

use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;
use tokio_postgres::config::SslMode;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, Row};

use super::address::Address;
use super::failure;
use crate::error::{Error, Result};
use crate::storage::outages::STOP_CHECK;

static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(1).thread_name("postgres").enable_all().build()
});

/// A connection without an open transaction, which a later session may use again.
pub struct Connection {
    client: Arc<Client>,
    socket: JoinHandle<Result<(), tokio_postgres::Error>>,
}

pub struct Session<'a> {
    connection: Option<Connection>,
    address: &'a Address,
    place: &'a str,
    /// Every wait fails as soon as this does.
    check: Box<dyn FnMut() -> Result<()> + 'a>,
}

impl<'a> Session<'a> {
    /// Connects, unless `idle` is still open. Errors name the source or the sink as `place`.
    pub fn open(
        (address, place): (&'a Address, &'a str),
        idle: Option<Connection>,
        check: impl FnMut() -> Result<()> + 'a,
    ) -> Result<Self> {
        let connection = idle.filter(|idle| !idle.client.is_closed());
        let mut session = Self { connection, address, place, check: Box::new(check) };
        if session.connection.is_none() {
            let mut config = address.config();
            let mut outcome = session.connect(&config)?;
            if config.get_ssl_mode() == SslMode::Prefer
                && outcome.as_ref().is_err_and(failure::is_about_tls)
            {
                outcome = session.connect(config.ssl_mode(SslMode::Disable))?;
            }
            session.connection = Some(outcome.map_err(|failure| session.error(&failure))?);
        }
        Ok(session)
    }

    /// The driver's own timeout ends with the TCP handshake, so a server that then says nothing needs another.
    fn connect(&mut self, config: &Config) -> Result<Result<Connection, tokio_postgres::Error>> {
        let runtime = RUNTIME.as_ref().map_err(|error| self.refusal(error))?;
        let (tls, config) =
            (self.address.tls.connector().map_err(|it| self.refusal(it))?, config.clone());
        let limit = config.get_connect_timeout().copied().unwrap_or_default()
            * config.get_hosts().len() as u32;
        let connecting =
            runtime.spawn(async move { tokio::time::timeout(limit, config.connect(tls)).await });
        let Ok(Ok(outcome)) = self.block_on(connecting)? else {
            let cause = format!("{}: there was no answer in {limit:?}", self.address.server);
            return Err(Error::Unavailable { place: self.place.into(), cause });
        };
        Ok(outcome.map(|(client, socket)| Connection {
            client: Arc::new(client),
            socket: runtime.spawn(socket),
        }))
    }

    pub fn finish(mut self) -> Option<Connection> {
        self.connection.take()
    }

    pub fn client(&self) -> Arc<Client> {
        self.connection.as_ref().expect("an open session has a connection").client.clone()
    }

    /// Runs statements that take no parameters and give no rows.
    pub fn execute(&mut self, statements: &str) -> Result<()> {
        self.wait(self.client().batch_execute(statements))
    }

    /// Runs statements that the transaction can do without, and says whether the server has taken them.
    pub fn attempt(&mut self, statements: &str) -> Result<bool> {
        let statements = format!("SAVEPOINT attempt; {statements}; RELEASE attempt");
        match self.block_on(self.client().batch_execute(&statements))? {
            Ok(()) => Ok(true),
            Err(_) => self.execute("ROLLBACK TO attempt; RELEASE attempt").map(|()| false),
        }
    }

    /// Every parameter is text, which the statement may cast.
    pub fn query(&mut self, statement: &str, parameters: &[&str]) -> Result<Vec<Row>> {
        let typed = parameters.iter().map(|it| (it as &(dyn ToSql + Sync), Type::TEXT));
        self.wait(self.client().query_typed(statement, &Vec::from_iter(typed)))
    }

    pub fn wait<T>(
        &mut self,
        request: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T> {
        self.block_on(request)?.map_err(|failure| self.error(&failure))
    }

    /// Waits for a request, and leaves its failure to the caller.
    pub fn block_on<T>(&mut self, request: impl Future<Output = T>) -> Result<T> {
        let mut request = pin!(request);
        loop {
            if let Poll::Ready(answer) =
                WAKER.with(|waker| request.as_mut().poll(&mut Context::from_waker(waker)))
            {
                return Ok(answer);
            }
            (self.check)()?;
            std::thread::park_timeout(STOP_CHECK);
        }
    }

    pub fn error(&self, failure: &tokio_postgres::Error) -> Error {
        failure::to_error(failure, self.place, &self.address.server)
    }

    pub fn refusal(&self, reason: impl ToString) -> Error {
        Error::Refused { place: self.place.into(), reason: reason.to_string() }
    }
}

/// The driver would keep the socket until the server has answered every request.
impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.connection.iter().for_each(|connection| connection.socket.abort());
    }
}

struct Unparker(Thread);

impl Wake for Unparker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

thread_local! {
    static WAKER: Waker = Arc::new(Unparker(std::thread::current())).into();
}
