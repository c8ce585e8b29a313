//! Binds a map, which applies in this order: the union of its inputs, `unnest`, `where`, `select`
//! and a custom mapper.

use super::schema::{BoundColumn, Schema, Visibility};
use super::{Binder, Bound, BoundMap};
use crate::data::Type;
use crate::ops::expr::{self, Expr, ExprError, Item, Origin};
use crate::ops::stateless::unnest::Call;
use crate::plan::topology::{Located, Map, Node};

/// This name stands for an array's element in `select`, since the element's alias may also name an
/// input column.
const ELEMENT: &str = "unnest#";

impl Binder<'_> {
    pub(super) fn map(&mut self, node: &Node, map: &Map) -> Option<(Bound, Schema)> {
        let (branches, mut input) = match &node.inputs[..] {
            [only] => (Vec::new(), self.schema(**only).clone()),
            _ => self.union(node),
        };
        let (width, position_words) = (input.columns.len(), input.position_words);
        let owners = Vec::from_iter(node.inputs.iter().map(|input| self.graph.edge_name(**input)));
        let owner = owners.join("` or `");
        let mut texts = map.select.clone();
        let arrays = self.unnest(node, &owner, &mut texts, &mut input)?;
        let names = self.names(&owner, &input).before_select(&texts);
        let filter = self.condition(&map.filter, &names);
        let (mut select, schema) = self.select(node, &texts, &names)?;
        let mut schema = Schema {
            position_words: input.position_words,
            changes: input.changes,
            is_grouped: input.is_grouped,
            ..schema
        };
        let mapper = match &map.mapper {
            Some(name) => Some(self.mapper(node, name, &mut select, &mut schema)?),
            None => None,
        };
        let bound = BoundMap { branches, width, position_words, arrays, filter, select, mapper };
        Some((Bound::Map(bound), schema))
    }

    /// Adds a column to `input` for each `unnest` in `texts`, and makes that entry name it.
    fn unnest(
        &mut self,
        node: &Node,
        owner: &str,
        texts: &mut [Located<String>],
        input: &mut Schema,
    ) -> Option<Vec<Expr>> {
        let names = self.names(owner, input);
        let mut arrays = Vec::new();
        for text in texts {
            let Some(Call { array, path, alias }) = Call::parse(text) else { continue };
            let array = Located { value: array.to_owned(), span: text.span.clone() };
            let (array, own) =
                self.check(&array, expr::bind_item(&array, &names).and_then(array_of))?;
            let entry_name = alias.unwrap_or_else(|| format!("{own}{path}"));
            let name = if path.is_empty() { entry_name.clone() } else { own };
            let key = format!("{ELEMENT}{}", arrays.len());
            text.value = format!("\"{key}\"{path} AS \"{}\"", entry_name.replace('"', "\"\""));
            input.columns.push(BoundColumn {
                former_name: Some(key),
                visibility: Visibility::Hidden,
                untyped: Some(element_origin(node, &array)),
                zone: array.zone(),
                ..BoundColumn::new(&node.name, &name, Type::Text)
            });
            arrays.push(array);
        }
        if !arrays.is_empty() {
            input.is_grouped = false;
            input.position_words += 1;
        }
        Some(arrays)
    }
}

fn array_of(item: Item) -> Result<(Expr, String), ExprError> {
    match item {
        Item::One { expr, name } if expr.ty() == Type::Text => Ok((expr, name)),
        _ => Err(ExprError::new("`unnest` needs a column that holds JSON arrays")),
    }
}

/// An element is untyped, and `types` cannot name it.
fn element_origin(node: &Node, array: &Expr) -> Origin {
    let own = || Origin { source: node.name.clone(), column: String::new() };
    array.origin().map_or_else(own, Origin::part)
}
