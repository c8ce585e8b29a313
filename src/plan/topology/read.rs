//! Parses a topology's TOML into nodes. Parsing goes on after a mistake, and a broken node is kept,
//! so that its readers are not also reported for a missing input.

use std::collections::BTreeSet;
use std::sync::Arc;

use toml::de::DeTable;

use super::key_reader::KeyReader;
use super::values::Variables;
use super::{
    Aggregate, Distinct, Graph, Join, Located, Map, Node, NodeKind, Notify, Query, Sink,
    SinkSyntax, Source, Top, Values, Window, connect, notify, suggestions,
};
use crate::data::Micros;
use crate::ops::custom::Code;
use crate::plan::problem::{Document, Problem, Span};
use crate::protocol::arrival::OnChange;

pub const SECTIONS: [&str; 10] =
    ["source", "join", "map", "aggregate", "distinct", "window", "top", "values", "query", "sink"];

impl Graph {
    /// `sinks` lists the kinds of sink that a key may choose.
    pub fn parse(document: Document, variables: Variables, sinks: &[SinkSyntax]) -> Self {
        let (root, errors) = DeTable::parse_recoverable(&document.text);
        let mut problems = syntax_problems(&document.text, &errors);
        let (mut nodes, mut notify) = (Vec::new(), None);
        if problems.is_empty() {
            nodes = read_nodes(root.get_ref(), variables, sinks, &mut problems);
            notify = Notify::of(root.get_ref(), variables, &mut problems);
        }
        let nodes = connect::connect(nodes, &mut problems);
        if problems.is_empty() && !nodes.iter().any(Node::is_sink) {
            let help = "a topology needs a [source.NAME] with a `path`, and a [sink.NAME] with an `input` and a `path`";
            problems.push(Problem::new("the topology has no sink").help(help));
        }
        let text = super::passwords::hide(&document.text);
        let mut graph = Self {
            document: Arc::new(Document { name: document.name.clone(), text }),
            nodes,
            problems,
            notify,
            code: Code::default(),
            queries: Default::default(),
        };
        graph.imply_corrections();
        graph
    }

    /// Only a lookup can be replaced without its rows being retained, so `on_change = "replace"` on
    /// any other source implies `corrections = true`.
    pub(super) fn imply_corrections(&mut self) {
        for index in 0..self.nodes.len() {
            let replaces = |source: &Source| source.on_change == Some(OnChange::Replace);
            let node = &self.nodes[index];
            if matches!(&node.kind, NodeKind::Source(source) if replaces(source))
                && !node.given.contains_key("corrections")
                && !self.feeds_only_lookups(index)
                && let NodeKind::Source(source) = &mut self.nodes[index].kind
            {
                source.corrections = Some(Micros::MAX);
            }
        }
    }
}

/// Reports the first error of only a few lines, since the text may not be TOML at all.
fn syntax_problems(text: &str, errors: &[toml::de::Error]) -> Vec<Problem> {
    const SHOWN: usize = 5;
    let (mut problems, mut lines) = (Vec::new(), BTreeSet::new());
    for error in errors.iter().take(20 * SHOWN) {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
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

pub(super) fn read_nodes(
    root: &DeTable,
    variables: Variables,
    sinks: &[SinkSyntax],
    problems: &mut Vec<Problem>,
) -> Vec<(Node, Vec<Located<String>>)> {
    let mut nodes = Vec::new();
    for (key, entries) in root {
        let section: &str = key.get_ref();
        if section == notify::SECTION {
            continue;
        }
        if !SECTIONS.contains(&section) {
            let known = [&SECTIONS[..], &[notify::SECTION]].concat();
            let problem = Problem::at(&key.span(), format!("unknown section `{section}`"));
            problems.push(problem.help(suggestions::unknown_key(section, &known, "sections")));
            continue;
        }
        let unnamed = |span: Span| {
            Problem::at(&span, format!("a {section} needs a table with a name of its own"))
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
                    sinks,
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
    span: Span,
    keys: &DeTable,
    variables: Variables,
    sinks: &[SinkSyntax],
    problems: &mut Vec<Problem>,
) -> (Node, Vec<Located<String>>) {
    let (title, problems_before) = (format!("{section}.{name}"), problems.len());
    let mut table = KeyReader::new(keys, &title, span.clone(), problems);
    let (kind, inputs) = read_keys(section, &mut table, variables, sinks);
    let given = table.finish();
    let is_broken = problems.len() > problems_before && !kind.can_be_bound(inputs.len());
    (
        Node { name: name.to_owned(), title, span, kind, inputs: Vec::new(), given, is_broken },
        inputs,
    )
}

/// Reads one node's keys, and the names of its inputs.
pub fn read_keys(
    section: &str,
    table: &mut KeyReader,
    variables: Variables,
    sinks: &[SinkSyntax],
) -> (NodeKind, Vec<Located<String>>) {
    let input_keys: &[&'static str] = match section {
        "source" | "values" | "query" => &[],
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
        "window" => NodeKind::Window(Window::read(table)),
        "top" => NodeKind::Top(Top::read(table)),
        "values" => NodeKind::Values(Values::read(table)),
        "distinct" => NodeKind::Distinct(Distinct::read(table)),
        "query" => NodeKind::Query(Query::read(table, variables)),
        _ => NodeKind::Sink(Sink::read(table, variables, sinks)),
    };
    input_keys.iter().for_each(|key| table.require(key, r#""orders""#));
    (kind, inputs)
}

impl NodeKind {
    /// Whether enough of a faulty node was understood to check its columns too.
    fn can_be_bound(&self, inputs: usize) -> bool {
        match self {
            Self::Source(_) | Self::Query(_) => true,
            Self::Join(join) => {
                inputs == 2 && join.keys[0].len() == join.keys[1].len() && !join.keys[0].is_empty()
            }
            Self::Aggregate(aggregate) => inputs > 0 && !aggregate.select.is_empty(),
            Self::Values(_) => false,
            Self::Map(_) | Self::Distinct(_) | Self::Window(_) | Self::Top(_) | Self::Sink(_) => {
                inputs > 0
            }
        }
    }
}
