//! `joinflow join` writes a topology from its arguments and runs that, so it gives the same result
//! as `run` on what `--save` writes.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use joinflow::{Error, Mode, Result, Topology, escape_path, stem};
use toml_writer::ToTomlKey;

use super::exit::Exit;
use super::settings::Setup;

/// Join two inputs, with no topology file
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  joinflow join orders.csv users.csv --on user_id
  joinflow join 'in/orders/*.csv' users.csv --on user_id=id --kind left -o joined.csv
  joinflow join trades.csv quotes.csv --on symbol --match asof --left-time at --right-time at
  zcat orders.gz | joinflow join - users.csv --on user_id --select 'order_id, users.name'")]
pub struct Args {
    /// A file, a folder, a glob, or - for standard input. Its stem names the side
    left: String,
    /// Likewise. This side is kept in memory, so make it the smaller
    right: String,
    /// The key: COL, or LEFT_COL=RIGHT_COL. Repeat it for several columns
    #[arg(long, required = true, value_name = "COL")]
    on: Vec<String>,
    /// Which rows to emit [default: inner]
    #[arg(long, value_parser = ["inner", "left", "right", "full", "semi", "anti"])]
    kind: Option<String>,
    /// Which right rows a left row meets [default: all]
    #[arg(long = "match", value_name = "MATCH", value_parser = ["all", "latest", "once", "asof"])]
    matching: Option<String>,
    /// For asof: the left row's time
    #[arg(long, value_name = "COL", required_if_eq("matching", "asof"))]
    left_time: Option<String>,
    /// For asof: the time from which a right row holds
    #[arg(long, value_name = "COL", required_if_eq("matching", "asof"))]
    right_time: Option<String>,
    /// For asof: how much older the right row may be, such as 5m, or a number for numeric times
    #[arg(long, value_name = "SPAN")]
    tolerance: Option<String>,
    /// Output columns or expressions, with commas between them
    #[arg(long, value_name = "LIST")]
    select: Vec<String>,
    /// The inputs' delimiter [default: found in each file]
    #[arg(long, value_name = "TEXT")]
    delimiter: Option<String>,
    /// The character that quotes a cell, or none [default: "]
    #[arg(long, value_name = "CHAR")]
    quote: Option<String>,
    /// The character that makes a quote or a delimiter after it text, such as \
    #[arg(long, value_name = "CHAR")]
    escape: Option<String>,
    /// How many lines stand above the header [default: found in each file]
    #[arg(long, value_name = "[SIDE=]N")]
    skip: Vec<String>,
    /// How many last lines are not data [default: totals that add up]
    #[arg(long, value_name = "[SIDE=]N")]
    footer: Vec<String>,
    /// A workbook's sheet. Repeat it for several [default: the one with the table]
    #[arg(long, value_name = "[SIDE=]NAME")]
    sheet: Vec<String>,
    /// The inputs have a header, even if it looks like a row
    #[arg(long, conflicts_with = "no_header")]
    header: bool,
    /// The inputs' encoding [default: UTF-8, or what a byte-order mark says]
    #[arg(long, value_name = "LABEL")]
    encoding: Option<String>,
    /// The inputs have no header; their columns are numbered from 1
    #[arg(long)]
    no_header: bool,
    /// Folders named key=value give no columns
    #[arg(long)]
    no_hive: bool,
    /// The members to read of zip archives. Repeat it for several [default: all]
    #[arg(long, value_name = "GLOB")]
    members: Vec<String>,
    /// Amounts in several currencies may share a column
    #[arg(long)]
    mixed_currencies: bool,
    /// Spellings of null besides the empty cell. Repeat it for several
    #[arg(long, value_name = "TEXT")]
    nulls: Vec<String>,
    /// The inputs' format [default: by extension, or else by content]
    #[arg(long, value_name = "[SIDE=]FORMAT")]
    format: Vec<String>,
    /// The mark before a number's fraction, . or , [default: found in each file]
    #[arg(long, value_name = "[SIDE=]MARK")]
    decimal_mark: Vec<String>,
    /// The zone of times that have no offset [default: UTC]
    #[arg(long, value_name = "[SIDE=]ZONE")]
    timezone: Vec<String>,
    /// A column's type, such as orders.due='date %d/%m/%Y'. Repeat it for several
    #[arg(long, value_name = "[SIDE.]COL=TYPE", value_parser = column_and_type)]
    types: Vec<(String, String)>,
    /// The only columns to read, with commas between them
    #[arg(long, value_name = "[SIDE=]LIST")]
    columns: Vec<String>,
    /// A column that files may lack. Repeat it for several
    #[arg(long, value_name = "[SIDE.]COL")]
    optional: Vec<String>,
    /// Files, folders or globs to leave out. Repeat it for several
    #[arg(long, value_name = "PATH")]
    exclude: Vec<String>,
    /// What to do with a file that has the same content as another [default: hold]
    #[arg(long, value_name = "ACTION", value_parser = ["hold", "skip", "read"])]
    on_duplicate: Option<String>,
    /// Whether a file's last line must have a line end [default: auto]
    #[arg(long, value_name = "RULE", value_parser = ["auto", "optional", "required"])]
    final_newline: Option<String>,
    /// A file, whose extension gives its format, or a folder [default: CSV to standard output]
    #[arg(short, long, value_name = "PATH")]
    output: Option<String>,
    /// Also write the topology that this builds
    #[arg(long, value_name = "T.toml")]
    save: Option<PathBuf>,
}

impl Args {
    pub fn execute(self, setup: &Setup) -> Result<Exit> {
        if self.left == "-" && self.right == "-" {
            return Err(Error::Usage("only one side can be standard input".into()));
        }
        if self.output.as_deref() == Some("/dev/null") {
            return Err(Error::Usage("-o replaces a file; write `> /dev/null` instead".into()));
        }
        if let Some(path) = self.save.as_deref().filter(|path| self.would_change(path)) {
            let path = path.display();
            return Err(Error::Usage(format!(
                "--save would overwrite {path}; remove that file, or give another name"
            )));
        }
        let topology = Topology::from_text(&self.topology(Path::new("")), "");
        let (_, exit) = super::run::run("join", &topology, setup).map_err(|error| match error {
            Error::Topology(problems) => problems.without_places().into(),
            other => other,
        })?;
        if let Some(path) = &self.save {
            let folder = folder_of(path);
            let saved =
                fs::create_dir_all(folder).and_then(|()| fs::write(path, self.topology(folder)));
            saved.map_err(|source| Error::Io { action: "write", path: path.clone(), source })?;
            self.note_limits(path, setup)?;
        }
        Ok(exit)
    }

    /// Whether `saved` is an input or an edited topology, which a mistyped name must not destroy.
    fn would_change(&self, saved: &Path) -> bool {
        let text = self.topology(folder_of(saved));
        let Ok(file) = fs::metadata(saved) else { return false };
        file.len() != text.len() as u64 || fs::read(saved).is_ok_and(|old| old != text.as_bytes())
    }

    /// Some of what `join` does, `watch` cannot: read a pipe, or add to a Parquet file.
    fn note_limits(&self, saved: &Path, setup: &Setup) -> Result<()> {
        let reason = if [&self.left, &self.right].iter().any(|side| *side == "-") {
            "it reads standard input; give that source a `path`".into()
        } else {
            match joinflow::check(&Topology::from_path(saved)?, &setup.settings, Mode::Watch) {
                Err(Error::Topology(problems)) => problems.in_one_line(),
                _ => return Ok(()),
            }
        };
        tracing::warn!("{} is ready for `run`, but not for `watch`: {reason}", saved.display());
        Ok(())
    }

    /// Writes the topology with its paths relative to `folder`.
    fn topology(&self, folder: &Path) -> String {
        let mut names = [stem(&self.left, "left"), stem(&self.right, "right")];
        if names[0].to_lowercase() == names[1].to_lowercase() {
            names = ["left", "right"].map(String::from);
        }
        let join = if names.contains(&"joined".into()) { names.join("_") } else { "joined".into() };
        let mut text = Toml::default();
        for (name, path) in names.iter().zip([&self.left, &self.right]) {
            text.table("source", name);
            text.key("path", Some(seen_from(folder, path)));
            text.key("delimiter", self.delimiter.clone());
            text.key("encoding", self.encoding.clone());
            text.key("header", (self.header || self.no_header).then_some(self.header));
            text.key("quote", self.quote.clone());
            text.key("escape", self.escape.clone());
            let unprefixed = |value: &String, separator: char| match value.split_once(separator) {
                Some((side, rest)) if names.iter().any(|name| name == side) => {
                    (side == name).then(|| rest.to_owned())
                }
                _ => Some(value.clone()),
            };
            let for_side = |value| unprefixed(value, '=');
            for (key, values) in [("skip", &self.skip), ("footer", &self.footer)] {
                text.key(
                    key,
                    values.iter().filter_map(for_side).next_back().as_deref().map(number_or_text),
                );
            }
            for (key, values) in [
                ("format", &self.format),
                ("decimal_mark", &self.decimal_mark),
                ("timezone", &self.timezone),
            ] {
                text.key(key, values.iter().filter_map(for_side).next_back());
            }
            let columns: Vec<String> = self.columns.iter().filter_map(for_side).collect();
            text.list("columns", entries(&columns).map(String::from).collect());
            text.list("sheet", self.sheet.iter().filter_map(for_side).collect());
            text.key("hive", self.no_hive.then_some(false));
            text.list("members", self.members.clone());
            text.key("mixed_currencies", self.mixed_currencies.then_some(true));
            text.list("nulls", self.nulls.clone());
            let own = |column| unprefixed(column, '.');
            text.list("optional", self.optional.iter().filter_map(own).collect());
            let types: toml::Table = (self.types.iter())
                .filter_map(|(column, name)| Some((own(column)?, name.as_str().into())))
                .collect();
            text.key("types", (!types.is_empty()).then_some(types));
            text.list("exclude", self.exclude.clone());
            text.key("on_duplicate", self.on_duplicate.clone());
            text.key("final_newline", self.final_newline.clone());
        }
        text.table("join", &join);
        text.key("left", Some(names[0].clone()));
        text.key("right", Some(names[1].clone()));
        self.join_keys(&mut text);
        text.table("sink", "output");
        text.key("input", Some(join));
        let output = self.output.as_deref().filter(|&path| path != "/dev/stdout").unwrap_or("-");
        text.key("path", Some(seen_from(folder, output)));
        text.0.trim_start().to_owned()
    }

    fn join_keys(&self, text: &mut Toml) {
        let sides = |key| match split_outside_quotes(key, '=')[..] {
            [left, .., right] => (numbered(left), numbered(right)),
            _ => (numbered(key), numbered(key)),
        };
        let (left, right): (Vec<String>, Vec<String>) = entries(&self.on).map(sides).unzip();
        text.key("on", (left == right).then(|| left.clone()));
        text.key("left_on", (left != right).then(|| left.clone()));
        text.key("right_on", (left != right).then_some(right));
        text.key("kind", self.kind.clone());
        text.key("match", Some(self.matching.as_deref().unwrap_or("all")));
        let gives_up = self.kind.as_deref().is_some_and(|kind| !["inner", "semi"].contains(&kind));
        if gives_up || self.matching.as_deref() == Some("asof") {
            text.0
                .push_str("# How long a row waits for its partner in `watch`. `run` ignores it.\n");
            text.key("wait", Some("1h"));
        }
        text.key("left_time", self.left_time.as_deref().map(|time| self.column(time)));
        text.key("right_time", self.right_time.as_deref().map(|time| self.column(time)));
        text.key("tolerance", self.tolerance.as_deref().map(number_or_text));
        let select: Vec<String> = entries(&self.select).map(|item| self.column(item)).collect();
        text.key("select", (!select.is_empty()).then_some(select));
    }

    fn column(&self, text: &str) -> String {
        if self.no_header { numbered(text) } else { text.to_owned() }
    }
}

/// Makes `2` and `users.2` name columns, where SQL would see numbers.
fn numbered(text: &str) -> String {
    let (side, name) = text.split_at(text.rfind('.').map_or(0, |dot| dot + 1));
    let is_side = side.chars().all(|letter| letter.is_alphanumeric() || "_.".contains(letter))
        && !side.starts_with(char::is_numeric);
    if is_side && name.parse::<u32>().is_ok() {
        format!("{side}\"{name}\"")
    } else {
        text.to_owned()
    }
}

fn column_and_type(text: &str) -> Result<(String, String), &'static str> {
    let (column, name) =
        text.split_once('=').ok_or("write a column and its type, as in amount=decimal")?;
    Ok((column.into(), name.into()))
}

fn number_or_text(text: &str) -> toml::Value {
    text.parse().unwrap_or(text.into())
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(Path::new(""))
}

/// Gives the entries of a flag that may be repeated, and may have commas.
fn entries(lists: &[String]) -> impl Iterator<Item = &str> {
    lists.iter().flat_map(|list| split_outside_quotes(list, ','))
}

#[derive(Default)]
struct Toml(String);

impl Toml {
    fn table(&mut self, section: &str, name: &str) {
        _ = writeln!(self.0, "\n[{section}.{}]", name.to_toml_key());
    }

    fn list(&mut self, key: &str, values: Vec<String>) {
        self.key(key, (!values.is_empty()).then_some(values));
    }

    fn key(&mut self, key: &str, value: Option<impl Into<toml::Value>>) {
        if let Some(value) = value {
            _ = writeln!(self.0, "{key} = {}", value.into());
        }
    }
}

/// A path from the working folder, as a topology in `folder` has to write it.
fn seen_from(folder: &Path, path: &str) -> String {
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
fn split_outside_quotes(text: &str, separator: char) -> Vec<&str> {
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
