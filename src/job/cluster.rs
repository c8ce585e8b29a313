//! The list of processes that share a job. A [`Cluster`] is checked when it is made, so its
//! addresses are distinct and well formed, and its `Debug` output never shows the secret.

use std::fmt;

use crate::error::{Error, Result};

const MOST_PROCESSES: usize = 256;

/// One of several processes that run the same topology. Process 0 is the leader.
#[derive(Clone)]
pub struct Cluster {
    peers: Vec<String>,
    process: usize,
    pub(crate) secret: String,
}

impl Cluster {
    /// `peers` has each process's `HOST:PORT`, and `process` is this one's index there. All have the
    /// same `secret`.
    pub fn new(peers: Vec<String>, process: usize, secret: impl Into<String>) -> Result<Self> {
        let (secret, count) = (secret.into(), peers.len());
        let is_address = |peer: &str| {
            let (host, port) = peer.rsplit_once(':').unwrap_or_default();
            !host.is_empty() && port.parse::<u16>().is_ok_and(|port| port > 0)
        };
        let repeated = (0..count).find(|&at| peers[..at].contains(&peers[at]));
        let refusal = if !cfg!(feature = "cluster") {
            "this joinflow was built without the Cargo feature `cluster`".into()
        } else if count > MOST_PROCESSES {
            format!("`peers` can have at most {MOST_PROCESSES} addresses")
        } else if let Some(peer) = peers.iter().find(|peer| !is_address(peer)) {
            format!("`{peer}` in `peers` is not HOST:PORT")
        } else if let Some(at) = repeated {
            format!("`{}` is in `peers` twice; give each process a port of its own", peers[at])
        } else if process >= count {
            format!(
                "`process` is {process}, but it counts from 0, and `peers` has {count} addresses"
            )
        } else if secret.is_empty() {
            "a cluster needs a secret; set JOINFLOW_CLUSTER_SECRET to the same long, random text for \
             every process"
                .into()
        } else {
            return Ok(Self { peers, process, secret });
        };
        Err(Error::Usage(refusal))
    }

    /// Gives the address of each process, in the order of their numbers.
    pub fn peers(&self) -> &[String] {
        &self.peers
    }

    /// Gives the number of this process.
    pub fn process(&self) -> usize {
        self.process
    }

    /// Names a process in a message.
    pub(crate) fn name(&self, process: usize) -> String {
        format!("process {process} at {}", self.peers[process])
    }

    pub(crate) fn blame(&self, process: usize, message: String) -> Error {
        Error::Peer { process, address: self.peers[process].clone(), message }
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = f.debug_struct("Cluster");
        shown.field("peers", &self.peers).field("process", &self.process).finish_non_exhaustive()
    }
}
