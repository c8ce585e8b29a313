//! The time zone in which text is read as a time. It follows the text from its source.

use jiff::tz::TimeZone;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Zone {
    /// No source gave the text, so it is read in UTC.
    #[default]
    Unset,
    Of(TimeZone),
    /// The text comes from sources in different zones, and a cell does not say from which.
    Mixed,
}

impl Zone {
    /// Returns the zone of text that may come from either `self` or `other`.
    pub fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unset, only) | (only, Self::Unset) => only,
            (own, other) if own == other => own,
            _ => Self::Mixed,
        }
    }
}
