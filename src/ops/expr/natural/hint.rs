//! Explains why untyped cells have no order, and which `types` line would give them one.

use toml_writer::ToTomlKey;

use super::{CellClass, uncertain_type};
use crate::data::{Cell, Type};
use crate::ops::expr::{Expr, Origin};

/// Words the reason why some cells of one expression have no order.
#[derive(Clone)]
pub struct TypeHint(Option<Origin>);

impl TypeHint {
    pub fn of(parts: &[Expr]) -> Self {
        Self(parts.iter().find_map(Expr::origin).cloned())
    }

    /// The two cells are of different classes, or one of them is uncertain.
    #[cold]
    pub fn reason(&self, mut cells: [(CellClass, Option<Cell<'_>>); 2]) -> String {
        cells.sort_by_key(|(class, _)| *class);
        let describe = |(class, cell): (CellClass, Option<Cell<'_>>)| match cell {
            Some(cell) => format!("{} ({})", cell.quoted(), class.article()),
            None => class.article().to_owned(),
        };
        let (problem, ty) = match cells[0] {
            (CellClass::Uncertain, Some(cell)) if let Some(ty) = uncertain_type(cell) => {
                return format!("{}; {}", cell.why_not(ty), self.fix(ty));
            }
            (CellClass::Uncertain, _) => (format!("{} has no order", describe(cells[0])), None),
            (class, _) => (
                format!("{} and {} have no order", describe(cells[0]), describe(cells[1])),
                (class == CellClass::Time).then_some(Type::Timestamp),
            ),
        };
        let is_text = cells[1].0 == CellClass::Word && cells[1].1.is_some_and(is_identifier);
        let ty = if is_text { Type::Text } else { ty.unwrap_or(Type::Decimal) };
        format!("{problem}; {}", self.fix(ty))
    }

    /// Any type but text rejects the words, so text is then offered too.
    fn fix(&self, ty: Type) -> String {
        let name = ty.name();
        let origin = self.0.as_ref().filter(|origin| !origin.column.is_empty());
        let fix = match origin {
            Some(Origin { source, column }) => {
                format!(
                    "add `types = {{ {} = \"{name}\" }}` to [source.{source}]",
                    column.to_toml_key()
                )
            }
            None => format!("write CAST(... AS {})", name.to_uppercase()),
        };
        let text = if origin.is_some() { "\"text\"" } else { "AS TEXT" };
        let values = if ty.is_time() { "times" } else { "numbers" };
        match ty {
            Type::Text => format!("{fix} to order every cell as text"),
            _ => format!(
                "if the column holds {values}, {fix}; or else {text}, to order every cell as text"
            ),
        }
    }
}

/// Whether a word is built like a URL, a path, an address or a code. Such a word shows that its column
/// holds text, whereas `N/A`, `#DIV/0!`, `two` or `12kg` may stand in a column of numbers.
fn is_identifier(cell: Cell<'_>) -> bool {
    let word = cell.bytes.trim_ascii();
    let is_joined = |bytes: &[u8]| {
        b"/.@_:".contains(&bytes[1])
            && bytes[0].is_ascii_alphanumeric()
            && bytes[2].is_ascii_alphabetic()
    };
    match word.first() {
        Some(b'/') => true,
        Some(b'#') | None => false,
        Some(first) => {
            first.is_ascii_alphabetic() && word.iter().any(u8::is_ascii_digit)
                || word.len() > 4 && word.windows(3).any(is_joined)
                || word.windows(3).any(|bytes| bytes == b"://")
        }
    }
}
