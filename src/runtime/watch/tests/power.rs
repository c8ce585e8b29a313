//! A power cut at any step loses and repeats nothing, and each sync is needed for that.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::scenario::{REBUILD, ROLL, Scenario, Stage};
use super::simulated_disk::{Disk, Event, Image, Recorder, Survivors, restore};
use super::{ONCE, scratch};
use crate::WatchOptions;
use crate::storage::disk::DiskStep;
use crate::storage::disk::observer::{CallSite, Observing};

/// Plays the scenario, and records it.
struct Player {
    scenario: Scenario,
    recorder: Arc<Mutex<Recorder>>,
    stage: Stage,
    cuts: Arc<Mutex<Vec<Cut>>>,
}

/// A moment ahead of a step, or at the end of a process.
#[derive(Clone, Copy)]
struct Cut {
    events_before: usize,
    stage: Stage,
    /// The data at risk only grows until a sync, so a cut just before one covers all earlier cuts.
    precedes_sync: bool,
}

/// Whether the process dies at this step, given the one before.
type Death = fn((DiskStep, &Path), (DiskStep, &Path)) -> bool;

const NEVER: Death = |_, _| false;
const BEFORE_COMMIT: Death =
    |_, (step, path)| step == DiskStep::Rename && path.ends_with("manifest");
const BEFORE_COMMIT_IS_SYNCED: Death = |last, _| BEFORE_COMMIT(last, last);
const BEFORE_APPENDING: Death = |_, (_, path)| path.ends_with("log/notes.csv");
const AFTER_MAKING_A_FOLDER: Death =
    |(step, path), _| step == DiskStep::Create && path.ends_with("done");
const AFTER_DELETING: Death = |(step, path), _| {
    step == DiskStep::Remove && path.parent().is_some_and(|folder| folder.ends_with("in/notes"))
};

impl Player {
    /// The changes that other programs make count as durable at once.
    fn outside(&self, act: impl FnOnce(&Scenario)) {
        act(&self.scenario);
        self.recorder.lock().unwrap().notice(true);
    }

    fn deliver(&mut self) {
        self.stage.deliveries += 1;
        self.outside(|scenario| scenario.deliver(self.stage.deliveries));
    }

    fn watch(&self, options: WatchOptions, death: Death) -> bool {
        let (recorder, cuts, stage) = (self.recorder.clone(), self.cuts.clone(), self.stage);
        let (reader, mut last, mut is_dead) = (self.scenario.clone(), None, false);
        let _observing = Observing::new(&self.scenario.root, move |step, path, site| {
            let before = last.replace((step, path.to_owned())).unwrap_or((step, "".into()));
            is_dead |= death((before.0, &before.1), (step, path));
            if is_dead {
                return Err(ErrorKind::Other.into());
            }
            let mut recorder = recorder.lock().unwrap();
            recorder.notice(false);
            if before.0 == DiskStep::Rename && !stage.is_rebuilding {
                reader.take_parts();
                recorder.notice(true);
            }
            let precedes_sync = matches!(step, DiskStep::SyncFile | DiskStep::SyncFolder);
            cuts.lock().unwrap().push(Cut {
                events_before: recorder.events.len(),
                stage,
                precedes_sync,
            });
            recorder.step(step, path, site);
            Ok(())
        });
        let outcome = self.scenario.watch(1, options);
        let mut recorder = self.recorder.lock().unwrap();
        recorder.notice(false);
        let end = Cut { events_before: recorder.events.len(), stage, precedes_sync: true };
        self.cuts.lock().unwrap().push(end);
        outcome.is_ok()
    }

    fn die(&self, death: Death) {
        assert!(!self.watch(ONCE, death));
    }

    fn catch_up(&self) {
        assert!(self.watch(ONCE, NEVER));
    }

    /// Some syncs matter only to a process that follows one which died, so the script has deaths.
    fn play(&mut self) {
        self.deliver();
        self.die(AFTER_MAKING_A_FOLDER);
        self.catch_up();

        self.deliver();
        self.die(BEFORE_COMMIT_IS_SYNCED);
        self.die(BEFORE_APPENDING);
        self.outside(Scenario::take_notes);
        self.die(AFTER_DELETING);

        // The open parts get rows that are not committed, and are then rolled.
        self.deliver();
        self.die(BEFORE_COMMIT);
        self.outside(|scenario| {
            let path = scenario.root.join("t.toml");
            fs::write(&path, fs::read_to_string(&path).unwrap().replace(ROLL, "")).unwrap();
        });
        self.catch_up();

        self.outside(Scenario::give_back);
        self.stage.is_rebuilding = true;
        assert!(self.watch(REBUILD, NEVER));
    }
}

struct Recording {
    scenario: Scenario,
    events: Vec<Event>,
    cuts: Vec<Cut>,
}

impl Recording {
    fn new(scenario: Scenario) -> Self {
        let recorder = Arc::new(Mutex::new(Recorder::new(&scenario)));
        let mut player =
            Player { scenario, recorder, stage: Stage::default(), cuts: Arc::default() };
        player.play();
        let events = std::mem::take(&mut player.recorder.lock().unwrap().events);
        let cuts = player.cuts.lock().unwrap().clone();
        Self { scenario: player.scenario, events, cuts }
    }

    /// Yields what a power cut leaves on disk, at each step for which `luck` has an answer.
    fn images(
        &self,
        skipped: Option<CallSite>,
        mut luck: impl FnMut(Cut) -> Option<Survivors>,
    ) -> impl Iterator<Item = (Image, Stage)> {
        let (mut disk, mut applied) = (Disk::new(&self.scenario.root, skipped), 0);
        self.cuts.iter().filter_map(move |&cut| {
            self.events[applied..cut.events_before].iter().for_each(|event| disk.apply(event));
            applied = cut.events_before;
            Some((disk.after_power_cut(luck(cut)?), cut.stage))
        })
    }

    /// Whether a cut is among the first few after a sync from this call site.
    fn follows(&self, cut: Cut, site: CallSite) -> bool {
        let recent = self.events[..cut.events_before].iter().rev().filter_map(site_of).take(14);
        cut.precedes_sync && recent.into_iter().any(|recent| recent == site)
    }

    fn recover(&self, (image, stage): &(Image, Stage)) -> Result<(), String> {
        restore(&self.scenario.root, image);
        self.scenario.recover(*stage, 1)
    }
}

fn site_of(event: &Event) -> Option<CallSite> {
    match event {
        Event::SyncedFile(_, site) => *site,
        Event::SyncedFolder(_, site) => Some(*site),
        _ => None,
    }
}

#[test]
fn a_power_cut_at_any_step_loses_and_repeats_nothing() {
    let folder = scratch();
    let (recording, mut seen) = (Recording::new(Scenario::new(folder.path())), HashSet::new());
    let by_chance =
        |cut: Cut| cut.precedes_sync.then_some(Survivors::Random(cut.events_before as u64));
    let images = recording.images(None, |_| Some(Survivors::Nothing));
    let reordered =
        recording.images(None, |cut| cut.precedes_sync.then_some(Survivors::OnlyLastName));
    for left in images.chain(reordered).chain(recording.images(None, by_chance)) {
        if seen.insert(left.clone()) {
            recording.recover(&left).unwrap_or_else(|fault| panic!("{fault}, from {left:?}"));
        }
    }
    assert!(seen.len() > 100);
    let has_merged = |(image, _): &(Image, Stage)| format!("{image:?}").contains("merged.log");
    assert!(seen.iter().any(has_merged), "the scenario should fill and merge runs of receipts");
}

#[test]
fn without_any_one_kind_of_sync_a_power_cut_does_harm() {
    let folder = scratch();
    // The search looks only a few syncs past each one, which the commits of corrections would fill.
    let recording = Recording::new(Scenario::new(folder.path()).without_corrections());
    let sites: BTreeSet<CallSite> = recording.events.iter().filter_map(site_of).collect();
    assert!(sites.len() >= 15);
    for site in sites {
        let mut seen = HashSet::new();
        let does_harm = |luck: Survivors| {
            let luck = |cut| recording.follows(cut, site).then_some(luck);
            let pairs = recording.images(Some(site), luck).zip(recording.images(None, luck));
            let differing = pairs.filter(|(left, sound)| left != sound).map(|(left, _)| left);
            // Only a sample is tried, since most harm lasts for many steps.
            let mut tried = differing.filter(|left| seen.insert(left.clone())).step_by(3).take(15);
            tried.any(|left| recording.recover(&left).is_err())
        };
        let mut lucks = [Survivors::OnlyLastName, Survivors::OnlyNames, Survivors::Nothing]
            .into_iter()
            .chain((0..60).map(Survivors::Random));
        assert!(lucks.any(does_harm), "the sync at {site} seems needless");
    }
}
