//! A source's columns.

use std::collections::{HashMap, HashSet};

use super::schema::{Col, Knowledge, Schema, Visibility, Whole};
use super::{Binder, Bound};
use crate::data::{Type, fold_name};
use crate::ops::expr::{Origin, Zone};
use crate::plan::problem::suggest;
use crate::plan::topology::{Node, Source};
use crate::plan::{Columns, Mode};
use crate::protocol::arrival::OnChange;

pub const FILE_COLUMN: &str = "_file";
pub const LINE_COLUMN: &str = "_line";

impl Binder<'_> {
    pub(super) fn source(
        &mut self,
        index: usize,
        node: &Node,
        source: &Source,
        found: &Columns,
    ) -> (Bound, Schema) {
        let (names, knowledge) = self.column_names(index, node, source, found);
        let types = source.read.types.iter().map(|it| (fold_name(&it.column), it.ty));
        let types: HashMap<String, Type> = types.collect();
        let typed = |name| column(index, node, source, name, types.get(&fold_name(name)).copied());
        let mut columns: Vec<Col> = names.iter().map(String::as_str).map(typed).collect();
        for (name, ty) in [(FILE_COLUMN, Type::Text), (LINE_COLUMN, Type::Integer)] {
            if !names.iter().any(|own| fold_name(own) == name) {
                columns
                    .push(Col { visibility: Visibility::Hidden, ..Col::new(&node.name, name, ty) });
            }
        }
        if self.mode == Mode::Watch
            && source.on_change == Some(OnChange::Replace)
            && !self.graph.feeds_only_lookups(index)
        {
            self.report(
                node.place_of("on_change"),
                format!("the rows of `{}` cannot be replaced once they are emitted", node.name),
                "`replace` is for a source that feeds only the right side of `match = \"latest\"` joins; use `hold` or `new`",
            );
        }
        let wholes = vec![Whole { source: index, knowledge, qualifiers: Vec::new() }];
        let schema = Schema { columns, wholes, position_words: 1, changes: false };
        let names = self.names(&node.name, &schema.clone().qualified(&node.name));
        (Bound::Source { filter: self.condition(&source.filter, &names) }, schema)
    }

    /// Those of `columns` or of the files, then those that only `optional` or `types` has.
    fn column_names(
        &mut self,
        index: usize,
        node: &Node,
        source: &Source,
        found: &Columns,
    ) -> (Vec<String>, Knowledge) {
        let (mut names, knowledge) = match (&source.read.columns, found.get(&node.name)) {
            (Some(fixed), _) => (fixed.clone(), Knowledge::Closed),
            (None, Some(found)) if found.open => (found.names.clone(), Knowledge::Open),
            (None, Some(found)) => (found.names.clone(), Knowledge::Closed),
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
                let message = format!("there is no column `{}` in `{}`", name.value, node.name);
                self.report(&name.place, message, suggest(name, &choices, "columns"));
            }
        }
        (names, knowledge)
    }
}

fn column(index: usize, node: &Node, source: &Source, name: &str, ty: Option<Type>) -> Col {
    let origin = Origin { source: node.name.clone(), column: name.to_owned() };
    Col {
        read_from: Some((index, name.to_owned())),
        untyped: ty.is_none().then_some(origin),
        zone: Zone::Of(source.read.zone.clone()),
        ..Col::new(&node.name, name, ty.unwrap_or(Type::Text))
    }
}
