//! Rotates logs as logrotate does, one system call at a time, while a session looks at them. Wherever
//! the looks fall, each row must be read once, and no file may stay held.
//!
//! Each case has a folder of its own in one source, so one commit serves them all.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::{Arc, mpsc};

use super::{ONCE, entries, job, rows, run_watch, scratch};
use crate::WatchOptions;
use crate::job::Job;
use crate::runtime::executor::Executor;
use crate::runtime::intake::BEFORE_ACCESS;
use crate::runtime::watch::discovery::Discovery;
use crate::runtime::watch::session::Session;
use crate::runtime::watch::stats::SessionStats;

const LOG: &str = "app.log";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Compress {
    Never,
    AtOnce,
    Delayed,
}

#[derive(Clone, Copy, Debug)]
struct Directives {
    copytruncate: bool,
    compress: Compress,
}

#[derive(Clone, Debug)]
enum Step {
    /// Creates or empties a file.
    Empty(String),
    Append(String, Vec<u8>),
    /// Appends to a file that stays open until its next step.
    Begin(String, Vec<u8>),
    Rename(String, String),
    Remove(String),
}

fn gzip(text: &[u8]) -> Vec<u8> {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    packed.write_all(text).unwrap();
    packed.finish().unwrap()
}

impl Directives {
    fn all() -> impl Iterator<Item = Self> {
        let each = |copytruncate| {
            [Compress::Never, Compress::AtOnce, Compress::Delayed]
                .map(|compress| Self { copytruncate, compress })
        };
        [false, true].into_iter().flat_map(each)
    }

    /// Lists the steps of a day, counted from 1, on which three rows are logged and then rotated.
    fn day(self, case: usize, day: usize) -> Vec<Step> {
        let text = |day| format!("id\n{}\n", rows_of(case, day).join("\n")).into_bytes();
        let name = |number: usize| match (self.compress, number) {
            (Compress::Never, _) | (Compress::Delayed, 1) => format!("{LOG}.{number}"),
            _ => format!("{LOG}.{number}.gz"),
        };
        // A copy is seen in the middle of its last row, or of its compressed bytes.
        let write = |name: &str, bytes: Vec<u8>| {
            let (most, rest) = bytes.split_at(bytes.len() - 3);
            [Step::Begin(name.into(), most.into()), Step::Append(name.into(), rest.into())]
        };
        let (first, log) = (format!("{LOG}.1"), text(day));
        let pack = |day| {
            let packed = write(&format!("{first}.gz"), gzip(&text(day)));
            packed.into_iter().chain([Step::Remove(first.clone())])
        };
        let (early, late) = log.split_at("id\n".len() + rows_of(case, day)[0].len() + 1);
        let mut steps = Vec::from([early, late].map(|it| Step::Append(LOG.into(), it.into())));
        let mut last = name(1);
        if self.compress == Compress::Delayed && day > 1 {
            steps.extend(pack(day - 1));
            last += ".gz";
        }
        steps.extend((2..day).rev().map(|number| Step::Rename(name(number), name(number + 1))));
        steps.extend((day > 1).then(|| Step::Rename(last, name(2))));
        match self.copytruncate {
            true => steps.extend(write(&first, log)),
            false => steps.push(Step::Rename(LOG.into(), first.clone())),
        }
        steps.push(Step::Empty(LOG.into()));
        steps.extend(pack(day).filter(|_| self.compress == Compress::AtOnce));
        steps
    }
}

fn rows_of(case: usize, day: usize) -> [String; 3] {
    [1, 2, 3].map(|row| format!("{case}-{day}-{row}"))
}

struct Case {
    folder: PathBuf,
    steps: VecDeque<Step>,
    open: Option<File>,
    /// The steps and looks so far are kept for a failure's message.
    history: Vec<String>,
}

impl Case {
    fn new(root: &Path, number: usize, directives: Directives, days: usize) -> Self {
        let folder = root.join(format!("in/{number}"));
        fs::create_dir_all(&folder).unwrap();
        let steps = (1..=days).flat_map(|day| directives.day(number, day));
        let steps = [Step::Empty(LOG.into())].into_iter().chain(steps).collect();
        Self { folder, steps, open: None, history: vec![format!("{directives:?}")] }
    }

    fn advance(&mut self, steps: usize) {
        for step in self.steps.drain(..steps.min(self.steps.len())) {
            let path = |name| self.folder.join(name);
            match &step {
                Step::Empty(name) => drop(File::create(path(name)).unwrap()),
                Step::Append(name, bytes) | Step::Begin(name, bytes) => {
                    let mut file = File::options().create(true).append(true).open(path(name));
                    file.as_mut().unwrap().write_all(bytes).unwrap();
                    self.open = file.ok().filter(|_| matches!(step, Step::Begin(..)));
                }
                Step::Rename(from, to) => fs::rename(path(from), path(to)).unwrap(),
                Step::Remove(name) => fs::remove_file(path(name)).unwrap(),
            }
            self.history.push(match step {
                Step::Append(name, _) => format!("append to {name}"),
                Step::Begin(name, _) => format!("begin {name}"),
                step => format!("{step:?}"),
            });
        }
    }
}

type Cases = Rc<RefCell<Vec<Case>>>;

/// Calls `next` before each look, until the cases have no more steps. `next` takes steps, and returns
/// the paths that the look covers.
fn play(
    (root, source): (&Path, &str),
    (cases, days): (&Cases, usize),
    mut next: impl FnMut(&mut [Case]) -> Vec<PathBuf>,
) {
    let source = format!("source.s = {{ path = 'in', settle = '0s', {source} }}");
    fs::write(root.join("t.toml"), format!("{source}\nsink.s = {{ input = 's', path = 'out' }}"))
        .unwrap();
    let (topology, settings) = job(root, 1);
    let job = Arc::new(Job::new(&topology, &settings));
    let (lock, executor) = (job.state().unwrap().lock(), Executor::alone(&job, &Arc::default()));
    let (mut discovery, mut stats) =
        (Discovery::new(&job, None, mpsc::channel().1), SessionStats::default());
    let mut session = Session::open(&executor, &discovery.clock, &mut stats).unwrap();
    let mut look = |paths: &[PathBuf]| {
        for path in paths {
            let key = job.sources["s"].key(path.strip_prefix(root).unwrap());
            discovery.arrivals.next_scan();
            session.intake.holds.retry_due("s");
            discovery.look_at(&key, &mut session.intake).unwrap();
        }
        // A file that had a writer is due again later, so the time is ahead of the clock.
        let time = discovery.clock.now() + 1_000_000;
        session.admit(&mut discovery, time).unwrap();
        session.work(discovery.horizon()).unwrap();
        (discovery.arrivals.has_ready(time), session.intake.holds.files().clone())
    };
    while cases.borrow().iter().any(|case| !case.steps.is_empty()) {
        let paths = next(&mut cases.borrow_mut());
        look(&paths);
    }
    look(&[root.join("in")]);
    let (_, held) = (0..9).map(|_| look(&[root.join("in")])).find(|it| !it.0).unwrap();
    session.close().unwrap();
    drop(lock);

    let check = |when: &str| {
        let found = rows(&[root.join("out")], "id\n");
        let receipts = crate::receipts(&topology, &settings).unwrap();
        for (number, case) in cases.borrow().iter().enumerate() {
            let own = found.iter().filter(|row| row.split('-').next() == Some(&number.to_string()));
            let expected = Vec::from_iter((1..=days).flat_map(|day| rows_of(number, day)));
            let held =
                held.iter().filter(|(key, _)| root.join(&key.name).starts_with(&case.folder));
            assert_eq!(
                (Vec::from_iter(own.cloned()), Vec::from_iter(held.map(|it| (it.0, &it.1.reason)))),
                (expected, Vec::new()),
                "{when}, {source}: {:#?} {:#?}",
                case.history,
                Vec::from_iter(
                    receipts.iter().filter(|it| root.join(&it.file).starts_with(&case.folder)).map(
                        |it| format!(
                            "{} {} rows, commit {}, {}",
                            it.file, it.rows, it.commit, it.state
                        )
                    )
                )
            );
        }
    };
    check("live");
    let rebuilt = run_watch(root, 1, WatchOptions { rebuild: true, ..ONCE }).unwrap();
    assert_eq!(rebuilt.status.held_files().count(), 0, "{:?}", rebuilt.status.sources);
    check("rebuilt");
}

/// A case's bits say after which steps of the second day there is a look. The first day is seen either
/// at each step or only at its end.
fn look_between_steps(source: &str) {
    let (scratch, cases, mut looks) = (scratch(), Cases::default(), Vec::new());
    for directives in Directives::all() {
        let [first, second] = [1, 2].map(|day| directives.day(0, day).len());
        // The last step is always followed by a look.
        for bits in 0..1_usize << (second - 1) {
            let number = looks.len();
            let sees_all = bits.count_ones() % 2 == 0;
            let early = (0..=first).map(|step| sees_all || step == first);
            let late = (0..second).map(|step| bits >> step & 1 == 1);
            looks.push(Vec::from_iter(early.chain(late)).into_iter());
            cases.borrow_mut().push(Case::new(scratch.path(), number, directives, 2));
        }
    }
    play((scratch.path(), source), (&cases, 2), |cases| {
        for (case, looks) in cases.iter_mut().zip(&mut looks) {
            case.advance(looks.position(|is_look| is_look).map_or(usize::MAX, |steps| steps + 1));
            case.history.push("LOOK".into());
        }
        vec![scratch.path().join("in")]
    });
}

/// Each look covers some of the files, in any order, and steps are also taken between its system calls.
fn look_during_steps(source: &str, seed: u64) {
    let (scratch, cases) = (scratch(), Cases::default());
    let all = Directives::all().flat_map(|directives| [directives; 25]).enumerate();
    cases.replace(Vec::from_iter(all.map(|(at, it)| Case::new(scratch.path(), at, it, 3))));
    let (own, mut random) = (cases.clone(), fastrand::Rng::with_seed(seed));
    let mut own_random = random.fork();
    BEFORE_ACCESS.set(Some(Box::new(move |path| {
        if let Some(case) = own.borrow_mut().iter_mut().find(|it| path.starts_with(&it.folder)) {
            case.advance(own_random.usize(..12).saturating_sub(8));
            case.history.push(format!("  access {}", path.file_name().unwrap().display()));
        }
    })));
    play((scratch.path(), source), (&cases, 3), |cases| {
        let mut paths = Vec::new();
        for case in cases {
            case.advance(random.usize(..4));
            let mut files = entries(&case.folder);
            random.shuffle(&mut files);
            files.truncate(random.usize(1..5));
            let names = Vec::from_iter(files.iter().filter_map(|file| file.file_name()));
            case.history.push(format!("LOOK at {names:?}"));
            paths.extend(files);
        }
        paths
    });
}

#[test]
fn a_followed_log_is_read_once_wherever_the_looks_fall() {
    look_between_steps("follow = true");
}

#[test]
fn a_log_that_is_not_followed_is_read_once_wherever_the_looks_fall() {
    look_between_steps("follow = false");
}

#[test]
fn a_log_is_read_once_although_it_is_rotated_during_a_look() {
    let seed = std::env::var("JOINFLOW_TEST_SEED").map_or(0, |seed| seed.parse().unwrap());
    for source in [
        "follow = true",
        "follow = false",
        "follow = true, on_change = 'new'",
        "follow = true, corrections = true",
    ] {
        look_during_steps(source, seed);
    }
}
