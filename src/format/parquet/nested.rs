//! Assembles lists, maps and structs from their leaf columns, as JSON. The definition and
//! repetition levels of each leaf say where nulls and lists lie. Both the standard layout of a list
//! and the two-level layout of old writers are read.

use std::ops::Range;
use std::sync::Arc;

use parquet::basic::{ConvertedType, Repetition};
use parquet::schema::types::{Type, TypePtr};

use super::fault::check_size;
use super::leaf::Entries;
use crate::data::{Cell, Specials, Style, Text, TextBuilder};
use crate::format::Fault;
use crate::format::json::quoted;

pub(super) struct SchemaField {
    /// The field's leaves have these indexes among all leaves of the file.
    pub leaves: Range<usize>,
    /// The field is null where the definition level is below this one.
    defined: i16,
    shape: Nesting,
}

enum Nesting {
    Leaf,
    Struct(Vec<(Vec<u8>, SchemaField)>),
    /// An entry with this repetition level continues the list or map. A map has two parts, and a
    /// list one.
    Repeated {
        repetition: i16,
        parts: Vec<SchemaField>,
    },
}

/// A field starts with its parent's levels, and at the next leaf.
#[derive(Clone, Copy)]
struct FieldLevels {
    defined: i16,
    repetition: i16,
    leaf: usize,
}

impl FieldLevels {
    fn repeated(self) -> Self {
        Self { defined: self.defined + 1, repetition: self.repetition + 1, ..self }
    }
}

fn is_repeated(field: &Type) -> bool {
    field.get_basic_info().repetition() == Repetition::REPEATED
}

impl SchemaField {
    pub fn of_fields(fields: &[TypePtr]) -> Vec<Arc<Self>> {
        let top = FieldLevels { defined: 0, repetition: 0, leaf: 0 };
        Self::siblings(fields, top).into_iter().map(Arc::new).collect()
    }

    fn siblings(fields: &[TypePtr], mut context: FieldLevels) -> Vec<Self> {
        let node = |field: &TypePtr| {
            let node = if is_repeated(field) {
                Self::repeated(context, vec![Self::single(field, context.repeated())])
            } else {
                let defined = context.defined + i16::from(field.is_optional());
                Self::single(field, FieldLevels { defined, ..context })
            };
            context.leaf = node.leaves.end;
            node
        };
        fields.iter().map(node).collect()
    }

    fn repeated(context: FieldLevels, parts: Vec<Self>) -> Self {
        let leaves = context.leaf..parts.last().map_or(context.leaf, |last| last.leaves.end);
        let shape = Nesting::Repeated { repetition: context.repetition + 1, parts };
        Self { leaves, defined: context.defined, shape }
    }

    /// Describes one value of `field`. `context` already counts the field's own repetition.
    fn single(field: &Type, context: FieldLevels) -> Self {
        let FieldLevels { defined, leaf, .. } = context;
        if field.is_primitive() {
            return Self { leaves: leaf..leaf + 1, defined, shape: Nesting::Leaf };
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
                true => Self::siblings(inner.get_fields(), context.repeated()),
                false => vec![Self::single(inner, context.repeated())],
            };
            return Self::repeated(context, parts);
        }
        let nodes = Self::siblings(fields, context);
        let leaves = leaf..nodes.last().map_or(leaf, |last| last.leaves.end);
        let names = fields.iter().map(|field| quoted(field.name().as_bytes()));
        Self { leaves, defined, shape: Nesting::Struct(names.zip(nodes).collect()) }
    }

    pub fn is_flat(&self) -> bool {
        matches!(self.shape, Nesting::Leaf)
    }

    /// `entries` has the same `rows` of each of this field's leaves.
    pub fn assemble(&self, entries: &[Entries], rows: usize) -> Result<Text, Fault> {
        let mut assembly =
            Assembly { first_leaf: self.leaves.start, entries, next: vec![0; entries.len()] };
        let (mut builder, mut json) = (TextBuilder::default(), Vec::new());
        for _ in 0..rows {
            json.clear();
            assembly.write(self, &mut json);
            check_size(builder.byte_len() + json.len())?;
            builder
                .push_cell((json != b"null").then_some(Cell { bytes: &json, style: Style::Json }));
        }
        Ok(builder.finish(Specials::NONE))
    }
}

struct Assembly<'a> {
    first_leaf: usize,
    entries: &'a [Entries],
    /// Each leaf's next entry has this index.
    next: Vec<usize>,
}

impl Assembly<'_> {
    /// Gives the definition and repetition levels of a field's next entry.
    fn levels(&self, node: &SchemaField) -> [i16; 2] {
        let leaf = node.leaves.start - self.first_leaf;
        let Entries { definitions, repetitions, .. } = &self.entries[leaf];
        [definitions, repetitions].map(|levels| levels.get(self.next[leaf]).copied().unwrap_or(0))
    }

    /// Writes `json`, and moves each of the field's leaves past the entry that it stands for.
    fn advance(&mut self, node: &SchemaField, json: &[u8], out: &mut Vec<u8>) {
        node.leaves.clone().for_each(|leaf| self.next[leaf - self.first_leaf] += 1);
        out.extend_from_slice(json);
    }

    fn write(&mut self, node: &SchemaField, out: &mut Vec<u8>) {
        if node.leaves.is_empty() || self.levels(node)[0] < node.defined {
            return self.advance(node, b"null", out);
        }
        match &node.shape {
            Nesting::Leaf => {
                let (leaf, entries) = (node.leaves.start - self.first_leaf, self.entries);
                match entries[leaf].cells.cell(self.next[leaf]) {
                    Some(Cell { bytes, style: Style::Json }) => self.advance(node, bytes, out),
                    Some(Cell { bytes, .. }) => self.advance(node, &quoted(bytes), out),
                    None => self.advance(node, b"null", out),
                }
            }
            Nesting::Struct(fields) => {
                for (index, (name, field)) in fields.iter().enumerate() {
                    out.push(if index == 0 { b'{' } else { b',' });
                    out.extend_from_slice(name);
                    out.push(b':');
                    self.write(field, out);
                }
                out.push(b'}');
            }
            Nesting::Repeated { repetition, parts } => {
                let brackets = if parts.len() == 2 { b"{}" } else { b"[]" };
                if self.levels(node)[0] == node.defined {
                    return self.advance(node, brackets, out);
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

    fn write_element(&mut self, parts: &[SchemaField], out: &mut Vec<u8>) {
        if let [key, _] = parts {
            let mut json = Vec::new();
            self.write(key, &mut json);
            out.extend(if json.starts_with(b"\"") { json } else { quoted(&json) });
            out.push(b':');
        }
        self.write(&parts[parts.len() - 1], out);
    }
}
