//! Tells the program of `[notify]` what needs the operator.
//!
//! The loop of `watch` only sends messages to a thread, so no commit ever waits for the program. On
//! that thread, the `monitor` turns those messages and the clock into stored events, and `delivery`
//! runs the program for each, until it has exited 0.

mod delivery;
mod monitor;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use monitor::{End, Message, Monitor, refused_rows};

use crate::error::Result;
use crate::job::Job;
use crate::protocol::alerts::{self, Example};
use crate::protocol::manifest::Manifest;
use crate::stage::{Control, RejectCause, Work};
use crate::storage;

/// Says which parts of the manifest a commit changes.
pub struct Changes {
    held: bool,
    deliveries: bool,
}

impl Changes {
    /// The first commit of a session has no `last`, and counts as changing all.
    pub fn between(last: Option<&Manifest>, next: &Manifest) -> Self {
        Self {
            held: last.is_none_or(|last| last.held != next.held),
            deliveries: last.is_none_or(|last| last.deliveries != next.deliveries),
        }
    }
}

/// Dropping the notifier ends its thread. The state's lock must be held until then.
pub struct Notifier {
    sender: mpsc::Sender<Message>,
    thread: Option<JoinHandle<()>>,
    has_caught_up: bool,
    /// The ends' counts of refused rows are read again only when this process has seen more of them.
    refused: BTreeMap<String, u64>,
    refused_here: Option<u64>,
    end: End,
}

impl Notifier {
    /// Gives `None` for a job without `[notify]`.
    pub fn start(job: &Arc<Job>, control: &Arc<Control>, is_once: bool) -> Result<Option<Self>> {
        let Some(notify) = job.graph.notify.clone() else { return Ok(None) };
        let (sender, inbox) = mpsc::channel();
        let (monitor, control) = (Monitor::new(job, &notify, inbox)?, control.clone());
        let thread = storage::spawn("notifier", move || delivery::run(monitor, &notify, &control))?;
        let end = if is_once { End::Once } else { End::Stop };
        let (thread, refused) = (Some(thread), BTreeMap::new());
        Ok(Some(Self { sender, thread, has_caught_up: false, refused, refused_here: None, end }))
    }

    /// A thread that has panicked has said so, and must not stop the job.
    fn send(&self, message: Message) {
        _ = self.sender.send(message);
    }

    /// A held file is announced as soon as it is committed, since a sink that is down may keep the commit
    /// from being published.
    pub fn note_commit(&self, changes: Changes, manifest: &Manifest) {
        if changes.held {
            self.send(Message::Held(manifest.held.clone()));
        }
        if changes.deliveries {
            self.send(Message::Delivered);
        }
    }

    /// Notes the rows that a commit has rejected or left unmatched, once the program can look at them.
    pub fn note_publication(&mut self, job: &Job, manifest: &Manifest, work: &Work) {
        let refused_here = Some(job.sinks.refused.load(Relaxed));
        if self.refused_here != refused_here {
            match refused_rows(job, manifest) {
                Ok(refused) => (self.refused, self.refused_here) = (refused, refused_here),
                Err(error) => tracing::warn!("[notify] cannot count the refused rows: {error}"),
            }
        }
        let example =
            |RejectCause { node, reason, file, line, .. }| (node, Example { file, line, reason });
        let examples = work.rejects.causes().into_iter().map(example).collect();
        self.send(Message::Totals(alerts::totals(manifest, &self.refused), examples));
    }

    /// Notes that the files which were there at the start have been read, so that what is missing now
    /// is really late.
    pub fn note_caught_up(&mut self) {
        if !std::mem::replace(&mut self.has_caught_up, true) {
            self.send(Message::CaughtUp);
        }
    }
}

impl Drop for Notifier {
    fn drop(&mut self) {
        self.send(Message::End(self.end));
        _ = self.thread.take().map(JoinHandle::join);
    }
}
