//! A query in PostgreSQL, whose one input is its latest snapshot.
//!
//! Each whole scan runs the query, and keeps the result in a temporary Parquet file. The stamp comes from the
//! rows, in any order, so the intake sees a new version only when they have changed. The snapshot lives in
//! this process, and its location names the [`Poller`] that has it.

mod snapshot;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use self::snapshot::Snapshot;
use super::interface::{InputFile, Refresh, Source};
use super::listing::Listing;
use crate::error::{Error, Result};
use crate::plan::topology::Database;
use crate::protocol::Stamp;
use crate::protocol::address::SNAPSHOT_SCHEME;
use crate::storage::location::Location;
use crate::storage::postgres::{Address, Session};
use crate::storage::{locked, random};

/// One process may run several jobs, each with pollers of its own.
static POLLERS: Mutex<BTreeMap<PathBuf, Weak<Poller>>> = Mutex::new(BTreeMap::new());

#[derive(Debug)]
pub struct Poller {
    location: PathBuf,
    /// Messages know the source by this.
    place: String,
    database: Database,
    /// A deadline or a rebuild asks for scans of its own, and those take a snapshot of this age as it is.
    fresh_for: Duration,
    /// The last snapshot was taken at this time. The lock is held while the next one is.
    taken: Mutex<Option<Instant>>,
    latest: Mutex<Option<Arc<Snapshot>>>,
}

impl Poller {
    /// Connects to nothing yet.
    pub fn start(title: &str, database: &Database, poll: Duration) -> Arc<dyn Refresh> {
        let poller = Arc::new(Self {
            location: format!("{}-{:016x}", database.name.value, random()).into(),
            place: format!("the database of [{title}]"),
            database: database.clone(),
            fresh_for: poll / 2,
            taken: Mutex::default(),
            latest: Mutex::default(),
        });
        let mut pollers = locked(&POLLERS);
        pollers.retain(|_, poller| poller.strong_count() > 0);
        pollers.insert(poller.location.clone(), Arc::downgrade(&poller));
        poller
    }
}

impl Refresh for Poller {
    fn location(&self) -> &Path {
        &self.location
    }

    /// Polls are far apart, so each has a connection of its own.
    fn refresh(&self) -> Result<()> {
        let mut taken = locked(&self.taken);
        if taken.is_some_and(|taken| taken.elapsed() < self.fresh_for) {
            return Ok(());
        }
        let address = Address::parse(&self.database.connection, &|name| std::env::var(name).ok())
            .map_err(|hint| Error::Usage(format!("cannot use {}: {hint}", self.place)))?;
        let mut session = Session::open((&address, &self.place), None, || Ok(()))?;
        let snapshot = match Snapshot::take(&mut session, &self.database) {
            // A query that has worked fails while its table is being made again.
            Err(Error::Refused { place, reason }) if taken.is_some() => {
                return Err(Error::Unavailable { place, cause: reason });
            }
            snapshot => snapshot?,
        };
        session.finish();
        let mut latest = locked(&self.latest);
        if latest.as_ref().is_none_or(|latest| latest.stamp.identity != snapshot.stamp.identity) {
            *latest = Some(Arc::new(snapshot));
        }
        *taken = Some(Instant::now());
        Ok(())
    }
}

fn latest(location: &Path) -> Option<Arc<Snapshot>> {
    let poller = locked(&POLLERS).get(location)?.upgrade()?;
    locked(&poller.latest).clone()
}

pub struct Snapshots;

impl Source for Snapshots {
    fn accepts(&self, location: &Location) -> bool {
        location.name().as_os_str().as_encoded_bytes().starts_with(SNAPSHOT_SCHEME.as_bytes())
    }

    fn list(&self, start: &Path, listing: &mut Listing) -> Result<()> {
        listing
            .scan
            .files
            .extend(latest(listing.base).map(|latest| (start.to_owned(), latest.stamp)));
        Ok(())
    }

    fn stamp(&self, location: &Location) -> Result<Option<Stamp>> {
        Ok(latest(location.name()).map(|latest| latest.stamp))
    }

    fn open(&self, location: &Location) -> io::Result<Arc<dyn InputFile>> {
        Ok(latest(location.name()).ok_or(io::ErrorKind::NotFound)?)
    }

    fn locate(&self, poller: &Path, _: &Path) -> Location {
        Location::given(poller)
    }

    /// A snapshot that could not be taken has a message of its own.
    fn exists(&self, _: &Location) -> Result<bool> {
        Ok(true)
    }
}
