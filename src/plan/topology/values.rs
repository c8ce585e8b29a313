//! Parses the values that a topology writes as text: durations, delimiters and paths. Each error is
//! a hint on what to write, which the caller shows at the value's span.

use std::path::Path;

use jiff::SpanRelativeTo;

use crate::data::Micros;

/// Parses a duration such as `1h30m` into microseconds. An error is a hint on what to write.
pub fn duration(text: &str) -> Result<Micros, String> {
    let span = text.trim().to_lowercase().parse::<jiff::Span>().ok();
    span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
        .filter(|duration| !duration.is_negative())
        .and_then(|duration| Micros::try_from(duration.as_micros()).ok())
        .ok_or_else(|| {
            r#"write a duration with its unit, such as "500ms", "30s", "5m", "1h" or "7d""#.into()
        })
}

pub fn delimiter(text: &str) -> Result<u8, String> {
    match text.as_bytes() {
        b"\\t" | b"tab" => Ok(b'\t'),
        &[byte] if !b"\"\r\n\0".contains(&byte) => Ok(byte),
        _ => Err(r#"write one ASCII character, such as ",", ";", "|" or "\t""#.into()),
    }
}

/// A source's delimiter may have several characters.
pub fn source_delimiter(text: &str) -> Result<String, String> {
    const MOST_BYTES: usize = 16;
    let text = if text == "tab" { "\t".into() } else { text.replace("\\t", "\t") };
    let is_valid =
        (1..=MOST_BYTES).contains(&text.len()) && !text.contains(['"', '\r', '\n', '\0']);
    let help =
        r#"write a character or a few, such as ",", "\t" or "~|~", without quotes or line ends"#;
    is_valid.then_some(text).ok_or(help.into())
}

/// Parses a source's `quote` or `escape`, where `"none"` gives `None`.
pub fn mark(text: &str) -> Result<Option<u8>, String> {
    match text.as_bytes() {
        b"none" => Ok(None),
        &[byte] if byte.is_ascii_punctuation() => Ok(Some(byte)),
        _ => Err(r#"write one punctuation mark, such as "'" or "\\", or "none""#.into()),
    }
}

/// Looks up an environment variable.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Replaces `${VAR}` and `${VAR:-default}`. `$${` stands for `${` itself.
pub fn expand(text: &str, variables: Variables) -> Result<String, String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            expanded.extend([before, "${"]);
            rest = after;
            continue;
        }
        let (inside, after) = after.split_once('}').ok_or("close the `${` with `}`")?;
        let (name, default) =
            inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        let value =
            variables(name).filter(|value| !value.is_empty()).or(default.map(str::to_owned));
        let unset =
            || format!("set the environment variable {name}, or write `${{{name}:-default}}`");
        expanded.extend([before, &value.ok_or_else(unset)?]);
        rest = after;
    }
    Ok(expanded + rest)
}

/// Reads a path, which may have variables.
pub fn path(text: &str, variables: Variables) -> Result<String, String> {
    let path = expand(text, variables)?;
    if path.is_empty() {
        return Err("the path is empty".into());
    }
    crate::protocol::address::check(&path)?;
    if path.contains(['\0', '\n', '\r', '\t']) {
        return Err(r"the path holds a control character; write `/` between folders, since `\` starts an escape".into());
    }
    Ok(path)
}

/// Escapes a path, so that a topology finds no variable in it.
pub fn escape_path(path: &str) -> String {
    path.replace("${", "$${")
}

/// A name for a source: `orders` for `orders.csv.gz`, `in/orders/` and `in/orders/*.csv`.
pub fn stem(path: &str, fallback: &str) -> String {
    let stem_of = |part: &std::ffi::OsStr| {
        let stem = part
            .to_str()?
            .split(['.', '*', '?', '[', '{'])
            .next()?
            .trim_end_matches(['-', '_', ' ']);
        (stem.chars().any(char::is_alphanumeric)).then(|| stem.to_owned())
    };
    let is_pipe =
        path.starts_with("/dev/fd/") || path.starts_with("/proc/") || path == "/dev/stdin";
    Path::new(path)
        .iter()
        .rev()
        .find_map(stem_of)
        .filter(|_| !is_pipe)
        .unwrap_or(fallback.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_need_a_unit() {
        assert_eq!(duration("1h30m"), Ok(5_400_000_000));
        assert_eq!(duration("2 days"), Ok(172_800_000_000));
        assert_eq!(duration("0s"), Ok(0));
        assert!(
            duration("30").is_err() && duration("-1s").is_err() && duration("1 month").is_err()
        );
    }

    #[test]
    fn variables_are_replaced_once() {
        let variables = |name: &str| (name == "A").then(|| "${B}".to_owned());
        assert_eq!(path("${A}/${B:-in}/$${C}", &variables).as_deref(), Ok("${B}/in/${C}"));
        assert!(path("${B}", &variables).unwrap_err().contains("variable B"));
    }
}
