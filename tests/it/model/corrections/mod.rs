//! Random topologies, whose files are added, replaced, withdrawn and deleted.
//!
//! The model keeps no state: after each change it computes every node anew from the files that count.
//! Each table's file and parts must equal that, and its changes must add up to it. Between two changes
//! `watch` may go on running, or start again with other workers, another budget or other processes.

mod feed;
mod graph;
mod reader;

use fastrand::Rng;

use self::feed::{Change, Feed};
use self::graph::Graph;
use self::reader::Reader;
use super::draw::{Scale, pick};
use super::tests::rng;
use crate::support::watch::{Watching, until};
use crate::support::{Outcome, Project};

const TINY: Scale = Scale { rows: [9, 7], keys: 5, hot: [0, 0] };

struct Case {
    project: Project,
    rng: Rng,
    graph: Graph,
    feed: Feed,
    reader: Reader,
    budgets: &'static [&'static str],
    running: Option<Watching>,
    /// A failure shows the seed, the topology and every step so far.
    story: String,
}

impl Drop for Case {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.story);
        }
    }
}

impl Case {
    fn check(
        seed: u64,
        graph: Graph,
        scale: Scale,
        budgets: &'static [&'static str],
        steps: usize,
    ) {
        let (project, mut rng) = (Project::new(), Rng::with_seed(seed));
        let topology = graph.toml();
        project.write("t.toml", &topology);
        let feed = Feed::start(&project, &mut rng, scale);
        let (story, reader) = (format!("seed {seed}\n{topology}"), Reader::default());
        let mut case = Self { project, rng, graph, feed, reader, budgets, running: None, story };
        case.once(&[]);
        (0..steps).for_each(|_| case.step());
        case.stop();
    }

    fn step(&mut self) {
        match self.rng.u8(..12) {
            0 => {
                self.stop();
                self.once(&["--rebuild"]);
            }
            1..=4 => {
                self.stop();
                (0..self.rng.usize(1..=3)).for_each(|_| _ = self.change());
                self.once(&[]);
            }
            _ => {
                if self.running.is_none() {
                    let settings = self.settings();
                    self.running = Some(self.project.watch_with(&settings));
                }
                if let Change::Written(name) = self.change() {
                    self.project.wait(&name).exits(0);
                    self.feed.note_read();
                }
                // Nothing says when a deletion has been published.
                until(|| self.fault(false), None);
            }
        }
    }

    fn change(&mut self) -> Change {
        let change = self.feed.change(&self.project, &mut self.rng, &self.graph);
        self.story += &format!("{change:?}\n");
        change
    }

    fn settings(&mut self) -> [&'static str; 4] {
        let workers = pick(&mut self.rng, &["1", "2", "3", "5"]);
        let settings = ["--workers", workers, "--memory", pick(&mut self.rng, self.budgets)];
        self.story += &format!("start with {settings:?}\n");
        settings
    }

    fn stop(&mut self) {
        if let Some(running) = self.running.take() {
            running.stop();
        }
    }

    fn once(&mut self, more: &[&str]) {
        let args = [&["watch", "t.toml", "--once"], &self.settings()[..], more].concat();
        let outcome = self.start(&args);
        self.story += &format!("--once {more:?}\n");
        let Outcome { code, stderr, .. } = outcome;
        assert!(matches!(code, Some(0 | 3)) && !stderr.contains("held"), "{stderr}");
        self.feed.note_read();
        assert_eq!(self.fault(!more.is_empty()), None);
    }

    fn start(&mut self, args: &[&str]) -> Outcome {
        #[cfg(feature = "cluster")]
        if self.rng.u8(..6) == 0 {
            self.story += "on a cluster\n";
            return self.project.on_cluster(2, args);
        }
        self.project.joinflow(args)
    }

    fn fault(&mut self, is_rebuilt: bool) -> Option<String> {
        let mut tables = self.graph.evaluate(self.feed.rows()).into_iter();
        tables.find_map(|table| self.reader.check(&self.project, &table, is_rebuilt).err())
    }
}

/// At the small budgets everything spills.
const BUDGETS: &[&str] = &["1GiB", "1GiB", "1GiB", "1B", "1500B", "4000B"];

fn check_random_graphs(test: u64, cases: usize, nodes: usize) {
    let mut rng = rng(test);
    for _ in 0..cases {
        Case::check(rng.u64(..), Graph::draw(&mut rng, nodes), TINY, BUDGETS, 8);
    }
}

#[test]
fn small_graphs_follow_their_files() {
    check_random_graphs(20, 12, 2);
}

#[test]
fn large_graphs_follow_their_files() {
    check_random_graphs(21, 8, 5);
}

#[test]
fn every_join_follows_its_files() {
    let mut rng = rng(22);
    for matching in ["all", "once"] {
        for _ in 0..2 {
            let graph = Graph::of_every_kind(&mut rng, matching);
            Case::check(rng.u64(..), graph, TINY, BUDGETS, 8);
        }
    }
}

#[test]
fn tables_larger_than_a_batch_follow_their_files() {
    let (mut rng, scale) = (rng(23), Scale { rows: [4500, 30], keys: 3000, hot: [5, 0] });
    Case::check(rng.u64(..), Graph::retail(&mut rng), scale, &["1GiB", "300KB"], 5);
}
