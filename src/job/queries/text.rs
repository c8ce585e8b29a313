//! Loads and parses the text of each query, and shows a mistake at its place in that text.

use std::path::Path;
use std::sync::Arc;

use crate::data::fold_name;
use crate::error::{Error, Result};
use crate::job::Topology;
use crate::job::topology::read_text;
use crate::plan::problem::{Document, Problem, Problems, Span, closest, suggest};
use crate::plan::sql::{MAX_BYTES, STACK_BYTES, Statement, TableName};
use crate::plan::topology::{Edge, Graph, Node, NodeKind, Query, QueryText};

/// Runs `work` on a thread whose stack is deep enough for any query.
pub fn with_deep_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let unstarted =
            |source| Error::Io { action: "start", path: "the SQL planner".into(), source };
        let ended = thread.map_err(unstarted)?.join();
        ended.unwrap_or_else(|panic| Err(Error::from_panic("the SQL planner", &*panic)))
    })
}

/// A table that a query reads.
#[derive(Clone, Debug)]
pub struct QueryTable {
    /// The name has no quotes.
    pub name: String,
    /// The name stands in single quotes.
    pub is_path: bool,
    place: Option<Span>,
}

impl QueryTable {
    /// Says that the `sql` command has no such table, but those that are `given`.
    pub fn unknown(&self, title: &str, text: &str, given: &[&str]) -> Error {
        let help = match closest(&self.name, given.iter().copied()) {
            Some(name) => format!("did you mean `{name}`?"),
            None => {
                format!("write a path in 'single quotes', or give `--table {}=PATH`", self.name)
            }
        };
        let problem = Problem::new(format!("there is no table `{}`", self.name)).help(help);
        TextPlace::own(title, text).report(Problem { place: self.place.clone(), ..problem })
    }
}

/// Reads the file of a query.
pub fn read_query(path: &Path) -> Result<String> {
    let unusable =
        |reason| Error::Usage(format!("cannot read the query {}: {reason}", path.display()));
    read_text(path, MAX_BYTES as u64).map_err(unusable)
}

/// Lists the tables of a query. `name` is what a message calls its text.
pub fn query_tables(name: &str, text: &str) -> Result<Vec<QueryTable>> {
    with_deep_stack(|| {
        let place = TextPlace::own(name, text);
        let statement = Statement::parse(text).map_err(|problem| place.report(problem))?;
        let table = |it: &TableName| QueryTable {
            name: it.name.clone(),
            is_path: it.is_path,
            place: statement.place_of(it),
        };
        Ok(statement.tables.iter().map(table).collect())
    })
}

/// The text of a query starts at this byte of the document.
struct TextPlace {
    document: Arc<Document>,
    start: usize,
}

impl TextPlace {
    fn own(name: &str, text: &str) -> Self {
        Self { document: Arc::new(Document { name: name.into(), text: text.into() }), start: 0 }
    }

    fn report(&self, mut problem: Problem) -> Error {
        problem.place = problem.place.map(|span| self.start + span.start..self.start + span.end);
        Problems { document: self.document.clone(), problems: vec![problem], are_in_query: true }
            .into()
    }
}

pub struct ParsedQuery {
    pub name: String,
    /// The span is that of the node in the topology.
    pub span: Span,
    pub statement: Statement,
    keys: Query,
    place: TextPlace,
}

impl ParsedQuery {
    pub fn all(topology: &Topology) -> Result<Vec<Self>> {
        let query = |node: &Node| match &node.kind {
            NodeKind::Query(keys) => Some(Self::new(topology, node, keys, keys.text.as_ref()?)),
            _ => None,
        };
        topology.graph.nodes.iter().filter_map(query).collect()
    }

    fn new(topology: &Topology, node: &Node, keys: &Query, text: &QueryText) -> Result<Self> {
        let document = &topology.graph.document;
        let (text, place) = match text {
            QueryText::File(path) => {
                let text = read_text(&topology.base.join(&path.value), MAX_BYTES as u64).map_err(
                    |reason| {
                        let problem = Problem::at(
                            &path.span,
                            format!("cannot read {}: {reason}", path.value),
                        );
                        topology.graph.report(vec![problem])
                    },
                )?;
                let place = TextPlace::own(&path.value, &text);
                (text, place)
            }
            // Offsets carry over only if the string was written without escapes.
            QueryText::Inline(text) => match document.text[text.span.clone()].find(&text.value) {
                Some(quotes) if topology.file.is_some() => (
                    text.value.clone(),
                    TextPlace { document: document.clone(), start: text.span.start + quotes },
                ),
                _ => (text.value.clone(), TextPlace::own(&node.name, text)),
            },
        };
        let statement = Statement::parse(&text).map_err(|problem| place.report(problem))?;
        Ok(Self {
            name: node.name.clone(),
            span: node.span.clone(),
            statement,
            keys: keys.clone(),
            place,
        })
    }

    /// The problem's place counts bytes of the query.
    pub fn report(&self, problem: Problem) -> Error {
        self.place.report(problem)
    }

    /// Gives the edge that each of the statement's tables stands for.
    pub fn edges(&self, graph: &Graph) -> Result<Vec<Edge>> {
        let edge = |table: &TableName| {
            let folded = self
                .keys
                .tables
                .iter()
                .find(|(name, _)| !table.is_path && fold_name(name) == fold_name(&table.name));
            let node = self
                .keys
                .tables
                .get(&table.name)
                .or(folded.map(|(_, node)| node))
                .unwrap_or(&table.name);
            let found =
                graph.edge(node).ok().filter(|edge| graph.nodes[edge.node].name != self.name);
            found.ok_or_else(|| {
                let tables = graph.nodes.iter().filter(|it| !it.is_sink() && it.name != self.name);
                let tables = tables.filter(|it| graph.query_of(it).is_none_or(|query| query == it.name));
                let help = match Vec::from_iter(tables.map(|it| &*it.name)) {
                    _ if table.is_path => "in a topology, a table is another node: add a [source.NAME] with this `path`, and write its name here".into(),
                    tables => suggest(node, &tables, "tables"),
                };
                let problem = Problem::new(format!("there is no table `{node}`")).help(help);
                self.report(Problem { place: self.statement.place_of(table), ..problem })
            })
        };
        self.statement.tables.iter().map(edge).collect()
    }
}
