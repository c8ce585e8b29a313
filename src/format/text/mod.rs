//! Surveys and reads the text formats, which share decompression, decoding, growth and pieces.
//!
//! A survey passes over the text once. It cuts the text only at record boundaries, so that the
//! pieces can be parsed at the same time.

mod content;
mod footer;
mod lines;
mod pieces;
mod prove;
mod resume;
mod shards;
mod survey;
mod syntax;

pub(super) use content::top;
pub use lines::TextLines;
pub(super) use pieces::Pieces;
pub use shards::Sharding;
pub(super) use survey::{read_header, survey};
