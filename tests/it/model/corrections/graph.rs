//! Random topologies whose results depend only on the files that count, and not on how those came.

use fastrand::Rng;

use crate::model::draw::{self, pick};
use crate::model::join::{Join, KINDS, STRATEGIES};
use crate::model::nodes::{Edge, Kind, Node, edge_name};
use crate::model::summary::{Functions, Groups, Summary};
use crate::model::{Expiry, Key, Row};

pub const SOURCES: usize = 3;
/// The files of this source never change, so a `latest` join with it has one result.
pub const LOOKUP: usize = 2;

/// What is known of a node's main output.
#[derive(Clone, Copy, Default)]
struct Traits {
    is_table: bool,
    /// A group keeps the rank that it first had, so rows that come from groups have no set order.
    is_unordered: bool,
    /// Each row is a line of a source.
    has_file: bool,
    /// Two rows of a union of aggregates may have one key, which their changes cannot show.
    repeats_keys: bool,
    is_grouped: bool,
}

pub struct Graph {
    nodes: Vec<Node>,
    traits: Vec<Traits>,
}

/// The sinks of one edge have this path, with a suffix.
pub struct Table {
    pub path: String,
    pub rows: Vec<String>,
    pub has_changes: bool,
}

fn join(rng: &mut Rng, kind: &'static str, matching: &'static str) -> Kind {
    let strategies = &STRATEGIES[..if matching == "once" { 2 } else { 3 }];
    let (strategy, key) = (pick(rng, strategies), pick(rng, &Key::ALL));
    let outlets = [rng.u8(..3) == 0, rng.u8(..3) == 0 && matching != "latest"];
    let has_condition = rng.u8(..3) == 0;
    Kind::Join(Join { kind, matching, strategy, key, has_condition, tolerance: None, outlets })
}

impl Graph {
    /// Each of the first two sources either has `corrections`, or only gets new files.
    fn of_sources(rng: &mut Rng) -> Self {
        let [first, second] =
            pick(rng, &[[true, true], [true, true], [true, false], [false, true], [false, false]]);
        let traits = |is_table| Traits { is_table, has_file: true, ..Traits::default() };
        let nodes = (0..SOURCES).map(|_| Node::new(Kind::Source, Vec::new(), &[])).collect();
        Self { nodes, traits: [first, second, false].map(traits).into() }
    }

    pub fn draw(rng: &mut Rng, more: usize) -> Self {
        let mut graph = Self::of_sources(rng);
        while graph.nodes.len() < SOURCES + more {
            let (mut edges, kind) = (draw::edges(&graph.nodes), pick(rng, &KINDS));
            edges.remove(LOOKUP);
            // Later outputs are likelier, so that graphs grow deep.
            let mut input = || edges[rng.usize(..edges.len()).max(rng.usize(..edges.len()))];
            let [first, second] = [input(), input()];
            let groups = pick(rng, &[Groups::Keys, Groups::Values, Groups::Values, Groups::All]);
            let functions = [Functions::Additive, Functions::Extremes, Functions::Distinct];
            let (kind, inputs) = match rng.u8(..16) {
                0 => (Kind::Filter, vec![first]),
                1 => (Kind::Filter, vec![first, second]),
                2 => (Kind::Unnest, vec![first]),
                3 => (Kind::Distinct(pick(rng, &Key::ALL)), vec![first]),
                4 => {
                    (Kind::Last { key: pick(rng, &Key::ALL), is_by_file: rng.bool() }, vec![first])
                }
                5 => (Kind::Aggregate { has_having: rng.bool() }, vec![first]),
                6 | 7 => (Kind::Summary(Summary(groups, pick(rng, &functions))), vec![first]),
                8 => (Kind::Summary(Summary(groups, Functions::Ranked)), vec![first]),
                9 => {
                    let kind = pick(rng, &["inner", "semi"]);
                    (join(rng, kind, "latest"), vec![first, (LOOKUP, 0)])
                }
                10 | 11 => (join(rng, kind, "once"), vec![first, second]),
                _ => (join(rng, kind, "all"), vec![first, second]),
            };
            graph.add(kind, inputs);
        }
        graph
    }

    pub fn of_every_kind(rng: &mut Rng, matching: &'static str) -> Self {
        let mut graph = Self::of_sources(rng);
        graph.traits[rng.usize(..LOOKUP)].is_table = true;
        KINDS
            .into_iter()
            .for_each(|kind| graph.add(join(rng, kind, matching), vec![(0, 0), (1, 0)]));
        graph
    }

    /// The rows of a join are summed, and the sums are joined back to the second source.
    pub fn retail(rng: &mut Rng) -> Self {
        let mut graph = Self::of_sources(rng);
        graph.traits[0].is_table = true;
        graph.add(join(rng, "left", "all"), vec![(0, 0), (1, 0)]);
        graph.add(Kind::Summary(Summary(Groups::Keys, Functions::Extremes)), vec![(SOURCES, 0)]);
        graph.add(join(rng, "left", "all"), vec![(1, 0), (SOURCES + 1, 0)]);
        graph
    }

    fn traits(&self, (node, outlet): Edge) -> Traits {
        let is_unordered = self.traits[node].is_unordered;
        let waiting = Traits { is_table: true, is_unordered, ..Traits::default() };
        if outlet == 0 { self.traits[node] } else { waiting }
    }

    /// Leaves out a node whose result would depend on the order in which its rows came.
    fn add(&mut self, kind: Kind, inputs: Vec<Edge>) {
        let all = |test: fn(Traits) -> bool| inputs.iter().all(|&edge| test(self.traits(edge)));
        let (is_table, is_unordered) = (!all(|it| !it.is_table), !all(|it| !it.is_unordered));
        let plain = Traits { is_table, is_unordered, ..Traits::default() };
        let grouped = Traits { is_table: true, is_unordered: true, is_grouped: true, ..plain };
        let traits = match &kind {
            Kind::Filter => Traits {
                has_file: all(|it| it.has_file),
                is_grouped: all(|it| it.is_grouped),
                repeats_keys: all(|it| it.is_grouped)
                    && (inputs.len() > 1 || all(|it| it.repeats_keys)),
                ..plain
            },
            Kind::Summary(Summary(_, Functions::Ranked)) | Kind::Last { .. } if is_unordered => {
                return;
            }
            Kind::Last { is_by_file: true, .. } if !all(|it| it.has_file) => return,
            Kind::Last { .. } => Traits { is_table: true, ..plain },
            Kind::Aggregate { .. } | Kind::Summary(_) => grouped,
            Kind::Distinct(_) | Kind::Join(Join { matching: "once", .. })
                if is_unordered || !is_table =>
            {
                return;
            }
            Kind::Join(Join { kind: "left" | "right" | "full" | "anti", .. }) => {
                Traits { is_table: true, ..plain }
            }
            _ => plain,
        };
        self.nodes.push(Node::new(kind, inputs, &self.nodes));
        self.traits.push(traits);
    }

    pub fn has_corrections(&self, source: usize) -> bool {
        self.traits[source].is_table
    }

    fn written_edges(&self) -> impl Iterator<Item = Edge> {
        draw::edges(&self.nodes).into_iter().filter(|edge| edge.0 != LOOKUP)
    }

    pub fn toml(&self) -> String {
        let mut text = String::new();
        for (index, node) in self.nodes.iter().enumerate() {
            let keys = node.toml(index, Expiry::Nothing);
            let has_no_time = |line: &&str| !line.starts_with("wait") && !line.starts_with("keep");
            text.extend(keys.split_inclusive('\n').filter(has_no_time));
            if index < SOURCES {
                // By chance, a file may equal another, or end in a row that looks like totals.
                text += "on_duplicate = 'read'\nfooter = 0\n";
                if self.has_corrections(index) {
                    text += "corrections = true\non_delete = 'withdraw'\n";
                }
            }
        }
        text += "[sink]\n";
        for edge in self.written_edges() {
            let (input, path) = (edge_name(edge), path(edge));
            let sinks =
                [(".csv", ""), ("", ", mode = 'table'"), ("-changes", ", mode = 'changes'")];
            for (suffix, mode) in sinks {
                let keys = format!("input = '{input}', path = 'out/{path}{suffix}'{mode}");
                text += &format!("'{path}{suffix}-sink' = {{ {keys} }}\n");
            }
        }
        text.replace(".unmatched", ".waiting")
    }

    /// Computes what `run` would give.
    pub fn evaluate(&self, sources: [Vec<Row>; SOURCES]) -> Vec<Table> {
        let mut outputs: Vec<[Vec<Row>; 3]> = Vec::new();
        for (index, node) in self.nodes.iter().enumerate() {
            let read = node.inputs.iter().map(|&(node, outlet)| &outputs[node][outlet]);
            let inputs =
                Vec::from_iter(sources.get(index).into_iter().chain(read).map(|it| &it[..]));
            outputs.push(node.clone().round(&inputs, false, Expiry::Input));
        }
        let table = |edge: Edge| {
            let lines = outputs[edge.0][edge.1].iter().map(|row| row.line().replace(' ', ""));
            let has_changes = !self.traits(edge).repeats_keys;
            Table { path: format!("out/{}", path(edge)), rows: lines.collect(), has_changes }
        };
        self.written_edges().map(table).collect()
    }
}

fn path((node, outlet): Edge) -> String {
    format!("n{node}-{outlet}")
}
