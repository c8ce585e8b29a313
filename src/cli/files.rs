//! `joinflow wait`, `resolve` and `withdraw`, which are about one input file. They print nothing to
//! standard output, so scripts go by the exit status.

use std::path::PathBuf;
use std::time::Duration;

use joinflow::{Resolution, Result, Topology, Withdrawn};

use super::exit::Exit;
use super::output::print_message;
use super::settings::Setup;

/// Return when a file's rows are committed and their output is visible; exit 3 if it is held
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  mv today.csv in/orders/ && joinflow wait orders.toml in/orders/today.csv"
)]
pub struct WaitArgs {
    /// The topology, in TOML
    topology: PathBuf,
    /// An input file
    file: PathBuf,
    /// Give up, with exit status 1, after this long
    #[arg(long, default_value = "30s", value_parser = duration)]
    timeout: Duration,
}

fn duration(text: &str) -> Result<Duration, String> {
    joinflow::parse_duration(text).map(|micros| Duration::from_micros(micros.unsigned_abs()))
}

impl WaitArgs {
    pub fn execute(self, setup: &Setup) -> Result<Exit> {
        joinflow::wait(
            &Topology::from_path(&self.topology)?,
            &setup.settings,
            &self.file,
            self.timeout,
        )?;
        Ok(Exit::Done)
    }
}

/// Settle a file that is held because it changed, is a duplicate or seems cut short
#[derive(clap::Args)]
#[command(after_help = "Example:\n  joinflow resolve orders.toml in/orders/today.csv --as-new")]
#[command(group = clap::ArgGroup::new("answer").required(true))]
pub struct ResolveArgs {
    /// The topology, in TOML
    topology: PathBuf,
    /// The held file
    file: PathBuf,
    /// Read none of its present content
    #[arg(long, group = "answer")]
    ignore: bool,
    /// Read all of it, as another file
    #[arg(long, group = "answer")]
    as_new: bool,
    /// Read it as a correction, whose rows take the place of its earlier version's
    #[arg(long, group = "answer")]
    replace: bool,
}

impl ResolveArgs {
    pub fn execute(self, setup: &Setup) -> Result<Exit> {
        let resolution = match (self.ignore, self.replace) {
            (true, _) => Resolution::Ignore,
            (_, true) => Resolution::Replace,
            _ => Resolution::AsNew,
        };
        joinflow::resolve(
            &Topology::from_path(&self.topology)?,
            &setup.settings,
            &self.file,
            resolution,
        )?;
        Ok(Exit::Done)
    }
}

/// Take back the rows of a file until its content changes; exit 3 if that needs a rebuild
#[derive(clap::Args)]
#[command(after_help = "Example:\n  joinflow withdraw orders.toml in/orders/tuesday.csv")]
pub struct WithdrawArgs {
    /// The topology, in TOML
    topology: PathBuf,
    /// An input file, by its path or by its name in the archive
    file: PathBuf,
}

impl WithdrawArgs {
    pub fn execute(self, setup: &Setup) -> Result<Exit> {
        let topology = Topology::from_path(&self.topology)?;
        let outcome = joinflow::withdraw(&topology, &setup.settings, &self.file)?;
        if outcome == Withdrawn::Recorded && !setup.quiet {
            print_message(format_args!(
                "`watch` is stopped or busy, and will withdraw {} when it goes on",
                self.file.display()
            ));
        }
        Ok(Exit::Done)
    }
}
