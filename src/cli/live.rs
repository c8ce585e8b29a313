//! The summary that `watch` keeps up to date on a terminal. It shows the last commit's counts, and
//! never affects the job.

use std::collections::VecDeque;
use std::path::Path;
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, HumanCount, ProgressBar};
use joinflow::{Result, Status, Summary, Topology, Watch};

use super::output::printable;
use super::settings::Setup;
use super::table::format_seconds;
use super::{logging, progress, summary};

const PERIOD: Duration = Duration::from_millis(450);
/// The rate is over this many periods.
const RATE_PERIODS: usize = 6;
const HELD_SHOWN: usize = 3;

const BOLD: u8 = 1;
const DIM: u8 = 2;
const RED: u8 = 31;
const YELLOW: u8 = 33;

/// Returns when the watch ends.
pub fn show(setup: &Setup, topology: &Topology, path: &Path, watch: Watch) -> Result<Summary> {
    let (start, control) = (Instant::now(), watch.control().clone());
    let mut recent = VecDeque::<(Instant, u64)>::new();
    let update = |bar: &ProgressBar| {
        if recent.back().is_some_and(|(time, _)| time.elapsed() < PERIOD) {
            return;
        }
        let rows = control.activity().rows_in;
        let rate = recent
            .front()
            .map_or(0.0, |(time, before)| (rows - before) as f64 / time.elapsed().as_secs_f64());
        recent.push_back((Instant::now(), rows));
        recent.drain(..recent.len().saturating_sub(RATE_PERIODS));
        // If the state cannot be read, the watch is about to end and say why.
        let Ok(status) = joinflow::status(topology, &setup.settings) else { return };
        let mut facts = vec![
            format!("commit {}", status.commit),
            format_seconds(start.elapsed().as_secs_f64()),
        ];
        facts.extend((rate > 0.0).then(|| format!("{} rows/s", HumanCount(rate.ceil() as u64))));
        let (read, found) = control.progress();
        facts.extend((read < found).then(|| format!("{} to read", HumanBytes(found - read))));
        let title = paint(BOLD, &format!("Watching {}", path.display()));
        let head = format!("{title}  {}", paint(DIM, &facts.join(", ")));
        bar.set_message([vec![head], body(&status, path)].concat().join("\n"));
    };
    progress::draw(setup, topology, "{msg}", update, || watch.join())
}

fn body(status: &Status, path: &Path) -> Vec<String> {
    let (nodes, path) = (summary::nodes(status), path.display());
    let width = nodes.iter().map(|(node, _)| node.chars().count()).max().unwrap_or(0);
    let line = |(node, counts): &(String, String)| {
        format!("  {}  {counts}", paint(DIM, &format!("{node:width$}")))
    };
    let mut lines: Vec<String> = nodes.iter().map(line).collect();
    if status.waiting() > 0 {
        lines.push(paint(YELLOW, &format!("`joinflow pending {path}` shows what rows wait for")));
    }
    let held: Vec<String> = summary::held(status).collect();
    lines.extend(held.iter().take(HELD_SHOWN).map(|line| paint(RED, line)));
    if let more @ 1.. = held.len().saturating_sub(HELD_SHOWN) {
        lines.push(paint(RED, &format!("and {more} more; `joinflow status {path}` lists them")));
    }
    lines
}

/// Colours a text, and keeps it to one line without control characters.
fn paint(style: u8, text: &str) -> String {
    let text = printable(text).replace('\n', "\\n");
    if logging::has_colour() { format!("\x1b[{style}m{text}\x1b[0m") } else { text }
}
