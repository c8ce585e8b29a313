//! Words the library's hints for a terminal: near misses, held files, stored rows and a missing
//! state. A suggested flag is quoted for a shell, so it can be pasted.

use std::path::Path;

use indicatif::HumanCount;
use joinflow::Settings;
use joinflow::report::{Arrival, HeldFile, Mismatch, NearMisses, Row};

use super::table::{self, cell, format_seconds, plural};

/// Says where the user has to make a suggested fix.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FixTarget {
    /// The fix goes in the flags of `join`.
    Flags,
    Topology,
    /// The fix goes in a topology that has state, which then needs a rebuild.
    TopologyWithState,
}

pub fn near_misses(found: &NearMisses, [own, other]: [&str; 2], edit: FixTarget) -> Vec<String> {
    let (rows, differences) = (HumanCount(found.rows), found.differences.join(" and "));
    let of = plural(
        found.of_rows,
        if edit == FixTarget::TopologyWithState { "waiting row" } else { "sampled row" },
    );
    let mut lines = vec![format!("near misses: {rows} of {of} would match but for {differences}")];
    lines.extend(found.examples.iter().map(|pair| {
        format!("  {own} has `{}`; {other} has `{}`", cell(&pair.key), cell(&pair.other))
    }));
    if found.is_in_query {
        let keys = found.fix.on.iter().map(|key| format!("`{key}`"));
        lines.push(format!(
            "To join them, compare these in the query: {}",
            Vec::from_iter(keys).join(", ")
        ));
        return lines;
    }
    if edit == FixTarget::Flags {
        let flags = found.fix.on.iter().map(|key| format!(" --on {}", shell_word(key)));
        lines.push(format!("To join them, use{}", flags.collect::<String>()));
        return lines;
    }
    let then =
        if edit == FixTarget::TopologyWithState { ", then run `watch --rebuild`" } else { "" };
    lines.push(format!("To join them, set this in [{}]{then}:", found.fix.table));
    lines.extend(found.fix.lines.iter().map(|line| format!("  {line}")));
    lines.extend(found.fix.side_effect.iter().map(|effect| format!("Note that {effect}.")));
    lines
}

fn shell_word(text: &str) -> String {
    let expands = text.contains(['"', '`', '!']) || text.replace("$'", "").contains('$');
    if text.contains('\'') && !expands && !text.contains("\\\\") {
        format!("\"{text}\"")
    } else {
        format!("'{}'", text.replace('\'', "'\\''"))
    }
}

pub fn mismatch(found: &Mismatch, edit: FixTarget) -> Vec<String> {
    let Mismatch { join, left, right, .. } = found;
    let mut lines = vec![format!("hint: most rows of {left} found no partner in join {join}")];
    lines.extend(found.near_misses.iter().flat_map(|it| near_misses(it, [left, right], edit)));
    lines.extend(found.strangers.iter().map(|pair| {
        let (key, other) = (cell(&pair.key), cell(&pair.other));
        format!(
            "  {left} has keys such as `{key}`, and {right} such as `{other}`; is the key right?"
        )
    }));
    lines
}

pub fn held_files(files: &[HeldFile]) -> impl Iterator<Item = String> {
    let line = |held: &HeldFile| {
        format!("A partner may be in {}, which is held: {}", held.file, held.reason)
    };
    files.iter().map(line)
}

pub fn file_and_line(arrival: &Arrival) -> String {
    let place = arrival.file.as_ref().zip(arrival.line);
    place.map(|(file, line)| format!("{file}:{line}")).unwrap_or_default()
}

pub fn cells(cells: &[(String, Option<String>)]) -> String {
    let value = |value: &Option<String>| value.as_deref().map(cell).unwrap_or_default();
    Vec::from_iter(cells.iter().map(|(name, it)| format!("{}={}", cell(name), value(it))))
        .join("  ")
}

/// Each row comes with the label that starts its line.
pub fn rows(rows: impl Iterator<Item = (String, Row)>) -> Vec<String> {
    let columns = |(label, row): (String, Row)| {
        let left =
            row.arrival.expires_in_seconds.map(|left| format!(", {} left", format_seconds(left)));
        let age =
            format!("{} ago{}", format_seconds(row.arrival.age_seconds), left.unwrap_or_default());
        [
            label,
            file_and_line(&row.arrival),
            format!("{:?}", row.state).to_lowercase(),
            age,
            cells(&row.cells),
        ]
    };
    table::lines(None, &rows.map(columns).collect::<Vec<_>>())
}

/// Says that there is no state, since zeros would pass for the counts of a `watch` that has read
/// nothing.
pub fn no_state(
    topology: &Path,
    settings: &Settings,
    running: bool,
    commit: u64,
) -> Option<String> {
    let folder = settings.state.clone().unwrap_or_else(|| topology.with_extension("state"));
    (commit == 0 && !running).then(|| {
        format!(
            "there is no state in {}: no `watch` has committed there; check `--state`",
            folder.display()
        )
    })
}

pub fn as_of(running: bool, commit: u64) -> String {
    let state = if running { "running" } else { "not running" };
    format!("watch is {state}; last commit: {commit}")
}
