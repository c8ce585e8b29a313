//! Compiles a topology's queries, which turns it into one of ordinary nodes.
//!
//! A plan needs the columns and the sizes of its tables, so this reads headers. `watch` takes the plan
//! that its state was made with, for as long as the query and the nodes before it are the same.

mod purpose;
mod survey;
mod text;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

pub use purpose::Purpose;
pub use text::{query_tables, read_query};

use super::pruning::PartitionPruner;
use super::{Job, Settings, Topology};
use crate::error::{Error, Result};
use crate::ops::operator::Outlet;
use crate::plan::problem::Problem;
use crate::plan::sql::{Catalog, Compiled, Table};
use crate::plan::topology::write::{quoted, setting};
use crate::plan::topology::{Edge, Graph, NodeKind, Source};
use crate::protocol::manifest::Manifest;
use crate::protocol::query::{CompiledQuery, QueryPlan};
use survey::Survey;
use text::{ParsedQuery, with_deep_stack};

/// A query cannot be compiled until a table has had a file.
#[derive(Clone, Debug)]
pub struct Awaited {
    pub message: String,
    /// A file is there, but its header may not be complete yet.
    pub is_settling: bool,
}

impl Job {
    /// Makes a job whose queries are compiled. Unless it is for `run`, a query that has to wait for a
    /// file is replaced by a node that only passes its table on, and [`Job::awaited`] says so.
    pub fn open(topology: &Topology, settings: &Settings, purpose: Purpose) -> Result<Self> {
        if !topology.graph.has_queries() {
            return Ok(Self::new(topology, settings));
        }
        let mut job = Self::new(topology, settings);
        job.refuse(job.graph.problems.clone())?;
        job.refuse(job.cluster_problem().into_iter().collect())?;
        let reads_state = !matches!(purpose, Purpose::Run | Purpose::Check) && job.state.is_some();
        let manifest = if reads_state {
            job.state()?.manifest()?.unwrap_or_default()
        } else {
            Manifest::default()
        };
        let (graph, awaited) = with_deep_stack(|| {
            let queries = ParsedQuery::all(topology)?;
            let words: HashSet<String> =
                queries.iter().flat_map(|it| it.statement.words()).cloned().collect();
            for source in job.sources.values_mut() {
                Arc::make_mut(&mut source.options).expected.extend(words.iter().cloned());
            }
            let survey = Survey::new(&job, purpose, &manifest.columns);
            let graph = Graph::clone(&job.graph);
            Compiler { graph, survey, manifest: &manifest, purpose, awaited: None }
                .compile_all(queries)
        })?;
        let mut job =
            Self { awaited, ..Self::new(&topology.with_graph(&Arc::new(graph)), settings) };
        job.prune_partitions();
        Ok(job)
    }

    /// A query's filter rules out Hive folders, as a source's own `where` does, if all of the source's
    /// rows have to pass it.
    fn prune_partitions(&mut self) {
        let graph = &self.graph;
        for source in self.sources.values_mut().filter(|source| source.scanner.pruner.is_none()) {
            let readers =
                Vec::from_iter(graph.readers(Edge { node: source.node, outlet: Outlet::Main }));
            if let [(reader, _)] = readers[..]
                && let NodeKind::Map(map) = &graph.nodes[reader].kind
                && graph.query_of(&graph.nodes[reader]).is_some()
            {
                let filtered = Source { filter: map.filter.clone(), ..source.config.clone() };
                let pruner = PartitionPruner::of(&source.name, &filtered, &source.options);
                source.scanner.pruner = pruner.map(|it| Arc::new(it) as _);
            }
        }
    }

    fn cluster_problem(&self) -> Option<Problem> {
        let query = self.graph.nodes.iter().find(|node| matches!(node.kind, NodeKind::Query(_)))?;
        let message = "a cluster cannot run a query, since each process might plan it differently";
        let help =
            "`joinflow sql --explain` prints a query's nodes, which a cluster can run in its place";
        (self.settings.processes() > 1).then(|| Problem::at(&query.span, message).help(help))
    }
}

struct Compiler<'a> {
    graph: Graph,
    survey: Survey<'a>,
    manifest: &'a Manifest,
    purpose: Purpose,
    awaited: Option<Awaited>,
}

impl Compiler<'_> {
    /// A query is compiled after those that feed it.
    fn compile_all(mut self, mut queries: Vec<ParsedQuery>) -> Result<(Graph, Option<Awaited>)> {
        while !queries.is_empty() {
            let mut ready = None;
            for (index, query) in queries.iter().enumerate() {
                let edges = query.edges(&self.graph)?;
                let is_query =
                    |node: usize| matches!(self.graph.nodes[node].kind, NodeKind::Query(_));
                if ready.is_none() && !upstream(&self.graph, &edges).into_iter().any(is_query) {
                    ready = Some((index, edges));
                }
            }
            let Some((index, edges)) = ready else {
                let message =
                    format!("the query `{}` is part of a cycle, or follows one", queries[0].name);
                let problem = Problem::at(&queries[0].span, message);
                return Err(self
                    .graph
                    .report(vec![problem.help("rows must flow one way, from sources to sinks")])
                    .into());
            };
            let query = queries.remove(index);
            let compiled = self.compile(&query, &edges)?;
            self.graph.expand(&query.name, compiled);
            if !self.graph.problems.is_empty() {
                return Err(self.graph.report(self.graph.problems.clone()).into());
            }
        }
        Ok((self.graph, self.awaited))
    }

    fn compile(&mut self, query: &ParsedQuery, edges: &[Edge]) -> Result<CompiledQuery> {
        let definition = self.definition(query, edges);
        let stored =
            self.manifest.queries.get(&query.name).filter(|_| self.purpose != Purpose::Rebuild);
        if let Some(stored) =
            stored.filter(|it| it.definition == definition || self.purpose == Purpose::Inspect)
        {
            return Ok(stored.clone());
        }
        let sources = self.sources(edges);
        self.survey.sample(&sources)?;
        let (compiled, catalog) = loop {
            let catalog = self.catalog(query, edges, stored)?;
            let compiled = query.statement.compile(&query.name, catalog.clone());
            // The first few files settle most queries. Any other may have a column that is wanted.
            let is_settled = matches!(compiled, Ok(Compiled::Plan { has_star: false, .. }));
            if is_settled || !self.survey.read_rest(&sources)? {
                break (compiled.map_err(|problem| query.report(problem))?, catalog);
            }
        };
        let plan = match compiled {
            Compiled::Plan { plan, .. } => plan,
            Compiled::Undecided { table } => self.wait_for(query, &catalog[&table], &sources)?,
        };
        let rows = catalog.into_values().map(|table| (table.node, table.rows)).collect();
        Ok(CompiledQuery { plan, definition, rows })
    }

    fn definition(&self, query: &ParsedQuery, edges: &[Edge]) -> String {
        let mut lines = Vec::new();
        for node in upstream(&self.graph, edges).into_iter().map(|node| &self.graph.nodes[node]) {
            lines.extend(
                node.given
                    .iter()
                    .map(|(key, value)| format!("{}.{key} = {}", node.title, value.value)),
            );
        }
        lines.sort();
        lines.extend(edges.iter().map(|&edge| self.graph.edge_name(edge)));
        format!("{}\n{}", query.statement.canonical(), lines.join("\n"))
    }

    /// Gives the names of the sources whose rows reach `edges`.
    fn sources(&self, edges: &[Edge]) -> Vec<String> {
        let nodes = upstream(&self.graph, edges).into_iter().map(|node| &self.graph.nodes[node]);
        nodes
            .filter(|node| matches!(node.kind, NodeKind::Source(_)))
            .map(|node| node.name.clone())
            .collect()
    }

    fn catalog(
        &self,
        query: &ParsedQuery,
        edges: &[Edge],
        stored: Option<&CompiledQuery>,
    ) -> Result<Catalog> {
        let described = self
            .graph
            .columns_of(edges, &self.survey.columns)
            .map_err(|all| self.graph.report(all))?;
        let mut catalog = BTreeMap::new();
        for ((name, &edge), (columns, completeness)) in
            query.statement.tables.iter().zip(edges).zip(described)
        {
            let node = self.graph.edge_name(edge);
            let rows = stored.and_then(|it| it.rows.get(&node).copied());
            let rows = rows.unwrap_or_else(|| self.survey.rows(&self.sources(&[edge])));
            catalog.insert(name.name.clone(), Table { node, columns, completeness, rows });
        }
        Ok(catalog)
    }

    /// Gives a plan that stands in for a query whose `table` has no columns yet.
    fn wait_for(
        &mut self,
        query: &ParsedQuery,
        table: &Table,
        sources: &[String],
    ) -> Result<QueryPlan> {
        let message = format!(
            "the query `{}` needs the columns of `{}`, which has no file with a header yet",
            query.name, table.node
        );
        if self.purpose == Purpose::Run {
            return Err(Error::Usage(format!("{message}; if it may be empty, list its `columns`")));
        }
        let message =
            message + &self.survey.fault(sources).map(|it| format!(" ({it})")).unwrap_or_default();
        self.awaited
            .get_or_insert(Awaited { message, is_settling: self.survey.is_settling(sources) });
        let nodes = format!(
            "[map.{}]\n{}",
            quoted(&query.name),
            setting("input", std::slice::from_ref(&table.node))
        );
        Ok(QueryPlan { nodes, ..QueryPlan::default() })
    }
}

fn upstream(graph: &Graph, edges: &[Edge]) -> Vec<usize> {
    let reached = Vec::from_iter(edges.iter().map(|edge| graph.upstream(edge.node)));
    (0..graph.nodes.len()).filter(|&node| reached.iter().any(|it| it[node])).collect()
}
