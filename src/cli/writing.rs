//! Writes the topology that `join` or `sql` builds from its arguments.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use joinflow::{Error, Result, escape_path};
use toml_writer::ToTomlKey;

pub fn check_output(path: Option<&str>) -> Result<()> {
    match path {
        Some("/dev/null") => {
            Err(Error::Usage("-o replaces a file; write `> /dev/null` instead".into()))
        }
        _ => Ok(()),
    }
}

pub fn number_or_text(text: &str) -> toml::Value {
    text.parse().unwrap_or(text.into())
}

pub fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(Path::new(""))
}

/// Gives the entries of a flag that may be repeated, and may have commas.
pub fn entries(lists: &[String]) -> impl Iterator<Item = &str> {
    lists.iter().flat_map(|list| split_outside_quotes(list, ','))
}

#[derive(Default)]
pub struct Toml(pub String);

impl Toml {
    pub fn table(&mut self, section: &str, name: &str) {
        _ = writeln!(self.0, "\n[{section}.{}]", name.to_toml_key());
    }

    /// Writes the sink of `-o`, for a topology in `folder`.
    pub fn output(&mut self, input: &str, path: Option<&str>, folder: &Path) {
        self.table("sink", "output");
        self.key("input", Some(input));
        let path = path.filter(|&path| path != "/dev/stdout").unwrap_or("-");
        self.key("path", Some(seen_from(folder, path)));
    }

    pub fn list(&mut self, key: &str, values: Vec<String>) {
        self.key(key, (!values.is_empty()).then_some(values));
    }

    pub fn key(&mut self, key: &str, value: Option<impl Into<toml::Value>>) {
        if let Some(value) = value {
            _ = writeln!(self.0, "{key} = {}", value.into());
        }
    }
}

/// A path from the working folder, as a topology in `folder` has to write it.
pub fn seen_from(folder: &Path, path: &str) -> String {
    let is_as_given = folder.as_os_str().is_empty()
        || path == "-"
        || path.contains("://")
        || Path::new(path).is_absolute();
    let places =
        folder.canonicalize().ok().zip(Path::new(".").canonicalize().ok()).filter(|_| !is_as_given);
    let moved = places.and_then(|(folder, working)| {
        let common = folder.ancestors().find(|ancestor| working.starts_with(ancestor))?;
        let up: PathBuf = folder.strip_prefix(common).ok()?.iter().map(|_| "..").collect();
        Some(up.join(working.strip_prefix(common).ok()?).join(path).to_string_lossy().into_owned())
    });
    escape_path(moved.as_deref().unwrap_or(path))
}

/// Splits at each `separator` that is in neither quotes nor brackets. Gives at least one part.
pub fn split_outside_quotes(text: &str, separator: char) -> Vec<&str> {
    let (mut quote, mut depth) = (None, 0);
    let is_separator = |letter: char| {
        match (quote, letter) {
            (Some(open), _) if open == letter => quote = None,
            (Some(_), _) => {}
            (None, '"' | '\'') => quote = Some(letter),
            (None, '(' | '[') => depth += 1,
            (None, ')' | ']') => depth -= 1,
            (None, _) => return letter == separator && depth == 0,
        }
        false
    };
    text.split(is_separator).map(str::trim).collect()
}
