//! The public handle on a parsed topology. Parsing never fails: mistakes are kept, and are reported
//! together with those that planning finds.

use std::fs::File;
use std::io::Read;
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
        let text = read_text(path, MAX_TOPOLOGY_BYTES).map_err(|reason| {
            Error::Usage(format!("cannot read the topology {}: {reason}", path.display()))
        })?;
        let document = Document { name: path.display().to_string(), text };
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

    pub(crate) fn with_graph(&self, graph: &Arc<Graph>) -> Self {
        Self { graph: graph.clone(), ..self.clone() }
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

/// Reads a file that a person has written. Fails with the reason why it cannot be used.
pub(super) fn read_text(path: &Path, max_bytes: u64) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes));
    if read.map_err(|error| error.to_string())? as u64 > max_bytes {
        return Err(format!("it is over {} MiB; is it a data file?", max_bytes >> 20));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (_, _, true) => Err("it is not valid UTF-8; save it in that encoding".into()),
        (text, ..) => Ok(text.into_owned()),
    }
}
