//! Names of tables and columns. Each is quoted wherever it enters a statement, so it stays a name whatever
//! it holds, and keeps its letter case.

use std::fmt;

/// The server would cut a longer name short without an error.
const MOST_BYTES: usize = 63;

pub fn quote(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// The error says what is wrong with the name.
pub fn check_name(name: &str) -> Result<(), String> {
    match name.len() {
        0 => Err("PostgreSQL allows no empty name".into()),
        _ if name.contains('\0') => Err("PostgreSQL allows no NUL in a name".into()),
        1..=MOST_BYTES => Ok(()),
        _ => Err(format!("PostgreSQL allows {MOST_BYTES} bytes in a name")),
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TableName {
    /// Without a schema, the server's `search_path` decides.
    pub schema: Option<String>,
    pub name: String,
}

impl TableName {
    /// Reads `TABLE` or `SCHEMA.TABLE`. A part in double quotes may have a dot in it.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut is_quoted = false;
        let dot = text.find(|letter| {
            is_quoted ^= letter == '"';
            letter == '.' && !is_quoted
        });
        let part = |text: &str| {
            let inside = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
            let name = inside.map_or(text.to_owned(), |inside| inside.replace("\"\"", "\""));
            check_name(&name).map(|()| name)
        };
        let schema = dot.map(|dot| part(&text[..dot])).transpose()?;
        Ok(Self { schema, name: part(&text[dot.map_or(0, |dot| dot + 1)..])? })
    }
}

/// Prints the name as a statement takes it.
impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.schema.iter().try_for_each(|schema| write!(f, "{}.", quote(schema)))?;
        f.write_str(&quote(&self.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_taken_as_it_is_written() {
        for (text, quoted) in [
            ("reports.Daily", r#""reports"."Daily""#),
            (r#""a.b""#, r#""a.b""#),
            (r#""a""b".c.d"#, r#""a""b"."c.d""#),
            (r#"x"; DROP TABLE y; --"#, r#""x""; DROP TABLE y; --""#),
        ] {
            assert_eq!(TableName::parse(text).unwrap().to_string(), quoted);
        }
        assert!(["", "a.", &"é".repeat(32)].iter().all(|text| TableName::parse(text).is_err()));
    }
}
