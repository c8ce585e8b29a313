//! Reads the keys of a source that is a query in PostgreSQL. The rest of joinflow sees such a source as one
//! Parquet file that is sent again, so the keys that describe files are refused.

use std::fmt;

use super::key_reader::{KeyReader, Located};
use super::values::{self, Variables};
use crate::protocol::address::SNAPSHOT_SCHEME;

const KEY: &str = "postgres";
const FILE_KEYS: &str = "path exclude format header columns delimiter quote escape skip footer decimal_mark \
    encoding nulls sheet hive members mixed_currencies settle marker follow on_change on_delete on_duplicate \
    final_newline after";

#[derive(Clone, Debug)]
pub enum Relation {
    Table(String),
    Query(String),
}

#[derive(Clone)]
pub struct Database {
    /// The connection string may hold a password.
    pub connection: String,
    pub relation: Relation,
    /// Receipts and messages know the snapshot by this name.
    pub name: Located<String>,
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Database").field("relation", &self.relation).finish_non_exhaustive()
    }
}

impl Database {
    pub fn read(keys: &mut KeyReader, variables: Variables) -> Option<Self> {
        let connection = keys.parsed(KEY, |text| values::expand(text, variables));
        let table =
            keys.parsed("table", |text| values::expand(text, variables).map(Relation::Table));
        let query = keys.text("query").map(|query| Relation::Query(query.value));
        let is_chosen = keys.has(KEY);
        for key in ["table", "query"] {
            let message = format!("`{key}` does not apply to files");
            keys.refuse_if(!is_chosen, key, &message, "it is for a source with `postgres`");
        }
        for key in FILE_KEYS.split(' ') {
            let message = format!("`{key}` does not apply to a PostgreSQL source");
            keys.refuse_if(is_chosen, key, &message, "it is for files");
        }
        keys.refuse_if(
            keys.has("table") == keys.has("query"),
            KEY,
            "`postgres` needs either `table` or `query`",
            r#"write `table = "users"`, or `query = "SELECT id, tier FROM users"`"#,
        );
        let message = "this joinflow was built without the Cargo feature `postgres`";
        keys.refuse_if(!cfg!(feature = "postgres"), KEY, message, "install one that has it");

        let Located { value: connection, span } = connection?;
        // The name is matched like a path, so it must have nothing of a glob.
        let source =
            keys.title.trim_start_matches("source.").replace(|it: char| !it.is_alphanumeric(), "_");
        let name = Located { value: format!("{SNAPSHOT_SCHEME}{source}"), span };
        Some(Self { connection, relation: table.map(|table| table.value).or(query)?, name })
    }
}
