//! What the leader knows of its followers, from one generation of the stages to the next: a control
//! connection to each, and where their replies go.

use std::collections::{BTreeSet, HashMap};
use std::net::TcpStream;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak, mpsc};

use super::TICK;
use super::commands::Reply;
use super::connection::ControlConnection;
use super::dataflow::Event;
use super::listener::Membership;
use crate::format::Proof;
use crate::job::{Cluster, Job};
use crate::protocol::FileKey;
use crate::stage::Control;
use crate::storage::locked;

pub enum Notification {
    Own(Event),
    From(usize, Reply),
}

pub struct FollowerRegistry {
    this: Weak<Self>,
    pub job: Arc<Job>,
    pub control: Arc<Control>,
    /// The connections are indexed by process.
    pub connections: Mutex<Vec<Option<Arc<ControlConnection>>>>,
    changed: Condvar,
    pub proofs: Mutex<HashMap<u64, mpsc::Sender<Option<Box<Proof>>>>>,
    /// Replies go to the inbox of the current generation, if there is one.
    pub inbox: Mutex<Option<mpsc::SyncSender<Notification>>>,
    /// Each file maps to the process that proved it, and so has it in its cache.
    pub provers: Mutex<HashMap<FileKey, usize>>,
    /// These joins' replicas have outgrown memory, so they are not broadcast again.
    pub too_large: Mutex<BTreeSet<usize>>,
}

impl FollowerRegistry {
    pub fn new(job: &Arc<Job>, control: &Arc<Control>, processes: usize) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            job: job.clone(),
            control: control.clone(),
            connections: Mutex::new(vec![None; processes]),
            changed: Condvar::new(),
            proofs: Mutex::default(),
            inbox: Mutex::default(),
            provers: Mutex::default(),
            too_large: Mutex::default(),
        })
    }

    pub fn cluster(&self) -> &Cluster {
        self.job.settings.cluster.as_ref().expect("only a cluster has a registry")
    }

    pub fn connection(&self, process: usize) -> Option<Arc<ControlConnection>> {
        locked(&self.connections)[process].clone().filter(|connection| connection.loss().is_none())
    }

    /// Waits until a connection comes or goes, or for a moment.
    pub fn pause(&self) {
        drop(
            self.changed
                .wait_timeout(locked(&self.connections), TICK)
                .unwrap_or_else(PoisonError::into_inner),
        );
    }

    fn dispatch(&self, process: usize, reply: Option<Reply>) {
        match reply {
            None => self.changed.notify_all(),
            Some(Reply::Proven(id, proof)) => {
                _ = locked(&self.proofs).remove(&id).map(|asker| asker.send(proof).is_ok())
            }
            Some(Reply::Progress(gains)) => {
                let counters = self.control.counters().zip(gains);
                counters.for_each(|(counter, gain)| _ = counter.fetch_add(gain, Relaxed));
            }
            Some(reply) => {
                let inbox = locked(&self.inbox).clone();
                _ = inbox.map(|inbox| inbox.send(Notification::From(process, reply)).is_ok());
            }
        }
    }
}

impl Membership for FollowerRegistry {
    fn is_present(&self, process: usize) -> bool {
        self.connection(process).is_some()
    }

    fn receive(&self, process: usize, stream: TcpStream) {
        let (this, slot) = (self.this.clone(), &mut locked(&self.connections)[process]);
        if slot.as_ref().is_none_or(|connection| connection.loss().is_some()) {
            let dispatch =
                move |reply| _ = this.upgrade().map(|this| this.dispatch(process, reply));
            *slot = ControlConnection::open(stream, dispatch)
                .inspect_err(|error| tracing::warn!("{error}"))
                .ok();
            self.changed.notify_all();
        }
    }
}
