//! Follows a path such as `items[0].sku` into a cell of JSON. A missing part gives null, and
//! invalid JSON fails its row.

use std::fmt;
use std::sync::Arc;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::define::{Bound, Function, exactly, literal};
use crate::data::{Cell, Specials, Style, Type};
use crate::ops::expr::kernel::{TextWriter, columnwise};
use crate::ops::expr::{Expr, ExprError, Origin};

pub const ALL: &[Function] = &[Function(&["json_extract_string", "->>"], 2..=2, |_, args| {
    let [json, path] = exactly(args);
    let path = match path.constant_as::<i64>().filter(|_| path.ty() == Type::Integer) {
        Some(index) => usize::try_from(index).ok().map(|index| vec![PathStep::Index(index)]),
        None => parse_path(literal(&path, "the path")?),
    };
    let help = "write a field's name, or a path such as '$.items[0].sku'";
    extract(json, &path.ok_or_else(|| ExprError::new("this is not a path").with_help(help))?)
})];

fn parse_path(text: &str) -> Option<Vec<PathStep>> {
    let Some(mut rest) = text.strip_prefix('$') else {
        return (!text.starts_with('/')).then(|| vec![PathStep::Field(text.to_owned())]);
    };
    let mut path = Vec::new();
    while !rest.is_empty() {
        let part;
        if let Some(inside) = rest.strip_prefix('[') {
            (part, rest) = inside.split_once(']')?;
            path.push(PathStep::Index(part.parse().ok()?));
            continue;
        }
        (part, rest) = match rest.strip_prefix(".\"") {
            Some(quoted) => quoted.split_once('"')?,
            None => {
                let name = rest.strip_prefix('.').filter(|name| !name.starts_with(['*', '.']))?;
                name.split_at(name.find(['.', '[']).unwrap_or(name.len()))
            }
        };
        path.push(PathStep::Field(part.to_owned()));
    }
    Some(path).filter(|path| !path.is_empty())
}

#[derive(Clone, Debug)]
pub enum PathStep {
    Field(String),
    /// Indexes count from 0.
    Index(usize),
}

impl PathStep {
    pub fn field(&self) -> Option<&str> {
        match self {
            Self::Field(name) => Some(name),
            Self::Index(_) => None,
        }
    }

    /// Returns `None` if `json` has no such part.
    fn follow<'a>(&self, json: &'a [u8]) -> serde_json::Result<Option<&'a RawValue>> {
        match (self, json.trim_ascii_start().first()) {
            (Self::Field(name), Some(b'{')) => {
                serde_json::Deserializer::from_slice(json).deserialize_map(FindField(name))
            }
            (Self::Index(index), Some(b'[')) => {
                Ok(serde_json::from_slice::<Vec<&RawValue>>(json)?.get(*index).copied())
            }
            _ => Ok(None),
        }
    }
}

/// Finds a field in any letter case, and prefers an exact match.
struct FindField<'a>(&'a str);

impl<'de> Visitor<'de> for FindField<'_> {
    type Value = Option<&'de RawValue>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        let (mut exact, mut folded) = (None, None);
        while let Some((name, value)) = fields.next_entry::<String, &RawValue>()? {
            if name == self.0 {
                exact = Some(value);
            } else if name
                .chars()
                .flat_map(char::to_lowercase)
                .eq(self.0.chars().flat_map(char::to_lowercase))
            {
                folded = Some(value);
            }
        }
        Ok(exact.or(folded))
    }
}

/// A string loses its quotes; any other value keeps its own spelling.
fn find(mut json: &[u8], path: &[PathStep]) -> serde_json::Result<Option<(Vec<u8>, Style)>> {
    for step in path {
        let Some(inner) = step.follow(json)? else { return Ok(None) };
        json = inner.get().as_bytes();
    }
    Ok(match json {
        b"null" => None,
        [b'"', ..] => Some((serde_json::from_slice::<String>(json)?.into_bytes(), Style::Plain)),
        _ => Some((json.to_vec(), Style::Json)),
    })
}

/// The value at `path` inside `column`, as untyped text.
pub fn extract(column: Expr, path: &[PathStep]) -> Bound {
    if path.is_empty() {
        return Ok(column);
    }
    let mut label = column.label.as_deref().unwrap_or_default().to_owned();
    for step in path {
        label += &match step {
            PathStep::Field(name) => format!(".{name}"),
            PathStep::Index(index) => format!("[{index}]"),
        };
    }
    let origin = column.origin().map(Origin::part);
    let (name, path) = (format!("json {path:?}"), path.to_vec());
    let mut inner =
        columnwise(name, vec![column.implied(Type::Text)?], Type::Text, move |args, failures| {
            let (cell, mut out) = (args.operands[0].cells(), TextWriter::default());
            for row in 0..args.rows {
                let found = cell(row).map_or(Ok(None), |cell| find(cell.bytes, &path));
                let found = found
                    .map_err(|_| args.fail(row, "this is not valid JSON", failures))
                    .unwrap_or(None);
                out.push(
                    found.as_ref().map(|(bytes, style)| Cell { bytes, style: *style }),
                    failures,
                );
            }
            out.finish(Specials::NONE)
        });
    (inner.label, inner.origin) = (Some(label.into()), origin.map(Arc::new));
    Ok(inner)
}
