//! Reads a commit that version 0.1 staged as JSON Lines, and that its callback had yet to take.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};

use serde_json::value::RawValue;

use crate::data::codec::Malformed;
use crate::data::{Batch, Column};
use crate::error::Result;
use crate::storage::location::Location;

/// Each line becomes a batch of text cells, as that version delivered them.
pub fn read(
    file: &Location,
    len: u64,
    columns: &[String],
) -> Result<impl Iterator<Item = Result<Batch, Malformed>>> {
    let input = file.reader()?.take(len);
    let row = |line: &str| {
        let cells: HashMap<String, &RawValue> = serde_json::from_str(line)?;
        let column = |name: &String| {
            // A string loses its quotes, and any other value but null keeps its spelling.
            let cell = cells.get(name).map_or("null", |cell| cell.get());
            let text = serde_json::from_str(cell).unwrap_or_else(|_| Some(cell.to_owned()));
            Column::Text([text].into_iter().collect())
        };
        Ok(Batch { rows: 1, columns: columns.iter().map(column).collect(), ..Batch::default() })
    };
    let rows = BufReader::new(input).lines().map(move |line| row(&line?));
    Ok(rows.map(|row: std::io::Result<_>| row.map_err(|error| Malformed(error.to_string()))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_keep_their_spelling_and_null_stays_apart_from_empty_text() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let line = r#"{"a":"","b":null,"c":1.50,"d":{"x":[1]},"e":"q\"\n"}"#.to_owned() + "\n";
        std::fs::write(&file, &line).unwrap();
        let columns = ["a", "b", "c", "d", "e"].map(String::from);
        let file = Location::given(file.path());
        let mut batches = read(&file, line.len() as u64, &columns).unwrap();
        let cell = |column: &Column| {
            column.to_text(1).get(0).map(|it| String::from_utf8_lossy(it).into_owned())
        };
        let cells: Vec<_> = batches.next().unwrap().unwrap().columns.iter().map(cell).collect();
        let expected = [Some(""), None, Some("1.50"), Some(r#"{"x":[1]}"#), Some("q\"\n")];
        assert_eq!(cells, expected.map(|cell| cell.map(String::from)));
        assert!(batches.next().is_none());
    }
}
