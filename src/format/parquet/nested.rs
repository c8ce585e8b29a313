//! Lists, maps and structs, put together from their leaves as JSON.

use std::ops::Range;
use std::sync::Arc;

use parquet::basic::{ConvertedType, Repetition};
use parquet::schema::types::{Type, TypePtr};

use super::leaf::{Entries, check_size};
use crate::data::{Cell, Specials, Style, Text, TextBuilder};
use crate::format::Fault;
use crate::format::json::quoted;

pub(super) struct Node {
    /// Among all those of the file.
    pub leaves: Range<usize>,
    /// Below this definition level it is null.
    defined: i16,
    shape: Shape,
}

enum Shape {
    Leaf,
    Struct(Vec<(Vec<u8>, Node)>),
    /// Entries with this repetition level add to it. A map has pairs, and a list single elements.
    Repeated {
        repetition: i16,
        parts: Vec<Node>,
    },
}

/// The levels of a node's parent, and the next leaf.
#[derive(Clone, Copy)]
struct Place {
    defined: i16,
    repetition: i16,
    leaf: usize,
}

impl Place {
    fn repeated(self) -> Self {
        Self { defined: self.defined + 1, repetition: self.repetition + 1, ..self }
    }
}

fn is_repeated(field: &Type) -> bool {
    field.get_basic_info().repetition() == Repetition::REPEATED
}

impl Node {
    pub fn of_fields(fields: &[TypePtr]) -> Vec<Arc<Self>> {
        let top = Place { defined: 0, repetition: 0, leaf: 0 };
        Self::siblings(fields, top).into_iter().map(Arc::new).collect()
    }

    fn siblings(fields: &[TypePtr], mut place: Place) -> Vec<Self> {
        let node = |field: &TypePtr| {
            let node = if is_repeated(field) {
                Self::repeated(place, vec![Self::single(field, place.repeated())])
            } else {
                let defined = place.defined + i16::from(field.is_optional());
                Self::single(field, Place { defined, ..place })
            };
            place.leaf = node.leaves.end;
            node
        };
        fields.iter().map(node).collect()
    }

    fn repeated(place: Place, parts: Vec<Self>) -> Self {
        let leaves = place.leaf..parts.last().map_or(place.leaf, |last| last.leaves.end);
        let shape = Shape::Repeated { repetition: place.repetition + 1, parts };
        Self { leaves, defined: place.defined, shape }
    }

    /// One value of `field`, whose own repetition `place` already counts.
    fn single(field: &Type, place: Place) -> Self {
        let Place { defined, leaf, .. } = place;
        if field.is_primitive() {
            return Self { leaves: leaf..leaf + 1, defined, shape: Shape::Leaf };
        }
        let (fields, kind) = (field.get_fields(), field.get_basic_info().converted_type());
        if let [inner] = fields
            && is_repeated(inner)
            && kind != ConvertedType::NONE
        {
            // Old writers repeat the element itself, with no group around it.
            let is_wrapper = inner.is_group()
                && inner.get_fields().len() == if kind == ConvertedType::LIST { 1 } else { 2 }
                && inner.name() != "array"
                && !inner.name().ends_with("_tuple");
            let parts = match is_wrapper {
                true => Self::siblings(inner.get_fields(), place.repeated()),
                false => vec![Self::single(inner, place.repeated())],
            };
            return Self::repeated(place, parts);
        }
        let nodes = Self::siblings(fields, place);
        let leaves = leaf..nodes.last().map_or(leaf, |last| last.leaves.end);
        let names = fields.iter().map(|field| quoted(field.name().as_bytes()));
        Self { leaves, defined, shape: Shape::Struct(names.zip(nodes).collect()) }
    }

    pub fn is_flat(&self) -> bool {
        matches!(self.shape, Shape::Leaf)
    }

    /// `entries` has the same `rows` of each of this node's leaves.
    pub fn assemble(&self, entries: &[Entries], rows: usize) -> Result<Text, Fault> {
        let mut walk =
            Walk { first_leaf: self.leaves.start, entries, next: vec![0; entries.len()] };
        let (mut builder, mut json) = (TextBuilder::default(), Vec::new());
        for _ in 0..rows {
            json.clear();
            walk.write(self, &mut json);
            check_size(builder.byte_len() + json.len())?;
            builder
                .push_cell((json != b"null").then_some(Cell { bytes: &json, style: Style::Json }));
        }
        Ok(builder.finish(Specials::NONE))
    }
}

struct Walk<'a> {
    first_leaf: usize,
    entries: &'a [Entries],
    /// For each leaf, its next entry.
    next: Vec<usize>,
}

impl Walk<'_> {
    /// The definition and repetition levels of a node's next entry.
    fn levels(&self, node: &Node) -> [i16; 2] {
        let leaf = node.leaves.start - self.first_leaf;
        let Entries { definitions, repetitions, .. } = &self.entries[leaf];
        [definitions, repetitions].map(|levels| levels.get(self.next[leaf]).copied().unwrap_or(0))
    }

    /// Moves each of a node's leaves on by one entry, for which `json` stands.
    fn pass(&mut self, node: &Node, json: &[u8], out: &mut Vec<u8>) {
        node.leaves.clone().for_each(|leaf| self.next[leaf - self.first_leaf] += 1);
        out.extend_from_slice(json);
    }

    fn write(&mut self, node: &Node, out: &mut Vec<u8>) {
        if node.leaves.is_empty() || self.levels(node)[0] < node.defined {
            return self.pass(node, b"null", out);
        }
        match &node.shape {
            Shape::Leaf => {
                let (leaf, entries) = (node.leaves.start - self.first_leaf, self.entries);
                match entries[leaf].cells.cell(self.next[leaf]) {
                    Some(Cell { bytes, style: Style::Json }) => self.pass(node, bytes, out),
                    Some(Cell { bytes, .. }) => self.pass(node, &quoted(bytes), out),
                    None => self.pass(node, b"null", out),
                }
            }
            Shape::Struct(fields) => {
                for (index, (name, field)) in fields.iter().enumerate() {
                    out.push(if index == 0 { b'{' } else { b',' });
                    out.extend_from_slice(name);
                    out.push(b':');
                    self.write(field, out);
                }
                out.push(b'}');
            }
            Shape::Repeated { repetition, parts } => {
                let brackets = if parts.len() == 2 { b"{}" } else { b"[]" };
                if self.levels(node)[0] == node.defined {
                    return self.pass(node, brackets, out);
                }
                out.push(brackets[0]);
                self.write_element(parts, out);
                while self.levels(node)[1] == *repetition {
                    out.push(b',');
                    self.write_element(parts, out);
                }
                out.push(brackets[1]);
            }
        }
    }

    fn write_element(&mut self, parts: &[Node], out: &mut Vec<u8>) {
        if let [key, _] = parts {
            let mut json = Vec::new();
            self.write(key, &mut json);
            out.extend(if json.starts_with(b"\"") { json } else { quoted(&json) });
            out.push(b':');
        }
        self.write(&parts[parts.len() - 1], out);
    }
}
