//! `joinflow completions`, `joinflow man` and `joinflow schema`, which print files for other tools.

use std::io::{self, Write};

use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};
use joinflow::{Result, Topology};

use super::exit::Exit;
use super::output::print;

#[derive(clap::Subcommand)]
pub enum Args {
    /// Print a script that completes commands and flags in a shell
    #[command(after_help = "\
Examples:
  joinflow completions bash > ~/.local/share/bash-completion/completions/joinflow
  joinflow completions zsh > ~/.zfunc/_joinflow
  joinflow completions fish > ~/.config/fish/completions/joinflow.fish")]
    Completions {
        /// The shell
        shell: Shell,
    },
    /// Print the manual page
    #[command(after_help = "\
Examples:
  joinflow man | man -l -
  joinflow man > ~/.local/share/man/man1/joinflow.1")]
    Man,
    /// Print the JSON Schema of a topology, for an editor
    #[command(after_help = "Example:\n  joinflow schema > topology.schema.json")]
    Schema,
}

impl Args {
    pub fn execute(self, mut cli: Command) -> Result<Exit> {
        let mut out = Vec::new();
        match self {
            Self::Completions { shell } => {
                clap_complete::generate(shell, &mut cli, "joinflow", &mut out);
            }
            Self::Man => manual(cli, &mut out).expect("writing to memory cannot fail"),
            Self::Schema => out = Topology::json_schema().into(),
        }
        print(&String::from_utf8_lossy(&out))
    }
}

/// Writes one manual page, with a section for each command.
fn manual(cli: Command, out: &mut Vec<u8>) -> io::Result<()> {
    let cli = cli.disable_help_subcommand(true);
    let page = Man::new(cli.clone());
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    write_verbatim(&cli, ("SH", "DESCRIPTION"), out)?;
    page.render_options_section(out)?;
    for command in cli.get_subcommands() {
        let name = format!("joinflow {}", command.get_name());
        let command = command.clone().bin_name(&name).disable_help_flag(true);
        let about = command.get_about().map(ToString::to_string).unwrap_or_default();
        Roff::new()
            .control("SH", [name.to_uppercase().as_str()])
            .text([roman(about)])
            .to_writer(out)?;
        let (page, mut parts) = (Man::new(command.clone()), Vec::new());
        page.render_synopsis_section(&mut parts)?;
        page.render_options_section(&mut parts)?;
        out.write_all(String::from_utf8_lossy(&parts).replace("\n.SH ", "\n.SS ").as_bytes())?;
        write_verbatim(&command, ("PP", ""), out)?;
    }
    Ok(())
}

/// Copies the examples that end `--help`, line for line.
fn write_verbatim(command: &Command, start: (&str, &str), out: &mut Vec<u8>) -> io::Result<()> {
    let mut roff = Roff::new();
    roff.control(start.0, Some(start.1).filter(|title| !title.is_empty())).control("nf", []);
    for line in command.get_after_help().map(ToString::to_string).unwrap_or_default().lines() {
        roff.text([roman(line)]);
    }
    roff.control("fi", []).to_writer(out)
}
