//! Names the nodes and the columns of a compiled query after what its author wrote.
//!
//! A name depends only on the query and its plan, so a plan that is made again finds its state again.

use std::collections::{HashMap, HashSet};

use crate::data::fold_name;
use crate::plan::sql::context::Context;
use crate::plan::sql::scalar::{ColumnId, Scalar};

/// A longer list or expression is cut short in a name.
const LONGEST: usize = 40;

pub struct Names<'a> {
    context: &'a Context,
    query: &'a str,
    nodes: HashSet<String>,
    columns: HashMap<ColumnId, String>,
    /// The set has the folded names in `columns`.
    taken: HashSet<String>,
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// Turns `sum(amount)` into `sum_amount`.
fn as_word(name: &str) -> String {
    let words = name.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let word = Vec::from_iter(words.filter(|word| !word.is_empty())).join("_");
    if word.is_empty() { "value".into() } else { word.chars().take(LONGEST).collect() }
}

impl<'a> Names<'a> {
    pub fn new(context: &'a Context, query: &'a str) -> Self {
        Self {
            context,
            query,
            nodes: HashSet::new(),
            columns: HashMap::new(),
            taken: HashSet::new(),
        }
    }

    /// Gives a name such as `revenue/recent/group by city`, in which `recent` is the `WITH` query
    /// that makes the column `like`.
    pub fn node(&mut self, like: Option<ColumnId>, what: &str) -> String {
        let part = like.map_or("", |id| &self.context.column(id).part);
        let parts = [self.query, part, what].into_iter().filter(|part| !part.is_empty());
        let name = Vec::from_iter(parts).join("/").replace(char::is_control, " ");
        let numbered = (2..).map(|number| format!("{name} #{number}"));
        let free =
            [name.clone()].into_iter().chain(numbered).find(|it| self.nodes.insert(it.clone()));
        free.unwrap_or_default()
    }

    /// Lists some expressions, for a node's name.
    pub fn list<'s>(&self, values: impl IntoIterator<Item = &'s Scalar>) -> String {
        shortened(
            &Vec::from_iter(values.into_iter().map(|it| self.context.describe(it))).join(", "),
        )
    }

    /// No two columns of a query have the same name, so none clashes in a join.
    pub fn column(&mut self, id: ColumnId) -> String {
        if let Some(name) = self.columns.get(&id) {
            return name.clone();
        }
        let column = self.context.column(id);
        let is_call = column.name.contains(['(', '\'']);
        let own = if is_call { as_word(&column.name) } else { column.name.clone() };
        let longer = (!column.owner.is_empty()).then(|| format!("{}_{own}", column.owner));
        let numbered = (2..).map(|number| format!("{own}_{number}"));
        let mut choices = [own.clone()].into_iter().chain(longer).chain(numbered);
        let name = choices.find(|name| self.taken.insert(fold_name(name))).unwrap_or_default();
        self.columns.entry(id).or_insert(name).clone()
    }
}
