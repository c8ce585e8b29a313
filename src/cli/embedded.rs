//! What the Python module shares with the command, so that both take the same flags and give the same
//! messages. Nothing here prints, or changes the process.

use std::path::Path;

use clap::{Args, FromArgMatches};
use joinflow::{Error, Result, Settings, Topology};

pub use super::files::moment;
pub use super::main;
pub use super::sql::in_own_words;
pub use super::summary::warnings;
use super::{settings, sql};

fn parse<T: Args + FromArgMatches>(words: Vec<String>) -> Result<T> {
    let command = T::augment_args(clap::Command::new("joinflow")).no_binary_name(true);
    let matches = super::without_empty_variables(command).try_get_matches_from(words);
    matches.and_then(|matches| T::from_arg_matches(&matches)).map_err(|error| {
        let text = error.to_string();
        let mistake = text.split("\n\n").next().unwrap_or_default();
        Error::Usage(mistake.trim_start_matches("error: ").into())
    })
}

/// Resolves flags such as `--workers=2`, with the environment and the settings file.
pub fn settings(flags: Vec<String>) -> Result<Settings> {
    parse::<settings::Flags>(flags)?.resolve_for_library()
}

/// Gives the topology that `joinflow sql` runs for these arguments, with a Parquet file as its output.
pub fn query(arguments: Vec<String>, output: &Path) -> Result<Topology> {
    parse::<sql::Args>(arguments)?.writing_parquet(output)
}
