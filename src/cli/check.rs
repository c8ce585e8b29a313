//! `joinflow check` reports a topology's mistakes, and `joinflow graph` prints its plan. Neither
//! writes anything.

use std::path::PathBuf;

use joinflow::{Error, Mode, Result, Topology};

use super::exit::Exit;
use super::output::{print, print_message, printable};
use super::settings::Setup;

/// Report every mistake in a topology, with its place and a likely fix
#[derive(clap::Args)]
#[command(after_help = "Example:\n  joinflow check orders.toml --watch")]
pub struct CheckArgs {
    /// The topology, in TOML
    topology: PathBuf,
    /// Also require what `watch` needs, such as `match`, and a state that fits
    #[arg(long)]
    watch: bool,
}

impl CheckArgs {
    pub fn execute(self, setup: &Setup) -> Result<Exit> {
        let topology = Topology::from_path(&self.topology)?;
        let check = |mode| joinflow::check(&topology, &setup.settings, mode);
        let checked = check(if self.watch { Mode::Watch } else { Mode::Run })?;
        checked
            .warnings
            .iter()
            .for_each(|warning| print_message(format_args!("warning: {warning}")));
        checked.notes.iter().for_each(|note| print_message(format_args!("note: {note}")));
        let mut verdict = "is ready for `run` and `watch`";
        if let Some(Err(refusal)) = (!self.watch).then(|| check(Mode::Watch)) {
            let notes = match refusal {
                Error::Topology(found) => found.problems.into_iter().map(|it| it.message).collect(),
                other => vec![other.to_string()],
            };
            notes.iter().for_each(|note| print_message(format_args!("note: {note}")));
            verdict = "is ready for `run`; `check --watch` says what `watch` needs";
        }
        if !checked.warnings.is_empty() {
            verdict = "has no mistakes, but its inputs are not ready for `run`";
        }
        for (node, kind) in checked.output_kinds() {
            print(&printable(&format!("{node} is a {kind}")))?;
        }
        print(&format!("{} {verdict}", self.topology.display()))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum GraphFormat {
    Text,
    Mermaid,
}

/// Show a topology's actors and edges
#[derive(clap::Args)]
#[command(after_help = "Example:\n  joinflow graph orders.toml --mermaid")]
pub struct GraphArgs {
    /// The topology, in TOML
    topology: PathBuf,
    #[arg(long, value_enum, default_value = "text")]
    format: GraphFormat,
    /// Short for --format mermaid
    #[arg(long, conflicts_with = "format")]
    mermaid: bool,
}

impl GraphArgs {
    pub fn execute(self, setup: &Setup) -> Result<Exit> {
        let checked =
            joinflow::check(&Topology::from_path(&self.topology)?, &setup.settings, Mode::Run)?;
        let is_mermaid = self.mermaid || self.format == GraphFormat::Mermaid;
        print(&if is_mermaid { checked.to_mermaid() } else { printable(&checked.to_text()) })
    }
}
