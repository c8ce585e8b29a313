//! Lists the locations that a job writes: its sinks, archives, rejects and state. Scans are given
//! this list, so a job never reads its own output.

use std::path::{Path, PathBuf};

use crate::plan::topology::{After, Graph};
use crate::storage::location::Location;
use crate::storage::sinks::Sinks;
use crate::storage::sources::OwnLocation;

/// Lists the locations that the job itself writes. A scan skips the `silent` ones, and reports the
/// others as conflicts.
pub(super) fn own_locations(
    graph: &Graph,
    base: &Path,
    sinks: &Sinks,
    silent: impl Iterator<Item = PathBuf>,
) -> Vec<OwnLocation> {
    let own = |location: &Location, samples, node| OwnLocation {
        location: location.resolved(),
        samples,
        node,
    };
    let mut locations: Vec<OwnLocation> =
        silent.map(|path| own(&Location::given(path), Vec::new(), None)).collect();
    for (node, sink) in sinks.destinations() {
        let part = sample_part(graph, node);
        let samples = Vec::from_iter(sink.kind.has_parts().then_some(part));
        if let Some(location) = sink.location.as_ref().filter(|_| !sink.name.is_empty()) {
            locations.push(own(location, samples, Some(node)));
        }
    }
    for (node, _, source) in graph.sources() {
        if let After::Archive(folder) = &source.after {
            let names = source.paths.iter().filter_map(|path| Path::new(&path.value).file_name());
            let samples = names.map(|name| name.to_string_lossy().into_owned()).collect();
            locations.push(own(&Location::new(base, folder), samples, Some(node)));
        }
    }
    locations
}

/// Makes up a name like those of a sink's parts, to test patterns against before any part exists.
pub(super) fn sample_part(graph: &Graph, sink: usize) -> String {
    let sink = graph.sink(sink);
    "x=1/".repeat(sink.partition_by.len()) + "part-0." + &sink.write.extension()
}
