//! `joinflow status` prints the counts of the last commit, and with `--files` a receipt for each
//! file.

use std::path::PathBuf;

use joinflow::report::FileReceipt;
use joinflow::{Result, Status, Topology};
use serde::Serialize;

use super::exit::Exit;
use super::output::{print, print_json, print_lines, print_message};
use super::settings::Setup;
use super::{hints, summary};

/// Show the counts and the held files of a `watch`, running or not
#[derive(clap::Args)]
#[command(after_help = "Example:\n  joinflow status orders.toml --files")]
pub struct Args {
    /// The topology, in TOML
    topology: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Add a receipt for each file, which accounts for every line of it
    #[arg(long)]
    files: bool,
}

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
        let files =
            self.files.then(|| joinflow::receipts(&topology, &setup.settings)).transpose()?;
        let absence =
            hints::no_state(&self.topology, &setup.settings, status.running, status.commit);
        if self.json {
            absence.iter().for_each(|absence| print_message(format_args!("warning: {absence}")));
            return print_json(&Report { status, files });
        }
        if let Some(absence) = absence {
            return print(&absence);
        }
        let mut lines = vec![hints::as_of(status.running, status.commit)];
        lines.extend(summary::lines(&status));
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
    format!(
        "{file} ({source}{version}): {lines} lines = {header} header + {rows} rows ({rejected} rejected, {filtered} filtered) \
         + {continued} continued + {skipped} skipped; commit {commit}; {state}{when}{archived}"
    )
}
