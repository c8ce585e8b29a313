//! Binds the custom code that a node names to the node's columns. A name that no program has
//! registered is reported like any other mistake.

use std::sync::Arc;

use super::schema::{BoundColumn, Schema};
use super::scope::NameScope;
use super::select::SelectItems;
use super::{Binder, BoundAggregate};
use crate::data::Type;
use crate::ops::accumulate::Call;
use crate::ops::custom::{Placement, Registry, Shuffled, Transform};
use crate::ops::expr::Expr;
use crate::plan::problem::closest;
use crate::plan::topology::{Aggregate, Located, Node};

impl Binder<'_> {
    /// `kind` is the topology's key that names the code, such as `mapper`.
    pub(super) fn code<T: ?Sized>(
        &mut self,
        kind: &str,
        name: &Located<String>,
        registry: &Registry<T>,
    ) -> Option<Arc<T>> {
        let found = registry.get(name.as_str()).cloned();
        if found.is_none() {
            let help = match closest(name, registry.keys().map(String::as_str)) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => format!(
                    "a program that uses joinflow as a library gives it with `Topology::with_{kind}`"
                ),
            };
            self.report(&name.span, format!("there is no {kind} named `{}`", name.value), help);
        }
        found
    }

    /// Narrows `select` to what the mapper is given, and gives the columns that it makes.
    pub(super) fn mapper(
        &mut self,
        node: &Node,
        name: &Located<String>,
        select: &mut Vec<Expr>,
        schema: &mut Schema,
    ) -> Option<Transform> {
        let mapping = self.code("mapper", name, &self.graph.code.mappers)?;
        let names;
        (names, *select) = shown(std::mem::take(select), schema);
        let made = self.with_unique_names(declared(node, name, mapping.columns))?;
        schema.columns = made.into_iter().map(|(col, _)| col).collect();
        schema.wildcards.clear();
        schema.position_words += 1;
        Some((mapping.step)(names))
    }

    /// Adds the one call that holds a reducer's values, and gives the columns that it makes.
    pub(super) fn reducer(
        &mut self,
        node: &Node,
        (aggregate, name): (&Aggregate, &Located<String>),
        (names, keys): (&NameScope, &SelectItems),
        bound: &mut BoundAggregate,
    ) -> Option<SelectItems> {
        let code = &self.graph.code;
        let reducing = self.code("reducer", name, &code.reducers);
        let combining = match &aggregate.combiner {
            Some(name) => Some((name, self.code("combiner", name, &code.combiners)?)),
            None => None,
        };
        let (select, schema) = self.select(node, &aggregate.select, names)?;
        let (reducing, (inputs, mut args)) = (reducing?, shown(select, &schema));
        args.push(Expr::null(Type::Text));
        let (call, words) = match combining {
            Some((name, combining)) if combining.value.0 != reducing.value.0 => {
                let (own, wanted) = (combining.value.1, reducing.value.1);
                let message = format!("this combiner takes `{own}`, but the reducer `{wanted}`");
                self.report(&name.span, message, "give both the same `Value`");
                return None;
            }
            Some((_, combining)) => ((combining.call)(args), 0),
            None => (Call::listing(args), self.schema(*node.inputs[0]).position_words),
        };
        bound.calls = vec![call];
        bound.select = keys.iter().map(|((_, expr), _)| expr.clone()).collect();
        bound.select.push(Expr::column(keys.len(), Type::Text));
        bound.around = Some((reducing.steps)(Shuffled { keys: key_names(keys), inputs, words }));
        Some(declared(node, name, reducing.columns))
    }

    pub(super) fn placement(
        &mut self,
        name: &Located<String>,
        keys: &SelectItems,
    ) -> Option<Placement> {
        let partitioner = self.code("partitioner", name, &self.graph.code.partitioners)?;
        Some(Placement { partitioner, names: key_names(keys) })
    }
}

fn key_names(keys: &SelectItems) -> Arc<[String]> {
    keys.iter().map(|((col, _), _)| col.name.clone()).collect()
}

fn shown(select: Vec<Expr>, schema: &Schema) -> (Arc<[String]>, Vec<Expr>) {
    let entries = schema.columns.iter().zip(select).filter(|(col, _)| col.is_shown());
    let (names, exprs): (Vec<_>, _) = entries.map(|(col, expr)| (col.name.clone(), expr)).unzip();
    (names.into(), exprs)
}

fn declared(node: &Node, code: &Located<String>, columns: &[(&str, Type)]) -> SelectItems {
    let item = |&(name, ty): &(&str, Type)| {
        ((BoundColumn::new(&node.name, name, ty), Expr::null(ty)), code.span.clone())
    };
    columns.iter().map(item).collect()
}
