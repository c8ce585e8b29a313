//! What the manifest records of a *mirror*: a sink, such as a database's table, that is kept equal to its
//! input, and that stores with its rows which commit it has had.
//!
//! Each commit names the one that it follows. So a mirror can tell a repeat, which it skips, from a gap,
//! which a restored database would leave.

use serde::{Deserialize, Serialize};

use super::outputs::Token;
use crate::data::Field;

/// The last commit that had output for one mirror.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MirrorCommit {
    pub commit: u64,
    pub step: MirrorStep,
    /// These are the input's columns, without those of a change.
    pub fields: Vec<Field>,
    /// The input is a table, so each row comes with the key by which it may be deleted.
    pub is_keyed: bool,
}

impl MirrorCommit {
    /// The fields of a keyed sink end in `_commit`, `_deleted` and `_row`.
    pub fn new(commit: u64, step: MirrorStep, fields: &[Field], is_keyed: bool) -> Self {
        let fields = fields[..fields.len() - if is_keyed { 3 } else { 0 }].to_vec();
        Self { commit, step, fields, is_keyed }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum MirrorStep {
    /// The rows take the place of all others. They may be those of a `run`, of this state, or of `former_owner`.
    Replace { former_owner: Option<Token> },
    /// The changes apply to the mirror as `commit` left it. If columns have come late, each has its former
    /// number, if any.
    Follow { commit: u64, former: Option<Vec<Option<usize>>> },
}
