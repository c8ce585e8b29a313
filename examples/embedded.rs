//! Runs a topology from a program, and prints what became of each join's rows.
//!
//! `cargo run --example embedded topology/orders_users.toml`

use joinflow::{Settings, Topology};

/// The library leaves this choice to the program. It frees and asks for large blocks all the time,
/// which the system's allocator is slower at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args_os().nth(1).ok_or("give the path of a topology")?;
    let summary = joinflow::run(&Topology::from_path(path)?, &Settings::default())?;
    for (name, join) in &summary.status.joins {
        eprintln!("{name}: {} joined, {} unmatched", join.emitted, join.unmatched);
    }
    Ok(())
}
