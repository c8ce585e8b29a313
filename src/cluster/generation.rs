//! The leader's side of a generation: the stages of all processes, from one start until the next.
//! The leader hands out each epoch's pieces and collects the results, and any failure ends it
//! everywhere.

use std::sync::{Arc, mpsc};

use super::assignment::{FilePieces, assign_pieces};
use super::commands::{AssignedFile, Assignment, Command, EpochReply, FileVersion, Reply, Start};
use super::connection::ControlConnection;
use super::dataflow::{Dataflow, Event};
use super::listener::Listener;
use super::registry::{FollowerRegistry, Notification};
use super::{TICK, link};
use crate::data::Micros;
use crate::error::{Error, Result};
use crate::plan::topology::NodeKind;
use crate::plan::{Mode, Plan};
use crate::protocol::manifest::Member;
use crate::protocol::outputs::Author;
use crate::stage::{BoundFile, EpochResult, Host, InputSplit, Report, Work};
use crate::storage::locked;
use crate::storage::sinks::{PendingOutput, WriteMode};
use crate::storage::sources;

/// Followers that reject rows faster than the leader can write them down have to wait.
const INBOX_MESSAGES: usize = 64;

pub struct Generation {
    registry: Arc<FollowerRegistry>,
    plan: Arc<Plan>,
    broadcasts: Vec<bool>,
    /// Each connection is listed with its follower's process.
    connections: Vec<(usize, Arc<ControlConnection>)>,
    inbox: mpsc::Receiver<Notification>,
    dataflow: Option<Dataflow>,
    next_deadline: Option<Micros>,
}

impl Generation {
    pub fn start(
        registry: &Arc<FollowerRegistry>,
        listener: &Listener,
        connections: Vec<(usize, Arc<ControlConnection>)>,
        start: Start,
        mode: Mode,
    ) -> Result<Self> {
        let (plan, (sender, inbox)) =
            (Arc::new(start.plan(&registry.job, mode)?), mpsc::sync_channel(INBOX_MESSAGES));
        *locked(&registry.inbox) = Some(sender.clone());
        let (broadcasts, command) = (start.broadcasts.clone(), Command::Start(start.clone()));
        let mut this = Self {
            registry: registry.clone(),
            plan,
            broadcasts,
            connections,
            inbox,
            dataflow: None,
            next_deadline: None,
        };
        this.connections.iter().for_each(|(_, connection)| connection.send(&command));

        let links = link::connect(listener, start.generation, || this.check_connections())?;
        let notify = move |event| _ = sender.send(Notification::Own(event));
        this.dataflow = Some(Dataflow::start(
            &registry.job,
            &this.plan,
            start.saved,
            links,
            &registry.control,
            notify,
        )?);
        for _ in 0..=this.connections.len() {
            if let Notification::Own(Event::Restored(due))
            | Notification::From(_, Reply::Restored(due)) = this.next_notification()?
            {
                this.next_deadline = this.next_deadline.into_iter().chain(due).min();
            }
        }
        Ok(this)
    }

    fn check_connections(&self) -> Result<()> {
        self.registry.control.check()?;
        let mut losses =
            self.connections.iter().filter_map(|(at, connection)| Some((*at, connection.loss()?)));
        losses.next().map_or(Ok(()), |(process, loss)| {
            Err(Error::Disrupted(format!("{} {loss}", self.registry.cluster().name(process))))
        })
    }

    fn next_notification(&self) -> Result<Notification> {
        loop {
            self.check_connections()?;
            if let Ok(notification) = self.inbox.recv_timeout(TICK) {
                return self.unless_failed(notification);
            }
        }
    }

    fn unless_failed(&self, notification: Notification) -> Result<Notification> {
        let error = match notification {
            Notification::Own(Event::Failed(error)) => error,
            Notification::From(process, Reply::Failed(failure)) => {
                failure.into_error(self.registry.cluster(), process)
            }
            notification => return Ok(notification),
        };
        let node_of =
            |title: &str| self.plan.graph.nodes.iter().position(|node| node.title == title);
        Err(match &error {
            Error::OverBudget { node }
                if let Some(join) = node_of(node).filter(|&at| self.broadcasts[at]) =>
            {
                locked(&self.registry.too_large).insert(join);
                Error::Disrupted(format!(
                    "[{node}] is too large to copy to every process, so it is shuffled"
                ))
            }
            // A link usually breaks because its process has gone, which makes the better message.
            Error::Disrupted(_) => self.check_connections().err().unwrap_or(error),
            _ => error,
        })
    }

    /// Sends each follower its share. Returns each process's files and bytes.
    fn distribute<'a>(&self, work: &'a Work) -> Vec<(Vec<&'a InputSplit>, u64)> {
        let mut all = vec![(Vec::new(), 0); self.connections.len() + 1];
        let mut assigned: Vec<Vec<AssignedFile>> = all.iter().map(|_| Vec::new()).collect();
        // Each source is balanced on its own, since one may have to wait for another.
        for source in &work.splits {
            let file_pieces = |file: &BoundFile| FilePieces {
                pieces: (0..file.reader.pieces()).map(|at| file.reader.piece_bytes(at)).collect(),
                prover: locked(&self.registry.provers).remove(&file.file.key).unwrap_or(0),
            };
            // The leader reads all of a replacement, since it has the old version's rows. It alone has the
            // snapshot of a query.
            let is_snapshot = |file: &InputSplit| matches!(&self.plan.graph.nodes[file.node].kind, NodeKind::Source(it) if it.database.is_some());
            let (own, shared): (Vec<_>, Vec<_>) =
                source.files.iter().partition(|file| file.is_replacement || is_snapshot(file));
            all[0].1 += own.into_iter().map(InputSplit::bytes).sum::<u64>();
            let (shares, loads) = assign_pieces(
                &Vec::from_iter(shared.iter().map(|file| file_pieces(file.bound()))),
                all.len(),
            );
            all.iter_mut().zip(loads).for_each(|((_, bytes), load)| *bytes += load);
            for (file, share) in shared.into_iter().zip(shares) {
                locked(&file.bound().progress).pieces = share[0].clone();
                for (process, pieces) in share.into_iter().enumerate().skip(1) {
                    if !pieces.is_empty() {
                        all[process].0.push(file);
                        assigned[process].push(self.assign(file, pieces));
                    }
                }
            }
        }
        let folders: Vec<_> = folders(work).map(|(node, output)| (node, output.is_owned)).collect();
        for (process, connection) in &self.connections {
            let (epoch, author) =
                ((*work.epoch).clone(), Author { process: *process, ..work.author });
            let files = std::mem::take(&mut assigned[*process]);
            connection.send(&Command::Epoch(Assignment {
                epoch,
                author,
                folders: folders.clone(),
                files,
            }));
        }
        all
    }

    fn assign(&self, split: &InputSplit, pieces: std::ops::Range<usize>) -> AssignedFile {
        let bound = split.bound();
        let (file, proof) =
            (&bound.file, bound.proof.clone().expect("a cluster keeps every proof"));
        let version = FileVersion::new(&self.registry.job, &file.key, &file.location, file.stamp);
        AssignedFile {
            file: version,
            proof,
            first_position: file.position,
            follow: file.follow,
            pieces,
            rank: split.rank,
            follows_slot: split.follows_slot,
        }
    }

    /// Checks that the leader can see what a follower has written, since a commit would otherwise
    /// lose it.
    fn adopt(&self, work: &Work, process: usize, done: EpochReply) -> Result<Vec<Report>> {
        let EpochReply { reports, parts, uploads, .. } = done;
        for (node, parts) in parts {
            let output = &work.outputs[&node];
            if !output.adopt(parts)? {
                return Err(
                    self.unshared(process, &output.sink.destination().staging.location().parent())
                );
            }
        }
        if self.plan.mode == Mode::Watch {
            let (state, logs) =
                (self.registry.job.state()?, reports.iter().flat_map(|it| &it.logs));
            if !state.take_over(&Vec::from_iter(logs), uploads)? {
                return Err(self.unshared(process, &state.path().display()));
            }
        }
        Ok(reports)
    }

    fn unshared(&self, process: usize, path: &dyn std::fmt::Display) -> Error {
        let message = format!(
            "it does not share {path} with process 0; put inputs, state and output on a file system that all \
             can reach, or in a bucket"
        );
        self.registry.cluster().blame(process, message)
    }

    /// If a follower finds a file changed and the leader does not, the two machines have different
    /// files at that path.
    fn explain(&self, shares: &[(Vec<&InputSplit>, u64)], error: Error) -> Error {
        let Error::Changed { file: name } = &error else { return error };
        let is_as_proven = |file: &&InputSplit| {
            let file = &file.bound().file;
            file.key.name.to_string_lossy() == *name
                && sources::stamp(&file.location).ok() == Some(Some(file.stamp))
        };
        let reader = shares.iter().position(|(files, _)| files.iter().any(is_as_proven));
        reader.map(|process| self.unshared(process, name)).unwrap_or(error)
    }
}

/// The sinks that every process writes parts for.
fn folders(work: &Work) -> impl Iterator<Item = (usize, &PendingOutput)> {
    let is_shared = |output: &PendingOutput| {
        output.sink.destination().kind.has_parts() && !matches!(output.mode, WriteMode::Roll(_))
    };
    work.outputs
        .iter()
        .filter(move |(_, output)| is_shared(output))
        .map(|(&node, output)| (node, output))
}

impl Host for Generation {
    fn run_epoch(&mut self, work: &Arc<Work>) -> Result<EpochResult> {
        let (shares, mut reports) = (self.distribute(work), Vec::new());
        self.dataflow.iter().for_each(|dataflow| dataflow.begin(work));
        let mut sent = vec![None; shares.len()];
        while sent.contains(&None) {
            match self.next_notification().map_err(|error| self.explain(&shares, error))? {
                Notification::Own(Event::Done(own, sent_bytes)) => {
                    sent[0] = Some(sent_bytes);
                    reports.extend(own);
                    // The leader finishes its parts now, while the followers finish theirs.
                    for (_, output) in folders(work) {
                        output.adopt(output.finish(false)?)?;
                    }
                }
                Notification::From(_, Reply::Rejected(node, rows)) => {
                    work.rejects.add(&node, rows)?
                }
                Notification::From(_, Reply::Retained(chunk)) => work.retention.add(chunk)?,
                Notification::From(process, Reply::Done(done)) => {
                    sent[process] = Some(done.sent_bytes);
                    let line_counts = shares[process].0.iter().zip(&done.line_counts);
                    line_counts.for_each(|(file, &line_counts)| file.count(line_counts));
                    reports.extend(self.adopt(work, process, done)?);
                }
                _ => {}
            }
        }
        self.next_deadline = reports.iter().filter_map(|report| report.next_deadline).min();
        let member = |(process, address): (usize, &String)| Member {
            address: address.clone(),
            read_bytes: shares[process].1,
            sent_bytes: sent[process].unwrap_or(0),
        };
        let members = self.registry.cluster().peers().iter().enumerate().map(member).collect();
        Ok(EpochResult { reports, members })
    }

    fn next_deadline(&self) -> Option<Micros> {
        self.next_deadline
    }

    fn check(&self) -> Result<()> {
        self.check_connections()?;
        self.inbox
            .try_iter()
            .try_for_each(|notification| self.unless_failed(notification).map(drop))
    }
}

impl Drop for Generation {
    /// When this returns, no process that is still connected writes anything.
    fn drop(&mut self) {
        self.dataflow.iter().for_each(Dataflow::halt);
        self.connections.iter().for_each(|(_, connection)| connection.send(&Command::Halt));
        while self.connections.iter().any(|(_, connection)| connection.loss().is_none()) {
            if let Ok(Notification::From(process, Reply::Halted)) = self.inbox.recv_timeout(TICK) {
                self.connections.retain(|(other, _)| *other != process);
            }
        }
        *locked(&self.registry.inbox) = None;
        // The inbox is closed first, since the dataflow's threads could otherwise block on it while
        // they are joined.
        self.inbox = mpsc::sync_channel(0).1;
        self.dataflow = None;
    }
}
