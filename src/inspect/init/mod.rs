//! `init`: from sample files to a commented topology.
//!
//! `sources` sorts the files by their columns, `sample` reads their first rows, `keys` finds what
//! joins them, and `text` writes that down.

mod keys;
mod sample;
mod sources;
mod text;

use crate::error::Result;
use crate::job::{Settings, Topology};
use crate::plan::Mode;

/// A commented topology that joins the files at `paths`, ready for `run` and `watch`.
///
/// Each path is a folder, a file or a glob, and stands in the topology as it was given. The keys
/// are suggested by the columns' names and values, and `match` by whether a key is unique.
pub fn suggest(paths: &[&str], settings: &Settings) -> Result<String> {
    let sources = sources::find(paths, settings.limits)?;
    let text = text::write(&sources, &keys::chain(&sources));
    super::check(&Topology::from_text(&text, ""), settings, Mode::Watch)?;
    Ok(text)
}
