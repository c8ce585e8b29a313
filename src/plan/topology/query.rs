//! Reads `[query.NAME]`. The text stays as it is, since its tables' columns are needed to compile it.

use std::collections::BTreeMap;

use toml::de::DeValue;

use super::key_reader::{KeyReader, Located, Value, ValueForm, text_of};
use super::values::{self, Variables};

#[derive(Clone, Debug)]
pub enum QueryText {
    Inline(Located<String>),
    /// The path is relative to the topology.
    File(Located<String>),
}

#[derive(Clone, Debug)]
pub struct Query {
    /// Only a query with a mistake has none.
    pub text: Option<QueryText>,
    /// Maps a name or a quoted path in the query to the node that it stands for.
    pub tables: BTreeMap<String, String>,
}

impl Query {
    pub fn read(table: &mut KeyReader, variables: Variables) -> Self {
        let inline = table.text("sql").map(QueryText::Inline);
        let file = table.parsed("file", |path| values::path(path, variables)).map(QueryText::File);
        table.require_unless(
            "sql",
            &["file"],
            r#""SELECT city, count(*) FROM users GROUP BY city""#,
        );
        table.refuse_if(
            table.has("sql"),
            "file",
            "`file` cannot stand beside `sql`",
            "keep one or the other",
        );
        let tables = table.read("tables", ValueForm::Names, tables).map(|it| it.value);
        Self { text: inline.or(file), tables: tables.unwrap_or_default() }
    }
}

fn tables(value: Value) -> Result<BTreeMap<String, String>, String> {
    let DeValue::Table(entries) = value.get_ref() else {
        return Err(r#"write a table, such as { "in/orders" = "orders" }"#.into());
    };
    entries
        .iter()
        .map(|(name, node)| Ok((name.get_ref().to_string(), text_of(node)?.to_owned())))
        .collect()
}
