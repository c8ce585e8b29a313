//! The sinks of one job. [`Sinks::open`] is the one place that names every kind of sink.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::callback::Callback;
use super::file::File;
use super::folder::Folder;
use super::interface::{Destination, Sink};
use super::pipe::Pipe;
use super::stdout::Stdout;
use crate::plan::topology::Graph;
use crate::protocol::outputs::SinkKind;
use crate::storage::location::Location;

pub struct Sinks {
    graph: Arc<Graph>,
    /// The topology's folder.
    base: PathBuf,
    /// Where the sinks stage that have no folder of their own: the state, or for `run` a temporary one.
    state: Location,
    pub by_node: BTreeMap<usize, Arc<dyn Sink>>,
    pub rejects: Option<Arc<dyn Sink>>,
}

impl Sinks {
    /// `rejects` is the name of the folder for rejected rows, if there is one. Nothing is written yet.
    pub fn new(graph: &Arc<Graph>, base: PathBuf, state: Location, rejects: Option<&str>) -> Self {
        let mut sinks =
            Self { graph: graph.clone(), base, state, by_node: BTreeMap::new(), rejects: None };
        sinks.rejects = rejects.map(|name| sinks.open(name, SinkKind::Folder));
        sinks.by_node = graph
            .sinks()
            .map(|(node, _, sink)| (node, sinks.open(&sink.path, sink.kind)))
            .collect();
        sinks
    }

    /// The same sinks, with another folder in the place of the state.
    pub fn staging_in(&self, folder: Location) -> Self {
        let rejects = self.rejects.as_ref().map(|sink| sink.destination().name.as_str());
        Self::new(&self.graph, self.base.clone(), folder, rejects)
    }

    /// Sinks that take the same rows, and stage them below `folder` whatever their kind.
    pub fn redirected(&self, folder: &Path) -> Self {
        let mut sinks =
            Self::new(&self.graph, folder.into(), Location::given(folder), Some("rejects"));
        sinks.by_node = (self.destinations())
            .map(|(node, sink)| {
                let kind = if sink.kind == SinkKind::File { sink.kind } else { SinkKind::Folder };
                (node, sinks.open(&format!("sink-{node}"), kind))
            })
            .collect();
        sinks
    }

    fn open(&self, name: &str, kind: SinkKind) -> Arc<dyn Sink> {
        let (location, state) = (Location::new(&self.base, name), &self.state);
        match kind {
            SinkKind::Folder | SinkKind::File if Pipe::is_at(&location) => {
                self.open(name, SinkKind::Pipe)
            }
            SinkKind::Folder => Arc::new(Folder::new(name, location)),
            SinkKind::File => Arc::new(File::new(name, location)),
            SinkKind::Pipe => Arc::new(Pipe::new(name, location.name(), state)),
            SinkKind::Stdout => Arc::new(Stdout::new(state)),
            SinkKind::Callback => Arc::new(Callback::new(name, &self.graph.code, state)),
        }
    }

    /// The sink that a manifest names, which an edit may since have taken out of the topology.
    pub fn find(&self, name: &str, kind: SinkKind) -> Arc<dyn Sink> {
        let is_it = |sink: &&Arc<dyn Sink>| {
            sink.destination().name == name && sink.destination().kind == kind
        };
        self.all().find(is_it).cloned().unwrap_or_else(|| self.open(name, kind))
    }

    /// The topology's sinks, and the folder for rejects.
    pub fn all(&self) -> impl Iterator<Item = &Arc<dyn Sink>> {
        self.by_node.values().chain(&self.rejects)
    }

    pub fn destinations(&self) -> impl Iterator<Item = (usize, &Destination)> {
        self.by_node.iter().map(|(&node, sink)| (node, sink.destination()))
    }
}
