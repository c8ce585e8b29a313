//! A topology as it was written, parsed into a graph of nodes. The graph is checked for form, but
//! not yet against any file's columns. Every value keeps its span, so a later mistake can be shown
//! in the text.

mod connect;
#[cfg_attr(not(feature = "postgres"), allow(dead_code))]
mod database;
mod expand;
mod expect;
mod key_reader;
mod literal_rows;
mod notify;
mod passwords;
mod query;
mod read;
pub mod schema;
mod sink;
mod sink_kinds;
mod source;
mod suggestions;
mod transform;
pub mod values;
mod window;
pub mod write;

use std::collections::BTreeMap;
use std::sync::Arc;

#[cfg(feature = "postgres")]
pub use database::{Database, Relation};
pub use expect::Expect;
pub use key_reader::{KeyReader, Located};
pub use literal_rows::Values;
pub use notify::Notify;
pub use query::{Query, QueryText};
pub use sink::{Sink, SinkMode};
pub use sink_kinds::{SinkOptions, SinkSyntax, SinkTarget};
pub use source::{After, Source};
pub use transform::{Aggregate, Distinct, Join, KINDS, MATCHES, Map, Strategy, Tolerance};
pub use window::{Partitioning, Top, Window};

use super::problem::{Document, Problem, Problems, Span};
use crate::ops::custom::Code;
use crate::ops::operator::Outlet;
use crate::ops::stateful::join::Match;
use crate::protocol::query::CompiledQueries;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    pub node: usize,
    pub outlet: Outlet,
}

#[derive(Clone, Debug)]
pub enum NodeKind {
    Source(Box<Source>),
    Join(Box<Join>),
    Map(Map),
    Aggregate(Aggregate),
    Distinct(Distinct),
    Window(Window),
    Top(Top),
    Values(Values),
    /// [`Graph::expand`] replaces a query before the graph is planned.
    Query(Query),
    Sink(Sink),
}

#[derive(Clone, Debug)]
pub struct Node {
    pub name: String,
    /// The title is the section and the name, such as `join.enriched`.
    pub title: String,
    pub span: Span,
    pub kind: NodeKind,
    /// A join has its left input first, and then its right.
    pub inputs: Vec<Located<Edge>>,
    /// Each key is kept as it was written, to tell what an edit changed.
    pub given: BTreeMap<String, Located<String>>,
    /// A mistake in the node has been reported, so its columns are not checked.
    pub is_broken: bool,
}

impl Node {
    /// Whether the node has a reducer, which takes a share of memory.
    pub fn is_stateful(&self) -> bool {
        match &self.kind {
            NodeKind::Source(_) | NodeKind::Map(_) | NodeKind::Values(_) => false,
            NodeKind::Sink(sink) => !sink.sort_by.is_empty() || sink.limit.is_some(),
            _ => true,
        }
    }

    pub fn is_sink(&self) -> bool {
        matches!(self.kind, NodeKind::Sink(_))
    }

    /// Gives the span of a key's value, or of the table's name if the key is absent.
    pub fn span_of(&self, key: &str) -> &Span {
        self.given.get(key).map_or(&self.span, |value| &value.span)
    }
}

#[derive(Clone, Debug)]
pub struct Graph {
    pub document: Arc<Document>,
    /// Each node stands after its inputs.
    pub nodes: Vec<Node>,
    /// Planning adds to these, so that a user sees all mistakes at once.
    pub problems: Vec<Problem>,
    pub notify: Option<Notify>,
    /// A program has registered this code, for the nodes to name.
    pub code: Code,
    /// These queries have been replaced by their nodes.
    pub queries: CompiledQueries,
}

impl Graph {
    pub fn report(&self, mut problems: Vec<Problem>) -> Problems {
        problems.sort_by_key(|problem| problem.place.as_ref().map(|span| span.start));
        problems.dedup();
        Problems { document: self.document.clone(), problems, are_in_query: false }
    }

    pub fn sources(&self) -> impl Iterator<Item = (usize, &Node, &Source)> {
        self.nodes.iter().enumerate().filter_map(|(index, node)| match &node.kind {
            NodeKind::Source(source) => Some((index, node, &**source)),
            _ => None,
        })
    }

    pub fn sinks(&self) -> impl Iterator<Item = (usize, &Node, &Sink)> {
        self.nodes.iter().enumerate().filter_map(|(index, node)| match &node.kind {
            NodeKind::Sink(sink) => Some((index, node, sink)),
            _ => None,
        })
    }

    pub fn sink(&self, node: usize) -> &Sink {
        let NodeKind::Sink(sink) = &self.nodes[node].kind else {
            unreachable!("node {node} is a sink")
        };
        sink
    }

    /// The nodes that read an edge, each with which of its inputs that is.
    pub fn readers(&self, edge: Edge) -> impl Iterator<Item = (usize, usize)> {
        self.nodes.iter().enumerate().flat_map(move |(index, node)| {
            let slots =
                node.inputs.iter().enumerate().filter(move |(_, input)| input.value == edge);
            slots.map(move |(slot, _)| (index, slot))
        })
    }

    /// Whether a node's rows end up only on the right of `latest` joins, where they can be taken back.
    pub fn feeds_only_lookups(&self, node: usize) -> bool {
        let mut readers = self.readers(Edge { node, outlet: Outlet::Main });
        readers.all(|(reader, slot)| match &self.nodes[reader].kind {
            NodeKind::Map(_) => self.feeds_only_lookups(reader),
            NodeKind::Join(join) => slot == 1 && join.matching == Some(Match::Latest),
            _ => false,
        })
    }

    /// Says of each node whether it is `last`, or its rows reach `last`.
    pub fn upstream(&self, last: usize) -> Vec<bool> {
        let mut reaches = vec![false; self.nodes.len()];
        reaches[last] = true;
        for index in (0..=last).rev() {
            if reaches[index] {
                self.nodes[index].inputs.iter().for_each(|input| reaches[input.node] = true);
            }
        }
        reaches
    }

    /// Names an edge as a topology does, such as `named.unmatched`.
    pub fn edge_name(&self, edge: Edge) -> String {
        format!("{}{}", self.nodes[edge.node].name, edge.outlet.suffix())
    }
}
