//! `joinflow sql` writes a topology around a query, and runs or watches that. So it gives the same
//! result as `run` and `watch` on what `--save` writes.

use std::fs;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Instant;

use joinflow::{Error, Mode, Result, Topology, query_tables, read_query, stem};
use twox_hash::XxHash3_64;

use super::exit::Exit;
use super::output::print_lines;
use super::reading::ReadFlags;
use super::settings::Setup;
use super::writing::{Toml, check_output, folder_of, seen_from};
use super::{result_table, run, summary, watch};

/// A saved topology starts with this and a hash of the rest, which shows whether it has been edited.
const MARK: &str =
    "# `joinflow sql` wrote this file, and replaces it unless you edit it. Checksum:";

/// Run a SQL query over files, once or live
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  joinflow sql \"SELECT city, sum(amount) FROM 'in/orders' JOIN 'users.csv' USING (user_id) GROUP BY ALL\"
  joinflow sql -f revenue.sql --table orders=in/orders --table users=users.xlsx -o revenue.csv --watch
  zcat orders.gz | joinflow sql \"SELECT count(*) FROM '-'\"")]
pub struct Args {
    /// The query. A table is a path in single quotes, or a name from --table
    #[arg(required_unless_present = "file", conflicts_with = "file", allow_hyphen_values = true)]
    query: Option<String>,
    /// Read the query from a file, or with - from standard input
    #[arg(short, long, value_name = "Q.sql")]
    file: Option<String>,
    /// Name a file, a folder or a glob as a table. Repeat it for several
    #[arg(long, value_name = "NAME=PATH", value_parser = name_and_path)]
    table: Vec<(String, String)>,
    /// A file, whose extension gives its format, or a folder [default: standard output, as a table on
    /// a terminal and else as CSV]
    #[arg(short, long, value_name = "PATH")]
    output: Option<String>,
    /// Also write the topology that this builds [default with --watch: beside the output]
    #[arg(long, value_name = "T.toml")]
    save: Option<PathBuf>,
    /// Keep the result current while files are added, changed and removed
    #[arg(long)]
    watch: bool,
    /// With --watch: catch up, and exit
    #[arg(long, requires = "watch")]
    once: bool,
    /// With --watch: first compute everything again, as an edited query needs
    #[arg(long, requires = "watch")]
    rebuild: bool,
    /// Print the nodes that the query is compiled to, and run nothing
    #[arg(long, conflicts_with = "watch")]
    explain: bool,
    #[command(flatten, next_help_heading = "Reading the inputs")]
    reading: ReadFlags,
}

struct Source {
    name: String,
    paths: Vec<String>,
}

/// A query, with the sources that it reads.
struct Query {
    text: String,
    sources: Vec<Source>,
    /// Maps each quoted path to the name of its source.
    tables: toml::Table,
}

impl Args {
    pub fn execute(self, setup: &Setup) -> Result<Exit> {
        check_output(self.output.as_deref())?;
        let query = self.query()?;
        let saved = self.save.clone().or(self.watch.then(|| self.beside_output()));
        saved.iter().try_for_each(|path| refuse_to_overwrite(path))?;
        let exit = match &saved {
            Some(path) if self.watch => return self.watch(&query, path, setup),
            _ if self.explain => {
                let topology = self.unsaved(&query, self.output.as_deref());
                let checked =
                    joinflow::check(&topology, &setup.settings, Mode::Run).map_err(in_own_words)?;
                checked
                    .warnings
                    .iter()
                    .chain(&checked.notes)
                    .for_each(|note| tracing::warn!("{note}"));
                print_lines(checked.queries_to_text().lines().map(String::from))?
            }
            _ => self.run(&query, setup).map_err(in_own_words)?,
        };
        saved.iter().try_for_each(|path| self.save(&query, path)).map(|()| exit)
    }

    /// Gives a topology for a caller that reads the result back at once, so the file is not compressed.
    pub fn writing_parquet(self, output: &Path) -> Result<Topology> {
        let acts = self.watch || self.explain || self.output.is_some() || self.save.is_some();
        if acts {
            return Err(Error::Usage("only the flags that read the inputs apply here".into()));
        }
        let mut text = Toml(self.topology(&self.query()?, Some(&output.to_string_lossy()), None));
        text.key("compression", Some("none"));
        Ok(Topology::from_text(&text.0, ""))
    }

    fn run(&self, query: &Query, setup: &Setup) -> Result<Exit> {
        let start = Instant::now();
        if self.output.is_some() || !std::io::stdout().is_terminal() {
            let topology = self.unsaved(query, self.output.as_deref());
            let (summary, exit) = run::run_silently("sql", &topology, setup)?;
            summary::report_ends(setup, &topology, &summary, start.elapsed());
            return Ok(exit);
        }
        let folder = tempfile::tempdir().map_err(|source| Error::Io {
            action: "write in",
            path: std::env::temp_dir(),
            source,
        })?;
        let file = folder.path().join("result.csv");
        let topology = self.unsaved(query, Some(&file.to_string_lossy()));
        let (mut summary, exit) = run::run_silently("sql", &topology, setup)?;
        let elapsed = start.elapsed();
        result_table::show(&file)?;
        summary.status.sinks.clear();
        summary::report_ends(setup, &topology, &summary, elapsed);
        Ok(exit)
    }

    /// A query with a mistake leaves the saved topology as it was.
    fn watch(&self, query: &Query, saved: &Path, setup: &Setup) -> Result<Exit> {
        if query.sources.iter().any(|source| source.paths.iter().any(|path| path == "-")) {
            return Err(Error::Usage(
                "--watch cannot read standard input; give it a file or a folder".into(),
            ));
        }
        if !read_query(saved).is_ok_and(|old| old == self.saved_text(query, saved)) {
            let unsaved = self.unsaved(query, self.output.as_deref());
            joinflow::check(&unsaved, &setup.settings, Mode::Run).map_err(in_own_words)?;
            self.save(query, saved)?;
        }
        watch::Args::new(saved.to_owned(), self.once, self.rebuild).execute(setup)
    }

    fn query(&self) -> Result<Query> {
        let (title, text) = match (self.file.as_deref(), &self.query) {
            (Some("-"), _) => ("query", read_query(Path::new("/dev/stdin"))?),
            (Some(file), _) => (file, read_query(Path::new(file))?),
            (None, text) => ("query", text.clone().unwrap_or_default()),
        };
        let mut query = Query { text, sources: Vec::new(), tables: toml::Table::new() };
        let (paths, named): (Vec<_>, Vec<_>) = (query_tables(title, &query.text)?.into_iter())
            .partition(|table| {
                table.is_path
                    || self.named(&table.name).is_empty() && table.name.contains(['.', '/'])
            });
        for table in named {
            let given = self.named(&table.name);
            if let Some((name, _)) = given.first().filter(|(name, _)| !query.has(name)) {
                let paths = given.iter().map(|(_, path)| path.clone()).collect();
                query.sources.push(Source { name: name.clone(), paths });
            } else if given.is_empty() {
                let names = Vec::from_iter(self.table.iter().map(|(name, _)| &**name));
                return Err(table.unknown(title, &query.text, &names));
            }
        }
        for table in paths {
            let name = query.free_name(&stem(&table.name, "input"));
            query.tables.insert(table.name.clone(), name.clone().into());
            query.sources.push(Source { name, paths: vec![table.name] });
        }
        Ok(query)
    }

    /// Gives every `--table` of this name.
    fn named(&self, name: &str) -> Vec<&(String, String)> {
        self.table.iter().filter(|(own, _)| own.to_lowercase() == name.to_lowercase()).collect()
    }

    fn beside_output(&self) -> PathBuf {
        let output = self
            .output
            .as_deref()
            .filter(|it| !it.contains("://") && !["-", "/dev/stdout"].contains(it));
        let output = Path::new(output.unwrap_or("query"));
        // `revenue.csv.gz` has two extensions.
        let bare = output.with_extension("");
        let is_packed = output.extension().is_some_and(|it| it == "gz" || it == "zst");
        if is_packed { bare } else { output.components().collect() }.with_extension("toml")
    }

    fn unsaved(&self, query: &Query, output: Option<&str>) -> Topology {
        Topology::from_text(&self.topology(query, output, None), "")
    }

    fn saved_text(&self, query: &Query, path: &Path) -> String {
        marked(&self.topology(query, self.output.as_deref(), Some(folder_of(path))))
    }

    fn save(&self, query: &Query, path: &Path) -> Result<()> {
        let saved = fs::create_dir_all(folder_of(path))
            .and_then(|()| fs::write(path, self.saved_text(query, path)));
        saved.map_err(|source| Error::Io { action: "write", path: path.to_owned(), source })
    }

    /// A topology that is to be saved has its paths relative to `saved_in`, and is ready for `watch`.
    fn topology(&self, query: &Query, output: Option<&str>, saved_in: Option<&Path>) -> String {
        let (mut text, folder) = (Toml::default(), saved_in.unwrap_or(Path::new("")));
        let used = query.sources.iter().map(|source| source.name.clone());
        let names = Vec::from_iter(used.chain(self.table.iter().map(|(name, _)| name.clone())));
        for Source { name, paths } in &query.sources {
            text.table("source", name);
            match &paths[..] {
                [path] => text.key("path", Some(seen_from(folder, path))),
                _ => text.list("path", paths.iter().map(|path| seen_from(folder, path)).collect()),
            }
            self.reading.write(&mut text, name, &names);
            text.key("corrections", saved_in.map(|_| true));
            text.key("on_delete", saved_in.map(|_| "withdraw"));
        }
        let name = query.free_name("query");
        text.table("query", &name);
        match self
            .file
            .as_deref()
            .filter(|file| Path::new(file).is_file() && !file.starts_with("/dev/"))
        {
            Some(file) => text.key("file", Some(seen_from(folder, file))),
            None => text.key("sql", Some(&*query.text)),
        }
        text.key("tables", (!query.tables.is_empty()).then(|| query.tables.clone()));
        text.output(&name, output, folder);
        text.0
    }
}

impl Query {
    fn has(&self, name: &str) -> bool {
        self.sources.iter().any(|source| source.name.to_lowercase() == name.to_lowercase())
    }

    fn free_name(&self, wanted: &str) -> String {
        let numbered = (2..).map(|number| format!("{wanted}_{number}"));
        [wanted.to_owned()]
            .into_iter()
            .chain(numbered)
            .find(|name| !self.has(name))
            .unwrap_or_default()
    }
}

fn name_and_path(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('=').filter(|(name, path)| !name.is_empty() && !path.is_empty());
    let (name, path) = parts.ok_or("write a name and a path, as in orders=in/orders")?;
    Ok((name.into(), path.into()))
}

/// The user never saw the topology, so only a mistake in the query is shown at its place.
pub fn in_own_words(error: Error) -> Error {
    match error {
        Error::Topology(problems) if !problems.are_in_query() => problems.without_places().into(),
        other => other,
    }
}

fn marked(text: &str) -> String {
    format!("{MARK} {:016x}\n{text}", XxHash3_64::oneshot(text.as_bytes()))
}

/// A mistyped name must not destroy an input, or a topology that someone has edited.
fn refuse_to_overwrite(path: &Path) -> Result<()> {
    let is_own = |old: String| old.split_once('\n').is_some_and(|(_, rest)| marked(rest) == old);
    if !path.exists() || read_query(path).is_ok_and(is_own) {
        return Ok(());
    }
    Err(Error::Usage(format!(
        "{} is not as `joinflow sql` wrote it, so it is not overwritten; `run` or `watch` that file, remove it, or give --save another name",
        path.display()
    )))
}
