//! A survey in a form that can be sent, so that one process can read what another has proven.
//!
//! A proof carries no content. The receiver opens the file itself, and cuts it where the proof
//! says.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::table::Table;
use super::{Extent, Header, Relation, Survey, TextBoundaries};

#[derive(Clone, Serialize, Deserialize)]
pub struct Proof {
    header: Header,
    extent: Extent,
    pub(super) relation: Relation,
    ends: Option<TextBoundaries>,
    first_line: u64,
    header_at: Range<u64>,
    /// These bytes say how a text file or an archive is cut. Other formats record that in the file.
    #[serde(with = "serde_bytes")]
    pub(super) pieces: Option<Vec<u8>>,
}

impl Survey {
    /// Drops any kept content first, so that the survey's pieces are those of the proof.
    pub fn proof(&mut self) -> Proof {
        self.release();
        self.as_proof()
    }

    /// Makes the proof of a survey that keeps no content.
    pub(super) fn as_proof(&self) -> Proof {
        Proof {
            header: self.header.clone(),
            extent: self.extent.clone(),
            relation: self.relation,
            ends: self.ends,
            first_line: self.first_line,
            header_at: self.header_at.clone(),
            pieces: self.table.cuts(),
        }
    }
}

impl Proof {
    pub(super) fn with_table(self, table: Box<dyn Table>) -> Survey {
        let Self { header, extent, relation, ends, first_line, header_at, pieces: _ } = self;
        Survey { header, extent, relation, ends, first_line, header_at, table }
    }
}
