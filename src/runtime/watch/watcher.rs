//! Runs the main loop of `watch`, which discovers files, admits them, commits epochs and waits.
//!
//! The loop opens a new session from the last commit after each error that it can recover from.

use super::discovery::Discovery;
use super::session::Session;
use super::stats::SessionStats;
use super::{WatchOptions, rebuild};
use crate::data::Micros;
use crate::error::{Error, Result};
use crate::plan::Mode;
use crate::protocol::ledger::Ledger;
use crate::protocol::manifest::Manifest;
use crate::runtime::Summary;
use crate::runtime::executor::Executor;
use crate::runtime::intake::Intake;

/// `--once` waits this long for a file that keeps changing, on top of three times its `settle`.
const ONCE_PATIENCE: Micros = 1_000_000;

/// The parts of a `watch` that outlast each [`Session`].
pub struct Watcher<'a> {
    pub executor: &'a Executor,
    pub options: WatchOptions,
    pub discovery: &'a mut Discovery,
}

impl Watcher<'_> {
    pub fn run(mut self, stats: &mut SessionStats) -> Result<Summary> {
        let outages = &self.executor.outages;
        let outcome = outages.retrying(|| stats.retrying(|stats| self.serve(stats)));
        // The summary is to show the events that are left after the last try. A cluster that has lost a
        // process comes back here, and keeps its notifier.
        stats.notifier.take_if(|_| !matches!(outcome, Err(Error::Disrupted(_))));
        match outcome {
            Ok(()) | Err(Error::Interrupted | Error::OutputClosed) => {
                stats.summary(&self.executor.job)
            }
            Err(error) => Err(error),
        }
    }

    fn now(&self) -> Micros {
        self.discovery.clock.now()
    }

    /// Goes on from the last commit. A clean stop leaves no committed row hidden in an open part.
    fn serve(&mut self, stats: &mut SessionStats) -> Result<()> {
        if self.options.rebuild && !stats.has_committed {
            self.rebuild(stats)?;
        }
        let mut session = Session::open(self.executor, &self.discovery.clock, stats)?;
        let served =
            self.await_first_files(&mut session.intake).and_then(|()| match self.options.once {
                true => self.catch_up(&mut session),
                false => self.keep_up(&mut session),
            });
        match served {
            Ok(()) | Err(Error::Interrupted) => session.close(),
            // The others may have been stopped first.
            Err(disrupted @ Error::Disrupted(_)) => session.close().and(Err(disrupted)),
            Err(error) => Err(error),
        }
    }

    fn rebuild(&mut self, stats: &mut SessionStats) -> Result<()> {
        rebuild::prepare(&self.executor.job)?;
        // An intake that knows no file has all of them reported once they are finished.
        let mut empty =
            Intake::new(self.executor, Mode::Watch, Ledger::default(), &Manifest::default());
        self.await_first_files(&mut empty)?;
        let mut ready = rebuild::KeySet::default();
        self.discovery.arrivals.ready(self.now()).for_each(|(key, _)| ready.insert(key));
        self.discovery.arrivals = Default::default();
        rebuild::rebuild(self.executor, (self.options, &self.discovery.clock), &ready, stats)
    }

    /// The files that are there at the start were found together, so all must have settled.
    fn await_first_files(&mut self, intake: &mut Intake) -> Result<()> {
        self.executor.outages.retrying(|| self.discovery.start(intake))?;
        loop {
            let time = self.now();
            if !self.discovery.arrivals.is_starting(time) {
                return Ok(());
            }
            self.executor.control.check()?;
            self.discovery.wait(time, None);
            self.discovery.look(intake)?;
        }
    }

    fn keep_up(&mut self, session: &mut Session) -> Result<()> {
        while self.executor.control.check().is_ok() {
            let (time, has_worked) = self.turn(session)?;
            for deadline in self.deadlines(session) {
                self.discovery.schedule.scan_for(deadline);
            }
            if !has_worked && !self.discovery.arrivals.has_ready(time) {
                self.discovery.wait(time, session.next_wake());
            }
        }
        session.write_pending_tables()
    }

    /// Runs until nothing is left to do, for `--once`. The sources are scanned a second time if a
    /// deadline has come due since the first scan, and all maintenance is finished.
    fn catch_up(&mut self, session: &mut Session) -> Result<()> {
        let settles =
            self.executor.job.sources.values().map(|source| source.config.readiness.settle);
        let patience = settles.max().unwrap_or(0).saturating_mul(3).saturating_add(ONCE_PATIENCE);
        let (give_up, mut may_look_again) = (self.now().saturating_add(patience), true);
        loop {
            let (time, has_worked) = self.turn(session)?;
            let arrivals = &self.discovery.arrivals;
            if has_worked || time < give_up && arrivals.has_ready(time) {
                continue;
            }
            let is_due = self.deadlines(session).any(|deadline| deadline <= self.now());
            if time < give_up && arrivals.is_settling(time) {
                self.discovery.wait(time, session.next_wake());
            } else if is_due && std::mem::take(&mut may_look_again) {
                self.discovery.schedule.scan_all_now();
            } else if !session.hasten_maintenance() {
                return Ok(());
            }
        }
    }

    /// Lists the next times at which something is due that has to wait for a scan.
    fn deadlines(&self, session: &Session) -> impl Iterator<Item = Micros> + use<> {
        session.next_deadline().into_iter().chain(self.discovery.deletions.next_due())
    }

    /// Gives the time as of which files counted as finished, and whether there was work to do.
    fn turn(&mut self, session: &mut Session) -> Result<(Micros, bool)> {
        self.executor.control.check()?;
        session.check()?;
        for key in session.take_requests()? {
            self.discovery.look_at(&key, &mut session.intake)?;
        }
        self.discovery.look(&mut session.intake)?;
        let time = self.now();
        session.admit(self.discovery, time)?;
        let horizon = self.discovery.horizon();
        let has_worked = session.work(horizon)?;
        Ok((time, session.withdraw_deleted(self.discovery, horizon)? || has_worked))
    }
}
