//! From a topology's text and its files' headers to a checked plan. Touches no disk, clock or thread.
//!
//! `topology` reads the text into a graph, `bind` resolves every name against the columns, sources
//! first, and `lower` makes the operators, sinks first.
//!
//! A plan is a function of the topology and the columns known. When a source's first file arrives,
//! it is made again.

mod bind;
pub mod edits;
pub mod legend;
mod lower;
pub mod picture;
pub mod problem;
pub mod remedy;
mod schedule;
mod spread;
pub mod topology;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use bind::{Binder, Findings};
use legend::Legend;
use problem::Problems;
pub use schedule::Turn;
use topology::{Edge, Graph};

use crate::data::{Field, Type, fold_name};
use crate::format::{Header, Wanted};
use crate::ops::expr::{Expr, Pruning, SortKey};
use crate::ops::stateful::aggregate::AggregateSpec;
use crate::ops::stateful::distinct::DistinctSpec;
use crate::ops::stateful::join::{JoinSpec, Route};
use crate::ops::stateless::project::{Keying, Select};
use crate::ops::stateless::unnest::Unnest;
use crate::protocol::arrival::OnChange;
use crate::protocol::manifest::SourceColumns;

/// The command that a topology is checked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The job is one batch.
    Run,
    /// Files keep arriving, which asks more of a topology.
    Watch,
}

/// The columns of each source that has had a file, by its name. A sink whose folder already has
/// Parquet parts has their columns here too, under its title.
pub type Columns = BTreeMap<String, SourceColumns>;

#[derive(Debug)]
pub struct SourcePlan {
    /// There is one entry for each column of the source's batches.
    pub wanted: Vec<Wanted>,
    pub filter: Option<Expr>,
    /// This finds the row groups in which no row would pass the filter.
    pub pruning: Option<Pruning>,
    pub on_change: OnChange,
    /// A file must have these columns.
    pub required: Vec<String>,
    /// A file may have only these folded columns, since a sink that writes them all has no place
    /// for another.
    pub allowed: Option<Vec<String>>,
}

impl SourcePlan {
    /// The columns to take from the file of this name.
    pub fn wanted_of(&self, name: &str) -> Vec<Wanted> {
        let named = |wanted: &Wanted| match wanted {
            Wanted::File(_) => Wanted::File(name.to_owned()),
            other => other.clone(),
        };
        self.wanted.iter().map(named).collect()
    }

    /// Why a file with these columns cannot be read, if it cannot.
    pub fn misfit(&self, header: &Header) -> Option<String> {
        let names: HashSet<String> = header.columns.iter().map(|name| fold_name(name)).collect();
        let is_missing =
            |name: &&String| !header.open && !names.is_empty() && !names.contains(&fold_name(name));
        if let Some(name) = self.required.iter().find(is_missing) {
            let choices: Vec<&str> = header.columns.iter().map(String::as_str).collect();
            let hint = problem::suggest(name, &choices, "columns of this file");
            return Some(format!(
                "it lacks the column `{name}`, which the topology uses ({hint}); if files may lack it, list it in the source's `optional`"
            ));
        }
        if let Some(reason) = self.wanted.iter().find_map(|wanted| other_type(wanted, header)) {
            return Some(reason);
        }
        let allowed = self.allowed.as_ref()?;
        let name =
            header.columns.iter().find(|name| allowed.binary_search(&fold_name(name)).is_err())?;
        Some(format!(
            "it has a new column, `{name}`, that the output has no place for; list it in the source's `optional` to write it, or set `columns` to leave it out"
        ))
    }
}

/// Why a file's column cannot be read as the type that the source's first files gave it.
fn other_type(wanted: &Wanted, header: &Header) -> Option<String> {
    let Wanted::Typed { name, ty } = wanted else { return None };
    let found = header.types.get(&fold_name(name))?;
    let own = found.storage.ty();
    let what = match (own, *ty) {
        _ if found.is_text => "a timestamp with nanoseconds".to_owned(),
        (Type::Text, _) | (Type::Date, Type::Timestamp) => return None,
        _ if own == *ty || own.is_number() && ty.is_number() => return None,
        _ => format!("of type {}", found.storage),
    };
    Some(format!(
        "its column `{name}` is {what}, but the source's first files gave it the type {}; deliver it \
         with that type, or choose one in the source's `types`, or use `watch --rebuild`",
        ty.name()
    ))
}

/// The steps of a map, which run in the order of these fields.
#[derive(Debug)]
pub struct MapPlan {
    /// A union has one branch for each input, which aligns that input's columns. Other maps have
    /// none.
    pub branches: Vec<Select>,
    /// The rows of the branches have this many words of position.
    pub position_words: usize,
    /// The map's `where` goes with `unnest`, and runs before it, unless it reads an element.
    pub unnest: Option<(Option<Expr>, Unnest)>,
    pub filter: Option<Expr>,
    pub select: Select,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Rows,
    /// Each commit writes the whole of an updating table.
    Table,
    /// Each commit writes the rows of an updating table that have changed.
    Changes,
}

#[derive(Debug)]
pub struct SinkPlan {
    pub shape: Shape,
    /// This gives the written columns, followed by the values of `partitions`.
    pub select: Select,
    pub fields: Vec<Field>,
    /// The columns are final, since every source that they come from has had a file.
    pub is_known: bool,
    pub partitions: Vec<String>,
    pub sort: Option<(Vec<SortKey>, Option<usize>)>,
    /// All rows go to the first process, which alone writes them.
    pub is_gathered: bool,
}

#[derive(Debug)]
pub enum Op {
    Source(SourcePlan),
    Map(MapPlan),
    Join { spec: Arc<JoinSpec>, keying: Box<[Keying; 2]>, route: Route, select: Select },
    Aggregate { spec: Arc<AggregateSpec>, keying: Keying, having: Option<Expr>, select: Select },
    Distinct { spec: DistinctSpec, keying: Keying },
    Sink(SinkPlan),
}

impl Op {
    /// Whether its rows come through an exchange, to an operator of its own.
    pub fn is_reducer(&self) -> bool {
        match self {
            Self::Source(_) | Self::Map(_) => false,
            Self::Sink(sink) => sink.is_gathered,
            Self::Join { .. } | Self::Aggregate { .. } | Self::Distinct { .. } => true,
        }
    }
}

#[derive(Debug)]
pub struct Plan {
    pub graph: Arc<Graph>,
    pub mode: Mode,
    /// The plan was made for these columns, and is made again when they change.
    pub columns: Columns,
    /// Each node of the graph has one operator, at the same index.
    pub ops: Vec<Op>,
    /// Each node has its names at its own index.
    pub legends: Vec<Legend>,
    /// The sources, in the order in which an epoch reads them.
    pub turns: Vec<Turn>,
    /// These are messages about what is allowed, but may be a mistake.
    pub notes: Vec<String>,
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
            let findings = RefCell::new(Findings::default());
            let binder = Binder::bind_all(graph, &columns, mode, &findings);
            let Findings { named, assumed } = findings.take();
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
            return Ok(Self {
                graph: graph.clone(),
                mode,
                columns: given.clone(),
                legends: Legend::of_all(&binder, &ops),
                ops,
                turns: schedule::turns(graph),
                notes,
            });
        }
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
        if sink.shape == Shape::Table {
            return "a table".into();
        }
        let names: Vec<&str> = sink.fields.iter().map(|field| field.name.as_str()).collect();
        let mut layout = format!("{} rows of {names:?}", options.extension());
        layout.extend(options.delimiter.map(|mark| format!(" parted by {:?}", char::from(mark))));
        layout.extend(sink.partitions.iter().map(|name| format!(", by {name}")));
        layout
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
