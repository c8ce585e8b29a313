//! Describes a mistake in the text of an expression, with its place and a hint at the fix.

use std::ops::Range;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct ExprError {
    pub message: String,
    pub help: Option<String>,
    /// The span counts bytes of the expression's text.
    pub span: Option<Range<usize>>,
}

impl ExprError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None, span: None }
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// A span that is already set stays, because the innermost one is the most precise.
    pub(super) fn at(self, span: Option<Range<usize>>) -> Self {
        Self { span: self.span.or(span), ..self }
    }
}
