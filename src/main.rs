//! The `joinflow` command.

use std::process::ExitCode;

/// The library sets no allocator, since that choice belongs to the program that uses it.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    joinflow::command::main(std::env::args_os().collect()).into()
}
