//! Counts, for people.

use std::time::Duration;

use indicatif::HumanCount;
use joinflow::{RejectCause, Status, Summary, Topology};

use super::settings::{Setup, logs_json};

const CAUSES_SHOWN: usize = 5;
/// What people write in a cell that has no value.
const NULL_SPELLINGS: [&str; 9] = ["na", "n/a", "#n/a", "null", "none", "nan", "nil", "-", "\\n"];

/// A line for each node, and one for each held file.
pub fn lines(status: &Status) -> Vec<String> {
    let mut lines = Vec::new();
    // The first `always` counts stand even if they are 0.
    let mut line = |kind: &str, name: &str, always: usize, counts: &[(u64, &str)]| {
        let shown =
            counts.iter().enumerate().filter(|(index, (count, _))| *index < always || *count > 0);
        let counts: Vec<String> =
            shown.map(|(_, (count, what))| format!("{} {what}", HumanCount(*count))).collect();
        lines.push(format!("{kind} {name}: {}", counts.join(", ")));
    };
    for (name, source) in &status.sources {
        let read = format!(
            "rows read from {} file{}",
            HumanCount(source.files),
            if source.files == 1 { "" } else { "s" }
        );
        line(
            "source",
            name,
            2,
            &[(source.rows, &read), (source.rejected, "rejected"), (source.filtered, "filtered")],
        );
    }
    for (name, join) in &status.joins {
        let counts = [
            (join.emitted, "joined"),
            (join.unmatched, "unmatched"),
            (join.waiting, "waiting"),
            (join.unmatched_right, "unmatched on the right"),
            (join.waiting_right, "waiting on the right"),
            (join.replaced, "lookup rows replaced"),
            (join.rejected, "rejected"),
        ];
        line("join", name, 2, &counts);
    }
    for (kind, nodes) in [("map", &status.maps), ("distinct", &status.distincts)] {
        for (name, node) in nodes {
            line(
                kind,
                name,
                1,
                &[
                    (node.emitted, "passed"),
                    (node.filtered, "filtered"),
                    (node.rejected, "rejected"),
                ],
            );
        }
    }
    for (name, node) in &status.aggregates {
        line(
            "aggregate",
            name,
            2,
            &[(node.rows_in, "rows"), (node.groups, "groups"), (node.rejected, "rejected")],
        );
    }
    for (name, sink) in &status.sinks {
        line("sink", name, 1, &[(sink.rows, "rows written"), (sink.rejected, "rejected")]);
    }
    lines.extend(status.held_files().map(|held| format!("held {}: {}", held.file, held.reason)));
    lines
}

pub fn report(setup: &Setup, topology: &Topology, summary: &Summary, elapsed: Duration) {
    let mut counts = lines(&summary.status);
    counts.push(format!("done in {:.2} s", elapsed.as_secs_f64()));
    let mut rejects = Vec::new();
    if summary.rejected > 0 {
        let place =
            topology.rejects_folder().map(|folder| format!("; all are in {}", folder.display()));
        rejects.push(format!(
            "{} row(s) were rejected{}",
            HumanCount(summary.rejected),
            place.unwrap_or_default()
        ));
        rejects.extend(summary.causes.iter().take(CAUSES_SHOWN).map(describe));
    }
    if logs_json() {
        counts.iter().for_each(|line| tracing::info!("{line}"));
        rejects.iter().for_each(|line| tracing::warn!("{line}"));
    } else {
        counts.iter().filter(|_| !setup.quiet).chain(&rejects).for_each(super::say);
    }
}

fn describe(cause: &RejectCause) -> String {
    let RejectCause { node, reason, rows, file, line, .. } = cause;
    let is_null = |cell: &&str| NULL_SPELLINGS.contains(&cell.trim().to_lowercase().as_str());
    let hint = (reason.split(['`', '"', '\'']).skip(1).step_by(2).find(is_null))
        .map(|cell| format!(". If that means no value, add `nulls = [{cell:?}]` to its source"));
    format!(
        "  {} at {node}, such as {file}, line {line}: {reason}{}",
        HumanCount(*rows),
        hint.unwrap_or_default()
    )
}
