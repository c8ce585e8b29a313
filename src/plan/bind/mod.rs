//! The binder resolves the names in each node's expressions against its inputs' columns, sources
//! first. It goes on after a mistake, so that one run reports them all, and it skips only the nodes
//! downstream of a broken one.

mod aggregate;
mod bound;
mod custom;
mod distinct;
mod expected;
mod join;
mod map;
mod pairs;
mod schema;
mod scope;
mod select;
mod sink;
mod sink_types;
mod source;
mod tables;
mod union;
mod values;
mod window;

use std::cell::RefCell;

pub use bound::{Bound, BoundAggregate, BoundJoin, BoundMap, BoundSink, BoundWindow};
pub use schema::{BoundColumn, Completeness, Schema};
pub use scope::ColumnUses;
use scope::NameScope;
pub use source::{DELIVERY_COLUMN, FILE_COLUMN, LINE_COLUMN};
pub use tables::TableColumn;

use super::problem::{Problem, Span};
use super::topology::{Edge, Graph, Located, Node, NodeKind};
use super::{Columns, Mode};
use crate::ops::expr::{self, Expr, ExprError, Scope};
use crate::ops::operator::Outlet;

pub struct Binder<'a> {
    pub graph: &'a Graph,
    mode: Mode,
    uses: &'a RefCell<ColumnUses>,
    /// Each node bound so far has an entry, which is `None` if the node or one upstream has a
    /// mistake.
    pub nodes: Vec<Option<(Bound, Schema)>>,
    pub problems: Vec<Problem>,
}

impl<'a> Binder<'a> {
    pub fn bind_all(
        graph: &'a Graph,
        columns: &Columns,
        mode: Mode,
        uses: &'a RefCell<ColumnUses>,
    ) -> Self {
        let mut binder = Self { graph, mode, uses, nodes: Vec::new(), problems: Vec::new() };
        for (index, node) in graph.nodes.iter().enumerate() {
            let is_fed = node.inputs.iter().all(|input| binder.nodes[input.node].is_some());
            let bound =
                (is_fed && !node.is_broken).then(|| binder.bind(index, node, columns)).flatten();
            binder.nodes.push(bound.map(|(bound, schema)| (bound, schema.qualified(&node.name))));
        }
        binder
    }

    fn bind(&mut self, index: usize, node: &Node, columns: &Columns) -> Option<(Bound, Schema)> {
        match &node.kind {
            NodeKind::Source(source) => Some(self.source(index, node, source, columns)),
            NodeKind::Map(map) => self.map(node, map).map(|bound| self.hide_sort_keys(node, bound)),
            NodeKind::Join(join) => self.join(index, node, join),
            NodeKind::Aggregate(aggregate) => self.aggregate(node, aggregate),
            NodeKind::Distinct(distinct) => self.distinct(node, distinct),
            NodeKind::Window(window) => self.window(node, window),
            NodeKind::Top(top) => self.top(node, top),
            NodeKind::Values(values) => self.values(node, values),
            NodeKind::Query(_) => None,
            NodeKind::Sink(sink) => self.sink(node, sink, columns.get(&node.title)),
        }
    }

    /// Gives an edge's columns. The node that the edge leaves must have been bound.
    pub fn schema(&self, edge: Edge) -> &Schema {
        match edge.outlet {
            Outlet::Main => &self.nodes[edge.node].as_ref().expect("inputs are bound first").1,
            outlet => match &self.nodes[edge.node] {
                Some((Bound::Join(join), _)) => &join.outlets[outlet as usize - 1],
                _ => unreachable!("only a join has other outlets"),
            },
        }
    }

    /// Says of each of a node's outlets whether it is a table.
    pub fn tables(&self, node: usize) -> Vec<bool> {
        let is_join = matches!(self.graph.nodes[node].kind, NodeKind::Join(_));
        let outlets = Outlet::ALL.into_iter().filter(|&outlet| outlet == Outlet::Main || is_join);
        outlets.map(|outlet| self.schema(Edge { node, outlet }).changes).collect()
    }

    fn names(&self, owner: &str, schema: &Schema) -> NameScope<'a> {
        NameScope::new(format!("`{owner}`"), schema.entries(0), schema.wildcards.clone(), self.uses)
    }

    fn input_names(&self, edge: Edge) -> NameScope<'a> {
        self.names(&self.graph.edge_name(edge), self.schema(edge))
    }

    fn report(&mut self, span: &Span, message: impl Into<String>, help: impl Into<String>) {
        self.problems.push(Problem::at(span, message).help(help));
    }

    /// Reports an error at its span within `text`.
    fn check<T>(&mut self, text: &Located<String>, result: Result<T, ExprError>) -> Option<T> {
        let ExprError { message, help, span: within } = match result {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        // Offsets carry over only if the string was written without escapes.
        let written = self.graph.document.text.get(text.span.clone()).unwrap_or_default();
        let start = written.find(text.as_str()).map(|quotes| text.span.start + quotes);
        let exact =
            start.zip(within).map(|(start, within)| start + within.start..start + within.end);
        self.problems.push(Problem { message, help, place: exact.or(Some(text.span.clone())) });
        None
    }

    /// A faulty condition changes no column, so binding goes on without it.
    fn condition(&mut self, text: &Option<Located<String>>, names: &NameScope) -> Option<Expr> {
        let text = text.as_ref()?;
        self.check(text, expr::bind_condition(text, names))
    }

    fn exprs(&mut self, texts: &[Located<String>], names: &NameScope) -> Option<Vec<Expr>> {
        let bound: Vec<_> =
            texts.iter().map(|text| self.check(text, expr::bind(text, names))).collect();
        bound.into_iter().collect()
    }

    /// SQL's `GROUP BY 1` and `ORDER BY 2 DESC` would be constants here, and do nothing.
    fn refuse_ordinals(&mut self, texts: &[Located<String>], input: Edge, names: &NameScope) {
        for text in texts {
            let mut words = text.split_whitespace();
            let number = words.next().filter(|word| word.parse::<u32>().is_ok());
            let is_order = |word: &str| ["asc", "desc"].contains(&word.to_lowercase().as_str());
            if number.is_some_and(|number| names.exact(number).is_none())
                && words.all(is_order)
                && self.schema(input).is_known()
            {
                self.report(&text.span, "a number does not stand for a column", "write its name");
            }
        }
    }

    /// A table equals its query at every commit, so no row of it can be given up or forgotten.
    fn refuse_expiry(&mut self, node: &Node, reason: &str) {
        for key in ["wait", "keep"].into_iter().filter(|key| node.given.contains_key(*key)) {
            let help = match key {
                "wait" => format!(
                    "remove it; the rows without a partner are always in `{}.waiting`",
                    node.name
                ),
                _ => "remove it; a source's `corrections` limits how long files can change".into(),
            };
            self.report(
                node.span_of(key),
                format!("in `watch`, [{}] cannot have `{key}`, since {reason}", node.title),
                help,
            );
        }
    }

    /// Says which input is a table, if any is.
    fn table_input(&self, node: &Node) -> Option<String> {
        let table = node.inputs.iter().find(|input| self.schema(***input).changes)?;
        Some(format!(
            "`{}` is a table, whose rows can be taken back",
            self.graph.edge_name(**table)
        ))
    }
}
