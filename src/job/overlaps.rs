//! Finds a sink that a source would read, and two sinks in one place.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Feed, Job};
use crate::plan::problem::Problem;
use crate::plan::topology::{After, Graph};
use crate::protocol::address::locate;
use crate::protocol::outputs::PlaceKind;
use crate::storage::disk;
use crate::storage::output::Place;
use crate::storage::scan::OwnPlace;

impl Job {
    pub fn shared_places(&self) -> Vec<Problem> {
        let named: Vec<_> =
            self.places.iter().filter(|(_, place)| !place.name.is_empty()).collect();
        let mut problems = Vec::new();
        for (index, &(&node, place)) in named.iter().enumerate() {
            let rival = named[..index]
                .iter()
                .find(|(_, other)| covers(place, other) || covers(other, place));
            let rival = match rival {
                Some((first, _)) => format!("[{}]", self.graph.nodes[**first].title),
                None if self.rejects.iter().any(|rejects| covers(rejects, place)) => {
                    "the rejects".into()
                }
                None => continue,
            };
            let sink = &self.graph.nodes[node];
            let problem = Problem::at(
                sink.place_of("path"),
                format!("[{}] writes to the same place as {rival}", sink.title),
            );
            problems.push(problem.help(
                "give each sink a path of its own; to merge rows, use a map with several inputs",
            ));
        }
        problems
    }

    /// For a scan that found that `feed` would read what `writer` writes.
    pub fn loop_problem(&self, feed: &Feed, writer: usize) -> Problem {
        let writer = &self.graph.nodes[writer];
        let (key, what) = if writer.is_sink() { ("path", "output") } else { ("after", "archive") };
        Problem::at(writer.place_of(key), format!("source `{}` would read the {what} of [{}]", feed.name, writer.title))
            .help(format!("put the {what} outside the source's `path`, links included, or list it in the source's `exclude`"))
    }
}

/// Whether `inner` is `outer`, or lies in what could be one of its partitions.
fn covers(outer: &Place, inner: &Place) -> bool {
    if !outer.kind.is_on_disk() || !inner.kind.is_on_disk() {
        return outer.kind == inner.kind && outer.name == inner.name;
    }
    let (outer, inner) = (disk::resolved(&outer.path), disk::resolved(&inner.path));
    let first = inner.strip_prefix(outer).map(|below| below.iter().next());
    first.is_ok_and(|name| name.is_none_or(|name| name.as_encoded_bytes().contains(&b'=')))
}

/// Where the job itself writes. A scan passes over the `silent` places, and reports the others.
pub(super) fn own_places(
    graph: &Graph,
    base: &Path,
    sinks: &BTreeMap<usize, Place>,
    silent: impl Iterator<Item = PathBuf>,
) -> Vec<OwnPlace> {
    let own = |path: &Path, samples, node| OwnPlace { path: disk::resolved(path), samples, node };
    let mut places: Vec<OwnPlace> = silent.map(|path| own(&path, Vec::new(), None)).collect();
    for (&node, place) in sinks {
        let sink = graph.sink(node);
        let part = "x=1/".repeat(sink.partition_by.len()) + "part-0." + &sink.write.extension();
        let samples = Vec::from_iter((place.kind == PlaceKind::Folder).then_some(part));
        if place.kind.is_on_disk() && !place.name.is_empty() {
            places.push(own(&place.path, samples, Some(node)));
        }
    }
    for (node, _, source) in graph.sources() {
        if let After::Archive(folder) = &source.after {
            let names = source.paths.iter().filter_map(|path| Path::new(&path.value).file_name());
            let samples = names.map(|name| name.to_string_lossy().into_owned()).collect();
            places.push(own(&locate(base, folder), samples, Some(node)));
        }
    }
    places
}
