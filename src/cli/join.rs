//! `joinflow join` writes a topology from its arguments and runs that, so it gives the same result
//! as `run` on what `--save` writes.

use std::fs;
use std::path::{Path, PathBuf};

use joinflow::{Error, Mode, Result, Topology, stem};

use super::exit::Exit;
use super::reading::ReadFlags;
use super::settings::Setup;
use super::writing::{
    Toml, check_output, entries, folder_of, number_or_text, seen_from, split_outside_quotes,
};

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
    #[command(flatten)]
    reading: ReadFlags,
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
        check_output(self.output.as_deref())?;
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
            self.reading.write(&mut text, name, &names);
        }
        text.table("join", &join);
        text.key("left", Some(names[0].clone()));
        text.key("right", Some(names[1].clone()));
        self.join_keys(&mut text);
        text.output(&join, self.output.as_deref(), folder);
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
        if self.reading.no_header { numbered(text) } else { text.to_owned() }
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
