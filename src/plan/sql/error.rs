//! Why a query has no plan: a mistake at a place in its text, or a table whose columns are not known.

use sqlparser::tokenizer::Span;

use crate::ops::expr::dialect;
use crate::plan::problem::Problem;

/// A stretch of the query's text. Any two places are equal, so that an expression which is written
/// twice is recognised as the same.
#[derive(Clone, Copy, Debug)]
pub struct Place(pub Span);

impl Place {
    pub const NONE: Self = Self(Span::empty());

    pub fn and(self, other: Self) -> Self {
        Self(self.0.union(&other.0))
    }

    pub fn in_text(self, text: &str) -> Option<std::ops::Range<usize>> {
        dialect::byte_range(text, self.0)
    }
}

impl PartialEq for Place {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl From<Span> for Place {
    fn from(span: Span) -> Self {
        Self(span)
    }
}

#[derive(Debug)]
pub struct Mistake {
    pub message: String,
    pub help: Option<String>,
    pub place: Place,
}

#[derive(Debug)]
pub enum Failure {
    Mistake(Mistake),
    /// A name can only mean a column of this table, whose known columns lack it. Binding starts
    /// again with that column added.
    Assumed {
        table: String,
        column: String,
    },
    /// The query cannot be read until this table has had a file.
    Undecided {
        table: String,
    },
}

pub type Outcome<T> = Result<T, Failure>;

impl Failure {
    pub fn at(place: impl Into<Place>, message: impl Into<String>) -> Self {
        Self::Mistake(Mistake { message: message.into(), help: None, place: place.into() })
    }

    pub fn unsupported(place: impl Into<Place>, what: &str) -> Self {
        Self::at(place, format!("{what} is not supported"))
    }

    pub fn past_limit(place: impl Into<Place>, what: impl std::fmt::Display) -> Self {
        Self::at(place, format!("{what}, which is the limit")).help("split the query in two")
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        if let Self::Mistake(mistake) = &mut self {
            mistake.help = Some(help.into());
        }
        self
    }

    /// Gives a place to a mistake that has none.
    pub fn or_at(mut self, place: Place) -> Self {
        if let Self::Mistake(mistake) = &mut self
            && mistake.place.0 == Span::empty()
        {
            mistake.place = place;
        }
        self
    }

    /// Puts a further hint before the help.
    pub fn also(mut self, hint: &str) -> Self {
        if let Self::Mistake(Mistake { help: Some(help), .. }) = &mut self {
            *help = format!("{hint}; {help}");
        }
        self
    }
}

impl Mistake {
    /// Gives the mistake with its place as bytes of `text`.
    pub fn in_text(self, text: &str) -> Problem {
        Problem { message: self.message, help: self.help, place: self.place.in_text(text) }
    }
}
