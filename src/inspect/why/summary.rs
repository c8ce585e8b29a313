//! Words the sentence with which an answer starts. It says that a value never came only if everything
//! that was read has been searched.

use std::collections::BTreeMap;

use super::inquiry::Inquiry;
use super::paths::EARLIER;
use super::report::{Fate, OutputRow, RowPath, TracedRow};
use super::shown::shortened;
use super::sinks::is_deletion;

/// A sentence names this many ends.
const MOST_ENDS: usize = 4;

pub struct Findings<'a> {
    pub rows: &'a [TracedRow],
    pub outputs: &'a [OutputRow],
    pub has_more: bool,
    /// This many input files were searched.
    pub files: usize,
    /// The value is the key of a group.
    pub is_group: bool,
}

pub fn summary(
    inquiry: &Inquiry,
    Findings { rows, outputs, has_more, files, is_group }: Findings,
) -> String {
    let quoted = |value: &&str| match value.trim() {
        "" => "an empty cell".into(),
        value => format!("`{}`", shortened(&value.as_bytes()[..value.floor_char_boundary(100)])),
    };
    let value = list(inquiry.key.iter().map(quoted).collect());
    match (rows, outputs) {
        ([row], []) if !has_more => format!("{} is {}.", row.place(), ends(row)),
        ([], _) if has_more && outputs.is_empty() => format!("Some rows hold {value}."),
        ([], [latest, ..]) if is_deletion(&latest.cells) => {
            format!(
                "A row with {value} was written to sink {}, and withdrawn again in {}.",
                latest.sink, latest.file
            )
        }
        ([], [latest, ..]) => {
            format!("A row with {value} is written to sink {}, in {}.", latest.sink, latest.file)
        }
        ([], []) if is_group => {
            format!("{value} is the key of a group, but no row that could be searched holds it.")
        }
        ([], []) if !inquiry.unsearched().is_empty() => {
            format!("No row with {value} was found, but not everything could be searched.")
        }
        ([], []) => match files {
            0 => format!("No row with {value} has come: there is no input file."),
            1 => format!("No row with {value} has come: no cell of the one input file equals it."),
            _ => format!(
                "No row with {value} has come: no cell of the {files} input files equals it."
            ),
        },
        _ => {
            let mut by_end = BTreeMap::<(Fate, &str), Vec<&RowPath>>::new();
            for path in rows.iter().filter_map(|row| row.paths.first()) {
                by_end.entry((path.fate, end_of(path))).or_default().push(path);
            }
            let mut parts = Vec::from_iter(
                by_end
                    .values()
                    .take(MOST_ENDS)
                    .map(|paths| share(inquiry, paths, by_end.len() == 1)),
            );
            let rest: usize = by_end.values().skip(MOST_ENDS).map(Vec::len).sum();
            parts.extend((rest > 0).then(|| format!("{rest} {} elsewhere", verb(rest))));
            let count = rows.len();
            let lead = match (has_more, count) {
                (true, _) => {
                    format!("More rows hold {value} than the {count} that were followed; of these,")
                }
                (false, 1) => format!("1 input row holds {value}:"),
                (false, _) => format!("{count} rows hold {value}:"),
            };
            format!("{lead} {}.", parts.join("; "))
        }
    }
}

fn verb(count: usize) -> &'static str {
    if count == 1 { "is" } else { "are" }
}

fn list(mut parts: Vec<String>) -> String {
    match parts.pop() {
        Some(last) if !parts.is_empty() => format!("{} and {last}", parts.join(", ")),
        last => last.unwrap_or_default(),
    }
}

fn ends(row: &TracedRow) -> String {
    let mut texts = Vec::from_iter(row.paths.iter().map(|path| path.text.as_str()));
    texts.dedup();
    let rest = texts.len().saturating_sub(MOST_ENDS);
    let text = texts[..texts.len() - rest].join(", and is ");
    if rest == 0 { text } else { format!("{text}, and has {rest} more paths") }
}

/// Gives the title of the node at which a path has its fate.
fn end_of(path: &RowPath) -> &str {
    let group = path.steps.iter().find(|step| step.outcome == Fate::Counted);
    group.or(path.steps.last()).map_or("", |step| &step.node)
}

/// Words the paths that end in one way at one node. Only a share that `is_all` has room for details.
fn share(inquiry: &Inquiry, paths: &[&RowPath], is_all: bool) -> String {
    let (count, first) = (paths.len(), paths[0]);
    if is_all && paths.iter().all(|path| path.text == first.text) {
        return format!("{count} {} {}", verb(count), first.text);
    }
    let node = inquiry.snapshot.plan.graph.nodes.iter().position(|it| it.title == end_of(first));
    let label = node.map_or_else(|| end_of(first).into(), |node| inquiry.label(node));
    let words = match first.fate {
        Fate::Held => "held at",
        Fate::Unread => "not yet read by",
        Fate::Rejected if paths.iter().all(|path| path.text.contains(EARLIER)) => {
            &format!("rejected{EARLIER} by")
        }
        Fate::Rejected => "rejected by",
        Fate::Waiting => "waiting at",
        Fate::Expired => "expired at",
        Fate::Unmatched => "unmatched at",
        Fate::Filtered => "filtered out by",
        Fate::Duplicate => "dropped by",
        Fate::Withdrawn => "withdrawn from",
        Fate::Replaced => "replaced at",
        Fate::Skipped => "skipped by",
        Fate::Written => "written to",
        Fate::Counted => "counted by",
        Fate::Stored => "stored at",
        Fate::Unknown | Fate::Read | Fate::Passed | Fate::Matched => "followed only as far as",
    };
    let is_doubted = first.fate != Fate::Unknown && paths.iter().any(|path| !path.certain);
    format!("{count} {} {}{words} {label}", verb(count), if is_doubted { "probably " } else { "" })
}
