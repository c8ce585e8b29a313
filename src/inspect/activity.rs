//! The live counts of a running job, for the dashboard. They are read from gauges without a lock on
//! the job, so they include rows that are not yet committed.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::Serialize;

use crate::ops::operator::Outlet;
use crate::plan::topology::{KINDS, MATCHES, NodeKind};
use crate::plan::topology::{Top, Window};
use crate::plan::{Mode, Op, explain};
use crate::protocol::outputs::SinkKind;
use crate::stage::Control;
use crate::stage::gauges::GraphGauges;

/// The graph of a running job, with counts since it started. They include what is not yet committed.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Activity {
    /// Each node follows its inputs. The list is empty while the job starts.
    pub nodes: Vec<NodeActivity>,
    /// There is an edge for each input of each node.
    pub edges: Vec<EdgeActivity>,
    /// Rows that left the sources.
    pub rows_in: u64,
    /// Rows that reached the sinks.
    pub rows_out: u64,
}

/// One node of an [`Activity`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct NodeActivity {
    /// The kind is the node's section, such as `source` or `join`.
    pub kind: String,
    /// The name is the one that the topology gives the node.
    pub name: String,
    /// The detail is a short description, such as a path or a kind of join.
    pub detail: String,
    /// The rows and partial groups that each of its reducers received, if it has any.
    pub reducer_rows: Vec<u64>,
    /// The rows that each of its combiners received, if it is an aggregate.
    pub combiner_rows: Vec<u64>,
}

/// One edge of an [`Activity`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct EdgeActivity {
    /// The edge leaves the node at this index.
    pub from: usize,
    /// The edge enters the node at this index.
    pub to: usize,
    /// Whether it carries a join's unmatched rows.
    pub is_unmatched: bool,
    /// The edge carries this output of a join, such as `waiting`, or else `main`.
    pub output: &'static str,
    /// The edge is this input of `to`, where 1 is the right side of a join.
    pub input: usize,
    /// How its rows get to a worker.
    pub route: &'static str,
    /// The rows that have passed.
    pub rows: u64,
    /// Backpressure: for how long some sender has waited for room at the far end.
    pub blocked_seconds: f64,
}

impl Control {
    /// The job's graph, and what has flowed through it so far.
    pub fn activity(&self) -> Activity {
        let Some(graph_gauges) = self.gauges.graph_gauges() else { return Activity::default() };
        let written = &graph_gauges.plan.graph.nodes;
        let inputs = written.iter().enumerate().flat_map(|(to, node)| {
            node.inputs.iter().enumerate().map(move |(slot, from)| (to, slot, **from))
        });
        let edges: Vec<EdgeActivity> = inputs
            .map(|(to, input, from)| {
                let prints = matches!(&written[to].kind, NodeKind::Sink(sink) if sink.kind == SinkKind::Stdout);
                let gate = match prints && graph_gauges.plan.mode == Mode::Run {
                    true => Some(&self.gauges.printer),
                    false => graph_gauges.nodes[to].stalls.get(input),
                };
                EdgeActivity {
                    from: from.node,
                    to,
                    is_unmatched: from.outlet != Outlet::Main,
                    output: from.outlet.suffix().strip_prefix('.').unwrap_or("main"),
                    input,
                    route: explain::route(&graph_gauges.plan, to, input),
                    rows: load(&graph_gauges.nodes[from.node].sent[from.outlet as usize]),
                    blocked_seconds: gate.map_or(0.0, |gate| gate.blocked().as_secs_f64()),
                }
            })
            .collect();
        let sources = graph_gauges.plan.graph.sources();
        Activity {
            nodes: (0..written.len()).map(|node| describe(graph_gauges, node)).collect(),
            rows_in: sources.map(|(node, ..)| load(&graph_gauges.nodes[node].sent[0])).sum(),
            rows_out: edges.iter().filter(|it| written[it.to].is_sink()).map(|it| it.rows).sum(),
            edges,
        }
    }
}

fn load(count: &AtomicU64) -> u64 {
    count.load(Relaxed)
}

fn describe(graph_gauges: &GraphGauges, node: usize) -> NodeActivity {
    let (written, op) = (&graph_gauges.plan.graph.nodes[node], &graph_gauges.plan.ops[node]);
    let list = |texts: &[crate::plan::topology::Located<String>]| {
        texts.iter().map(|text| text.as_str()).collect::<Vec<_>>().join(", ")
    };
    let detail = match (&written.kind, op) {
        (NodeKind::Source(source), _) => list(&source.paths),
        (NodeKind::Sink(sink), _) => sink.path.value.clone(),
        (NodeKind::Join(join), Op::Join { spec, .. }) => format!(
            "{}, {} on {}",
            explain::name_of(&KINDS, spec.kind),
            explain::name_of(&MATCHES, spec.matching),
            if join.keys[0].is_empty() { "no key".into() } else { list(&join.keys[0]) }
        ),
        (NodeKind::Aggregate(all), _) if all.group_by.is_empty() => "one total".into(),
        (NodeKind::Aggregate(aggregate), _) => format!("by {}", list(&aggregate.group_by)),
        (NodeKind::Distinct(distinct), _) => format!("on {}", list(&distinct.on)),
        (
            NodeKind::Window(Window { partitioning, .. }) | NodeKind::Top(Top { partitioning, .. }),
            _,
        ) => match &partitioning.keys[..] {
            [] => "one partition".into(),
            keys => format!("by {}", list(keys)),
        },
        (NodeKind::Values(values), _) => list(&values.columns),
        (NodeKind::Map(map), _) => match &map.filter {
            Some(filter) => format!("where {}", filter.value),
            None => list(&map.select),
        },
        _ => String::new(),
    };
    let reducers = graph_gauges.nodes[node].received.iter().filter(|_| op.is_reducer());
    let combiners =
        graph_gauges.nodes[node].combined.iter().filter(|_| matches!(op, Op::Aggregate { .. }));
    NodeActivity {
        kind: written.title.split('.').next().unwrap_or_default().into(),
        name: written.name.clone(),
        detail,
        reducer_rows: reducers.map(load).collect(),
        combiner_rows: combiners.map(load).collect(),
    }
}
