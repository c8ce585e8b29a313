//! Binds a source's columns, from its `columns` key or from its files' headers. A type in `types`
//! overrules that of the files.

use std::collections::{HashMap, HashSet};

use jiff::tz::TimeZone;

use super::schema::{BoundColumn, Completeness, Schema, Visibility, Wildcard};
use super::{Binder, Bound};
use crate::data::{FileType, StorageType, Type, fold_name};
use crate::ops::expr::{Origin, Storage, Zone};
use crate::plan::problem::suggest;
use crate::plan::topology::{Located, Node, Source};
use crate::plan::{Columns, Mode};
use crate::protocol::arrival::OnChange;

pub const FILE_COLUMN: &str = "_file";
pub const LINE_COLUMN: &str = "_line";
pub const DELIVERY_COLUMN: &str = "_delivery";

impl Binder<'_> {
    pub(super) fn source(
        &mut self,
        index: usize,
        node: &Node,
        source: &Source,
        found: &Columns,
    ) -> (Bound, Schema) {
        let (names, completeness) = self.column_names(index, node, source, found);
        let types = source.read.types.iter().map(|it| (fold_name(&it.column), it.ty));
        let types: HashMap<String, Type> = types.collect();
        let in_files = found.get(&node.name).map(|found| &found.types);
        let typed = |name| {
            let folded = fold_name(name);
            let in_files = in_files.and_then(|types| types.get(&folded)).copied();
            column(index, node, source, name, (types.get(&folded).copied(), in_files))
        };
        let mut columns: Vec<BoundColumn> = names.iter().map(String::as_str).map(typed).collect();
        if in_files.is_none() && source.is_parquet() {
            // The first file will give types to the names in `columns`, so their use is not yet a mistake.
            columns.iter_mut().for_each(|col| col.untyped = None);
        }
        for (name, ty) in [
            (FILE_COLUMN, Type::Text),
            (LINE_COLUMN, Type::Integer),
            (DELIVERY_COLUMN, Type::Integer),
        ] {
            if !names.iter().any(|own| fold_name(own) == name) {
                columns.push(BoundColumn {
                    visibility: Visibility::Hidden,
                    ..BoundColumn::new(&node.name, name, ty)
                });
            }
        }
        let changes = self.mode == Mode::Watch && source.corrections.is_some();
        if self.mode == Mode::Watch
            && !changes
            && source.on_change == Some(OnChange::Replace)
            && !self.graph.feeds_only_lookups(index)
        {
            self.report(
                node.span_of("on_change"),
                format!("the rows of `{}` cannot be replaced once they are emitted", node.name),
                "set `corrections = true`, so that joinflow keeps what it needs to take them back",
            );
        }
        let wildcards = vec![Wildcard { source: index, completeness, qualifiers: Vec::new() }];
        let schema = Schema {
            columns,
            wildcards,
            is_grouped: false,
            position_words: 1 + usize::from(changes),
            changes,
        };
        let names = self.names(&node.name, &schema.clone().qualified(&node.name));
        (Bound::Source { filter: self.condition(&source.filter, &names) }, schema)
    }

    /// The names from `columns` or from the files come first, and then the names that only
    /// `optional` or `types` has.
    fn column_names(
        &mut self,
        index: usize,
        node: &Node,
        source: &Source,
        found: &Columns,
    ) -> (Vec<String>, Completeness) {
        let (mut names, completeness) = match (&source.read.columns, found.get(&node.name)) {
            (Some(fixed), _) => (fixed.clone(), Completeness::Closed),
            (None, Some(found)) if found.open => (found.names.clone(), Completeness::Open),
            (None, Some(found)) => (found.names.clone(), Completeness::Closed),
            (None, None) => (Vec::new(), Completeness::Unknown),
        };
        let mut known: HashSet<String> = names.iter().map(|name| fold_name(name)).collect();
        names.extend(source.optional.iter().filter(|name| known.insert(fold_name(name))).cloned());
        for name in &source.typed {
            self.uses.borrow_mut().named.push((index, name.value.clone()));
            if completeness != Completeness::Closed {
                names.extend(known.insert(fold_name(name)).then(|| name.value.clone()));
            } else if !known.contains(&fold_name(name)) {
                self.report_missing(node, name, &names);
            }
        }
        if let Some(per) = source.expect.as_ref().and_then(|expect| expect.per.as_ref())
            && completeness == Completeness::Closed
            && !known.contains(&fold_name(per))
        {
            self.report_missing(node, per, &names);
        }
        (names, completeness)
    }

    fn report_missing(&mut self, node: &Node, name: &Located<String>, names: &[String]) {
        let choices: Vec<&str> = names.iter().map(String::as_str).collect();
        let message = format!("there is no column `{}` in `{}`", name.value, node.name);
        self.report(&name.span, message, suggest(name, &choices, "columns"));
    }
}

/// The type in `types` overrules that of the files, whose details count only where the two agree.
fn column(
    index: usize,
    node: &Node,
    source: &Source,
    name: &str,
    (declared, in_files): (Option<Type>, Option<FileType>),
) -> BoundColumn {
    let ty = declared.or(in_files.map(FileType::ty).filter(|&ty| ty != Type::Text));
    let storage = match in_files.filter(|it| declared.is_none_or(|ty| ty == it.storage.ty())) {
        None => Storage::Unknown,
        Some(FileType { storage: StorageType::Timestamp { unit, .. }, .. })
            if ty.is_some() && source.read.zone != TimeZone::UTC =>
        {
            Storage::Known(StorageType::Timestamp { unit, is_utc: true })
        }
        Some(found) => Storage::Known(found.storage),
    };
    let origin = Origin { source: node.name.clone(), column: name.to_owned() };
    BoundColumn {
        read_from: Some((index, name.to_owned())),
        untyped: ty.is_none().then_some(origin),
        storage,
        zone: Zone::Of(source.read.zone.clone()),
        ..BoundColumn::new(&node.name, name, ty.unwrap_or(Type::Text))
    }
}
