//! `joinflow why` prints the path of each row that holds a value, and what the nodes store under it as a key.

use std::path::PathBuf;

use joinflow::report::{Answer, Explanation, Fate, JoinAnswer, Row, RowPath, TracedRow};
use joinflow::{Result, Topology};

use super::exit::Exit;
use super::hints::{self, FixTarget};
use super::output::{print_json, print_lines, print_message};
use super::settings::Setup;
use super::table::{cell, plural};

/// Follow the rows that hold a value, from their file and line to where each is now
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  joinflow why orders.toml 0072
  joinflow why orders.toml Paris 2026-01-01 --json    # rows that hold both")]
pub struct Args {
    /// The topology, in TOML
    topology: PathBuf,
    /// The value to look for, in any column; with several, a row must hold them all
    #[arg(value_name = "VALUE", required = true, allow_negative_numbers = true)]
    values: Vec<String>,
    /// The most rows in each list
    #[arg(long, value_name = "N", default_value = "100")]
    limit: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn execute(self, setup: &Setup) -> Result<Exit> {
        let key: Vec<&str> = self.values.iter().map(String::as_str).collect();
        let topology = Topology::from_path(&self.topology)?;
        let found = joinflow::why(&topology, &setup.settings, &key, self.limit)?;
        let absence = hints::no_state(&self.topology, &setup.settings, found.running, found.commit);
        if self.json {
            absence.iter().for_each(|absence| print_message(format_args!("warning: {absence}")));
            return print_json(&found);
        }
        let lead = absence.unwrap_or_else(|| hints::as_of(found.running, found.commit));
        let mut blocks = vec![vec![lead, found.summary.clone()]];
        blocks.extend(found.rows.iter().map(describe_row));
        blocks.extend(found.outputs.iter().map(|row| {
            let head = format!("{}  {}", row.file, hints::cells(&row.cells));
            vec![head, format!("  written to sink {}", row.sink)]
        }));
        blocks.extend(found.more.then(|| vec!["More rows hold it; --limit lists more.".into()]));
        let gaps = Vec::from_iter(found.unsearched.iter().map(|gap| format!("  {}", gap.text)));
        blocks.extend(by_key(found));
        blocks.extend((!gaps.is_empty()).then(|| [vec!["Not searched:".into()], gaps].concat()));
        print_lines(blocks.join(&String::new()).into_iter())
    }
}

fn describe_row(row: &TracedRow) -> Vec<String> {
    let steps = |path: &RowPath| {
        let mut steps = Vec::from_iter(path.steps.iter().map(|step| step.text.clone()));
        if let Some(last) = steps.last_mut().filter(|_| !path.certain && path.fate != Fate::Unknown)
        {
            last.insert_str(0, "probably ");
        }
        steps
    };
    let paths = Vec::from_iter(row.paths.iter().map(steps));
    let steps = tree(paths.iter().map(Vec::as_slice).collect());
    let head = format!("{}  {}", row.place(), hints::cells(&row.cells));
    [head].into_iter().chain(steps.iter().map(|line| format!("  {line}"))).collect()
}

/// Gives the steps that some paths share only once, and then each branch after a dash.
fn tree(paths: Vec<&[String]>) -> Vec<String> {
    let mut branches: Vec<(&String, Vec<&[String]>)> = Vec::new();
    for (step, rest) in paths.into_iter().filter_map(<[_]>::split_first) {
        match branches.iter_mut().find(|(first, _)| *first == step) {
            Some((_, rests)) => rests.push(rest),
            None => branches.push((step, vec![rest])),
        }
    }
    let (dash, indent) = if branches.len() > 1 { ("- ", "  ") } else { ("", "") };
    let mut lines = Vec::new();
    for (step, rests) in branches {
        lines.push(format!("{dash}{step}"));
        lines.extend(tree(rests).iter().map(|line| format!("{indent}{line}")));
    }
    lines
}

/// Gives a block of lines for each node that stores something under the value as a key.
fn by_key(found: Explanation) -> Vec<Vec<String>> {
    let joins = found.joins.into_iter().map(|(name, join)| describe_join(&name, join));
    let mut nodes: Vec<Vec<String>> = joins.collect();
    for (kind, answers) in [("distinct", found.distincts), ("aggregate", found.aggregates)] {
        for (name, Answer { verdict, count, rows, .. }) in answers {
            let rest = Vec::from_iter(more(count, &rows));
            let rows = hints::rows(rows.into_iter().map(|row| (cell(&row.key), row)));
            nodes.push([vec![format!("{kind} {name}: {verdict}")], rows, rest].concat());
        }
    }
    nodes.retain(|lines| lines.len() > 1);
    nodes
}

fn describe_join(name: &str, join: JoinAnswer) -> Vec<String> {
    let JoinAnswer { verdict, left, right, near_misses, held, .. } = join;
    let mut lines = vec![format!("join {name}: {verdict}")];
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
