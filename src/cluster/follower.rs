//! Runs any process but the first. A follower does what the leader says. When it loses the leader,
//! it drops its stages and calls again.

use std::collections::HashMap;
use std::net::TcpStream;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use super::commands::{
    AssignedFile, Assignment, Command, EpochReply, FileVersion, ProofRequest, Reply, Start,
};
use super::connection::ControlConnection;
use super::dataflow::{Dataflow, Event};
use super::handshake::{Credentials, Refusal};
use super::listener::Listener;
use super::{REMINDER, TICK, link};
use crate::error::Result;
use crate::format::{self, Input, Proof, Resume};
use crate::job::Job;
use crate::plan::{Mode, Plan};
use crate::protocol::FileKey;
use crate::stage::{
    BoundFile, Control, InputSplit, JobOutcome, PlacedFile, Rejects, Report, Retention, Work,
    parallel_survey,
};
use crate::storage::sinks::WriteMode;
use crate::storage::sources::{self, InputFile};
use crate::storage::{locked, spawn};

const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// At this interval a follower reports its progress, and checks for a request to stop.
const PROGRESS: Duration = Duration::from_millis(100);
/// Up to this many files stay open after their proof, so that one from a bucket is fetched only
/// once.
const OPEN_FILES: usize = 128;

/// Returns the summary that the leader ends the job with.
pub fn follow(job: &Arc<Job>, mode: Mode, control: &Arc<Control>) -> Result<String> {
    let cluster = job.settings.cluster.as_ref().expect("a process that is alone leads");
    let (listener, mut has_joined) =
        (Listener::open(Credentials::new(job, cluster, mode), None)?, false);
    loop {
        let stream = call_leader(&listener.credentials, has_joined, control)?;
        tracing::info!("following {}", cluster.name(0));
        let (sender, inbox) = mpsc::channel();
        let commands = sender.clone();
        let connection = ControlConnection::open(stream, move |command| {
            _ = commands.send(Wakeup::Command(command))
        })?;
        let (opened, stages, epoch) = Default::default();
        let follower = Follower {
            job,
            mode,
            control,
            listener: &listener,
            connection: connection.clone(),
            sender,
            opened,
            stages,
            epoch,
        };
        let served = follower.serve(&inbox);
        connection.close("has gone".into());
        match served? {
            Some(ending) => return ending.map_err(|message| cluster.blame(0, message)),
            None => tracing::warn!("{} {}", cluster.name(0), connection.loss().unwrap_or_default()),
        }
        has_joined = true;
    }
}

/// A follower that `has_joined` knows that its own settings are right, so it keeps calling a leader
/// that refuses it.
fn call_leader(
    credentials: &Credentials,
    has_joined: bool,
    control: &Control,
) -> Result<TcpStream> {
    let (start, mut next_reminder) = (Instant::now(), Instant::now() + LONGEST_PAUSE);
    loop {
        control.check()?;
        let reason = match credentials.dial(0, None) {
            Ok(stream) => return Ok(stream),
            Err(Refusal::Refused(reason)) if !has_joined => {
                return Err(credentials.cluster.blame(0, reason));
            }
            Err(Refusal::Refused(reason) | Refusal::NotNow(reason)) => reason,
        };
        if Instant::now() > next_reminder {
            tracing::info!("waiting for {}: {reason}", credentials.cluster.name(0));
            next_reminder = Instant::now() + REMINDER;
        }
        std::thread::sleep((start.elapsed() / 8).clamp(TICK / 10, LONGEST_PAUSE));
    }
}

enum Wakeup {
    /// The command is `None` when the connection is lost.
    Command(Option<Command>),
    Own(Event),
}

type OpenInputs = Arc<Mutex<HashMap<FileKey, Arc<dyn InputFile>>>>;

/// This state lasts as long as the connection to the leader.
struct Follower<'a> {
    job: &'a Arc<Job>,
    mode: Mode,
    control: &'a Arc<Control>,
    listener: &'a Listener,
    connection: Arc<ControlConnection>,
    sender: mpsc::Sender<Wakeup>,
    opened: OpenInputs,
    stages: Option<(Arc<Plan>, Dataflow)>,
    epoch: Option<Arc<Work>>,
}

impl Follower<'_> {
    /// Returns `None` if the leader is lost.
    fn serve(mut self, inbox: &mpsc::Receiver<Wakeup>) -> Result<Option<JobOutcome>> {
        loop {
            self.control.check()?;
            let reply = match inbox.recv_timeout(PROGRESS) {
                Ok(Wakeup::Command(None)) => return Ok(None),
                Ok(Wakeup::Command(Some(command))) => match command {
                    Command::End(ending) => return Ok(Some(ending)),
                    Command::Prove(id, request) => self.prove(id, *request).map(|()| None),
                    Command::Start(start) => self.start(start).map(|()| None),
                    Command::Epoch(share) => self.begin(share).map(|()| None),
                    Command::Halt => {
                        (self.stages, self.epoch) = (None, None);
                        Ok(Some(Reply::Halted))
                    }
                },
                Ok(Wakeup::Own(event)) if self.stages.is_some() => match event {
                    Event::Restored(deadline) => Ok(Some(Reply::Restored(deadline))),
                    Event::Done(reports, sent_bytes) => self.finish(reports, sent_bytes),
                    Event::Failed(error) => Err(error),
                },
                Ok(Wakeup::Own(_)) => Ok(None),
                Err(_) => Ok(self.epoch.as_ref().map(|_| self.progress())),
            };
            // A follower that is stopped sends no reply, so that the leader sees a lost process and
            // not a failed job.
            self.control.check()?;
            let reply = reply.unwrap_or_else(|error| Some(Reply::Failed(error.into())));
            reply.inspect(|reply| self.connection.send(reply));
        }
    }

    fn prove(&self, id: u64, request: ProofRequest) -> Result<()> {
        let (job, connection, opened) =
            (self.job.clone(), self.connection.clone(), self.opened.clone());
        spawn("proof", move || {
            let proof = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                prove(&job, &request, &opened)
            }));
            connection.send(&Reply::Proven(id, proof.ok().flatten().map(Box::new)))
        })
        .map(drop)
    }

    fn start(&mut self, start: Start) -> Result<()> {
        let plan = Arc::new(start.plan(self.job, self.mode)?);
        let links = link::connect(self.listener, start.generation, || self.control.check())?;
        let sender = self.sender.clone();
        let notify = move |event| _ = sender.send(Wakeup::Own(event));
        let dataflow = Dataflow::start(self.job, &plan, start.saved, links, self.control, notify)?;
        self.stages = Some((plan, dataflow));
        Ok(())
    }

    fn begin(&mut self, Assignment { epoch, author, folders, files }: Assignment) -> Result<()> {
        let Some((plan, dataflow)) = &self.stages else { return Ok(()) };
        let mut opened = std::mem::take(&mut *locked(&self.opened));
        let deliver = |assigned: AssignedFile| {
            let input =
                opened.remove(&assigned.file.key).filter(|it| is_version(it, &assigned.file));
            split(self.job, plan, assigned, input)
        };
        let files = files.into_iter().map(deliver).collect::<Result<_>>()?;
        let sinks = folders.into_iter().map(|(node, is_owned)| (node, WriteMode::Append, is_owned));
        let connection = self.connection.clone();
        let forward =
            move |node: &str, rows| connection.send(&Reply::Rejected(node.to_owned(), rows));
        let rejects = Rejects::forwarding(Box::new(forward));
        let connection = self.connection.clone();
        let forward = move |chunk| connection.send(&Reply::Retained(chunk));
        let (kept, control) = ((rejects, Retention::forwarding(Box::new(forward))), self.control);
        let work = Work::new((self.job, plan), (epoch, author), files, sinks, kept, control)?;
        dataflow.begin(self.epoch.insert(work));
        Ok(())
    }

    fn finish(&mut self, mut reports: Vec<Report>, sent_bytes: u64) -> Result<Option<Reply>> {
        let Some(work) = self.epoch.take() else { return Ok(None) };
        self.connection.send(&self.progress());
        let mut parts = Vec::new();
        for (&node, output) in &work.outputs {
            parts.push((node, output.finish(false)?));
        }
        let written = reports.iter_mut().flat_map(|report| report.written.drain(..)).collect();
        let logs = Vec::from_iter(reports.iter().flat_map(|report| &report.logs));
        let uploads = match self.mode {
            Mode::Watch => self.job.state()?.hand_over(&logs, written)?,
            Mode::Run => Default::default(),
        };
        let line_counts = work.files().map(InputSplit::line_counts).collect();
        Ok(Some(Reply::Done(EpochReply { reports, line_counts, parts, uploads, sent_bytes })))
    }

    fn progress(&self) -> Reply {
        Reply::Progress(self.control.counters().map(|counter| counter.swap(0, Relaxed)).collect())
    }
}

fn is_version(input: &Arc<dyn InputFile>, file: &FileVersion) -> bool {
    input.stamp().is_ok_and(|stamp| stamp.agrees_with(&file.stamp))
}

fn prove(job: &Job, request: &ProofRequest, opened: &OpenInputs) -> Option<Proof> {
    let ProofRequest { file, known, follow, appended, until } = request;
    let own = sources::open(&file.location(job)).ok().filter(|it| is_version(it, file))?;
    let (input, name) = (own.clone() as Arc<dyn Input>, file.key.name.to_string_lossy());
    let options = &job.sources[&file.key.source].options;
    let described = format::File { input: &input, name: &name, size: file.stamp.size, options };
    let resume =
        Resume { known: known.as_ref(), follow: *follow, appended: *appended, until: *until };
    let survey = parallel_survey::survey(&described, resume, job.settings.workers.get());
    let proof = survey.ok().filter(|_| is_version(&own, file))?.proof();
    let mut opened = locked(opened);
    if opened.len() < OPEN_FILES {
        opened.insert(file.key.clone(), own);
    }
    Some(proof)
}

fn split(
    job: &Job,
    plan: &Plan,
    assigned: AssignedFile,
    input: Option<Arc<dyn InputFile>>,
) -> Result<InputSplit> {
    let AssignedFile { file, proof, first_position, follow, pieces, rank, follows_slot } = assigned;
    let (source, location) = (&job.sources[&file.key.source], file.location(job));
    let file =
        PlacedFile { key: file.key, location, stamp: file.stamp, follow, position: first_position };
    let reading = (plan.source(source.node), &source.options);
    let mut bound = BoundFile::again(file, input, reading, proof.clone())?;
    bound.proof = Some(proof);
    locked(&bound.progress).pieces = pieces;
    let mut split = InputSplit::new(source.node, bound, None);
    (split.rank, split.follows_slot) = (rank, follows_slot);
    Ok(split)
}
