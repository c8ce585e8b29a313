//! Reads `[window.NAME]` and `[top.NAME]`, the nodes that work on all rows of a partition at once.

use super::key_reader::{KeyReader, Located};
use super::transform::spaces;
use crate::ops::shared::keys::Spaces;

/// Without keys, all rows form one partition.
#[derive(Clone, Debug)]
pub struct Partitioning {
    pub keys: Vec<Located<String>>,
    pub spaces: Spaces,
}

impl Partitioning {
    fn read(table: &mut KeyReader) -> Self {
        Self { keys: table.list("partition_by"), spaces: spaces(table) }
    }
}

#[derive(Clone, Debug)]
pub struct Window {
    pub partitioning: Partitioning,
    pub select: Vec<Located<String>>,
    pub qualify: Option<Located<String>>,
}

impl Window {
    pub fn read(table: &mut KeyReader) -> Self {
        let window = Self {
            partitioning: Partitioning::read(table),
            select: table.filled_list("select"),
            qualify: table.text("qualify"),
        };
        let example = r#"["*", "rank() OVER (ORDER BY amount DESC) AS rank"]"#;
        table.require_unless("select", &["qualify"], example);
        window
    }
}

#[derive(Clone, Debug)]
pub struct Top {
    pub partitioning: Partitioning,
    pub order_by: Vec<Located<String>>,
    pub limit: Option<usize>,
    pub offset: usize,
}

impl Top {
    pub fn read(table: &mut KeyReader) -> Self {
        let top = Self {
            partitioning: Partitioning::read(table),
            order_by: table.list("order_by"),
            limit: table.count("limit"),
            offset: table.count("offset").unwrap_or(0),
        };
        table.require_unless("limit", &["offset"], "3");
        top
    }
}
