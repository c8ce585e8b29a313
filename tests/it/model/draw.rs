//! Random rows, nodes and graphs.

use fastrand::Rng;
use joinflow::Mode;

use super::join::{Join, KINDS, MATCHES, STRATEGIES};
use super::nodes::{Edge, Kind, Node};
use super::{Key, Row};

/// How much data a case has.
#[derive(Clone, Copy)]
pub struct Scale {
    /// By source, at most, in one round.
    pub rows: [usize; 2],
    pub keys: u32,
    /// By source: how many rows in a hundred have the key 1.
    pub hot: [u32; 2],
}

pub fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

pub fn row(rng: &mut Rng, scale: Scale, source: usize, line: u64) -> Row {
    let key = if rng.u32(..100) < scale.hot[source] { 1 } else { rng.u32(1..=scale.keys) };
    let a = match rng.u8(..16) {
        0 => None,
        1 => Some(format!(" {key}")),
        2 => Some(format!("{key}  ")),
        3 => Some(format!("00{key}")),
        _ => Some(key.to_string()),
    };
    let b = pick(rng, &[Some("x"), Some("x"), Some("x"), Some("X"), Some("y"), None]);
    let mut number = |limit| (rng.u8(..12) > 0).then(|| rng.i64(-2..limit));
    let (t, v) = (number(12), number(9));
    Row { id: format!("r{line}"), a, b: b.map(String::from), t, v, position: vec![line] }
}

/// Every kind, match and strategy that may stand together.
pub fn every_join(rng: &mut Rng, mode: Mode) -> Vec<Join> {
    let mut joins = Vec::new();
    for matching in MATCHES {
        for kind in KINDS {
            for strategy in STRATEGIES {
                let mut join = Join {
                    kind,
                    matching,
                    strategy,
                    key: pick(rng, &Key::ALL),
                    has_condition: rng.bool(),
                    tolerance: rng.bool().then(|| rng.i64(0..4)),
                    outlets: [rng.bool(), rng.bool()],
                };
                join.outlets[1] &= mode == Mode::Run || !join.is_lookup();
                joins.extend(join.is_allowed().then_some(join));
            }
        }
    }
    joins
}

pub fn sources() -> Vec<Node> {
    (0..2).map(|_| Node::new(Kind::Source, Vec::new(), &[])).collect()
}

/// Two sources, and `more` nodes that read any earlier outputs that `mode` lets them.
pub fn graph(rng: &mut Rng, mode: Mode, more: usize) -> Vec<Node> {
    let mut nodes = sources();
    while nodes.len() < 2 + more {
        let (mut kind, inputs) = match rng.u8(..9) {
            0 => (Kind::Filter, 1),
            1 => (Kind::Filter, rng.usize(2..4)),
            2 => (Kind::Distinct(pick(rng, &Key::ALL)), 1),
            3 | 4 => (Kind::Aggregate { has_having: rng.bool() }, 1),
            _ => {
                let joins = every_join(rng, mode);
                (Kind::Join(pick(rng, &joins)), 2)
            }
        };
        let edges = edges(&nodes);
        let inputs: Vec<Edge> = (0..inputs).map(|_| pick(rng, &edges)).collect();
        let changes: Vec<bool> = (inputs.iter())
            .map(|&(node, outlet)| mode == Mode::Watch && outlet == 0 && nodes[node].is_table)
            .collect();
        let is_allowed = match (&mut kind, &changes[..]) {
            (Kind::Join(join), [false, true]) => {
                (join.matching, join.outlets[1]) = ("latest", false);
                join.is_allowed()
            }
            (Kind::Filter, [true, ..]) => !changes.contains(&false),
            _ => !changes.contains(&true),
        };
        if is_allowed {
            nodes.push(Node::new(kind, inputs, &nodes));
        }
    }
    nodes
}

pub fn edges(nodes: &[Node]) -> Vec<Edge> {
    let of_node = |node: usize| nodes[node].outlets().into_iter().map(move |outlet| (node, outlet));
    (0..nodes.len()).flat_map(of_node).collect()
}
