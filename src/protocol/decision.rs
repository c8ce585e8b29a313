//! What to do with a finished file, given how its content relates to what was read before.

use serde::{Deserialize, Serialize};

use super::arrival::OnChange;
use crate::format::Relation;

/// A user's answer for a file that is held because it changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Resolution {
    /// Its present content counts as read.
    Ignore,
    /// All of it is read, as another file.
    AsNew,
}

#[derive(Clone, Copy, Debug)]
pub struct Facts {
    pub relation: Relation,
    /// It stands for the file that it was compared with, and is not just another one.
    pub is_new_version: bool,
    pub has_rows: bool,
    pub on_change: OnChange,
    pub resolution: Option<Resolution>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Note it, and read nothing.
    Accept,
    ReadRest,
    ReadAsNew,
    /// Read it, and take back the old version's rows.
    Replace,
    /// Until the user resolves it, for this reason.
    Hold(String),
}

pub fn decide(facts: Facts) -> Decision {
    const ANSWER: &str = "run `joinflow resolve` with --as-new to read all of it as another file, or with \
                          --ignore to read none of it; for a correction, use `watch --rebuild`";
    match (facts.relation, facts.resolution, facts.on_change) {
        (Relation::Same, ..) => Decision::Accept,
        (Relation::Grew, ..) => Decision::ReadRest,
        (Relation::New, ..) => Decision::ReadAsNew,
        _ if !facts.is_new_version => Decision::ReadAsNew,
        (_, Some(Resolution::Ignore), _) => Decision::Accept,
        (_, Some(Resolution::AsNew), OnChange::Replace) => Decision::Replace,
        (_, Some(Resolution::AsNew), _) => Decision::ReadAsNew,
        (_, None, OnChange::Replace) if facts.has_rows => Decision::Replace,
        (_, None, OnChange::Replace) => Decision::Hold(
            "it changed, and the new version is empty, which would drop all of its keys; if that is meant, \
             run `joinflow resolve` with --as-new"
                .into(),
        ),
        (Relation::CutShort { line }, None, _) => Decision::Hold(format!(
            "it changed: line {line} was cut short when it was read, and has since been continued; {ANSWER}"
        )),
        (Relation::Different, None, OnChange::New) => Decision::ReadAsNew,
        (Relation::Different, None, OnChange::Hold) => {
            Decision::Hold(format!("its content changed after it was read (see `on_change`); {ANSWER}"))
        }
    }
}
