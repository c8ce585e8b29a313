//! `joinflow check` and `joinflow graph`

use std::path::PathBuf;

use joinflow::{Error, Mode, Result, Topology};

use super::Exit;
use super::settings::Setup;

/// Report every mistake in a topology, with its place and a likely fix
#[derive(clap::Args)]
#[command(after_help = "Example:\n  joinflow check orders.toml --watch")]
pub struct CheckArgs {
    /// The topology, in TOML
    topology: PathBuf,
    /// Also require what `watch` needs, such as `match`
    #[arg(long)]
    watch: bool,
}

impl CheckArgs {
    pub fn execute(self, setup: &Setup) -> Result<Exit> {
        let topology = Topology::from_path(&self.topology)?;
        let check = |mode| joinflow::check(&topology, &setup.settings, mode);
        let checked = check(if self.watch { Mode::Watch } else { Mode::Run })?;
        checked.notes.iter().for_each(|note| super::say(format_args!("note: {note}")));
        let verdict = match (!self.watch).then(|| check(Mode::Watch)) {
            Some(Err(Error::Topology(problems))) => {
                problems
                    .problems
                    .iter()
                    .for_each(|problem| super::say(format_args!("note: {}", problem.message)));
                "`run`; `check --watch` says what `watch` needs"
            }
            _ => "`run` and `watch`",
        };
        super::print(&format!("{} is ready for {verdict}", self.topology.display()))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Style {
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
    format: Style,
    /// Short for --format mermaid
    #[arg(long, conflicts_with = "format")]
    mermaid: bool,
}

impl GraphArgs {
    pub fn execute(self, setup: &Setup) -> Result<Exit> {
        let checked =
            joinflow::check(&Topology::from_path(&self.topology)?, &setup.settings, Mode::Run)?;
        let is_mermaid = self.mermaid || self.format == Style::Mermaid;
        super::print(&if is_mermaid {
            checked.to_mermaid()
        } else {
            super::printable(&checked.to_text())
        })
    }
}
