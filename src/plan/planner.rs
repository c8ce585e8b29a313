//! Makes a [`Plan`] by binding and then lowering a graph. A plan exists only for a topology without
//! mistakes, and the same graph and columns always give the same plan.

use std::cell::RefCell;
use std::sync::Arc;

use super::bind::{Binder, ColumnUses};
use super::column_names::ColumnNames;
use super::lower;
use super::mode::{Columns, Mode};
use super::physical::{Op, OutputMode, SinkPlan, SourcePlan};
use super::problem::Problems;
use super::schedule::{self, ScheduledSource};
use super::topology::{Edge, Graph, NodeKind};
use crate::ops::operator::Outlet;
use crate::ops::stateful::join::{Maintenance, Match};

#[derive(Debug)]
pub struct Plan {
    pub graph: Arc<Graph>,
    pub mode: Mode,
    /// The plan was made for these columns, and is made again when they change.
    pub columns: Columns,
    /// Each node of the graph has one operator, at the same index.
    pub ops: Vec<Op>,
    /// Each node has its names at its own index.
    pub column_names: Vec<ColumnNames>,
    /// The sources, in the order in which an epoch reads them.
    pub schedule: Vec<ScheduledSource>,
    /// Each message is about what is allowed, but may be a mistake.
    pub notes: Vec<String>,
    /// Each outlet of each node has a flag that says whether it is a table.
    tables: Vec<Vec<bool>>,
}

impl Plan {
    pub fn new(
        graph: &Arc<Graph>,
        columns: &Columns,
        mode: Mode,
        max_pairs: u64,
    ) -> Result<Self, Problems> {
        let (given, mut columns, mut notes) = (columns, columns.clone(), Vec::new());
        loop {
            let uses = RefCell::new(ColumnUses::default());
            let binder = Binder::bind_all(graph, &columns, mode, &uses);
            let ColumnUses { named, assumed } = uses.take();
            let new_notes = assume(graph, &mut columns, assumed);
            if !new_notes.is_empty() {
                notes.extend(new_notes);
                continue;
            }
            let problems = [graph.problems.clone(), binder.problems.clone()].concat();
            if !problems.is_empty() {
                return Err(graph.report(problems));
            }
            let ops = lower::lower(&binder, &named, mode, max_pairs);
            let tables = (0..ops.len()).map(|node| binder.tables(node)).collect();
            notes.extend(frozen_aggregates(&binder));
            return Ok(Self {
                graph: graph.clone(),
                mode,
                columns: given.clone(),
                column_names: ColumnNames::of_all(&binder, &ops),
                ops,
                tables,
                schedule: schedule::read_order(graph),
                notes,
            });
        }
    }

    /// Whether the edge can lose rows as well as gain them.
    pub fn is_table(&self, edge: Edge) -> bool {
        self.tables[edge.node][edge.outlet as usize]
    }

    pub fn source(&self, node: usize) -> &SourcePlan {
        let Op::Source(source) = &self.ops[node] else { unreachable!("node {node} is a source") };
        source
    }

    pub fn sink(&self, node: usize) -> &SinkPlan {
        let Op::Sink(sink) = &self.ops[node] else { unreachable!("node {node} is a sink") };
        sink
    }

    /// Describes what two commits must agree on if the rows of one are appended to the other's. Any
    /// table may replace another.
    pub fn sink_layout(&self, node: usize) -> String {
        let (options, sink) = (&self.graph.sink(node).write, self.sink(node));
        if sink.output_mode == OutputMode::Complete {
            return "a table".into();
        }
        let names: Vec<&str> = sink.fields.iter().map(|field| field.name.as_str()).collect();
        let mut layout = format!("{} rows of {names:?}", options.extension());
        layout.extend(options.delimiter.map(|mark| format!(" parted by {:?}", char::from(mark))));
        layout.extend(sink.partitions.iter().map(|name| format!(", by {name}")));
        layout
    }

    pub fn stored_sinks(&self) -> impl Iterator<Item = usize> {
        self.graph.sinks().map(|(node, ..)| node).filter(|&node| self.sink(node).stored.is_some())
    }

    /// Lists the lookup joins whose left rows can be taken back only with their files, each with those
    /// files' sources. Such a join can forget a row's partner once its file is too old to change.
    pub fn forgetful_lookups(&self) -> impl Iterator<Item = (usize, Vec<usize>)> {
        let joins = (0..self.ops.len()).filter(|&node| self.is_remembering(node));
        joins.filter_map(|join| {
            Some((join, self.correcting_sources(*self.graph.nodes[join].inputs[0])?))
        })
    }

    fn is_remembering(&self, node: usize) -> bool {
        matches!(&self.ops[node], Op::Join { spec, .. } if spec.maintenance == Maintenance::Remembered)
    }

    /// Gives the sources whose corrections are all that an edge ever retracts, or `None` if it may
    /// retract rows for other reasons too.
    fn correcting_sources(&self, edge: Edge) -> Option<Vec<usize>> {
        let inputs = &self.graph.nodes[edge.node].inputs;
        match self.ops[edge.node] {
            _ if !self.is_table(edge) => Some(Vec::new()),
            Op::Source(_) => Some(vec![edge.node]),
            Op::Map(_) => {
                let sources: Option<Vec<_>> =
                    inputs.iter().map(|it| self.correcting_sources(**it)).collect();
                Some(sources?.concat())
            }
            _ if self.is_remembering(edge.node) && edge.outlet == Outlet::Main => {
                self.correcting_sources(*inputs[0])
            }
            _ => None,
        }
    }

    pub fn reducers(&self) -> impl Iterator<Item = usize> {
        (0..self.ops.len()).filter(|&node| self.ops[node].is_reducer())
    }

    /// How many exchanges of each worker feed an edge. A map runs in every stage that feeds it.
    pub fn feeders(&self, edge: Edge) -> usize {
        match self.ops[edge.node] {
            Op::Map(_) => {
                self.graph.nodes[edge.node].inputs.iter().map(|input| self.feeders(**input)).sum()
            }
            _ => 1,
        }
    }
}

/// Joining an aggregate with `latest` is right for some jobs, but most people expect the current value.
fn frozen_aggregates(binder: &Binder) -> impl Iterator<Item = String> {
    binder.graph.nodes.iter().filter_map(|node| match &node.kind {
        NodeKind::Join(join) if join.matching == Some(Match::Latest) && binder.schema(*node.inputs[1]).is_grouped => Some(format!(
            "in `watch`, each row of [{}] keeps the value that `{}` had at its time; `match = \"all\"` keeps it current",
            node.title,
            binder.graph.edge_name(*node.inputs[1])
        )),
        _ => None,
    })
}

/// Adds the fields that the topology expects of JSON sources, with a note on each that is new.
fn assume(graph: &Graph, columns: &mut Columns, assumed: Vec<(usize, String)>) -> Vec<String> {
    let mut notes = Vec::new();
    for (node, field) in assumed {
        let source = &graph.nodes[node].name;
        if columns.get_mut(source).is_some_and(|known| known.add(std::slice::from_ref(&field))) {
            notes.push(format!("`{field}` was not found in the records of `{source}`; it is a column that is null where it is absent"));
        }
    }
    notes
}
