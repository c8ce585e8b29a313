//! A topology with its settings: where everything lies on this machine.

mod builder;
mod code;

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use builder::Builder;

use crate::error::{Error, Result};
use crate::format::{Limits, ReadOptions};
use crate::ops::spill::Budget;
use crate::plan::problem::{Document, Problem};
use crate::plan::topology::{After, Graph, Node, Source};
use crate::plan::{Columns, Mode, Plan};
use crate::protocol::outputs::PlaceKind;
use crate::protocol::pattern::{Reach, Selection};
use crate::protocol::{FileKey, Stamp};
use crate::storage::input::stamp_at;
use crate::storage::output::Place;
use crate::storage::scan::{OwnPlace, Scanner};
use crate::storage::state::StateFolder;
use crate::storage::temp::TempFolder;
use crate::storage::{disk, memory};

/// Far above any topology that a person writes, and far below a data file given by mistake.
const MAX_TOPOLOGY_BYTES: u64 = 4 << 20;

/// Sources, joins, maps, aggregates and sinks, as written in TOML.
///
/// Its mistakes are reported, all at once, by [`check`](crate::check) and by whatever runs it.
#[derive(Clone, Debug)]
pub struct Topology {
    graph: Arc<Graph>,
    base: PathBuf,
    file: Option<PathBuf>,
}

impl Topology {
    /// Paths in it are relative to the file. State and rejects lie beside it.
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

    /// Paths in it are relative to `base`. Rejected rows are logged, and `watch` needs
    /// [`Settings::state`].
    pub fn from_text(text: &str, base: impl AsRef<Path>) -> Self {
        Self::parse(
            Document { name: "topology".into(), text: text.to_owned() },
            base.as_ref(),
            None,
        )
    }

    fn parse(document: Document, base: &Path, file: Option<PathBuf>) -> Self {
        let graph = Graph::parse(document, &|name| std::env::var(name).ok());
        Self { graph: Arc::new(graph), base: base.to_owned(), file }
    }

    /// The JSON Schema of a topology's TOML, for editors.
    pub fn json_schema() -> String {
        crate::plan::topology::schema::json_schema()
    }

    /// Whether a sink writes to standard output.
    pub fn prints(&self) -> bool {
        self.graph.sinks().any(|(.., sink)| sink.target == PlaceKind::Stdout)
    }

    /// The folder that rejected rows are written to.
    pub fn rejects_folder(&self) -> Option<PathBuf> {
        self.file.as_ref().map(|file| file.with_extension("rejects"))
    }
}

/// How a job runs. None of these changes its result.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// By default, one for each core.
    pub workers: NonZero<usize>,
    /// The bytes of memory to keep within. State that does not fit goes to disk. By default, half of
    /// what the machine or the container has.
    pub memory: Option<usize>,
    /// By default `T.state`, beside `T.toml`.
    pub state: Option<PathBuf>,
    pub limits: Limits,
    /// In `watch`, how many pairs one key may make in one commit.
    pub max_pairs: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            workers: std::thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN),
            memory: None,
            state: None,
            limits: Limits::default(),
            max_pairs: 100_000_000,
        }
    }
}

impl Settings {
    /// With that many workers, and at least one.
    pub fn with_workers(mut self, workers: usize) -> Self {
        self.workers = NonZero::new(workers).unwrap_or(NonZero::<usize>::MIN);
        self
    }

    /// With that folder for the state of `watch`.
    pub fn with_state(mut self, folder: impl Into<PathBuf>) -> Self {
        self.state = Some(folder.into());
        self
    }

    /// With that many bytes of memory.
    pub fn with_memory(mut self, bytes: usize) -> Self {
        self.memory = Some(bytes);
        self
    }

    /// The least [`Settings::memory`] that can be kept to. With less, results are the same, but the
    /// process takes about this much.
    pub fn least_memory(&self) -> usize {
        Budget::floor(self.workers.get())
    }

    fn budget(&self, graph: &Graph, temporary: PathBuf) -> Budget {
        let total = self.memory.unwrap_or_else(|| memory::available() / 2);
        let holders = graph.nodes.iter().filter(|node| node.holds_rows()).count();
        Budget::new(total, self.workers.get(), holders, Arc::new(TempFolder(temporary)))
    }
}

/// A source, and the means to find its files.
pub struct Feed {
    pub node: usize,
    pub name: String,
    pub source: Source,
    pub options: Arc<ReadOptions>,
    pub scanner: Scanner,
}

impl Feed {
    pub fn key(&self, name: &Path) -> FileKey {
        FileKey { name: name.into(), source: self.name.clone() }
    }

    /// `run` needs each path to name something. `files` are those that a scan found.
    pub fn require_input(&self, files: &[(PathBuf, Stamp)]) -> Result<()> {
        for (pattern, written) in self.scanner.selection.patterns.iter().zip(&self.source.paths) {
            let path = self.scanner.path(pattern.root());
            let cause = if pattern.is_glob() {
                let matches_any =
                    files.iter().any(|(name, _)| pattern.reach(name) == Reach::Inside);
                (!matches_any).then(|| format!("no file matches {}", written.value))
            } else {
                let exists = path == Path::new("-") || stamp_at(&path).is_some();
                (!exists).then(|| format!("{} does not exist", path.display()))
            };
            if let Some(cause) = cause {
                return Err(Error::NoInput { source_name: self.name.clone(), cause });
            }
        }
        Ok(())
    }
}

pub struct Job {
    pub graph: Arc<Graph>,
    pub base: PathBuf,
    pub settings: Settings,
    /// By source's name.
    pub feeds: BTreeMap<String, Feed>,
    /// By sink's node.
    pub places: BTreeMap<usize, Place>,
    pub rejects: Option<Place>,
    state: Option<StateFolder>,
}

impl Job {
    pub fn new(topology: &Topology, settings: &Settings) -> Self {
        let Topology { graph, base, file } = topology.clone();
        let state =
            settings.state.clone().or(file.as_ref().map(|file| file.with_extension("state")));
        let place =
            |name: &str, kind| Place::new(&base, state.as_deref().unwrap_or(&base), name, kind);
        let places: BTreeMap<_, _> =
            graph.sinks().map(|(node, _, sink)| (node, place(&sink.path, sink.target))).collect();
        let rejects = topology
            .rejects_folder()
            .and_then(|folder| Some(place(folder.file_name()?.to_str()?, PlaceKind::Folder)));

        let silent = [file, state.clone(), topology.rejects_folder()].into_iter().flatten();
        let own = own_places(&graph, &base, &places, silent);
        // Every worker may be surveying a file.
        let kept_text = settings.budget(&graph, PathBuf::new()).kept_bytes() / settings.workers;
        let record_bytes = settings.limits.record_bytes.min(Limits::MOST_RECORD_BYTES);
        let limits = Limits { record_bytes, kept_text, ..settings.limits };
        let feed = |(node, written, source): (usize, &Node, &Source)| {
            let paths = source.paths.iter().map(|path| path.as_str());
            let selection = Selection::new(paths, &source.exclude, source.readiness.marker.clone());
            let options = Arc::new(ReadOptions { limits, ..source.read.clone() });
            let scanner = Scanner::new(&base, selection, own.clone());
            let name = written.name.clone();
            (name.clone(), Feed { node, name, source: source.clone(), options, scanner })
        };
        let feeds = graph.sources().map(feed).collect();
        let (settings, state) = (settings.clone(), state.map(StateFolder::new));
        Self { graph, base, settings, feeds, places, rejects, state }
    }

    pub fn state(&self) -> Result<&StateFolder> {
        self.state.as_ref().ok_or_else(|| {
            Error::Usage("a topology that is not a file needs `state` in its settings".into())
        })
    }

    pub fn plan(&self, columns: &Columns, mode: Mode) -> Result<Arc<Plan>> {
        Ok(Arc::new(Plan::new(&self.graph, columns, mode, self.settings.max_pairs)?))
    }

    pub fn budget(&self, mode: Mode) -> Budget {
        let state = self.state.as_ref().filter(|_| mode == Mode::Watch);
        let temporary = state.map_or_else(std::env::temp_dir, |state| state.path().to_owned());
        self.settings.budget(&self.graph, temporary)
    }

    pub fn refuse(&self, problems: Vec<Problem>) -> Result<()> {
        if problems.is_empty() { Ok(()) } else { Err(self.graph.report(problems).into()) }
    }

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
fn own_places(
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
            places.push(own(&base.join(folder), samples, Some(node)));
        }
    }
    places
}
