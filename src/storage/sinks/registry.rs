//! The sinks of one job. A kind of sink is registered in [`KEYED`], and nowhere else.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::delta::Delta;
use super::file::File;
use super::folder::Folder;
use super::interface::{Destination, Environment, KeyedKind, Sink};
use super::pipe::Pipe;
use super::stdout::Stdout;
use crate::error::{Error, Result};
use crate::plan::topology::{Graph, SinkOptions, SinkSyntax};
use crate::protocol::outputs::SinkKind;
use crate::storage::location::Location;

/// The kinds that a topology chooses by a key. A `path` gives a folder, a Delta table, a file or standard
/// output.
const KEYED: &[KeyedKind] = &[
    super::callback::KIND,
    super::command::KIND,
    #[cfg(feature = "postgres")]
    super::postgres::KIND,
];

/// Gives what the parser of topologies has to know of the kinds.
pub fn syntax() -> Vec<SinkSyntax> {
    KEYED.iter().map(|kind| kind.syntax).collect()
}

/// Gives `None` for a key that this build does not have.
fn open(
    name: &str,
    kind: &SinkKind,
    options: &SinkOptions,
    environment: &Environment,
) -> Option<Arc<dyn Sink>> {
    let (location, state) = (Location::new(&environment.base, name), &environment.state);
    Some(match kind {
        SinkKind::Folder | SinkKind::File if Pipe::is_at(&location) => {
            return open(name, &SinkKind::Pipe, options, environment);
        }
        SinkKind::Folder => Arc::new(Folder::new(name, location)),
        SinkKind::Delta => Arc::new(Delta::new(name, location)),
        SinkKind::File => Arc::new(File::new(name, location)),
        SinkKind::Pipe => Arc::new(Pipe::new(name, location.name(), state)),
        SinkKind::Stdout => Arc::new(Stdout::new(state)),
        SinkKind::Keyed(key) => {
            (KEYED.iter().find(|kind| kind.syntax.key == key)?.open)(name, options, environment)
        }
    })
}

pub struct Sinks {
    graph: Arc<Graph>,
    environment: Environment,
    pub by_node: BTreeMap<usize, Arc<dyn Sink>>,
    pub rejects: Option<Arc<dyn Sink>>,
    /// The ends have refused this many rows of this job, after those were committed.
    pub refused: AtomicU64,
}

impl Sinks {
    /// `rejects` is the name of the folder for rejected rows, if there is one. Nothing is written yet.
    pub fn new(graph: &Arc<Graph>, base: PathBuf, state: Location, rejects: Option<&str>) -> Self {
        let environment = Environment { base, state, code: graph.code.clone() };
        let rejects = rejects.and_then(|name| open(name, &SinkKind::Folder, &None, &environment));
        let by_node = graph.sinks().map(|(node, _, sink)| {
            let opened = open(&sink.path, &sink.kind, &sink.options, &environment);
            (node, opened.expect("the parser chooses only registered kinds"))
        });
        Self {
            by_node: by_node.collect(),
            graph: graph.clone(),
            environment,
            rejects,
            refused: AtomicU64::new(0),
        }
    }

    /// The same sinks, with another folder in the place of the state.
    pub fn staging_in(&self, folder: Location) -> Self {
        let rejects = self.rejects.as_ref().map(|sink| sink.destination().name.as_str());
        Self::new(&self.graph, self.environment.base.clone(), folder, rejects)
    }

    /// Sinks that take the same rows, and stage them below `folder` whatever their kind.
    pub fn redirected(&self, folder: &Path) -> Self {
        let mut sinks =
            Self::new(&self.graph, folder.into(), Location::given(folder), Some("rejects"));
        for (node, sink) in self.destinations() {
            let name = format!("sink-{node}");
            let location = Location::new(folder, &name);
            let stand_in: Arc<dyn Sink> = match sink.kind {
                SinkKind::File => Arc::new(File::new(&name, location)),
                _ => Arc::new(Folder::new(&name, location)),
            };
            sinks.by_node.insert(node, stand_in);
        }
        sinks
    }

    /// The sink that a manifest names, which an edit may since have taken out of the topology.
    pub fn find(&self, name: &str, kind: &SinkKind) -> Result<Arc<dyn Sink>> {
        let is_it = |sink: &&Arc<dyn Sink>| {
            sink.destination().name == name && sink.destination().kind == *kind
        };
        let found = self.all().find(is_it).cloned();
        found.or_else(|| open(name, kind, &None, &self.environment)).ok_or_else(|| {
            let reason = "this build of joinflow lacks that kind of sink; use the one that wrote \
                the state";
            Error::Unwritable { place: name.into(), reason: reason.into() }
        })
    }

    /// The topology's sinks, and the folder for rejects.
    pub fn all(&self) -> impl Iterator<Item = &Arc<dyn Sink>> {
        self.by_node.values().chain(&self.rejects)
    }

    pub fn destinations(&self) -> impl Iterator<Item = (usize, &Destination)> {
        self.by_node.iter().map(|(&node, sink)| (node, sink.destination()))
    }
}

#[cfg(test)]
mod tests {
    use crate::plan::topology::schema::json_schema;

    #[test]
    fn the_manual_describes_the_keys_of_every_kind() {
        let schema = json_schema(&super::syntax());
        assert!(schema.contains(r#""callback""#) && !schema.contains(r#""description": """#));
    }
}
