//! The columns of the Parquet parts that a `watch` has published, which later parts must agree with.

use std::sync::Arc;

use crate::error::Result;
use crate::format::{self, File, Format, Header, Input, ReadOptions};
use crate::job::Job;
use crate::plan::Columns;
use crate::protocol::manifest::SourceColumns;
use crate::protocol::outputs::Token;
use crate::storage::location::Location;
use crate::storage::sources;

/// Gives the columns of the parts that the state with this token wrote, by the sink's title. The
/// parts themselves are asked, so a folder that readers have emptied, or that a rebuild is about to
/// replace, is free to change.
pub fn columns_of_parts(job: &Job, token: Token) -> Result<Columns> {
    let mut columns = Columns::new();
    for (&node, sink) in &job.sinks.by_node {
        if job.graph.sink(node).write.format != Format::Parquet {
            continue;
        }
        let mut parts = sink.parts()?;
        parts.retain(|(part, by)| {
            *by == token && part.name().extension().is_some_and(|it| it == "parquet")
        });
        parts.sort_by(|(a, _), (b, _)| a.name().file_name().cmp(&b.name().file_name()));
        // A reader may take a part at any moment.
        if let Some(header) = parts.iter().rev().find_map(|(part, _)| header(part)) {
            let found =
                SourceColumns { names: header.columns, types: header.types, ..Default::default() };
            columns.insert(job.graph.nodes[node].title.clone(), found);
        }
    }
    Ok(columns)
}

fn header(part: &Location) -> Option<Header> {
    let opened = sources::open(part).ok()?;
    let (size, mut options) = (opened.stamp().ok()?.size, ReadOptions::default());
    options.limits.columns = usize::MAX;
    let input: Arc<dyn Input> = opened;
    format::read_header(&File { input: &input, name: "part.parquet", size, options: &options }).ok()
}
