//! `joinflow status` prints the counts of the last commit, and with `--files` a receipt for each
//! file. With `--check`, its exit status says whether anything needs the operator.

use std::path::PathBuf;

use joinflow::report::FileReceipt;
use joinflow::{Error, Result, Status, Topology};
use serde::Serialize;

use super::exit::Exit;
use super::output::{print_json, print_lines, print_message};
use super::settings::Setup;
use super::table::plural;
use super::{hints, summary};

/// Show the counts, the held files and the late ones of a `watch`, running or not
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  joinflow status orders.toml --files\n  joinflow status orders.toml --check    # from cron"
)]
pub struct Args {
    /// The topology, in TOML
    topology: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Add a receipt for each file, which accounts for every line of it
    #[arg(long)]
    files: bool,
    /// Exit 3 while a file is held or a source is overdue
    #[arg(long)]
    check: bool,
}

const AFTER_CORRECTIONS: &str = "note: between the sources and the sinks, rows that were taken back \
                                 stay counted, unless they were waiting";

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    files: Option<Vec<FileReceipt>>,
}

impl Args {
    pub fn execute(self, setup: &Setup) -> Result<Exit> {
        let topology = Topology::from_path(&self.topology)?;
        let status = joinflow::status(&topology, &setup.settings)?;
        let (held, overdue) = (status.held_files().count(), status.overdue().count());
        let has_failed = self.check && held + overdue > 0;
        if self.check {
            self.warn(&topology, setup, &status);
        }
        // A reader that has stopped early, as `head` does, must not turn a failed check into a success.
        match self.print(&topology, setup, status) {
            Ok(_) | Err(Error::OutputClosed) if has_failed => {
                let held = plural(held as u64, "file");
                print_message(format_args!("check failed: {held} held, {overdue} overdue"));
                Ok(Exit::Incomplete)
            }
            outcome => outcome,
        }
    }

    /// A scheduler shows only standard error, so what makes a check worth little is said there.
    fn warn(&self, topology: &Topology, setup: &Setup, status: &Status) {
        let absence =
            hints::no_state(&self.topology, &setup.settings, status.running, status.commit);
        let missing = joinflow::missing_paths(topology, &setup.settings).into_iter();
        let missing = missing.map(|it| format!("{} of source {} is missing", it.path, it.source));
        let absence = absence.into_iter().filter(|_| !self.json);
        for warning in absence.chain(missing).chain(summary::undelivered(status)) {
            print_message(format_args!("warning: {warning}"));
        }
    }

    fn print(&self, topology: &Topology, setup: &Setup, status: Status) -> Result<Exit> {
        let files =
            self.files.then(|| joinflow::receipts(topology, &setup.settings)).transpose()?;
        let absence =
            hints::no_state(&self.topology, &setup.settings, status.running, status.commit);
        if self.json {
            absence.iter().for_each(|absence| print_message(format_args!("warning: {absence}")));
            return print_json(&Report { status, files });
        }
        if let Some(absence) = absence {
            return print_lines([absence].into_iter().chain(summary::held(&status)));
        }
        let mut lines = vec![hints::as_of(status.running, status.commit)];
        lines.extend(summary::lines(&status));
        let has_between =
            !(status.joins.is_empty() && status.maps.is_empty() && status.aggregates.is_empty());
        if has_between && status.sources.values().any(|source| source.withdrawn_rows > 0) {
            lines.push(AFTER_CORRECTIONS.into());
        }
        lines.extend(files.iter().flatten().map(describe));
        print_lines(lines.into_iter())
    }
}

fn describe(receipt: &FileReceipt) -> String {
    let FileReceipt {
        file,
        source,
        lines,
        header,
        rows,
        rejected,
        filtered,
        continued,
        skipped,
        commit,
        state,
        ..
    } = receipt;
    let archived = receipt
        .archived_as
        .as_ref()
        .map(|name| {
            if *state == "archived" {
                format!(" as {name}")
            } else {
                format!(", archived as {name}")
            }
        })
        .unwrap_or_default();
    let version = match receipt.version {
        1 if receipt.taken_back_in.is_none() => String::new(),
        number => format!(", version {number}"),
    };
    let when =
        receipt.taken_back_in.map(|commit| format!(" in commit {commit}")).unwrap_or_default();
    let verb = if *state == "read" { "" } else { "; read" };
    let read_at =
        receipt.read_at.as_ref().map(|at| format!("{verb} at {}", summary::to_second(at)));
    let read_at = read_at.unwrap_or_default();
    format!(
        "{file} ({source}{version}): {lines} lines = {header} header + {rows} rows ({rejected} rejected, {filtered} filtered) \
         + {continued} continued + {skipped} skipped; commit {commit}; {state}{when}{archived}{read_at}"
    )
}
