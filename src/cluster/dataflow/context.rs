//! What the operators of one worker share: the epoch in hand, their inboxes, and the bytes in flight.
//!
//! Flow control is by credit. A sender starts each epoch with the least window, and the receiver grants
//! more as it takes messages in, up to a window of its own choice. So processes need not agree on a
//! budget. A stage rests while it has overdrawn its credit with any worker.
//! It only ever waits for a stage downstream, so there is no cycle to deadlock on.

use std::collections::VecDeque;
use std::sync::Arc;

use timely::scheduling::Activator;

use super::packet::{Content, Letter, Mail};
use super::{guarded, wire};
use crate::error::{Error, Result};
use crate::ops::operator::{Port, Worker};
use crate::ops::shared::spill::Budget;
use crate::plan::Plan;
use crate::stage::{Report, Work};

/// Less would leave a network idle.
const LEAST_WINDOW: usize = 256 << 10;

/// One node's, during one epoch.
#[derive(Default)]
struct Tray {
    inbox: VecDeque<Letter>,
    /// By port.
    is_closed: [bool; 2],
    built: usize,
    /// By worker: the bytes that may still be sent there, and those that it has yet to be granted.
    credit: Vec<isize>,
    owed: Vec<usize>,
}

pub struct Desk {
    pub plan: Arc<Plan>,
    pub worker: Worker,
    window: usize,
    /// By node.
    pub activators: Vec<Option<Activator>>,
    trays: Vec<Tray>,
    pub work: Option<Arc<Work>>,
    pub reports: Vec<Report>,
    sent_bytes: u64,
    /// Every stage on every worker has finished the epoch.
    pub is_over: bool,
    pub failure: Option<Error>,
}

impl Desk {
    pub fn new(plan: &Arc<Plan>, worker: Worker, budget: &Budget) -> Self {
        let window = (budget.mailbox_bytes() / worker.count).max(LEAST_WINDOW);
        Self {
            plan: plan.clone(),
            worker,
            window,
            activators: vec![None; plan.ops.len()],
            trays: empty_trays(plan, worker, window),
            work: None,
            reports: Vec::new(),
            sent_bytes: 0,
            is_over: false,
            failure: None,
        }
    }

    /// Letters from workers that began sooner may be waiting.
    pub fn begin(&mut self, work: Arc<Work>) {
        self.work = Some(work);
        self.wake_all();
    }

    pub fn epoch(&self) -> Option<u64> {
        self.work.as_ref().map(|work| work.epoch.number)
    }

    /// The reports and the bytes sent, if the epoch is over. No letter of the next can have come yet.
    pub fn end(&mut self) -> Result<Option<(Vec<Report>, u64)>> {
        self.failure.take().map_or(Ok(()), Err)?;
        if !std::mem::take(&mut self.is_over) {
            return Ok(None);
        }
        (self.work, self.trays) = (None, empty_trays(&self.plan, self.worker, self.window));
        Ok(Some((std::mem::take(&mut self.reports), std::mem::take(&mut self.sent_bytes))))
    }

    pub fn wake(&self, node: usize) {
        self.activators[node].iter().for_each(Activator::activate);
    }

    fn wake_all(&self) {
        self.activators.iter().flatten().for_each(Activator::activate);
    }

    /// `None` if it was for this worker, which then has it.
    pub fn post(&mut self, node: usize, to: usize, content: Content) -> Option<Mail> {
        let weight = if let Content::Message(message) = &content { message.weight() } else { 0 };
        let letter = Letter { node, from: self.worker.index, weight, content };
        let credit = &mut self.trays[node].credit[to];
        if !self.worker.neighbours().contains(&to) {
            let bytes = wire::pack(letter);
            *credit -= if weight > 0 { wire::weight(&bytes) as isize } else { 0 };
            self.sent_bytes += bytes.len() as u64;
            return Some(Mail::Bytes(to, bytes));
        }
        *credit -= weight as isize;
        if to != self.worker.index {
            return Some(Mail::Letter(to, Box::new(letter)));
        }
        self.file(letter);
        None
    }

    pub fn receive(&mut self, mail: Mail) {
        let outcome = guarded(|| {
            match mail {
                Mail::Empty => {}
                Mail::Letter(_, letter) => self.file(*letter),
                Mail::Bytes(_, bytes) => {
                    let malformed = |cause| {
                        Error::Disrupted(format!("rows were damaged on their way: {cause}"))
                    };
                    self.file(wire::unpack(&self.plan, bytes).map_err(malformed)?)
                }
            }
            Ok(())
        });
        self.failure = self.failure.take().or(outcome.err());
    }

    fn file(&mut self, letter: Letter) {
        let (node, tray) = (letter.node, &mut self.trays[letter.node]);
        match letter.content {
            Content::Credit(bytes) => tray.credit[letter.from] += bytes as isize,
            Content::Built => tray.built += 1,
            Content::Message(_) | Content::Closed(_) => {
                tray.inbox.push_back(letter);
                return self.wake(node);
            }
        }
        self.wake_all();
    }

    /// All of a port's rows are in the inbox.
    pub fn close(&mut self, node: usize, port: Port) {
        if !std::mem::replace(&mut self.trays[node].is_closed[port as usize], true) {
            self.post(node, self.worker.index, Content::Closed(port));
        }
    }

    /// With the credit that is now due to its sender. What stays owed is less than a window, so a sender
    /// whose messages have all been taken is never left overdrawn.
    pub fn take(&mut self, node: usize) -> Option<(Letter, Option<usize>)> {
        let tray = &mut self.trays[node];
        let letter = tray.inbox.pop_front()?;
        let owed = &mut tray.owed[letter.from];
        *owed += letter.weight;
        let is_due = letter.weight > 0 && *owed >= self.window / 4;
        Some((letter, is_due.then(|| std::mem::take(owed))))
    }

    pub fn is_built(&self, join: usize) -> bool {
        self.trays[join].built == self.worker.count
    }

    pub fn has_room(&self, node: usize) -> bool {
        self.trays[node].credit.iter().all(|&credit| credit >= 0)
    }
}

fn empty_trays(plan: &Plan, worker: Worker, window: usize) -> Vec<Tray> {
    let tray = |_| Tray {
        credit: vec![LEAST_WINDOW as isize; worker.count],
        owed: vec![window - LEAST_WINDOW; worker.count],
        ..Tray::default()
    };
    plan.ops.iter().map(tray).collect()
}
