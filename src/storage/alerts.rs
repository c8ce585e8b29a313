//! Keeps the events of `[notify]` in the state's folder, until its program has taken them.
//!
//! The file is no part of a commit, so no commit waits for it. What a kill keeps from being written
//! here is still in the manifest, and is announced by the next start.

use super::log;
use super::state::StateFolder;
use crate::error::{Error, Result};
use crate::protocol::alerts::Alerts;

const FILE: &str = "alerts";

impl StateFolder {
    /// A damaged file counts as none, since no row depends on it.
    pub fn alerts(&self) -> Result<Option<Alerts>> {
        match self.location().join(FILE).read_value() {
            Err(Error::Damaged { .. }) => Ok(None),
            alerts => alerts,
        }
    }

    pub fn store_alerts(&self, alerts: &Alerts) -> Result<()> {
        self.location().join(FILE).replace(log::single_value(alerts))
    }
}
