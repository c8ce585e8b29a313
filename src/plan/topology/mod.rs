//! A topology as it was written: checked for form, but not yet against any file's columns.

mod graph;
pub mod schema;
mod sink;
mod slips;
mod source;
mod table;
mod transform;
pub mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use sink::Sink;
pub use source::{After, Source};
pub use table::At;
use table::Table;
use toml::de::DeTable;
pub use transform::{Aggregate, Distinct, Join, KINDS, MATCHES, Map, Strategy, Tolerance};
use values::Variables;

use super::problem::{Document, Place, Problem, Problems};
use crate::ops::custom::Code;
use crate::ops::join::Match;
use crate::ops::operator::Outlet;

const SECTIONS: [&str; 6] = ["source", "join", "map", "aggregate", "distinct", "sink"];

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
    Sink(Sink),
}

#[derive(Clone, Debug)]
pub struct Node {
    pub name: String,
    /// Such as `join.enriched`.
    pub title: String,
    pub place: Place,
    pub kind: NodeKind,
    /// A join's are its left and its right.
    pub inputs: Vec<At<Edge>>,
    /// Each key as written, to tell what an edit changed.
    pub given: BTreeMap<String, At<String>>,
    /// A mistake in it has been reported, so its columns are not checked.
    pub is_broken: bool,
}

impl Node {
    /// Whether it has a reducer, which takes a share of memory.
    pub fn holds_rows(&self) -> bool {
        match &self.kind {
            NodeKind::Source(_) | NodeKind::Map(_) => false,
            NodeKind::Sink(sink) => !sink.sort_by.is_empty() || sink.limit.is_some(),
            _ => true,
        }
    }

    pub fn is_sink(&self) -> bool {
        matches!(self.kind, NodeKind::Sink(_))
    }

    /// Where a key's value stands, or else the table's name.
    pub fn place_of(&self, key: &str) -> &Place {
        self.given.get(key).map_or(&self.place, |value| &value.place)
    }
}

#[derive(Clone, Debug)]
pub struct Graph {
    pub document: Arc<Document>,
    /// Each node stands after its inputs.
    pub nodes: Vec<Node>,
    /// Planning adds to these, so that a user sees all mistakes at once.
    pub problems: Vec<Problem>,
    /// What a program has given for the nodes to name.
    pub code: Code,
}

impl Graph {
    pub fn parse(document: Document, variables: Variables) -> Self {
        let (root, errors) = DeTable::parse_recoverable(&document.text);
        let mut problems = syntax_problems(&document.text, &errors);
        let mut nodes = Vec::new();
        if problems.is_empty() {
            nodes = read_nodes(root.get_ref(), variables, &mut problems);
        }
        let nodes = graph::connect(nodes, &mut problems);
        if problems.is_empty() && !nodes.iter().any(Node::is_sink) {
            let help = "a topology needs a [source.NAME] with a `path`, and a [sink.NAME] with an `input` and a `path`";
            problems.push(Problem::new("the topology has no sink").help(help));
        }
        Self { document: Arc::new(document), nodes, problems, code: Code::default() }
    }

    pub fn report(&self, mut problems: Vec<Problem>) -> Problems {
        problems.sort_by_key(|problem| problem.place.as_ref().map(|place| place.start));
        problems.dedup();
        Problems { document: self.document.clone(), problems }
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

    /// By node: whether its rows reach `last`, or it is `last`.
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

    /// As a topology writes it.
    pub fn edge_name(&self, edge: Edge) -> String {
        let suffix = match edge.outlet {
            Outlet::Main => "",
            Outlet::Unmatched => ".unmatched",
            Outlet::UnmatchedRight => ".unmatched_right",
        };
        format!("{}{suffix}", self.nodes[edge.node].name)
    }
}

/// The first on each line, and only a few: the text may not be TOML at all.
fn syntax_problems(text: &str, errors: &[toml::de::Error]) -> Vec<Problem> {
    const SHOWN: usize = 5;
    let (mut problems, mut lines) = (Vec::new(), BTreeSet::new());
    for error in errors.iter().take(20 * SHOWN) {
        let before = error.span().and_then(|place| text.get(..place.start)).unwrap_or_default();
        let start = before.rfind('\n').map_or(0, |end| end + 1);
        let line = text[start..].lines().next().unwrap_or_default();
        let (message, help) = match error.message() {
            message if message.contains("escape") || message.contains("unicode") => (
                message,
                Some("in a path, write `/` between folders, or put it in 'single quotes'"),
            ),
            _ if line.contains(['“', '”', '‘', '’']) => {
                ("TOML has no curly quotes", Some("write straight ones: \"...\""))
            }
            message if line.contains('\u{a0}') => {
                (message, Some("this line has a no-break space; type a plain one"))
            }
            _ if has_bare_word(line) => ("text must be in quotes", Some(r#"write it as "...""#)),
            message => (message, None),
        };
        if lines.len() < SHOWN && lines.insert(start) {
            let (message, help) = (message.to_owned(), help.map(str::to_owned));
            problems.push(Problem { message, help, place: error.span() });
        }
    }
    problems
}

fn has_bare_word(line: &str) -> bool {
    let value = line.split_once('=').map_or("", |(_, value)| value.trim());
    let is_flag = ["true", "false"].contains(&value.to_lowercase().as_str());
    let is_word = value.contains(char::is_alphabetic) && !value.contains(['"', '\'', '#']);
    is_word && !is_flag
}

fn read_nodes(
    root: &DeTable,
    variables: Variables,
    problems: &mut Vec<Problem>,
) -> Vec<(Node, Vec<At<String>>)> {
    let mut nodes = Vec::new();
    for (key, entries) in root {
        let section: &str = key.get_ref();
        if !SECTIONS.contains(&section) {
            let problem = Problem::at(&key.span(), format!("unknown section `{section}`"));
            problems.push(problem.help(slips::unknown_key(section, &SECTIONS, "sections")));
            continue;
        }
        let unnamed = |place: Place| {
            Problem::at(&place, format!("a {section} needs a table with a name of its own"))
                .help(format!("write [{section}.NAME] above its keys"))
        };
        let Some(entries) = entries.get_ref().as_table() else {
            problems.push(unnamed(key.span()));
            continue;
        };
        for (name, keys) in entries {
            match keys.get_ref().as_table() {
                Some(keys) => nodes.push(read_node(
                    section,
                    name.get_ref(),
                    name.span(),
                    keys,
                    variables,
                    problems,
                )),
                None => problems.push(unnamed(key.span())),
            }
        }
    }
    nodes
}

fn read_node(
    section: &str,
    name: &str,
    place: Place,
    keys: &DeTable,
    variables: Variables,
    problems: &mut Vec<Problem>,
) -> (Node, Vec<At<String>>) {
    let (title, problems_before) = (format!("{section}.{name}"), problems.len());
    let mut table = Table::new(keys, &title, place.clone(), problems);
    let (kind, inputs) = read_keys(section, &mut table, variables);
    let given = table.finish();
    let is_broken = problems.len() > problems_before && !kind.can_be_bound(inputs.len());
    (
        Node { name: name.to_owned(), title, place, kind, inputs: Vec::new(), given, is_broken },
        inputs,
    )
}

/// Also gives the names of the node's inputs.
fn read_keys(
    section: &str,
    table: &mut Table,
    variables: Variables,
) -> (NodeKind, Vec<At<String>>) {
    let input_keys: &[&'static str] = match section {
        "source" => &[],
        "join" => &["left", "right"],
        _ => &["input"],
    };
    let inputs = match section {
        "map" => table.filled_list("input"),
        _ => input_keys.iter().filter_map(|key| table.text(key)).collect(),
    };
    let kind = match section {
        "source" => NodeKind::Source(Box::new(Source::read(table, variables))),
        "join" => NodeKind::Join(Box::new(Join::read(table))),
        "map" => NodeKind::Map(Map::read(table)),
        "aggregate" => NodeKind::Aggregate(Aggregate::read(table)),
        "distinct" => NodeKind::Distinct(Distinct::read(table)),
        _ => NodeKind::Sink(Sink::read(table, variables)),
    };
    input_keys.iter().for_each(|key| table.require(key, r#""orders""#));
    (kind, inputs)
}

impl NodeKind {
    /// Whether enough of a faulty node was understood to check its columns too.
    fn can_be_bound(&self, inputs: usize) -> bool {
        match self {
            Self::Source(_) => true,
            Self::Join(join) => {
                inputs == 2 && join.keys[0].len() == join.keys[1].len() && !join.keys[0].is_empty()
            }
            Self::Aggregate(aggregate) => inputs > 0 && !aggregate.select.is_empty(),
            Self::Map(_) | Self::Distinct(_) | Self::Sink(_) => inputs > 0,
        }
    }
}
