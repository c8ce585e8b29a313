//! The stages of all processes, from one start until the next, as the leader takes them through epochs.

use std::sync::{Arc, mpsc};

use super::dataflow::{Dataflow, Event};
use super::leader::Leader;
use super::line::Line;
use super::orders::{Assigned, Done, Order, Reply, Share, Sighted, Start};
use super::shares::{Lot, deal};
use super::{TICK, link};
use crate::data::Micros;
use crate::error::{Error, Result};
use crate::plan::{Mode, Plan};
use crate::protocol::manifest::Member;
use crate::protocol::outputs::{Author, SinkKind};
use crate::stage::{Delivery, Finished, Host, Report, Work};
use crate::storage::input::look_at;
use crate::storage::locked;
use crate::storage::sinks::{PendingOutput, WriteMode};

/// Followers that reject rows faster than the leader can write them down have to wait.
const INBOX_MESSAGES: usize = 64;

pub enum News {
    Own(Event),
    From(usize, Reply),
}

pub struct Generation {
    leader: Arc<Leader>,
    plan: Arc<Plan>,
    broadcasts: Vec<bool>,
    /// Each with its process.
    lines: Vec<(usize, Arc<Line>)>,
    inbox: mpsc::Receiver<News>,
    dataflow: Option<Dataflow>,
    next_deadline: Option<Micros>,
}

impl Generation {
    pub fn start(
        leader: Arc<Leader>,
        lines: Vec<(usize, Arc<Line>)>,
        start: Start,
        mode: Mode,
    ) -> Result<Self> {
        let (plan, (post, inbox)) =
            (Arc::new(start.plan(&leader.job, mode)?), mpsc::sync_channel(INBOX_MESSAGES));
        *locked(&leader.exchange.inbox) = Some(post.clone());
        let (broadcasts, order) = (start.broadcasts.clone(), Order::Start(start.clone()));
        let mut this =
            Self { leader, plan, broadcasts, lines, inbox, dataflow: None, next_deadline: None };
        this.lines.iter().for_each(|(_, line)| line.send(&order));

        let Leader { job, door, exchange, .. } = &*this.leader;
        let links = link::connect(door, start.generation, || this.check_lines())?;
        let tell = move |event| _ = post.send(News::Own(event));
        this.dataflow =
            Some(Dataflow::start(job, &this.plan, start.saved, links, &exchange.control, tell)?);
        for _ in 0..=this.lines.len() {
            if let News::Own(Event::Restored(due)) | News::From(_, Reply::Restored(due)) =
                this.next_news()?
            {
                this.next_deadline = this.next_deadline.into_iter().chain(due).min();
            }
        }
        Ok(this)
    }

    fn check_lines(&self) -> Result<()> {
        self.leader.exchange.control.check()?;
        let mut losses = self.lines.iter().filter_map(|(at, line)| Some((*at, line.loss()?)));
        losses.next().map_or(Ok(()), |(process, loss)| {
            Err(Error::Disrupted(format!("{} {loss}", self.leader.cluster().name(process))))
        })
    }

    fn next_news(&self) -> Result<News> {
        loop {
            self.check_lines()?;
            if let Ok(news) = self.inbox.recv_timeout(TICK) {
                return self.unless_failed(news);
            }
        }
    }

    fn unless_failed(&self, news: News) -> Result<News> {
        let error = match news {
            News::Own(Event::Failed(error)) => error,
            News::From(process, Reply::Failed(failure)) => {
                failure.into_error(self.leader.cluster(), process)
            }
            news => return Ok(news),
        };
        let node_of =
            |title: &str| self.plan.graph.nodes.iter().position(|node| node.title == title);
        Err(match &error {
            Error::OverBudget { node }
                if let Some(join) = node_of(node).filter(|&at| self.broadcasts[at]) =>
            {
                locked(&self.leader.too_large).insert(join);
                Error::Disrupted(format!(
                    "[{node}] is too large to copy to every process, so it is shuffled"
                ))
            }
            // A link mostly breaks because its process has gone, which says more.
            Error::Disrupted(_) => self.check_lines().err().unwrap_or(error),
            _ => error,
        })
    }

    /// Sends each follower its share. Gives, by process, its files and their bytes.
    fn share_out<'a>(&self, work: &'a Work) -> Vec<(Vec<&'a Delivery>, u64)> {
        let mut all = vec![(Vec::new(), 0); self.lines.len() + 1];
        let mut assigned: Vec<Vec<Assigned>> = all.iter().map(|_| Vec::new()).collect();
        // A source at a time, since one may have to wait for another.
        for source in &work.deliveries {
            let lot = |file: &Delivery| Lot {
                pieces: (0..file.reader.pieces()).map(|at| file.reader.piece_bytes(at)).collect(),
                prover: locked(&self.leader.provers).remove(&file.key).unwrap_or(0),
            };
            let (shares, loads) = deal(&Vec::from_iter(source.files.iter().map(lot)), all.len());
            all.iter_mut().zip(loads).for_each(|((_, bytes), load)| *bytes += load);
            for (file, share) in source.files.iter().zip(shares) {
                locked(&file.progress).pieces = share[0].clone();
                for (process, pieces) in share.into_iter().enumerate().skip(1) {
                    if !pieces.is_empty() {
                        all[process].0.push(file);
                        assigned[process].push(self.assign(file, pieces));
                    }
                }
            }
        }
        let folders: Vec<_> = folders(work).map(|(node, output)| (node, output.is_owned)).collect();
        for (process, line) in &self.lines {
            let (epoch, author) =
                ((*work.epoch).clone(), Author { process: *process, ..work.author });
            let files = std::mem::take(&mut assigned[*process]);
            line.send(&Order::Epoch(Share { epoch, author, folders: folders.clone(), files }));
        }
        all
    }

    fn assign(&self, file: &Delivery, pieces: std::ops::Range<usize>) -> Assigned {
        let (proof, first_position) = file.proof.clone().expect("a cluster keeps every proof");
        let sighted = Sighted::new(&self.leader.job, &file.key, &file.location, file.stamp);
        Assigned { file: sighted, proof, first_position, follow: file.follow, pieces }
    }

    /// Makes sure that what a follower has written is here too, since a commit would lose it otherwise.
    fn adopt(&self, work: &Work, process: usize, done: Done) -> Result<Vec<Report>> {
        let Done { reports, parts, uploads, .. } = done;
        for (node, parts) in parts {
            let output = &work.outputs[&node];
            if !output.adopt(parts)? {
                return Err(
                    self.unshared(process, &output.sink.destination().staging.location().parent())
                );
            }
        }
        if self.plan.mode == Mode::Watch {
            let (state, logs) = (self.leader.job.state()?, reports.iter().flat_map(|it| &it.logs));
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
        self.leader.cluster().blame(process, message)
    }

    /// A file that seems to have changed, and has not, is another file on the follower's machine.
    fn explain(&self, shares: &[(Vec<&Delivery>, u64)], error: Error) -> Error {
        let Error::Changed { file: name } = &error else { return error };
        let is_as_proven = |file: &&Delivery| {
            file.key.name.to_string_lossy() == *name
                && look_at(&file.location).ok() == Some(Some(file.stamp))
        };
        let reader = shares.iter().position(|(files, _)| files.iter().any(is_as_proven));
        reader.map(|process| self.unshared(process, name)).unwrap_or(error)
    }
}

/// The sinks that every process writes parts for.
fn folders(work: &Work) -> impl Iterator<Item = (usize, &PendingOutput)> {
    let is_shared = |output: &PendingOutput| {
        output.sink.destination().kind == SinkKind::Folder
            && !matches!(output.mode, WriteMode::Roll(_))
    };
    work.outputs
        .iter()
        .filter(move |(_, output)| is_shared(output))
        .map(|(&node, output)| (node, output))
}

impl Host for Generation {
    fn run_epoch(&mut self, work: &Arc<Work>) -> Result<Finished> {
        let (shares, mut reports) = (self.share_out(work), Vec::new());
        self.dataflow.iter().for_each(|dataflow| dataflow.begin(work));
        let mut sent = vec![None; shares.len()];
        while sent.contains(&None) {
            match self.next_news().map_err(|error| self.explain(&shares, error))? {
                News::Own(Event::Done(own, sent_bytes)) => {
                    sent[0] = Some(sent_bytes);
                    reports.extend(own);
                    // While the others do the same.
                    for (_, output) in folders(work) {
                        output.adopt(output.finish(false)?)?;
                    }
                }
                News::From(_, Reply::Rejected(node, rows)) => work.rejects.add(&node, rows)?,
                News::From(process, Reply::Done(done)) => {
                    sent[process] = Some(done.sent_bytes);
                    let tallies = shares[process].0.iter().zip(&done.tallies);
                    tallies.for_each(|(file, &tally)| locked(&file.progress).tally += tally);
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
        let members = self.leader.cluster().peers().iter().enumerate().map(member).collect();
        Ok(Finished { reports, members })
    }

    fn next_deadline(&self) -> Option<Micros> {
        self.next_deadline
    }

    fn check(&self) -> Result<()> {
        self.check_lines()?;
        self.inbox.try_iter().try_for_each(|news| self.unless_failed(news).map(drop))
    }
}

impl Drop for Generation {
    /// When this returns, no process that is still there writes anything.
    fn drop(&mut self) {
        self.dataflow.iter().for_each(Dataflow::halt);
        self.lines.iter().for_each(|(_, line)| line.send(&Order::Halt));
        while self.lines.iter().any(|(_, line)| line.loss().is_none()) {
            if let Ok(News::From(process, Reply::Halted)) = self.inbox.recv_timeout(TICK) {
                self.lines.retain(|(other, _)| *other != process);
            }
        }
        *locked(&self.leader.exchange.inbox) = None;
        // Its own threads must not wait for room there.
        self.inbox = mpsc::sync_channel(0).1;
        self.dataflow = None;
    }
}
