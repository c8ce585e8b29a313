//! The command line, with a file for each command. It uses only the library's public interface.
//! Results go to standard output, and everything else to standard error.

mod allocator;
mod check;
pub mod embedded;
mod exit;
mod files;
mod generate;
mod hints;
mod init;
mod join;
mod live;
mod logging;
mod output;
mod pending;
mod progress;
mod reading;
mod result_table;
mod run;
mod settings;
mod sql;
mod status;
mod summary;
mod table;
mod watch;
mod why;
mod writing;

use std::ffi::OsString;
use std::io::Write;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use exit::Exit;
use joinflow::Error;
use output::print_message;

/// Joins and aggregates the files that arrive in folders, and writes the results exactly once.
#[derive(Parser)]
#[command(
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  joinflow join orders.csv users.csv --on user_id
  joinflow sql \"SELECT city, count(*) FROM 'users.csv' GROUP BY city\"
  joinflow run orders.toml
  joinflow watch orders.toml

Exit status:
  0  done
  1  failed
  2  bad command line or topology
  3  finished, but rows were rejected or files are held"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    settings: settings::Flags,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Args),
    Join(Box<join::Args>),
    Sql(Box<sql::Args>),
    Run(run::Args),
    Watch(watch::Args),
    Check(check::CheckArgs),
    Graph(check::GraphArgs),
    Status(status::Args),
    Pending(pending::Args),
    Why(why::Args),
    Wait(files::WaitArgs),
    Resolve(files::ResolveArgs),
    Withdraw(files::WithdrawArgs),
    #[command(flatten)]
    Generate(generate::Args),
}

/// An empty variable, as service files and containers make them, counts as not set.
fn without_empty_variables(command: clap::Command) -> clap::Command {
    let is_empty = |name| std::env::var_os(name).is_some_and(|value| value.is_empty());
    let unset = |arg: clap::Arg| match arg.get_env().map(ToOwned::to_owned).is_some_and(is_empty) {
        true => arg.env(None),
        false => arg,
    };
    command.mut_args(unset)
}

/// Runs the command, and gives its exit status. The process must have started no other thread.
pub fn main(arguments: Vec<OsString>) -> u8 {
    let matches = without_empty_variables(Cli::command()).get_matches_from(arguments);
    let Cli { command, settings } =
        Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let outcome = settings.resolve().and_then(|setup| match command {
        Command::Init(args) => args.execute(&setup),
        Command::Join(args) => args.execute(&setup.alone("--save its topology, and `run` that")?),
        Command::Sql(args) => {
            args.execute(&setup.alone("`run` a topology with the nodes of --explain")?)
        }
        Command::Run(args) => args.execute(&setup.in_cluster()?),
        Command::Watch(args) => args.execute(&setup.in_cluster()?),
        Command::Check(args) => args.execute(&setup),
        Command::Graph(args) => args.execute(&setup),
        Command::Status(args) => args.execute(&setup),
        Command::Pending(args) => args.execute(&setup),
        Command::Why(args) => args.execute(&setup),
        Command::Wait(args) => args.execute(&setup),
        Command::Resolve(args) => args.execute(&setup),
        Command::Withdraw(args) => args.execute(&setup),
        Command::Generate(args) => args.execute(Cli::command()),
    });
    // Only a Rust program flushes this as it ends.
    _ = std::io::stdout().flush();
    outcome.unwrap_or_else(report) as u8
}

fn report(error: Error) -> Exit {
    match &error {
        Error::OutputClosed => return Exit::Done,
        _ if logging::is_json() => tracing::error!("{error}"),
        Error::Topology(problems) => print_message(problems),
        _ => print_message(format_args!("error: {error}")),
    }
    match error {
        Error::Topology(_) | Error::Usage(_) => Exit::Usage,
        Error::Held { .. } | Error::NeedsRebuild { .. } => Exit::Incomplete,
        _ => Exit::Failed,
    }
}
