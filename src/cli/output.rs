//! Writes results to standard output, and messages to standard error. A reader that closes the pipe
//! early is no error.

use std::io::Write;

use joinflow::{Error, Result};

use super::exit::Exit;

/// Writes a line to standard error. Cells and file names may hold anything, so control characters,
/// which a terminal would obey, are escaped.
pub fn print_message(line: impl std::fmt::Display) {
    _ = writeln!(std::io::stderr(), "{}", printable(&line.to_string()));
}

pub fn printable(text: &str) -> String {
    let escape = |letter: char| {
        if letter.is_control() && letter != '\n' {
            letter.escape_default().to_string()
        } else {
            letter.into()
        }
    };
    text.chars().map(escape).collect()
}

/// Writes a result to standard output.
pub fn print(text: &str) -> Result<Exit> {
    print_with(|out| writeln!(out, "{}", text.trim_end()))
}

/// Escapes control characters, as [`print_message`] does.
pub fn print_lines(mut lines: impl Iterator<Item = String>) -> Result<Exit> {
    print_with(|out| lines.try_for_each(|line| writeln!(out, "{}", printable(&line))))
}

pub fn print_json(value: &impl serde::Serialize) -> Result<Exit> {
    print_with(|out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        writeln!(out)
    })
}

fn print_with(write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<Exit> {
    let mut out = std::io::BufWriter::new(std::io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(source) if source.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Error::Io { action: "write", path: "standard output".into(), source })
        }
        _ => Ok(Exit::Done),
    }
}

pub fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(value).expect("reports have only text for keys")
}
