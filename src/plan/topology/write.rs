//! Writes pieces of a topology, for `init` and for suggested edits. Names and values are quoted, so
//! each parses back to what it was.

use sqlparser::keywords::ALL_KEYWORDS;
use toml_writer::{ToTomlValue, TomlStringBuilder};

/// Quotes a column's name if an expression would not take it bare.
pub fn identifier(name: &str) -> String {
    let is_bare = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && !ALL_KEYWORDS.contains(&name.to_ascii_uppercase().as_str());
    if is_bare { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

/// Writes `name = "text"`, or a list if there are several texts, on one line.
pub fn setting(name: &str, texts: &[String]) -> String {
    let quoted: Vec<String> = texts.iter().map(|text| quoted(text)).collect();
    match &quoted[..] {
        [only] => format!("{name} = {only}"),
        all => format!("{name} = [{}]", all.join(", ")),
    }
}

/// Writes a TOML string on one line.
pub fn quoted(text: &str) -> String {
    TomlStringBuilder::new(text).as_basic().to_toml_value()
}

/// Writes `on` if the two sides' keys are alike, and otherwise `left_on` and `right_on`.
pub fn key_settings([left, right]: &[Vec<String>; 2]) -> Vec<String> {
    match left == right {
        true => vec![setting("on", left)],
        false => vec![setting("left_on", left), setting("right_on", right)],
    }
}
