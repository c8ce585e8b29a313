//! Tracks the source column of untyped text, so that a message can say where to declare its type.

#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    pub source: String,
    /// The name is empty for a part of a cell, which `types` cannot name.
    pub column: String,
}

impl Origin {
    /// Returns the origin of a part of this text.
    pub fn part(&self) -> Self {
        Self { source: self.source.clone(), column: String::new() }
    }
}
