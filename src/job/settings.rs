//! The settings of a job, which say how it runs but never what it computes. They also fix the
//! memory budget that all operators share.

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;

use super::Cluster;
use crate::format::Limits;
use crate::ops::shared::spill::Budget;
use crate::plan::topology::Graph;
use crate::storage::memory;
use crate::storage::temp::TempFolder;

/// The settings say how a job runs. None of them changes its result.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The default is one worker for each core.
    pub workers: NonZero<usize>,
    /// The job keeps within this many bytes, and spills state that does not fit. The default is
    /// half of what the machine or the container has.
    pub memory: Option<usize>,
    /// The state's folder, or an `s3://` prefix. The default is `T.state`, beside `T.toml`.
    pub state: Option<PathBuf>,
    pub limits: Limits,
    /// In `watch`, how many pairs one key may make in one commit.
    pub max_pairs: u64,
    /// The other processes that share the job. `workers` and `memory` are then those of each.
    pub cluster: Option<Cluster>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            workers: std::thread::available_parallelism().unwrap_or(NonZero::<usize>::MIN),
            memory: None,
            state: None,
            limits: Limits::default(),
            max_pairs: 100_000_000,
            cluster: None,
        }
    }
}

impl Settings {
    /// Sets the number of workers, which is at least one.
    pub fn with_workers(mut self, workers: usize) -> Self {
        self.workers = NonZero::new(workers).unwrap_or(NonZero::<usize>::MIN);
        self
    }

    /// Sets the folder for the state of `watch`.
    pub fn with_state(mut self, folder: impl Into<PathBuf>) -> Self {
        self.state = Some(folder.into());
        self
    }

    /// Sets the memory budget, in bytes.
    pub fn with_memory(mut self, bytes: usize) -> Self {
        self.memory = Some(bytes);
        self
    }

    /// Makes this process a member of a cluster.
    pub fn with_cluster(mut self, cluster: Cluster) -> Self {
        self.cluster = Some(cluster);
        self
    }

    /// Whether this process finds the files and commits: it is alone, or the first of its cluster.
    pub fn leads(&self) -> bool {
        self.cluster.as_ref().is_none_or(|cluster| cluster.process() == 0)
    }

    pub(crate) fn processes(&self) -> usize {
        self.cluster.as_ref().map_or(1, |cluster| cluster.peers().len())
    }

    /// The least [`Settings::memory`] that can be kept to. With less, results are the same, but the
    /// process takes about this much.
    pub fn least_memory(&self) -> usize {
        Budget::floor(self.workers.get())
    }

    pub(crate) fn total_memory(&self) -> usize {
        self.memory.unwrap_or_else(|| memory::available() / 2)
    }

    pub(super) fn budget(&self, graph: &Graph, temporary: PathBuf) -> Budget {
        let total = self.total_memory();
        let holders = graph.nodes.iter().filter(|node| node.is_stateful()).count();
        Budget::new(total, self.workers.get(), holders, Arc::new(TempFolder(temporary)))
    }
}
