//! The type that each column of a sink is written with.
//!
//! The sink's `types` comes first, then the type of the parts that its folder has already, and then
//! what the plan knows. No row has a say, so all parts of a sink have one schema. A value that its
//! type cannot hold costs only its row.

use std::collections::{HashMap, HashSet};

use jiff::tz::TimeZone;

use super::Binder;
use super::schema::{Completeness, Schema};
use crate::data::{Field, StorageType, Type, fold_name};
use crate::format::Format;
use crate::ops::expr::{Expr, Storage};
use crate::plan::problem::suggest;
use crate::plan::topology::{Located, Node, Sink};
use crate::protocol::manifest::SourceColumns;
use crate::protocol::outputs::SinkKind;

impl Binder<'_> {
    /// Gives the written columns their types, and applies `types` to the partitions too. A Delta table
    /// also types its partitions, whose fields are given last.
    pub(super) fn fields(
        &mut self,
        (node, sink): (&Node, &Sink),
        schema: &Schema,
        written: Vec<(String, Expr)>,
        partitions: &mut [(String, Expr)],
        parts: Option<&SourceColumns>,
    ) -> (Vec<(Field, Expr)>, Vec<Field>) {
        let mut declared: HashMap<_, _> =
            sink.types.iter().map(|entry| (fold_name(&entry.1), entry)).collect();
        let in_parts: HashSet<_> =
            parts.iter().flat_map(|parts| &parts.names).map(|name| fold_name(name)).collect();
        let mut partition_fields = Vec::new();
        for (name, expr) in &mut *partitions {
            let (entry, may_round) =
                (declared.remove(&fold_name(name)), expr.storage() == Storage::Inexact);
            let storage = storage_of(expr, entry.map(|(wanted, _)| *wanted));
            if let Some((storage, at)) = entry {
                *expr = self.cast(expr.clone(), *storage, at);
            }
            if sink.kind == SinkKind::Delta {
                // The log has a partition's value as text, which leaves no way to spell bytes.
                let storage =
                    Some(storage.in_delta(expr.ty())).filter(|it| *it != StorageType::Binary);
                let storage = storage.unwrap_or(StorageType::Text);
                *expr = stored(
                    expr.clone().cast(storage.ty(), TimeZone::UTC),
                    storage,
                    name,
                    may_round,
                );
                partition_fields.push(Field { name: name.clone(), ty: expr.ty(), storage });
            }
        }
        let mut fields = Vec::new();
        for (name, mut expr) in written {
            let (folded, known) = (fold_name(&name), expr.storage());
            let entry = declared.remove(&folded);
            let mut storage = storage_of(&expr, entry.map(|(wanted, _)| *wanted));
            if let Some((wanted, at)) = entry {
                expr = self.cast(expr, *wanted, at);
            }
            if sink.kind == SinkKind::Delta {
                storage = storage.in_delta(expr.ty());
            }
            if let Some(parts) = parts.filter(|_| in_parts.contains(&folded)) {
                let earlier = parts.types.get(&folded).map_or(StorageType::Text, |it| it.storage);
                if earlier != storage && (entry.is_some() || !can_follow(storage, earlier)) {
                    self.report(
                        entry.map_or(&node.span, |(_, at)| &at.span),
                        format!("the parts in `{}` have `{name}` as {earlier}, and new ones would have it as {storage}", sink.path.value),
                        "all parts of a sink have one schema; undo the edit, choose another path, or recompute everything with `watch --rebuild`",
                    );
                }
                storage = earlier;
            }
            if sink.write.format == Format::Parquet {
                expr = stored(expr, storage, &name, known == Storage::Inexact);
            }
            fields.push((Field { name, ty: expr.ty(), storage }, expr));
        }
        if schema.wildcards.iter().all(|wildcard| wildcard.completeness == Completeness::Closed) {
            let choices = Vec::from_iter(fields.iter().map(|(field, _)| field.name.as_str()));
            for (_, name) in declared.into_values() {
                let message = format!("this sink writes no column `{}`", name.value);
                self.report(&name.span, message, suggest(name, &choices, "columns"));
            }
        }
        (fields, partition_fields)
    }

    /// Converts as `CAST` does, which rounds.
    fn cast(&mut self, expr: Expr, storage: StorageType, at: &Located<String>) -> Expr {
        let target = match storage {
            StorageType::Decimal { .. } if storage != StorageType::of(Type::Decimal) => {
                storage.to_string()
            }
            _ => storage.ty().name().to_owned(),
        };
        match expr.clone().or_labelled(at).cast_as(&target) {
            Ok(cast) if storage.ty() == Type::Float => cast.rounded_to(storage),
            Ok(cast) => cast,
            Err(error) => {
                self.report(&at.span, error.message, error.help.unwrap_or_default());
                expr
            }
        }
    }
}

/// Gives the type that the sink's `types` asks for, or else the one that the plan knows.
fn storage_of(expr: &Expr, wanted: Option<StorageType>) -> StorageType {
    let own = expr.storage().known().filter(|it| expr.ty() == Type::Text || it.ty() == expr.ty());
    let own = own.unwrap_or(StorageType::of(expr.ty()));
    // A bare `decimal` asks for no size, so a size that is known stays.
    wanted
        .filter(|it| *it != StorageType::of(Type::Decimal) || own.ty() != Type::Decimal)
        .unwrap_or(own)
}

/// Whether values of the type `own` can go on being written as `earlier`.
fn can_follow(own: StorageType, earlier: StorageType) -> bool {
    own.ty() == earlier.ty()
        || earlier == StorageType::Text
        || (own.ty(), earlier.ty()) == (Type::Integer, Type::Decimal)
}

/// Converts values to what the Parquet encoder takes. A row fails if `storage` cannot hold its
/// value.
fn stored(expr: Expr, storage: StorageType, name: &str, may_round: bool) -> Expr {
    let expr = match storage {
        // Text keeps the nanoseconds that a timestamp would lose.
        StorageType::Timestamp { .. } if expr.ty() == Type::Text => expr,
        _ => expr.cast(storage.ty(), TimeZone::UTC),
    };
    let expr = if may_round { expr.rounded_to(storage) } else { expr };
    expr.checked_against(storage, name)
}
