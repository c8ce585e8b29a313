//! Reads `[values.NAME]`, whose rows are written in the topology itself.

use super::key_reader::{KeyReader, Located};

#[derive(Clone, Debug)]
pub struct Values {
    pub columns: Vec<Located<String>>,
    /// Each row is a list of SQL expressions, with commas between them.
    pub rows: Vec<Located<String>>,
}

impl Values {
    pub fn read(table: &mut KeyReader) -> Self {
        let values = Self { columns: table.filled_list("columns"), rows: table.list("rows") };
        table.require("columns", r#"["code", "name"]"#);
        table.require("rows", r#"["1, 'open'", "2, 'closed'"]"#);
        values
    }
}
