//! Lowers the operators that work on groups of rows: aggregates, windows and limits.

use super::stream::Stream;
use super::{Key, Lowering, exact_keys, list, set};
use crate::plan::sql::error::Outcome;
use crate::plan::sql::relation::{Definitions, Relation};
use crate::plan::sql::scalar::{ColumnSet, Scalar, SortKey};

impl Lowering<'_> {
    pub(super) fn aggregate(
        &mut self,
        relation: &Relation,
        groups: &Definitions,
        calls: &Definitions,
    ) -> Outcome<Stream> {
        let reads = relation.op.reads();
        let mut stream = self.ready(&relation.inputs[0], &reads, &reads)?;
        if !stream.is_direct() {
            stream = self.plain(stream, &reads)?;
        }
        let (group_by, mut select) = (self.defined(&stream, groups), self.defined(&stream, calls));
        if group_by.is_empty() && select.is_empty() {
            select.push(format!("count(*) AS \"row {}\"", self.nodes));
        }
        let ids = |all: &Definitions| Vec::from_iter(all.iter().map(|(id, _)| Scalar::from(*id)));
        let what = match (&groups[..], &calls[..]) {
            ([], []) => "count".into(),
            ([], _) => self.names.list(&ids(calls)),
            (_, []) => format!("distinct {}", self.names.list(&ids(groups))),
            _ => format!("group by {}", self.names.list(&ids(groups))),
        };
        let name = self.names.node(calls.iter().chain(groups).next().map(|it| it.0), &what);
        let input = set("input", &*stream.nodes[0]);
        let keys = [
            input,
            list("group_by", group_by),
            list("select", select),
            exact_keys(!groups.is_empty()),
        ];
        self.add("aggregate", &name, keys)?;
        Ok(self.output(name, relation.op.defines()))
    }

    /// Gives the keys that a window and a limit share, and the end of the node's name.
    fn partitioned(&self, stream: &Stream, partition: &[Scalar]) -> (Vec<Key>, String) {
        let keys = vec![
            set("input", &*stream.nodes[0]),
            list("partition_by", partition.iter().map(|it| stream.sql(it)).collect()),
            exact_keys(!partition.is_empty()),
        ];
        let per = (!partition.is_empty()).then(|| format!(" per {}", self.names.list(partition)));
        (keys, per.unwrap_or_default())
    }

    pub(super) fn window(
        &mut self,
        stream: &Stream,
        (partition, calls): (&[Scalar], &Definitions),
        wanted: &ColumnSet,
    ) -> Outcome<Stream> {
        let ((mut keys, per), passed) =
            (self.partitioned(stream, partition), &stream.columns() & wanted);
        keys.push(list(
            "select",
            [self.entries(stream, &passed), self.defined(stream, calls)].concat(),
        ));
        let what = format!("{}{per}", calls[0].1.function().unwrap_or("window"));
        let name = self.names.node(Some(calls[0].0), &what);
        self.add("window", &name, keys)?;
        Ok(self.output(name, passed.into_iter().chain(calls.iter().map(|it| it.0))))
    }

    pub(super) fn top(
        &mut self,
        stream: Stream,
        (partition, order): (&[Scalar], &[SortKey]),
        (limit, offset): (Option<u64>, u64),
    ) -> Outcome<Stream> {
        let (mut keys, per) = self.partitioned(&stream, partition);
        let written =
            order.iter().map(|key| format!("{}{}", stream.sql(&key.value), key.direction()));
        keys.push(list("order_by", written.collect()));
        keys.push(limit.and_then(|limit| set("limit", limit as i64)));
        keys.push(set("offset", offset as i64).filter(|_| offset > 0));
        let what = limit.map_or(format!("offset {offset}"), |limit| format!("limit {limit}{per}"));
        let name = self.names.node(stream.fields.keys().next_back().copied(), &what);
        self.add("top", &name, keys)?;
        Ok(Stream { nodes: vec![name], ..stream })
    }
}
