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
}

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub on_change: OnChange,
    pub on_duplicate: OnDuplicate,
    pub resolution: Option<Resolution>,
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
    const ANSWER: &str = "run `joinflow resolve` with --as-new to read all of it as another file, or with \
                          --ignore to read none of it; for a correction, use `watch --rebuild`";
    let Rules { on_change, on_duplicate, resolution } = rules;
    match (finding, resolution) {
        (Finding::Same, _) | (Finding::Duplicate(_), Some(Resolution::Ignore)) => Decision::Link,
        (_, Some(Resolution::Ignore)) => Decision::Ignore,
        (Finding::Grew, _) => Decision::ReadRest,
        (Finding::Changed { .. }, Some(_)) if on_change == OnChange::Replace => Decision::Replace,
        (Finding::New, _) | (_, Some(Resolution::AsNew)) => Decision::ReadAsNew,
        (Finding::Duplicate(other), None) => match on_duplicate {
            OnDuplicate::Skip => Decision::Link,
            OnDuplicate::Read => Decision::ReadAsNew,
            OnDuplicate::Hold => Decision::Hold(format!(
                "it is a duplicate: it has the same content as {other}. Remove it, or set \
                 `on_duplicate` to \"skip\" or \"read\"; in `watch`, `joinflow resolve` with --ignore or \
                 --as-new settles this one file"
            )),
        },
        (Finding::Changed { cut_line }, None) => match (on_change, cut_line) {
            (OnChange::Replace, _) if has_rows => Decision::Replace,
            (OnChange::Replace, _) => Decision::Hold(
                "it changed, and the new version is empty, which would drop all of its keys; if that is \
                 meant, run `joinflow resolve` with --as-new"
                    .into(),
            ),
            (_, Some(line)) => Decision::Hold(format!(
                "it changed: line {line} was cut short when it was read, and has since been continued; {ANSWER}"
            )),
            (OnChange::New, None) => Decision::ReadAsNew,
            (OnChange::Hold, None) => Decision::Hold(format!(
                "its content changed after it was read (see `on_change`); {ANSWER}"
            )),
        },
    }
}
