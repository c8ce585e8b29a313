//! The `joinflow` command.

mod cli;
mod web;

fn main() -> std::process::ExitCode {
    cli::main()
}
