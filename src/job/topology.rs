//! The public handle on a parsed topology. Parsing never fails: mistakes are kept, and are reported
//! together with those that planning finds.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::plan::problem::Document;
use crate::plan::topology::Graph;
use crate::protocol::outputs::SinkKind;
use crate::storage::sinks;

/// The limit is far above any topology that a person writes, and far below a data file that is
/// given by mistake.
const MAX_TOPOLOGY_BYTES: u64 = 4 << 20;

/// Sources, joins, maps, aggregates and sinks, as written in TOML.
///
/// A topology's mistakes are reported, all at once, by [`check`](crate::check) and by whatever runs it.
#[derive(Clone, Debug)]
pub struct Topology {
    pub(super) graph: Arc<Graph>,
    pub(super) base: PathBuf,
    pub(super) file: Option<PathBuf>,
}

impl Topology {
    /// Reads a topology file. Paths are relative to that file, and the state and the rejects lie
    /// beside it.
    pub fn from_path(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let unusable = |reason: &dyn std::fmt::Display| {
            Error::Usage(format!("cannot read the topology {}: {reason}", path.display()))
        };
        if path.metadata().map_err(|error| unusable(&error))?.len() > MAX_TOPOLOGY_BYTES {
            return Err(unusable(&"it is over 4 MiB; is it a data file?"));
        }
        let bytes = std::fs::read(path).map_err(|error| unusable(&error))?;
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        if is_malformed {
            return Err(unusable(&"it is not valid UTF-8; save it in that encoding"));
        }
        let document = Document { name: path.display().to_string(), text: text.into_owned() };
        Ok(Self::parse(document, path.parent().unwrap_or(Path::new("")), Some(path.to_owned())))
    }

    /// Parses a topology whose paths are relative to `base`. Rejected rows are logged, and `watch`
    /// needs [`crate::Settings::state`].
    pub fn from_text(text: &str, base: impl AsRef<Path>) -> Self {
        Self::parse(
            Document { name: "topology".into(), text: text.to_owned() },
            base.as_ref(),
            None,
        )
    }

    pub(super) fn parse(document: Document, base: &Path, file: Option<PathBuf>) -> Self {
        let graph = Graph::parse(document, &|name| std::env::var(name).ok(), &sinks::syntax());
        Self { graph: Arc::new(graph), base: base.to_owned(), file }
    }

    /// The JSON Schema of a topology's TOML, for editors.
    pub fn json_schema() -> String {
        crate::plan::topology::schema::json_schema(&sinks::syntax())
    }

    /// Whether a sink writes to standard output.
    pub fn prints(&self) -> bool {
        self.graph.sinks().any(|(.., sink)| sink.kind == SinkKind::Stdout)
    }

    /// The folder that rejected rows are written to.
    pub fn rejects_folder(&self) -> Option<PathBuf> {
        self.file.as_ref().map(|file| file.with_extension("rejects"))
    }
}
