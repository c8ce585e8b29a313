//! Compiles a SQL query to the nodes that a topology has, so one engine runs both.
//!
//! `parse` reads the text, and `bind` resolves it to a relational tree without subqueries. `rewrite`
//! moves conditions down and orders the joins, and `lower` writes the nodes. The same query and
//! catalog always give the same nodes, and those give the rows that SQL would. What is not supported
//! is refused at its place in the text.

mod bind;
mod catalog;
mod context;
mod error;
mod lower;
mod parse;
mod predicate;
mod relation;
mod rewrite;
mod scalar;
mod tables;

use std::collections::HashSet;

pub use catalog::{Catalog, Table};
pub use parse::{MAX_BYTES, STACK_BYTES};
pub use tables::TableName;

use super::bind::TableColumn;
use super::problem::{Problem, Span};
use super::topology::write::identifier;
use crate::data::Type;
use crate::ops::expr::{Expr, Origin, ResolvedColumn, Zone};
use crate::protocol::query::QueryPlan;
use bind::{Binder, BoundQuery, unique_names};
use error::{Failure, Outcome};
use lower::Lowering;

/// A query that has been parsed. Making, using and dropping one takes up to [`STACK_BYTES`] of stack.
pub struct Statement {
    text: String,
    parsed: parse::Parsed,
    pub tables: Vec<TableName>,
}

pub enum Compiled {
    /// With `has_star`, the plan depends on columns that the query does not name.
    Plan { plan: QueryPlan, has_star: bool },
    /// The query cannot be read until this table has had a file.
    Undecided { table: String },
}

impl Statement {
    /// The place of a problem, here and in the other methods, counts bytes of `text`.
    pub fn parse(text: &str) -> Result<Self, Problem> {
        let parsed = parse::parse(text).map_err(|failure| match failure {
            Failure::Mistake(mistake) => mistake.in_text(text),
            _ => unreachable!("parsing looks at no table"),
        })?;
        Ok(Self { text: text.to_owned(), tables: tables::tables(&parsed.tree), parsed })
    }

    /// Two queries that differ only in spacing, comments or the case of keywords have the same
    /// canonical text.
    pub fn canonical(&self) -> &str {
        &self.parsed.canonical
    }

    /// The columns that the query names are among these folded words.
    pub fn words(&self) -> &HashSet<String> {
        &self.parsed.words
    }

    pub fn place_of(&self, table: &TableName) -> Option<Span> {
        table.place.in_text(&self.text)
    }

    /// The catalog must have every one of [`Self::tables`].
    pub fn compile(&self, name: &str, mut catalog: Catalog) -> Result<Compiled, Problem> {
        loop {
            match self.plan(name, &catalog) {
                Ok(compiled) => return Ok(compiled),
                Err(Failure::Mistake(mistake)) => return Err(mistake.in_text(&self.text)),
                Err(Failure::Undecided { table }) => return Ok(Compiled::Undecided { table }),
                Err(Failure::Assumed { table, column }) => {
                    let table = catalog.get_mut(&table).expect("the table is in the catalog");
                    let origin =
                        Some(Origin { source: table.node.clone(), column: column.clone() });
                    let expr = Expr::column(0, Type::Text);
                    let sample =
                        ResolvedColumn { expr, name: column.clone(), origin, zone: Zone::Unset }
                            .into();
                    table.columns.push(TableColumn { name: column, sample, is_hidden: false });
                }
            }
        }
    }

    fn plan(&self, name: &str, catalog: &Catalog) -> Outcome<Compiled> {
        let mut binder = Binder::new(catalog);
        let BoundQuery { relation, mut outputs, order } = binder.query(&self.parsed.tree)?;
        let (mut context, shown) = (binder.context, outputs.len());
        let keys = Vec::from_iter(
            order.iter().filter_map(|key| Some((key.value.as_column()?, key.direction()))),
        );
        for (id, _) in &keys {
            if outputs.iter().all(|(_, own)| own != id) {
                outputs.push(("_order".into(), *id));
            }
        }
        let outputs = unique_names(outputs);
        let sort_by = keys.iter().filter_map(|(id, direction)| {
            let (name, _) = outputs.iter().find(|(_, own)| own == id)?;
            Some(format!("{}{direction}", identifier(name)))
        });
        let wanted = outputs.iter().map(|(_, id)| *id).collect();
        let (mut root, estimates) = rewrite::optimize(&mut context, relation, &wanted)?;
        let demands = context.prune(&mut root, &wanted);
        let nodes = Lowering::new(&context, name, estimates, demands).finish(&root, &outputs)?;
        let plan = QueryPlan { nodes, sort_by: sort_by.collect(), hidden: outputs.len() - shown };
        Ok(Compiled::Plan { plan, has_star: binder.has_star })
    }
}
