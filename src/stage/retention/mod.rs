//! The source's side of corrections: retaining a file's rows, and taking them back.
//!
//! A source with `corrections` appends each batch that it reads to its segments. A withdrawal reads a
//! file's chunks back as retractions. The batches of a replacement wait until the whole new version has
//! been parsed, and then one mapper sends only the difference. All of this is as safe as any other log:
//! nothing counts until `commit` has put it in the manifest.
//!
//! In a cluster, only the first process touches the segments. The others send it their chunks, and
//! it reads every replacement itself.

mod commit;
mod reading;
mod replacement;
mod rows;
mod shared;

pub use reading::Retainer;
pub use rows::RetainedRows;
#[cfg(feature = "cluster")]
pub use shared::NewChunk;
pub use shared::Retention;
