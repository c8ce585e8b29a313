//! The order in which an epoch reads its sources. Build sides come first, so that left rows need
//! not queue. A source waits only for earlier ones, so the order cannot deadlock.

use super::topology::{Graph, NodeKind};

#[derive(Clone, Debug)]
pub struct ScheduledSource {
    pub source: usize,
    /// The source starts once these joins have built their right sides. Only earlier sources feed
    /// those, so waiting cannot deadlock.
    pub after_built: Vec<usize>,
    /// The depth is greater than that of every source which this one waits for.
    pub depth: usize,
}

pub fn read_order(graph: &Graph) -> Vec<ScheduledSource> {
    let mut order = Vec::new();
    let mut seen = vec![false; graph.nodes.len()];
    for node in (0..graph.nodes.len()).rev() {
        visit(graph, node, &mut seen, &mut order);
    }
    let joins: Vec<(usize, [Vec<bool>; 2])> = (graph.nodes.iter().enumerate())
        .filter(|(_, node)| matches!(node.kind, NodeKind::Join(_)))
        .map(|(join, node)| (join, [0, 1].map(|side| graph.upstream(node.inputs[side].node))))
        .collect();
    let mut schedule: Vec<ScheduledSource> = Vec::new();
    for (rank, &source) in order.iter().enumerate() {
        let can_wait = |(_, [left, right]): &&(usize, [Vec<bool>; 2])| {
            left[source] && !order[rank..].iter().any(|&later| right[later])
        };
        let awaited: Vec<_> = joins.iter().filter(can_wait).collect();
        let is_awaited =
            |entry: &&ScheduledSource| awaited.iter().any(|(_, [_, right])| right[entry.source]);
        let depth =
            schedule.iter().filter(is_awaited).map(|entry| entry.depth + 1).max().unwrap_or(0);
        schedule.push(ScheduledSource {
            source,
            after_built: awaited.iter().map(|(join, _)| *join).collect(),
            depth,
        });
    }
    schedule
}

fn visit(graph: &Graph, node: usize, seen: &mut [bool], order: &mut Vec<usize>) {
    if std::mem::replace(&mut seen[node], true) {
        return;
    }
    match graph.nodes[node].kind {
        NodeKind::Source(_) => order.push(node),
        _ => graph.nodes[node]
            .inputs
            .iter()
            .rev()
            .for_each(|input| visit(graph, input.node, seen, order)),
    }
}
