//! Standard input, which a topology writes as `-`, and other pipes. An input is proven before its
//! rows flow, so a pipe is first copied whole to a temporary file.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use super::interface::{InputFile, Source};
use super::listing::Listing;
use crate::error::Result;
use crate::protocol::Stamp;
use crate::storage::location::Location;
use crate::storage::pipe::widen;

pub const STANDARD_INPUT: &str = "-";

pub struct StandardInput;

impl Source for StandardInput {
    fn accepts(&self, location: &Location) -> bool {
        location.name() == Path::new(STANDARD_INPUT)
    }

    fn list(&self, _: &Path, _: &mut Listing) -> Result<()> {
        Ok(())
    }

    fn stamp(&self, _: &Location) -> Result<Option<Stamp>> {
        Ok(None)
    }

    fn open(&self, _: &Location) -> io::Result<Arc<dyn InputFile>> {
        widen(io::stdin());
        spool(io::stdin().lock())
    }

    fn exists(&self, _: &Location) -> Result<bool> {
        Ok(true)
    }

    fn is_stream(&self, _: &Location) -> bool {
        true
    }
}

pub fn spool(mut pipe: impl Read) -> io::Result<Arc<dyn InputFile>> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut pipe, &mut file)?;
    Ok(Arc::new(file))
}
