//! Binds each node's expressions to its input's columns, sources first.

mod join;
mod scope;
mod select;
mod sink;
mod union;

use std::cell::RefCell;
use std::collections::HashSet;

pub use join::BoundJoin;
pub use scope::{Col, Findings, Schema, Visibility};
use scope::{Entry, Knowledge, Names, Whole};
pub use sink::BoundSink;

use super::problem::{Problem, suggest};
use super::topology::{self, At, Edge, Graph, Node, NodeKind};
use super::{Columns, Mode};
use crate::data::{Type, fold_name};
use crate::ops::accumulate::{AggregateBinder, Call};
use crate::ops::expr::{self, Expr, ExprError, Origin};
use crate::ops::operator::Outlet;

pub const FILE_COLUMN: &str = "_file";
const LINE_COLUMN: &str = "_line";

pub enum Bound {
    Source {
        filter: Option<Expr>,
    },
    /// `branches` is empty but for a union, where it lines each input's columns up.
    Map {
        branches: Vec<Vec<Option<Expr>>>,
        filter: Option<Expr>,
        select: Vec<Expr>,
    },
    Join(Box<BoundJoin>),
    Aggregate {
        groups: Vec<Expr>,
        calls: Vec<Call>,
        having: Option<Expr>,
        select: Vec<Expr>,
    },
    Distinct {
        keys: Vec<Expr>,
    },
    Sink(BoundSink),
}

pub struct Binder<'a> {
    pub graph: &'a Graph,
    mode: Mode,
    findings: &'a RefCell<Findings>,
    /// By node, as far as binding has come. `None` for a node with a mistake in or before it.
    pub nodes: Vec<Option<(Bound, Schema)>>,
    pub problems: Vec<Problem>,
}

impl<'a> Binder<'a> {
    pub fn bind_all(
        graph: &'a Graph,
        columns: &Columns,
        mode: Mode,
        findings: &'a RefCell<Findings>,
    ) -> Self {
        let mut binder = Self { graph, mode, findings, nodes: Vec::new(), problems: Vec::new() };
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
            NodeKind::Map(map) => self.map(node, map),
            NodeKind::Join(join) => self.join(index, node, join),
            NodeKind::Aggregate(aggregate) => self.aggregate(node, aggregate),
            NodeKind::Distinct(distinct) => self.distinct(node, distinct),
            NodeKind::Sink(sink) => self.sink(node, sink),
        }
    }

    /// Of an edge whose node has been bound.
    pub fn schema(&self, edge: Edge) -> &Schema {
        let inputs = &self.graph.nodes[edge.node].inputs;
        match edge.outlet {
            Outlet::Main => &self.nodes[edge.node].as_ref().expect("inputs are bound first").1,
            Outlet::Unmatched => self.schema(*inputs[0]),
            Outlet::UnmatchedRight => self.schema(*inputs[1]),
        }
    }

    fn names(&self, owner: &str, schema: &Schema) -> Names<'a> {
        Names::new(format!("`{owner}`"), schema.entries(0), schema.wholes.clone(), self.findings)
    }

    fn input_names(&self, edge: Edge) -> Names<'a> {
        self.names(&self.graph.edge_name(edge), self.schema(edge))
    }

    /// Reports an error at its place within `text`.
    fn check<T>(&mut self, text: &At<String>, result: Result<T, ExprError>) -> Option<T> {
        let ExprError { message, help, span } = match result {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        // Offsets carry over only if the string was written without escapes.
        let written = self.graph.document.text.get(text.place.clone()).unwrap_or_default();
        let start = written.find(text.as_str()).map(|quotes| text.place.start + quotes);
        let exact = start.zip(span).map(|(start, span)| start + span.start..start + span.end);
        self.problems.push(Problem { message, help, place: exact.or(Some(text.place.clone())) });
        None
    }

    /// A faulty condition changes no column, so binding goes on without it.
    fn condition(&mut self, text: &Option<At<String>>, names: &Names) -> Option<Expr> {
        let text = text.as_ref()?;
        self.check(text, expr::bind_condition(text, names))
    }

    fn exprs(&mut self, texts: &[At<String>], names: &Names) -> Option<Vec<Expr>> {
        let bound: Vec<_> =
            texts.iter().map(|text| self.check(text, expr::bind(text, names))).collect();
        bound.into_iter().collect()
    }

    fn refuse_changes(&mut self, input: &At<Edge>, what: &str) {
        if self.schema(**input).changes {
            let name = self.graph.edge_name(**input);
            let problem = Problem::at(
                &input.place,
                format!("in `watch`, `{name}` is a table that changes, so it cannot feed {what}"),
            );
            self.problems.push(problem.help(
                "an aggregate can feed maps, sinks and the right side of a `match = \"latest\"` join; `run` has no such limit",
            ));
        }
    }

    fn source(
        &mut self,
        index: usize,
        node: &Node,
        source: &topology::Source,
        columns: &Columns,
    ) -> (Bound, Schema) {
        let found = columns.get(&node.name);
        let (mut names, knowledge) = match (&source.read.columns, found) {
            (Some(fixed), _) => (fixed.clone(), Knowledge::Closed),
            (None, Some(found)) => {
                (found.names.clone(), if found.open { Knowledge::Open } else { Knowledge::Closed })
            }
            (None, None) => (Vec::new(), Knowledge::Unknown),
        };
        let mut known: HashSet<String> = names.iter().map(|name| fold_name(name)).collect();
        names.extend(source.optional.iter().filter(|name| known.insert(fold_name(name))).cloned());
        for name in &source.typed {
            self.findings.borrow_mut().named.push((index, name.value.clone()));
            if knowledge != Knowledge::Closed {
                names.extend(known.insert(fold_name(name)).then(|| name.value.clone()));
            } else if !known.contains(&fold_name(name)) {
                let choices: Vec<&str> = names.iter().map(String::as_str).collect();
                let problem = Problem::at(
                    &name.place,
                    format!("there is no column `{}` in `{}`", name.value, node.name),
                );
                self.problems.push(problem.help(suggest(name, &choices, "columns")));
            }
        }
        let column = |name: &String| {
            let declared = source
                .read
                .types
                .iter()
                .find(|declared| fold_name(&declared.column) == fold_name(name));
            let origin = Origin {
                source: node.name.clone(),
                column: name.clone(),
                zone: source.read.zone.clone(),
            };
            let ty = declared.map_or(Type::Text, |declared| declared.ty);
            Col { origin: Some((index, origin)), ..Col::new(&node.name, name, ty) }
        };
        let mut columns: Vec<Col> = names.iter().map(column).collect();
        for (name, ty) in [(FILE_COLUMN, Type::Text), (LINE_COLUMN, Type::Integer)] {
            if !known.contains(name) {
                columns
                    .push(Col { visibility: Visibility::Hidden, ..Col::new(&node.name, name, ty) });
            }
        }
        let wholes = vec![Whole { source: index, knowledge, qualifiers: Vec::new() }];
        let schema = Schema { columns, wholes, position_words: 1, changes: false };
        let names = self.names(&node.name, &schema.clone().qualified(&node.name));
        (Bound::Source { filter: self.condition(&source.filter, &names) }, schema)
    }

    fn map(&mut self, node: &Node, map: &topology::Map) -> Option<(Bound, Schema)> {
        let (branches, input) = match &node.inputs[..] {
            [only] => (Vec::new(), self.schema(**only).clone()),
            _ => self.union(node),
        };
        let inputs: Vec<String> =
            node.inputs.iter().map(|input| self.graph.edge_name(**input)).collect();
        let names = self.names(&inputs.join("` or `"), &input);
        let filter = self.condition(&map.filter, &names);
        let (select, schema) = self.select(node, &map.select, &names)?;
        Some((
            Bound::Map { branches, filter, select },
            Schema { position_words: input.position_words, changes: input.changes, ..schema },
        ))
    }

    fn aggregate(
        &mut self,
        node: &Node,
        aggregate: &topology::Aggregate,
    ) -> Option<(Bound, Schema)> {
        let input = &node.inputs[0];
        self.refuse_changes(input, "another aggregate");
        let names = self.input_names(**input);
        let mut columns = self.items(node, &aggregate.group_by, &names)?.0;
        let groups: Vec<Expr> = columns.iter().map(|(entry, _)| entry.1.clone()).collect();
        let named =
            columns.iter().map(|((col, expr), _)| (col.name.clone(), expr.clone())).collect();
        for (index, ((col, expr), _)) in columns.iter_mut().enumerate() {
            *expr = Expr::column(index, col.ty);
        }
        let mut binder = AggregateBinder::new(&names, named);
        let mut is_whole = true;
        for text in &aggregate.select {
            let Some((expr, name)) = self.check(text, binder.bind_item(text)) else {
                is_whole = false;
                continue;
            };
            let is_group_again = |((col, own), _): &(Entry, _)| {
                *own == expr && fold_name(&col.name) == fold_name(&name)
            };
            if !columns[..groups.len()].iter().any(is_group_again) {
                columns.push(((Col::new(&node.name, &name, expr.ty()), expr), text.place.clone()));
            }
        }
        let having = aggregate
            .having
            .as_ref()
            .filter(|_| is_whole)
            .and_then(|text| self.check(text, binder.bind_having(text)));
        let calls = binder.finish();
        let (columns, select) =
            self.with_unique_names(columns).filter(|_| is_whole)?.into_iter().unzip();
        let position_words = self.schema(**input).position_words;
        let schema = Schema {
            columns,
            wholes: Vec::new(),
            position_words,
            changes: self.mode == Mode::Watch,
        };
        Some((Bound::Aggregate { groups, calls, having, select }, schema))
    }

    fn distinct(&mut self, node: &Node, distinct: &topology::Distinct) -> Option<(Bound, Schema)> {
        let input = &node.inputs[0];
        self.refuse_changes(input, "a distinct");
        let keys = self.exprs(&distinct.on, &self.input_names(**input)).unwrap_or_default();
        Some((Bound::Distinct { keys }, self.schema(**input).clone()))
    }
}
