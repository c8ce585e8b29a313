//! Puts the nodes of a compiled query in the place of its `[query.NAME]`. The rest of joinflow then
//! sees an ordinary topology.

use toml::de::DeTable;

use super::read::read_nodes;
use super::{Edge, Graph, Located, Node, NodeKind, connect};
use crate::plan::problem::{Problem, Span};
use crate::protocol::query::{CompiledQueries, CompiledQuery};

impl Graph {
    pub fn has_queries(&self) -> bool {
        self.nodes.iter().any(|node| matches!(node.kind, NodeKind::Query(_)))
    }

    /// Finds the edge that `input = name` would read, in any letter case.
    pub fn edge(&self, name: &str) -> Result<Edge, Problem> {
        let find = |name: &str| {
            connect::find(&Located { value: name.to_owned(), span: 0..0 }, &self.nodes)
        };
        let mut names = self.nodes.iter().filter(|node| !node.is_sink()).map(|node| &node.name);
        find(name).or_else(|problem| {
            match names.find(|it| it.to_lowercase() == name.to_lowercase()) {
                Some(name) => find(name),
                None => Err(problem),
            }
        })
    }

    /// Does nothing if there is no query of this name.
    pub fn expand(&mut self, name: &str, compiled: CompiledQuery) {
        let is_it = |node: &Node| node.name == name && matches!(node.kind, NodeKind::Query(_));
        let Some(index) = self.nodes.iter().position(is_it) else { return };
        let span = self.nodes[index].span.clone();
        let mut problems = Vec::new();
        let (root, _) = DeTable::parse_recoverable(&compiled.plan.nodes);
        let mut own = read_nodes(root.get_ref(), &|_| None, &[], &mut problems);
        for (node, inputs) in &mut own {
            node.move_to(&span);
            inputs.iter_mut().for_each(|input| input.span = span.clone());
        }
        problems.iter_mut().for_each(|problem| problem.place = Some(span.clone()));
        let mut nodes = Vec::new();
        for (at, node) in self.nodes.iter().enumerate() {
            let named = |input: &Located<Edge>| Located {
                value: self.edge_name(**input),
                span: input.span.clone(),
            };
            let (inputs, mut node) = (node.inputs.iter().map(named).collect(), node.clone());
            if let NodeKind::Sink(sink) = &mut node.kind
                && sink.sort_by.is_empty()
                && node.inputs.iter().any(|input| input.node == index)
            {
                let key = |key: &String| Located { value: key.clone(), span: span.clone() };
                sink.sort_by = compiled.plan.sort_by.iter().map(key).collect();
            }
            match at == index {
                true => nodes.append(&mut own),
                false => nodes.push((Node { inputs: Vec::new(), ..node }, inputs)),
            }
        }
        self.nodes = connect::connect(nodes, &mut problems);
        self.problems.extend(problems);
        self.queries.insert(name.to_owned(), compiled);
        self.imply_corrections();
    }

    /// Expands the queries of a topology as a state has them. A graph in which one stays has a mistake.
    pub fn expand_all(&mut self, compiled: &CompiledQueries) {
        compiled.iter().for_each(|(name, query)| self.expand(name, query.clone()));
        self.problems
            .extend(self.has_queries().then(|| Problem::new("a query has no stored plan")));
    }

    /// Gives the name of the query that a node is a part of.
    pub fn query_of(&self, node: &Node) -> Option<&str> {
        let is_part = |name: &&String| {
            node.name
                .strip_prefix(*name)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        self.queries.keys().find(is_part).filter(|_| !node.is_sink()).map(String::as_str)
    }
}

impl Node {
    /// The text of a compiled node is not in the topology, so a mistake is shown at its query.
    fn move_to(&mut self, span: &Span) {
        self.span = span.clone();
        self.given.values_mut().for_each(|value| value.span = span.clone());
    }
}
