//! Words a job's counts for a terminal, with a line for each node. `--quiet` drops the counts, but
//! never the warnings about rejected rows and near misses.

use std::time::Duration;

use bytesize::ByteSize;
use indicatif::HumanCount;
use joinflow::report::{Overdue, SourceStatus};
use joinflow::{RejectCause, Status, Summary, Topology};

use super::hints::{self, FixTarget};
use super::logging;
use super::output::print_message;
use super::settings::Setup;
use super::table::{cell, format_seconds, plural};

const CAUSES_SHOWN: usize = 5;
const OVERDUE_SHOWN: usize = 100;
/// What people write in a cell that has no value.
const NULL_SPELLINGS: [&str; 9] = ["na", "n/a", "#n/a", "null", "none", "nan", "nil", "-", "\\n"];

/// A line for each node, each process and each thing that needs the operator.
pub fn lines(status: &Status) -> Vec<String> {
    let nodes = nodes(status).into_iter().map(|(node, counts)| format!("{node}: {counts}"));
    nodes.chain(held(status)).collect()
}

/// Words what needs the operator, with the held files first.
pub fn held(status: &Status) -> impl Iterator<Item = String> {
    let absent = status.cluster.iter().flat_map(|cluster| &cluster.waiting_for);
    let held = status.held_files().map(|held| format!("held {}: {}", held.file, held.reason));
    let down = status.outages.iter().map(|outage| {
        format!("{} is unavailable since {}: {}", outage.end, outage.since, outage.cause)
    });
    let withdrawing = status.sources.values().flat_map(|source| &source.withdrawing).map(|it| {
        let when = if it.needs_rebuild { "`watch --rebuild`" } else { "`watch` goes on" };
        format!("withdrawal pending for {}: its rows count until {when}", it.file)
    });
    let absent = absent.map(|address| format!("waiting for the process at {address}"));
    let undelivered = undelivered(status);
    held.chain(overdue(status)).chain(withdrawing).chain(undelivered).chain(down).chain(absent)
}

/// Words the events that wait for a program which has failed.
pub fn undelivered(status: &Status) -> Option<String> {
    let waiting = status.undelivered.as_ref()?;
    let (events, cause) = (plural(waiting.events, "event"), waiting.cause.as_ref()?);
    Some(format!("[notify] has {events} to deliver: {cause}"))
}

fn overdue(status: &Status) -> impl Iterator<Item = String> {
    let line = |(source, Overdue { key, last_seen, due, .. }): (&str, &Overdue)| {
        let key = key.as_ref().map(|key| format!(" ({})", cell(key))).unwrap_or_default();
        match last_seen {
            Some(time) => format!("overdue {source}{key}: last seen {}", moment(time)),
            None => format!("overdue {source}{key}: no file has come; one was due {}", moment(due)),
        }
    };
    let more = status.overdue().count().checked_sub(OVERDUE_SHOWN).filter(|more| *more > 0);
    let more = more.map(|more| format!("and {more} more overdue; `status --json` lists them all"));
    status.overdue().take(OVERDUE_SHOWN).map(line).chain(more)
}

/// Shows one of the library's times to the second.
pub fn to_second(time: &str) -> String {
    time.parse::<jiff::Timestamp>().map_or(time.into(), |time| format!("{time:.0}"))
}

/// Shows one of the library's times with its age.
pub fn moment(time: &str) -> String {
    let Ok(parsed) = time.parse::<jiff::Timestamp>() else { return time.into() };
    let age = jiff::Timestamp::now().duration_since(parsed).as_secs_f64();
    format!("{} ago, at {parsed:.0}", format_seconds(age))
}

/// After a correction, the rows that count now come first, and the totals follow.
fn source_counts(source: &SourceStatus) -> String {
    let SourceStatus { rows, files, withdrawn_rows, withdrawn_files, .. } = *source;
    let fates = counts(1, &[(source.rejected, "rejected"), (source.filtered, "filtered")]);
    if withdrawn_rows == 0 {
        return format!("{} read from {}, {fates}", plural(rows, "row"), plural(files, "file"));
    }
    format!(
        "{} now, from {}; in all {} read, {fates}, {} replaced or withdrawn",
        plural(rows.saturating_sub(withdrawn_rows), "row"),
        plural(files.saturating_sub(withdrawn_files), "file"),
        HumanCount(rows),
        HumanCount(withdrawn_rows)
    )
}

/// Each node's kind and name, and its counts.
pub fn nodes(status: &Status) -> Vec<(String, String)> {
    let mut lines = Vec::new();
    for (name, source) in &status.sources {
        lines.push((format!("source {name}"), source_counts(source)));
    }
    for (name, join) in &status.joins {
        let fates = [
            (join.matched, "joined"),
            (join.unmatched, "unmatched"),
            (join.waiting, "waiting"),
            (join.unmatched_right, "unmatched on the right"),
            (join.waiting_right, "waiting on the right"),
            (join.replaced, "replaced on the right"),
            (join.rejected, "rejected"),
        ];
        lines.push((
            format!("join {name}"),
            format!("{}; {} out", counts(2, &fates), plural(join.emitted, "row")),
        ));
    }
    for (kind, nodes) in [
        ("map", &status.maps),
        ("distinct", &status.distincts),
        ("window", &status.windows),
        ("top", &status.tops),
    ] {
        for (name, node) in nodes {
            let fates = [
                (node.emitted, "passed"),
                (node.filtered, "filtered"),
                (node.rejected, "rejected"),
            ];
            lines.push((format!("{kind} {name}"), counts(1, &fates)));
        }
    }
    let rejected =
        |rows| if rows > 0 { format!(", {} rejected", HumanCount(rows)) } else { String::new() };
    for (name, node) in &status.aggregates {
        let (rows, groups) = (plural(node.rows_in, "row"), plural(node.groups, "group"));
        lines.push((
            format!("aggregate {name}"),
            format!("{rows}, {groups}{}", rejected(node.rejected)),
        ));
    }
    for (name, sink) in &status.sinks {
        lines.push((
            format!("sink {name}"),
            format!("{} written{}", plural(sink.rows, "row"), rejected(sink.rejected)),
        ));
    }
    for (number, process) in status.cluster.iter().flat_map(|it| &it.processes).enumerate() {
        let [read, sent, state] =
            [process.read_bytes, process.sent_bytes, process.state_bytes].map(ByteSize);
        let counts = format!("at {}; {read} read, {sent} sent, {state} of state", process.address);
        lines.push((format!("process {number}"), counts));
    }
    lines
}

/// The first `always` counts are shown even if they are 0.
fn counts(always: usize, counts: &[(u64, &str)]) -> String {
    let shown =
        counts[..always].iter().chain(counts[always..].iter().filter(|(count, _)| *count > 0));
    Vec::from_iter(shown.map(|(count, what)| format!("{} {what}", HumanCount(*count)))).join(", ")
}

pub fn report(setup: &Setup, topology: &Topology, summary: &Summary, elapsed: Duration) {
    report_with(lines(&summary.status), setup, topology, summary, elapsed);
}

/// Reports only what was read and written, and not the counts of the nodes between.
pub fn report_ends(setup: &Setup, topology: &Topology, summary: &Summary, elapsed: Duration) {
    let mut ends = Status::default();
    (ends.sources, ends.sinks) = (summary.status.sources.clone(), summary.status.sinks.clone());
    report_with(lines(&ends), setup, topology, summary, elapsed);
}

fn report_with(
    mut counts: Vec<String>,
    setup: &Setup,
    topology: &Topology,
    summary: &Summary,
    elapsed: Duration,
) {
    counts.push(format!("done in {:.2} s", elapsed.as_secs_f64()));
    counts.extend(mismatches(topology, summary, false));
    let warnings = warnings(topology, summary);
    if logging::is_json() {
        counts.iter().for_each(|line| tracing::info!("{line}"));
        warnings.iter().for_each(|line| tracing::warn!("{line}"));
    } else {
        counts.iter().filter(|_| !setup.quiet).chain(&warnings).for_each(print_message);
    }
}

/// Words what a user has to know even with `--quiet`.
pub fn warnings(topology: &Topology, summary: &Summary) -> Vec<String> {
    let mut warnings = Vec::new();
    if summary.rejected > 0 {
        let place =
            topology.rejects_folder().map(|folder| format!("; all are in {}", folder.display()));
        warnings.push(format!(
            "{} rejected{}",
            plural(summary.rejected, "row"),
            place.unwrap_or_default()
        ));
        warnings.extend(summary.causes.iter().take(CAUSES_SHOWN).map(describe));
        if topology.rejects_folder().is_none()
            && warnings.iter().any(|line| line.contains("source"))
        {
            warnings.push("  Here a source's keys are flags, as in --types orders.amount=decimal or --nulls NA".into());
        }
    }
    warnings.extend(mismatches(topology, summary, true));
    warnings
}

fn mismatches(topology: &Topology, summary: &Summary, are_near: bool) -> Vec<String> {
    // Only `join` and `sql` run a topology that is not a file.
    let edit =
        if topology.rejects_folder().is_some() { FixTarget::Topology } else { FixTarget::Flags };
    let chosen = summary.mismatches.iter().filter(|found| found.near_misses.is_some() == are_near);
    chosen.map(|found| hints::mismatch(found, edit).join("\n")).collect()
}

fn describe(cause: &RejectCause) -> String {
    let RejectCause { node, reason, rows, file, line, .. } = cause;
    let is_null = |cell: &&str| NULL_SPELLINGS.contains(&cell.trim().to_lowercase().as_str());
    // A setting that the reason suggests, such as `quote = "none"`, is no cell.
    let quoted = reason.split(" = \"").next().unwrap_or_default().split(['`', '"', '\'']);
    let hint = (quoted.skip(1).step_by(2).find(is_null))
        .map(|cell| format!(". If that means no value, add `nulls = [{cell:?}]` to its source"));
    format!(
        "  {} at {node}, such as {file}, line {line}: {reason}{}",
        HumanCount(*rows),
        hint.unwrap_or_default()
    )
}
