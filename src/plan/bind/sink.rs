//! Binds a sink's columns, partitions and sort order, and chooses its output mode. What a sink
//! cannot do in `watch`, such as sort an appended file, is refused here.

use std::collections::HashMap;

use super::schema::{BoundColumn, Schema};
use super::scope::NameScope;
use super::{Binder, Bound, BoundSink};
use crate::data::{Field, Type, fold_name};
use crate::ops::expr::{self, Expr};
use crate::plan::topology::{Node, NodeKind, Sink, SinkMode};
use crate::plan::{Mode, OutputMode};
use crate::protocol::manifest::SourceColumns;
use crate::protocol::outputs::SinkKind;

impl Binder<'_> {
    /// `parts` has the columns of the parts that the sink's folder already holds.
    pub(super) fn sink(
        &mut self,
        node: &Node,
        sink: &Sink,
        parts: Option<&SourceColumns>,
    ) -> Option<(Bound, Schema)> {
        let mut schema = self.schema(*node.inputs[0]).clone();
        if sink.is_callback {
            self.code("callback", &sink.path, &self.graph.code.callbacks);
        }
        let is_grouped = schema.is_grouped;
        let output_mode = self.output_mode(node, sink, &schema, is_grouped);
        let is_stored = match output_mode {
            OutputMode::Append | OutputMode::Update => false,
            OutputMode::Complete => !is_grouped,
            OutputMode::RowChanges | OutputMode::Parts => true,
        };
        self.add_change_columns(node, output_mode, &mut schema);
        if self.mode == Mode::Watch && output_mode != OutputMode::Complete && !sink.kind.has_parts()
        {
            self.check_appended(node, sink);
        }
        if output_mode == OutputMode::Parts && sink.roll.is_some() {
            self.report(
                node.span_of("roll"),
                "the parts of a table are always current, so `roll` cannot hold rows back",
                r#"remove `roll`, or set `mode = "changes"`"#,
            );
        }
        let names = self.names(&self.graph.edge_name(*node.inputs[0]), &schema);
        self.refuse_ordinals(&sink.sort_by, *node.inputs[0], &names);
        // A query's `ORDER BY` must give SQL's order or say why not, while `sort_by` takes any cell.
        let dates = match node.given.contains_key("sort_by") {
            true => expr::AmbiguousDates::AsText,
            false => expr::AmbiguousDates::Rejected,
        };
        let sort = sink
            .sort_by
            .iter()
            .filter_map(|text| self.check(text, expr::bind_order(text, &names, dates)))
            .collect();
        let mut partitions = self.partitions(node, sink, &names)?;
        let written: Vec<(String, Expr)> = (names.entries.iter())
            .filter(|(col, expr)| {
                col.is_shown() && !partitions.iter().any(|(_, partition)| partition == expr)
            })
            .map(|(col, expr)| (col.name.clone(), expr.clone().stored_as(col.storage)))
            .collect();
        let shown = names.entries.iter().filter(|(col, _)| col.is_shown());
        let order = Vec::from_iter(shown.map(|(col, _)| fold_name(&col.name)));
        let (written, partition_fields) =
            self.fields((node, sink), &schema, written, &mut partitions, parts);
        if written.is_empty() && !partitions.is_empty() && schema.is_known() {
            self.report(
                node.span_of("partition_by"),
                "`partition_by` leaves no column for the files",
                "its columns are in the folders' names instead",
            );
        }
        if let Some(keyed) = sink.keyed
            && let Err(message) =
                (keyed.check_fields)(&Vec::from_iter(written.iter().map(|it| it.0.clone())))
        {
            self.report(
                &node.span,
                message,
                "choose the columns in a `select`, where `AS` gives another name",
            );
        }
        let delta_columns = match sink.kind {
            SinkKind::Delta => self.delta_columns(node, &written, partition_fields, &order),
            _ => Vec::new(),
        };
        let bound = BoundSink {
            output_mode,
            is_grouped,
            is_stored,
            written,
            partitions,
            delta_columns,
            sort,
        };
        Some((Bound::Sink(bound), schema))
    }

    /// A partition keeps its place among the input's columns, whose folded names are in `order`.
    fn delta_columns(
        &mut self,
        node: &Node,
        written: &[(Field, Expr)],
        partitions: Vec<Field>,
        order: &[String],
    ) -> Vec<Field> {
        let mut columns = Vec::from_iter(written.iter().map(|(field, _)| field.clone()));
        for partition in partitions {
            let name = fold_name(&partition.name);
            if columns.iter().any(|column| fold_name(&column.name) == name) {
                let message = format!("the table would have two columns `{}`", partition.name);
                self.report(
                    node.span_of("partition_by"),
                    message,
                    "give this one another name with `AS`",
                );
            }
            columns.push(partition);
        }
        let places: HashMap<_, _> = order.iter().zip(0..).collect();
        columns.sort_by_cached_key(|it| {
            places.get(&fold_name(&it.name)).copied().unwrap_or(usize::MAX)
        });
        columns
    }

    fn output_mode(
        &self,
        node: &Node,
        sink: &Sink,
        input: &Schema,
        is_grouped: bool,
    ) -> OutputMode {
        let gets_changes = match sink.mode {
            Some(mode) => mode == SinkMode::Changes,
            None if !input.changes || matches!(sink.kind, SinkKind::File | SinkKind::Delta) => {
                false
            }
            None => sink.kind != SinkKind::Folder || self.is_aggregate(node.inputs[0].node),
        };
        match sink.kind {
            _ if self.mode == Mode::Run => OutputMode::Append,
            // A mirror deletes by `_row`, which only stored rows have.
            _ if sink.is_mirror() && input.changes => OutputMode::RowChanges,
            _ if gets_changes && is_grouped => OutputMode::Update,
            _ if gets_changes => OutputMode::RowChanges,
            // A file stays in the order of its query only if it is written whole.
            SinkKind::File if !sink.sort_by.is_empty() && !node.given.contains_key("sort_by") => {
                OutputMode::Complete
            }
            _ if !input.changes => OutputMode::Append,
            SinkKind::File => OutputMode::Complete,
            _ => OutputMode::Parts,
        }
    }

    /// Whether all of a node's rows come from aggregates, directly or through maps.
    fn is_aggregate(&self, last: usize) -> bool {
        let mut reaches = vec![false; last + 1];
        reaches[last] = true;
        self.graph.nodes[..=last].iter().enumerate().rev().all(|(index, node)| match node.kind {
            NodeKind::Map(_) if reaches[index] && !self.graph.queries.contains_key(&node.name) => {
                node.inputs.iter().for_each(|input| reaches[input.node] = true);
                true
            }
            NodeKind::Aggregate(_) => true,
            _ => !reaches[index],
        })
    }

    fn add_change_columns(&mut self, node: &Node, mode: OutputMode, schema: &mut Schema) {
        let all = [("_commit", Type::Integer), ("_deleted", Type::Boolean), ("_row", Type::Text)];
        let count = match mode {
            OutputMode::Update => 2,
            OutputMode::RowChanges => 3,
            _ => 0,
        };
        for (name, ty) in all.into_iter().take(count) {
            if schema.columns.iter().any(|col| fold_name(&col.name) == name) {
                let message = format!("this sink adds a column `{name}`, but its input has one");
                self.report(&node.span, message, "give that one another name with `AS`");
            }
            schema.columns.push(BoundColumn::new(&node.title, name, ty));
        }
    }

    fn partitions(
        &mut self,
        node: &Node,
        sink: &Sink,
        names: &NameScope,
    ) -> Option<Vec<(String, Expr)>> {
        let items = self.items(node, &sink.partition_by, names)?.0;
        Some(
            self.with_unique_names(items)?
                .into_iter()
                .map(|(col, expr)| (col.name, expr))
                .collect(),
        )
    }

    fn check_appended(&mut self, node: &Node, sink: &Sink) {
        if crate::protocol::address::is_in_bucket(&sink.path.value) {
            let message = "in `watch`, rows are appended here, which a bucket does not allow";
            self.report(&sink.path.span, message.to_owned(), "write to a prefix, which gets parts");
        } else if !sink.write.format.is_text() && !matches!(sink.kind, SinkKind::Keyed(_)) {
            let message = format!(
                "in `watch`, rows are appended here, and {} cannot be appended to",
                sink.write.format.name()
            );
            self.report(&sink.path.span, message, "write to a folder, with `format`");
        }
        for key in ["sort_by", "limit"].into_iter().filter(|key| node.given.contains_key(*key)) {
            self.report(
                node.span_of(key),
                format!("in `watch`, rows are appended here, so `{key}` cannot hold"),
                "it applies to a table's file, and to `run`; a folder can have each part sorted",
            );
        }
    }
}
