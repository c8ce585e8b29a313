//! One sink's output from the start of an epoch until the manifest lists it. In a cluster, the leader
//! also gathers here the files that its followers have staged.

use std::sync::{Arc, Mutex};

use super::interface::{BatchWriter, Output, Sink, StagedFile, Staging, WriteMode};
use crate::error::Result;
use crate::protocol::outputs::Action;
use crate::storage::locked;

/// A clone adds to the same files.
#[derive(Clone)]
pub struct PendingOutput {
    pub sink: Arc<dyn Sink>,
    pub mode: WriteMode,
    pub is_owned: bool,
    staging: Arc<dyn Staging>,
    /// The files that are already complete.
    adopted: Arc<Mutex<Vec<StagedFile>>>,
}

impl PendingOutput {
    pub fn start(sink: &Arc<dyn Sink>, output: Output) -> Result<Self> {
        let (staging, Output { mode, is_owned, .. }) = (sink.stage(&output)?, output);
        Ok(Self { sink: sink.clone(), mode, is_owned, staging, adopted: Arc::default() })
    }

    pub fn writer(&self, worker: usize) -> Box<dyn BatchWriter> {
        self.staging.clone().writer(worker)
    }

    /// Takes the files of another process. Gives false if this process cannot see them.
    pub fn adopt(&self, files: Vec<StagedFile>) -> Result<bool> {
        let folder = &self.sink.destination().staging;
        let are_here = files.first().map_or(Ok(true), |file| folder.contains(&file.staged))?;
        locked(&self.adopted).extend(files);
        Ok(are_here)
    }

    /// Takes the parts of a table, which this process has staged one by one.
    pub fn add(&self, parts: Vec<StagedFile>) -> Result<()> {
        self.sync_names(&parts)?;
        locked(&self.adopted).extend(parts);
        Ok(())
    }

    pub fn discard(&self) -> Result<()> {
        self.staging.discard()
    }

    /// Makes every file and its name durable. With `at_least_one`, a result without rows gets a file.
    pub fn finish(&self, at_least_one: bool) -> Result<Vec<StagedFile>> {
        let mut adopted = locked(&self.adopted);
        let mut files = self.staging.finish(at_least_one && adopted.is_empty())?;
        self.sync_names(&files)?;
        files.append(&mut adopted);
        Ok(files)
    }

    fn sync_names(&self, files: &[StagedFile]) -> Result<()> {
        if files.iter().all(|file| matches!(file.action, Action::Remove(_))) {
            return Ok(());
        }
        self.sink.destination().staging.location().sync_folder()
    }
}
