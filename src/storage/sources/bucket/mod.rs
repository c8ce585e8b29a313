//! Objects in S3 buckets. An object is known by its key and its ETag, and every read names that
//! ETag, so an upload during the reading cannot mix two versions.

mod remove;

use std::io;
use std::path::Path;
use std::sync::Arc;

use super::interface::{InputFile, RemovalOutcome, RemovalRequest, Source};
use super::listing::{Listing, OwnLocation};
use crate::error::Result;
use crate::protocol::Stamp;
use crate::storage::bucket::download::Download;
use crate::storage::bucket::{ObjectUrl, objects};
use crate::storage::location::Location;

pub struct Buckets;

fn url_of(location: &Location) -> &ObjectUrl {
    location.in_bucket().expect("this source accepts only URLs")
}

impl Source for Buckets {
    fn accepts(&self, location: &Location) -> bool {
        location.in_bucket().is_some()
    }

    fn list(&self, start: &Path, listing: &mut Listing) -> Result<()> {
        let location = Location::given(start);
        let (start, own) = (location.name(), listing.own);
        // After one failure, each further request would only wait out its retries.
        if listing.scan.failure.is_some()
            || listing.is_own(start, start)
            || listing.scan.skips_files
        {
            return Ok(());
        }
        let is_input = |listing: &Listing, name: &Path| {
            let is_state =
                |own: &OwnLocation| own.node.is_none() && name.starts_with(own.location.name());
            listing.is_input(name) && !own.iter().any(is_state)
        };
        // The listing goes first, since only its failure says what is wrong.
        objects::walk(url_of(&location), |object, stamp| {
            if is_input(listing, object.name()) {
                listing.scan.files.push((object.name().to_owned(), stamp));
            }
        })?;
        if is_input(listing, start) {
            listing
                .scan
                .files
                .extend(self.stamp(&location)?.map(|stamp| (start.to_owned(), stamp)));
        }
        Ok(())
    }

    fn stamp(&self, location: &Location) -> Result<Option<Stamp>> {
        Ok(objects::head(url_of(location))?.map(|object| object.stamp()))
    }

    fn open(&self, location: &Location) -> io::Result<Arc<dyn InputFile>> {
        Ok(Arc::new(Download::open(url_of(location))?))
    }

    fn remove(&self, request: &RemovalRequest) -> Result<RemovalOutcome> {
        remove::remove(url_of(request.input), request)
    }
}

impl InputFile for Download {
    fn stamp(&self) -> io::Result<Stamp> {
        self.pinned_stamp()
    }

    /// An object appears only once its upload is complete.
    fn has_writer(&self) -> Option<bool> {
        Some(false)
    }
}
