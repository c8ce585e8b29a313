//! Lowers a relational tree to the nodes that a topology has, written as TOML.
//!
//! Each node passes on only the columns that are read after it. The last node has the query's name,
//! and the others have names that start with it.

mod grouped;
mod join;
mod names;
mod stream;

use std::collections::BTreeMap;
use std::fmt::Write;

use toml::Value;
use toml_writer::ToTomlKey;

use super::context::Context;
use super::error::{Failure, Outcome, Place};
use super::relation::{Definitions, Operator, Relation};
use super::rewrite::Estimates;
use super::scalar::{ColumnId, ColumnSet, Scalar};
use names::Names;
use stream::Stream;

const MAX_NODES: usize = 1000;

/// A key of a node, or `None` for one that is left out.
type Key = Option<(&'static str, Value)>;

pub struct Lowering<'a> {
    context: &'a Context,
    estimates: Estimates,
    /// The columns that are read of each shared relation.
    demands: Vec<Option<ColumnSet>>,
    shared: BTreeMap<usize, Stream>,
    names: Names<'a>,
    query: &'a str,
    text: String,
    nodes: usize,
}

fn set(key: &'static str, value: impl Into<Value>) -> Key {
    Some((key, value.into()))
}

fn list(key: &'static str, entries: Vec<String>) -> Key {
    (!entries.is_empty()).then(|| (key, entries.into()))
}

/// SQL compares text as it is.
fn exact_keys(has_keys: bool) -> Key {
    set("trim_keys", false).filter(|_| has_keys)
}

impl<'a> Lowering<'a> {
    pub fn new(
        context: &'a Context,
        query: &'a str,
        estimates: Estimates,
        demands: Vec<Option<ColumnSet>>,
    ) -> Self {
        let (names, shared) = (Names::new(context, query), BTreeMap::new());
        Self { context, estimates, demands, shared, names, query, text: String::new(), nodes: 0 }
    }

    /// Gives the text of all nodes. The last has these `outputs`.
    pub fn finish(mut self, root: &Relation, outputs: &[(String, ColumnId)]) -> Outcome<String> {
        let stream = self.lower(root, &outputs.iter().map(|(_, id)| *id).collect())?;
        let select = outputs.iter().map(|(name, id)| stream.entry(&(*id).into(), name)).collect();
        self.map(self.query.to_owned(), &stream, select)?;
        Ok(self.text.trim_start().to_owned())
    }

    fn add(
        &mut self,
        section: &str,
        name: &str,
        keys: impl IntoIterator<Item = Key>,
    ) -> Outcome<()> {
        self.nodes += 1;
        if self.nodes > MAX_NODES {
            return Err(Failure::past_limit(Place::NONE, "the query takes over 1,000 steps"));
        }
        _ = writeln!(self.text, "\n[{section}.{}]", name.to_toml_key());
        keys.into_iter()
            .flatten()
            .for_each(|(key, value)| _ = writeln!(self.text, "{key} = {value}"));
        Ok(())
    }

    fn map(&mut self, name: String, stream: &Stream, mut select: Vec<String>) -> Outcome<String> {
        select.extend(select.is_empty().then(|| self.filler()));
        let input = match &stream.nodes[..] {
            [only] => set("input", &**only),
            several => set("input", several.to_vec()),
        };
        let filter =
            (!stream.filter.is_empty()).then(|| stream.write(&Scalar::all(stream.filter.clone())));
        let keys = [input, filter.and_then(|it| set("where", it)), list("select", select)];
        self.add("map", &name, keys).map(|()| name)
    }

    /// A node needs a column, even where only the number of its rows counts.
    fn filler(&self) -> String {
        format!("(TRUE) AS \"row {}\"", self.nodes)
    }

    /// Gives the output of a node that has these columns under their own names.
    fn output(&mut self, node: String, columns: impl IntoIterator<Item = ColumnId>) -> Stream {
        let fields = columns.into_iter().map(|id| (id, self.names.column(id))).collect();
        Stream::new(vec![node], fields, true)
    }

    fn entries(&mut self, stream: &Stream, columns: &ColumnSet) -> Vec<String> {
        columns.iter().map(|&id| stream.entry(&id.into(), &self.names.column(id))).collect()
    }

    fn defined(&mut self, stream: &Stream, columns: &Definitions) -> Vec<String> {
        columns.iter().map(|(id, value)| stream.entry(value, &self.names.column(*id))).collect()
    }

    /// Gives a stream of one node that has just the `wanted` columns, and adds a map if that needs one.
    fn plain(&mut self, stream: Stream, wanted: &ColumnSet) -> Outcome<Stream> {
        let columns = &stream.columns() & wanted;
        if stream.is_direct() && stream.is_own && stream.fields.keys().eq(&columns) {
            return Ok(Stream { computed: Vec::new(), ..stream });
        }
        let computed =
            stream.computed.iter().find(|it| it.1.as_column().is_none() && columns.contains(&it.0));
        let filtered = stream.filter.iter().find_map(|it| it.columns().first().copied());
        let like = filtered.or(computed.map(|it| it.0)).or(columns.first().copied());
        let what = match (stream.filter.first(), computed) {
            (Some(condition), _) => format!("where {}", self.names.list([condition])),
            (None, Some((id, _))) => format!("select {}", self.names.list([&(*id).into()])),
            (None, None) if stream.nodes.len() > 1 => "union".into(),
            (None, None) => format!("from {}", self.owner(like, &stream)),
        };
        let (name, select) = (self.names.node(like, &what), self.entries(&stream, &columns));
        let node = self.map(name, &stream, select)?;
        Ok(self.output(node, columns))
    }

    /// Names the table that a column of `stream` comes from.
    fn owner(&self, column: Option<ColumnId>, stream: &Stream) -> String {
        let owner = column.map(|id| &*self.context.column(id).owner).filter(|it| !it.is_empty());
        let node = stream.nodes[0].rsplit('/').next().unwrap_or_default();
        owner.unwrap_or(node.trim_start_matches("from ")).to_owned()
    }

    /// Gives a stream with at least the `wanted` columns that `relation` has.
    fn lower(&mut self, relation: &Relation, wanted: &ColumnSet) -> Outcome<Stream> {
        let reads = relation.op.reads();
        let needed = &reads | wanted;
        match &relation.op {
            Operator::Table { node, columns, .. } => {
                Ok(Stream::new(vec![node.clone()], columns.iter().cloned().collect(), false))
            }
            Operator::Shared { index, columns } => self.shared(*index, columns),
            Operator::Values { columns, rows } => self.values(columns, rows),
            Operator::Filter(conditions) => {
                let mut stream = self.ready(&relation.inputs[0], &needed, &reads)?;
                stream
                    .filter
                    .extend(Vec::from_iter(conditions.iter().map(|it| stream.resolve(it))));
                Ok(stream)
            }
            Operator::Compute(columns) => {
                let mut stream = self.ready(&relation.inputs[0], &needed, &reads)?;
                stream.computed.extend(Vec::from_iter(
                    columns.iter().map(|(id, it)| (*id, stream.resolve(it))),
                ));
                Ok(stream)
            }
            Operator::Unnest(arrays) => {
                let stream = self.input(&relation.inputs[0], &needed)?;
                self.unnest(&stream, arrays, wanted)
            }
            Operator::Join { kind, on } => self.join(relation, (*kind, on), wanted),
            Operator::Aggregate { groups, calls } => self.aggregate(relation, groups, calls),
            Operator::Window { partition, calls } => {
                let stream = self.input(&relation.inputs[0], &needed)?;
                self.window(&stream, (partition, calls), wanted)
            }
            Operator::Top { partition, order, limit, offset } => {
                let stream = self.input(&relation.inputs[0], &needed)?;
                self.top(stream, (partition, order), (*limit, *offset))
            }
            Operator::Union { columns, branches } => {
                self.union(&relation.inputs, columns, branches)
            }
        }
    }

    fn input(&mut self, relation: &Relation, needed: &ColumnSet) -> Outcome<Stream> {
        let stream = self.lower(relation, needed)?;
        self.plain(stream, needed)
    }

    /// Lowers an input of which the next step `reads` some columns. If those are computed, they get a
    /// map of their own.
    fn ready(
        &mut self,
        relation: &Relation,
        needed: &ColumnSet,
        reads: &ColumnSet,
    ) -> Outcome<Stream> {
        let stream = self.lower(relation, needed)?;
        if stream.has_ready(reads) { Ok(stream) } else { self.plain(stream, needed) }
    }

    fn shared(&mut self, index: usize, columns: &[(ColumnId, ColumnId)]) -> Outcome<Stream> {
        if !self.shared.contains_key(&index) {
            let (relation, wanted) =
                (&self.context.shared[index], self.demands[index].clone().unwrap_or_default());
            let stream = self.input(relation, &wanted)?;
            self.shared.insert(index, stream);
        }
        let Stream { nodes, fields, .. } = &self.shared[&index];
        let is_own = columns.len() == fields.len()
            && !columns.is_empty()
            && columns.iter().all(|it| it.0 == it.1);
        let fields = columns.iter().map(|(own, inner)| (*own, fields[inner].clone())).collect();
        Ok(Stream::new(nodes.clone(), fields, is_own))
    }

    fn values(&mut self, columns: &[ColumnId], rows: &[Vec<Scalar>]) -> Outcome<Stream> {
        let row = |row: &Vec<Scalar>| {
            Vec::from_iter(row.iter().map(|it| self.context.describe(it))).join(", ")
        };
        let rows = rows.iter().map(row).collect();
        let names = columns.iter().map(|&id| self.names.column(id)).collect();
        let name = self.names.node(columns.first().copied(), "values");
        self.add("values", &name, [list("columns", names), list("rows", rows)])?;
        Ok(self.output(name, columns.to_vec()))
    }

    fn unnest(
        &mut self,
        stream: &Stream,
        arrays: &Definitions,
        wanted: &ColumnSet,
    ) -> Outcome<Stream> {
        let call = |(id, array): &(ColumnId, Scalar)| {
            (*id, Scalar::template("unnest({})", [array.clone()]))
        };
        let (passed, calls) = (&stream.columns() & wanted, arrays.iter().map(call).collect());
        let select = [self.entries(stream, &passed), self.defined(stream, &calls)].concat();
        let name =
            self.names.node(Some(arrays[0].0), &self.names.list(calls.iter().map(|it| &it.1)));
        let node = self.map(name, stream, select)?;
        Ok(self.output(node, passed.into_iter().chain(arrays.iter().map(|it| it.0))))
    }

    fn union(
        &mut self,
        inputs: &[Relation],
        columns: &[ColumnId],
        branches: &[Vec<Scalar>],
    ) -> Outcome<Stream> {
        let mut nodes = Vec::new();
        for (index, (input, branch)) in inputs.iter().zip(branches).enumerate() {
            let reads = branch.iter().flat_map(Scalar::columns).collect();
            let nested =
                branch.iter().filter(|it| it.as_column().is_none()).flat_map(Scalar::columns);
            let stream = self.ready(input, &reads, &nested.collect())?;
            // A column that a branch lacks is null there, and takes its type from the others.
            let is_given = |at: &usize| {
                !branch[*at].is_literal("NULL")
                    || branches.iter().all(|it| it[*at].is_literal("NULL"))
            };
            let given =
                (0..columns.len()).filter(is_given).map(|at| (columns[at], branch[at].clone()));
            let select = self.defined(&stream, &given.collect());
            let name =
                self.names.node(columns.first().copied(), &format!("union side {}", index + 1));
            nodes.push(self.map(name, &stream, select)?);
        }
        Ok(Stream { nodes, is_own: false, ..self.output(String::new(), columns.to_vec()) })
    }
}
