//! The time zone in which text is read as a time. It follows the text from its source.

use jiff::tz::TimeZone;

use super::{Expr, ExprError};
use crate::data::Type;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Zone {
    /// No source gave the text, so it is read in UTC.
    #[default]
    Unset,
    Of(TimeZone),
    /// Sources in different zones gave it, and a cell does not say which.
    Mixed,
}

impl Zone {
    /// Of text that may come from either.
    pub fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unset, only) | (only, Self::Unset) => only,
            (own, other) if own == other => own,
            _ => Self::Mixed,
        }
    }
}

impl Expr {
    /// That of the sources that it draws text from.
    pub fn zone(&self) -> Zone {
        let texts = self.args().iter().filter(|arg| arg.ty() == Type::Text);
        texts.map(Self::zone).fold(self.zone.clone(), Zone::or)
    }

    /// The zone for a cast to `to`.
    pub fn cast_zone(&self, to: Type) -> Result<TimeZone, ExprError> {
        if self.ty() != Type::Text || to != Type::Timestamp {
            return Ok(TimeZone::UTC);
        }
        match self.zone() {
            Zone::Unset => Ok(TimeZone::UTC),
            Zone::Of(zone) => Ok(zone),
            Zone::Mixed => Err(ExprError::new(format!(
                "{} is text from sources with different time zones",
                self.title()
            ))
            .with_help(
                "make it a timestamp before they meet, such as with `types` in each source",
            )),
        }
    }
}
