//! A job is a topology with its settings, and with every path resolved to a source, a sink or the
//! state. Making one reads no row and writes nothing, so commands that only inspect can make one too.

mod builder;
mod cluster;
mod code;
mod overlaps;
mod own_locations;
mod pruning;
mod queries;
mod reversal;
mod settings;
mod source;
mod topology;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

pub use builder::Builder;
pub use cluster::Cluster;
use pruning::PartitionPruner;
pub use queries::{Awaited, Purpose, query_tables, read_query};
pub use settings::Settings;
pub use source::{JobSource, read_header};
pub use topology::Topology;

use crate::error::{Error, Result};
use crate::format::{Limits, ReadOptions};
use crate::ops::shared::spill::Budget;
use crate::plan::problem::Problem;
use crate::plan::topology::{Graph, Node, Source};
use crate::plan::{Columns, Mode, Plan};
use crate::protocol::address;
use crate::protocol::outputs::Token;
use crate::protocol::pattern::Selection;
use crate::storage::location::Location;
use crate::storage::sinks::{Sinks, Tally};
use crate::storage::sources::{self, Scanner};
use crate::storage::state::StateFolder;

pub struct Job {
    pub graph: Arc<Graph>,
    pub base: PathBuf,
    /// The topology was read from this file.
    pub file: Option<PathBuf>,
    pub settings: Settings,
    /// The sources are keyed by name.
    pub sources: BTreeMap<String, JobSource>,
    pub sinks: Sinks,
    /// A query has yet to be compiled, so the job must not run.
    pub awaited: Option<Awaited>,
    state: Option<StateFolder>,
}

impl Job {
    /// The topology must have no queries. [`Job::open`] compiles those.
    pub fn new(topology: &Topology, settings: &Settings) -> Self {
        let Topology { graph, base, file } = topology.clone();
        let state =
            settings.state.clone().or(file.as_ref().map(|file| file.with_extension("state")));
        let rejects = topology.rejects_folder();
        let rejects_name = rejects.as_deref().and_then(|folder| folder.file_name()?.to_str());
        let staging = Location::given(state.as_deref().unwrap_or(&base));
        let sinks = Sinks::new(&graph, base.clone(), staging, rejects_name);

        let silent = [file.clone(), state.clone(), rejects].into_iter().flatten();
        let own = own_locations::own_locations(&graph, &base, &sinks, silent);
        // The budget is divided, since every worker may be surveying a file at once.
        let kept_text = settings.budget(&graph, PathBuf::new()).kept_bytes() / settings.workers;
        let record_bytes = settings.limits.record_bytes.min(Limits::MOST_RECORD_BYTES);
        let window_bytes =
            (settings.total_memory() / 2 / settings.workers).max(Limits::LEAST_WINDOW_BYTES);
        let page_bytes = (settings.total_memory() / 4).max(record_bytes);
        let limits =
            Limits { record_bytes, kept_text, window_bytes, page_bytes, ..settings.limits };
        let expected = graph.expected_columns();
        let source = |(node, written, config): (usize, &Node, &Source)| {
            let paths = config.paths.iter().map(|path| path.as_str());
            let selection = Selection::new(paths, &config.exclude, config.readiness.marker.clone());
            let roots = selection.patterns.iter().map(|it| it.root().to_owned()).collect();
            let options = Arc::new(ReadOptions {
                limits,
                roots,
                expected: expected[node].clone(),
                ..config.read.clone()
            });
            let refresher = sources::refresher(&written.title, config);
            let mut scanner = Scanner::new(&base, selection, own.clone()).fetching_with(refresher);
            scanner.pruner =
                PartitionPruner::of(&written.name, config, &options).map(|it| Arc::new(it) as _);
            let name = written.name.clone();
            (name.clone(), JobSource { node, name, config: config.clone(), options, scanner })
        };
        let sources = graph.sources().map(source).collect();
        let (settings, state) =
            (settings.clone(), state.map(Location::given).map(StateFolder::new));
        Self { graph, base, file, settings, sources, sinks, awaited: None, state }
    }

    pub fn state(&self) -> Result<&StateFolder> {
        let state = self.state.as_ref().ok_or_else(|| {
            Error::Usage("a topology that is not a file needs `state` in its settings".into())
        })?;
        let checked = address::check(&state.path().to_string_lossy());
        checked.map(|()| state).map_err(|hint| Error::Usage(format!("cannot use `state`: {hint}")))
    }

    /// Gives the counts of each sink whose end has refused rows of the state with this token. The manifest
    /// lacks them, since an end sees its rows only after their commit.
    pub fn refusals(&self, token: Token) -> Result<Vec<(&Node, Tally)>> {
        let mut tallies = Vec::new();
        for (index, node, _) in self.graph.sinks().filter(|(.., sink)| sink.is_mirror()) {
            let tally = Tally::read(self.sinks.by_node[&index].destination(), token)?;
            tallies.extend(tally.map(|tally| (node, tally)));
        }
        Ok(tallies)
    }

    pub fn plan(&self, columns: &Columns, mode: Mode) -> Result<Arc<Plan>> {
        Ok(Arc::new(Plan::new(&self.graph, columns, mode, self.settings.max_pairs)?))
    }

    pub fn budget(&self, mode: Mode) -> Budget {
        let state = self.state.as_ref().filter(|state| mode == Mode::Watch && !state.is_remote());
        let temporary = state.map_or_else(std::env::temp_dir, |state| state.path().to_owned());
        self.settings.budget(&self.graph, temporary)
    }

    pub fn refuse(&self, problems: Vec<Problem>) -> Result<()> {
        if problems.is_empty() { Ok(()) } else { Err(self.graph.report(problems).into()) }
    }
}
