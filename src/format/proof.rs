//! A survey as bytes, so that one process can read what another has proven.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::binary::Opened;
use super::detect::Content;
use super::survey::open_binary;
use super::table::Table;
use super::text::Pieces;
use super::{Ends, Extent, Fault, File, Header, Relation, Survey, zip};
use crate::data::codec;

#[derive(Clone, Serialize, Deserialize)]
pub struct Proof {
    header: Header,
    extent: Extent,
    relation: Relation,
    ends: Option<Ends>,
    first_line: u64,
    header_at: Range<u64>,
    /// How a text file is cut. Any other says that itself.
    #[serde(with = "serde_bytes")]
    pieces: Option<Vec<u8>>,
}

impl Survey {
    /// It lets go of any content that it kept, so that its pieces are those of the proof.
    pub fn proof(&mut self) -> Proof {
        self.release();
        self.as_proof()
    }

    /// The proof of a survey that keeps no content.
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
    /// `file` must be the one that was proven.
    pub fn into_survey(self, file: &File) -> Result<Survey, Fault> {
        let table = match (Content::of(file, true)?, &self.pieces) {
            (Content::Archive, Some(cuts)) => zip::reopen(file, cuts)?,
            (Content::Table(_), Some(cuts)) => {
                Box::new(codec::decode::<Pieces>(&mut &cuts[..]).map_err(|_| Fault::Changed)?)
            }
            (Content::Table(format), None) if self.relation != Relation::Same => {
                file.read_as(format, open_binary)?.ok_or(Fault::Changed)?.table
            }
            (_, None) => Opened::empty().table,
        };
        Ok(self.with_table(table))
    }

    pub(super) fn with_table(self, table: Box<dyn Table>) -> Survey {
        let Self { header, extent, relation, ends, first_line, header_at, pieces: _ } = self;
        Survey { header, extent, relation, ends, first_line, header_at, table }
    }
}
