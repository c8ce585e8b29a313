//! Decides what to do with a finished file, given how its content relates to what was read before.
//!
//! The decision depends only on that finding, the source's settings and the user's answer, so `run`
//! and `watch` share one rule. A file that is held always gets a reason that says how to release
//! it.

use serde::{Deserialize, Serialize};

use super::arrival::{OnChange, OnDuplicate};

/// A user's answer for a file that is held because it changed, repeats another or seems cut short.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Resolution {
    /// The file's present content counts as read.
    Ignore,
    /// The whole file is read as a new one.
    AsNew,
    /// The file is a correction, whose rows take the place of its earlier version's.
    Replace,
}

/// How a file's content relates to the content of one receipt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    /// No receipt is related to the file.
    New,
    /// The file is the receipt's own, touched, moved or compressed.
    Same,
    /// The file is the receipt's own, with more at its end.
    Grew,
    /// The file has other content where the receipt's was, or it continues the line that was last.
    Changed { cut_line: Option<u64> },
    /// The file repeats another, which this text describes.
    Duplicate(String),
    /// The file has changed, and now repeats the file of this name.
    ChangedToDuplicate(String),
    /// The receipt was withdrawn, and the file is to count again.
    Returned,
}

/// Whether the rows of the receipt that a finding is about can be taken back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reversal {
    Possible,
    NeedsCorrections,
    Expired,
}

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub on_change: OnChange,
    pub on_duplicate: OnDuplicate,
    pub resolution: Option<Resolution>,
    pub reversal: Reversal,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// The file is linked to the receipt, and nothing is read.
    Link,
    /// The file's content counts as read, and gives no rows.
    Ignore,
    ReadRest,
    ReadAsNew,
    /// The file is read, and the receipt's rows are taken back.
    Replace,
    /// The file is held for this reason, which the user can resolve.
    Hold(String),
}

pub fn decide(finding: &Finding, has_rows: bool, rules: Rules) -> Decision {
    match (finding, rules.resolution) {
        (Finding::Same, _) | (Finding::Duplicate(_), Some(Resolution::Ignore)) => Decision::Link,
        (_, Some(Resolution::Ignore)) => Decision::Ignore,
        (Finding::Grew, _) => Decision::ReadRest,
        (Finding::Returned, _) => Decision::Replace,
        (Finding::New, _) | (Finding::Duplicate(_), Some(_)) => Decision::ReadAsNew,
        (Finding::Duplicate(other), None) => match rules.on_duplicate {
            OnDuplicate::Skip => Decision::Link,
            OnDuplicate::Read => Decision::ReadAsNew,
            OnDuplicate::Hold => Decision::Hold(format!(
                "it is a duplicate: it has the same content as {other}. Remove it, or set \
                 `on_duplicate` to \"skip\" or \"read\"; in `watch`, `joinflow resolve` with --ignore or \
                 --as-new settles this one file"
            )),
        },
        (Finding::ChangedToDuplicate(other), None) if rules.reversal == Reversal::Possible => {
            Decision::Hold(format!(
                "it changed, and is now a duplicate: it has the same content as {other}; if that is \
                 meant, run `joinflow resolve` with --replace"
            ))
        }
        (Finding::ChangedToDuplicate(_), _) => decide_change(None, has_rows, rules),
        (Finding::Changed { cut_line }, _) => decide_change(*cut_line, has_rows, rules),
    }
}

fn decide_change(cut_line: Option<u64>, has_rows: bool, rules: Rules) -> Decision {
    let Rules { on_change, resolution, reversal, .. } = rules;
    let can_replace = reversal == Reversal::Possible;
    let replaces = can_replace && on_change == OnChange::Replace;
    let cause = match (resolution, cut_line) {
        (Some(Resolution::Replace), _) if can_replace => return Decision::Replace,
        (_, _) if replaces && (has_rows || resolution.is_some()) => return Decision::Replace,
        (Some(Resolution::AsNew), _) => return Decision::ReadAsNew,
        (_, _) if replaces => {
            return Decision::Hold(
                "it changed, and the new version is empty, which would take back all of its rows; if \
                 that is meant, run `joinflow resolve` with --replace"
                    .into(),
            );
        }
        (_, Some(line)) => {
            format!(
                "it changed: line {line} was cut short when it was read, and has since been continued"
            )
        }
        (_, None) if on_change == OnChange::New => return Decision::ReadAsNew,
        (_, None) => "its content changed after it was read (see `on_change`)".into(),
    };
    let correction = match reversal {
        Reversal::Possible => "for a correction, run `joinflow resolve --replace`",
        Reversal::NeedsCorrections => {
            "for a correction, use `watch --rebuild`. If you give the source `corrections` before that \
             rebuild, later ones take effect at once, or with `resolve --replace`"
        }
        Reversal::Expired => {
            "it is older than the source's `corrections`, so a correction needs `watch --rebuild`"
        }
    };
    Decision::Hold(format!(
        "{cause}; run `joinflow resolve` with --as-new to read all of it as another file, or with \
         --ignore to read none of it; {correction}"
    ))
}
