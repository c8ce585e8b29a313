//! `joinflow why` prints what the state stores for one key, with the file and line of each row.

use std::path::PathBuf;

use joinflow::report::{Answer, JoinAnswer, Row};
use joinflow::{Result, Topology};

use super::exit::Exit;
use super::hints::{self, FixTarget};
use super::output::{print_json, print_lines, print_message};
use super::settings::Setup;
use super::table::{cell, plural};

/// Show what the state holds for a key, with the file and line of each row
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  joinflow why orders.toml 0072
  joinflow why orders.toml Paris 2026-01-01 --json    # a key of two columns")]
pub struct Args {
    /// The topology, in TOML
    topology: PathBuf,
    /// A value for each column of the key, or one value to look for in any of them
    #[arg(required = true, allow_negative_numbers = true)]
    key: Vec<String>,
    /// The most rows in each list
    #[arg(long, value_name = "N", default_value = "100")]
    limit: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn execute(self, setup: &Setup) -> Result<Exit> {
        let key: Vec<&str> = self.key.iter().map(String::as_str).collect();
        let topology = Topology::from_path(&self.topology)?;
        let found = joinflow::why(&topology, &setup.settings, &key, self.limit)?;
        let absence = hints::no_state(&self.topology, &setup.settings, found.running, found.commit);
        if self.json {
            absence.iter().for_each(|absence| print_message(format_args!("warning: {absence}")));
            return print_json(&found);
        }
        let joins = found.joins.into_iter().map(|(name, join)| describe_join(&name, join));
        let mut nodes: Vec<Vec<String>> = joins.collect();
        for (kind, answers) in [("distinct", found.distincts), ("aggregate", found.aggregates)] {
            for (name, Answer { verdict, count, rows, .. }) in answers {
                let head = vec![String::new(), format!("{kind} {name}: {verdict}")];
                let rest = Vec::from_iter(more(count, &rows));
                let rows = hints::rows(rows.into_iter().map(|row| (cell(&row.key), row)));
                nodes.push([head, rows, rest].concat());
            }
        }
        // Nodes that have only a verdict come last.
        nodes.sort_by_key(|lines| lines.len() <= 2);
        let none = nodes.is_empty().then(|| "No node of this topology holds rows by key.".into());
        let lead = [absence.unwrap_or_else(|| hints::as_of(found.running, found.commit))];
        print_lines(lead.into_iter().chain(nodes.concat()).chain(none))
    }
}

fn describe_join(name: &str, join: JoinAnswer) -> Vec<String> {
    let JoinAnswer { verdict, left, right, near_misses, held, .. } = join;
    let mut lines = vec![String::new(), format!("join {name}: {verdict}")];
    let sides = [&left, &right];
    let exact = sides.iter().flat_map(|side| side.rows.iter().map(|row| (side.input.clone(), row)));
    let similar = sides.iter().flat_map(|side| {
        side.similar.iter().map(|row| (format!("{}, as `{}`", side.input, cell(&row.key)), row))
    });
    lines.extend(hints::rows(exact.chain(similar).map(|(label, row)| (label, row.clone()))));
    lines.extend(sides.iter().filter_map(|side| more(side.count, &side.rows)));
    if let Some(found) = near_misses {
        lines.push(String::new());
        lines.extend(hints::near_misses(
            &found,
            [&left.input, &right.input],
            FixTarget::TopologyWithState,
        ));
    }
    lines.extend(hints::held_files(&held));
    lines
}

fn more(count: u64, shown: &[Row]) -> Option<String> {
    let more = count.saturating_sub(shown.len() as u64);
    (more > 0).then(|| format!("  and {}; --limit lists more", plural(more, "more row")))
}
