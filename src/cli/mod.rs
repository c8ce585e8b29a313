//! The command line, with a file for each command. It uses only the library's public interface.
//! Results go to standard output, and everything else to standard error.

mod allocator;
mod check;
mod files;
mod generate;
mod hints;
mod init;
mod join;
mod live;
mod logging;
mod pending;
mod progress;
mod run;
mod settings;
mod status;
mod summary;
mod table;
mod watch;
mod why;

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use joinflow::{Error, Result};

/// How long a stop may take before the process just ends, which loses nothing.
const STOP_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    /// The job finished, but rows were rejected or files are held.
    Incomplete = 3,
}

/// Joins and aggregates the files that arrive in folders, and writes the results exactly once.
#[derive(Parser)]
#[command(
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  joinflow join orders.csv users.csv --on user_id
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
    Run(run::Args),
    Watch(watch::Args),
    Check(check::CheckArgs),
    Graph(check::GraphArgs),
    Status(status::Args),
    Pending(pending::Args),
    Why(why::Args),
    Wait(files::WaitArgs),
    Resolve(files::ResolveArgs),
    #[command(flatten)]
    Generate(generate::Args),
}

/// An empty variable, as service files and containers make them, counts as not set.
fn parse() -> Cli {
    let is_empty = |name| std::env::var_os(name).is_some_and(|value| value.is_empty());
    let unset = |arg: clap::Arg| match arg.get_env().map(ToOwned::to_owned).is_some_and(is_empty) {
        true => arg.env(None),
        false => arg,
    };
    let matches = Cli::command().mut_args(unset).get_matches();
    Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

pub fn main() -> ExitCode {
    let Cli { command, settings } = parse();
    let outcome = settings.resolve().and_then(|setup| match command {
        Command::Init(args) => args.execute(&setup),
        Command::Join(args) => args.execute(&setup.alone()?),
        Command::Run(args) => args.execute(&setup.in_cluster()?),
        Command::Watch(args) => args.execute(&setup.in_cluster()?),
        Command::Check(args) => args.execute(&setup),
        Command::Graph(args) => args.execute(&setup),
        Command::Status(args) => args.execute(&setup),
        Command::Pending(args) => args.execute(&setup),
        Command::Why(args) => args.execute(&setup),
        Command::Wait(args) => args.execute(&setup),
        Command::Resolve(args) => args.execute(&setup),
        Command::Generate(args) => args.execute(),
    });
    ExitCode::from(outcome.unwrap_or_else(report) as u8)
}

fn report(error: Error) -> Exit {
    match &error {
        Error::OutputClosed => return Exit::Done,
        _ if logging::is_json() => tracing::error!("{error}"),
        Error::Topology(problems) => say(problems),
        _ => say(format_args!("error: {error}")),
    }
    match error {
        Error::Topology(_) | Error::Usage(_) => Exit::Usage,
        Error::Held { .. } => Exit::Incomplete,
        _ => Exit::Failed,
    }
}

/// Writes a line to standard error. Cells and file names may hold anything, so control characters,
/// which a terminal would obey, are escaped.
fn say(line: impl std::fmt::Display) {
    _ = writeln!(std::io::stderr(), "{}", printable(&line.to_string()));
}

fn printable(text: &str) -> String {
    let escape = |letter: char| {
        if letter.is_control() && letter != '\n' {
            letter.escape_default().to_string()
        } else {
            letter.into()
        }
    };
    text.chars().map(escape).collect()
}

/// Writes a result to standard output.
fn print(text: &str) -> Result<Exit> {
    print_with(|out| writeln!(out, "{}", text.trim_end()))
}

/// Escapes control characters, as [`say`] does.
fn print_lines(mut lines: impl Iterator<Item = String>) -> Result<Exit> {
    print_with(|out| lines.try_for_each(|line| writeln!(out, "{}", printable(&line))))
}

fn print_json(value: &impl serde::Serialize) -> Result<Exit> {
    print_with(|out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        writeln!(out)
    })
}

fn print_with(write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<Exit> {
    let mut out = std::io::BufWriter::new(std::io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(source) if source.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Error::Io { action: "write", path: "standard output".into(), source })
        }
        _ => Ok(Exit::Done),
    }
}

fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(value).expect("reports have only text for keys")
}

/// Calls `stop` on SIGINT, SIGTERM or SIGHUP.
fn on_signal(stop: impl Fn() + Send + 'static, exit: Exit) {
    let handled = ctrlc::set_handler(move || {
        stop();
        std::thread::sleep(STOP_PATIENCE);
        std::process::exit(exit as i32);
    });
    if let Err(error) = handled {
        tracing::warn!("cannot handle signals: {error}");
    }
}
