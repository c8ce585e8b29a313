//! One topology, taken through rounds of files by joinflow and by the model.

use std::collections::BTreeMap;
use std::num::NonZero;

use fastrand::Rng;
use joinflow::{Mode, Settings, Status, Topology, WatchOptions};

use super::draw::{self, Scale};
use super::nodes::{Edge, Kind, Node, edge_name};
use super::{Expiry, Row};
use crate::support::{Project, files};

pub struct Case {
    project: Project,
    rng: Rng,
    seed: u64,
    nodes: Vec<Node>,
    scale: Scale,
    memory: &'static [Option<usize>],
    lines: u64,
    /// What each sink should hold.
    expected: BTreeMap<Edge, Vec<Row>>,
}

impl Case {
    /// In memory. Large cases, and half of the others, also get budgets at which everything spills
    /// and even single keys are cut up.
    pub fn check(seed: u64, nodes: Vec<Node>, scale: Scale, mode: Mode) {
        let small: &[_] = match (scale.rows.iter().sum::<usize>() > 1000, mode) {
            (false, Mode::Run) => &[Some(1), Some(800), Some(4000)],
            (false, Mode::Watch) => &[Some(1), Some(800), Some(1500), Some(4000), None],
            (true, Mode::Run) => &[Some(200_000)],
            (true, Mode::Watch) => &[Some(200_000), Some(400_000), None],
        };
        if seed.is_multiple_of(2) || scale.rows.iter().sum::<usize>() > 1000 {
            Self::check_within(small, seed, nodes.clone(), scale, mode);
        }
        Self::check_within(&[None], seed, nodes, scale, mode);
    }

    fn check_within(
        memory: &'static [Option<usize>],
        seed: u64,
        nodes: Vec<Node>,
        scale: Scale,
        mode: Mode,
    ) {
        let (project, rng, expected) = (Project::new(), Rng::with_seed(seed), BTreeMap::new());
        let mut case = Self { project, rng, seed, nodes, scale, memory, lines: 0, expected };
        if mode == Mode::Run {
            return case.round(0, [true, true], Expiry::Input);
        }
        for number in 0..4 {
            let (arrivals, expiry) = match (number, case.rng.u8(..8)) {
                (3, _) | (1.., 0) => ([false, false], Expiry::Wait),
                (1.., 1) => ([false, false], Expiry::WaitAndKeep),
                (_, 2 | 3) => ([true, false], Expiry::Nothing),
                (_, 4 | 5) => ([false, true], Expiry::Nothing),
                _ => ([true, true], Expiry::Nothing),
            };
            case.round(number, arrivals, expiry);
        }
    }

    fn round(&mut self, number: usize, arrivals: [bool; 2], expiry: Expiry) {
        let new_rows = [0, 1].map(|source| match arrivals[source] {
            true => self.write_files(source, number),
            false => Vec::new(),
        });
        // What one node gives up on may have to wait in the next, and `--once` need not stay for that.
        let has_deadlines = matches!(expiry, Expiry::Wait | Expiry::WaitAndKeep);
        let (mut has_new_rows, mut starts) = (self.step_model(new_rows, expiry), 1);
        while has_new_rows && has_deadlines {
            (has_new_rows, starts) = (self.step_model(Default::default(), expiry), starts + 1);
        }
        let text = topology(&self.nodes, expiry);
        self.project.write("t.toml", &text);
        let context = format!("seed {}, round {number}\n{text}", self.seed);
        let mut status = Status::default();
        for _ in 0..starts {
            status = self.start(expiry).unwrap_or_else(|error| panic!("{error}\n{context}"));
        }
        self.compare_rows(&context);
        self.compare_counts(&serde_json::to_value(status).unwrap(), &context);
    }

    /// Each start has its own numbers of processes and workers, and its own budget.
    fn start(&mut self, expiry: Expiry) -> joinflow::Result<Status> {
        let topology = Topology::from_path(self.project.path("t.toml"))?;
        let mut settings = Settings::default();
        settings.workers = NonZero::new(self.rng.usize(1..=8)).unwrap();
        // A start that spills may follow one that does not, and the other way round.
        settings.memory = self.rng.choice(self.memory).copied().flatten();
        let mut options = WatchOptions::default();
        options.once = true;
        let start = |settings: &Settings| {
            Ok(match expiry {
                Expiry::Input => joinflow::run(&topology, settings)?.status,
                _ => joinflow::watch(&topology, settings, options)?.join()?.status,
            })
        };
        #[cfg(feature = "cluster")]
        if let processes @ 2.. = self.rng.usize(..=3) {
            let (peers, workers) =
                (crate::support::cluster::Peers::new(processes).0, self.rng.usize(1..=2));
            // In half of the clusters, each process has a budget of its own.
            let (is_unequal, mut budgets) = (self.rng.bool(), vec![settings.memory; processes]);
            if is_unequal {
                budgets.fill_with(|| {
                    self.rng.choice(self.memory).and_then(|it| it.filter(|_| self.rng.bool()))
                });
            }
            let member = |process: usize| {
                let cluster = joinflow::Cluster::new(peers.clone(), process, "secret").unwrap();
                let mut own = settings.clone().with_workers(workers).with_cluster(cluster);
                own.memory = budgets[process];
                own
            };
            return std::thread::scope(|scope| {
                (1..processes).map(member).for_each(|it| _ = scope.spawn(move || start(&it)));
                start(&member(0))
            });
        }
        start(&settings)
    }

    /// Later rounds get earlier names, since the scan counts before the path.
    fn write_files(&mut self, source: usize, round: usize) -> Vec<Row> {
        let (most, count) = (self.scale.rows[source], self.rng.usize(1..=3));
        let mut all = Vec::new();
        for file in 0..count {
            let mut text = format!("{}\n", Row::HEADER);
            for _ in 0..self.rng.usize(most / 2..=most) / count {
                self.lines += 1;
                let row = draw::row(&mut self.rng, self.scale, source, self.lines);
                text += &(row.line() + "\n");
                all.push(row);
            }
            self.project.write(&format!("in/n{source}/{}-{file}.csv", 9 - round), text);
        }
        all
    }

    /// One commit. Returns whether any sink got new rows.
    fn step_model(&mut self, new_rows: [Vec<Row>; 2], expiry: Expiry) -> bool {
        let mut outputs: Vec<[Vec<Row>; 3]> = Vec::new();
        for index in 0..self.nodes.len() {
            let edges = self.nodes[index].inputs.clone();
            let inputs: Vec<&[Row]> = match self.nodes[index].kind {
                Kind::Source => Vec::from_iter(new_rows.get(index).map(Vec::as_slice)),
                _ => edges.iter().map(|&(node, outlet)| &outputs[node][outlet][..]).collect(),
            };
            let right_is_table = edges.get(1).is_some_and(|&edge| self.is_table(edge));
            outputs.push(self.nodes[index].round(&inputs, right_is_table, expiry));
        }
        let mut has_new_rows = false;
        for edge in self.sinks() {
            let is_table = self.is_table(edge);
            has_new_rows |= !is_table && !outputs[edge.0][edge.1].is_empty();
            let rows = self.expected.entry(edge).or_default();
            rows.retain(|_| !is_table);
            rows.append(&mut outputs[edge.0][edge.1]);
        }
        has_new_rows
    }

    fn is_table(&self, (node, outlet): Edge) -> bool {
        outlet == 0 && self.nodes[node].is_table
    }

    fn sinks(&self) -> Vec<Edge> {
        draw::edges(&self.nodes).split_off(2)
    }

    fn compare_rows(&self, context: &str) {
        for (&edge, rows) in &self.expected {
            let mut expected: Vec<String> =
                rows.iter().map(|row| row.line().replace(' ', "")).collect();
            expected.sort();
            let table = self.is_table(edge).then(|| place(edge) + ".csv");
            for place in [place(edge)].into_iter().chain(table) {
                // A union of tables may have a key twice, which a log of changes cannot show.
                if self.has_union(edge) && self.is_table(edge) && !place.ends_with(".csv") {
                    continue;
                }
                let found = read_sink(&self.project, &place);
                let first = (0..).find(|&at| found.get(at) != expected.get(at) || at > found.len());
                let [found_rest, expected_rest] = [&found, &expected]
                    .map(|rows| Vec::from_iter(rows.iter().skip(first.unwrap()).take(8)));
                assert_eq!(found_rest, expected_rest, "in {place}, {context}");
            }
        }
    }

    fn has_union(&self, (node, _): Edge) -> bool {
        let Node { kind, inputs, .. } = &self.nodes[node];
        matches!(kind, Kind::Filter) && (inputs.len() > 1 || self.has_union(inputs[0]))
    }

    fn compare_counts(&self, status: &serde_json::Value, context: &str) {
        for (index, node) in self.nodes.iter().enumerate() {
            let found = &status[format!("{}s", node.section())][format!("n{index}")];
            for (name, count) in node.counts().as_object().unwrap() {
                assert_eq!(&found[name], count, "`{name}` of n{index}, {context}");
            }
        }
    }
}

/// Every output has a folder, and a table has a file too.
pub fn topology(all: &[Node], expiry: Expiry) -> String {
    let nodes = all.iter().enumerate().map(|(index, node)| node.toml(index, expiry));
    let mut text: String = nodes.collect();
    for edge in draw::edges(all).split_off(2) {
        let (name, place) = (edge_name(edge), place(edge));
        text += &format!("[sink.'{name}']\ninput = '{name}'\npath = '{place}'\n");
        if edge.1 == 0 && all[edge.0].is_table {
            text += &format!("[sink.{name}_table]\ninput = '{name}'\npath = '{place}.csv'\n");
        }
    }
    text
}

/// A sink's rows, sorted. A log of changes is replayed.
pub fn read_sink(project: &Project, place: &str) -> Vec<String> {
    let mut records: Vec<BTreeMap<String, String>> = Vec::new();
    for file in files(&project.path(place)) {
        records.extend(csv::Reader::from_path(file).unwrap().deserialize().map(Result::unwrap));
    }
    if records.iter().any(|record| record.contains_key("_commit")) {
        let commit = |record: &BTreeMap<String, String>| record["_commit"].parse::<u64>();
        records.sort_by_key(|record| (commit(record).unwrap(), record["_deleted"] == "true"));
        let keyed = records.into_iter().map(|it| ([it["a"].clone(), it["b"].clone()], it));
        records = keyed.collect::<BTreeMap<_, _>>().into_values().collect();
        records.retain(|record| record["_deleted"] == "false");
    }
    let line = |record: &BTreeMap<String, String>| {
        Vec::from_iter(Row::HEADER.split(',').map(|name| record[name].trim())).join(",")
    };
    let mut lines: Vec<String> = records.iter().map(line).collect();
    lines.sort();
    lines
}

fn place((node, outlet): Edge) -> String {
    format!("out/n{node}-{outlet}")
}
