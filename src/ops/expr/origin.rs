//! Where untyped text came from, so that a message can say which source to give it a type in.

/// The source column that untyped text came from.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    pub source: String,
    /// Empty for a part of a cell, which `types` cannot name.
    pub column: String,
}

impl Origin {
    /// Of a part of this text.
    pub fn part(&self) -> Self {
        Self { source: self.source.clone(), column: String::new() }
    }
}
