//! `joinflow init` prints a suggested topology to standard output, and writes no file itself.

use joinflow::Result;

use super::exit::Exit;
use super::output::print;
use super::settings::Setup;

/// Read sample files and print a commented topology, with a suggested join key
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  joinflow init in/orders in/users > orders.toml
  joinflow watch orders.toml")]
pub struct Args {
    /// A folder, a file or a glob. Its files are sorted into sources by their columns
    #[arg(required = true, value_name = "DIR")]
    paths: Vec<String>,
}

impl Args {
    pub fn execute(self, setup: &Setup) -> Result<Exit> {
        let paths: Vec<&str> = self.paths.iter().map(String::as_str).collect();
        print(&joinflow::suggest(&paths, &setup.settings)?)
    }
}
