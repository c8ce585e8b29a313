//! Finds the paths of a job that would get in each other's way: a sink that a source would read, two
//! sinks in one place, an archive that others write to, and a state among other files.

use std::path::{Path, PathBuf};

use super::own_locations::sample_part;
use super::{Job, JobSource};
use crate::error::{Error, Result};
use crate::format::Format;
use crate::plan::Mode;
use crate::plan::problem::Problem;
use crate::plan::topology::After;
use crate::protocol::outputs::SinkKind;
use crate::protocol::pattern::Pattern;
use crate::storage::location::Location;
use crate::storage::sinks::Destination;
use crate::storage::state::StateFolder;

impl Job {
    /// Finds the overlaps that the paths alone show. Only a scan can find a [`Job::loop_problem`].
    pub fn overlaps(&self, mode: Mode) -> Vec<Problem> {
        let mut problems = [self.shared_sinks(), self.misused_pipes(mode)].concat();
        if mode == Mode::Watch {
            problems.extend(self.sources.values().filter_map(|source| self.shared_archive(source)));
        }
        problems
    }

    fn misused_pipes(&self, mode: Mode) -> Vec<Problem> {
        let problem = |(node, sink): (usize, &Destination)| {
            let reason = match mode {
                _ if sink.kind != SinkKind::Pipe => return None,
                Mode::Watch => "`watch` cannot write to one",
                Mode::Run if self.settings.processes() > 1 => "a cluster cannot write to one",
                Mode::Run if self.graph.sink(node).partition_by.is_empty() => return None,
                Mode::Run => "`partition_by` needs a folder",
            };
            let message = format!("{} is a pipe or a device, and {reason}", sink.name);
            let help = "write to a file or a folder, or to `-` and redirect standard output";
            Some(Problem::at(self.graph.nodes[node].span_of("path"), message).help(help))
        };
        self.sinks.destinations().filter_map(problem).collect()
    }

    /// A rebuild takes every file in a source's archive that the source would have read for its own.
    fn shared_archive(&self, source: &JobSource) -> Option<Problem> {
        let archive = self.archive(source)?;
        let takes = |folder: &Location, name: &Path| {
            folder
                .join(name)
                .name()
                .strip_prefix(archive.name())
                .is_ok_and(|within| source.would_read(within))
        };
        let shares_archive = |other: &&JobSource| {
            // Sources that share a root both read any file that both would take.
            let has_same_roots =
                other.roots().eq(source.roots()) && self.archive(other).as_ref() == Some(&archive);
            let folder = self.archive(other).filter(|_| !has_same_roots);
            folder.is_some_and(|folder| other.sample_names().any(|name| takes(&folder, &name)))
        };
        let is_writer = |&(node, sink): &(usize, &Destination)| match resolved(sink) {
            Some(folder) if sink.kind.has_parts() => {
                takes(&folder, Path::new(&sample_part(&self.graph, node)))
            }
            Some(file) => {
                takes(&file.parent(), Path::new(file.name().file_name().unwrap_or_default()))
            }
            None => false,
        };
        let other_writer = self.sources.values().find(shares_archive).map(|other| other.node);
        let other_writer = other_writer
            .or_else(|| self.sinks.destinations().find(is_writer).map(|(node, _)| node))?;
        let (node, other_writer) =
            (&self.graph.nodes[source.node], &self.graph.nodes[other_writer].title);
        let message = format!("[{other_writer}] also writes to the archive of [{}]", node.title);
        Some(Problem::at(node.span_of("after"), message).help(
            "a rebuild could not tell their files apart; give the source an archive of its own, \
             such as a new folder beside that one",
        ))
    }

    fn archive(&self, source: &JobSource) -> Option<Location> {
        let After::Archive(folder) = &source.config.after else { return None };
        Some(Location::new(&self.base, folder).resolved())
    }

    /// Refuses a state folder that would hide inputs from a scan, or in which joinflow could remove
    /// files that are not its own.
    pub fn require_own_state(&self) -> Result<()> {
        let state = self.state()?;
        let (folder, foreign) = (state.location().resolved(), state.foreign_names()?);
        let hides_inputs = |source: &&JobSource| {
            let mut roots = source.roots().map(|root| source.scanner.locate(root).resolved());
            let is_input = |name: &Path| source.scanner.name_of(&folder.join(name)).is_some();
            match state.is_remote() {
                true if roots.clone().any(|root| root.starts_with(&folder)) => true,
                _ => {
                    roots.clone().any(|root| root == folder)
                        || roots.any(|root| folder.starts_with(&root))
                            && foreign.iter().any(|name| is_input(Path::new(name)))
                }
            }
        };
        let is_archive =
            |source: &&JobSource| self.archive(source).is_some_and(|it| folder.starts_with(&it));
        let reason = if let Some(source) = self.sources.values().find(hides_inputs) {
            format!("source `{}` reads it", source.name)
        } else if let Some(source) = self.sources.values().find(is_archive) {
            format!("source `{}` archives its files there", source.name)
        } else if self
            .sinks
            .all()
            .any(|sink| resolved(sink.destination()).as_ref() == Some(&folder))
        {
            "output is written there".into()
        } else if let Some(name) = foreign.iter().find(|name| StateFolder::is_reserved(name)) {
            format!("it has a `{name}` that joinflow did not write")
        } else {
            return Ok(());
        };
        Err(Error::Usage(format!(
            "cannot keep the state in {}: {reason}; give `--state` a folder of its own",
            state.path().display()
        )))
    }

    fn shared_sinks(&self) -> Vec<Problem> {
        let named: Vec<_> =
            self.sinks.destinations().filter(|(_, sink)| !sink.name.is_empty()).collect();
        let mut problems = Vec::new();
        for (index, &(node, sink)) in named.iter().enumerate() {
            let other_writer =
                named[..index].iter().find(|(_, other)| covers(sink, other) || covers(other, sink));
            let other_writer = match other_writer {
                Some((first, _)) => format!("[{}]", self.graph.nodes[*first].title),
                None if self
                    .sinks
                    .rejects
                    .iter()
                    .any(|rejects| covers(rejects.destination(), sink)) =>
                {
                    "the rejects".into()
                }
                None => continue,
            };
            let written = &self.graph.nodes[node];
            let problem = Problem::at(
                written.span_of("path"),
                format!("[{}] writes to the same place as {other_writer}", written.title),
            );
            problems.push(problem.help(
                "give each sink a path of its own; to merge rows, use a map with several inputs",
            ));
        }
        problems
    }

    /// Describes a source that would read what the node `writer` writes.
    pub fn loop_problem(&self, source: &JobSource, writer: usize) -> Problem {
        let writer = &self.graph.nodes[writer];
        let (key, what) = if writer.is_sink() { ("path", "output") } else { ("after", "archive") };
        Problem::at(writer.span_of(key), format!("source `{}` would read the {what} of [{}]", source.name, writer.title))
            .help(format!("put the {what} outside the source's `path`, links included, or list it in the source's `exclude`"))
    }
}

fn resolved(sink: &Destination) -> Option<Location> {
    sink.location.as_ref().map(Location::resolved)
}

/// Whether `inner` is `outer`, or lies in what could be one of its partitions.
fn covers(outer: &Destination, inner: &Destination) -> bool {
    let (Some(folder), Some(within)) = (resolved(outer), resolved(inner)) else {
        return outer.kind == inner.kind && outer.name == inner.name;
    };
    let first = within.name().strip_prefix(folder.name()).map(|below| below.iter().next());
    first.is_ok_and(|name| name.is_none_or(|name| name.as_encoded_bytes().contains(&b'=')))
}

impl JobSource {
    fn roots(&self) -> impl Iterator<Item = &Path> + Clone {
        self.scanner.selection.patterns.iter().map(Pattern::root)
    }

    /// Whether a path names one file. Before that exists, only its extension can tell.
    fn is_file(&self, pattern: &Pattern) -> bool {
        let root = self.scanner.locate(pattern.root());
        let found = root.on_disk().and_then(|path| path.metadata().ok());
        !pattern.is_glob()
            && found.map_or(Format::from_path(&root.to_string()).is_some(), |it| it.is_file())
    }

    /// Makes up names like those that the source's files get in its archive. A glob stands for
    /// itself.
    fn sample_names(&self) -> impl Iterator<Item = PathBuf> {
        self.scanner.selection.patterns.iter().zip(&self.config.paths).map(|(pattern, written)| {
            let name = Path::new(&written.value).file_name();
            name.filter(|_| pattern.is_glob() || self.is_file(pattern))
                .map_or("a.csv".into(), PathBuf::from)
        })
    }

    /// Whether the source would have read the file that has this name in its archive.
    fn would_read(&self, archived: &Path) -> bool {
        let selection = &self.scanner.selection;
        selection.patterns.iter().any(|pattern| match self.is_file(pattern) {
            true => pattern.root().file_name() == Some(archived.as_os_str()),
            false => selection.pattern_of(&pattern.root().join(archived)).is_some(),
        })
    }
}
