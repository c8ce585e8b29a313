//! `joinflow pending` prints the keys that rows wait for. Rows are printed a page at a time, so the
//! output of millions is never in memory at once.

use std::path::PathBuf;

use indicatif::HumanCount;
use joinflow::report::{Rows, Waiting, WaitingKey};
use joinflow::{PendingOptions, Result, Topology};

use super::exit::Exit;
use super::hints::{self, FixTarget};
use super::output::{print_json, print_lines, print_message};
use super::settings::Setup;
use super::table::{self, cell, format_seconds, plural};

/// How many rows are lined up at a time, as there may be millions.
const PAGE: usize = 1000;

/// Show the keys that rows wait for, and near misses such as 0072 and 72
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  joinflow pending orders.toml
  joinflow pending orders.toml --rows --json")]
pub struct Args {
    /// The topology, in TOML
    topology: PathBuf,
    /// Also list the waiting rows, each with its file and line
    #[arg(long)]
    rows: bool,
    /// The most keys and rows to list for each join [default: 20 keys, 1000 in JSON; all rows]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn execute(self, setup: &Setup) -> Result<Exit> {
        let mut options = PendingOptions::default();
        options.keys = self.limit.unwrap_or(if self.json { 1000 } else { options.keys });
        options.rows = if self.rows { self.limit.unwrap_or(usize::MAX) } else { 0 };
        let topology = Topology::from_path(&self.topology)?;
        let pending = joinflow::pending(&topology, &setup.settings, options)?;
        let absence =
            hints::no_state(&self.topology, &setup.settings, pending.running, pending.commit);
        if self.json {
            absence.iter().for_each(|absence| print_message(format_args!("warning: {absence}")));
            return print_json(&pending);
        }
        let joins = pending.joins.iter().flat_map(|(name, join)| {
            let right = join.right.iter().filter(|right| right.waiting > 0);
            let left = Some(&join.left).filter(|it| it.waiting > 0 || right.clone().count() == 0);
            left.into_iter().chain(right).flat_map(move |side| describe(name, side))
        });
        let none = pending.joins.is_empty().then(|| "There is no join, so no row waits.".into());
        let lead = [absence.unwrap_or_else(|| hints::as_of(pending.running, pending.commit))];
        print_lines(lead.into_iter().chain(joins).chain(none))
    }
}

fn describe<'a>(name: &str, side: &'a Waiting) -> impl Iterator<Item = String> + use<'a> {
    let Waiting { input, waits_for, waiting, .. } = side;
    let keys = side.distinct_keys.unwrap_or_default();
    let mut head = vec![String::new()];
    head.push(match waiting {
        0 => format!("join {name}: no row waits"),
        1 => format!("join {name}: 1 row of {input} waits for 1 key of {waits_for}"),
        _ => format!(
            "join {name}: {} rows of {input} wait for {} of {waits_for}",
            HumanCount(*waiting),
            plural(keys, "key")
        ),
    });
    let columns = |key: &WaitingKey| {
        let note = match &key.near_miss {
            Some(other) => format!("near miss: {waits_for} has `{}`", cell(other)),
            None if key.is_known => format!("{waits_for} has this key; ask `why`"),
            None => String::new(),
        };
        let (age, left) = (
            format_seconds(key.oldest.age_seconds),
            key.oldest.expires_in_seconds.map(format_seconds),
        );
        let (rows, place) = (HumanCount(key.rows).to_string(), hints::file_and_line(&key.oldest));
        [cell(&key.key), rows, age, left.unwrap_or_default(), place, note]
    };
    let heading = ["key", "rows", "oldest", "expires in", "first row", ""];
    head.extend(table::lines(Some(heading), &Vec::from_iter(side.keys.iter().map(columns))));
    if let more @ 1.. = keys.saturating_sub(side.keys.len() as u64) {
        head.push(format!("  and {}; --limit lists more", plural(more, "more key")));
    }
    let misses = side.near_misses.iter().flat_map(move |found| {
        [
            vec![String::new()],
            hints::near_misses(found, [input, waits_for], FixTarget::TopologyWithState),
        ]
        .concat()
    });
    let held = hints::held_files(&side.held).filter(|_| *waiting > 0);
    head.into_iter().chain(side.rows.iter().flat_map(pages)).chain(misses).chain(held)
}

fn pages(rows: &Rows) -> impl Iterator<Item = String> {
    let gap = (rows.iter().len() > 0).then(String::new);
    let mut rows = rows.iter().map(|row| (cell(&row.key), row));
    let next_page = move || Some(hints::rows(rows.by_ref().take(PAGE))).filter(|it| !it.is_empty());
    gap.into_iter().chain(std::iter::from_fn(next_page).flatten())
}
